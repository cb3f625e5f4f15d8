//! A secret in a `url` changes, and the configuration does not.

use erpsync_sandbox::{Erp, Shop, TimestampStyle};
use serde_json::json;

use super::{ORDERS, assert_held, assert_one_order_for_each_item};
use crate::support::{NOW, ODATA, Scene, assert_has, code, items, stored};

fn port(url: &str) -> &str {
    url.rsplit_once(':').expect("a port").1
}

#[test]
fn a_secret_that_names_another_shop_is_held_and_one_that_is_a_key_is_not() {
    let (scene, other) = (Scene::new(ORDERS), Shop::start().unwrap());
    let orders = other.with_assigned_ids("orders");
    let url = "http://127.0.0.1:${secrets.PORT}/api?code=${secrets.SHOP_KEY}&tenant=${secrets.TENANT}";
    for (name, value) in [("PORT", port(scene.shop.url())), ("SHOP_KEY", "hush-key"), ("TENANT", "hush-north")] {
        scene.set_secret(name, value).exits(0);
    }
    scene.activate(&scene.config(ORDERS).replace(&format!("{}/api", scene.shop.url()), url));
    scene.load(3);
    scene.take_writes();

    scene.set_secret("SHOP_KEY", "hush-rotated").exits(0);
    scene.run_full().exits(0);
    assert_eq!(scene.take_writes(), [""; 0]);

    scene.set_secret("TENANT", "hush-south").exits(0);
    assert_held(&scene, "items", "items");
    for call in [&["run", "items"][..], &["status"], &["plan"], &["link", "keep", "items"]] {
        let ended = scene.call(call);
        assert!(!(ended.stdout + &ended.stderr).contains("hush"), "{call:?}");
    }
    assert!(stored::items(&scene).iter().all(|item| !item.value.to_string().contains("hush")));

    scene.set_secret("PORT", port(other.url())).exits(0);
    assert_has(&scene.json(&["plan"])["routes"][0]["counts"], json!({"create": 3, "unchanged": 0}));
    assert_held(&scene, "items", "items");
    scene.call(&["link", "reset", "items"]).exits(0);
    scene.sync();
    assert_eq!(orders.len(), 3);
}

#[test]
fn a_secret_that_names_another_source_has_all_of_it_read() {
    let (scene, other) = (Scene::new(ODATA), Erp::start().unwrap());
    other.clock().set(NOW);
    let theirs = other.table("nl", items(TimestampStyle::Zoned));
    theirs.put_at(json!({"Code": code(0), "Name": "Older than any position"}), "2020-01-01T00:00:00Z");
    scene.set_secret("PORT", port(scene.erp.url())).exits(0);
    scene.activate(&scene.config(ODATA).replace(scene.erp.url(), "http://127.0.0.1:${secrets.PORT}"));
    scene.load(2);
    scene.catch_up();

    scene.set_secret("PORT", port(other.url())).exits(0);
    scene.call(&["plan"]).exits(0).prints(&["the source changes"]);
    assert_has(&scene.sync(), json!({"actual": "copy", "updated": 1, "deleted": 1}));
    assert_eq!(Vec::from_iter(scene.products.records().into_values()), theirs.rows());
    assert_eq!(scene.sync()["actual"], "incremental");
}

/// The last release stored no addresses.
#[test]
fn links_without_an_address_go_on_and_the_first_change_after_that_is_held() {
    for change in ["secret", "configuration", "name"] {
        let scene = Scene::new(ORDERS);
        let config = scene.config(ORDERS).replace("/api'", "/api?tenant=${secrets.TENANT}'");
        scene.set_secret("TENANT", "north").exits(0);
        scene.activate(&config);
        scene.load(2);
        let removed = stored::open(&scene).execute("DELETE FROM items WHERE collection = 'bindings#items'", []);
        assert_eq!(removed, Ok(1));

        let (route, keep) = if change == "name" { ("sales", "sales --from items") } else { ("items", "items") };
        match change {
            "secret" => _ = scene.set_secret("TENANT", "south").exits(0),
            "configuration" => scene.activate(&config.replace("?tenant", "?shop")),
            _ => scene.activate(&config.replace("  items:", "  sales:")),
        }
        assert_held(&scene, route, keep);
        scene.call(&["link", "keep", route]).exits(0);
        scene.call(&["run", route]).exits(0);
        assert_eq!(scene.take_writes(), [""; 0], "{change}");
        assert_one_order_for_each_item(&scene);
    }
}
