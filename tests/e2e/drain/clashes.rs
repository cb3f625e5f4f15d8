//! Drained items that share a key, on their way to a target that is written once.

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use super::{BATCHES, DRAIN, Orders, RECEIPTS, is_ack, order};
use crate::support::assert_has;

/// The order `number`, or with `round` above 0 another one that has its key.
fn order_with_key(number: usize, round: usize) -> Value {
    json!({"id": order(number)["id"], "total": round * 100 + number})
}

/// The totals of the parked items, sorted.
fn parked_totals(orders: &Orders) -> Vec<u64> {
    let total = |entry: &Value| {
        assert_has(entry, json!({"status": "undispatched", "parked": true}));
        let content: Value = entry["content"].as_str().expect("it has its content").parse().expect("JSON");
        assert_eq!(entry["label"], content["id"]);
        content["total"].as_u64().expect("a total")
    };
    let mut totals: Vec<u64> = orders.list(&["queue", "show"]).iter().map(total).collect();
    totals.sort_unstable();
    totals
}

#[test]
fn of_60_items_with_20_keys_40_are_parked_with_their_content() {
    for max_items in ["60", "21"] {
        let orders = Orders::new(BATCHES, 0);
        (0..60).for_each(|item| orders.add(order_with_key(item % 20, item / 20)));
        while orders.waiting() > 0 {
            orders.drain(&["--max-items", max_items]).exits(3);
        }
        let others = Vec::from_iter((100..120).chain(200..220));
        assert_eq!(parked_totals(&orders), others);
        assert!(orders.created.records().values().all(|order| order["total"].as_u64() < Some(20)));

        orders.call(&["queue", "retry", "--all"]).exits(3);
        assert_eq!(parked_totals(&orders), others);
        orders.assert_delivered(20);
    }
}

#[test]
fn an_item_that_comes_again_is_no_clash_and_a_parked_one_is_parked_once() {
    let orders = Orders::new(RECEIPTS, 2);
    orders.add(order(0));
    orders.drain(&[]).exits(0);
    orders.add(order(1));
    orders.drain(&[]).exits(0);
    for _ in 0..2 {
        orders.add(order_with_key(1, 1));
        orders.drain(&[]).exits(3);
    }
    assert_eq!(parked_totals(&orders), [101]);
    orders.assert_delivered(2);
}

#[test]
fn parked_items_are_delivered_once_the_key_tells_them_apart() {
    let orders = Orders::new(BATCHES, 1);
    let config = orders.config("").replace("find: 'GET /orders?number=${payload.number}', ", "");
    orders.activate(&config);
    orders.add(order_with_key(0, 1));
    orders.drain(&[]).exits(3);
    orders.call(&["queue", "show"]).exits(0).prints(&["`source.key` must tell them apart"]);
    orders.activate(&config.replace("key: id", "key: [id, total]"));
    orders.call(&["queue", "retry", "--all"]).exits(0);
    assert_eq!(Vec::from_iter(orders.created.records().values().map(|it| it["total"].clone())), [0, 100]);
}

#[test]
fn items_clash_on_their_way_through_a_dispatch_rule_unless_the_target_takes_updates() {
    let orders = Orders::new(BATCHES, 0);
    let notes = orders.shop.with_client_ids("notes");
    let rules = "    dispatch: [{when: '${id != \"SO-01\"}', to: sales}, {otherwise: true, to: notes}]
  notes: {target: {connection: shop, upsert: 'PUT /notes/${id}'}}
  sales:
    map:";
    orders.activate(&orders.config("").replace("    map:", rules));
    ["sales", "notes"].iter().for_each(|route| drop(orders.call(&["resume", route]).exits(0)));
    (0..4).for_each(|item| orders.add(order_with_key(item % 2, item / 2)));
    orders.drain(&[]).exits(3);
    assert_eq!(parked_totals(&orders), [100]);
    assert_eq!((orders.created.len(), notes.get("SO-01")), (1, Some(order_with_key(1, 1))));
}

#[test]
fn an_item_that_takes_the_place_of_a_refused_one_leaves_that_one_parked() {
    let orders = Orders::new(BATCHES, 1);
    orders.created.refuse("the total is zero", |order| order["total"] == 0);
    orders.drain(&[]).exits(3);
    orders.add(order_with_key(0, 1));
    orders.drain(&[]).exits(3);
    assert_eq!((parked_totals(&orders), orders.created.len()), (vec![0], 1));
}

#[test]
fn a_cancelled_drain_counts_the_items_that_it_took_and_the_next_run_delivers_them() {
    let orders = Orders::new(BATCHES, 9);
    let ack = orders.erp.when(is_ack).nth(2).then(Fault::Hang);
    let running = orders.spawn_until(&DRAIN, &ack);
    orders.call(&["cancel", orders.list(&["runs"])[0]["run"].as_str().unwrap()]).exits(0);
    ack.release();
    let totals = running.wait().exits(1).json()["totals"].take();
    assert_has(&totals, json!({"drained": 9 - orders.waiting(), "inserted": 0, "delivered": 0}));
    orders.drain(&[]).exits(0);
    orders.assert_delivered(9);
}
