//! Items in the conformance suite.

use erpsync_sandbox::sap_b1::{SapB1, SapCompany};
use serde_json::{Value, json};

use crate::conformance::*;

suite!(source source_v2: SourceAdapter::timestamped(sap("v2")));
suite!(source source_v1: SourceAdapter::timestamped(sap("v1")));
suite!(target target_v2: TargetAdapter::creating(sap("v2"), "entity: Items, on_delete: delete").with_etags());

entity_set!(SapItems(SapB1, SapCompany), "Items", put_in_sap);

fn put_in_sap(company: &SapCompany, set: &str, item: Value) -> String {
    text(&company.add(set, item)["ItemCode"])
}

fn sap(version: &str) -> System {
    let (sap, password) = (SapB1::start().unwrap(), "sap+password/1");
    sap.options(|options| options.page_cap = PAGE_SIZE);
    let company = sap.company("ACME", "sync", password);
    System {
        kind: "sap-b1",
        url: format!("{}/b1s/{version}", sap.url()),
        connection: "partitions: [ACME], timezone: Europe/Berlin, username: sync, password: '${secrets.LOGIN}'".into(),
        source: "entity: Items".into(),
        partition: "ACME".into(),
        secrets: vec![("LOGIN", password.into())],
        fields: Fields {
            key: "ItemCode",
            code: "ItemCode",
            name: "ItemName",
            amount: ("SalesUnitWeight", LONG_AMOUNT),
        },
        refused: ("ItemName", "n".repeat(201).into(), "Value too long"),
        complete: |_| {},
        twin: Box::new(SapItems(sap, company)),
    }
}

#[tokio::test]
async fn a_conditional_write_stays_out_of_a_batch() {
    const TARGET: &str = "entity: Items, on_delete: delete, batch: {size: 2}";
    reader::a_stale_etag_writes_nothing(|| TargetAdapter::creating(sap("v2"), TARGET).with_etags()).await;
}

#[tokio::test]
async fn letters_and_lines_are_shown_as_they_were_sent() {
    let adapter = TargetAdapter::creating(sap("v2"), "entity: Items, on_delete: keep");
    let writer = Writer::mapping(adapter, "map: {ItemCode: '${a}', Valid: '${b}', ItemPrices: '${c}'},").await;
    let prices = json!([{"PriceList": 1, "Price": 5}, {"PriceList": 2, "Price": 7}]);
    let id = reader::assert_shown(&writer, &json!({"ItemCode": "A", "Valid": "Y", "ItemPrices": prices})).await;
    let other = json!({"Valid": false, "ItemPrices": [{"PriceList": 2, "Price": 8}]});
    assert_eq!(reader::shown(&writer, &other, &id).await, json!({"Valid": true, "ItemPrices": [prices[1]]}));
}
