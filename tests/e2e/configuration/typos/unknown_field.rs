//! A field's name that no row has.

use serde_json::{Value, json};

use crate::support::{REST, Scene, Setup, UPSERT, assert_has, code};

fn stocked(setup: Setup<'_>) -> Scene {
    let scene = Scene::new(setup);
    let row = |number| json!({"Code": code(number), "Price": 5, "UnitCost": 3, "Weight": 1, "Line1": "", "Size": {"Width": 2}});
    (0..2).for_each(|number| scene.items.put(row(number)));
    scene
}

#[test]
fn a_misspelt_field_fails_the_entries_before_any_request_and_names_the_right_one() {
    let cases = [
        ("price", "`Price`"),
        ("price ?? 0", "`Price`"),
        ("Pirce * 2", "`Price`"),
        ("unit_cost", "`UnitCost`"),
        ("Size.width", "`Width`"),
    ];
    for (written, meant) in cases {
        let scene = stocked(Setup { map: &format!("price: '${{{written}}}'"), ..REST });
        scene.run(&[]).exits(3);
        let entries = scene.list(&["queue", "list", "--status", "failed"]);
        assert!(entries.len() == 2 && entries[0]["error"].to_string().contains(meant), "{written}: {entries:?}");
        assert_eq!(scene.shop.log().len(), 0);

        scene.activate(&scene.config(Setup { map: "price: '${Price}'", ..REST }));
        scene.sync();
        assert_eq!(scene.products.get(code(1)), Some(json!({"price": 5})));
    }
}

#[test]
fn a_misspelt_condition_deletes_nothing() {
    let setup = Setup { target: &format!("{UPSERT}, on_unreleased: delete"), ..REST };
    let scene = stocked(setup);
    scene.sync();
    scene.activate(&(scene.config(setup) + "    released: ${Pirce != null}\n"));
    assert_has(&scene.json(&["plan"])["routes"][0]["counts"], json!({"fail": 2, "delete": 0}));
    scene.run_full().exits(3).tells(&["`Price`"]);
    assert_eq!(scene.products.len(), 2);
}

#[test]
fn optional_fields_are_null() {
    let map = "rare: '${Prices}', height: '${Height}', line: '${Line2}', note: '${Note}', either: '${price ?? Price}'";
    let scene = stocked(Setup { map, ..REST });
    scene.items.edit(code(0), json!({"Prices": [1]}));
    scene.sync();
    let nulls = json!({"rare": null, "height": null, "line": null, "note": null, "either": 5});
    assert_eq!(scene.products.get(code(1)), Some(nulls));

    scene.items.put(json!({"Code": code(0), "Price": 6}));
    scene.run_full().exits(0);
    assert_eq!(scene.products.get(code(0)).expect("the product")["rare"], Value::Null);
}
