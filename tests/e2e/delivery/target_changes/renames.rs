//! A new route takes over the target of one that was removed.

use serde_json::json;

use super::{CREATE, ORDERS, assert_held, assert_one_order_for_each_item};
use crate::support::{ODATA, Scene, code};

fn rename(scene: &Scene, name: &str) {
    scene.activate(&scene.config(ORDERS).replace("  items:", &format!("  {name}:")));
}

#[test]
fn a_renamed_route_is_held_and_after_keep_goes_on_with_the_links_of_the_old_one() {
    let scene = Scene::delivered(ORDERS, 40);
    scene.activate_as_planned(
        scene.config(ORDERS).replace("  items:", "  sales:"),
        "`erpsync link keep sales --from items`",
    );
    scene.items.delete(code(0));
    scene.items.edit(code(39), json!({"Name": "Anvil"}));
    assert_held(&scene, "sales", "sales --from items");
    scene.call(&["purge", "items"]).exits(2).tells(&["link keep sales"]);
    scene.call(&["link", "keep", "sales", "--from", "itmes"]).exits(2).tells(&["`itmes` is none"]);

    scene.call(&["link", "keep", "sales", "--from", "items"]).exits(0);
    scene.call(&["purge", "items"]).exits(0);
    scene.call(&["run", "sales"]).exits(0);
    assert_eq!(scene.take_writes().len(), 2);
    assert_one_order_for_each_item(&scene);
}

#[test]
fn links_follow_a_route_through_several_names_and_back_before_any_run_asks() {
    let scene = Scene::delivered(ORDERS, 4);
    for (number, name) in ["sales", "orders", "items"].into_iter().enumerate() {
        rename(&scene, name);
        scene.items.delete(code(number));
        scene.items.put(json!({"Code": name}));
        scene.call(&["link", "keep", name]).exits(0);
        scene.call(&["run", name, "--type", if name == "items" { "full" } else { "incremental" }]).exits(0);
        assert_eq!(scene.take_writes().len(), 2, "{name}");
        assert_one_order_for_each_item(&scene);
    }
}

#[test]
fn a_route_that_is_renamed_and_moved_at_once_is_held_and_can_start_afresh() {
    let scene = Scene::delivered(ORDERS, 2);
    scene.activate(&scene.config(ORDERS).replace("  items:", "  sales:").replace("/api'", "/api?version=2'"));
    assert_held(&scene, "sales", "sales --from items");
    scene.call(&["link", "reset", "sales"]).exits(0);
    scene.call(&["run", "sales"]).exits(0);
    assert_eq!(scene.take_writes(), ["POST /api/orders"; 2]);
}

#[test]
fn a_new_route_to_another_collection_is_not_held() {
    let scene = Scene::delivered(ORDERS, 2);
    scene.activate(&scene.config(ODATA).replace("  items:", "  products:"));
    scene.call(&["run", "products"]).exits(0);
    assert_eq!(scene.products.len(), 2);
}

#[test]
fn what_was_pushed_into_the_old_route_is_neither_deleted_nor_made_again() {
    let scene = Scene::new(ORDERS);
    let config = |name: &str| {
        let shop = format!("shop: {{type: rest, url: '{}/api'}}", scene.shop.url());
        let route = format!("{{source: {{push: true, key: Code}}, target: {{connection: shop, {CREATE}}}}}");
        format!("version: 1\nconnections:\n  {shop}\nroutes:\n  {name}: {route}\n")
    };
    let push = |route: &str, record: &str| {
        scene.call_with_input(&["push", route], record).exits(0);
        scene.call(&["run", route, "--type", "full"]).exits(0);
    };
    scene.activate(&config("old"));
    push("old", r#"[{"Code": "A"}, {"Code": "B"}]"#);
    scene.take_writes();

    scene.activate(&config("new"));
    scene.call(&["link", "keep", "new"]).exits(0);
    push("new", r#"{"Code": "B", "Name": "Bolt"}"#);
    assert_eq!(scene.take_writes().len(), 1);
    assert_eq!((scene.orders.len(), scene.orders.find("Name", "Bolt").len()), (2, 1));
}

#[test]
fn links_that_were_taken_over_and_have_no_row_meet_the_brake() {
    for (left, keeps_first) in [(0, true), (2, false)] {
        let scene = Scene::delivered(ORDERS, 14);
        let run = |flags: &[&str]| scene.call(&[&["run", "sales"], flags].concat());
        rename(&scene, "sales");
        (left..14).for_each(|number| scene.items.delete(code(number)));
        if !keeps_first {
            run(&[]).exits(3);
        }
        scene.call(&["link", "keep", "sales"]).exits(0);
        for flags in [&[][..], &["--type", "full"]] {
            run(flags).exits(3).tells(&[&format!("{} of the 14 records", 14 - left), "--allow-deletes"]);
        }
        assert_eq!(scene.json(&["partitions", "sales"])[0]["held_deletes"], 14 - left);
        assert_eq!(scene.take_writes(), [""; 0]);

        if keeps_first {
            scene.stock(13);
            run(&["--type", "full"]).exits(0);
        } else {
            run(&["--allow-deletes"]).exits(0);
        }
        assert_eq!(scene.orders.len(), if keeps_first { 13 } else { 2 });
        assert_one_order_for_each_item(&scene);
    }
}
