//! An approval covers the rows that were shown.

use serde_json::{Value, json};

use super::{PRICED, ROWS, Site, items};
use crate::scene::code;

#[test]
fn allowing_what_is_held_does_not_allow_what_has_gone_wrong_since() {
    let site = Site::delivered(&[items(PRICED, "")]);
    (0..12).for_each(|number| site.items.delete(code(number)));
    site.assert_holds(site.run_full(), 12);
    site.rewrite(0..12, |_| {});
    (12..24).for_each(|number| site.items.delete(code(number)));
    site.assert_holds(site.run(&["--allow-deletes"]), 12);

    site.drop_field(24..ROWS, "Price");
    site.run(&["--allow-deletes"]).exits(3);
    assert_eq!((site.bins["items"].len(), site.count("items", "price", Value::Null)), (28, 0));
    assert_eq!(site.take_writes().len(), 12);

    site.rewrite(24..ROWS, |row| *row = json!({"Code": row["Code"]}));
    site.assert_holds(site.run(&["--allow-deletes"]).tells(&["`Name`"]), 16);
    site.run(&["--allow-deletes"]).exits(0);
    assert_eq!(site.count("items", "name", Value::Null), 16);
}

#[test]
fn allowing_one_edit_does_not_allow_the_next() {
    let site = Site::delivered(&[items(PRICED, "")]);
    site.configure(&[items("map: {name: '${Name}', price: '${Size.Cost}'}", "")]);
    site.assert_holds(site.run(&[]), ROWS);
    site.configure(&[items("released: '${!Active}'", "on_unreleased: delete")]);
    site.assert_holds(site.run(&["--allow-deletes"]), ROWS);
}
