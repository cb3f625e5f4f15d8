//! Targets whose lists and single records disagree, and links that have gone wrong.

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use super::{LIST, READABLE, found, products_read_by, verify};
use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, Setup, code};

fn list_only(scene: &Scene, rows: Value) {
    let reply = Fault::reply(200, &[("content-type", "application/json")], &rows.to_string());
    scene.shop.when(|request| request.path == "/api/products").then(reply);
}

#[test]
fn a_field_that_the_list_leaves_out_is_not_taken_for_null() {
    let scene = Scene::delivered(Setup { map: "sku: '${Code}', sale: '${null}'", ..READABLE }, 1);
    scene.products.edit(code(0), json!({"sale": 1}));
    list_only(&scene, json!([{"sku": "A-000"}]));
    assert_eq!(found(&verify(&scene, &[]).exits(3).json()), ["differing A-000 sale"]);
}

#[test]
fn a_dropped_field_differs_whatever_its_name() {
    let scene = Scene::delivered(Setup { map: "sku: '${Code}', pin_count: 8, password: x", ..READABLE }, 1);
    scene.products.insert(code(0), json!({"sku": "A-000"}));
    assert_eq!(found(&verify(&scene, &[]).exits(3).json()), ["differing A-000 pin_count"]);
}

#[test]
fn a_listed_record_is_not_missing() {
    let scene = Scene::delivered(READABLE, 3);
    scene.products.edit(code(1), json!({"name": "Edited"}));
    scene.shop.when(|request| request.path.ends_with("A-001")).then(Fault::status(404));
    assert_eq!(found(&verify(&scene, &["--repair"]).exits(3).json()), ["unknown A-001"]);
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn a_record_that_the_list_hides_keeps_its_create_only_fields() {
    let target = products_read_by(LIST) + ", create_only: name";
    let scene = Scene::delivered(Setup { target: &target, ..READABLE }, 3);
    list_only(&scene, json!([{"sku": "A-000"}, {"sku": "A-002"}]));
    verify(&scene, &["--repair"]).exits(0);
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn an_id_that_has_become_another_records_is_not_overwritten() {
    let target = format!("{FIND_CREATE_UPDATE}, read: {{list: GET /orders, get: 'GET /orders/${{id}}'}}");
    let scene = Scene::delivered(Setup { map: "Code: '${Code}'", target: &target, ..ODATA }, 1);
    scene.orders.insert(1, json!({"Code": "Theirs"}));
    scene.orders.insert(200, json!({"Code": "A-000"}));
    let report = verify(&scene, &["--repair"]).exits(3).json();
    assert!(report["records"][0]["error"].as_str().unwrap().contains("matches the record 200"), "{report:#}");
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn a_record_that_a_queued_row_will_take_over_is_not_extra() {
    let target = format!("{FIND_CREATE_UPDATE}, read: {{list: GET /orders}}");
    let scene = Scene::with_items(Setup { map: "Code: '${Code}'", target: &target, ..ODATA }, 1);
    scene.orders.insert(200, json!({"Code": "A-000"}));
    scene.run(&["--no-deliver"]);
    assert_eq!(found(&verify(&scene, &[]).exits(0).json()), [""; 0]);
}

#[test]
fn a_change_that_the_target_refuses_is_not_on_its_way() {
    let scene = Scene::delivered(READABLE, 2);
    scene.products.refuse("The product is locked", |_| true);
    scene.items.edit(code(1), json!({"Name": "New"}));
    scene.run(&[]).exits(3);
    assert_eq!(found(&verify(&scene, &[]).exits(3).json()), ["parked A-001 name"]);
}
