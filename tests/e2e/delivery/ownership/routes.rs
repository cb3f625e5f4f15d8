//! Routes that write to one collection.

use erpsync_sandbox::{Fault, Shop};
use serde_json::json;

use super::methods;
use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, UPSERT, code};

/// The routes `left` and `right` split the items by their name. Each text holds members of a target.
fn config(scene: &Scene, left: &str, right: &str) -> String {
    let (erp, shop) = (scene.erp.url(), scene.shop.url());
    let named = shop.replace("127.0.0.1", "localhost");
    let route = |name: &str, target: &str| {
        let (lane, target) = target.strip_prefix("apart ").map_or(("", target), |target| ("lane: apart, ", target));
        let connection = if target.contains("connection:") { "" } else { "connection: shop, " };
        format!(
            "  {name}: {{{lane}source: {{connection: erp, entity: Items, key: Code, changed: ModifiedAt, \
             filter: \"Name eq '{name}'\", max_deletes: 100%}}, target: {{{connection}{target}}}}}\n"
        )
    };
    format!(
        "version: 1
connections:
  erp: {{type: odata, url: '{erp}/nl/odata/v4'}}
  shop: {{type: rest, url: '{shop}/api'}}
  site: {{type: rest, url: '{shop}/'}}
  other: {{type: rest, url: '{shop}/api', headers: {{X-Store: other}}}}
  named: {{type: rest, url: '{named}/api'}}
routes:\n{}{}",
        route("left", left),
        route("right", right)
    )
}

fn split(left: &str, right: &str) -> Scene {
    let scene = Scene::new(ODATA);
    scene.activate(&config(&scene, left, right));
    (0..12).for_each(|number| scene.items.put(json!({"Code": code(number), "Name": "left"})));
    scene.call(&["run", "--all"]).exits(0);
    scene.take_writes();
    scene
}

fn change_sides(scene: &Scene) {
    (0..10).for_each(|number| scene.items.edit(code(number), json!({"Name": "right"})));
}

fn run_full(scene: &Scene, route: &str) {
    scene.call(&["run", route, "--type", "full"]).exits(0);
}

const SPELLINGS: [&str; 4] = [
    UPSERT,
    "apart upsert: 'PUT /products/${id}', delete: 'DELETE /products/${id}'",
    "upsert: 'PUT /products/${key}', delete: 'DELETE /products/${payload.Code}'",
    "connection: site, upsert: 'PUT /api/products/${id}', delete: 'DELETE /api/products/${id}'",
];

#[test]
fn rows_that_change_sides_stay_and_go_with_the_last_route_that_lets_go() {
    for right in SPELLINGS {
        let scene = split(UPSERT, right);
        change_sides(&scene);
        scene.call(&["run", "right"]).exits(0);
        run_full(&scene, "left");
        assert_eq!((scene.products.len(), methods(&scene)), (12, vec!["PUT".into()]), "{right}");
        assert_eq!(scene.product_field("Name")[code(0)], "right");

        scene.items.delete(code(0));
        run_full(&scene, "right");
        assert_eq!((scene.products.get(code(0)), scene.products.len()), (None, 11), "{right}");
    }
}

#[test]
fn one_run_of_both_routes_deletes_nothing_that_changes_sides() {
    let scene = split(UPSERT, UPSERT);
    change_sides(&scene);
    run_full(&scene, "--all");
    assert_eq!((scene.products.len(), scene.take_writes().len()), (12, 10));

    let scene = split(FIND_CREATE_UPDATE, FIND_CREATE_UPDATE);
    change_sides(&scene);
    run_full(&scene, "--all");
    assert_eq!((scene.orders.len(), methods(&scene)), (12, vec!["PUT".into()]));
}

#[test]
fn a_record_is_switched_off_only_by_the_last_route_that_lets_go() {
    let target = "upsert: 'PUT /products/${id}', on_delete: {set: {Name: 'off'}}";
    let scene = split(target, target);
    change_sides(&scene);
    scene.call(&["run", "right"]).exits(0);
    run_full(&scene, "left");
    assert_eq!(scene.product_field("Name")[code(0)], "right");
    scene.items.delete(code(0));
    run_full(&scene, "right");
    assert_eq!(scene.product_field("Name")[code(0)], "off");
}

#[test]
fn a_record_in_what_may_be_another_store_keeps_no_delete_back_and_is_restored_if_it_is_not() {
    for connection in ["other", "named"] {
        let scene = split(UPSERT, &format!("connection: {connection}, {UPSERT}"));
        scene.items.edit(code(0), json!({"Name": "right"}));
        scene.call(&["run", "right"]).exits(0);
        scene.shop.take_log();
        run_full(&scene, "--all");
        assert_eq!(scene.take_writes(), ["DELETE /api/products/A-000", "PUT /api/products/A-000"]);
        assert_eq!(scene.product_field("Name")[code(0)], "right");
    }
}

#[test]
fn a_delete_in_one_store_sends_nothing_to_another_that_still_has_its_record() {
    let scene = split(UPSERT, &format!("connection: other, {UPSERT}"));
    let in_other_store = Fault::reply(200, &[], r#"{"Code":"A-000"}"#);
    scene.shop.when(|request| request.header("x-store").is_some()).then(in_other_store);
    scene.items.edit(code(0), json!({"Name": "right"}));
    scene.call(&["run", "right"]).exits(0);
    run_full(&scene, "--all");
    assert_eq!(scene.take_writes(), ["DELETE /api/products/A-000", "PUT /api/products/A-000"]);
    assert_eq!(scene.products.get(code(0)), None);
}

#[test]
fn a_route_that_never_deletes_keeps_no_record_alive() {
    let scene = split(UPSERT, "upsert: 'PUT /products/${id}'");
    change_sides(&scene);
    scene.call(&["run", "right"]).exits(0);
    run_full(&scene, "left");
    assert_eq!(scene.products.len(), 2);
}

#[test]
fn the_route_that_stays_writes_again_over_what_the_other_wrote_last() {
    let scene = split(UPSERT, UPSERT);
    change_sides(&scene);
    scene.call(&["run", "right"]).exits(0);
    scene.call(&["remap", "left", "--resend"]).exits(0);
    assert_eq!(scene.product_field("Name")[code(0)], "left");
    run_full(&scene, "--all");
    assert_eq!(scene.product_field("Name")[code(0)], "right");
}

#[test]
fn a_record_that_another_lane_writes_during_its_delete_is_written_again() {
    let scene = split(UPSERT, SPELLINGS[1]);
    scene.items.edit(code(0), json!({"Name": "right"}));
    let slow_delete = scene.shop.when(|request| request.method == "DELETE").then(Fault::Hang);
    let left = scene.spawn_until(&["run", "left", "--type", "full"], &slow_delete);
    scene.call(&["run", "right"]).exits(0);
    slow_delete.release();
    left.wait().exits(0);
    scene.call(&["run", "right"]).exits(0);
    assert_eq!(scene.product_field("Name")[code(0)], "right");
}

#[test]
fn records_that_were_delivered_before_a_route_could_delete_are_shared_too() {
    let scene = split(UPSERT, "upsert: 'PUT /products/${id}'");
    change_sides(&scene);
    scene.call(&["run", "right"]).exits(0);
    scene.activate(&config(&scene, UPSERT, UPSERT));
    run_full(&scene, "left");
    assert_eq!(scene.products.len(), 12);
}

#[test]
fn a_link_that_may_be_to_an_earlier_shop_puts_a_delete_off_until_that_is_decided() {
    let (scene, other) = (split(FIND_CREATE_UPDATE, FIND_CREATE_UPDATE), Shop::start().unwrap());
    let orders = other.with_assigned_ids("orders");
    scene.activate(&config(&scene, FIND_CREATE_UPDATE, FIND_CREATE_UPDATE).replace(scene.shop.url(), other.url()));
    // It gets the id that the first order of `left` has in the earlier shop.
    scene.items.put(json!({"Code": "new", "Name": "right"}));
    run_full(&scene, "right");
    scene.items.delete("new");
    scene.call(&["run", "right", "--type", "full", "--allow-deletes"]).exits(3);
    assert!(scene.list(&["queue", "list"])[0]["error"].to_string().contains("`link keep` or `link reset`"));
    assert_eq!(orders.len(), 1);

    scene.call(&["link", "reset", "left"]).exits(0);
    run_full(&scene, "right");
    assert_eq!(orders.len(), 0);
}
