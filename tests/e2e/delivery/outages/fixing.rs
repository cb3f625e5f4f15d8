//! Retrying, skipping or relinking some entries costs the others no attempt, and a refused command changes none.

use serde_json::json;

use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, Setup, code};

const ORDERS: Setup<'static> = Setup { target: FIND_CREATE_UPDATE, ..ODATA };

/// Each of its entries has been refused once.
fn refused(count: usize) -> Scene {
    let scene = Scene::with_items(ORDERS, count);
    scene.orders.refuse("The name is taken", |_| true);
    scene.run(&[]).exits(3);
    scene.take_writes();
    scene
}

#[test]
fn retrying_or_relinking_one_entry_uses_no_attempts_of_the_others() {
    let (scene, key) = (refused(18), code(0));
    let others = scene.list(&["queue", "list"]).split_off(1);
    for _ in 0..5 {
        scene.call(&["queue", "retry", "items", &key]).exits(3);
    }
    scene.call(&["link", "clear", "items", &key]).exits(3);
    assert_eq!(scene.take_writes(), ["POST /api/orders"; 6]);
    assert_eq!(scene.list(&["queue", "list"]).split_off(1), others);
}

#[test]
fn a_retry_or_a_link_changes_nothing_while_either_connection_is_off() {
    let (scene, key) = (refused(2), code(0));
    let before = scene.list(&["queue", "list"]);
    let offs = [
        (Setup { erp: "enabled: false", ..ORDERS }, "`erp` is not enabled"),
        (Setup { shop: "enabled: false", ..ORDERS }, "`shop` is not enabled"),
        (Setup { shop: "active_until: 2001-02-03", ..ORDERS }, "`shop` was active until"),
    ];
    for (setup, why) in offs {
        scene.activate(&scene.config(setup));
        for call in [
            &["queue", "retry", "items", &key][..],
            &["queue", "retry", "--all"],
            &["link", "set", "items", &key, "7"],
            &["link", "clear", "items", &key],
        ] {
            scene.call(call).exits(2).tells(&["route `items`", why, "nothing was changed"]);
            assert_eq!(scene.list(&["queue", "list"]), before, "{call:?}");
        }
    }
    scene.activate(&scene.config(ORDERS));
    scene.orders.accept_all();
    scene.sync();
    assert_eq!(scene.take_writes(), ["POST /api/orders"; 2]);
}

#[test]
fn a_skip_with_one_impossible_key_skips_none() {
    let scene = refused(1);
    let mut keys = Vec::from_iter((0..500).map(code));
    keys.push("z".repeat(600));
    let call = Vec::from_iter(["queue", "skip", "items"].into_iter().chain(keys.iter().map(String::as_str)));
    scene.call(&call).exits(2).tells(&["a key has 1 to 512 bytes"]);
    assert_eq!(scene.list(&["queue", "list"])[0]["status"], json!("failed"));
}
