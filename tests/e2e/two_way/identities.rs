//! Each record has one counterpart, whichever route made it.

use serde_json::json;

use super::{FINDS, NOTHING, Pair};
use crate::support::assert_has;

#[test]
fn what_one_route_created_is_not_created_again_by_the_other() {
    let pair = Pair::empty(&[]);
    for number in 1..=20 {
        pair.in_erp.insert(number, json!({"Name": format!("Party {number}"), "City": "Ghent"}));
        pair.in_shop.insert(100 + number, json!({"name": format!("Buyer {number}"), "city": "Lille"}));
    }
    pair.call(&["run", "--all"]).exits(0);
    let writes = pair.settle();
    assert!(writes.len() == 40 && writes.iter().all(|write| write.starts_with("POST")), "{writes:?}");
    let [in_erp, in_shop] = pair.customers();
    assert_eq!((in_erp.len(), in_erp), (40, in_shop));
}

#[test]
fn records_that_both_sides_had_before_meet_by_find() {
    let pair = Pair::empty(&FINDS);
    for (number, name, city) in [(1, "Acme", "Ghent"), (2, "Bolt", "Lille")] {
        pair.in_erp.insert(number, json!({"Name": name, "City": "Ghent"}));
        pair.in_shop.insert(100 + number, json!({"name": name, "city": city}));
    }
    pair.call(&["run", "--all"]).exits(3);
    assert_eq!(pair.take_writes(), NOTHING);
    let conflict = json!([{"field": "city", "source": "Ghent", "target": "Lille"}]);
    assert_has(&pair.list(&["queue", "list", "to_shop"])[0], json!({"key": "2", "conflict": conflict}));
    pair.resolve("to_shop", "2", "source");
    assert_eq!(pair.settle(), ["PUT /api/customers/102"]);
}

#[test]
fn routes_that_ran_unpaired_go_on_from_their_links() {
    let pair = Pair::empty(&[FINDS[0], FINDS[1], ("  to_erp:", "    pair: none\n  to_erp:")]);
    pair.in_erp.insert(1, json!({"Name": "Acme", "City": "Ghent"}));
    ["to_shop", "to_erp"].iter().for_each(|route| pair.runs(route, 0));
    pair.configure(&FINDS);
    pair.take_writes();
    pair.in_erp.edit(1, json!({"Name": "Acme BV"}));
    pair.in_shop.edit(101, json!({"city": "Lille"}));
    assert_eq!(pair.settle(), ["PUT /api/parties/1", "PUT /api/customers/101"]);
    pair.assert_both_have(&["Acme BV in Lille"]);
}

#[test]
fn a_record_whose_key_is_a_synced_field_can_be_renamed() {
    let pair = Pair::synced(&[(
        "key: id, list: GET /customers, get: 'GET /customers/${key}'",
        "key: name, list: GET /customers",
    )]);
    pair.in_erp.edit(1, json!({"Name": "Acme BV"}));
    assert_eq!(pair.settle(), ["PUT /api/customers/101"]);
    pair.in_shop.edit(101, json!({"city": "Lille"}));
    assert_eq!(pair.settle(), ["PUT /api/parties/1"]);
    pair.assert_both_have(&["Acme BV in Lille"]);
}

#[test]
fn an_order_that_is_written_once_gets_its_number_back() {
    let pair = Pair::empty(&[
        ("map: {name: '${Name}', city: '${City}'}", "map: {number: '${Number}'}"),
        (", update: 'PUT /parties/${id}', delete: 'DELETE /parties/${id}'", ""),
    ]);
    pair.in_erp.derive(|order| order["Number"] = format!("SO-{}", order["id"]).into());
    pair.in_shop.insert(101, json!({"name": "Acme", "city": "Ghent"}));
    assert_eq!(pair.settle(), ["POST /api/parties", "PUT /api/customers/101"]);
    assert_eq!(pair.in_shop.get(101), Some(json!({"name": "Acme", "city": "Ghent", "id": 101, "number": "SO-1"})));
}
