//! `verify` and `plan --connect`. Each named system has a test of its own in its folder.

mod commands;
mod comparing;
mod interruptions;
mod preview;
mod reading;
mod repairing;
mod unkind_targets;

use serde_json::{Value, json};

use crate::support::{Ended, ODATA, Project, Scene, Setup, assert_has, code};

const MAP: &str = "sku: '${Code}', name: '${Name}'";
const LIST: &str = "list: GET /products";
const GET: &str = "get: 'GET /products/${id}'";

/// Products that are upserted, and can be listed and read one by one.
pub(crate) const READABLE: Setup<'static> = Setup {
    map: MAP,
    target: "id: '${payload.sku}', upsert: 'PUT /products/${id}', delete: 'DELETE /products/${id}', \
             read: {list: GET /products, get: 'GET /products/${id}'}",
    ..ODATA
};

/// The target of [`READABLE`] with another `read`.
fn products_read_by(read: &str) -> String {
    format!(
        "id: '${{payload.sku}}', upsert: 'PUT /products/${{id}}', delete: 'DELETE /products/${{id}}', read: {{{read}}}"
    )
}

/// Edits `A-001`, removes `A-002` and adds `X`, as the shop's staff might.
pub(crate) fn tamper(scene: &Scene) {
    scene.products.edit(code(1), json!({"name": "Edited"}));
    scene.products.remove(code(2));
    scene.products.insert("X", json!({"sku": "X", "name": "Theirs"}));
}

#[track_caller]
fn verify(project: &Project, flags: &[&str]) -> Ended {
    project.call(&[&["verify", "items", "--json"], flags].concat())
}

/// Each record as its state, its key or else its id, and the fields that differ.
pub(crate) fn found(report: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let brief = |record: &Value| {
        let name = if record["key"].is_null() { &record["id"] } else { &record["key"] };
        let fields = record["fields"].as_array().expect("a list of fields").iter().map(|field| &field["field"]);
        Vec::from_iter([&record["state"], name].into_iter().chain(fields).map(text)).join(" ")
    };
    report["records"].as_array().expect("a list of records").iter().map(brief).collect()
}

/// Asserts that `verify` finds just these records, that `--repair` mends those that are not extra, and that only the
/// extra ones are found afterwards.
#[track_caller]
pub(crate) fn assert_finds_and_repairs(project: &Project, route: &[&str], expected: &[&str]) {
    let verify = |flags: &[&str]| project.call(&[&["verify", "--json"], route, flags].concat());
    let report = verify(&[]).exits(3).json();
    assert_eq!(found(&report), expected, "{report:#}");
    let extra = Vec::from_iter(expected.iter().copied().filter(|record| record.starts_with("extra")));
    assert_has(&verify(&["--repair"]).exits(0).json(), json!({"repaired": expected.len() - extra.len()}));
    assert_eq!(found(&verify(&[]).exits(0).json()), extra);
}
