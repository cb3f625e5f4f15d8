//! Credentials and permissions, and what `check --connect` says of them.

use std::time::Duration;

use serde_json::json;

use super::{OAUTH, Trade, products, route};

const BEARER: &str = "auth: {type: bearer, token: '${secrets.TOKEN}'}";

impl Trade {
    #[track_caller]
    fn assert_check_says(&self, words: &[&str]) {
        let shown = self.call(&["check", "--connect"]).exits(1).prints(words).to_string();
        let keys = self.shop.integration();
        assert!(
            [keys.consumer_secret, keys.access_token, keys.access_token_secret].iter().all(|it| !shown.contains(it))
        );
    }
}

#[test]
fn the_check_names_wrong_keys_missing_permissions_and_unknown_views() {
    let items = products("", "on_delete: keep, stores: {en: {name: x}}, batch: {size: 5, async: true}");
    let mut trade = Trade::new(&(items + "  orders:\n    source: {connection: shop, entity: orders}\n"));
    trade.assert_check_says(&["route `items`", "no store view `en`"]);
    trade.shop.add_store_view("en", 1);
    trade.call(&["check", "--connect"]).exits(0);
    trade.assert_no_breach();

    for permission in [
        "Magento_Catalog::products",
        "Magento_Catalog::sets",
        "Magento_Catalog::attributes_attributes",
        "Magento_Backend::store",
        "Magento_Logging::system_magento_logging_bulk_operations",
        "Magento_Sales::actions_view",
    ] {
        trade.shop.deny(&[permission]);
        trade.assert_check_says(&[&format!("lacks the permission {permission}")]);
    }
    trade.project.set_variable("ERPSYNC_SECRET_TOKEN_SECRET", "mistyped");
    trade.assert_check_says(&["check `consumer_secret` and `token_secret`"]);
    trade.shop.revoke_integration();
    trade.assert_check_says(&["that the integration is active"]);
}

#[test]
fn a_bearer_token_works_once_the_shop_allows_it() {
    let routes = products("", "on_delete: keep");
    let trade = Trade::new(&routes);
    trade.activate(&trade.config(BEARER, &routes));
    trade.shop.configure(|options| options.integration_as_bearer = true);
    trade.items.put(json!({"Code": "A", "Name": "Lamp"}));
    trade.sync("items");
    assert_eq!(trade.skus(), ["A"]);

    trade.shop.deny(&["Magento_Catalog::sets"]);
    trade.assert_check_says(&["the token lacks the permission Magento_Catalog::sets"]);
    trade.shop.configure(|options| options.integration_as_bearer = false);
    trade.assert_check_says(&["enable_integration_as_bearer"]);
}

#[test]
fn one_entitys_missing_permission_holds_up_no_other() {
    let categories = route("Others", "name: '${Name}'", "entity: categories, on_delete: keep") + "    priority: 1\n";
    let trade = Trade::new(&(categories + &products("", "on_delete: keep")));
    trade.shop.deny(&["Magento_Catalog::categories"]);
    trade.others.put(json!({"Code": "1", "Name": "Lamps"}));
    trade.items.put(json!({"Code": "A", "Name": "Lamp"}));
    trade.call(&["run", "--all"]).exits(3);
    trade.assert_queue(&[("1", "failed", "lacks the permission Magento_Catalog::categories")]);
    assert_eq!(trade.skus(), ["A"]);
}

#[test]
fn signatures_follow_a_shop_whose_clock_is_behind() {
    let routes = "  products:\n    source: {connection: shop, entity: products}\n";
    let trade = Trade::new(routes);
    trade.shop.clock().set(trade.shop.clock().now() - Duration::from_hours(2));
    trade.add_product("A", "Lamp");
    trade.run("products").exits(0);
    assert_eq!(trade.rows("products").len(), 1);

    trade.write(
        "erpsync.yaml",
        trade.config(OAUTH, routes).replace(trade.shop.url(), &format!("{}/shop", trade.shop.url())),
    );
    trade.assert_check_says(&["`url` is not its root"]);
}

#[test]
fn the_check_tries_the_permission_to_write_stock() {
    let trade = Trade::new(&route("Items", "sku: '${Code}', quantity: 1", "entity: stock, on_delete: keep"));
    trade.call(&["check", "--connect"]).exits(0);
    assert_eq!(trade.shop.source_items().len(), 0);
    trade.shop.deny(&["Magento_InventoryApi::stock_source_item_assign"]);
    trade.assert_check_says(&["route `items`", "lacks the permission Magento_InventoryApi::stock_source_item_assign"]);
}
