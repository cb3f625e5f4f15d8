//! An approval covers the rows that were shown.

use serde_json::{Value, json};

use super::{BY_COUNTRY, BrakeScene, PRICED, ROWS, items, sorted};
use crate::support::code;

#[test]
fn allowing_what_is_held_does_not_allow_what_has_gone_wrong_since() {
    let site = BrakeScene::delivered(&[items(PRICED, "")]);
    (0..12).for_each(|number| site.items.delete(code(number)));
    site.assert_holds(site.run_full(), 12);
    site.rewrite(0..12, |_| {});
    (12..24).for_each(|number| site.items.delete(code(number)));
    site.assert_holds(site.run(&["--allow-deletes"]), 12);

    site.drop_field(24..ROWS, "Price");
    site.run(&["--allow-deletes"]).exits(3);
    assert_eq!((site.collections["items"].len(), site.count("items", "price", Value::Null)), (28, 0));
    assert_eq!(site.take_writes().len(), 12);

    site.rewrite(24..ROWS, |row| *row = json!({"Code": row["Code"]}));
    site.assert_holds(site.run(&["--allow-deletes"]).tells(&["`Name`"]), 16);
    site.run(&["--allow-deletes"]).exits(0);
    assert_eq!(site.count("items", "name", Value::Null), 16);
}

#[test]
fn allowing_one_edit_does_not_allow_the_next() {
    let site = BrakeScene::delivered(&[items(PRICED, "")]);
    site.configure(&[items("map: {name: '${Name}', price: '${Size.Cost}'}", "")]);
    site.assert_holds(site.run(&[]), ROWS);
    site.configure(&[items("released: '${!Active}'", "on_unreleased: delete")]);
    site.assert_holds(site.run(&["--allow-deletes"]), ROWS);
}

#[test]
fn allowing_what_a_sender_holds_does_not_allow_new_damage_in_its_receiver() {
    let site = BrakeScene::delivered(&sorted(BY_COUNTRY));
    site.call(&["resume", "dutch"]).exits(0);
    (0..12).for_each(|number| site.items.delete(code(number)));
    site.assert_holds(site.run_full(), 12);
    site.drop_field(12..ROWS, "Price");
    site.run(&["--allow-deletes"]).exits(3);
    assert_eq!((site.collections["dutch"].len(), site.count("dutch", "Price", json!(5))), (28, 28));
    site.run(&["--allow-deletes"]).exits(0);
    assert_eq!(site.count("dutch", "Price", Value::Null), 28);
}

#[test]
fn allowing_what_a_receiver_holds_does_not_allow_new_damage_in_its_sender() {
    let site = BrakeScene::delivered(&sorted(BY_COUNTRY));
    site.call(&["resume", "dutch"]).exits(0);
    site.drop_field(0..12, "Price");
    site.assert_holds(site.run(&[]), 12);
    (12..ROWS).for_each(|number| site.items.delete(code(number)));
    site.run(&["--type", "full", "--allow-deletes"]).exits(3);
    assert_eq!((site.collections["dutch"].len(), site.count("dutch", "Price", Value::Null)), (ROWS, 12));
}
