//! Items in the conformance suite.

use erpsync_sandbox::business_central::{BcCompany, BusinessCentral};
use serde_json::{Value, json};

use crate::conformance::*;

suite!(source items_source: SourceAdapter::timestamped(business_central()));
suite!(target items_target: TargetAdapter::creating(business_central(), "entity: items, on_delete: delete").with_etags());

entity_set!(BcItems(BusinessCentral, BcCompany), "items", BcCompany::put);

fn business_central() -> System {
    let central = BusinessCentral::start().unwrap();
    central.configure(|options| options.page_cap = PAGE_SIZE);
    let (company, options, token_url) = (central.company("Acme"), central.options(), central.token_url());
    let login =
        format!("token_url: '{token_url}', client_id: {}, client_secret: '${{secrets.LOGIN}}'", options.client_id);
    System {
        kind: "business-central",
        url: central.api_url(),
        connection: format!("partitions: [{}], {login}", company.id()),
        source: "entity: items".into(),
        partition: company.id().into(),
        secrets: vec![("LOGIN", options.client_secret)],
        fields: Fields { key: "id", code: "number", name: "displayName", amount: ("unitPrice", LONG_AMOUNT) },
        refused: ("displayName", "n".repeat(101).into(), "at most 100 characters"),
        complete: |_| {},
        twin: Box::new(BcItems(central, company)),
    }
}

#[tokio::test]
async fn a_stale_etag_writes_nothing_in_a_batch() {
    const TARGET: &str = "entity: items, on_delete: delete, batch: {size: 2}";
    reader::a_stale_etag_writes_nothing(|| TargetAdapter::creating(business_central(), TARGET).with_etags()).await;
}

#[tokio::test]
async fn blanks_codes_and_members_are_shown_as_they_were_sent() {
    let adapter = TargetAdapter::creating(business_central(), "entity: items, on_delete: keep");
    let map = "map: {number: '${a}', displayName: '${b}', type: '${c}', itemVariants: {$each: '${d}'}},";
    let writer = Writer::mapping(adapter, map).await;
    let id =
        reader::assert_shown(&writer, &json!({"number": "a-1", "displayName": "ANVIL", "type": "Non-Inventory"})).await;
    let blanks = json!({"itemCategoryId": null, "unitPrice": null, "blocked": null, "itemVariants": []});
    assert_eq!(reader::shown(&writer, &blanks, &id).await, blanks);
    assert_eq!(reader::shown(&writer, &json!({"displayName": "Anvil"}), &id).await["displayName"], "ANVIL");
}
