//! `max_deletes` guards a table as it does any target.

use serde_json::json;

use super::{READ, Reports};
use crate::support::code;

#[test]
fn lost_values_and_a_mapping_that_gives_null_are_held_and_a_typing_error_loads_nothing() {
    let reports = Reports::new(READ, "");
    let named = |column: &str| reports.database.sql(&format!(r#"SELECT count("{column}") FROM items"#));
    let map = |name: &str| reports.activate(&reports.config(&format!("{READ}, map: {{Name: '${{{name}}}'}}"), ""));
    reports.stock(20);
    reports.sync(&[]);
    (0..20).for_each(|number| reports.items.edit(code(number), json!({"Name": null})));
    reports.run(&[]).exits(3).tells(&["`Name`", "--allow-deletes"]);
    assert_eq!(named("Name"), "20");
    reports.stock(20);
    reports.sync(&["--type", "full"]);

    map("Nmae");
    reports.run(&[]).exits(1).tells(&["did you mean `Name`?"]);
    map("Title");
    reports.run(&[]).exits(3).tells(&["20 records of route `items`"]);
    assert_eq!(named("Name"), "20");
    reports.sync(&["--allow-deletes"]);
    assert_eq!(named("Name"), "0");
}
