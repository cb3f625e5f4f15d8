//! `remap`, and the flags that say what a run does with its records.

use serde_json::{Value, json};

use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, Setup, assert_has, code};

#[test]
fn remap_and_a_full_run_lift_old_records_and_only_the_run_reads_the_source() {
    for (call, reads) in [(&["remap", "items"][..], false), (&["run", "items", "--type", "full"], true)] {
        let scene = Scene::delivered(ODATA, 3);
        scene.activate(&scene.config(Setup { map: "title: '${Name}'", ..ODATA }));
        scene.sync();
        assert_eq!(scene.take_writes().len(), 0);
        scene.erp.take_log();

        scene.call(call).exits(0).prints(&["3 records delivered"]);
        assert_eq!(scene.products.get(code(2)), Some(json!({"title": "Item 2"})));
        assert_eq!((scene.take_writes().len(), !scene.erp.log().is_empty()), (3, reads));
        scene.call(call).exits(0);
        assert_eq!((scene.take_writes().len(), scene.list(&["versions", "items"]).len()), (0, 1));
    }
}

#[test]
fn resend_restores_what_the_shop_has_lost() {
    let scene = Scene::delivered(ODATA, 3);
    for (call, writes) in [("run items", 3), ("remap items", 3), ("run items --key A-001", 1)] {
        scene.products.remove(code(1));
        scene.json(&call.split(' ').chain(["--resend"]).collect::<Vec<_>>());
        assert_eq!(scene.take_writes().len(), writes, "{call}");
        scene.assert_in_step();
    }
    scene.run_full().exits(0);
    assert_eq!(scene.take_writes().len(), 0);
}

#[test]
fn a_baseline_writes_nothing_and_later_changes_reach_the_records_that_it_found() {
    let scene = Scene::with_items(Setup { target: FIND_CREATE_UPDATE, ..ODATA }, 2);
    (0..2).for_each(|number| scene.orders.insert(7 + number, json!({"Code": code(number), "Name": "By hand"})));
    scene.call(&["run", "items", "--baseline"]).exits(0).prints(&["baseline"]);
    scene.run_full().exits(0);
    assert_eq!(scene.take_writes().len(), 0);

    (0..2).for_each(|number| scene.items.edit(code(number), json!({"Name": "Anvil"})));
    scene.sync();
    assert_eq!(scene.take_writes(), ["PUT /api/orders/7", "PUT /api/orders/8"]);

    scene.activate(&scene.config(Setup { map: "Code: '${Code}'", target: FIND_CREATE_UPDATE, ..ODATA }));
    scene.json(&["remap", "items", "--baseline"]);
    scene.json(&["remap", "items"]);
    assert_eq!(scene.take_writes().len(), 0);
}

#[test]
fn a_baseline_keeps_the_link_of_a_record_that_stays_in_the_shop() {
    let setup = Setup { target: "create: POST /orders, update: 'PUT /orders/${id}'", ..ODATA };
    let scene = Scene::extended(setup, "    released: ${Blocked != true}\n");
    scene.load(1);
    scene.items.edit(code(0), json!({"Blocked": true}));
    scene.run(&["--baseline"]).exits(0);
    scene.items.edit(code(0), json!({"Blocked": false}));
    scene.sync();
    assert_eq!(scene.orders.len(), 1);
}

#[test]
fn no_deliver_only_queues_and_sync_reads_only_with_detect() {
    let scene = Scene::with_items(ODATA, 2);
    scene.call(&["run", "items", "--no-deliver"]).exits(0).prints(&["queue sync"]);
    assert_has(&scene.json(&["queue", "list"])[1], json!({"key": code(1), "status": "new"}));
    assert_eq!(scene.shop.log().len(), 0);

    scene.items.edit(code(0), json!({"Name": "Anvil"}));
    scene.erp.take_log();
    assert_has(&scene.json(&["queue", "sync"]), json!({"action": "deliver", "partitions": []}));
    assert_eq!((scene.products.len(), scene.erp.log().len()), (2, 0));
    scene.json(&["queue", "sync", "--detect"]);
    scene.assert_in_step();

    scene.activate(&scene.config(Setup { map: "title: '${Name}'", ..ODATA }));
    scene.take_writes();
    assert_eq!(scene.json(&["remap", "items", "--no-deliver"])["partitions"][0]["queued"], 2);
    assert_eq!((scene.take_writes().len(), scene.list(&["queue", "list"]).len()), (0, 2));
}

#[test]
fn a_lane_chooses_its_routes_for_runs_and_the_queue() {
    let scene = Scene::new(ODATA);
    let others = "  stock:
    lane: fast
    source: {connection: erp, entity: Items, key: Code}
    target: {connection: shop, upsert: 'PUT /stock/${id}'}
  copy:
    source: {connection: erp, entity: Items, key: Code}";
    scene.activate(&(scene.config(ODATA) + others));
    let stock = scene.shop.with_client_ids("stock");
    scene.stock(1);
    assert_eq!(scene.json(&["run", "--lane", "shop", "--no-deliver"])["routes"], json!(["items"]));
    scene.json(&["run", "--all", "--no-deliver"]);
    let routes = |entries: Vec<Value>| entries.iter().map(|entry| entry["route"].clone()).collect::<Value>();
    assert_eq!(routes(scene.list(&["queue", "list", "--lane", "fast"])), json!(["stock"]));

    scene.json(&["queue", "sync", "--lane", "fast", "--detect"]);
    assert_eq!((stock.len(), scene.products.len()), (1, 0));
    assert_eq!(scene.json(&["remap", "--all"])["routes"], json!(["items", "stock"]));
    for (call, told) in [
        ("run --lane slow", "the lanes are: fast, shop"),
        ("queue list items --lane fast", "another lane"),
        ("remap copy", "no target"),
        ("queue sync copy", "no target"),
        ("queue sync items A-000", "queue retry"),
        ("remap items --resend --baseline", "--baseline"),
    ] {
        scene.call(&call.split(' ').collect::<Vec<_>>()).exits(2).tells(&[told]);
    }
}
