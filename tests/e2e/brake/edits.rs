//! Edits to the configuration.

use serde_json::{Value, json};

use super::{BY_COUNTRY, BrakeScene, PRICED, ROWS, items, row, sorted};
use crate::support::{Serving, assert_has, code, eventually};

const NULL_PRICE: &str = "map: {name: '${Name}', price: '${Size.Cost}'}";

#[test]
fn an_edited_dispatch_rule_is_counted_by_the_plan_and_held_while_the_old_one_goes_on() {
    let site = BrakeScene::delivered(&sorted(BY_COUNTRY));
    site.call(&["resume", "dutch"]).exits(0);
    let plan = site.plan(&sorted(&BY_COUNTRY.replace("NL", "nl")));
    assert_has(&plan["dutch"]["counts"], json!({"delete": ROWS, "unchanged": 0}));
    assert!(plan["items"]["notes"].to_string().contains("will be held"), "{plan}");
    site.assert_holds(site.run(&[]), ROWS);
    site.assert_holds(site.call(&["remap", "items", "--json"]), ROWS);
    assert_eq!(site.list(&["rows", "items", "--held"]).len(), ROWS);

    site.items.edit(code(1), json!({"Name": "Anvil"}));
    site.run(&[]).exits(3);
    assert_eq!(site.take_writes(), ["PUT /api/dutch/A-001"]);
    site.call(&["rollback"]).exits(0);
    site.run(&[]).exits(0);
    assert_eq!((site.take_writes().len(), site.collections["dutch"].len()), (0, ROWS));
}

#[test]
fn a_misspelt_dispatch_rule_moves_nothing_and_does_not_open_the_way_for_the_next_edit() {
    let site = BrakeScene::delivered(&sorted(BY_COUNTRY));
    site.call(&["resume", "dutch"]).exits(0);
    site.configure(&sorted(&BY_COUNTRY.replace("Country", "country")));
    site.run(&[]).exits(3);
    site.call(&["queue", "list"]).exits(0).prints(&["`Country`"]);
    site.configure(&sorted(&BY_COUNTRY.replace("NL", "nl")));
    site.assert_holds(site.run(&[]), ROWS);
}

#[test]
fn an_approved_dispatch_rule_moves_the_records_as_planned() {
    let rules = |country| {
        format!(r#"dispatch: [{{when: '${{Country == "{country}"}}', to: dutch}}, {{otherwise: true, to: others}}]"#)
    };
    let site = BrakeScene::delivered(&sorted(&rules("NL")));
    ["dutch", "others"].into_iter().for_each(|route| drop(site.call(&["resume", route]).exits(0)));
    let plan = site.plan(&sorted(&rules("BE")));
    assert_eq!([&plan["dutch"]["counts"]["delete"], &plan["others"]["counts"]["create"]], [ROWS, ROWS]);
    site.assert_holds(site.run_full(), ROWS);
    site.call(&["remap", "items", "--allow-deletes"]).exits(0);
    assert_eq!((site.collections["dutch"].len(), site.collections["others"].len()), (0, ROWS));
}

#[test]
fn an_edit_that_deletes_moves_or_blanks_is_held_until_it_is_allowed() {
    let released = |country| format!(r#"{PRICED}, released: '${{Country == "{country}"}}'"#);
    let cases = [
        (items(&released("nl"), "on_unreleased: delete"), 0, 0),
        (items(&released("NL"), "id: 'new-${key}'"), ROWS, 0),
        (items(NULL_PRICE, ""), ROWS, ROWS),
    ];
    for (edited, left, nulls) in cases {
        let site = BrakeScene::delivered(&[items(&released("NL"), "on_unreleased: delete")]);
        let plan = site.plan(&[edited]);
        assert!(plan["items"]["notes"].to_string().contains("40 records of route `items`"), "{plan}");
        site.assert_holds(site.call(&["remap", "items", "--json"]), ROWS);
        site.assert_holds(site.run_full(), ROWS);
        site.run(&["--allow-deletes"]).exits(0);
        assert_eq!((site.collections["items"].len(), site.count("items", "price", Value::Null)), (left, nulls));
        assert!(site.take_writes().len() >= ROWS);
    }
}

#[test]
fn an_edit_to_a_payload_that_addresses_the_record_is_a_move() {
    let by_sku = |sku: &str| items(&format!("map: {{sku: '{sku}'}}"), "").replace("${id}", "${payload.sku}");
    let site = BrakeScene::delivered(&[by_sku("${Code}")]);
    assert_has(&site.plan(&[by_sku("new-${Code}")])["items"]["counts"], json!({"create": ROWS, "delete": ROWS}));
    site.assert_holds(site.run_full(), ROWS);
}

#[test]
fn deleting_what_was_kept_is_held() {
    let site = BrakeScene::delivered(&[items("", "on_delete: keep")]);
    (0..20).for_each(|number| site.items.delete(code(number)));
    site.run(&["--type", "full", "--allow-deletes"]).exits(0);
    site.configure(&[items("", "on_delete: delete")]);
    site.assert_holds(site.run_full(), 20);
    site.run(&["--allow-deletes"]).exits(0);
    assert_eq!(site.collections["items"].len(), 20);
}

#[test]
fn a_changed_row_waits_for_a_held_edit_and_follows_when_that_is_fixed() {
    let site = BrakeScene::delivered(&[items(PRICED, "")]);
    site.configure(&[items(NULL_PRICE, "")]);
    site.items.edit(code(1), json!({"Price": 7}));
    site.items.put(row(ROWS));
    site.run(&[]).exits(3);
    assert_eq!(site.take_writes(), ["PUT /api/items/A-040"]);
    assert_has(&site.list(&["queue", "list"])[0], json!({"key": code(1), "status": "held", "attempts": 0}));

    site.configure(&[items(PRICED, "")]);
    site.run(&[]).exits(0);
    assert_eq!(site.count("items", "price", json!(7)), 1);
}

#[test]
fn entries_that_were_queued_before_the_edit_do_not_get_past_the_brake() {
    let site = BrakeScene::delivered(&[items(PRICED, "")]);
    site.rewrite(0..ROWS, |row| row["Name"] = json!("Anvil"));
    site.run(&["--no-deliver"]).exits(0);
    site.configure(&[items(NULL_PRICE, "")]);
    site.call(&["queue", "sync"]).exits(3);
    site.assert_holds(site.run(&[]), ROWS);
    site.run(&["--allow-deletes"]).exits(0);
    assert_eq!(site.count("items", "name", json!("Anvil")), ROWS);
}

#[test]
fn a_run_that_nobody_started_holds_too() {
    let triggered = |map| items(&format!("{map}, triggers: [{{every: 1s, run: full}}]"), "");
    let site = BrakeScene::delivered(&[items(PRICED, "")]);
    site.configure(&[triggered(NULL_PRICE)]);
    site.call(&["resume", "items"]);
    let _serving = Serving::start(&site);
    let is_held = |run: &Value| run["trigger"] == "schedule" && run["state"] == "attention";
    let run = eventually("a scheduled run holds", || site.list(&["runs"]).into_iter().find(is_held));
    assert_has(&run["totals"], json!({"held_deletes": ROWS}));
    assert_eq!(site.count("items", "price", json!(5)), ROWS);
}

#[test]
fn an_edit_that_builds_a_text_or_a_list_from_nothing_is_held() {
    let map = "map: {price: 'EUR ${Price}', lines: {$each: '${Lines}', $map: '${item.Count} pieces'}}";
    let site = BrakeScene::stocked(&[items(map, "")]);
    site.rewrite(0..ROWS, |row| row["Lines"] = json!([{"Count": 1}]));
    site.deliver();
    for (old, new) in [("Price", "Amount"), ("Lines", "Parts"), ("Count", "Quantity")] {
        site.configure(&[items(&map.replace(old, new), "")]);
        site.assert_holds(site.call(&["remap", "items", "--json"]), ROWS);
    }
    site.configure(&[items(&map.replace("${Price}", "${Price} net${Remark}"), "")]);
    site.call(&["remap", "items"]).exits(0);
    assert_eq!(site.count("items", "price", json!("EUR 5 net")), ROWS);
}

/// The route `items`, whose upsert has a body with this field of the payload.
fn with_body(rules: &str, field: &str, of_target: &str) -> String {
    let upsert = format!("{{request: 'PUT /items/${{id}}', body: {{price: '${{payload.{field}}}'}}}}");
    items(rules, of_target).replace("'PUT /items/${id}'", &upsert)
}

#[test]
fn a_body_cannot_read_what_the_map_never_makes() {
    let site = BrakeScene::stocked(&[with_body(PRICED, "status", "on_delete: {set: {status: 2}}")]);
    site.check_file(site.text(&[with_body(PRICED, "Price", "")])).exits(2).tells(&["`payload.Price`", "`price`"]);
}

#[test]
fn without_a_map_a_body_meets_the_spelling_check_and_the_brake() {
    let site = BrakeScene::stocked(&[with_body("", "price", "")]);
    site.run(&[]).exits(3).tells(&["`Price`"]);
    assert_eq!(site.collections["items"].len(), 0);
    site.configure(&[with_body("", "Price", "")]);
    site.deliver();
    site.configure(&[with_body("", "Amount", "")]);
    site.assert_holds(site.call(&["remap", "items", "--json"]), ROWS);
    assert_eq!(site.count("items", "price", json!(5)), ROWS);
}
