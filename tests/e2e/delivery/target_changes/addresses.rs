//! The configuration gives a route's target another address.

use erpsync_sandbox::{Fault, Shop};
use serde_json::json;

use super::{ORDERS, assert_held, assert_one_order_for_each_item, by_name};
use crate::support::{ODATA, Project, Scene, Serving, Setup, UPSERT, assert_has, code, eventually, item};

/// The sandbox shop has one root, and ignores this.
fn at_version_2(config: &str) -> String {
    config.replace("/api'", "/api?version=2'")
}

#[test]
fn another_path_of_the_same_shop_is_held_and_after_keep_nothing_is_doubled_or_lost() {
    let scene = Scene::new(ORDERS);
    let at = |version: &str| scene.config(ORDERS).replace("/api'", &format!("/{version}/api'"));
    // The shop serves the same records under both.
    for version in ["v1", "v2"] {
        scene.shop.also_under(version);
    }
    scene.activate(&at("v1"));
    scene.load(50);

    scene.activate_as_planned(at("v2"), "`erpsync link keep items`");
    assert_held(&scene, "items", "items");
    (0..10).for_each(|number| scene.items.delete(code(number)));
    scene.items.edit(code(10), json!({"Name": "Anvil"}));
    (50..60).for_each(|number| scene.items.put(item(number)));
    assert_held(&scene, "items", "items");
    scene.call(&["queue", "retry", "--all"]).exits(2).tells(&["is held"]);
    scene.call(&["link", "clear", "items", &code(20)]).exits(2).tells(&["is held"]);
    scene.call(&["trace", "items", &code(10)]).exits(0).prints(&["is held"]);

    assert_eq!(scene.json(&["link", "keep", "items"]), json!({"route": "items", "partitions": 1}));
    scene.sync();
    let writes = scene.take_writes();
    let count = |start: &str| writes.iter().filter(|write| write.starts_with(start)).count();
    assert_eq!([count("DELETE /v2/"), count("POST /v2/"), count("PUT /v2/"), writes.len()], [10, 10, 1, 21]);
    assert_one_order_for_each_item(&scene);
    assert_has(&scene.list(&["audit"])[1], json!({"action": "kept_links", "detail": "items"}));
}

#[test]
fn after_reset_another_shop_gets_every_record_and_going_back_takes_up_the_first_again() {
    let (scene, other) = (Scene::delivered(ORDERS, 3), Shop::start().unwrap());
    let orders = other.with_assigned_ids("orders");
    scene.activate(&scene.config(ORDERS).replace(scene.shop.url(), other.url()));
    scene.items.delete(code(0));
    assert_held(&scene, "items", "items");
    assert!(other.log().is_empty());

    scene.call(&["link", "reset", "items"]).exits(0).prints(&["erpsync run items"]);
    scene.sync();
    assert_eq!((orders.len(), other.log().len(), scene.orders.len()), (2, 2, 3));
    for word in ["reset", "keep"] {
        scene.call(&["link", word, "items"]).exits(2).tells(&["nothing to decide"]);
    }

    scene.call(&["rollback"]).exits(0);
    scene.sync();
    assert_eq!(scene.take_writes().len(), 1);
    assert_one_order_for_each_item(&scene);
}

#[test]
fn a_shop_that_was_emptied_starts_afresh_by_force() {
    let scene = Scene::delivered(ORDERS, 2);
    scene.orders.records().keys().for_each(|id| _ = scene.orders.remove(id));
    scene.call(&["link", "reset", "items"]).exits(2).tells(&["--force"]);
    scene.call(&["link", "reset", "items", "--force"]).exits(0);
    scene.sync();
    assert_eq!(scene.take_writes(), ["POST /api/orders"; 2]);
}

#[test]
fn another_host_starts_afresh_by_itself_unless_that_could_double_records() {
    let scene = Scene::delivered(ODATA, 2);
    scene.activate_as_planned(
        by_name(&scene.config(ODATA), &scene.shop),
        "the target is another one, so links start afresh",
    );
    scene.sync();
    assert_eq!(scene.take_writes().len(), 2);

    let scene = Scene::delivered(ORDERS, 2);
    scene.activate(&by_name(&scene.config(ORDERS), &scene.shop));
    assert_held(&scene, "items", "items");
}

#[test]
fn another_collection_or_company_is_held() {
    let stock = UPSERT.replace("products", "stock");
    let company = format!("{UPSERT}, partition: be");
    for changed in [Setup { target: &stock, ..ODATA }, Setup { target: &company, shop: "partitions: [be]", ..ODATA }] {
        let scene = Scene::delivered(ODATA, 2);
        scene.activate(&scene.config(changed));
        assert_held(&scene, "items", "items");
        scene.activate(&scene.config(ODATA));
        scene.sync();
        assert_eq!(scene.take_writes(), [""; 0]);
    }
}

#[test]
fn another_spelling_key_or_connection_name_is_the_same_target() {
    let scene = Scene::new(ORDERS);
    let config = by_name(&scene.config(ORDERS), &scene.shop);
    scene.activate(&config);
    scene.load(2);
    scene.take_writes();
    for same in [
        config.replace("/api'", "/api/'").replace("localhost", "LocalHost"),
        config.replace("/api'", "/api?access_key=rotated'"),
        config.replace("/api'", "'").replace(" /orders", " /api/orders"),
        config.replace("shop", "store"),
    ] {
        scene.activate(&same);
        scene.run_full().exits(0);
        assert_eq!(scene.take_writes(), [""; 0], "{same}");
    }
    scene.items.delete(code(0));
    scene.run_full().exits(0);
    assert_one_order_for_each_item(&scene);
}

#[test]
fn a_mistyped_address_that_took_nothing_is_fixed_without_a_question() {
    let scene = Scene::new(ORDERS);
    scene.activate(&at_version_2(&scene.config(ORDERS)));
    scene.stock(2);
    let refusal = scene.shop.when(|_| true).then(Fault::status(400));
    scene.run(&[]).exits(3);
    refusal.clear();
    scene.activate(&scene.config(ORDERS));
    scene.sync();
    assert_one_order_for_each_item(&scene);
}

#[test]
fn a_route_waits_while_the_one_whose_ids_it_uses_is_held() {
    let scene = Scene::new(ORDERS);
    let config = scene.config(ORDERS)
        + "  lines:
    source: {connection: erp, entity: Items, key: Code}
    map: {order: \"${link('items', Code)}\"}
    target: {connection: shop, upsert: 'PUT /products/${id}'}";
    scene.activate(&config);
    scene.stock(1);
    scene.call(&["run", "--all"]).exits(0);
    scene.take_writes();

    scene.activate(&at_version_2(&config));
    scene.call(&["link", "reset", "lines"]).exits(0);
    scene.call(&["run", "lines"]).exits(3).tells(&["uses the ids of `items`", "erpsync link keep items"]);
    assert_eq!(scene.take_writes(), [""; 0]);
    scene.call(&["link", "keep", "items"]).exits(0);
    scene.call(&["run", "lines"]).exits(0);
    assert_eq!(scene.take_writes(), ["PUT /api/products/A-000"]);
}

#[test]
fn a_resumed_route_goes_on_by_itself_after_a_keep_over_http() {
    let scene = Scene::delivered(ORDERS, 2);
    scene.activate(&at_version_2(&scene.config(ORDERS)));
    scene.call(&["resume", "items"]).exits(0);
    scene.items.delete(code(0));
    assert_held(&scene, "items", "items");
    let serving = Serving::start(&scene);
    let call = |level: &str| {
        let token = scene.json(&["token", "create", level, "--execution", level])["token"].take();
        let laptop = Project::with_token(token.as_str().unwrap());
        laptop.call(&["link", "keep", "items", "--url", serving.url()])
    };
    assert_ne!(call("read").status, Some(0));
    assert_eq!(scene.orders.len(), 2);
    call("full").exits(0);
    eventually("the delete arrives", || (scene.orders.len() == 1).then_some(()));
}

#[test]
fn a_header_or_parameter_that_names_another_company_is_held() {
    let in_header = |scene: &Scene, company: &str| {
        scene.config(Setup { shop: &format!("headers: {{X-Company: {company}}}"), ..ODATA })
    };
    let in_query = |scene: &Scene, company: &str| {
        scene.config(Setup { target: &UPSERT.replace("${id}", &format!("${{id}}?storeId={company}")), ..ODATA })
    };
    for config in [in_header as fn(&Scene, &str) -> String, in_query] {
        let scene = Scene::new(ODATA);
        scene.activate(&config(&scene, "one"));
        scene.load(2);
        scene.activate(&config(&scene, "two"));
        assert_held(&scene, "items", "items");
        scene.call(&["link", "reset", "items"]).exits(0);
        scene.sync();
        assert_eq!(scene.take_writes().len(), 2);
    }
}

#[test]
fn other_headers_and_rotated_credentials_leave_the_target_the_same() {
    let scene = Scene::with_items(ODATA, 2);
    for round in [1, 2] {
        for name in ["SHOP_TOKEN", "STORE"] {
            scene.set_secret(name, &format!("{name}-{round}")).exits(0);
        }
        let shop = format!(
            "headers: {{X-Company: one, User-Agent: sync/{round}, X-Shop-Api-Version: v{round}, \
             X-Store-Key: '${{secrets.STORE}}', X-Account: '${{secrets.SHOP_TOKEN}}'}}"
        );
        scene.activate(&scene.config(Setup { shop: &shop, ..ODATA }));
        scene.run_full().exits(0);
        assert_eq!(scene.take_writes().len(), if round == 1 { 2 } else { 0 });
    }
}

#[test]
fn keep_takes_the_old_links_over_after_another_host_has_started_afresh() {
    let scene = Scene::delivered(ODATA, 4);
    scene.items.delete(code(0));
    scene.activate(&by_name(&scene.config(ODATA), &scene.shop));
    scene.items.put(item(4));
    scene.run_full().exits(0);
    assert_eq!((scene.take_writes().len(), scene.products.len()), (4, 5));

    scene.call(&["link", "keep", "items"]).exits(0);
    scene.sync();
    assert_eq!(scene.take_writes(), ["DELETE /api/products/A-000"]);
    scene.call(&["link", "keep", "items"]).exits(2).tells(&["nothing to decide"]);
    scene.items.delete(code(4));
    scene.run_full().exits(0);
    scene.assert_in_step();
}
