//! Edits and kills between a look and a write.

use erpsync_sandbox::Fault;
use serde_json::json;

use super::{FINDS, Pair};
use crate::support::assert_has;

/// Edits the shop's customer after erpsync has looked at it, and before its write lands.
fn edit_during_write(pair: &Pair, changes: serde_json::Value) {
    let customers = pair.in_shop.clone();
    let edit = Fault::before(move |_| customers.edit(101, changes.clone()));
    pair.shop.when(|request| request.method != "GET").once().then(edit);
}

#[test]
fn an_etag_saves_an_edit_that_is_made_during_the_write() {
    let pair = Pair::synced(&[]);
    pair.in_shop.with_etags();
    pair.in_erp.edit(1, json!({"Name": "Acme BV"}));
    edit_during_write(&pair, json!({"city": "Lille"}));
    pair.settle();
    pair.assert_both_have(&["Acme BV in Lille"]);

    pair.in_erp.edit(1, json!({"Name": "Acme NV"}));
    edit_during_write(&pair, json!({"name": "Acme Ltd"}));
    pair.runs("to_shop", 3);
    assert_has(&pair.only_entry(), json!({"conflict": [{"field": "name", "source": "Acme NV", "target": "Acme Ltd"}]}));
}

#[test]
fn an_etag_saves_an_edit_that_is_made_during_the_delete() {
    let pair = Pair::synced(&[]);
    pair.in_shop.with_etags();
    pair.in_erp.remove(1);
    edit_during_write(&pair, json!({"city": "Lille"}));
    pair.runs("to_shop", 3);
    assert_eq!(pair.customers()[1], ["Acme in Lille"]);
}

#[test]
fn a_write_whose_worker_was_killed_is_still_an_echo() {
    let pair = Pair::synced(&[]);
    pair.in_erp.edit(1, json!({"City": "Bruges"}));
    let write = pair.shop.when(|request| request.method == "PUT").once().then(Fault::HangAfterApplying);
    pair.spawn_until(&["run", "to_shop"], &write).kill();
    pair.in_erp.edit(1, json!({"City": "Lille"}));
    pair.call(&["run", "to_erp"]);
    assert_eq!(pair.customers(), [["Acme in Lille"], ["Acme in Bruges"]]);
    pair.call(&["run", "--all"]);
    pair.assert_both_have(&["Acme in Lille"]);
}

#[test]
fn a_create_whose_reply_was_lost_does_not_come_back_as_a_new_record() {
    let pair = Pair::empty(&[]);
    pair.in_erp.insert(1, json!({"Name": "Acme", "City": "Ghent"}));
    pair.shop.when(|request| request.method == "POST").once().then(Fault::DropAfterApplying);
    ["to_shop", "to_erp"].iter().for_each(|route| pair.runs(route, 3));
    pair.assert_both_have(&["Acme in Ghent"]);
    pair.call(&["link", "set", "to_shop", "1", "101"]).exits(0);
    assert_eq!(pair.settle(), ["POST /api/customers"]);
}

#[test]
fn a_lost_create_that_find_misses_is_not_repeated_while_a_new_record_resembles_it() {
    let pair = Pair::empty(&FINDS);
    pair.in_erp.insert(1, json!({"Name": "A & B", "City": "Ghent"}));
    pair.in_shop.derive(|it| it["name"] = "A &amp; B".into());
    pair.shop.when(|request| request.method == "POST").once().then(Fault::DropAfterApplying);
    for _ in 0..2 {
        ["to_shop", "to_erp"].iter().for_each(|route| pair.runs(route, 3));
        pair.pass_an_hour();
    }
    pair.call(&["queue", "show", "to_shop", "1"]).prints(&["may be the target's new record `101`"]);
    pair.call(&["link", "set", "to_shop", "1", "101"]).exits(0);
    assert_eq!(pair.settle(), ["POST /api/customers"]);
}

#[test]
fn a_write_is_not_undone_by_the_next_while_the_target_answers_from_a_cache() {
    let pair = Pair::synced(&[]);
    let cached =
        Fault::reply(200, &[("content-type", "application/json")], &pair.in_shop.get(101).unwrap().to_string());
    pair.shop.when(|request| request.method == "GET" && request.path.ends_with("/101")).then(cached);
    for edit in [json!({"City": "Lille"}), json!({"Name": "Acme BV"})] {
        pair.in_erp.edit(1, edit);
        pair.runs("to_shop", 0);
    }
    pair.assert_both_have(&["Acme BV in Lille"]);
}
