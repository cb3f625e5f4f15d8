//! Delivery to the shop, also when it refuses or fails.

use erpsync_sandbox::Fault;
use serde_json::json;

use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, Setup, UPSERT, assert_has, code};

const MAP: &str = "Code: '${Code}', title: '${Name}', slug: 'from ${Name}'";

#[test]
fn an_upsert_target_follows_edits_and_deletes_and_gets_create_only_fields_once() {
    let target = format!("{UPSERT}, create_only: slug");
    let scene = Scene::new(Setup { map: MAP, target: &target, ..ODATA });
    scene.products.create_only("slug");
    scene.load(3);
    assert_eq!(scene.take_writes().len(), 3);

    scene.items.edit(code(0), json!({"Name": "Anvil"}));
    scene.items.edit(code(1), json!({"Unmapped": true}));
    scene.items.delete(code(2));
    scene.run_full().exits(0);
    assert_eq!(scene.take_writes(), ["DELETE /api/products/A-002", "PUT /api/products/A-000"]);
    assert_has(&scene.products.get(code(0)).unwrap(), json!({"title": "Anvil", "slug": "from Item 0"}));
    assert_eq!(scene.products.len(), 2);
}

#[test]
fn a_creating_target_adopts_creates_updates_and_deletes() {
    let target = format!("{FIND_CREATE_UPDATE}, create_only: slug");
    let scene = Scene::new(Setup { map: MAP, target: &target, ..ODATA });
    scene.orders.create_only("slug");
    scene.orders.insert(7, json!({"Code": code(0), "title": "Old", "slug": "by hand"}));
    scene.load(2);
    assert_eq!(scene.take_writes(), ["POST /api/orders", "PUT /api/orders/7"]);
    assert_has(&scene.orders.get(7).unwrap(), json!({"title": "Item 0", "slug": "by hand"}));

    scene.items.delete(code(0));
    scene.items.edit(code(1), json!({"Name": "Anvil"}));
    scene.run_full().exits(0);
    assert_eq!(scene.take_writes(), ["DELETE /api/orders/7", "PUT /api/orders/8"]);
    assert_has(&scene.orders.get(8).unwrap(), json!({"title": "Anvil", "slug": "from Item 1"}));

    scene.orders.remove(8);
    scene.items.edit(code(1), json!({"Name": "Back"}));
    scene.sync();
    assert_has(&scene.orders.get(9).unwrap(), json!({"title": "Back", "slug": "from Back"}));
}

#[test]
fn poison_record() {
    let scene = Scene::with_items(ODATA, 3);
    scene.products.refuse("The name is taken", |product| product["Code"] == code(1));

    let report = scene.run(&[]).exits(3).tells(&["queue list"]).json();
    assert_has(&report["totals"], json!({"delivered": 2, "left_in_queue": 1}));
    assert_eq!(scene.products.records().into_keys().collect::<Vec<_>>(), [code(0), code(2)]);
    let [entry] = &scene.list(&["queue", "list"])[..] else { panic!("one entry is left") };
    assert_has(entry, json!({"route": "items", "partition": "nl", "key": code(1), "status": "failed", "attempts": 1}));
    assert!(entry["error"].as_str().unwrap().contains("The name is taken"), "{entry}");
    assert_eq!(scene.list(&["queue", "list", "items", "A-001"]).len(), 1);
    assert_eq!(scene.list(&["queue", "list", "items", "A-000"]).len(), 0);
    assert_has(&scene.json(&["status"])[0]["queue"], json!({"undelivered": 1, "failing": 1, "more": false}));

    scene.products.accept_all();
    scene.catch_up();
    assert_eq!(scene.json(&["queue", "list"]), json!([]));
}

#[test]
fn retry_makes_a_second_order() {
    for fault in [Fault::DropAfterApplying, Fault::FailAfterApplying] {
        let scene = Scene::with_items(Setup { target: FIND_CREATE_UPDATE, ..ODATA }, 1);
        let lost_answer = scene.shop.when(|request| request.method == "POST").once().then(fault);
        scene.run(&[]);
        assert_eq!((lost_answer.hits(), scene.orders.len()), (1, 1));

        scene.sync();
        scene.items.edit(code(0), json!({"Name": "Edited"}));
        scene.sync();
        assert_eq!(scene.orders.len(), 1);
        assert_eq!(scene.orders.get(1).unwrap()["Name"], "Edited");
    }
}

#[test]
fn an_unanswered_create_without_find_is_parked_and_never_sent_again() {
    let scene = Scene::with_items(Setup { target: "create: POST /orders", ..ODATA }, 1);
    scene.shop.when(|_| true).once().then(Fault::DropAfterApplying);
    scene.run(&[]).exits(3);
    scene.run(&[]).exits(3);
    assert_has(&scene.json(&["queue", "list"])[0], json!({"status": "outcome_unknown", "parked": true}));
    assert_eq!(scene.orders.len(), 1);
}

#[test]
fn a_mapping_that_fails_for_one_row_blocks_no_other() {
    let scene = Scene::new(Setup { map: "price: '${Price * 2}'", ..ODATA });
    scene.items.put(json!({"Code": "A", "Price": "on request"}));
    scene.items.put(json!({"Code": "B", "Price": 4}));
    scene.run(&[]).exits(3);
    assert_eq!(json!(scene.products.records()), json!({"B": {"price": 8}}));

    scene.items.edit("A", json!({"Price": 1}));
    scene.sync();
    assert_eq!(scene.products.get("A"), Some(json!({"price": 2})));
}

#[test]
fn a_changed_mapping_reaches_unchanged_rows_with_a_full_run() {
    let scene = Scene::synced(ODATA, 2);
    scene.activate(&scene.config(Setup { map: "title: '${Name}'", ..ODATA }));
    scene.run_full().exits(0);
    assert_eq!(json!(scene.products.records()), json!({"A-000": {"title": "Item 0"}, "A-001": {"title": "Item 1"}}));
}

#[test]
fn a_route_that_gets_a_target_delivers_what_it_has_read_before() {
    let scene = Scene::synced(Setup { target: "", ..ODATA }, 24);
    scene.activate(&scene.config(ODATA));
    scene.catch_up();
}

#[test]
fn routes_are_delivered_in_order_of_priority_and_deleted_in_reverse() {
    let scene = Scene::new(ODATA);
    let urgent = "  urgent:
    priority: 1
    source: {connection: erp, entity: Items, key: Code}
    target: {connection: shop, upsert: 'PUT /stock/${id}', delete: 'DELETE /stock/${id}'}";
    scene.activate(&(scene.config(ODATA) + urgent));
    scene.shop.with_client_ids("stock");
    scene.stock(2);
    let collections_written = || {
        scene.call(&["run", "--all", "--type", "full"]).exits(0);
        let log = scene.shop.take_log();
        log.iter().map(|line| line.request.path.split('/').nth(2).unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(collections_written(), ["stock", "stock", "products", "products"]);
    scene.items.delete(code(0));
    assert_eq!(collections_written(), ["products", "stock"]);
}

#[test]
fn what_a_shop_missed_during_an_outage_arrives_with_the_next_run() {
    let scene = Scene::with_items(ODATA, 30);
    let outage = scene.shop.when(|_| true).then(Fault::status(502));
    assert_has(&scene.run(&[]).exits(3).tells(&["paused", "502"]).json()["totals"], json!({"left_in_queue": 30}));
    outage.clear();
    scene.catch_up();
}
