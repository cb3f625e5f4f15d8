//! `plan` counts what follows from an edit, as the run then sends it.

use serde_json::{Value, json};

use super::{BrakeScene, ROWS, items, route, source, target};
use crate::support::assert_has;

fn with_parts(parent: String, part_map: &str) -> Vec<String> {
    vec![parent, route("parts", &[&source("Items"), &target("parts", ""), part_map])]
}

/// How many `DELETE` and `PUT` requests the remap sends for a collection.
#[track_caller]
fn sent(site: &BrakeScene, collections: [&str; 2]) -> [[usize; 2]; 2] {
    site.call(&["remap", "--all", "--allow-deletes"]).exits(0);
    let writes = site.take_writes();
    let count = |start: String| writes.iter().filter(|write| write.starts_with(&start)).count();
    collections.map(|bin| ["DELETE", "PUT"].map(|method| count(format!("{method} /api/{bin}/"))))
}

#[test]
fn a_new_upsert_id_is_a_delete_and_a_create_and_children_follow_it() {
    let routes = |sku: &str| {
        let parent = items(&format!("map: {{sku: '{sku}'}}"), "id: '${payload.sku}'");
        with_parts(parent, r#"map: {parent: '${link("items", Code)}'}"#)
    };
    let site = BrakeScene::delivered(&routes("${Code}"));
    let plan = site.plan(&routes("new-${Code}"));
    assert_has(&plan["items"]["counts"], json!({"create": ROWS, "update": 0, "delete": ROWS}));
    assert_has(&plan["parts"]["counts"], json!({"update": ROWS, "unchanged": 0}));
    assert_eq!(plan["parts"]["samples"][0]["after"], json!({"parent": "new-A-000"}));
    assert_eq!(sent(&site, ["items", "parts"]), [[ROWS, ROWS], [0, ROWS]]);

    let plan = site.plan(&routes("same"));
    assert_has(&plan["items"]["counts"], json!({"create": 1, "delete": 1, "wait": ROWS - 1}));
}

#[test]
fn children_follow_what_is_remembered_of_a_parent_whose_mapping_changes() {
    let routes = |slug: &str, unit: &str| {
        let parent = items(&format!("map: {{slug: '{slug}', unit: {unit}}}"), "remember: {slug: '${response.slug}'}");
        with_parts(parent, r#"map: {of: '${link("items", Code, "slug")}'}"#)
    };
    let counts = |plan: Value| plan["parts"]["counts"].clone();
    let site = BrakeScene::delivered(&routes("${Code}", "piece"));
    assert_has(&counts(site.plan(&routes("${Code}", "box"))), json!({"unchanged": ROWS}));
    assert_has(&counts(site.plan(&routes("${lower(Code)}", "box"))), json!({"update": ROWS}));
    assert_eq!(sent(&site, ["items", "parts"]), [[0, ROWS], [0, ROWS]]);
}
