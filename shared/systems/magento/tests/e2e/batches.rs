//! Stock in lists, and the asynchronous bulk API.

use erpsync_sandbox::Fault;
use erpsync_sandbox::magento::MagentoLimits;
use serde_json::{Value, json};

use super::{OAUTH, ODD_SKU, Trade, products, route, texts};
use crate::support::{assert_has, code, eventually, stored};

const STOCK: &str = "sku: '${Code}', quantity: '${Amount}', source_code: '${Kind}'";

fn stocked(target: &str, count: usize) -> Trade {
    let trade = Trade::new(&route("Items", STOCK, &format!("entity: stock, {target}")));
    trade.shop.configure(|options| options.input_limits = Some(MagentoLimits::default()));
    for number in 0..count {
        trade.add_product(&code(number), &code(number));
        trade.items.put(json!({"Code": code(number), "Amount": number.to_string()}));
    }
    trade
}

#[test]
fn stock_goes_in_lists_of_at_most_twenty() {
    let trade = stocked("on_delete: delete", 45);
    trade.sync("items");
    let size = |body: Value| body["sourceItems"].as_array().unwrap().len();
    let sizes: Vec<_> = trade.take_writes().iter().filter_map(|request| request.json()).map(size).collect();
    assert!(sizes.iter().sum::<usize>() == 45 && sizes.len() < 20 && sizes.iter().all(|size| *size <= 20), "{sizes:?}");
    let held = trade.shop.source_items();
    assert_eq!(held[0], json!({"sku": "A-000", "quantity": 0, "source_code": "default", "status": 0}));
    assert_has(&held[44], json!({"quantity": 44, "status": 1}));

    (1..45).for_each(|number| trade.items.delete(code(number)));
    trade.sync("items");
    assert_eq!(texts(&trade.shop.source_items(), "sku"), ["A-000"]);
}

#[test]
fn a_bad_stock_row_fails_alone() {
    for target in ["on_delete: delete", "on_delete: delete, batch: {size: 20, async: true}"] {
        let trade = stocked(target, 12);
        trade.items.edit("A-003", json!({"Kind": "nowhere"}));
        trade.items.edit("A-004", json!({"Amount": null}));
        trade.items.edit("A-005", json!({"Amount": "many"}));
        trade.items.put(json!({"Code": "Z", "Amount": "1"}));
        trade.run("items").exits(3);
        trade.assert_queue(&[
            ("A-003", "failed", "Could not save Source Item"),
            ("A-004", "missing_required_values", "`quantity`"),
            ("A-005", "failed", "must be a number"),
            ("Z", "failed", "no product `Z`"),
        ]);
        assert_eq!(trade.shop.source_items().len(), 9);
        trade.assert_no_breach();
    }
}

#[test]
fn a_set_of_the_status_keeps_the_quantity() {
    let trade = stocked("on_delete: {set: {status: 0}}", 0);
    trade.add_product(ODD_SKU, "Lamp");
    trade.items.put(json!({"Code": ODD_SKU, "Amount": "2.5"}));
    trade.sync("items");
    trade.items.clear();
    trade.sync("items");
    assert_has(&trade.shop.source_items()[0], json!({"sku": ODD_SKU, "quantity": 2.5, "status": 0}));
}

#[test]
fn stock_that_has_waited_for_its_deleted_product_is_sent_again() {
    let stock = route("Others", "sku: '${link(\"items\", Code)}', quantity: 3", "entity: stock, on_delete: keep");
    let trade = Trade::new(&(products("", "on_delete: delete") + &stock));
    trade.others.put(json!({"Code": "A"}));
    let run_all = || trade.call(&["run", "--all", "--type", "full"]);
    for _ in 0..2 {
        trade.items.put(json!({"Code": "A", "Name": "Lamp"}));
        run_all().exits(0);
        assert_eq!(texts(&trade.shop.source_items(), "quantity"), ["3"]);
        trade.items.clear();
        run_all().exits(3);
        assert_eq!(trade.shop.source_items().len(), 0);
    }
}

#[test]
fn stock_follows_a_product_that_returns_under_a_new_id() {
    let items = products("", "on_delete: delete, remember: {id: '${response.id}'}");
    let map = "sku: '${link(\"items\", Code)}', id: '${link(\"items\", Code, \"id\")}', quantity: 3";
    let trade = Trade::new(&(items + &route("Others", map, "entity: stock, on_delete: keep")));
    trade.others.put(json!({"Code": "A"}));
    for _ in 0..2 {
        trade.items.put(json!({"Code": "A", "Name": "Lamp"}));
        trade.sync("items");
        trade.sync("others");
        assert_eq!(texts(&trade.shop.source_items(), "quantity"), ["3"]);
        trade.items.clear();
        trade.run("items");
        assert_eq!(trade.shop.source_items().len(), 0);
    }
}

#[test]
fn each_record_of_a_bulk_gets_its_own_result() {
    let map = "sku: '${Code}', name: '${Name}', price: '${Amount}'";
    let target = "entity: products, on_delete: delete, batch: {size: 50, async: true}, \
                  stores: {en: {name: 'The ${Name}'}}, remember: {id: '${response.id}'}";
    let trade = Trade::new(&route("Items", map, target));
    trade.shop.add_store_view("en", 1);
    trade.shop.configure(|options| options.operations_per_request = 9);
    trade.items.fill(24, |number| json!({"Code": code(number), "Name": "Lamp", "Amount": "5"}));
    trade.items.edit("A-007", json!({"Amount": null}));
    trade.items.edit("A-011", json!({"Amount": "-1"}));
    trade.shop.deadlock_next_writes(2);
    trade.run("items").exits(3);

    trade.assert_queue(&[("A-007", "missing_required_values", "\"price\""), ("A-011", "failed", "0 or greater")]);
    assert_eq!(trade.skus().len(), 22);
    assert_eq!(trade.shop.product_in("en", "A-020").unwrap()["name"], "The Lamp");
    assert_eq!(trade.json(&["trace", "items", "A-020"])["link"]["remembered"]["id"], trade.product("A-020")["id"]);
    let writes = trade.take_writes();
    assert!(writes.len() < 24 && writes.iter().all(|request| request.path.contains("/async/bulk/V1/")));

    trade.items.clear();
    trade.sync("items");
    assert_eq!(trade.skus(), [""; 0]);
}

#[test]
fn a_body_that_the_shop_will_not_queue_fails_alone() {
    let trade = Trade::new(&products("weight: '${Amount}'", "on_delete: keep, batch: {size: 50, async: true}"));
    trade.items.fill(6, |number| json!({"Code": code(number), "Name": "Lamp", "Amount": "5"}));
    trade.items.edit("A-002", json!({"Amount": "heavy"}));
    trade.run("items").exits(3);
    trade.assert_queue(&[("A-002", "failed", "The \"heavy\" value's type is invalid")]);
    assert_eq!(trade.skus().len(), 5);
}

#[test]
fn what_is_only_queued_is_not_done() {
    let trade = Trade::new(&products("", "on_delete: delete, batch: {size: 10, async: true, deadline: 1s}"));
    trade.items.put(json!({"Code": ODD_SKU, "Name": "Lamp"}));
    trade.sync("items");
    trade.items.clear();
    trade.shop.set_consumer_running(false);
    assert_ne!(trade.run("items").status, Some(0));
    trade.assert_queue(&[(ODD_SKU, "failed", "async.operations.all")]);
    assert_eq!((trade.skus().len(), trade.shop.open_operations()), (1, 1));

    trade.shop.set_consumer_running(true);
    trade.sync("items");
    assert_eq!(trade.skus(), [""; 0]);
}

const QUEUED: &str = "batch: {size: 10, async: true, deadline: 1s}";

impl Trade {
    /// With these routes, and a `settle` that is over before the next command starts.
    fn activate_hasty(&self, routes: &str) {
        self.activate(&self.config(&format!("{OAUTH}, settle: 0s"), routes));
    }
}

#[test]
fn a_delete_that_outlives_settle_does_not_undo_a_later_write() {
    let trade = Trade::new(&products("", "on_delete: delete"));
    let row = json!({"Code": "A", "Name": "Lamp"});
    trade.items.put(row.clone());
    trade.sync("items");
    trade.activate_hasty(&products("", &format!("on_delete: delete, {QUEUED}")));
    trade.shop.set_consumer_running(false);
    trade.items.clear();
    trade.run("items");

    trade.activate_hasty(&products("", "on_delete: delete"));
    trade.items.put(row);
    trade.items.put(json!({"Code": "B", "Name": "Torch"}));
    trade.run("items").exits(3);
    trade.assert_queue(&[("A", "failed", "async.operations.all")]);
    trade.shop.set_consumer_running(true);
    trade.sync("items");
    assert_eq!(trade.skus(), ["A", "B"]);
}

#[test]
fn a_create_that_outlives_settle_is_not_queued_again() {
    let routes = route("Items", "name: '${Name}'", &format!("entity: categories, on_delete: delete, {QUEUED}"));
    let trade = Trade::new(&routes);
    trade.activate_hasty(&routes);
    trade.shop.set_consumer_running(false);
    for name in ["Lamps", "Lights"] {
        trade.items.put(json!({"Code": "1", "Name": name}));
        assert_ne!(trade.run("items").status, Some(0));
        assert_eq!(trade.shop.open_operations(), 1);
    }
    trade.shop.set_consumer_running(true);
    trade.sync("items");
    assert_eq!(texts(&trade.shop.categories()[2..], "name"), ["Lights"]);
}

#[test]
fn a_bulk_that_the_shop_has_cleared_out_holds_its_record_no_longer() {
    let routes = products("", &format!("on_delete: keep, {QUEUED}"));
    let trade = Trade::new(&routes);
    trade.activate_hasty(&routes);
    trade.shop.set_consumer_running(false);
    trade.items.put(json!({"Code": "A", "Name": "Lamp"}));
    trade.run("items");
    trade.shop.clear_bulks();
    trade.shop.set_consumer_running(true);

    let page = Fault::reply(404, &[], "<html>No such entity</html>");
    let web_server = trade.shop.when(|request| request.path.ends_with("/status")).then(page);
    trade.run("items").exits(3);
    assert_eq!(trade.skus(), [""; 0]);
    web_server.clear();
    trade.sync("items");
    assert_eq!(trade.skus(), ["A"]);
}

#[test]
fn a_create_whose_worker_was_killed_while_it_waited_is_not_queued_again() {
    let routes = |batch| route("Items", "name: '${Name}'", &format!("entity: categories, on_delete: keep, {batch}"));
    let trade = Trade::new(&routes(QUEUED));
    trade.activate_hasty(&routes("batch: {size: 10, async: true}"));
    trade.shop.set_consumer_running(false);
    trade.items.put(json!({"Code": "1", "Name": "Lamps"}));
    let running = trade.spawn(&["run", "items"]);
    eventually("the bulk is stored", || {
        stored::items(&trade).into_iter().find(|it| it.collection.starts_with("bulks#"))
    });
    running.kill();

    trade.activate_hasty(&routes(QUEUED));
    assert_ne!(trade.run("items").status, Some(0));
    assert_eq!(trade.shop.open_operations(), 1);
}
