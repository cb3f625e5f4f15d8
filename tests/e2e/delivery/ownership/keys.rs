//! Rows that get another key, and records that are addressed by their payload.

use serde_json::json;

use super::methods;
use crate::support::{FIND_CREATE_UPDATE, ODATA, REST, Scene, Setup, assert_has};

const BY_PAYLOAD: &str = "upsert: 'PUT /products/${payload.Name}', delete: 'DELETE /products/${payload.Name}'";

#[test]
fn a_new_source_key_deletes_no_record_whose_sku_stays() {
    let by_sku =
        "id: '${payload.Code}', upsert: 'PUT /products/${id}', delete: 'DELETE /products/${id}', create_only: Slug";
    for target in [by_sku, BY_PAYLOAD, FIND_CREATE_UPDATE] {
        let setup = Setup { target, map: "Code: '${Code}', Name: '${Name}', Slug: '${Code}'", ..REST };
        let scene = Scene::new(setup);
        if target == by_sku {
            scene.products.create_only("Slug");
        }
        scene.load(30);
        scene.take_writes();

        scene.activate(&scene.config(setup).replace("key: Code", "key: Name"));
        scene.run(&[]).exits(3);
        scene.run(&["--allow-deletes"]).exits(0);
        assert_eq!((scene.products.len() + scene.orders.len(), methods(&scene)), (30, vec!["PUT".into()]), "{target}");

        scene.items.delete("A-000");
        scene.run_full().exits(0);
        assert_eq!(scene.products.len() + scene.orders.len(), 29, "{target}");
    }
}

#[test]
fn a_record_stays_while_the_shop_refuses_the_row_that_takes_it_over() {
    let scene = Scene::new(Setup { target: BY_PAYLOAD, ..ODATA });
    scene.items.put(json!({"Code": "old", "Name": "anvil"}));
    scene.sync();
    scene.items.delete("old");
    scene.items.put(json!({"Code": "new", "Name": "anvil"}));
    scene.products.refuse("Not now", |_| true);
    scene.run_full().exits(3);
    assert_eq!(scene.product_field("Code"), json!({"anvil": "old"}));
    scene.call(&["trace", "items", "old"]).exits(0).prints(&["`new`", "take its record over"]);

    scene.items.delete("new");
    scene.items.put(json!({"Code": "other", "Name": "bolt"}));
    scene.products.accept_all();
    scene.run_full().exits(0);
    assert_eq!(scene.product_field("Code"), json!({"bolt": "other"}));
}

#[test]
fn records_that_are_addressed_by_their_payload_move_and_clash_like_others() {
    let scene = Scene::new(Setup { target: BY_PAYLOAD, ..ODATA });
    scene.items.put(json!({"Code": "a", "Name": "anvil"}));
    scene.sync();
    scene.items.edit("a", json!({"Name": "hammer"}));
    scene.sync();
    assert_eq!(scene.product_field("Code"), json!({"hammer": "a"}));

    scene.items.put(json!({"Code": "b", "Name": "hammer"}));
    scene.run(&[]).exits(3);
    assert_has(&scene.list(&["queue", "list"])[0], json!({"key": "b", "status": "id_in_use"}));
    assert_eq!(scene.product_field("Code"), json!({"hammer": "a"}));

    scene.items.edit("a", json!({"Name": "tongs"}));
    scene.sync();
    assert_eq!(scene.product_field("Code"), json!({"hammer": "b", "tongs": "a"}));
}

#[test]
fn a_document_that_is_entered_again_with_other_content_replaces_the_old_one() {
    let target = "find: 'GET /orders?Name=${payload.Name}', create: POST /orders, delete: 'DELETE /orders/${id}'";
    let scene = Scene::new(Setup { target, map: "Name: '${Name}', Total: '${Total}'", ..ODATA });
    scene.items.put(json!({"Code": "a", "Name": "order", "Total": 1}));
    scene.sync();
    scene.items.delete("a");
    scene.items.put(json!({"Code": "b", "Name": "order", "Total": 2}));
    scene.run_full().exits(0);
    assert_eq!(json!(scene.orders.records()), json!({"2": {"id": 2, "Name": "order", "Total": 2}}));
}
