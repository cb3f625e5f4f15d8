//! Fields that vanish or turn null, and rows that go missing.

use erpsync_sandbox::{Entity, TimestampStyle, Type};
use serde_json::{Value, json};

use super::{BY_COUNTRY, BrakeScene, NO_WRITES, PRICED, ROWS, items, route, row, sorted, source, target};
use crate::support::{assert_has, code};

#[test]
fn a_mapped_field_that_vanishes_is_held_listed_and_sent_once_it_is_allowed() {
    let site = BrakeScene::delivered(&[items(PRICED, "")]);
    site.drop_field(0..ROWS, "Price");
    site.assert_holds(site.run(&[]).tells(&["`Price`", "40 records of route `items`"]), ROWS);
    site.assert_holds(site.run(&[]), ROWS);
    site.assert_holds(site.run_full(), ROWS);
    site.assert_holds(site.call(&["remap", "items", "--json"]), ROWS);
    assert_eq!(site.list(&["rows", "items", "--held"]).len(), ROWS);
    assert_has(&site.json(&["status"])[0], json!({"held_deletes": ROWS}));
    site.call(&["trace", "items", &code(3)]).exits(0).prints(&["held"]);
    site.call(&["plan"]).exits(0).prints(&["40 rows have lost values, in `Price`"]);

    let totals = site.run(&["--allow-deletes"]).exits(0).json()["totals"].take();
    assert_has(&totals, json!({"updated": ROWS, "held_deletes": 0}));
    assert_eq!(site.count("items", "price", Value::Null), ROWS);
    site.rewrite(0..1, |row| *row = json!({"Code": code(0), "Name": "Renamed"}));
    site.run(&[]).exits(0);
}

#[test]
fn other_changes_flow_and_the_hold_ends_when_the_source_is_fixed() {
    let site = BrakeScene::delivered(&[items(PRICED, "")]);
    site.rewrite(0..30, |row| row["Price"] = Value::Null);
    site.items.edit(code(35), json!({"Name": "Anvil"}));
    assert_has(&site.run(&[]).exits(3).json()["totals"], json!({"updated": 1, "held_deletes": 30}));
    assert_eq!(site.take_writes(), ["PUT /api/items/A-035"]);

    site.rewrite(0..1, |row| row["Price"] = json!(6));
    site.items.put(row(ROWS));
    let totals = site.run(&[]).exits(3).json()["totals"].take();
    assert_has(&totals, json!({"inserted": 1, "updated": 1, "held_deletes": 29}));
    assert_eq!(site.take_writes(), ["PUT /api/items/A-000", "PUT /api/items/A-040"]);

    site.rewrite(1..30, |_| {});
    site.run(&[]).exits(0);
    assert_eq!((site.take_writes().len(), site.rows("items")), (0, site.items.rows()));
}

#[test]
fn a_field_that_was_renamed_is_held_until_the_mapping_follows() {
    let site = BrakeScene::delivered(&[items(PRICED, "")]);
    site.rewrite(0..ROWS, |row| *row = json!({"Code": row["Code"], "Name": row["Name"], "Amount": 6}));
    site.assert_holds(site.run(&[]), ROWS);
    site.configure(&[items("map: {name: '${Name}', price: '${Amount}'}", "")]);
    site.call(&["remap", "items"]).exits(0);
    assert_eq!(site.count("items", "price", json!(6)), ROWS);
}

#[test]
fn a_loss_is_held_whatever_reads_the_field() {
    let cases = [
        ("Active", "released: '${Active}'", "on_unreleased: delete"),
        ("Active", "released: '${Active}', map: {name: '${Name}'}", "on_unreleased: {set: {status: 2}}"),
        ("Price", "map: {price: '${Price ?? 0}'}", ""),
        ("Price", "", ""),
        ("Prefix", "map: {sku: '${Prefix}-${Code}'}", "id: '${payload.sku}'"),
    ];
    for (field, rules, of_target) in cases {
        let site = BrakeScene::delivered(&[items(rules, of_target)]);
        site.drop_field(0..ROWS, field);
        site.assert_holds(site.run_full().tells(&[field]), ROWS);
    }
}

#[test]
fn a_null_in_the_upsert_id_leaves_the_records_in_a_shop_that_would_refuse_the_new_ids() {
    let site = BrakeScene::delivered(&[items("map: {sku: '${Prefix}-${Code}'}", "id: '${payload.sku}'")]);
    site.collections["items"]
        .refuse("No such SKU", |record| record["sku"].as_str().is_some_and(|sku| sku.starts_with('-')));
    site.rewrite(0..ROWS, |row| row["Prefix"] = Value::Null);
    site.assert_holds(site.run(&[]), ROWS);
    assert_eq!(site.collections["items"].len(), ROWS);
}

#[test]
fn a_field_inside_an_object_counts() {
    let site = BrakeScene::delivered(&[items("map: {width: '${Size.Width}'}", "")]);
    site.rewrite(0..ROWS, |row| row["Size"] = json!({"Height": 1}));
    site.assert_holds(site.run(&[]).tells(&["`Size`"]), ROWS);
}

#[test]
fn skipped_rows_are_not_let_out_by_a_field_that_vanishes() {
    let site = BrakeScene::delivered(&[items("skip: '${Active}'", "")]);
    site.drop_field(0..ROWS, "Active");
    site.assert_holds(site.run(&[]), ROWS);
}

#[test]
fn the_share_is_of_the_records_that_the_target_has() {
    let site = BrakeScene::stocked(&[items("released: '${Active}'", "on_unreleased: delete")]);
    site.rewrite(12..100, |row| row["Active"] = json!(false));
    site.deliver();
    site.drop_field(0..12, "Active");
    site.assert_holds(site.run(&[]), 12);

    (0..12).for_each(|number| site.items.delete(code(number)));
    site.assert_holds(site.run_full().tells(&["12 rows are missing"]), 12);
    assert_has(&site.run(&["--allow-deletes"]).exits(0).json()["totals"], json!({"deleted": 12}));
    assert_eq!((site.collections["items"].len(), site.rows("items").len()), (0, 88));
}

#[test]
fn the_field_of_a_dispatch_rule_vanishes() {
    let site = BrakeScene::delivered(&sorted(BY_COUNTRY));
    site.call(&["resume", "dutch"]).exits(0);
    site.drop_field(0..ROWS, "Country");
    site.assert_holds(site.run(&[]).tells(&["route `dutch`"]), ROWS);
    site.rewrite(0..ROWS, |_| {});
    site.run(&[]).exits(0);
    assert_eq!(site.collections["dutch"].len(), ROWS);
}

#[test]
fn a_route_that_is_dispatched_to_holds_its_own_losses_and_the_senders_run_tells_of_them() {
    let site = BrakeScene::delivered(&sorted(BY_COUNTRY));
    site.call(&["resume", "dutch"]).exits(0);
    site.drop_field(0..ROWS, "Price");
    site.assert_holds(site.run(&[]), ROWS);
    site.assert_holds(site.run(&[]), ROWS);
    site.run(&["--allow-deletes"]).exits(0);
    assert_eq!(site.count("dutch", "Price", Value::Null), ROWS);
}

#[test]
fn one_looked_up_row_is_held_for_the_records_that_use_it() {
    let map = r#"map: {brand: '${lookup("brands", Brand).Name}'}"#;
    let site = BrakeScene::stocked(&[route("brands", &[&source("Brands")]), items(map, "")]);
    let entity = Entity::new("Brands").key("Code", Type::String).timestamp("ModifiedAt", TimestampStyle::Zoned);
    let brands = site.erp.table("nl", entity);
    ["acme", "unused"].into_iter().for_each(|code| brands.put(json!({"Code": code, "Name": "Acme"})));
    site.deliver();
    let run = |flags: &[&str]| site.call(&[&["run", "--all", "--json"], flags].concat());

    ["acme", "unused"].into_iter().for_each(|code| brands.put(json!({"Code": code})));
    site.assert_holds(run(&[]).tells(&["40 records of route `items`"]), 1);
    brands.delete("acme");
    site.assert_holds(run(&["--type", "full"]), 1);
    brands.put(json!({"Code": "acme", "Name": "Acme Ltd"}));
    run(&[]).exits(0);
    assert_eq!(site.count("items", "brand", json!("Acme Ltd")), ROWS);
}

#[test]
fn pushed_records_that_lose_a_field_are_kept_until_they_are_allowed() {
    let site =
        BrakeScene::stocked(&[route("items", &["source: {push: true, key: Code}", &target("items", ""), PRICED])]);
    let push = |price: Value| {
        let lines = (0..ROWS).map(|number| json!({"Code": code(number), "Name": "Anvil", "Price": price}).to_string());
        site.call_with_input(&["push", "items"], &Vec::from_iter(lines).join("\n")).exits(0);
    };
    push(json!(5));
    site.deliver();
    push(Value::Null);
    site.assert_holds(site.run(&[]), ROWS);
    assert_eq!(site.take_writes(), NO_WRITES);
    site.run(&["--allow-deletes"]).exits(0);
    assert_eq!(site.count("items", "price", Value::Null), ROWS);
}

#[test]
fn a_field_that_the_items_of_a_list_lose_counts_whatever_the_length() {
    let site = BrakeScene::stocked(&[items("map: {counts: {$each: '${Lines}', $map: '${item.Count}'}}", "")]);
    let set_lines = |lines: Value| site.rewrite(0..20, |row| row["Lines"] = lines.clone());
    set_lines(json!([{"Sku": "a", "Count": 1}, {"Sku": "b", "Count": 2}]));
    site.deliver();
    for (item, length) in [(json!({"Sku": "a"}), 3), (json!({"Sku": "a"}), 1), (json!({"Sku": "a", "Count": null}), 1)]
    {
        set_lines(vec![item; length].into());
        site.assert_holds(site.run(&[]), 20);
    }
    set_lines(json!([{"Sku": "a", "Count": 7}]));
    site.run(&[]).exits(0);
    assert_eq!(site.count("items", "counts", json!([7])), 20);
}

#[test]
fn a_change_that_is_not_sent_does_not_excuse_a_null() {
    let site = BrakeScene::delivered(&[items("map: {price: '${Price}'}", "")]);
    site.rewrite(0..20, |row| (row["Name"], row["Price"]) = (json!("Anvil"), Value::Null));
    site.assert_holds(site.run(&[]), 20);
}

#[test]
fn other_changes_do_not_excuse_a_null_in_every_row_a_vanished_field_or_a_move() {
    let site =
        BrakeScene::delivered(&[items("map: {sku: '${Prefix}-${Code}', price: '${Price}'}", "id: '${payload.sku}'")]);
    site.rewrite(0..ROWS, |row| (row["Name"], row["Price"]) = (json!("Anvil"), Value::Null));
    site.assert_holds(site.run(&[]), ROWS);
    site.rewrite(0..ROWS, |_| {});
    site.rewrite(0..20, |row| *row = json!({"Code": row["Code"], "Name": "Anvil", "Prefix": "P"}));
    site.assert_holds(site.run_full(), 20);
    site.rewrite(0..20, |row| (row["Name"], row["Prefix"]) = (json!("Anvil"), Value::Null));
    site.assert_holds(site.run_full(), 20);
}
