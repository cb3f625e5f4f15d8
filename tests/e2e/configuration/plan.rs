//! `plan`: what a draft would change and send.

use erpsync_sandbox::Fault;
use serde_json::json;

use crate::support::{ODATA, Scene, Setup, UPSERT, assert_has, code};

const MAP: &str = "title: '${Name}', price: '${Price}', unit: piece";

fn assert_no_requests(scene: &Scene) {
    assert_eq!((scene.erp.take_log().len(), scene.shop.take_log().len()), (0, 0));
}

#[test]
fn a_plan_makes_no_request_and_counts_what_the_remap_then_sends() {
    let scene = Scene::new(ODATA);
    let target = format!("{UPSERT}, on_unreleased: delete");
    let config = |map, rules: &str| scene.config(Setup { map, target: &target, ..ODATA }) + rules;
    let prices = [json!(0), json!(10), json!(20), json!(30), json!(40), json!("on request"), json!(60), json!(70)];
    for (number, price) in prices.into_iter().enumerate() {
        scene.items.put(json!({"Code": code(number), "Name": format!("Item {number}"), "Price": price}));
    }
    scene.activate(&config(MAP, "    released: ${Code != 'A-006'}\n"));
    scene.sync();
    scene.draft(config("title: '${Name}', price: '${Price * 2}', unit: piece", "    released: ${Code != 'A-007'}\n"));
    scene.erp.take_log();
    scene.shop.take_log();

    let plan = scene.json(&["plan"]);
    let counts = json!({"create": 1, "update": 4, "delete": 1, "fail": 1, "wait": 0, "leave": 0, "unchanged": 1});
    assert_eq!(plan["routes"][0]["counts"], counts);
    assert_eq!(
        plan["changes"][0],
        json!({"path": "routes.items.map.price", "before": "${Price}", "after": "${Price * 2}"})
    );
    let update = &plan["routes"][0]["samples"][1];
    assert_eq!((&update["before"]["price"], &update["after"]["price"]), (&json!(10), &json!(20)));
    let text =
        ["~ routes.items.map.price", "update A-001", "~ price: 10 → 20", "2 fields stay", "+ price: 120", "fail A-005"];
    scene.call(&["plan"]).exits(0).prints(&text);
    assert_no_requests(&scene);

    scene.call(&["activate"]).exits(0);
    assert_has(&scene.call(&["remap", "items", "--json"]).exits(3).json()["totals"], json!({"delivered": 6}));
    let puts = [1, 2, 3, 4, 6].map(|number| format!("PUT /api/products/{}", code(number)));
    assert_eq!(scene.take_writes(), [&["DELETE /api/products/A-007".to_owned()], &puts[..]].concat());
    assert_eq!(scene.products.get(code(1)).as_ref(), Some(&update["after"]));
    let counts = json!({"create": 0, "update": 0, "delete": 0, "fail": 1, "wait": 0, "leave": 1, "unchanged": 6});
    assert_eq!(scene.json(&["plan", "items"])["routes"][0]["counts"], counts);
    scene.call(&["plan"]).exits(0).prints(&["no draft"]);
    scene.call(&["plan", "itmes"]).exits(2).tells(&["`itmes`"]);
}

#[test]
fn a_plan_does_not_promise_what_is_parked_or_waits() {
    let scene = Scene::with_items(Setup { target: "create: POST /orders", ..ODATA }, 2);
    scene.orders.refuse("Not today", |order| order["Code"] == code(1));
    scene.shop.when(|request| request.body.contains("A-000")).once().then(Fault::DropAfterApplying);
    scene.run(&[]).exits(3);
    (0..5).for_each(|_| drop(scene.call(&["queue", "sync"]).exits(3)));
    assert_has(&scene.json(&["plan"])["routes"][0]["counts"], json!({"create": 0, "fail": 1, "wait": 1}));
    scene.shop.take_log();
    scene.call(&["remap", "items"]).exits(3);
    assert_eq!(scene.take_writes(), [""; 0]);

    scene.draft(scene.config(Setup { map: "title: '${Name}'", target: "create: POST /orders", ..ODATA }));
    assert_has(&scene.json(&["plan"])["routes"][0]["counts"], json!({"create": 1, "fail": 0, "wait": 1}));
    scene.call(&["activate"]).exits(0);
    scene.call(&["remap", "items"]).exits(3);
    assert_eq!(scene.take_writes(), ["POST /api/orders"]);
}

#[test]
fn a_plan_says_what_it_cannot_count_and_when_links_start_afresh() {
    let scene = Scene::with_items(ODATA, 2);
    scene.call(&["plan"]).exits(0).prints(&["1 of 1 partitions have no version yet"]);
    scene.sync();
    scene.erp.take_log();
    scene.shop.take_log();

    let shop = "auth: {type: bearer, token: '${secrets.NEW}'}";
    scene.draft(scene.config(Setup { target: "upsert: 'PUT /stock/${id}'", shop, ..ODATA }));
    scene.call(&["plan"]).exits(0).prints(&["links start afresh", "+ connections.shop.auth\n"]);
    assert_has(&scene.json(&["plan"])["routes"][0]["counts"], json!({"create": 2, "delete": 0}));
    assert_no_requests(&scene);
}
