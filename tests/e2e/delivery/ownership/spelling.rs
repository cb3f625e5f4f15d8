//! Ids that differ only in letter case, in shops that mind it and in shops that do not.

use erpsync_sandbox::Fault;
use serde_json::json;

use super::methods;
use crate::support::{REST, Scene, Setup, UPSERT, assert_has};

fn with_bolt(setup: Setup<'_>, ignores_case: bool) -> Scene {
    let scene = Scene::new(setup);
    if ignores_case {
        scene.products.ignore_case();
    }
    scene.stock(2);
    scene.items.put(json!({"Code": "bolt-m8", "Name": "bolt"}));
    scene.sync();
    scene.take_writes();
    scene
}

fn rename(scene: &Scene) {
    scene.items.delete("bolt-m8");
    scene.items.put(json!({"Code": "BOLT-M8", "Name": "Bolt"}));
}

#[test]
fn a_key_that_changes_its_case_stays_in_a_shop_that_ignores_case() {
    for incremental_first in [true, false] {
        let scene = with_bolt(REST, true);
        rename(&scene);
        if incremental_first {
            // Until a full run has found the old key gone, the two may be living rows that overwrite each other.
            scene.run(&[]).exits(3);
        }
        scene.run_full().exits(0);
        assert_eq!(scene.product_field("Name"), json!({"a-000": "Item 0", "a-001": "Item 1", "bolt-m8": "Bolt"}));
        assert_eq!(methods(&scene), ["PUT"]);

        scene.items.delete("BOLT-M8");
        scene.run_full().exits(0);
        assert_eq!(scene.products.len(), 2);
    }
}

#[test]
fn a_shop_that_minds_case_loses_the_old_spelling() {
    let scene = with_bolt(REST, false);
    rename(&scene);
    scene.sync();
    scene.run_full().exits(0);
    assert_eq!(scene.take_writes(), ["DELETE /api/products/bolt-m8", "PUT /api/products/BOLT-M8"]);
    scene.assert_in_step();
}

#[test]
fn a_shop_that_cannot_be_read_ends_with_the_record_whether_it_minds_case_or_not() {
    for ignores_case in [true, false] {
        let scene = with_bolt(REST, ignores_case);
        scene.shop.when(|request| request.method == "GET").then(Fault::status(405));
        rename(&scene);
        scene.sync();
        scene.run_full().exits(0);
        assert_eq!((scene.products.len(), scene.products.find("Name", "Bolt").len()), (3, 1));
    }
}

#[test]
fn an_id_that_changes_its_case_is_not_deleted_first() {
    let target = format!("id: '${{payload.Name}}', {UPSERT}");
    let scene = with_bolt(Setup { target: &target, ..REST }, true);
    scene.items.edit("bolt-m8", json!({"Name": "BOLT"}));
    scene.sync();
    assert_eq!(scene.take_writes(), ["PUT /api/products/BOLT"]);
}

#[test]
fn two_living_rows_do_not_overwrite_each_other_in_a_shop_that_ignores_case() {
    let scene = Scene::new(REST);
    scene.products.ignore_case();
    scene.items.put(json!({"Code": "BOLT", "Name": "first"}));
    scene.items.put(json!({"Code": "bolt", "Name": "second"}));
    scene.run(&[]).exits(3);
    assert_has(&scene.list(&["queue", "list"])[0], json!({"key": "bolt", "status": "id_in_use"}));
    assert_eq!(scene.product_field("Name"), json!({"bolt": "first"}));
}
