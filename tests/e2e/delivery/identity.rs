//! Records that want the same id in the target, or another id than before.

use erpsync_sandbox::{Entity, Fault, Type};
use serde_json::json;

use crate::support::{ODATA, REST, Scene, Setup, UPSERT, assert_has, code};

fn by_name(delete: &str) -> Scene {
    let target = format!("id: '${{payload.Name}}', upsert: 'PUT /products/${{id}}', {delete}");
    Scene::new(Setup { target: &target, ..ODATA })
}

const DELETE: &str = "delete: 'DELETE /products/${id}'";

#[test]
fn a_record_made_anew_under_another_key_survives_the_delete_of_the_old_one() {
    for delete in [DELETE, ""] {
        let scene = by_name(delete);
        scene.items.put(json!({"Code": "old", "Name": "anvil"}));
        scene.sync();
        scene.items.delete("old");
        scene.items.put(json!({"Code": "new", "Name": "anvil"}));

        scene.run(&[]).exits(3);
        let entry = &scene.list(&["queue", "list"])[0];
        assert_has(entry, json!({"key": "new", "status": "id_in_use", "attempts": 0}));
        assert!(entry["error"].as_str().unwrap().contains("belongs to `old`"), "{entry}");

        scene.run_full().exits(0);
        assert_eq!(scene.product_field("Code"), json!({"anvil": "new"}));
    }
}

#[test]
fn of_two_new_records_with_one_id_only_one_is_sent() {
    let scene = by_name(DELETE);
    ["a", "b"].iter().for_each(|code| scene.items.put(json!({"Code": code, "Name": "anvil"})));
    scene.run(&[]).exits(3);
    assert_eq!(scene.take_writes(), ["PUT /api/products/anvil"]);
}

#[test]
fn the_old_id_is_deleted_when_it_changes() {
    let scene = by_name(DELETE);
    scene.items.put(json!({"Code": "a", "Name": "anvil"}));
    scene.sync();
    scene.items.edit("a", json!({"Name": "hammer"}));
    scene.sync();
    assert_eq!(scene.product_field("Code"), json!({"hammer": "a"}));
}

fn with_names(delete: &str, names: &[(&str, &str)]) -> Scene {
    let scene = by_name(delete);
    rename(&scene, names);
    scene.sync();
    scene
}

fn rename(scene: &Scene, names: &[(&str, &str)]) {
    names.iter().for_each(|(code, name)| scene.items.put(json!({"Code": code, "Name": name})));
}

#[test]
fn records_can_swap_their_ids() {
    for delete in [DELETE, ""] {
        let scene = with_names(delete, &[("a", "x"), ("b", "y"), ("c", "z")]);
        rename(&scene, &[("a", "y"), ("b", "z"), ("c", "x")]);
        scene.sync();
        assert_eq!(scene.product_field("Code"), json!({"x": "c", "y": "a", "z": "b"}));
    }
}

#[test]
fn a_record_whose_new_id_is_taken_stays_under_its_old_one() {
    let scene = with_names(DELETE, &[("a", "x"), ("b", "y")]);
    rename(&scene, &[("a", "y")]);
    scene.run(&[]).exits(3);
    assert_eq!(scene.product_field("Code"), json!({"x": "a", "y": "b"}));
    rename(&scene, &[("b", "z")]);
    scene.sync();
    assert_eq!(scene.product_field("Code"), json!({"y": "a", "z": "b"}));
}

#[test]
fn a_record_keeps_its_old_id_while_a_request_for_it_may_land() {
    let scene = by_name(DELETE);
    scene.shop.when(|_| true).once().then(Fault::status(500));
    rename(&scene, &[("a", "x")]);
    scene.sync();
    rename(&scene, &[("a", "y")]);
    scene.run(&[]).exits(3);
    assert_eq!(scene.product_field("Code"), json!({"x": "a"}));
    assert_has(&scene.list(&["queue", "list"])[0], json!({"status": "id_in_use", "attempts": 0}));
}

#[test]
fn a_kept_record_leaves_alone_the_one_that_has_taken_its_id() {
    let scene = with_names(&format!("{DELETE}, on_delete: {{set: {{Code: gone}}}}"), &[("a", "x")]);
    scene.items.delete("a");
    rename(&scene, &[("b", "x")]);
    scene.run_full().exits(0);
    scene.call(&["queue", "retry", "--status", "kept"]).exits(0);
    assert_eq!(scene.product_field("Code"), json!({"x": "b"}));

    scene.items.delete("b");
    rename(&scene, &[("c", "x")]);
    scene.run_full().exits(0);
    rename(&scene, &[("b", "z")]);
    scene.sync();
    assert_eq!(scene.product_field("Code"), json!({"x": "c", "z": "b"}));
}

#[test]
fn link_clear_gets_past_an_old_id_that_the_shop_will_not_delete() {
    let scene = with_names(DELETE, &[("a", "x")]);
    scene.shop.when(|request| request.method == "DELETE").then(Fault::status(409));
    rename(&scene, &[("a", "y")]);
    scene.run(&[]).exits(3);
    scene.call(&["link", "clear", "items", "a"]).exits(0);
    assert_eq!(scene.product_field("Code"), json!({"x": "a", "y": "a"}));
}

#[test]
fn many_deletes_that_keep_failing_hold_back_no_edit() {
    let scene = Scene::synced(Setup { target: UPSERT, source: "entity: Items, max_deletes: 100%", ..ODATA }, 31);
    scene.shop.when(|request| request.method == "DELETE").then(Fault::status(500));
    (1..31).for_each(|number| scene.items.delete(code(number)));
    scene.items.edit(code(0), json!({"Name": "Anvil"}));
    scene.run_full().exits(3);
    assert_eq!(scene.products.get(code(0)).unwrap()["Name"], "Anvil");
}

#[test]
fn a_timestamp_in_seconds_that_lies_in_the_future_moves_no_position() {
    let entity = Entity::new("Items").key("Code", Type::String).field("At", Type::Int64);
    let scene =
        Scene::of(entity, Setup { changed: "At", source: "list: 'GET /Items?at=${since}', rows: data", ..REST });
    scene.items.put(json!({"Code": "past", "At": 1_900_000_000}));
    scene.items.put(json!({"Code": "future", "At": 2_000_000_000}));
    scene.sync();
    assert_eq!(scene.partition()["position"], 1_900_000_000 - 300);
}
