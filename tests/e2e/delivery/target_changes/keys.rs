//! A route that cannot find its records gets another `source.key`.

use serde_json::json;

use super::{CREATE, ORDERS, assert_one_order_for_each_item};
use crate::support::{FIND_CREATE_UPDATE, REST, Scene, Setup, code, item};

const LISTED: Setup<'static> = Setup { target: CREATE, ..REST };

fn rekeyed(config: &str) -> String {
    config.replace("key: Code", "key: [Code, Name]")
}

#[track_caller]
fn assert_refused(scene: &Scene, route: &str) {
    let advice = ["`source.key` has changed", &format!("`erpsync link reset {route} --force`")];
    scene.call(&["run", "items", "--allow-deletes"]).exits(1).tells(&advice);
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn another_key_sends_nothing_and_changing_it_back_loses_nothing() {
    for count in [3, 30] {
        let scene = Scene::delivered(LISTED, count);
        scene.activate(&rekeyed(&scene.config(LISTED)));
        scene.items.delete(code(0));
        scene.items.put(item(count));
        assert_refused(&scene, "items");
        scene.activate(&scene.config(LISTED));
        scene.run_full().exits(0);
        assert_eq!(scene.take_writes().len(), 2);
        assert_one_order_for_each_item(&scene);
    }
}

#[test]
fn both_ways_to_another_key_that_are_advised_double_nothing() {
    for (target, flags) in
        [(FIND_CREATE_UPDATE, &["--allow-deletes"][..]), (CREATE, &["--allow-deletes", "--baseline"])]
    {
        let scene = Scene::delivered(LISTED, 12);
        scene.activate(&rekeyed(&scene.config(Setup { target, ..REST })));
        scene.call(&["link", "reset", "items", "--force"]).exits(0);
        scene.run(flags).exits(0);
        assert!(scene.take_writes().iter().all(|write| write.starts_with("PUT")), "{target}");
        scene.items.put(item(12));
        scene.run_full().exits(0);
        assert_eq!(scene.take_writes(), ["POST /api/orders"]);
        assert_one_order_for_each_item(&scene);
    }
}

#[test]
fn another_key_is_refused_for_the_sake_of_a_route_that_is_dispatched_to() {
    let scene = Scene::new(Setup { target: "", ..REST });
    let config = scene.config(Setup { target: "", ..REST })
        + &format!(
            "    dispatch: [{{otherwise: true, to: sales}}]\n  sales: {{target: {{connection: shop, {CREATE}}}}}\n"
        );
    scene.activate(&config);
    scene.stock(2);
    scene.call(&["run", "--all"]).exits(0);
    assert_eq!(scene.take_writes().len(), 2);
    scene.activate(&rekeyed(&config));
    assert_refused(&scene, "sales");
}

#[test]
fn another_edit_to_the_source_is_not_taken_for_another_key() {
    let scene = Scene::delivered(ORDERS, 3);
    scene.activate(&scene.config(Setup { source: "entity: Items, ignore: [Note]", ..ORDERS }));
    scene.items.delete(code(0));
    scene.items.put(json!({"Code": "new"}));
    scene.sync();
    assert_one_order_for_each_item(&scene);
}
