//! Echoes, merges and conflicts.

use erpsync_sandbox::Fault;
use serde_json::json;

use super::{LISTS_ONLY, NOTHING, Pair};
use crate::support::assert_has;

fn quarrel(edits: &[(&str, &str)]) -> Pair {
    let pair = Pair::synced(edits);
    pair.in_erp.edit(1, json!({"Name": "Acme BV"}));
    pair.in_shop.edit(101, json!({"name": "Acme Ltd"}));
    pair
}

#[test]
fn an_echo_does_not_overwrite_a_newer_edit() {
    for edits in [&[][..], &LISTS_ONLY] {
        let pair = Pair::synced(edits);
        pair.in_erp.edit(1, json!({"City": "Bruges"}));
        pair.runs("to_shop", 0);
        pair.in_erp.edit(1, json!({"City": "Lille"}));
        pair.runs("to_erp", 0);
        assert_eq!(pair.customers(), [["Acme in Lille"], ["Acme in Bruges"]]);
        assert_eq!(pair.settle(), ["PUT /api/customers/101"; 2]);
        pair.assert_both_have(&["Acme in Lille"]);
    }
}

#[test]
fn an_edit_that_undoes_a_write_is_no_echo() {
    let pair = Pair::synced(&[]);
    pair.in_erp.edit(1, json!({"City": "Bruges"}));
    pair.runs("to_shop", 0);
    pair.in_shop.edit(101, json!({"city": "Ghent"}));
    assert_eq!(pair.settle(), ["PUT /api/customers/101", "PUT /api/parties/1"]);
    pair.assert_both_have(&["Acme in Ghent"]);
}

#[test]
fn edits_of_different_fields_merge() {
    let pair = Pair::synced(&[]);
    pair.in_erp.edit(1, json!({"Name": "Acme BV"}));
    pair.in_shop.edit(101, json!({"city": "Lille"}));
    assert_eq!(pair.settle(), ["PUT /api/parties/1", "PUT /api/customers/101"]);
    pair.assert_both_have(&["Acme BV in Lille"]);
}

#[test]
fn an_api_that_only_lists_is_searched_before_it_is_written() {
    let pair = Pair::empty(&LISTS_ONLY);
    for system in [&pair.erp, &pair.shop] {
        system
            .when(|request| request.method == "GET" && request.path.matches('/').count() == 3)
            .then(Fault::status(405));
    }
    pair.in_erp.insert(1, json!({"Name": "Acme", "City": "Ghent"}));
    assert_eq!(pair.settle(), ["POST /api/customers"]);
    pair.in_erp.edit(1, json!({"Name": "Acme BV"}));
    pair.in_shop.edit(101, json!({"city": "Lille"}));
    pair.settle();
    pair.assert_both_have(&["Acme BV in Lille"]);
}

#[test]
fn the_same_field_is_a_conflict_until_a_person_chooses() {
    for (route, key, take, name) in [
        ("to_shop", "1", "source", "Acme BV"),
        ("to_shop", "1", "target", "Acme Ltd"),
        ("to_erp", "101", "source", "Acme Ltd"),
        ("to_erp", "101", "target", "Acme BV"),
    ] {
        let pair = quarrel(&[]);
        ["to_shop", "to_erp", "to_shop"].iter().for_each(|route| pair.runs(route, 3));
        let conflict = json!([{"field": "name", "source": "Acme BV", "target": "Acme Ltd"}]);
        assert_has(&pair.list(&["queue", "list", "to_shop"])[0], json!({"status": "conflict", "conflict": conflict}));
        assert_eq!(pair.take_writes(), NOTHING);

        pair.resolve(route, key, take);
        assert_eq!(pair.settle().len(), 1);
        pair.assert_both_have(&[&format!("{name} in Ghent")]);
    }
}

#[test]
fn a_conflict_ends_when_both_sides_agree() {
    let pair = quarrel(&[]);
    ["to_shop", "to_erp"].iter().for_each(|route| pair.runs(route, 3));
    pair.in_shop.edit(101, json!({"name": "Acme BV"}));
    pair.runs("to_erp", 0);
    assert_eq!(pair.settle(), NOTHING);
}

#[test]
fn a_rule_decides_whichever_route_runs_first() {
    for (rule, name) in [("source", "Acme BV"), ("target", "Acme Ltd")] {
        for first in ["to_shop", "to_erp"] {
            let pair = quarrel(&[("  to_erp:", &format!("    conflicts: {rule}\n  to_erp:"))]);
            pair.runs(first, 0);
            assert_eq!(pair.settle().len(), 1);
            pair.assert_both_have(&[&format!("{name} in Ghent")]);
        }
    }
}

#[test]
fn what_a_system_computes_is_sent_but_not_its_normalising() {
    let pair = Pair::empty(&[("city: '${City}'", "city: '${City}', number: '${Number ?? null}'")]);
    pair.in_erp.derive(|party| {
        party["Number"] = format!("C-{}", party["id"]).into();
        party["Name"] = party["Name"].as_str().map(|name| name.trim().replace(" & ", " &amp; ")).into();
    });
    pair.in_shop.insert(101, json!({"name": " Nuts & Bolts", "city": "Ghent"}));
    assert_eq!(pair.settle(), ["POST /api/parties", "PUT /api/customers/101"]);
    assert_has(&pair.in_shop.get(101).unwrap(), json!({"name": " Nuts & Bolts", "number": "C-1"}));
}

#[test]
fn a_text_that_the_target_cuts_is_not_cut_in_the_source() {
    let pair = Pair::synced(&[]);
    pair.in_shop.derive(|it| it["name"] = it["name"].as_str().map(|name| name.get(..8).unwrap_or(name)).into());
    pair.in_erp.edit(1, json!({"Name": "Acme International"}));
    pair.settle();
    pair.in_shop.edit(101, json!({"city": "Lille"}));
    pair.settle();
    assert_eq!(pair.customers(), [["Acme International in Lille"], ["Acme Int in Lille"]]);
}

#[test]
fn stamps_that_both_systems_move_on_each_write_stop_bouncing() {
    let pair = Pair::empty(&[
        ("city: '${City}'", "city: '${City}', erp_version: '${Version ?? null}'"),
        ("City: '${city}'", "City: '${city}', ShopVersion: '${version ?? null}'"),
    ]);
    pair.in_erp.derive(|it| it["Version"] = (it["Version"].as_u64().unwrap_or(0) + 1).into());
    pair.in_shop.derive(|it| it["version"] = (it["version"].as_u64().unwrap_or(0) + 1).into());
    pair.in_erp.insert(1, json!({"Name": "Acme", "City": "Ghent", "Version": 1}));
    pair.settle();
    pair.in_shop.edit(101, json!({"city": "Lille"}));
    pair.settle();
    pair.assert_both_have(&["Acme in Lille"]);
}

#[test]
fn a_choice_does_not_overwrite_a_value_that_the_conflict_did_not_show() {
    let pair = quarrel(&[]);
    pair.runs("to_shop", 3);
    pair.in_shop.edit(101, json!({"name": "Acme plc"}));
    pair.call(&["queue", "resolve", "to_shop", "1", "--take", "source"]).exits(3);
    assert_eq!(pair.only_entry()["conflict"][0]["target"], "Acme plc");
    pair.resolve("to_shop", "1", "source");
    pair.assert_both_have(&["Acme BV in Ghent"]);
}

#[test]
fn a_value_that_the_target_ignores_becomes_a_conflict() {
    let pair = Pair::synced(&[]);
    pair.in_erp.derive(|it| it["City"] = "Ghent".into());
    pair.in_shop.edit(101, json!({"city": "Lille"}));
    ["to_erp", "to_shop"].iter().for_each(|route| pair.runs(route, 0));
    pair.pass_an_hour();
    pair.runs("to_erp", 3);
    let conflict = json!([{"field": "City", "source": "Lille", "target": "Ghent"}]);
    assert_eq!(pair.list(&["queue", "list", "to_erp"])[0]["conflict"], conflict);
    pair.resolve("to_erp", "101", "target");
    assert_eq!(pair.settle(), ["PUT /api/parties/1", "PUT /api/customers/101"]);
    pair.assert_both_have(&["Acme in Ghent"]);
}
