//! SAP Business One, against its twin.

mod access;
mod events;
mod manual;
mod reading;
mod writing;

use std::ops::Deref;

use erpsync_sandbox::Request;
use erpsync_sandbox::sap_b1::{SapB1, SapCompany};
use serde_json::{Value, json};

use crate::support::Project;

const PASSWORD: &str = "s3cret-of-sync";
const BERLIN: &str = "partitions: [ACME], timezone: Europe/Berlin";
const ITEMS: &str = "  items: {source: {connection: sap, entity: Items}}\n";

/// The company `ACME`, and a project that knows its password. Dropping it asserts that no rule of SAP was broken.
struct Firm {
    sap: SapB1,
    acme: SapCompany,
    project: Project,
}

impl Firm {
    fn unconfigured() -> Self {
        let sap = SapB1::start().expect("SAP starts");
        let mut project = Project::empty();
        project.set_variable("ERPSYNC_SECRET_SAP_PASSWORD", PASSWORD);
        Self { acme: sap.company("ACME", "sync", PASSWORD), sap, project }
    }

    #[track_caller]
    fn new(routes: &str) -> Self {
        Self::of("v2", BERLIN, routes)
    }

    #[track_caller]
    fn of(version: &str, connection: &str, routes: &str) -> Self {
        let firm = Self::unconfigured();
        firm.activate(&config(&firm.root(version), connection, routes));
        firm
    }

    fn root(&self, version: &str) -> String {
        format!("{}/b1s/{version}", self.sap.url())
    }

    fn add_item(&self, code: &str) {
        self.acme.add("Items", json!({"ItemCode": code, "ItemName": "New"}));
    }

    fn rename(&self, code: &str, name: &str) {
        self.acme.edit("Items", code, json!({"ItemName": name}));
    }

    /// A run that must succeed. Returns the first partition's result.
    #[track_caller]
    fn sync(&self, route: &str) -> Value {
        self.json(&["run", route])["partitions"][0].take()
    }

    /// A run that must read only changes. Returns how many rows it inserted and updated.
    #[track_caller]
    fn catch_up(&self, route: &str) -> [u64; 2] {
        let result = self.sync(route);
        assert_eq!(result["actual"], "incremental", "{result}");
        ["inserted", "updated"].map(|name| result[name].as_u64().expect("a count"))
    }

    /// Whether the route's version and the entity agree in these fields.
    fn is_in_step(&self, route: &str, entity: &str, fields: &[&str]) -> bool {
        let sorted = |rows: Vec<Value>| {
            let values = |row: &Value| Value::from_iter(fields.iter().map(|field| row[field].clone())).to_string();
            let mut rows = Vec::from_iter(rows.iter().map(values));
            rows.sort();
            rows
        };
        sorted(self.rows(route)) == sorted(self.acme.rows(entity))
    }

    fn has_all_items(&self) -> bool {
        self.is_in_step("items", "Items", &["ItemCode", "ItemName", "QuantityOnStock"])
    }
}

impl Deref for Firm {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Drop for Firm {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.sap.violations(), [] as [String; 0]);
        }
    }
}

/// `connection` holds members of a YAML flow mapping.
fn config(url: &str, connection: &str, routes: &str) -> String {
    format!(
        "version: 1
connections:
  sap: {{type: sap-b1, url: '{url}', username: sync, password: '${{secrets.SAP_PASSWORD}}', {connection}}}
routes:
{routes}"
    )
}

fn is_items(request: &Request) -> bool {
    request.path.ends_with("/Items")
}
