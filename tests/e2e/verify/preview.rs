//! `plan --connect`.

use serde_json::json;

use super::{MAP, READABLE, found};
use crate::support::{ODATA, Project, Scene, Setup, UPSERT, assert_has, code};

#[test]
fn it_shows_what_going_live_on_a_filled_shop_would_do_and_says_how_to_get_there() {
    let scene = Scene::with_items(ODATA, 3);
    for (sku, name) in [("A-000", "Item 0"), ("A-001", "Theirs"), ("X", "Only theirs")] {
        scene.products.insert(sku, json!({"sku": sku, "name": name}));
    }
    let project = Project::empty();
    project.draft(scene.config(READABLE));
    let plan = || project.call(&["plan", "--connect"]).exits(0);
    plan().prints(&["no rows to compare yet; first run `erpsync activate`", "`erpsync run items --no-deliver`"]);
    project.call(&["activate"]).exits(0);
    plan().prints(&["no rows to compare yet; first run `erpsync run items --no-deliver`"]);
    project.call(&["run", "items", "--no-deliver"]).exits(0);

    plan().prints(&[
        "1 record matches already, 1 would be overwritten, 1 would be new, 1 only in the target.",
        "overwrite A-001 (nl)\n    ~ name: \"Theirs\" → \"Item 1\"",
        "new A-002 (nl)",
        "only in the target: id \"X\" (nl)",
    ]);
    let route = project.json(&["plan", "--connect"])["routes"][0].take();
    assert_has(&route, json!({"route": "items", "on_difference": "overwrite"}));
    assert_has(&route["target"], json!({"matching": 1, "differing": 1, "missing": 1, "extra": 1}));
    assert_eq!(found(&route["target"]), ["differing A-001 name", "missing A-002", "extra X"]);
    assert!(project.json(&["status"])[0]["verified"].is_null(), "a preview is no verification");
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn it_maps_with_the_draft_and_a_route_that_cannot_be_read_stops_no_other() {
    let others = format!(
        "  blind:
    source: {{connection: erp, entity: Items, key: Code}}
    target: {{connection: shop, {}}}
  copy:
    source: {{connection: erp, entity: Items, key: Code}}
",
        UPSERT.replace("products", "spares")
    );
    let scene = Scene::extended(Setup { target: &format!("id: '${{payload.sku}}', {UPSERT}"), ..READABLE }, &others);
    scene.shop.with_client_ids("spares");
    scene.stock(2);
    scene.call(&["run", "--all"]).exits(0);
    scene.products.edit(code(0), json!({"colour": "red"}));
    scene.take_writes();
    let (map, target) = (format!("{MAP}, colour: red"), format!("{}, on_mismatch: repair", READABLE.target));
    scene.draft(scene.config(Setup { map: &map, target: &target, ..READABLE }) + &others);

    let routes = scene.json(&["plan", "--connect"])["routes"].take();
    assert!(routes[0]["target"].is_null() && routes[0]["notes"].to_string().contains("add `read`"), "{routes:#}");
    assert_has(&routes[1], json!({"route": "copy", "target": null, "notes": []}));
    assert_eq!(found(&routes[2]["target"]), ["differing A-001 colour"]);
    assert_eq!(scene.take_writes(), [""; 0]);
}
