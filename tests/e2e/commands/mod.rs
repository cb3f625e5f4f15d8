//! Each command's output and exit status, as `docs/commands.md` gives them.

pub(crate) mod conflicts;
mod demos;
mod diff;
mod editor_support;
mod history;
mod queue_list;
mod reports;
mod switches;

use std::fs;

use serde_json::{Value, json};

use crate::support::{ODATA, Project, Scene, Setup, assert_has, code};

#[track_caller]
fn assert_fields(document: &Value, names: &str) {
    let missing: Vec<&str> = names.split_whitespace().filter(|name| document.get(name).is_none()).collect();
    assert!(missing.is_empty(), "{missing:?} are missing from {document:#}");
}

/// Has two versions: three items, and then one of them edited.
fn after_an_edit() -> Scene {
    let scene = Scene::synced(ODATA, 3);
    scene.items.edit(code(1), json!({"Name": "Edited"}));
    scene.sync();
    scene
}

#[test]
fn demo_shows_a_load_an_edit_a_delete_and_a_quiet_run() {
    let project = Project::empty();
    let steps = project.json(&["demo"])["steps"].take();
    let requests: Vec<&Value> = steps.as_array().unwrap().iter().map(|step| &step["shop_requests"]).collect();
    assert_eq!(requests[0].as_array().unwrap().len(), 4);
    assert_eq!(json!(requests[1..]), json!([["PUT /api/products/A-200"], ["DELETE /api/products/A-300"], []]));

    let text = project.call(&["demo"]).exits(0).stdout;
    assert!(text.contains("the shop got no request"), "{text}");
    assert_eq!(fs::read_dir(project.path(".")).unwrap().count(), 0);
}

#[test]
fn init_writes_a_valid_file_and_never_overwrites_one() {
    let project = Project::empty();
    project.call(&["init"]).exits(0);
    let report = project.json(&["check"]);
    assert_has(&report, json!({"routes": ["items"], "warnings": []}));
    assert_has(&report["connections"][0], json!({"connection": "erp", "tried": null, "error": null}));

    project.write("erpsync.yaml", "mine");
    project.call(&["init"]).exits(2).tells(&["exists already"]);
    assert_eq!(fs::read_to_string(project.path("erpsync.yaml")).unwrap(), "mine");
}

#[test]
fn a_draft_does_nothing_until_it_is_activated() {
    let scene = Scene::with_items(Setup { target: "", ..ODATA }, 1);
    scene.write("erpsync.yaml", scene.config(ODATA));
    assert_eq!(scene.json(&["apply"]), json!({"revision": 2, "active": false, "warnings": []}));
    scene.sync();
    assert!(scene.products.is_empty());

    assert_has(&scene.json(&["activate"]), json!({"revision": 2, "active": true}));
    scene.catch_up();
}

#[test]
fn run_and_runs_tell_what_was_asked_and_what_was_done() {
    let scene = Scene::with_items(ODATA, 3);
    let first = scene.json(&["run", "--all"]);
    assert_fields(&first, "run created_at ended_at");
    assert_has(&first, json!({"state": "succeeded", "type": "incremental", "routes": ["items"], "problems": []}));
    let totals = json!({"partitions": 1, "failed_partitions": 0, "inserted": 3, "updated": 0, "deleted": 0,
        "held_deletes": 0, "delivered": 3, "left_in_queue": 0});
    assert_has(&first["totals"], totals);
    let result = json!({"route": "items", "partition": "nl", "type": "incremental", "version": 1,
        "requested": "incremental", "actual": "copy", "inserted": 3, "error": null, "ended": true, "warnings": []});
    assert_has(&first["partitions"][0], result);
    assert!(first["partitions"][0]["reason"].is_string());

    let second = scene.run(&["--approach", "copy"]).exits(0).json();
    assert_has(&second["partitions"][0], json!({"requested": "copy", "actual": "copy", "reason": null}));
    assert_has(&second["totals"], json!({"delivered": 0}));
    let runs = scene.list(&["runs", "items"]);
    assert_eq!(runs.iter().map(|run| &run["run"]).collect::<Vec<_>>(), [&second["run"], &first["run"]]);
    assert_eq!(runs[1]["totals"], first["totals"]);
    assert_eq!(scene.list(&["runs", "--limit", "1"]).len(), 1);
}

#[test]
fn status_partitions_and_versions_describe_a_route() {
    let scene = after_an_edit();
    let status = &scene.json(&["status"])[0];
    assert_has(status, json!({"route": "items", "rows": 3, "held_deletes": 0, "error": null}));
    assert_fields(status, "source target partitions checked_at queue");

    let partition = scene.partition();
    assert_has(&partition, json!({"partition": "nl", "state": "ready", "version": 2, "rows": 3, "error": null}));
    assert_fields(&partition, "checked_at held_deletes position waiting_until");

    let mut versions = scene.list(&["versions", "items"]);
    versions.sort_by_key(|version| version["version"].as_u64());
    assert_has(&versions[0], json!({"version": 1, "state": "obsolete", "actual": "copy", "inserted": 3}));
    assert_has(&versions[1], json!({"version": 2, "state": "ready", "actual": "incremental", "rows": 3, "updated": 1}));
    assert_fields(&versions[1], "partition created_at requested reason deleted error");

    for (call, word) in
        [("status", "items"), ("runs", "succeeded"), ("partitions items", "ready"), ("versions items", "obsolete")]
    {
        let ended = scene.call(&call.split(' ').collect::<Vec<_>>()).exits(0);
        assert!(ended.stdout.contains(word) && ended.stderr.is_empty(), "{ended}");
    }
}

#[test]
fn rows_gives_any_version_as_lines_an_array_or_a_file() {
    let scene = after_an_edit();
    assert_eq!(scene.list(&["rows", "items"]), scene.items.rows());
    assert_eq!(scene.json(&["rows", "items", "--version", "1"])[1]["Name"], "Item 1");
    assert_eq!(scene.json(&["rows", "items", "--held"]), json!([]));
    assert_has(&scene.json(&["rows", "items", "--output", "items.jsonl"]), json!({"rows": 3}));
    assert_eq!(fs::read_to_string(scene.path("items.jsonl")).unwrap(), scene.call(&["rows", "items"]).stdout);
}

#[test]
fn a_wrong_call_exits_2_with_one_json_document_and_starts_no_run() {
    let scene = Scene::new(ODATA);
    let calls = [
        ("run itmes", "the routes are: items"),
        ("run items --partition be", "`be`"),
        ("run items --type sideways", "sideways"),
        ("run", "ROUTE"),
        ("rows items --version 9", "no version 9"),
        ("runs itmes", "`itmes`"),
        ("versions itmes", "`itmes`"),
        ("queue list itmes", "`itmes`"),
        ("secret set KEY", "0"),
        ("status --data elsewhere", "no data folder"),
        ("frobnicate", "frobnicate"),
    ];
    for (call, told) in calls {
        let args: Vec<&str> = call.split(' ').chain(["--json"]).collect();
        let document = scene.call(&args).exits(2).tells(&[told]).json();
        assert!(document["error"].as_str().is_some_and(|error| error.contains(told)), "{call}: {document}");
    }
    assert_eq!(scene.json(&["runs"]), json!([]));
    assert!(!scene.path("elsewhere").exists());
}

#[test]
fn a_data_folder_that_cannot_be_opened_exits_1() {
    let scene = Scene::new(ODATA);
    scene.write("occupied", "a file");
    scene.call(&["apply", "--data", "occupied"]).exits(1).tells(&["occupied"]);
}
