//! A source or target that may be another system needs a decision.

mod addresses;
mod keys;
mod renames;
mod secrets;

use std::collections::BTreeSet;

use erpsync_sandbox::Shop;

use crate::support::{ODATA, Scene, Setup};

/// Without a `find`, so that whatever is sent afresh is made twice.
const CREATE: &str = "create: POST /orders, update: 'PUT /orders/${id}', delete: 'DELETE /orders/${id}'";
const ORDERS: Setup<'static> = Setup { target: CREATE, ..ODATA };

/// The same shop under another host name.
fn by_name(config: &str, shop: &Shop) -> String {
    config.replace(shop.url(), &shop.url().replace("127.0.0.1", "localhost"))
}

/// The run, `status` and `plan` all ask for the decision, and the shop hears nothing.
#[track_caller]
fn assert_held(scene: &Scene, route: &str, keep: &str) {
    let advice = ["is held", &format!("`erpsync link keep {keep}`"), &format!("`erpsync link reset {route}`")];
    scene.shop.take_log();
    scene.call(&["run", route, "--type", "full"]).exits(3).tells(&advice);
    scene.call(&["status"]).exits(0).prints(&advice);
    scene.call(&["plan"]).exits(0).prints(&advice);
    assert!(scene.shop.log().is_empty());
}

#[track_caller]
fn assert_one_order_for_each_item(scene: &Scene) {
    let code = |record: &serde_json::Value| record["Code"].to_string();
    let orders = scene.orders.records();
    assert_eq!(
        BTreeSet::from_iter(orders.values().map(code)),
        BTreeSet::from_iter(scene.items.rows().iter().map(code))
    );
    assert_eq!(orders.len(), scene.items.rows().len());
}
