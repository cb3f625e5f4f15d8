//! Deletes, alone and against edits.

use serde_json::json;

use super::{NOTHING, Pair};
use crate::support::assert_has;

#[test]
fn a_delete_goes_one_way_only() {
    let pair = Pair::synced(&[]);
    pair.in_shop.remove(101);
    assert_eq!(pair.settle(), ["DELETE /api/parties/1"]);
    pair.assert_both_have(&[]);
}

#[test]
fn an_edit_against_a_delete_is_a_conflict_in_either_order() {
    for (first, key, take, left) in [
        ("to_shop", "1", "source", &[][..]),
        ("to_shop", "1", "target", &["Acme in Lille"]),
        ("to_erp", "101", "source", &["Acme in Lille"]),
        ("to_erp", "101", "target", &[]),
    ] {
        let pair = Pair::synced(&[]);
        pair.in_erp.remove(1);
        pair.in_shop.edit(101, json!({"city": "Lille"}));
        pair.runs(first, 3);
        assert_has(&pair.only_entry(), json!({"key": key, "status": "conflict"}));
        assert_eq!(pair.take_writes(), NOTHING);

        pair.resolve(first, key, take);
        pair.settle();
        pair.assert_both_have(left);
    }
}

#[test]
fn a_record_that_is_only_marked_as_deleted_does_not_come_back() {
    let pair = Pair::synced(&[(", delete: 'DELETE /customers/${id}'", ", on_delete: {set: {active: false}}")]);
    pair.in_erp.remove(1);
    assert_eq!(pair.settle(), ["PUT /api/customers/101"]);
    assert_has(&pair.in_shop.get(101).unwrap(), json!({"name": "Acme", "active": false}));
    assert!(pair.in_erp.is_empty());
}

#[test]
fn an_edit_that_reached_a_soft_deleted_record_is_a_conflict_too() {
    let hidden = [
        ("list: GET /customers, get: 'GET /customers/${key}'", "list: 'GET /customers?state=live'"),
        ("city: '${City}'", "city: '${City}', state: live"),
    ];
    let flagged = [
        ("    map: {Name", "    released: \"${(state ?? 'live') == 'live'}\"\n    map: {Name"),
        ("delete: 'DELETE /parties/${id}'", "delete: 'DELETE /parties/${id}', on_unreleased: delete"),
    ];
    let held = [("list: GET /customers,", "list: 'GET /customers?state=live',"), hidden[1]];
    for edits in [hidden, held, flagged] {
        let pair = Pair::synced(&edits);
        pair.in_shop.edit(101, json!({"state": "trash"}));
        pair.in_erp.edit(1, json!({"City": "Lille"}));
        pair.runs("to_shop", 0);
        pair.call(&["run", "to_erp", "--type", "full"]).exits(3);
        pair.runs("to_erp", 3);
        assert_has(&pair.only_entry(), json!({"conflict": [{"field": "city", "source": null, "target": "Lille"}]}));
        pair.resolve("to_erp", "101", "target");
        assert_eq!(pair.settle(), ["PUT /api/customers/101", "POST /api/customers"]);
        assert_eq!(pair.customers()[0], ["Acme in Lille"]);
    }
}
