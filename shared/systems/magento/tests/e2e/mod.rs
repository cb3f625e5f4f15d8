//! Magento as a target of an OData ERP, and as a source.

mod access;
mod batches;
mod configuration;
mod entities;
mod products;
mod reading;
mod variants;
mod verifying;

use std::ops::Deref;

use erpsync_sandbox::magento::Magento;
use erpsync_sandbox::{Entity, Erp, Request, Table, Type};
use serde_json::{Value, json};

use crate::support::{Ended, Project};

const ODD_SKU: &str = "O'B/1 #2+ä%";
const OAUTH: &str = "consumer_key: '${secrets.KEY}', consumer_secret: '${secrets.SECRET}', \
                     access_token: '${secrets.TOKEN}', token_secret: '${secrets.TOKEN_SECRET}'";
const PRODUCT: &str = "sku: '${Sku ?? Code}', name: '${Name}', price: 9.5";

/// An ERP with two tables of text fields, and a shop.
struct Trade {
    erp: Erp,
    items: Table,
    others: Table,
    shop: Magento,
    project: Project,
}

impl Trade {
    fn new(routes: &str) -> Self {
        let (erp, shop) = (Erp::start().expect("the ERP starts"), Magento::start().expect("the shop starts"));
        let [items, others] = ["Items", "Others"].map(|name| {
            let fields = ["Sku", "Name", "Foreign", "Kind", "Colour", "Parent", "Amount"].into_iter();
            erp.table(
                "nl",
                fields.fold(Entity::new(name).key("Code", Type::String), |it, field| it.field(field, Type::String)),
            )
        });
        let (mut project, keys) = (Project::empty(), shop.integration());
        let values = [keys.consumer_key, keys.consumer_secret, keys.access_token, keys.access_token_secret];
        for (name, value) in ["KEY", "SECRET", "TOKEN", "TOKEN_SECRET"].into_iter().zip(values) {
            project.set_variable(&format!("ERPSYNC_SECRET_{name}"), &value);
        }
        let trade = Self { erp, items, others, shop, project };
        trade.activate(&trade.config(OAUTH, routes));
        trade
    }

    fn config(&self, credentials: &str, routes: &str) -> String {
        format!(
            "version: 1
connections:
  erp: {{type: odata, url: '{}/nl/odata/v4'}}
  shop: {{type: magento, url: '{}', {credentials}}}
routes:
{routes}",
            self.erp.url(),
            self.shop.url()
        )
    }

    #[track_caller]
    fn run(&self, route: &str) -> Ended {
        self.call(&["run", route, "--type", "full"])
    }

    /// Runs a route that must deliver everything, within the shop's rules.
    #[track_caller]
    fn sync(&self, route: &str) {
        let ended = self.run(route);
        assert_eq!(ended.status, Some(0), "{ended}\n{:#}", self.json(&["queue", "list"]));
        self.assert_no_breach();
    }

    #[track_caller]
    fn assert_no_breach(&self) {
        assert_eq!(self.shop.violations(), [""; 0]);
    }

    /// Asserts the whole queue, as each entry's key, status and a part of its error.
    #[track_caller]
    fn assert_queue(&self, expected: &[(&str, &str, &str)]) {
        let entries = self.list(&["queue", "list"]);
        assert_eq!(entries.len(), expected.len(), "{entries:#?}");
        for (key, status, words) in expected {
            let entry = entries.iter().find(|entry| entry["key"] == *key).expect("the key is queued");
            let error = entry["error"].as_str().unwrap_or_default();
            assert!(entry["status"] == *status && error.contains(words), "{entry:#}");
        }
    }

    #[track_caller]
    fn product(&self, sku: &str) -> Value {
        self.shop.product(sku).expect("the shop has the product")
    }

    fn add_product(&self, sku: &str, name: &str) {
        let product = json!({"sku": sku, "name": name, "price": 1, "attribute_set_id": 4});
        self.shop.admin("POST", "all/V1/products", json!({"product": product}));
    }

    fn skus(&self) -> Vec<String> {
        let mut skus = texts(&self.shop.products(), "sku");
        skus.sort();
        skus
    }

    /// The writes since the last call.
    fn take_writes(&self) -> Vec<Request> {
        self.shop.take_log().into_iter().map(|exchange| exchange.request).filter(is_write).collect()
    }
}

impl Deref for Trade {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

/// A route from one of the ERP's tables, and named after it.
fn route(table: &str, map: &str, target: &str) -> String {
    let name = table.to_lowercase();
    format!(
        "  {name}:
    source: {{connection: erp, entity: {table}, key: Code, max_deletes: 100%}}
    map: {{{map}}}
    target: {{connection: shop, {target}}}
"
    )
}

/// The route `items`, with what it maps and sets beyond a plain product.
fn products(map: &str, target: &str) -> String {
    route("Items", &format!("{PRODUCT}, {map}"), &format!("entity: products, {target}"))
}

fn is_write(request: &Request) -> bool {
    request.method != "GET"
}

fn attribute(record: &Value, code: &str) -> Value {
    let mut attributes = record["custom_attributes"].as_array().into_iter().flatten();
    attributes.find(|it| it["attribute_code"] == code).map(|it| it["value"].clone()).unwrap_or_default()
}

fn texts(records: &[Value], field: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    records.iter().map(|record| text(&record[field])).collect()
}
