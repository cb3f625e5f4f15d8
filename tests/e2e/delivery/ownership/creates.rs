//! Rows that would make one record twice.

use erpsync_sandbox::Fault;
use serde_json::json;

use crate::support::{ODATA, Scene, Setup, assert_has, code, eventually};

const BY_NAME: &str = "find: 'GET /orders?Name=${payload.Name}', create: POST /orders";

#[test]
fn of_two_new_rows_that_are_found_by_the_same_values_one_is_created_and_one_waits() {
    for target in [BY_NAME.to_owned(), format!("{BY_NAME}, update: 'PUT /orders/${{id}}'")] {
        let scene = Scene::new(Setup { target: &target, ..ODATA });
        (0..100).for_each(|number| scene.items.put(json!({"Code": code(number), "Name": format!("n{}", number / 2)})));
        scene.run(&[]).exits(3);
        assert_eq!(scene.take_writes(), ["POST /api/orders"; 50]);
        assert_eq!(scene.list(&["queue", "list", "--status", "id_in_use"]).len(), 50);

        scene.items.edit(code(1), json!({"Name": "its own"}));
        scene.run(&[]).exits(3);
        assert_eq!(scene.orders.len(), 51);
    }
}

#[test]
fn a_row_waits_although_find_does_not_show_its_twin_yet() {
    let scene = Scene::new(Setup { target: BY_NAME, ..ODATA });
    scene.shop.when(|request| request.method == "GET").then(Fault::EmptyList);
    for key in ["a", "b"] {
        scene.items.put(json!({"Code": key, "Name": "anvil"}));
        scene.run(&[]).exits(if key == "a" { 0 } else { 3 });
    }
    assert_eq!(scene.orders.len(), 1);
}

#[test]
fn link_clear_waits_for_a_create_that_may_still_land() {
    for target in [BY_NAME, "create: POST /orders, update: 'PUT /orders/${id}'"] {
        let scene = Scene::with_items(Setup { target, shop: "timeout: 1s", ..ODATA }, 1);
        let slow = scene.shop.when(|request| request.method == "POST").once().then(Fault::Hang);
        scene.run(&[]).exits(3);
        scene.call(&["link", "clear", "items", "A-000"]).exits(3).prints(&["may still land until 20"]);
        assert_has(&scene.list(&["queue", "list"])[0], json!({"status": "outcome_unknown", "parked": false}));

        slow.release();
        eventually("the slow create has landed", || (scene.orders.len() == 1).then_some(()));
        if target != BY_NAME {
            scene.call(&["link", "set", "items", "A-000", "1"]).exits(0);
        }
        scene.sync();
        assert_eq!(scene.orders.len(), 1);
    }
}
