use std::time::Duration;

use erpsync_sandbox::{Queue, QueueStyle};

use super::*;

fn three_orders(style: QueueStyle) -> (Erp, Queue, String) {
    let erp = Erp::start().unwrap();
    let queue = erp.queue("nl", "orders", style);
    (1..=3).for_each(|id| queue.push(json!({"id": id})));
    let url = format!("{}/nl/rest/queues/orders", erp.url());
    (erp, queue, url)
}

async fn delete(url: String) -> u16 {
    reqwest::Client::new().delete(url).send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn the_head_repeats_until_it_is_removed() {
    let (_erp, queue, url) = three_orders(QueueStyle::Head);
    queue.push_raw(b"\xff no JSON");
    queue.ignore_removals(true);
    assert_eq!(delete(format!("{url}/head")).await, 204);
    queue.ignore_removals(false);
    for _ in 0..2 {
        assert_eq!(get(format!("{url}/next")).await.1, json!({"id": 1}));
    }
    assert_eq!([delete(format!("{url}/items/2")).await, delete(format!("{url}/items/2")).await], [204, 404]);
    assert_eq!(get(format!("{url}/next?max=9")).await.1["items"], json!([{"id": 1}, {"id": 3}, "\u{fffd} no JSON"]));
    assert_eq!([delete(format!("{url}/head")).await, delete(format!("{url}/head")).await], [204, 204]);
    assert_eq!(reqwest::get(format!("{url}/next")).await.unwrap().bytes().await.unwrap(), &b"\xff no JSON"[..]);
    assert_eq!([delete(format!("{url}/head")).await, delete(format!("{url}/head")).await], [204, 404]);
    assert_eq!(reqwest::get(format!("{url}/next")).await.unwrap().status(), 204);
}

#[tokio::test]
async fn a_batch_is_removed_as_it_was_handed_out() {
    let (_erp, queue, url) = three_orders(QueueStyle::Batch);
    get(format!("{url}/next?max=2")).await;
    assert_eq!([delete(format!("{url}/head")).await, delete(format!("{url}/head")).await], [204, 404]);
    assert_eq!(queue.len(), 1);
}

#[tokio::test]
async fn a_leased_item_is_hidden_for_a_while_and_comes_back_with_another_receipt() {
    let (erp, queue, url) = three_orders(QueueStyle::Leased(Duration::from_secs(30)));
    let first = get(format!("{url}/next")).await.1;
    assert_eq!(get(format!("{url}/next")).await.1["id"], 2);
    erp.clock().advance(Duration::from_secs(30));
    let again = get(format!("{url}/next")).await.1;
    assert_eq!((&first["id"], &again["id"]), (&json!(1), &json!(1)));
    for (item, status) in [(first, 410), (again, 204)] {
        let receipt = item["receipt"].as_str().unwrap().replace('/', "%2F");
        assert_eq!(delete(format!("{url}/receipts/{receipt}")).await, status);
    }
    assert_eq!(queue.len(), 2);
}
