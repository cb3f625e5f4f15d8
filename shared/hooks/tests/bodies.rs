use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Body;
use erpsync_core::events::EVENT_BYTES;
use erpsync_core::events::EventOperation::{Changed, Created, Deleted};
use erpsync_hooks::{MAX_BODY_BYTES, MAX_EVENTS};
use futures::StreamExt;
use serde_json::json;

use super::site::{EVENT, Site, TOKEN};

const READS_DATA: &str = r#"when: "${event.data.ok}""#;

async fn stored(site: &Site, body: &'static str) -> String {
    assert_eq!(site.send(body).await.0, 202, "{body}");
    let events = site.take_events().await.into_iter();
    let line = events.map(|e| format!("{} {} {:?} {} {}", e.entity, e.key, e.operation, json!(e.partition), e.data));
    line.collect::<Vec<_>>().join("; ")
}

#[tokio::test]
async fn keys_and_partitions_stay_digit_for_digit() {
    let site = Site::with_token("", "").await;
    let body = "\u{feff}[{\"entity\": \"A\", \"key\": 12345678901234567890123.10, \"partition\": 7, \"data\": 1},
        {\"entity\": \"B\", \"key\": [\"007\", 2], \"operation\": \"deleted\", \"partition\": null}]";
    let expected = r#"A 12345678901234567890123.10 Changed "7" null; B ["007",2] Deleted null null"#;
    assert_eq!(stored(&site, body).await, expected);
    assert_eq!(site.send("[]").await, (202, r#"{"events":0}"#.into()));
}

#[tokio::test]
async fn the_query_gives_the_partition_of_events_that_name_none() {
    let site = Site::with_token("", "").await;
    let body = r#"[{"entity": "A", "key": 1, "partition": "be"}, {"entity": "A", "key": 2}]"#;
    let headers = [("content-type", "application/x-www-form-urlencoded")];
    let answer = site.post(&format!("/hooks/erp?partition=n%20l&token={TOKEN}"), &headers, body).await;
    assert_eq!(answer, (202, r#"{"events":2}"#.into()));
    let partitions: Vec<_> = site.take_events().await.into_iter().map(|event| event.partition.unwrap()).collect();
    assert_eq!(partitions, ["be", "n l"]);
}

#[tokio::test]
async fn operations_are_taken_by_meaning() {
    let site = Site::with_token("", "").await;
    for (meaning, words) in [
        (Created, json!(["create", "CREATED", "insert", "orders/create", "ItemAdded"])),
        (Changed, json!(["product.updated", "new_order.updated", "address", "undeleted", "", null, 3, {}])),
        (Deleted, json!(["removed", "DELETE", "item_deleted", "item.deleted.v1", "ItemDeleted"])),
    ] {
        for word in words.as_array().unwrap() {
            site.send(json!({"entity": "A", "key": 1, "operation": word}).to_string()).await;
            assert_eq!(site.take_events().await[0].operation, meaning, "{word}");
        }
    }
}

#[tokio::test]
async fn pointers_find_the_events_of_another_shape() {
    let events = "events: {list: /value, entity: /of, key: [/ids/0, /a~1b], operation: /type, partition: /company}";
    let site = Site::with_token(events, READS_DATA).await;
    let body = r#"{"company": 9, "of": "A", "value": [{"ids": [1], "a/b": "x", "type": "a.created", "of": "B"}]}"#;
    let expected = r#"B [1,"x"] Created "9" {"ids":[1],"a/b":"x","type":"a.created","of":"B"}"#;
    assert_eq!(stored(&site, body).await, expected);
    assert_eq!(site.send(EVENT).await, (400, r#"{"error":"the body has no events at `/value`"}"#.into()));

    let site = Site::with_token("events: {list: /ids, entity: Items, key: /, operation: Deleted}", "").await;
    assert_eq!(
        stored(&site, r#"{"ids": [1, "a"]}"#).await,
        r#"Items 1 Deleted null null; Items "a" Deleted null null"#
    );
}

#[tokio::test]
async fn data_is_kept_and_limited_only_if_a_trigger_can_read_it() {
    let (reading, plain) = (Site::with_token("", READS_DATA).await, Site::with_token("", "").await);
    let body = r#"{"entity": "A", "key": 1, "data": {"ok": 1.0}}"#;
    assert_eq!(stored(&reading, body).await, r#"A 1 Changed null {"ok":1.0}"#);
    let with_data = |data: String| format!(r#"{{"entity": "A", "key": 1, "data": {data}}}"#);
    let text = |bytes| with_data(json!("x".repeat(bytes)).to_string());
    let nested = |levels| with_data("[".repeat(levels) + &"]".repeat(levels));
    for (body, status) in
        [(text(EVENT_BYTES - 100), 202), (text(EVENT_BYTES), 413), (nested(64), 202), (nested(125), 400)]
    {
        assert_eq!((reading.send(body.clone()).await.0, plain.send(body).await.0), (status, 202));
    }
    assert_eq!(reading.take_events().await.len(), 2);
}

#[tokio::test]
async fn a_malformed_body_is_refused_whole_with_its_cause() {
    let site = Site::with_token("", "").await;
    for (body, cause) in [
        (&b""[..], "not JSON"),
        (b"{\"entity\": \"\xff\"}", "not JSON"),
        (&[b'['; 10_000], "not JSON"),
        (b"null", "no events"),
        (b"7", "event 1 has no entity"),
        (br#"[{"entity": "A", "key": 1}, {"entity": "A"}]"#, "event 2 has no key at `/key`"),
        (br#"{"entity": ["A"], "key": 1}"#, "as its entity"),
        (br#"{"entity": "A", "key": 1, "partition": {}}"#, "as its partition"),
        (br#"{"entity": "A", "key": ""}"#, "has a key that is empty"),
        (br#"{"entity": "A", "key": true}"#, "is not text"),
        (br#"{"entity": "A", "key": [[1]]}"#, "is not text"),
    ] {
        let (status, answer) = site.send(body.to_vec()).await;
        assert!(status == 400 && answer.contains(cause), "{cause}: {status} {answer}");
    }
}

#[tokio::test]
async fn the_most_events_are_all_stored_and_one_more_is_refused() {
    let site = Site::with_token("events: {entity: A, key: /}", "").await;
    let keys = |count: usize| json!((0..count).collect::<Vec<_>>()).to_string();
    assert_eq!(site.send(keys(MAX_EVENTS + 1)).await.0, 413);
    assert_eq!(site.send(keys(MAX_EVENTS)).await.0, 202);
    let mut stored: Vec<u64> = site.take_events().await.iter().map(|event| event.key.as_u64().unwrap()).collect();
    stored.sort_unstable();
    assert!(stored.into_iter().eq(0..MAX_EVENTS as u64));
}

#[tokio::test]
async fn what_all_events_share_cannot_make_a_body_grow_without_bound() {
    let site = Site::with_token("events: {list: /ids, key: /}", "").await;
    assert_eq!(site.send(json!({"entity": "x".repeat(300_000), "ids": vec![1; 1000]}).to_string()).await.0, 413);
}

#[tokio::test]
async fn an_oversized_body_is_refused_without_reading_on() {
    let site = Site::with_token("", "").await;
    assert_eq!(site.send(EVENT.to_owned() + &" ".repeat(MAX_BODY_BYTES - EVENT.len())).await.0, 202);
    let announced = (MAX_BODY_BYTES + 1).to_string();
    for (headers, expected) in [(&[("content-length", announced.as_str())][..], 0), (&[], 5)] {
        let chunks = Arc::new(AtomicUsize::new(0));
        let counter = chunks.clone();
        let stream = futures::stream::iter(0..50).map(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
            Ok::<_, Infallible>(vec![b' '; MAX_BODY_BYTES / 4])
        });
        assert_eq!(site.post("/hooks/erp", headers, Body::from_stream(stream)).await.0, 413);
        assert_eq!(chunks.load(Ordering::Relaxed), expected);
    }
}
