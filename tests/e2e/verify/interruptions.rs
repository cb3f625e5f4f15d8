//! Verifications that are killed or cancelled, and what verifications leave behind.

use std::time::Duration;

use erpsync_sandbox::Fault;
use serde_json::json;

use super::{GET, LIST, READABLE, found, products_read_by, tamper, verify};
use crate::interruptions::until_a_checkpoint_is_due;
use crate::support::{Scene, Setup, age_store, assert_has, eventually, objects, stored};

#[test]
fn a_killed_verification_goes_on_from_its_checkpoint() {
    let target = products_read_by(&format!("{LIST}, {GET}, paging: {{type: page, param: page}}"));
    let scene = Scene::delivered(Setup { target: &target, ..READABLE }, 7);
    scene.products.paged(3);
    tamper(&scene);
    scene.shop.when(|request| request.param("page") == Some("1")).then(until_a_checkpoint_is_due());
    let second = scene.shop.when(|request| request.param("page") == Some("2")).then(Fault::Hang);
    let running = scene.spawn_until(&["verify", "items"], &second);
    let is_saved = |item: &stored::Item| item.value["record"]["listed"] == 3;
    eventually("page one is saved", || stored::items(&scene).into_iter().find(is_saved));
    running.kill();
    scene.shop.clear_faults();
    scene.shop.take_log();
    // The dead worker's lease runs out.
    age_store(&scene, Duration::from_secs(20));

    let report = verify(&scene, &[]).exits(3).tells(&["went on with the verification"]).json();
    assert_eq!(found(&report), ["differing A-001 name", "missing A-002", "extra X"]);
    assert_eq!(report["matching"], 5);
    assert_eq!(scene.shop.log()[0].request.param("page"), Some("2"));
}

#[test]
fn a_repair_in_the_shortest_slices_gives_the_same_result() {
    let target = products_read_by(&format!("{LIST}, paging: {{type: page, param: page}}"));
    let mut scene = Scene::delivered(Setup { target: &target, ..READABLE }, 7);
    scene.products.paged(3);
    tamper(&scene);
    scene.project.set_variable("ERPSYNC_SLICE_MILLIS", "1");
    let counts = json!({"matching": 5, "differing": 1, "missing": 1, "extra": 1, "repaired": 2});
    assert_has(&verify(&scene, &["--repair"]).exits(0).json(), counts);
    assert_eq!(scene.take_writes().len(), 2);
}

#[test]
fn a_cancelled_verification_repairs_nothing_and_counts_for_nothing() {
    let scene = Scene::delivered(READABLE, 4);
    tamper(&scene);
    let listing = scene.shop.when(|_| true).once().then(Fault::Hang);
    let running = scene.spawn_until(&["verify", "items", "--repair"], &listing);
    assert_has(&scene.cancel_latest(), json!({"action": "verify", "mode": "repair"}));
    listing.release();
    running.wait().exits(1).prints(&["cancelled: nothing was compared."]);
    assert!(scene.json(&["status"])[0]["verified"].is_null());
    assert_has(&verify(&scene, &[]).exits(3).json(), json!({"differing": 1, "missing": 1}));
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn only_the_latest_findings_are_kept_and_a_purge_leaves_none() {
    let scene = Scene::delivered(READABLE, 4);
    let files = objects(&scene).len();
    verify(&scene, &[]).exits(0);
    assert_eq!(objects(&scene).len(), files, "a clean verification keeps no file");
    tamper(&scene);
    (0..7).for_each(|_| drop(verify(&scene, &[]).exits(3)));
    assert_eq!(objects(&scene).len(), files + 5 * 2, "each keeps its mismatches and its extra records");

    scene.activate(&scene.config(Setup { target: "", ..READABLE }).replace("  items:", "  others:"));
    scene.call(&["purge", "items"]).exits(0);
    let mut left = stored::items(&scene);
    left.retain(|item| !["audit", "config"].contains(&&*item.collection) && format!("{item:?}").contains("items"));
    assert_eq!((left, objects(&scene)), (Vec::new(), Vec::new()));
}

#[test]
fn a_repair_that_was_killed_while_it_sent_is_finished_by_the_same_command() {
    let scene = Scene::delivered(READABLE, 4);
    tamper(&scene);
    let write = scene.shop.when(|request| request.method == "PUT").then(Fault::Hang);
    let running = scene.spawn_until(&["verify", "items", "--repair"], &write);
    let is_waiting = |item: &stored::Item| item.value["record"]["step"].get("delivering").is_some();
    eventually("it waits for delivery", || stored::items(&scene).into_iter().find(is_waiting));
    running.kill();
    scene.shop.clear_faults();
    age_store(&scene, Duration::from_secs(3600));
    verify(&scene, &["--repair"]).exits(0);
    assert_eq!(found(&verify(&scene, &[]).exits(0).json()), ["extra X"]);
}
