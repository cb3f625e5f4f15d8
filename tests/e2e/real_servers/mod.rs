//! The files in `examples`, run against servers that others wrote.

mod odata_entities;
mod odata_init;
mod odata_replica;
mod odata_to_tryton;
mod server;
mod tryton_both_ways;
mod tryton_to_shop;

use std::fs;
use std::path::PathBuf;

use erpsync_sandbox::Clock;
use serde_json::Value;

use crate::support::Project;

const ODATA_URL: &str = "https://erp.example.com/odata";
const TRYTON_URL: &str = "https://tryton.example.com/erp/rest";
const SHOP_URL: &str = "https://shop.example.com";

fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// A project in which an example is active, with nothing changed but its addresses.
fn example(name: &str, addresses: &[(&str, &str)]) -> Project {
    let mut config = fs::read_to_string(repository().join("examples").join(name)).expect("the example exists");
    for (written, actual) in addresses {
        config = config.replace(written, actual);
    }
    assert!(!config.contains("https://"), "an address is left in {name}");
    let project = Project::with(&config);
    assert_eq!(project.json(&["check"])["warnings"], Value::Array(Vec::new()));
    project
}

/// A run of all routes that succeeded without a warning.
struct Run(Value);

impl Run {
    #[track_caller]
    fn incremental(project: &Project) -> Self {
        Self::of_type(project, "incremental")
    }

    #[track_caller]
    fn full(project: &Project) -> Self {
        Self::of_type(project, "full")
    }

    #[track_caller]
    fn of_type(project: &Project, kind: &str) -> Self {
        let run = Self(project.json(&["run", "--all", "--type", kind]));
        assert!(run.partitions().all(|partition| partition["warnings"] == Value::Array(Vec::new())), "{:#}", run.0);
        run
    }

    fn partitions(&self) -> impl Iterator<Item = &Value> {
        self.0["partitions"].as_array().expect("a list of partitions").iter()
    }

    /// Inserted, updated, deleted and delivered.
    fn counts(&self) -> [u64; 4] {
        ["inserted", "updated", "deleted", "delivered"].map(|name| self.0["totals"][name].as_u64().expect("a count"))
    }

    fn approach(&self, route: &str) -> &Value {
        &self.partitions().find(|partition| partition["route"] == route).expect("the route ran")["actual"]
    }
}

/// The mock server moves no timestamp by itself, and fails on some fractions of a second.
fn timestamp() -> String {
    format!("{:.0}", Clock::default().now())
}

/// The different values of a text field, in order.
fn distinct<'a>(rows: impl IntoIterator<Item = &'a Value>, field: &str) -> Vec<&'a str> {
    let mut values: Vec<_> = rows.into_iter().map(|row| row[field].as_str().expect("a text field")).collect();
    values.sort_unstable();
    values.dedup();
    values
}
