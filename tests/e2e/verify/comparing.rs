//! What counts as a difference.

use erpsync_sandbox::Fault;
use serde_json::json;

use super::{MAP, READABLE, found, verify};
use crate::support::{Scene, Setup, assert_has, code, item};

#[test]
fn what_the_target_respells_or_adds_is_no_difference() {
    let map = format!("{MAP}, title: ' Nuts & bolts ', price: 19.9, tags: [a, b], lines: [{{n: 1}}, {{n: 2}}]");
    let scene = Scene::delivered(Setup { map: &map, ..READABLE }, 2);
    let respelt = json!({"title": "Nuts &amp; bolts", "price": "19.90", "tags": ["b", "a"], "views": 7,
                         "lines": [{"id": 8, "n": 2}, {"id": 9, "n": "1"}]});
    scene.products.edit(code(0), respelt);
    assert_has(&verify(&scene, &["--repair"]).exits(0).json(), json!({"matching": 2, "records": []}));
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn a_field_that_the_target_ignores_or_cuts_is_reported_and_never_counts_as_repaired() {
    let scene = Scene::new(Setup { map: &format!("{MAP}, colour: red"), ..READABLE });
    let products = scene.products.clone();
    let mangle = move |_: &erpsync_sandbox::Request| products.insert(code(0), json!({"sku": code(0), "name": "Item"}));
    scene.shop.when(|request| request.method == "PUT" && request.path.ends_with("A-000")).then(Fault::after(mangle));
    scene.load(2);
    scene.take_writes();

    let report = verify(&scene, &["--repair"]).exits(3).json();
    assert_has(&report, json!({"matching": 1, "differing": 1, "repaired": 0}));
    let fields = json!([{"field": "name", "expected": "Item 0", "actual": "Item"},
                        {"field": "colour", "expected": "red", "actual": null}]);
    assert_has(&report["records"][0], json!({"repaired": false, "fields": fields}));
    assert!(report["records"][0]["error"].as_str().unwrap().contains("ignores or changes"), "{report:#}");
    assert_eq!(scene.take_writes(), ["PUT /api/products/A-000"]);
}

#[test]
fn a_create_only_field_is_not_compared_and_is_sent_only_to_recreate() {
    let (map, target) = (format!("{MAP}, status: draft"), format!("{}, create_only: status", READABLE.target));
    let scene = Scene::delivered(Setup { map: &map, target: &target, ..READABLE }, 3);
    scene.products.create_only("status");
    scene.products.edit(code(0), json!({"status": "live"}));
    scene.products.edit(code(1), json!({"status": "live", "name": "Edited"}));
    scene.products.remove(code(2));
    assert_eq!(found(&verify(&scene, &["--repair"]).exits(0).json()), ["differing A-001 name", "missing A-002"]);
    assert_eq!(scene.product_field("status"), json!({"A-000": "live", "A-001": "live", "A-002": "draft"}));
}

#[test]
fn a_change_that_is_on_its_way_is_no_mismatch_and_a_skipped_row_is_left_out() {
    let scene = Scene::extended(READABLE, "    skip: ${Code == 'A-003'}\n");
    scene.load(4);
    scene.items.edit(code(0), json!({"Name": "Newer"}));
    scene.items.delete(code(1));
    scene.items.put(item(4));
    scene.run(&["--type", "full", "--no-deliver"]).exits(0);
    scene.take_writes();

    let report = verify(&scene, &["--repair"]).exits(0).json();
    assert_eq!(found(&report), ["queued A-000 name", "queued A-001", "queued A-004"]);
    assert_has(&report, json!({"matching": 1, "differing": 0, "missing": 0, "extra": 0, "excluded": 1}));
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn a_row_that_gives_no_payload_is_not_compared_and_needs_attention() {
    let scene = Scene::extended(READABLE, "    required: name\n");
    scene.load(2);
    scene.items.edit(code(0), json!({"Name": ""}));
    scene.run(&[]).exits(3);
    let report = verify(&scene, &[]).exits(3).json();
    assert_eq!((&report["matching"], found(&report)), (&json!(1), vec!["unknown A-000".to_owned()]));
    assert!(report["records"][0]["error"].as_str().unwrap().contains("name"), "{report:#}");
}
