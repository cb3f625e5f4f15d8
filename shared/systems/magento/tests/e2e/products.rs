//! Simple products.

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use super::{ODD_SKU, Trade, attribute, is_write, products, route, texts};
use crate::support::assert_has;

const DELETES: &str = "on_delete: delete";

#[test]
fn any_sku_is_written_renamed_and_deleted_without_being_escaped_in_a_path() {
    let trade = Trade::new(&products("", DELETES));
    for (code, sku) in [("1", ODD_SKU), ("2", "A,B=[1]"), ("3", "PLAIN-1"), ("4", "LOST"), ("5", "LOST/2")] {
        trade.items.put(json!({"Code": code, "Sku": sku, "Name": "Lamp"}));
    }
    trade.sync("items");
    assert_eq!(trade.skus(), ["A,B=[1]", "LOST", "LOST/2", ODD_SKU, "PLAIN-1"]);

    let id = trade.product(ODD_SKU)["id"].clone();
    trade.items.edit("1", json!({"Name": "Torch"}));
    trade.items.edit("2", json!({"Sku": "A B"}));
    trade.sync("items");
    assert_has(&trade.product(ODD_SKU), json!({"id": id, "name": "Torch"}));
    assert_eq!(trade.skus(), ["A B", "LOST", "LOST/2", ODD_SKU, "PLAIN-1"]);

    trade.shop.admin("DELETE", "all/V1/products/LOST", Value::Null);
    trade.shop.admin("DELETE", "all/V1/products/LOST%2F2", Value::Null);
    trade.items.clear();
    trade.sync("items");
    assert_eq!(trade.skus(), [""; 0]);
    assert!(trade.shop.log().iter().all(|exchange| !exchange.request.raw_path.contains('%')));
}

#[test]
fn a_404_that_is_not_the_products_own_is_no_delete() {
    let trade = Trade::new(&products("", DELETES));
    trade.items.put(json!({"Code": "A", "Name": "Lamp"}));
    trade.sync("items");
    trade.items.clear();
    for (body, words) in [
        ("<html>Not Found</html>", "the web server answered"),
        (r#"{"message": "Request does not match any route."}"#, "does not match any route"),
    ] {
        trade.shop.when(is_write).then(Fault::reply(404, &[], body));
        trade.run("items").exits(3);
        trade.assert_queue(&[("A", "failed", words)]);
        trade.shop.clear_faults();
    }
    trade.sync("items");
    assert_eq!(trade.skus(), [""; 0]);
}

#[test]
fn url_keys_are_unique_and_stay() {
    let trade = Trade::new(&products("", DELETES));
    let skus = ["L-1", "L/1", "L-2"];
    skus.iter().for_each(|sku| trade.items.put(json!({"Code": sku, "Name": "Désk lamp"})));
    trade.sync("items");
    let keys = || skus.map(|sku| attribute(&trade.product(sku), "url_key"));
    let first = keys();
    assert_eq!(first[2], "desk-lamp-l-2");
    assert_ne!(first[0], first[1]);

    skus.iter().for_each(|sku| trade.items.edit(*sku, json!({"Name": "Torch"})));
    trade.sync("items");
    assert_eq!(keys(), first);
}

#[test]
fn labels_become_option_ids_and_missing_options_are_added_once() {
    let map = "custom_attributes: {color: '${Colour}', size: '${number(Amount)}', uses: [Home, '${Kind}']}, \
               description: Fine";
    let trade = Trade::new(&products(map, DELETES));
    let red = trade.shop.add_attribute("color", "select", &["Red"])["options"][1]["value"].clone();
    let large = trade.shop.add_attribute("size", "select", &["XL"])["options"][1]["value"].clone();
    trade.shop.add_attribute("uses", "multiselect", &["Home"]);
    for (code, colour) in [("A", " red"), ("B", "Teal"), ("C", "teal"), ("D", "")] {
        trade.items.put(json!({"Code": code, "Name": code, "Colour": colour, "Amount": large, "Kind": "In, out"}));
    }
    trade.sync("items");

    let options = |code: &str| -> Vec<Value> {
        let route = format!("all/V1/products/attributes/{code}/options");
        serde_json::from_value(trade.shop.admin("GET", &route, Value::Null)).unwrap()
    };
    let (colours, sizes) = (options("color"), options("size"));
    let teal = &colours[2]["value"];
    assert_eq!(colours.len(), 3);
    let held = ["A", "B", "C", "D"].map(|sku| attribute(&trade.product(sku), "color"));
    assert_eq!(held, [red, teal.clone(), teal.clone(), Value::Null]);
    // The number is a label, although it is also the id of `XL`.
    assert_eq!(sizes[2]["label"], large);
    let product = trade.product("A");
    assert_eq!(attribute(&product, "size"), sizes[2]["value"]);
    assert_eq!(texts(&options("uses"), "label"), ["Home", "In, out"]);
    assert_eq!(attribute(&product, "uses"), texts(&options("uses"), "value").join(","));
    assert_eq!(attribute(&product, "description"), "Fine");
}

#[test]
fn magentos_own_list_of_attributes_takes_ids() {
    let trade = Trade::new(&products("custom_attributes: [{attribute_code: color, value: '${Colour}'}]", DELETES));
    let red = trade.shop.add_attribute("color", "select", &["Red"])["options"][1]["value"].clone();
    trade.items.put(json!({"Code": "A", "Name": "A", "Colour": red}));
    trade.items.put(json!({"Code": "B", "Name": "B", "Colour": "999"}));
    trade.run("items").exits(3);
    assert_eq!(attribute(&trade.product("A"), "color"), red);
    trade.assert_queue(&[("B", "failed", "`color` has no option `999`")]);
    trade.assert_no_breach();
}

#[test]
fn refusals_get_their_statuses_and_pass_once_the_shop_is_fixed() {
    let map = "sku: '${Sku}', name: '${Name}', price: '${Amount}', attribute_set: '${Kind}', fabric: '${Colour}'";
    let trade = Trade::new(&route("Items", map, "entity: products, on_delete: keep"));
    for (code, changes) in [
        ("fine", json!({})),
        ("no-sku", json!({"Sku": " "})),
        ("no-name", json!({"Name": null})),
        ("no-price", json!({"Amount": null})),
        ("set", json!({"Kind": "Lamps"})),
        ("attribute", json!({"Colour": "Wool"})),
        ("long", json!({"Sku": "X".repeat(65)})),
    ] {
        trade.items.put(json!({"Code": code, "Sku": code, "Name": "Lamp", "Amount": "2"}));
        trade.items.edit(code, changes);
    }
    trade.run("items").exits(3);
    let lasting = [
        ("no-sku", "missing_required_values", "`sku`"),
        ("no-name", "missing_required_values", "`name`"),
        ("no-price", "missing_required_values", "The \"price\" attribute value is empty"),
        ("long", "failed", "SKU length should be 64 characters"),
    ];
    let passing = [("set", "attribute_set_not_found", "`Lamps`"), ("attribute", "failed", "`fabric` is no attribute")];
    trade.assert_queue(&[&lasting[..], &passing].concat());

    trade.shop.add_attribute("fabric", "text", &[]);
    let set = json!({"attributeSet": {"attribute_set_name": "lamps"}, "skeletonId": 4});
    let set = trade.shop.admin("POST", "all/V1/products/attribute-sets", set);
    trade.run("items").exits(3);
    trade.assert_queue(&lasting);
    assert_eq!(trade.product("set")["attribute_set_id"], set["attribute_set_id"]);
    trade.assert_no_breach();
}

#[test]
fn a_set_that_appears_during_a_delivery_is_noticed() {
    let routes = products("attribute_set_id: '${Kind}'", DELETES);
    let trade = Trade::new(&routes);
    trade.activate(&trade.config(&format!("{}, limits: {{concurrency: 1}}", super::OAUTH), &routes));
    trade.items.put(json!({"Code": "A", "Name": "A", "Kind": "4"}));
    trade.items.put(json!({"Code": "B", "Name": "B", "Kind": "Lamps"}));
    let first_write = trade.shop.when(is_write).once().then(Fault::Hang);
    let running = trade.spawn_until(&["run", "items"], &first_write);
    let set = json!({"attributeSet": {"attribute_set_name": "Lamps"}, "skeletonId": 4});
    let set = trade.shop.admin("POST", "all/V1/products/attribute-sets", set);
    first_write.release();
    running.wait().exits(0);
    assert_eq!(trade.product("B")["attribute_set_id"], set["attribute_set_id"]);
}

#[test]
fn a_store_view_gets_only_its_own_fields_and_follows_their_changes() {
    let trade = Trade::new(&products("", "on_delete: keep, stores: {en: {name: '${Foreign}'}}"));
    trade.items.put(json!({"Code": ODD_SKU, "Name": "Stoel", "Foreign": "Chair"}));
    trade.items.put(json!({"Code": "B", "Name": "Bank"}));
    trade.run("items").exits(3);
    trade.assert_queue(&[(ODD_SKU, "invalid_store", "no store view `en`"), ("B", "invalid_store", "it has `default`")]);
    assert_eq!(trade.skus(), [""; 0]);

    trade.shop.add_store_view("en", 1);
    trade.sync("items");
    let names = || ["all", "default", "en"].map(|store| trade.shop.product_in(store, ODD_SKU).unwrap()["name"].take());
    assert_eq!(names(), ["Stoel", "Stoel", "Chair"]);
    let to_view = trade.take_writes().into_iter().filter(|request| request.path.starts_with("/rest/en/"));
    let bodies: Vec<_> = to_view.filter_map(|request| request.json()).collect();
    assert_eq!(bodies, [json!({"product": {"name": "Chair", "sku": ODD_SKU}})]);

    for (changes, expected) in [
        (json!({"Foreign": "Seat"}), ["Stoel", "Stoel", "Seat"]),
        (json!({"Foreign": ""}), ["Stoel", "Stoel", "Stoel"]),
        (json!({"Name": "Kruk"}), ["Kruk", "Kruk", "Kruk"]),
    ] {
        trade.items.edit(ODD_SKU, changes);
        trade.sync("items");
        assert_eq!(names(), expected);
    }
}

#[test]
fn store_writes_one_view_and_an_update_leaves_the_rest_alone() {
    let trade =
        Trade::new(&route("Items", "sku: '${Code}', name: '${Name}'", "entity: products, on_delete: keep, store: de"));
    trade.add_product("A", "Lamp");
    let website = trade.shop.add_website("germany");
    trade.shop.add_store_view("de", website);
    trade.items.put(json!({"Code": "A", "Name": "Lampe"}));
    trade.sync("items");
    assert_eq!(trade.shop.product_in("de", "A").unwrap()["name"], "Lampe");
    assert_has(&trade.product("A"), json!({"name": "Lamp", "price": 1}));
    assert_eq!(trade.product("A")["extension_attributes"]["website_ids"], json!([1]));
}

#[test]
fn a_set_disables_deleted_unreleased_and_renamed_products_and_creates_none() {
    let target = "on_delete: {set: {status: 2}}, on_unreleased: {set: {status: 2}}, create_only: [price]";
    let trade = Trade::new(&(products("status: true", target) + "    released: ${Kind != 'held'}\n"));
    trade.add_product("older", "Older");
    for code in ["deleted", "held", "lost", "older", "renamed"] {
        trade.items.put(json!({"Code": code, "Name": code}));
    }
    trade.sync("items");
    assert_has(&trade.product("older"), json!({"name": "older", "price": 1}));

    trade.shop.admin("DELETE", "all/V1/products/lost", Value::Null);
    trade.items.delete("deleted");
    trade.items.delete("lost");
    trade.items.edit("held", json!({"Kind": "held"}));
    trade.items.edit("renamed", json!({"Sku": "new"}));
    trade.sync("items");
    let skus = trade.skus();
    assert_eq!(skus, ["deleted", "held", "new", "older", "renamed"]);
    assert_eq!(
        texts(&skus.iter().map(|sku| trade.product(sku)).collect::<Vec<_>>(), "status"),
        ["2", "2", "1", "1", "2"]
    );
}

#[test]
fn deadlocks_and_lost_answers_are_retried_with_fresh_signatures() {
    let trade = Trade::new(&products("", DELETES));
    trade.items.put(json!({"Code": "A", "Name": "Lamp"}));
    trade.shop.deadlock_next_writes(2);
    trade.sync("items");
    assert_eq!(trade.take_writes().len(), 3);

    trade.items.put(json!({"Code": "B", "Name": "Lamp"}));
    trade.shop.when(is_write).once().then(Fault::DropAfterApplying);
    trade.sync("items");
    assert_eq!(trade.skus(), ["A", "B"]);

    trade.items.put(json!({"Code": "C", "Name": "Lamp"}));
    trade.shop.crash_next_writes(2);
    trade.run("items").exits(3);
    trade.assert_queue(&[("C", "failed", "Server internal error. See details in report")]);
}

#[test]
fn skus_that_differ_only_in_letter_case_have_one_owner() {
    let stock = route("Others", "sku: '${Sku}', quantity: '${Amount}'", "entity: stock, on_delete: delete");
    let trade = Trade::new(&(products("", DELETES) + &stock));
    for (code, sku, name, status) in [("1", "Ab-1", "Lamp", 0), ("2", "aB-1", "Torch", 3)] {
        trade.items.put(json!({"Code": code, "Sku": sku, "Name": name}));
        trade.others.put(json!({"Code": format!("S{code}"), "Sku": sku, "Amount": code}));
        trade.run("items").exits(status);
        trade.run("others").exits(status);
    }
    trade.assert_queue(&[("2", "id_in_use", "belongs to `1`"), ("S2", "id_in_use", "belongs to `S1`")]);
    assert_has(&trade.product("Ab-1"), json!({"sku": "Ab-1", "name": "Lamp"}));
    assert_eq!(texts(&trade.shop.source_items(), "quantity"), ["1"]);
    assert_eq!(trade.json(&["trace", "items", "1"])["link"]["id"], "Ab-1");

    trade.others.clear();
    trade.run("others");
    let id = trade.product("Ab-1")["id"].take();
    trade.items.delete("1");
    trade.sync("items");
    assert_has(&trade.product("aB-1"), json!({"id": id, "name": "Torch"}));
}

#[test]
fn a_sku_that_changes_only_its_letter_case_keeps_its_product() {
    for target in [DELETES, "on_delete: {set: {status: 2}}"] {
        let trade = Trade::new(&products("", target));
        trade.items.put(json!({"Code": "1", "Sku": "ab-1", "Name": "Lamp"}));
        trade.sync("items");
        let id = trade.product("ab-1")["id"].take();
        trade.items.edit("1", json!({"Sku": "AB-1"}));
        trade.sync("items");
        assert_has(&trade.product("AB-1"), json!({"id": id, "status": 1}));
        assert_eq!(trade.json(&["trace", "items", "1"])["link"]["id"], "AB-1");
    }
}

#[test]
fn text_that_the_shop_would_store_as_zero_is_refused() {
    let trade = Trade::new(&products("fragile: '${Kind}', deposit: '${Amount}'", DELETES));
    trade.shop.add_attribute("fragile", "boolean", &[]);
    trade.shop.add_attribute("deposit", "price", &[]);
    for (code, fragile, deposit) in [("A", "1", "0.25"), ("B", "tYES", "0.25"), ("C", "0", "0,25")] {
        trade.items.put(json!({"Code": code, "Name": code, "Kind": fragile, "Amount": deposit}));
    }
    trade.run("items").exits(3);
    trade.assert_queue(&[("B", "failed", "`fragile` takes true or false"), ("C", "failed", "must be a number")]);
    assert_eq!(["fragile", "deposit"].map(|code| attribute(&trade.product("A"), code)), ["1", "0.250000"]);
}

#[test]
fn a_retry_of_a_row_that_is_gone_ends_as_record_not_found() {
    let trade = Trade::new(&products("", DELETES));
    trade.items.put(json!({"Code": "A", "Name": "Lamp"}));
    trade.sync("items");
    trade.items.clear();
    trade.call(&["run", "items", "--type", "full", "--no-deliver"]);
    trade.call(&["queue", "skip", "items", "A"]).exits(0);
    // The status is kept in the link, which outlives a delete only while a write is unconfirmed.
    trade.shop.when(is_write).once().then(Fault::DropAfterApplying);
    trade.call(&["queue", "retry", "items", "A"]).exits(0);
    trade.assert_queue(&[]);
    assert_eq!(trade.skus(), [""; 0]);
    assert_eq!(trade.json(&["trace", "items", "A"])["status"], "record_not_found");
}
