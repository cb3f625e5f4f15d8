//! Items in the conformance suite.

use erpsync_sandbox::sap_b1::{SapB1, SapCompany};
use serde_json::Value;

use crate::conformance::*;

suite!(source source_v2: SourceAdapter::timestamped(sap("v2")));
suite!(source source_v1: SourceAdapter::timestamped(sap("v1")));
suite!(target target_v2: TargetAdapter::creating(sap("v2"), "entity: Items, on_delete: delete"));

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
