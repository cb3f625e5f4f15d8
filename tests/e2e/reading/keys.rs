//! `run --key`.

use serde_json::json;

use crate::support::{ODATA, Scene, assert_has, code, rows_served};

#[test]
fn only_the_named_records_are_read_and_the_position_stays() {
    let scene = Scene::synced(ODATA, 5);
    let position = scene.partition()["position"].take();
    (0..3).for_each(|number| scene.items.edit(code(number), json!({"Name": "Edited"})));
    scene.take_writes();
    scene.erp.take_log();

    let run = scene.run(&["--key", &code(0), "--key", &code(2)]).exits(0).json();
    assert_has(&run["partitions"][0], json!({"version": 2, "actual": "trickle", "updated": 2}));
    assert_eq!(rows_served(&scene.erp.log()), 2);
    assert_eq!(scene.take_writes(), ["PUT /api/products/A-000", "PUT /api/products/A-002"]);
    assert_eq!(scene.partition()["position"], position);
    assert_has(&scene.catch_up(), json!({"updated": 1}));
}

#[test]
fn a_record_that_is_gone_is_deleted() {
    let scene = Scene::synced(ODATA, 3);
    scene.items.delete(code(1));
    let run = scene.run(&["--key", &code(1)]).exits(0).tells(&["no record `A-001`"]).json();
    assert_has(&run["partitions"][0], json!({"deleted": 1}));
    scene.assert_in_step();
}

#[test]
fn without_a_version_or_with_a_full_run_nothing_is_read() {
    let scene = Scene::with_items(ODATA, 3);
    scene.run(&["--key", &code(1)]).exits(1).tells(&["run without --key"]);
    scene.run(&["--key", &code(1), "--type", "full"]).exits(2).tells(&["leave out --key"]);
    scene.run(&["--key", ""]).exits(2).tells(&["a key has"]);
    assert!(rows_served(&scene.erp.log()) == 0 && scene.products.is_empty());
    scene.sync_in_step();
}
