//! An `ack` that names no item, of which one too many loses an item.

use std::sync::Arc;

use erpsync_core::connector::{Fault, Queue, RemoteError};
use erpsync_core::store::MemoryStore;
use erpsync_sandbox::{self as sandbox, Erp, QueueStyle, Request};
use serde_json::json;

use super::support::{Setup, assert_fails};

const ONE: &str = "next: GET /next";
const TWO: &str = "next: 'GET /next?max=2', rows: items";

fn orders(style: QueueStyle, next: &str, count: usize) -> (Erp, sandbox::Queue, Setup) {
    let erp = Erp::start().unwrap();
    let orders = erp.queue("nl", "orders", style);
    (1..=count).for_each(|id| orders.push(json!({"id": id})));
    let (url, source) = (format!("{}/nl/rest/queues/orders", erp.url()), format!("key: id, {next}, ack: DELETE /head"));
    (erp, orders, Setup::new("rest", &url, "settle: 60s", &source, ""))
}

fn is_ack(request: &Request) -> bool {
    request.method == "DELETE"
}

/// Returns the items of one answer, which it has acknowledged.
async fn take(queue: &dyn Queue) -> Result<String, RemoteError> {
    let items = queue.next(1).await?;
    queue.acknowledge(&items).await?;
    Ok(items.iter().map(|item| String::from_utf8_lossy(&item.content)).collect())
}

#[tokio::test]
async fn one_ack_for_each_answer_loses_nothing_whether_it_removes_one_item_or_all() {
    let all = [r#"{"id":1}{"id":2}"#, r#"{"id":3}"#, ""];
    let one = [r#"{"id":1}{"id":2}"#, r#"{"id":2}{"id":3}"#, r#"{"id":3}"#];
    for (style, answers) in [(QueueStyle::Batch, all), (QueueStyle::Head, one)] {
        let (_erp, orders, setup) = orders(style, TWO, 3);
        let queue = setup.queue().await;
        for answer in answers {
            assert_eq!(take(&*queue).await.unwrap(), answer);
        }
        assert!(orders.is_empty());
    }
}

#[tokio::test]
async fn a_part_of_an_answer_is_not_acknowledged_and_no_answer_twice() {
    let (_erp, orders, setup) = orders(QueueStyle::Head, TWO, 3);
    let queue = setup.queue().await;
    assert_fails(queue.acknowledge(&queue.next(1).await.unwrap()[..1]).await, Fault::Refused, "whole answer");
    let items = queue.next(1).await.unwrap();
    queue.acknowledge(&items).await.unwrap();
    assert_fails(queue.acknowledge(&items).await, Fault::Refused, "sent once");
    assert_eq!(orders.len(), 2);
}

#[tokio::test]
async fn an_ack_with_an_unclear_outcome_is_not_repeated() {
    for fault in [sandbox::Fault::DropAfterApplying, sandbox::Fault::FailAfterApplying] {
        let (erp, orders, setup) = orders(QueueStyle::Head, ONE, 3);
        erp.when(is_ack).once().then(fault);
        assert_fails(take(&*setup.queue().await).await, Fault::Unclear, "DELETE");
        assert_eq!(orders.len(), 2);
        assert_eq!(take(&*setup.queue().await).await.unwrap(), r#"{"id":2}"#);
    }
}

#[tokio::test]
async fn an_ack_that_may_still_land_holds_back_the_next_until_it_has_settled() {
    for fault in [sandbox::Fault::DropBeforeApplying, sandbox::Fault::status(504)] {
        let (erp, orders, setup) = orders(QueueStyle::Head, ONE, 2);
        erp.when(is_ack).once().then(fault);
        assert_fails(take(&*setup.queue().await).await, Fault::Unclear, "DELETE");
        assert_fails(take(&*setup.queue().await).await, Fault::Unclear, "may still take effect");
        assert_eq!(orders.len(), 2);
        setup.pass(60);
        assert_eq!(take(&*setup.queue().await).await.unwrap(), r#"{"id":1}"#);
        assert_eq!(orders.len(), 1);
    }
}

#[tokio::test]
async fn a_list_that_grew_under_a_late_ack_is_handed_on() {
    let (erp, orders, setup) = orders(QueueStyle::Batch, TWO, 1);
    erp.when(is_ack).once().then(sandbox::Fault::DropBeforeApplying);
    assert_fails(take(&*setup.queue().await).await, Fault::Unclear, "DELETE");
    orders.push(json!({"id": 2}));
    erp.take_log();
    let queue = setup.queue().await;
    let items = queue.next(9).await.unwrap();
    assert_fails(queue.acknowledge(&items).await, Fault::Unclear, "may still take effect");
    assert_eq!((items.len(), erp.log().len()), (2, 1));
}

#[tokio::test]
async fn a_refused_ack_holds_back_nothing() {
    let (erp, orders, setup) = orders(QueueStyle::Head, ONE, 1);
    erp.when(is_ack).once().then(sandbox::Fault::status(409));
    assert_fails(take(&*setup.queue().await).await, Fault::Refused, "409");
    take(&*setup.queue().await).await.unwrap();
    assert!(orders.is_empty());
}

#[tokio::test]
async fn of_two_workers_that_saw_one_head_only_one_acknowledges() {
    let (_erp, orders, setup) = orders(QueueStyle::Head, ONE, 2);
    let store = Arc::new(MemoryStore::default());
    let (slow, quick) = (setup.worker(&store).queue().await, setup.worker(&store).queue().await);
    let items = slow.next(1).await.unwrap();
    take(&*quick).await.unwrap();
    assert_fails(slow.acknowledge(&items).await, Fault::Unreachable, "another worker");
    assert_eq!(orders.len(), 1);
}

#[tokio::test]
async fn a_stale_answer_is_not_acknowledged_again_but_an_identical_item_is() {
    let (erp, orders, setup) = orders(QueueStyle::Head, ONE, 2);
    orders.push(json!({"id": 2}));
    erp.when(|request| !is_ack(request)).nth(2).then(sandbox::Fault::reply(200, &[], r#"{"id":1}"#));
    let queue = setup.queue().await;
    for answer in [r#"{"id":1}"#, r#"{"id":2}"#, r#"{"id":2}"#, ""] {
        assert_eq!(take(&*queue).await.unwrap(), answer);
    }
}

#[tokio::test]
async fn a_body_that_is_not_json_is_an_item_only_if_it_comes_again() {
    let (erp, orders, setup) = orders(QueueStyle::Head, ONE, 3);
    orders.push_raw(r#"{"id": 4, "cut by its sender": "#);
    let queue = setup.queue().await;
    let mishaps = [sandbox::Fault::ShortBody, sandbox::Fault::BrokenTransfer, sandbox::Fault::reply(200, &[], "Busy")];
    for (id, mishap) in (1..).zip(mishaps) {
        erp.when(|_| true).once().then(mishap);
        assert_eq!(take(&*queue).await.unwrap(), json!({"id": id}).to_string());
    }
    erp.when(|_| true).once().then(sandbox::Fault::html());
    assert_fails(take(&*queue).await, Fault::Malformed, "HTML");
    erp.when(|_| true).once().then(sandbox::Fault::ShortBody);
    assert_fails(take(&*queue).await, Fault::Malformed, "cut off");
    assert_eq!(take(&*queue).await.unwrap(), r#"{"id": 4, "cut by its sender": "#);
    assert!(orders.is_empty());
}
