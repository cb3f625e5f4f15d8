//! The answers to `next`, and an `ack` that names its item.

use erpsync_core::connector::{Connectors, Fault, QueueItem, RemoteError};

use super::support::{Server, Setup, assert_fails, reply};

const BY_RECEIPT: &str = "ack: 'DELETE /queue/${row.receipt}'";

fn setup(kind: &str, server: &Server, source: &str) -> Setup {
    Setup::new(kind, &server.url, "", &format!("key: id, next: GET /queue/next, {source}"), "")
}

async fn items(kind: &str, source: &str, status: u16, body: &str) -> Result<Vec<QueueItem>, RemoteError> {
    let server = Server::always(status, body).await;
    setup(kind, &server, &format!("{BY_RECEIPT}, {source}")).queue().await.next(10).await
}

async fn contents(kind: &str, source: &str, body: &str) -> Vec<String> {
    let items = items(kind, source, 200, body).await.unwrap();
    items.into_iter().map(|item| String::from_utf8(item.content.into()).unwrap()).collect()
}

/// Always hands out `body`, and answers every `ack` as `answer` says for its number.
async fn queue_of(body: &'static str, answer: fn(usize) -> (u16, &'static str)) -> Server {
    Server::start(move |seen| {
        let (status, body) = if seen.uri.path() == "/queue/next" { (200, body) } else { answer(seen.index) };
        reply(status, body)
    })
    .await
}

fn acks(server: &Server) -> Vec<String> {
    server.seen().iter().map(|seen| seen.uri.to_string()).filter(|uri| uri != "/queue/next").collect()
}

#[tokio::test]
async fn items_come_as_they_were_written_from_every_form_of_answer() {
    const ITEM: &str = r#"{"id": 9007199254740993, "sum":1.10e0, "value": [], "error": "its own"}"#;
    for (kind, source, body) in [
        ("rest", "", ITEM.to_owned()),
        ("rest", "", format!("\u{feff}[ {ITEM} ]\r\n")),
        ("rest", "rows: a.b", format!(r#"{{"a": {{"b": [{ITEM}]}}}}"#)),
        ("rest", "rows: a", format!(r#"{{"a": {ITEM}}}"#)),
        ("odata", "", ITEM.to_owned()),
        ("odata", "", format!(r#"{{"@odata.context": "x", "value": [{ITEM}]}}"#)),
        ("odata", "", format!(r#"{{"d": {{"results": [{ITEM}]}}}}"#)),
        ("odata", "", format!(r#"{{"d": [{ITEM}]}}"#)),
        ("odata", "", format!(r#"{{"d": {ITEM}}}"#)),
    ] {
        assert_eq!(contents(kind, source, &body).await, [ITEM], "{body}");
    }
}

#[tokio::test]
async fn an_empty_queue_has_many_forms() {
    assert!(items("rest", "rows: a", 204, "").await.unwrap().is_empty());
    for body in ["", " \r\n", "null", "[]"] {
        for source in ["", "rows: a"] {
            assert_eq!(contents("rest", source, body).await, [""; 0], "{body}");
        }
    }
    for body in [r#"{"a": []}"#, r#"{"a": null}"#, "{}", r#"{"count": 0, "meta": {"took": 1}}"#] {
        assert_eq!(contents("rest", "rows: a", body).await, [""; 0], "{body}");
    }
    for body in [r#"{"value": []}"#, r#"{"d": {"results": []}}"#, r#"{"d": null}"#] {
        assert_eq!(contents("odata", "", body).await, [""; 0], "{body}");
    }
}

#[tokio::test]
async fn what_is_no_row_is_an_item_too() {
    assert_eq!(contents("rest", "", r#"[1, "a", null, [2], {}]"#).await, ["1", "\"a\"", "null", "[2]", "{}"]);
    for body in ["id;sum\r\n1;2\r\n", "<order/>", "{oops}", r#"{"no": "key"}"#, r#"{"receipt": "r", "error": "x"}"#] {
        assert_eq!(contents("rest", "", body).await, [body]);
    }
    let deep = format!(r#"{{"id": 1, "tree": {}{}}}"#, "[".repeat(500), "]".repeat(500));
    assert_eq!(contents("rest", "", &format!("[{deep}]")).await, [deep]);
}

#[tokio::test]
async fn a_faulty_answer_is_no_item() {
    for (kind, source, body, saying) in [
        ("rest", "", "<!DOCTYPE html><p>Sign in", "an HTML page"),
        ("rest", "", r#"{"id": 1, "lines": [{"#, "cut off"),
        ("rest", "", r#"[{"id": 1}, oops]"#, "not valid JSON"),
        ("rest", "rows: a", "Back soon", "not valid JSON"),
        ("rest", "", r#"{"error": {"message": "No licence"}}"#, "No licence"),
        ("rest", "rows: a", r#"{"a": [], "errors": ["No licence"]}"#, "No licence"),
        ("rest", "rows: a", r#"{"b": [{"id": 1}]}"#, "check `rows`"),
        ("rest", "rows: a", r#"{"id": 1}"#, "check `rows`"),
        ("rest", "rows: a", r#"[{"id": 1}]"#, "check `rows`"),
        ("rest", "", r#"{"orders": [{"id": 1}]}"#, "set `rows: orders`"),
        ("odata", "", r#"{"value": [{"id": 1}{"error": {}}"#, "not valid JSON"),
        ("odata", "", r#"{"value": [{"id": 1, "L": [], "L@odata.nextLink": "x"}]}"#, "collection `L` short"),
    ] {
        assert_fails(items(kind, source, 200, body).await, Fault::Malformed, saying);
    }
    assert_fails(items("rest", "", 404, "").await, Fault::Refused, "404");
}

#[tokio::test]
async fn an_identity_leaves_out_the_receipt_but_not_the_key() {
    let server = Server::always(
        200,
        r#"[{"id": 1, "receipt": "a", "tries": 1}, {"tries": 2, "receipt": "b", "id": 1},
            {"id": 2, "receipt": "a"}, {"id": 1, "receipt": "a", "sum": 5}]"#,
    )
    .await;
    let setup = setup("rest", &server, "ack: 'DELETE /queue/${row.id}/${row.receipt}', ignore: [tries]");
    let items = setup.queue().await.next(10).await.unwrap();
    assert_eq!(
        items.iter().map(|item| item.identity == items[0].identity).collect::<Vec<_>>(),
        [true, true, false, false]
    );
}

#[tokio::test]
async fn an_ack_sees_the_row_the_key_and_the_partition() {
    let server = queue_of(r#"[{"id": 9007199254740993, "receipt": "a/b+c="}]"#, |_| (204, "")).await;
    let ack = "ack: {request: 'POST /${partition}/done/${row.receipt}', body: {key: '${key}', id: '${row.id}'}}";
    let queue = setup("rest", &server, ack).queue().await;
    queue.acknowledge(&queue.next(1).await.unwrap()).await.unwrap();
    assert_eq!(acks(&server), ["/default/done/a%2Fb%2Bc%3D"]);
    assert_eq!(server.seen()[1].body, r#"{"key":"9007199254740993","id":9007199254740993}"#);
}

#[tokio::test]
async fn a_named_ack_is_repeated_and_takes_a_missing_item_as_removed() {
    let two = r#"[{"id": 1, "receipt": "a"}, {"id": 2, "receipt": "b"}]"#;
    let server = queue_of(two, |index| ([0, 500, 404, 410][index], "")).await;
    let queue = setup("rest", &server, BY_RECEIPT).queue().await;
    queue.acknowledge(&queue.next(2).await.unwrap()).await.unwrap();
    assert_eq!(acks(&server), ["/queue/a", "/queue/a", "/queue/b"]);
}

#[tokio::test]
async fn an_ack_that_is_plainly_no_success_fails() {
    let answers = |index: usize| [(200, "<html>"), (200, r#"{"error": "Locked"}"#), (409, "")][index - 1];
    let server = queue_of(r#"{"id": 1, "receipt": "a"}"#, answers).await;
    let queue = setup("rest", &server, BY_RECEIPT).queue().await;
    let items = queue.next(1).await.unwrap();
    for (fault, saying) in [(Fault::Malformed, "HTML"), (Fault::Refused, "Locked"), (Fault::Refused, "409")] {
        assert_fails(queue.acknowledge(&items).await, fault, saying);
    }
}

#[tokio::test]
async fn an_item_that_ack_cannot_name_is_passed_over_and_reported_at_the_end() {
    let server = Server::start(|seen| match seen.index {
        0 => reply(200, r#"[{"id": 1}, {"id": 2, "receipt": "b"}]"#),
        2 => reply(200, r#"[{"id": 1}, {"id": 3, "receipt": "c"}]"#),
        1 | 3 => reply(204, ""),
        _ => reply(200, r#"[{"id": 1}]"#),
    })
    .await;
    let setup = setup("rest", &server, "ack: 'DELETE /queue?receipt=${row.receipt}'");
    let queue = setup.queue().await;
    for new_items in [2, 1] {
        let items = queue.next(10).await.unwrap();
        assert_eq!(items.len(), new_items);
        queue.acknowledge(&items).await.unwrap();
    }
    let saying = "the item `1` cannot be acknowledged: `ack` needs `${row.receipt}`";
    assert_fails(queue.next(10).await, Fault::Malformed, saying);

    let last_of_a_drain = setup.queue().await;
    assert_fails(last_of_a_drain.acknowledge(&last_of_a_drain.next(1).await.unwrap()).await, Fault::Malformed, saying);
    assert_eq!(acks(&server), ["/queue?receipt=b", "/queue?receipt=c"]);
}

#[tokio::test]
async fn a_probe_takes_no_item() {
    let server = Server::always(200, "{}").await;
    let drained = |next: &str| format!("key: id, next: {next}, {BY_RECEIPT}");
    for source in [drained("GET /queue/next"), "key: id, push: true".into(), drained("GET /")] {
        let setup = Setup::new("rest", &server.url, "", &source, "");
        setup.connectors.probe(&setup.config, "system", "default").await.unwrap();
    }
    let seen: Vec<_> = server.seen().iter().map(|seen| format!("{} {}", seen.method, seen.uri)).collect();
    assert_eq!(seen, ["GET /", "GET /", "OPTIONS /"]);
}
