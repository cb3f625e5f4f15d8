//! What the brake leaves alone.

use serde_json::{Value, json};

use super::{BrakeScene, PRICED, ROWS, items, sorted};

#[test]
fn orders_that_all_ship_on_one_day_are_not_held() {
    let site = BrakeScene::delivered(&[items(r#"released: '${Country == "NL"}'"#, "on_unreleased: delete")]);
    site.rewrite(0..ROWS, |row| (row["Country"], row["Price"]) = (json!("shipped"), Value::Null));
    site.run(&[]).exits(0);
    assert_eq!(site.collections["items"].len(), 0);

    let site =
        BrakeScene::delivered(&sorted(r#"dispatch: [{when: '${Active}', to: dutch}, {otherwise: true, to: others}]"#));
    site.rewrite(0..ROWS, |row| (row["Active"], row["Price"]) = (json!(false), Value::Null));
    site.deliver();
    assert_eq!((site.collections["dutch"].len(), site.collections["others"].len()), (0, ROWS));
}

#[test]
fn a_few_nulls_a_field_that_nothing_reads_and_a_new_layout_are_not_held() {
    let site = BrakeScene::delivered(&[items(PRICED, "")]);
    site.drop_field(0..ROWS, "Brand");
    site.drop_field(0..10, "Price");
    site.run(&[]).exits(0);
    assert_eq!(site.count("items", "price", Value::Null), 10);

    site.configure(&[items("map: {title: '${Name}', note: '${Note}'}", "")]);
    site.call(&["remap", "items"]).exits(0).prints(&["40 records delivered"]);
}

#[test]
fn max_deletes_sets_the_share_and_raising_it_ends_a_hold() {
    let site = BrakeScene::delivered(&[items(PRICED, "")]);
    let allowing = |share: &str| items(PRICED, "").replace("rows: data", &format!("rows: data, max_deletes: {share}"));
    site.drop_field(0..20, "Price");
    site.configure(&[allowing("49%")]);
    site.assert_holds(site.run(&[]), 20);
    site.configure(&[allowing("50%")]);
    site.run(&[]).exits(0);
    assert_eq!(site.count("items", "price", Value::Null), 20);
}

#[test]
fn a_field_that_is_cleared_as_orders_ship_is_not_held() {
    let site = BrakeScene::delivered(&[items("map: {status: '${Country}', due: '${Price}'}", "")]);
    site.rewrite(0..20, |row| (row["Country"], row["Price"]) = (json!("shipped"), Value::Null));
    site.run(&[]).exits(0);
    assert_eq!((site.count("items", "status", json!("shipped")), site.count("items", "due", Value::Null)), (20, 20));
}
