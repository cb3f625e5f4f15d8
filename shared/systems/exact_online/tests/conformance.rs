//! Items in the conformance suite, through each kind of endpoint.

use erpsync_sandbox::exact_online::{ExactDivision, ExactOnline};
use serde_json::Value;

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
