//! `--baseline` and `queue skip`, as delivery carries them out.

use erpsync_sandbox::Fault;
use serde_json::json;

use crate::delivery_queue::fixing::WITHOUT_FIND;
use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, Setup, assert_has, code};

#[test]
fn records_that_a_baseline_does_not_find_are_counted_and_created_by_the_next_run() {
    let scene = Scene::with_items(Setup { target: FIND_CREATE_UPDATE, ..ODATA }, 42);
    (10..42).for_each(|number| scene.orders.insert(number, json!({"Code": code(number)})));
    for _ in 0..2 {
        assert_has(&scene.run(&["--baseline"]).exits(3).json()["totals"], json!({"left_in_queue": 10}));
        assert_eq!(scene.take_writes().len(), 0);
    }
    scene.call(&["queue", "list"]).exits(0).prints(&["the baseline did not find it"]);
    scene.sync();
    assert_eq!(scene.take_writes(), ["POST /api/orders"; 10]);
}

#[test]
fn a_record_that_a_baseline_could_not_look_up_is_not_created_when_it_changes() {
    let scene = Scene::with_items(WITHOUT_FIND, 1);
    scene.orders.insert(7, json!({"Code": code(0)}));
    scene.run(&["--baseline"]).exits(0);
    scene.items.edit(code(0), json!({"Name": "Anvil"}));
    scene.run(&[]).exits(3);
    assert_has(&scene.list(&["queue", "list"])[0], json!({"status": "outcome_unknown", "parked": true}));
    scene.call(&["link", "set", "items", "A-000", "7"]).exits(0);
    assert_eq!(scene.take_writes(), ["PUT /api/orders/7"]);
}

#[test]
fn an_entry_that_is_skipped_during_a_pass_is_not_sent() {
    for (setup, limit) in [(ODATA, 1), (ODATA, 2), (WITHOUT_FIND, 2)] {
        let shop = format!("limits: {{concurrency: {limit}}}");
        let scene = Scene::with_items(Setup { shop: &shop, ..setup }, 12);
        let slow = scene.shop.when(|_| true).then(Fault::Hang);
        let run = scene.spawn_until(&["run", "items"], &slow);
        scene.call(&["queue", "skip", "items", "A-004", "A-011"]).exits(0);
        slow.release();
        run.wait().exits(0);
        let has = |key| !scene.products.find("Code", key).is_empty() || !scene.orders.find("Code", key).is_empty();
        assert_eq!((has("A-004"), has("A-011"), scene.products.len() + scene.orders.len()), (false, false, 10));

        scene.call(&["queue", "retry", "--status", "skip"]).exits(0);
        assert_eq!(scene.products.len() + scene.orders.len(), 12);
    }
}
