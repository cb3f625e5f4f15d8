//! Items in the conformance suite.

use erpsync_sandbox::business_central::{BcCompany, BusinessCentral};
use serde_json::Value;

use crate::conformance::*;

suite!(source items_source: SourceAdapter::timestamped(business_central()));
suite!(target items_target: TargetAdapter::creating(business_central(), "entity: items, on_delete: delete"));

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
