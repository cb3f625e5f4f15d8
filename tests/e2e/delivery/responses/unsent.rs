//! Changes that a plain write would not carry.

use serde_json::json;

use crate::support::{REST, Scene, Setup, assert_has};

#[test]
fn a_field_that_a_row_loses_is_sent_as_null_once() {
    let scene =
        Scene::new(Setup { target: "create: POST /orders, update: 'PUT /orders/${id}', create_only: Slug", ..REST });
    scene.orders.create_only("Slug");
    scene.items.put(json!({"Code": "a", "Name": "Anvil", "Sale": 5, "Slug": "a", "Size": {"high": 1, "wide": 2}}));
    scene.sync();
    scene.items.put(json!({"Code": "a", "Name": "Anvil", "Size": {"high": 1}}));
    scene.sync();
    assert_has(&scene.orders.get(1).unwrap(), json!({"Sale": null, "Slug": "a", "Size": {"high": 1, "wide": null}}));

    scene.shop.take_log();
    scene.run_full().exits(0);
    scene.items.edit("a", json!({"Name": "Hammer"}));
    scene.sync();
    let [update] = &scene.shop.take_log()[..] else { panic!("one update is sent") };
    assert_eq!(update.request.json().unwrap().get("Sale"), None);
}

#[test]
fn a_change_that_a_write_once_target_is_not_sent_is_counted_and_traced() {
    let scene = Scene::synced(Setup { target: "create: POST /orders", map: "Name: '${Name}'", ..REST }, 2);
    scene.items.edit("A-000", json!({"Name": "Anvil"}));
    assert_has(&scene.run(&[]).exits(0).json()["totals"], json!({"delivered": 0, "unsent_changes": 1}));
    let trace = scene.json(&["trace", "items", "A-000"]);
    assert_eq!(trace["link"]["current"], false);
    assert!(trace["summary"].as_str().unwrap().contains("was not sent"), "{trace}");
    assert_has(&scene.run_full().exits(0).json()["totals"], json!({"unsent_changes": 0}));

    scene.items.edit("A-000", json!({"Name": "Item 0"}));
    scene.items.edit("A-001", json!({"Name": "Bolt"}));
    scene.call(&["run", "items"]).exits(0).prints(&["1 change was not sent"]);
    scene.call(&["trace", "items", "A-000"]).exits(0).prints(&["was sent with the present payload"]);
    assert_eq!(scene.orders.len(), 2);
}
