//! Items in the conformance suite, through each kind of endpoint.

use erpsync_sandbox::exact_online::{ExactDivision, ExactOnline};
use serde_json::{Value, json};

use crate::conformance::*;

suite!(source sync_source: SourceAdapter { system: exact("sync/Logistics/Items"), reads_keys: false, has_feed: true });
suite!(source bulk_source: SourceAdapter::timestamped(exact("bulk/Logistics/Items")));
suite!(source ordinary_source: SourceAdapter::timestamped(exact("Logistics/Items")));
suite!(target items_target: TargetAdapter::creating(exact("Logistics/Items"), "entity: Logistics/Items, on_delete: delete"));

entity_set!(ExactItems(ExactOnline, ExactDivision), "Items", ExactDivision::put);

fn exact(entity: &str) -> System {
    let exact = ExactOnline::start().unwrap();
    // The refresh token must be young at the time that the tests begin at.
    exact.clock().set("2031-05-06T12:00:00Z");
    exact.options(|it| (it.ordinary_page, it.bulk_page, it.sync_page) = (PAGE_SIZE, PAGE_SIZE, PAGE_SIZE));
    let division = exact.division(1001);
    let login = "client_secret: '${secrets.LOGIN}', refresh_token: '${secrets.REFRESH}'";
    System {
        kind: "exact-online",
        url: exact.url().into(),
        connection: format!("partitions: [1001], client_id: {}, {login}", ExactOnline::CLIENT_ID),
        source: format!("entity: {entity}, overlap: 0s"),
        partition: "1001".into(),
        secrets: vec![("LOGIN", ExactOnline::CLIENT_SECRET.into()), ("REFRESH", exact.issue_refresh_token())],
        fields: Fields { key: "ID", code: "Code", name: "Description", amount: ("CostPriceStandard", LONG_AMOUNT) },
        refused: ("Description", "".into(), "Mandatory: Description"),
        complete: |_| {},
        twin: Box::new(ExactItems(exact, division)),
    }
}

#[tokio::test]
async fn a_padded_code_is_shown_as_it_was_sent() {
    let adapter = TargetAdapter::creating(exact("Logistics/Items"), "entity: CRM/Accounts, on_delete: keep");
    let writer = Writer::mapping(adapter, "map: {Code: '${a}', Name: '${b}'},").await;
    reader::assert_shown(&writer, &json!({"Code": "17", "Name": "Acme"})).await;
}

#[tokio::test]
async fn an_order_is_shown_with_its_lines() {
    let system = exact("Logistics/Items");
    let item = system.twin.put(system.record("A", "Anvil"));
    let adapter = TargetAdapter::creating(system, "entity: SalesOrder/SalesOrders, on_delete: keep");
    let writer = Writer::mapping(adapter, "map: {YourRef: '${a}', OrderedBy: '${b}', SalesOrderLines: '${c}'},").await;
    let account = writer.create_in("CRM/Accounts", &json!({"Code": "17", "Name": "Acme"})).await;
    let lines = json!([{"Item": item, "Quantity": 2}, {"Item": item, "Quantity": 3}]);
    reader::assert_shown(&writer, &json!({"YourRef": "W-1", "OrderedBy": account, "SalesOrderLines": lines})).await;
}
