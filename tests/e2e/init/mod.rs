//! `init --from`, against services and saved documents.

mod access;
mod documents;
mod named;

use std::fs;

use erpsync_sandbox::{Entity, Erp, Table, TimestampStyle, Type};
use serde_json::{Value, json};

use crate::support::{NOW, Project, assert_has, item, items};

const LONG_AGO: &str = "2031-01-02T08:09:10Z";

fn erp_with_items(timestamps: TimestampStyle) -> (Erp, Table) {
    let erp = Erp::start().expect("the ERP starts");
    erp.clock().set(NOW);
    let items = erp.table("nl", items(timestamps));
    (0..3).for_each(|number| items.put_at(item(number), LONG_AGO));
    (erp, items)
}

fn written(project: &Project) -> String {
    fs::read_to_string(project.path("erpsync.yaml")).expect("the file was written")
}

fn is_untouched(project: &Project) -> bool {
    fs::read_dir(project.path(".")).expect("the folder exists").count() == 0
}

/// Activates the file as it was written, and runs all its routes.
#[track_caller]
fn first_run(project: &Project) -> Value {
    project.call(&["check", "--connect"]).exits(0);
    project.call(&["apply", "--activate"]).exits(0);
    project.json(&["run", "--all"])
}

#[test]
fn the_file_works_as_written_in_both_dialects_and_follows_changes() {
    let berlin = TimestampStyle::Epoch("Europe/Berlin");
    for (path, timestamps) in
        [("v4", TimestampStyle::Zoned), ("v2/$metadata?$format=xml", berlin), ("v2/%24metadata/", berlin)]
    {
        let (erp, items) = erp_with_items(timestamps);
        let lines = Entity::new("OrderLines").key("OrderNo", Type::String).key("LineNo", Type::Int32);
        let lines = erp.table("nl", lines.field("Quantity", Type::Int32).field("CreatedAt", Type::DateTimeOffset));
        lines.put(json!({"OrderNo": "SO-1", "LineNo": 10, "Quantity": 1, "CreatedAt": LONG_AGO}));

        let (project, url) = (Project::empty(), format!("{}/nl/odata/{path}", erp.url()));
        let report = project.json(&["init", "--from", &url, "--timezone", "Europe/Berlin"]);
        assert_has(&report, json!({"left_out": [], "to_fill_in": [], "secrets": [], "warnings": []}));
        assert_has(&report["routes"][0], json!({"route": "items", "key": ["Code"], "changed": ["ModifiedAt"]}));
        assert_has(&report["routes"][1], json!({"route": "order-lines", "key": ["OrderNo", "LineNo"], "changed": []}));
        assert!(!project.path(".erpsync").exists());
        assert_eq!(project.json(&["check"])["warnings"], json!([]));
        assert_eq!(first_run(&project)["totals"]["inserted"], 4);

        items.edit("A-001", json!({"Name": "Edited"}));
        lines.put(json!({"OrderNo": "SO-1", "LineNo": 10, "Quantity": 2, "CreatedAt": LONG_AGO}));
        let run = project.json(&["run", "--all"]);
        assert_has(&run["partitions"][0], json!({"route": "items", "actual": "incremental", "updated": 1}));
        assert_has(&run["partitions"][1], json!({"route": "order-lines", "actual": "copy", "updated": 1}));
    }
}

#[test]
fn timestamps_without_a_zone_ask_for_one() {
    let ((erp, _), project) = (erp_with_items(TimestampStyle::Local("America/Chicago")), Project::empty());
    project.call(&["init", "--from", &format!("{}/nl/odata/v2", erp.url())]).exits(0).tells(&["set `timezone`"]);
    assert!(written(&project).contains("    # timezone: "));
}

#[test]
fn partitions_and_lasting_parameters_stay_in_the_address() {
    let ((erp, _), project) = (erp_with_items(TimestampStyle::Zoned), Project::empty());
    erp.table("007", items(TimestampStyle::Zoned)).put(item(9));
    let url = format!("{}/${{partition}}/odata/v4/$metadata?sap-client=100#Items", erp.url());
    project.call(&["init", "--from", &url]).exits(2).tells(&["--partition"]);
    project.call(&["init", "--from", &url, "--partition", "nl", "--partition", "007"]).exits(0);
    assert_has(&first_run(&project)["totals"], json!({"partitions": 2, "inserted": 4}));
    assert!(erp.log().iter().all(|exchange| exchange.request.param("sap-client") == Some("100")));
}

#[test]
fn no_file_is_replaced_and_no_request_is_made_in_vain() {
    let ((erp, _), project) = (erp_with_items(TimestampStyle::Zoned), Project::empty());
    let url = format!("{}/nl/odata/v4", erp.url());
    project.write("erpsync.yaml", "mine");
    project.write("erpsync.schema.json", "mine too");
    project.call(&["init", "--from", &url]).exits(2).tells(&["exists already"]);
    assert!(erp.log().is_empty());

    project.call(&["init", "other.yaml", "--from", &url]).exits(0).tells(&["erpsync.schema.json` was not written"]);
    project.call(&["check", "other.yaml"]).exits(0);
    assert_eq!(written(&project), "mine");
    assert_eq!(fs::read_to_string(project.path("erpsync.schema.json")).unwrap(), "mine too");
}
