//! Pushed records that share a key, on their way to a target that is written once.

use erpsync_sandbox::Collection;
use serde_json::{Value, json};

use super::{PushScene, lines};

/// `more` holds further keys of the route.
fn write_once(more: &str) -> (PushScene, Collection) {
    let scene = PushScene::resumed("key: No");
    let config = scene.config("key: No");
    let (before, _) = config.split_once("upsert").expect("the target upserts");
    scene.activate(&format!("{before}create: POST /sales}}\n    {more}"));
    let sales = scene.shop.with_assigned_ids("sales");
    (scene, sales)
}

fn order(total: u64) -> Value {
    json!({"No": 1, "Total": total})
}

fn totals(sales: &Collection) -> Vec<Value> {
    sales.records().into_values().map(|mut sale| sale["Total"].take()).collect()
}

#[test]
fn a_second_record_with_a_key_is_parked_until_the_first_is_delivered_and_is_then_an_unsent_change() {
    let (scene, sales) = write_once("");
    scene.push(&lines([order(1), order(2), order(1), order(3)]), &[]).exits(3);
    let parked = scene.list(&["queue", "show"]);
    let mut contents: Vec<&str> = parked.iter().filter_map(|entry| entry["content"].as_str()).collect();
    contents.sort_unstable();
    assert_eq!(contents, [order(2).to_string(), order(3).to_string()]);
    assert_eq!((totals(&sales), scene.rows("orders")), (vec![json!(1)], vec![order(1)]));

    scene.call(&["queue", "skip", "--status", "undispatched"]).exits(0);
    scene.push(&lines([order(4)]), &[]).exits(0).prints(&["1 change was not sent"]);
    assert_eq!(totals(&sales), [1]);
}

#[test]
fn a_record_that_was_refused_or_not_released_is_replaced_by_the_next() {
    let (scene, sales) = write_once("released: '${Total > 0}'");
    sales.refuse("too little", |sale| sale["Total"] == 1);
    scene.push(&lines([order(0)]), &[]).exits(0);
    scene.push(&lines([order(1)]), &[]).exits(3);
    scene.push(&lines([order(2)]), &[]).exits(0).tells(&["`1` replaces a record"]);
    assert_eq!(totals(&sales), [2]);
}
