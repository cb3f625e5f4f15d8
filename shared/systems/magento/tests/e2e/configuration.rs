//! What the check refuses.

use super::{OAUTH, Trade, products, route};

#[test]
fn mistakes_are_refused_with_their_fix() {
    let trade = Trade::new(&products("", "on_delete: keep"));
    let target = |keys: &str| route("Items", "sku: '${Code}'", &format!("on_delete: keep, {keys}"));
    let source = |keys: &str| format!("  orders:\n    source: {{connection: shop, entity: orders, {keys}}}\n");
    let alternatives = ["store_id = 1"; 11].join(" or ");
    for (routes, words) in [
        (target("entity: orders"), "`orders` can only be read"),
        (target("entity: products, batch: {size: 5}"), "add `async: true`"),
        (target("entity: stock, batch: {size: 5, deadline: 1m}"), "`deadline` is for the bulk API"),
        (target("entity: stock, store: en"), "takes no `store`"),
        (target("entity: products, store: 'en/V1'"), "no store view's code"),
        (target("entity: products, stores: {all: {name: x}}"), "`all` is no store view"),
        (target("entity: products, stores: {en: x}"), "a store view needs fields"),
        (target("entity: products, stores: {en: {name: '${link(\"nope\", Code)}'}}"), "there is no route `nope`"),
        (target("entity: Goods, match: sku, store: en").replace("shop", "erp"), "only for a magento target"),
        (route("Items", "name: x", "entity: products, on_delete: keep"), "add `sku` to `map`"),
        (products("", "on_delete: keep, match: name"), "only by SKU"),
        (target("entity: products, update: never, stores: {en: {name: x}}"), "only an update finishes"),
        (source("filter: status is new"), "`status` must be followed by"),
        (source("filter: a = 1 and b = 2 or c = 3"), "alternatives need parentheses"),
        (source("filter: \"a = 'x\""), "a quote that is not closed"),
        (source("filter: (a = 1"), "lacks `)` at its end"),
        (source("filter: \"a in ('x,y')\""), "compare these one by one"),
        (source(&format!("filter: {alternatives}")), "at most 10 alternatives"),
        (source("fields: ['items[a, b]']"), "only names and brackets"),
    ] {
        trade.check_file(trade.config(OAUTH, &routes)).exits(2).tells(&[words]);
    }
    trade
        .check_file(trade.config(&format!("{OAUTH}, timezone: Europe/Berlin"), &source("")))
        .exits(2)
        .tells(&["stamps are in UTC"]);
}
