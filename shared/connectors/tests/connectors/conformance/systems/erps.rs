//! The items of the three ERPs.

use erpsync_sandbox::{BcCompany, BusinessCentral, ExactDivision, ExactOnline, SapB1, SapCompany, Server};
use serde_json::Value;

use super::{Fields, LONG_AMOUNT, PAGE_SIZE, System, Twin};
use crate::conformance::rig::text;

/// The three twins differ only in how a record is added.
macro_rules! items {
    ($name:ident($system:ty, $company:ty), $set:literal, $put:expr) => {
        struct $name($system, $company);

        impl Twin for $name {
            fn server(&self) -> &Server {
                &self.0
            }

            fn put(&self, record: Value) -> String {
                $put(&self.1, $set, record)
            }

            fn edit(&self, key: &str, changes: Value) {
                self.1.edit($set, key, changes);
            }

            fn delete(&self, key: &str) {
                self.1.delete($set, key);
            }

            fn records(&self) -> Vec<Value> {
                self.1.rows($set)
            }

            fn breaches(&self) -> Vec<String> {
                self.0.breaches()
            }
        }
    };
}

items!(SapItems(SapB1, SapCompany), "Items", put_in_sap);
items!(ExactItems(ExactOnline, ExactDivision), "Items", ExactDivision::put);
items!(BcItems(BusinessCentral, BcCompany), "items", BcCompany::put);

fn put_in_sap(company: &SapCompany, set: &str, item: Value) -> String {
    text(&company.add(set, item)["ItemCode"])
}

pub(super) fn sap(version: &str) -> System {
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

pub(super) fn exact(entity: &str) -> System {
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

pub(super) fn business_central() -> System {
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
