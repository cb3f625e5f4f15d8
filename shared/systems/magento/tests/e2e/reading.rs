//! The six entities as sources.

use std::time::Duration;

use erpsync_sandbox::Fault;
use erpsync_sandbox::magento::MagentoLimits;
use serde_json::{Value, json};

use super::{ODD_SKU, Trade, texts};
use crate::support::{assert_has, rows_served};

fn source(entity: &str, more: &str) -> String {
    format!("  {entity}:\n    source: {{connection: shop, entity: {entity}, {more}}}\n")
}

impl Trade {
    fn order(&self, mut order: Value) -> u64 {
        order["items"] = json!([{"sku": "A", "price": "12.5"}]);
        self.shop.place_order(order)
    }
}

#[test]
fn every_entity_is_read_whole_and_by_key_from_a_shop_that_repeats_its_last_page() {
    let entities = ["products", "categories", "attribute_sets", "customers", "stock", "orders"];
    let trade = Trade::new(&entities.map(|entity| source(entity, "paging: {size: 2}")).concat());
    trade
        .shop
        .configure(|options| (options.repeat_last_page, options.input_limits) = (true, Some(MagentoLimits::default())));
    let sources = ["default", "east", "north", "south", "west"];
    sources[1..].iter().for_each(|code| trade.shop.add_source(code));
    for (number, sku) in [ODD_SKU, "A,B", "C", "D"].into_iter().enumerate() {
        trade.add_product(sku, &format!("Lamp {number}"));
        let items = sources.map(|code| json!({"sku": sku, "source_code": code, "quantity": 1, "status": 1}));
        trade.shop.admin("POST", "all/V1/inventory/source-items", json!({"sourceItems": items}));
        let customer =
            json!({"email": format!("c{number}@example.com"), "firstname": "A", "lastname": "B", "website_id": 1});
        trade.shop.admin("POST", "all/V1/customers", json!({"customer": customer}));
        trade.order(json!({}));
    }
    trade.call(&["run", "--all"]).exits(0);
    assert_eq!(entities.map(|entity| trade.rows(entity).len()), [4, 2, 1, 4, 20, 4]);

    for sku in [ODD_SKU, "A,B", "C"] {
        trade.add_product(sku, &format!("New {sku}"));
    }
    trade.shop.admin("DELETE", "all/V1/products/D", Value::Null);
    trade.call(&["run", "products", "--key", ODD_SKU, "--key", "A,B", "--key", "D"]).exits(0);
    assert_eq!(texts(&trade.rows("products"), "name"), ["New A,B", "Lamp 2", &format!("New {ODD_SKU}")]);
    trade.call(&["run", "stock", "--key", "D|east", "--key", "C|east"]).exits(0);
    assert_eq!(trade.rows("stock").len(), 19);
    for (entity, key, count) in
        [("categories", "2", 2), ("attribute_sets", "4", 1), ("customers", "3", 4), ("orders", "3", 4)]
    {
        trade.call(&["run", entity, "--key", key]).exits(0);
        assert_eq!(trade.rows(entity).len(), count, "{entity}");
    }
    trade.assert_no_breach();
}

#[test]
fn orders_are_followed_by_their_timestamps_and_an_edit_during_a_read_hides_none() {
    let trade = Trade::new(&source("orders", "paging: {size: 3}"));
    let now = trade.shop.clock().now();
    let ago = |minutes| (now - Duration::from_mins(minutes)).strftime("%F %T").to_string();
    (0..8).for_each(|_| _ = trade.order(json!({"updated_at": ago(600)})));
    trade.order(json!({"updated_at": ago(60)}));
    // The first read trusts only the timestamps of its first page.
    (0..2).for_each(|_| _ = trade.call(&["run", "orders"]).exits(0));

    let late = trade.order(json!({"updated_at": ago(62)}));
    (2..=6).for_each(|id| trade.shop.change_order(id, json!({"status": "processing"})));
    trade.shop.take_log();
    let second_page = trade.shop.when(|_| true).nth(2).then(Fault::Hang);
    let running = trade.spawn_until(&["run", "orders"], &second_page);
    trade.shop.change_order(2, json!({"status": "complete"}));
    second_page.release();
    running.wait().exits(0);
    let log = trade.shop.take_log();
    assert_eq!(rows_served(&log), 7);
    assert!(log.iter().all(|exchange| exchange.request.param("searchCriteria[currentPage]") == Some("1")));
    assert_eq!(trade.rows("orders")[9]["entity_id"], late);

    trade.call(&["run", "orders"]).exits(0);
    assert_eq!(trade.rows("orders"), trade.shop.orders());
    trade.assert_no_breach();
}

#[test]
fn filter_and_fields_narrow_what_is_read() {
    let filter =
        "status in (pending, 'on hold') AND (store_id>=2 or customer_email like 'o''b=%') and customer_id null";
    let trade = Trade::new(&source("orders", &format!("fields: [status, 'items[sku,price]'], filter: \"{filter}\"")));
    trade.sync("orders");
    assert_eq!(trade.rows("orders").len(), 0);

    trade.order(json!({"store_id": 2}));
    trade.order(json!({"store_id": 2, "status": "canceled"}));
    trade.order(json!({"customer_email": "o'b=1@example.com", "status": "on hold"}));
    trade.order(json!({}));
    trade.sync("orders");
    let rows = trade.rows("orders");
    assert_eq!(texts(&rows, "entity_id"), ["1", "3"]);
    assert_eq!(rows[0]["items"].to_string(), r#"[{"sku":"A","price":12.5000}]"#);
    assert!(rows[0].get("grand_total").is_none() && rows[0].get("updated_at").is_some());
}

#[test]
fn a_configurables_child_line_is_left_out_as_the_manual_says() {
    let target = erpsync_sandbox::Shop::start().unwrap();
    let delivered = target.with_client_ids("orders");
    let trade = Trade::new(&source("orders", ""));
    let routes = source("orders", "")
        + "    map:
      lines:
        $each: ${items}
        $as: line
        $where: ${line.parent_item.product_type != 'configurable'}
        $map: ${line.product_type}
      city: ${extension_attributes.shipping_assignments[0].shipping.address.city}
    target: {connection: desk, upsert: 'PUT /orders/${id}'}
";
    let desk = format!("connections:\n  desk: {{type: rest, url: '{}/api'}}\n", target.url());
    trade.activate(&trade.config(super::OAUTH, &routes).replace("connections:\n", &desk));
    let lines = json!([{"sku": "A", "price": 5, "product_type": "configurable"}, {"sku": "B", "price": 1}]);
    trade.shop.place_order(json!({"items": lines}));
    trade.sync("orders");
    assert_has(&delivered.records()["1"], json!({"lines": ["configurable", "simple"], "city": "Utrecht"}));
}

#[test]
fn a_reply_that_is_no_whole_page_deletes_nothing() {
    let trade = Trade::new(&source("orders", "max_deletes: 100%, paging: {size: 1}"));
    trade.order(json!({}));
    trade.sync("orders");
    for (body, words) in [
        ("<html>Maintenance</html>", "not JSON"),
        (r#"{"items": []}"#, "no `total_count`"),
        (r#"{"items": null, "total_count": 1}"#, "counts 1 rows"),
        (r#"{"items": [{"entity_id": 1}], "total_count": 2}"#, "do not ascend"),
    ] {
        trade.shop.when(|_| true).then(Fault::reply(200, &[], body));
        trade.call(&["run", "orders", "--type", "full", "--json"]).exits(1).prints(&[words]);
        assert_eq!(trade.rows("orders"), trade.shop.orders());
        trade.shop.clear_faults();
    }
}
