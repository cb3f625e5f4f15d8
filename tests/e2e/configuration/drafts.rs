//! Which configuration is in effect: drafts, `activate` and `rollback`.

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use crate::support::{ODATA, Scene, Setup, assert_has, code, is_page};

/// A configuration that shows its name in what it reads and in what it sends.
fn edition(scene: &Scene, name: &str) -> String {
    let (erp, map) = (format!("headers: {{X-Edition: {name}}}"), format!("edition: {name}"));
    scene.config(Setup { erp: &erp, map: &map, ..ODATA })
}

fn save_draft(scene: &Scene, name: &str) {
    scene.write("erpsync.yaml", edition(scene, name));
    assert_eq!(scene.json(&["apply"])["active"], false);
}

#[track_caller]
fn assert_was_used(scene: &Scene, name: &str) {
    let log = scene.erp.take_log();
    assert!(!log.is_empty() && log.iter().all(|line| line.request.header("x-edition") == Some(name)), "{log:#?}");
    let products: Vec<Value> = scene.products.records().into_values().collect();
    assert_eq!(products.len(), scene.items.rows().len());
    products.iter().for_each(|product| assert_eq!(product["edition"], name));
}

#[track_caller]
fn assert_is_active(scene: &Scene, name: &str) {
    scene.run_full().exits(0);
    assert_was_used(scene, name);
}

fn scene_with(name: &str) -> Scene {
    let scene = Scene::with_items(ODATA, 4);
    scene.activate(&edition(&scene, name));
    scene
}

#[test]
fn a_run_warns_of_an_edit_that_was_never_applied() {
    const WARNING: &str = "warning: `erpsync.yaml` has changed since it was applied";
    let scene = scene_with("one");
    let is_warned = || scene.run_full().exits(0).stderr.contains(WARNING);
    assert!(!is_warned());
    scene.write("erpsync.yaml", edition(&scene, "one"));
    assert!(!is_warned());
    scene.write("erpsync.yaml", edition(&scene, "two"));
    assert!(is_warned());
    scene.call(&["apply", "--activate"]).exits(0);
    assert!(!is_warned());
}

#[test]
fn a_draft_has_no_effect_before_activate() {
    let scene = scene_with("one");
    save_draft(&scene, "two");
    assert_is_active(&scene, "one");
    scene.call(&["activate"]).exits(0);
    assert_is_active(&scene, "two");
}

#[test]
fn each_rollback_goes_one_further_back_and_keeps_the_draft() {
    let scene = scene_with("one");
    scene.activate(&edition(&scene, "two"));
    scene.activate(&edition(&scene, "three"));
    save_draft(&scene, "draft");
    for earlier in ["two", "one"] {
        scene.call(&["rollback"]).exits(0);
        assert_is_active(&scene, earlier);
    }
    assert_eq!(scene.json(&["activate"])["revision"], 8, "a later activation has the higher number");
    assert_is_active(&scene, "draft");
    scene.call(&["rollback"]).exits(0);
    assert_is_active(&scene, "one");
    scene.call(&["rollback"]).exits(0);
    scene.call(&["rollback"]).exits(2).tells(&["no earlier configuration"]);
}

#[test]
fn a_run_reads_and_maps_with_the_configuration_that_it_started_with() {
    let scene = scene_with("one");
    scene.cap_pages(2);
    scene.call(&["resume", "items"]).exits(0);
    let first_page = scene.erp.when(is_page).once().then(Fault::Hang);
    let running = scene.spawn_until(&["run", "items", "--json"], &first_page);
    scene.activate(&edition(&scene, "two"));
    first_page.release();
    assert_has(&running.wait().exits(0).json()["partitions"][0], json!({"inserted": 4}));
    assert_was_used(&scene, "one");

    scene.items.edit(code(0), json!({"Name": "Edited"}));
    assert_is_active(&scene, "two");
}
