//! A 404 means "gone" only while the API is seen to work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use erpsync_sandbox::Fault;
use serde_json::json;

use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, Setup, UPSERT, assert_has, code};

const CREATE_UPDATE: &str = "create: POST /orders, update: 'PUT /orders/${id}', delete: 'DELETE /orders/${id}'";

fn html_404() -> Fault {
    Fault::reply(404, &[("content-type", "text/html")], "<html><body>Not Found</body></html>")
}

fn delivered(target: &str) -> Scene {
    Scene::synced(Setup { target, ..ODATA }, 4)
}

fn names(scene: &Scene) -> Vec<String> {
    let records = scene.products.records().into_values().chain(scene.orders.records().into_values());
    let mut names: Vec<String> = records.map(|record| record["Name"].as_str().expect("a name").to_owned()).collect();
    names.sort();
    names
}

#[test]
fn a_proxy_that_answers_404_to_everything_is_an_outage() {
    for (target, proxy) in [(UPSERT, html_404()), (CREATE_UPDATE, html_404()), (FIND_CREATE_UPDATE, Fault::status(404))]
    {
        let scene = delivered(target);
        scene.items.delete(code(0));
        scene.items.edit(code(1), json!({"Name": "Anvil"}));
        scene.items.put(json!({"Code": "new", "Name": "Bolt"}));
        let outage = scene.shop.when(|_| true).then(proxy);
        assert_has(&scene.run_full().exits(3).json()["totals"], json!({"delivered": 0, "left_in_queue": 3}));
        scene.run(&[]).exits(3);
        scene.list(&["queue", "list"]).iter().for_each(|entry| assert_has(entry, json!({"attempts": 0})));

        outage.clear();
        scene.sync();
        assert_eq!(names(&scene), ["Anvil", "Bolt", "Item 2", "Item 3"], "{target}");
    }
}

#[test]
fn an_outage_that_ends_just_after_the_404_loses_no_delete_and_doubles_nothing() {
    for method in ["DELETE", "PUT"] {
        let scene = delivered(CREATE_UPDATE);
        scene.items.delete(code(0));
        scene.items.edit(code(1), json!({"Name": "Anvil"}));
        scene.shop.when(move |request| request.method == method).once().then(html_404());
        scene.run_full().exits(0);
        assert_eq!(names(&scene), ["Anvil", "Item 2", "Item 3"]);
    }
}

#[test]
fn the_404_of_a_working_api_means_gone_whatever_its_content_type() {
    let scene = delivered(UPSERT);
    scene.products.remove(code(0));
    scene.items.delete(code(0));
    scene.shop.when(|request| request.path.ends_with("A-000")).then(html_404());
    scene.run_full().exits(0);
    assert_eq!(scene.json(&["queue", "list"]), json!([]));
}

#[test]
fn a_record_that_the_shop_still_shows_is_not_gone() {
    let scene = delivered(CREATE_UPDATE);
    scene.items.delete(code(0));
    scene.items.edit(code(1), json!({"Name": "Anvil"}));
    scene.shop.when(|request| request.method == "PUT" || request.method == "DELETE").then(Fault::status(404));
    assert_has(&scene.run_full().exits(3).json()["totals"], json!({"left_in_queue": 2}));
    scene.call(&["trace", "items", "A-000"]).exits(0).prints(&["yet the target shows the record"]);
    assert_eq!(scene.orders.len(), 4);
}

#[test]
fn an_api_that_cannot_be_read_is_seen_to_work_by_another_record() {
    let scene = delivered(UPSERT);
    scene.shop.when(|request| request.method == "GET").then(html_404());
    for number in 0..2 {
        scene.products.remove(code(number));
        scene.items.delete(code(number));
    }
    scene.run_full().exits(3);
    scene.call(&["trace", "items", "A-000"]).exits(0).prints(&["404", "outage", "`link clear`"]);
    scene.call(&["link", "clear", "items", "A-000"]).exits(3).prints(&["It is deleted"]);

    scene.items.edit(code(2), json!({"Name": "Anvil"}));
    scene.catch_up();
}

#[test]
fn a_record_that_arrives_between_two_outages_does_not_vouch_for_the_second() {
    let scene = delivered(UPSERT);
    scene.items.delete(code(0));
    let first = scene.shop.when(|_| true).then(html_404());
    scene.run_full().exits(3);
    first.clear();

    // The delete meets the end of that outage, an edit arrives, and the woken delete meets the next.
    scene.items.edit(code(1), json!({"Name": "Anvil"}));
    let (products, is_up) = (scene.products.clone(), Arc::new(AtomicBool::new(false)));
    let second = scene.shop.when(move |request| {
        let has_edit = products.get(code(1)).is_some_and(|product| product["Name"] == "Anvil");
        if request.method != "GET" {
            is_up.store(request.method == "PUT" && !has_edit, Ordering::SeqCst);
        }
        !is_up.load(Ordering::SeqCst)
    });
    let second = second.then(html_404());
    scene.run(&[]).exits(3);
    assert_eq!(names(&scene), ["Anvil", "Item 0", "Item 2", "Item 3"]);
    second.clear();
    scene.catch_up();
}

#[test]
fn a_gateway_that_refuses_all_reads_does_not_vouch_for_its_own_404() {
    let scene = delivered(UPSERT);
    scene.shop.when(|request| request.method == "GET").then(Fault::status(405));
    let outage = scene.shop.when(|request| request.method != "GET").then(html_404());
    scene.items.delete(code(0));
    scene.run_full().exits(3);
    outage.clear();
    scene.catch_up();
}

#[test]
fn a_path_on_which_any_method_may_act_is_never_read() {
    let scene = delivered("upsert: 'PUT /products/${id}', delete: 'DELETE /products/remove/${id}'");
    scene.shop.when(|request| request.path.contains("remove")).then(html_404());
    scene.items.delete(code(0));
    scene.run_full().exits(3);
    assert!(scene.shop.log().iter().all(|exchange| exchange.request.method != "GET"));
}

#[test]
fn a_find_that_answers_404_for_no_match_fills_an_empty_shop_and_doubles_nothing_in_an_outage() {
    let target = "find: 'GET /orders?Code=${payload.Code}', create: POST /orders, update: 'PUT /orders/${id}'";
    let scene = Scene::with_items(Setup { target, ..ODATA }, 2);
    let no_match = scene.shop.when(|request| request.method == "GET").then(Fault::status(404));
    scene.sync();
    no_match.clear();

    scene.orders.insert(7, json!({"Code": "known", "Name": "By hand"}));
    scene.items.put(json!({"Code": "known", "Name": "Anvil"}));
    scene.shop.when(|_| true).once().then(html_404());
    scene.sync();
    assert_eq!(names(&scene), ["Anvil", "Item 0", "Item 1"]);
}
