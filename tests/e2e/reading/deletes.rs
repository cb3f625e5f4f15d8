//! The guard against a source that seems to have lost many rows.

use serde_json::json;

use crate::support::{ODATA, Scene, Setup, assert_has, code};

/// Has synced 30 items, of which the ERP has then lost 12.
fn after_a_loss(setup: Setup<'_>) -> Scene {
    let scene = Scene::synced(setup, 30);
    (0..12).for_each(|number| scene.items.delete(code(number)));
    scene
}

#[test]
fn many_deletes_are_held_until_they_are_allowed() {
    let scene = after_a_loss(ODATA);
    scene.items.edit(code(20), json!({"Name": "Edited"}));
    let report = scene.run_full().exits(3).tells(&["--allow-deletes"]).json();
    assert_has(&report, json!({"state": "attention"}));
    assert_has(&report["totals"], json!({"updated": 1, "deleted": 0, "held_deletes": 12, "delivered": 1}));
    assert_eq!((scene.rows("items").len(), scene.products.len()), (30, 30));
    assert_eq!(scene.list(&["rows", "items", "--held"]), scene.rows("items")[..12]);
    assert_has(&scene.json(&["status"])[0], json!({"held_deletes": 12}));
    scene.run(&[]).exits(3);

    scene.stock(1);
    let report = scene.run(&["--allow-deletes"]).exits(0).json();
    assert_has(&report["totals"], json!({"deleted": 11, "held_deletes": 0}));
    scene.assert_in_step();
}

#[test]
fn held_deletes_are_dropped_when_the_rows_come_back() {
    let scene = after_a_loss(ODATA);
    scene.run_full().exits(3);
    scene.take_writes();
    scene.stock(30);
    assert_has(&scene.run_full().exits(0).json()["totals"], json!({"inserted": 0, "deleted": 0, "held_deletes": 0}));
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn max_deletes_sets_the_share() {
    let scene = after_a_loss(Setup { source: "entity: Items, max_deletes: 50%", ..ODATA });
    assert_has(&scene.run_full().exits(0).json()["totals"], json!({"deleted": 12}));
    scene.assert_in_step();
}

#[test]
fn a_row_that_leaves_the_filter_is_deleted_by_a_full_run() {
    let scene = Scene::with_items(Setup { source: "entity: Items, filter: \"Name ne 'Retired'\"", ..ODATA }, 5);
    scene.cap_pages(2);
    scene.sync();
    scene.items.edit(code(1), json!({"Name": "Retired"}));
    assert_has(&scene.run_full().exits(0).json()["totals"], json!({"deleted": 1}));
    assert_eq!((scene.products.get(code(1)), scene.products.len()), (None, 4));
}
