//! Products that somebody changes in the shop.

use serde_json::{Value, json};

use super::{ODD_SKU, Trade, attribute, products};
use crate::verify::assert_finds_and_repairs;

#[test]
fn products_are_verified_by_their_options_labels_and_repaired() {
    let trade = Trade::new(&products("custom_attributes: {shade: '${Colour}'}", "on_delete: delete"));
    trade.shop.add_attribute("shade", "select", &["Red", "Blue"]);
    for (code, sku) in [("A", "A"), ("B", "B"), ("C", ODD_SKU)] {
        trade.items.put(json!({"Code": code, "Sku": sku, "Name": format!("Item {code}"), "Colour": "Red"}));
    }
    trade.sync("items");
    trade.shop.admin("PUT", "all/V1/products/A", json!({"product": {"price": 3}}));
    trade.shop.admin("DELETE", "all/V1/products/B", Value::Null);
    trade.add_product("X", "Theirs");
    assert_finds_and_repairs(&trade, &["items"], &["differing A price", "missing B", "extra X"]);
    let [repaired, untouched] = ["B", ODD_SKU].map(|sku| attribute(&trade.product(sku), "shade"));
    assert!(repaired == untouched && !repaired.is_null(), "{repaired}");
    trade.assert_no_breach();
}
