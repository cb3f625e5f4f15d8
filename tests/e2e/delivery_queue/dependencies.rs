//! Records of the example catalog that wait for others, and follow them.

use serde_json::{Value, json};

use super::catalog::Store;
use crate::support::assert_has;

/// The key and status of each entry, none of which may have spent an attempt.
#[track_caller]
fn waiting(store: &Store) -> Value {
    let entries = store.settled_queue();
    entries.iter().for_each(|entry| assert_has(entry, json!({"attempts": 0, "parked": false})));
    entries.iter().map(|entry| (entry["key"].as_str().unwrap_or_default(), entry["status"].clone())).collect()
}

fn delivered() -> Store {
    let store = Store::new();
    store.resume();
    store.run_all().exits(0);
    store.take_writes();
    store
}

#[test]
fn records_wait_without_attempts_and_wake_when_their_parent_comes() {
    let store = Store::new();
    store.resume();
    let tools = store.categories.get("C").unwrap();
    store.categories.delete("C");
    let parent = "parent_not_synced";
    let expected = json!({
        "A": parent, "B": parent, "HAMMER": parent, "HAMMER-L": parent, "HAMMER-S": parent, "SET": "children_not_synced",
    });
    for _ in 0..2 {
        store.run_all().exits(3);
        assert_eq!(waiting(&store), expected);
    }
    let error = store.json(&["queue", "list", "categories", "B"])[0]["error"].to_string();
    assert!(error.contains("`C` of route `categories`"), "{error}");
    assert_eq!(store.catalog.products.records().into_keys().collect::<Vec<_>>(), ["RAKE"]);

    store.categories.put(tools);
    store.erp.take_log();
    store.call(&["run", "categories"]).exits(0);
    store.assert_in_step();
    assert!(store.erp.log().iter().all(|line| !line.request.path.contains("Items")), "only categories are read");
}

#[test]
fn a_baseline_does_not_cover_records_whose_parent_comes_later() {
    let store = delivered();
    store.variants.put(json!({"Code": "SAW-L", "ItemCode": "SAW", "Size": "L", "Price": 10}));
    store.call(&["run", "--all", "--baseline"]).exits(3);
    let mut saw = store.items.get("RAKE").unwrap();
    saw["Code"] = json!("SAW");
    store.items.put(saw);
    store.run_all().exits(0);
    assert_eq!(store.take_writes(), ["PUT /products/SAW", "PUT /variants/SAW-L"]);
}

#[test]
fn categories_that_are_each_others_parent_wait_until_the_ring_is_broken() {
    let store = delivered();
    store.categories.put(json!({"Code": "X", "Name": "Hen", "ParentCode": "Y"}));
    store.categories.put(json!({"Code": "Y", "Name": "Egg", "ParentCode": "X"}));
    store.call(&["run", "categories"]).exits(3);
    assert_eq!(waiting(&store), json!({"X": "parent_not_synced", "Y": "parent_not_synced"}));

    store.categories.edit("Y", json!({"ParentCode": "D"}));
    store.call(&["run", "categories"]).exits(0);
    store.assert_in_step();
}

#[test]
fn a_looked_up_row_that_changes_goes_or_comes_maps_its_users_again() {
    let store = delivered();
    let follow = |expected: &[&str]| {
        store.call(&["run", "brands"]).exits(0);
        store.assert_in_step();
        assert_eq!(store.take_writes(), expected);
    };
    store.brands.edit("ACME", json!({"Name": "Acme & Sons"}));
    follow(&["PUT /products/HAMMER"]);
    store.brands.edit("ACME", json!({"Unmapped": true}));
    follow(&[]);
    store.brands.delete("BOLT");
    follow(&["PUT /products/RAKE"]);
    store.brands.put(json!({"Code": "BOLT", "Name": "New Bolt"}));
    follow(&["PUT /products/RAKE"]);
}

#[test]
fn a_remembered_value_that_changes_maps_its_users_again() {
    let store = delivered();
    let id = store.category(&json!("E"))["id"].clone();
    store.categories.edit("E", json!({"Name": "Yard"}));
    store.call(&["run", "categories"]).exits(0);
    assert_eq!(store.take_writes(), [format!("PUT /categories/{id}"), "PUT /products/RAKE".into()]);
    assert_eq!(store.catalog.products.get("RAKE").unwrap()["category_url"], format!("/c/{id}/yard"));
}

#[test]
fn a_linked_id_that_changes_maps_its_users_again() {
    let store = delivered();
    let lost = store.catalog.categories.remove(&store.category(&json!("A"))["id"]).unwrap();
    let lost_parent = store.catalog.categories.remove(&store.category(&json!("C"))["id"]).unwrap();
    ["A", "C"].into_iter().for_each(|code| store.categories.edit(code, json!({"Name": "Back"})));
    store.call(&["run", "categories"]).exits(0);
    assert_ne!(store.catalog.products.get("HAMMER").unwrap()["category_id"], lost["id"]);
    assert_ne!(store.category(&json!("B"))["parent_id"], lost_parent["id"]);
    store.assert_in_step();
}

#[test]
fn a_product_without_a_required_value_keeps_its_variants_waiting() {
    let store = Store::new();
    store.resume();
    store.items.edit("RAKE", json!({"Name": " "}));
    store.run_all().exits(3);
    let [entry] = &store.list(&["queue", "list", "products"])[..] else { panic!("one product is left") };
    assert_has(entry, json!({"key": "RAKE", "status": "missing_required_values", "attempts": 1}));
    assert!(entry["error"].to_string().contains("`name`"), "{entry}");
    assert_has(&store.json(&["queue", "list", "variants"])[0], json!({"key": "RAKE-L", "status": "parent_not_synced"}));

    store.items.edit("RAKE", json!({"Name": "Rake"}));
    store.call(&["run", "products"]).exits(0);
    store.assert_in_step();
}

#[test]
fn a_lookup_waits_for_a_first_version_but_not_for_a_row_that_it_lacks() {
    let store = Store::new();
    store.resume();
    store.brands.delete("BOLT");
    store.call(&["run", "categories", "products", "variants", "bundles"]).exits(3);
    assert_eq!(waiting(&store)["RAKE"], "parent_not_synced");
    store.call(&["run", "brands"]).exits(0);
    store.call(&["run", "products"]).exits(0);
    store.assert_in_step();
}

#[test]
fn a_delete_that_is_read_before_those_of_its_users_is_refused_and_then_follows_them() {
    let store = delivered();
    store.items.delete("RAKE");
    ["RAKE-L", "RAKE-S"].into_iter().for_each(|code| store.variants.delete(code));
    store.bundles.clear();
    for (route, status) in [("products", 3), ("variants", 3), ("bundles", 0)] {
        store.call(&["run", route, "--type", "full", "--allow-deletes"]).exits(status);
    }
    assert_eq!(waiting(&store), json!({}));
    assert_eq!((store.catalog.products.len(), store.catalog.variants.len()), (1, 2));
}
