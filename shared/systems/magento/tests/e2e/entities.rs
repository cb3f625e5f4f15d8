//! Categories, customers and attribute sets, whose ids the shop assigns.

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use super::{Trade, attribute, is_write, products, route, texts};
use crate::support::assert_has;

const CATEGORY: &str = "name: '${Name}', parent_id: '${link(\"others\", Parent)}'";
const BATCHES: [&str; 2] = ["", "batch: {size: 10, async: true}"];

impl Trade {
    #[track_caller]
    fn category(&self, name: &str) -> Value {
        self.shop.categories().into_iter().find(|category| category["name"] == name).expect("the category exists")
    }
}

#[test]
fn categories_are_found_created_updated_moved_and_deleted() {
    for batch in BATCHES {
        let categories = route("Others", CATEGORY, &format!("entity: categories, on_delete: delete, {batch}"));
        let items = products("category_ids: ['${link(\"others\", Parent)}', null]", "on_delete: keep");
        let trade = Trade::new(&(categories + &items));
        let home = json!({"category": {"name": "Home", "is_active": true}});
        let home = trade.shop.admin("POST", "all/V1/categories", home)["id"].take();
        trade.others.put(json!({"Code": "1", "Name": "Lamps", "Parent": "2"}));
        trade.others.put(json!({"Code": "2", "Name": "Home"}));
        trade.others.put(json!({"Code": "3", "Name": "Garden"}));
        trade.items.put(json!({"Code": "A", "Name": "Lamp", "Parent": "1"}));
        trade.sync("others");
        trade.sync("items");
        let lamps = trade.category("Lamps");
        assert_has(&lamps, json!({"parent_id": home, "is_active": true}));
        assert_eq!(trade.shop.categories().len(), 5);
        assert_eq!(attribute(&trade.product("A"), "category_ids"), json!([lamps["id"].to_string()]));

        for (parent, id) in [(json!("3"), trade.category("Garden")["id"].take()), (Value::Null, json!(2))] {
            trade.others.edit("1", json!({"Name": "Lights", "Parent": parent}));
            trade.sync("others");
            assert_has(&trade.category("Lights"), json!({"id": lamps["id"], "parent_id": id}));
        }

        for id in [&lamps["id"], &home] {
            trade.shop.admin("DELETE", &format!("all/V1/categories/{id}"), Value::Null);
        }
        trade.others.edit("1", json!({"Name": "Lamps"}));
        trade.others.delete("2");
        trade.others.delete("3");
        trade.sync("others");
        assert_eq!(texts(&trade.shop.categories()[2..], "name"), ["Lamps"]);
    }
}

#[test]
fn a_category_whose_answer_is_lost_is_made_once_and_still_translated() {
    let target = "entity: categories, on_delete: {set: {is_active: false}}, stores: {en: {name: '${Foreign}'}}";
    let trade = Trade::new(&route("Others", CATEGORY, target));
    trade.shop.add_store_view("en", 1);
    trade.others.put(json!({"Code": "1", "Name": "Tuin", "Foreign": "Garden"}));
    trade.shop.when(is_write).once().then(Fault::DropAfterApplying);
    trade.sync("others");
    assert_eq!(texts(&trade.shop.categories()[2..], "name"), ["Tuin"]);
    assert_eq!(trade.shop.admin("GET", "en/V1/categories/3", Value::Null)["name"], "Garden");

    trade.others.clear();
    trade.sync("others");
    assert_eq!(trade.category("Tuin")["is_active"], false);
}

#[test]
fn customers_are_found_by_email_and_keep_what_is_not_mapped() {
    let map = "email: '${Sku}', firstname: '${Name}', lastname: Doe, addresses: [{firstname: J, lastname: Doe, \
               street: Dam 1, city: '${Kind}', postcode: '1012', country_id: NL, telephone: '1', company: null}]";
    for batch in BATCHES {
        let trade = Trade::new(&route("Items", map, &format!("entity: customers, on_delete: delete, {batch}")));
        let known =
            json!({"email": "jo+1@example.com", "firstname": "J", "lastname": "D", "group_id": 2, "website_id": 1});
        trade.shop.admin("POST", "all/V1/customers", json!({"customer": known}));
        trade.items.put(json!({"Code": "1", "Sku": "Jo+1@example.com", "Name": "Jo", "Kind": "Delft"}));
        trade.items.put(json!({"Code": "2", "Sku": "al@example.com", "Name": "Al", "Kind": "Gouda"}));
        trade.items.put(json!({"Code": "3", "Sku": "no@example.com", "Kind": "Gouda"}));
        trade.run("items").exits(3);
        trade.assert_queue(&[("3", "missing_required_values", "\"firstname\" is required")]);
        let before = trade.shop.customers();
        assert_eq!(texts(&before, "firstname"), ["Jo", "Al"]);
        assert_eq!(texts(&before, "group_id"), ["2", "1"]);

        trade.items.edit("1", json!({"Sku": "joan@example.com"}));
        trade.items.edit("2", json!({"Kind": "Breda"}));
        trade.items.delete("3");
        trade.sync("items");
        let after = trade.shop.customers();
        assert_has(&after[0], json!({"id": 1, "email": "joan@example.com", "addresses": before[0]["addresses"]}));
        assert_eq!(texts(after[1]["addresses"].as_array().unwrap(), "city"), ["Breda"]);

        trade.shop.admin("DELETE", "all/V1/customers/1", Value::Null);
        trade.items.clear();
        trade.sync("items");
        assert_eq!(trade.shop.customers().len(), 0);
    }
}

#[test]
fn among_several_websites_a_customer_needs_one_or_a_store() {
    let map = "email: '${Sku}', firstname: Jo, lastname: Doe";
    let [general, german] = ["", "store: de"].map(|store| format!("entity: customers, on_delete: keep, {store}"));
    let trade = Trade::new(&(route("Items", map, &general) + &route("Others", map, &german)));
    let website = trade.shop.add_website("germany");
    trade.shop.add_store_view("de", website);
    let row = json!({"Code": "1", "Sku": "jo@example.com"});
    trade.items.put(row.clone());
    trade.run("items").exits(3);
    trade.assert_queue(&[("1", "missing_required_values", "`website_id`")]);

    let elsewhere = json!({"email": "jo@example.com", "firstname": "J", "lastname": "D", "website_id": 1});
    trade.shop.admin("POST", "all/V1/customers", json!({"customer": elsewhere}));
    trade.others.put(row);
    trade.sync("others");
    assert_eq!(texts(&trade.shop.customers(), "website_id"), ["1", "2"]);
}

#[test]
fn attribute_sets_are_made_with_their_attributes_and_renamed() {
    let map = "attribute_set_name: '${Name}', based_on: '${Parent}', attributes: [name, fabric], group: ERP";
    let items = products("attribute_set_id: '${link(\"others\", Kind)}', fabric: Wool", "on_delete: keep");
    let trade = Trade::new(&(route("Others", map, "entity: attribute_sets, on_delete: delete") + &items));
    let fabric = json!({"attribute": {"attribute_code": "fabric", "frontend_input": "text"}});
    trade.shop.admin("POST", "all/V1/products/attributes", fabric);
    trade.others.put(json!({"Code": "1", "Name": "Shirts"}));
    trade.others.put(json!({"Code": "2", "Name": "Hats", "Parent": "Nothing"}));
    trade.run("others").exits(3);
    trade.assert_queue(&[("2", "attribute_set_not_found", "`Nothing`")]);

    trade.others.edit("1", json!({"Name": "Tops"}));
    trade.others.delete("2");
    trade.items.put(json!({"Code": "A", "Name": "Shirt", "Kind": "1"}));
    trade.sync("others");
    trade.sync("items");
    assert_eq!(texts(&trade.shop.attribute_sets(), "attribute_set_name"), ["Default", "Tops"]);
    assert_eq!(attribute(&trade.product("A"), "fabric"), "Wool");

    trade.others.clear();
    trade.run("others").exits(3);
    trade.assert_queue(&[("1", "failed", "would delete the products")]);
    assert_eq!(trade.skus(), ["A"]);

    trade.shop.admin("DELETE", "all/V1/products/A", Value::Null);
    trade.run("others");
    assert_eq!(texts(&trade.shop.attribute_sets(), "attribute_set_name"), ["Default"]);
}

#[test]
fn an_address_id_counts_only_if_it_is_the_customers_own() {
    let map = "email: '${Sku}', firstname: Jo, lastname: Doe, addresses: [{id: 1, firstname: J, lastname: Doe, \
               street: Dam 1, city: '${Kind}', postcode: '1012', country_id: NL, telephone: '1'}]";
    let trade = Trade::new(&route("Items", map, "entity: customers, on_delete: keep"));
    for (code, email, city) in [("1", "jo", "Delft"), ("2", "al", "Gouda"), ("1", "jo", "Breda")] {
        trade.items.put(json!({"Code": code, "Sku": format!("{email}@example.com"), "Kind": city}));
        trade.sync("items");
    }
    let addresses: Vec<_> = trade.shop.customers().iter().map(|it| it["addresses"][0].clone()).collect();
    assert_eq!(texts(&addresses, "id"), ["1", "2"]);
    assert_eq!(texts(&addresses, "city"), ["Breda", "Gouda"]);
}

#[test]
fn a_product_that_moves_between_categories_is_only_in_the_last() {
    let as_links = "extension_attributes: {category_links: [{category_id: '${Kind}', position: 0}]}";
    for map in ["category_ids: ['${Kind}']", as_links] {
        let trade = Trade::new(&products(map, "on_delete: keep"));
        for name in ["Lamps", "Lights", "Torches"] {
            let mut category =
                trade.shop.admin("POST", "all/V1/categories", json!({"category": {"name": name, "is_active": true}}));
            let id = category["id"].take().to_string();
            trade.items.put(json!({"Code": "A", "Name": "Lamp", "Kind": id}));
            trade.sync("items");
            assert_eq!(attribute(&trade.product("A"), "category_ids"), json!([id]));
        }
    }
}

#[test]
fn a_deleted_category_takes_no_living_one_along() {
    let trade = Trade::new(&route("Others", CATEGORY, "entity: categories, on_delete: delete"));
    trade.others.put(json!({"Code": "1", "Name": "Home"}));
    trade.others.put(json!({"Code": "2", "Name": "Lamps", "Parent": "1"}));
    trade.sync("others");
    let by_hand = json!({"name": "Sale", "is_active": true, "parent_id": trade.category("Lamps")["id"]});
    trade.shop.admin("POST", "all/V1/categories", json!({"category": by_hand}));
    trade.others.put(json!({"Code": "3", "Name": "Garden"}));
    ["1", "2"].into_iter().for_each(|code| trade.others.delete(code));
    trade.sync("others");
    assert_eq!(texts(&trade.shop.categories()[2..], "name"), ["Sale", "Garden"]);
    assert_eq!(trade.category("Sale")["parent_id"], 2);
}

#[test]
fn a_custom_attribute_that_the_shop_drops_fails_its_record() {
    let category = "name: '${Name}', custom_attributes: {meta_title: Shop, erp_code: '${Code}'}";
    let customer = "email: jo@example.com, firstname: Jo, lastname: Doe, custom_attributes: {erp_code: '${Code}'}";
    for (entity, map) in [("categories", category), ("customers", customer)] {
        let trade = Trade::new(&route("Items", map, &format!("entity: {entity}, on_delete: keep")));
        trade.items.put(json!({"Code": "1", "Name": "Lamps"}));
        for _ in 0..2 {
            trade.run("items").exits(3);
            trade.assert_queue(&[("1", "failed", "dropped the custom attribute `erp_code`")]);
        }
        assert_eq!(trade.shop.categories()[2..].len() + trade.shop.customers().len(), 1);
    }
}
