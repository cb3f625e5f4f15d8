//! `resume`, `pause` and `cancel`.

use std::time::Duration;

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use crate::interruptions::until_a_checkpoint_is_due;
use crate::support::{ODATA, Scene, Serving, Setup, assert_has, code, eventually, is_page};

const RUN: [&str; 3] = ["run", "items", "--json"];

fn status(scene: &Scene) -> Value {
    scene.json(&["status"])[0].take()
}

#[test]
fn a_new_route_is_paused_and_its_switch_outlasts_configurations() {
    let scene = Scene::new(ODATA);
    let scheduled = scene.config(ODATA) + "    triggers: [{cron: '0 2 * * *', timezone: UTC, run: full}]\n";
    scene.activate(&scheduled);
    assert_has(&status(&scene), json!({"paused": true, "next_run": null}));
    assert!(scene.call(&["status"]).stdout.contains("paused"));

    assert_has(&scene.json(&["resume", "items"]), json!({"paused": false, "run": null}));
    scene.activate(&scheduled);
    scene.call(&["rollback"]).exits(0);
    let shown = scene.call(&["status"]).stdout;
    assert!(shown.contains("active") && shown.contains("T02:00:00Z"), "{shown}");
    scene.call(&["pause", "items"]).exits(0);
    assert_has(&status(&scene), json!({"paused": true, "next_run": null}));
    for switch in ["resume", "pause"] {
        scene.call(&[switch, "other"]).exits(2).tells(&["no route `other`"]);
    }
}

#[test]
fn resume_works_off_what_was_collected_before_it_returns() {
    let scene = Scene::new(ODATA);
    let erp = "webhook: {scheme: token, header: X-Token, secret: '${secrets.HOOK}'}";
    scene.activate(&(scene.config(Setup { erp, ..ODATA }) + "    triggers: [{event: [changed]}]\n"));
    scene.set_secret("HOOK", "a-long-token-for-the-webhook");
    scene.load(3);
    scene.items.edit(code(1), json!({"Name": "Edited"}));
    let serving = Serving::start(&scene);
    let event = |entity: &str| json!({"entity": entity, "key": code(1), "operation": "changed", "partition": "nl"});
    let events = json!([event("Items"), event("Others")]).to_string();
    assert_eq!(
        serving.request("POST", "/hooks/erp", &[("x-token", "a-long-token-for-the-webhook")], &events).status,
        202
    );
    eventually("the event is in the inbox", || (status(&scene)["inbox"]["keys"] == 1).then_some(()));
    serving.terminate();
    assert_eq!(scene.partition()["version"], 1);
    assert!(scene.call(&["status"]).stdout.contains("1 for an unknown entity"));

    let resumed = scene.call(&["resume", "items"]).exits(0);
    assert!(resumed.stdout.contains("succeeded; 1 record delivered"), "{resumed}");
    scene.assert_in_step();
    assert_eq!(status(&scene)["inbox"]["keys"], 0);
    assert!(scene.call(&["runs"]).stdout.contains("resume"));
}

#[test]
fn a_run_on_a_paused_route_tries_a_target_that_is_down_and_exits_3() {
    let scene = Scene::with_items(ODATA, 2);
    scene.shop.when(|_| true).then(Fault::status(401));
    for _ in 0..2 {
        scene.shop.take_log();
        assert_eq!(scene.run(&[]).exits(3).tells(&["is paused until"]).json()["totals"]["left_in_queue"], 2);
        assert!(!scene.shop.log().is_empty());
    }
    scene.shop.clear_faults();
    scene.sync_in_step();
}

#[test]
fn a_cancelled_read_stops_and_makes_no_version() {
    let scene = Scene::with_items(ODATA, 40);
    scene.cap_pages(1);
    // A read checks for a cancellation at its checkpoints.
    scene.erp.when(is_page).nth(3).then(until_a_checkpoint_is_due());
    let page = scene.erp.when(is_page).nth(2).then(Fault::Hang);
    let running = scene.spawn_until(&RUN, &page);
    scene.cancel_latest();
    page.release();
    assert_eq!(running.wait().exits(1).json()["state"], "cancelled");
    // One more page has been asked for ahead.
    assert!(scene.erp.log().iter().filter(|line| is_page(&line.request)).count() <= 4);
    assert!(scene.partition()["version"].is_null() && scene.products.is_empty());

    scene.erp.clear_faults();
    scene.cap_pages(100);
    scene.sync_in_step();
    scene.call(&["cancel", "nothing"]).exits(2).tells(&["no run"]);
}

#[test]
fn a_cancelled_delivery_stops_and_leaves_the_rest_in_the_queue() {
    let scene = Scene::with_items(Setup { shop: "limits: {concurrency: 1}", ..ODATA }, 40);
    // A pass checks for a cancellation about once a second.
    scene.shop.when(|_| true).nth(3).then(Fault::before(|_| std::thread::sleep(Duration::from_millis(1100))));
    let write = scene.shop.when(|_| true).nth(2).then(Fault::Hang);
    let running = scene.spawn_until(&RUN, &write);
    scene.cancel_latest();
    write.release();
    assert_eq!(running.wait().exits(1).json()["state"], "cancelled");
    assert!(scene.products.len() <= 3, "{} were delivered", scene.products.len());
    assert_eq!(scene.list(&["queue", "list"]).len(), 40 - scene.products.len());

    scene.shop.clear_faults();
    scene.call(&["resume", "items"]).exits(0);
    scene.assert_in_step();
    assert_eq!(scene.take_writes().len(), 40);
}
