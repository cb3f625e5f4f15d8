//! What is kept of a REST target's answers and payloads, and requests in their long form.

use erpsync_core::Key;
use erpsync_core::connector::{Fault, Operation, Outgoing, RemoteError, RemoteReply, TargetRecord};
use serde_json::{Value, json};

use super::support::*;

const CREATES: &str = "find: 'GET /items?code=${payload.code}', create: POST /items, update: 'PUT /items/${id}'";

fn setup(server: &Server, connection: &str, target: &str) -> Setup {
    let target = format!("target: {{connection: system, {target}}}");
    Setup::new("rest", &server.url, connection, "key: id, list: GET /items", &target)
}

/// With no `operation`, it finds the first match.
async fn send(setup: &Setup, operation: Option<Operation>) -> Result<TargetRecord, RemoteError> {
    let (target, id) = (setup.target().await, json!(5));
    let id = matches!(operation, Some(Operation::Update | Operation::Delete)).then_some(&id);
    let record = Outgoing { key: &Key::new("1"), payload: &json!({"code": "a"}), id };
    match operation {
        Some(operation) => target.write(operation, record).await,
        None => Ok(target.find(record).await?.remove(0)),
    }
}

#[tokio::test]
async fn remember_keeps_what_an_answer_or_a_match_has() {
    let remember = "remember: {slug: '${response.slug}', page: '/p/${response.slug}', ref: '#${id}', \
                    big: '${response.big}', sure: '${response.sure ?? false}', bad: '${1 / response.zero}'}";
    let whole = json!({"page": "/p/x", "ref": "#5", "slug": "x", "sure": false});
    let record = json!({"id": 5, "slug": "x", "zero": 0, "big": "x".repeat(5_000)});
    for (operation, body, expected) in [
        (Some(Operation::Create), record.to_string(), &whole),
        (Some(Operation::Create), json!({"d": record}).to_string(), &whole),
        (Some(Operation::Update), record.to_string(), &whole),
        (None, json!([record]).to_string(), &whole),
        (Some(Operation::Update), r#"{"slug":null}"#.into(), &json!({"ref": "#5", "sure": false})),
        (Some(Operation::Update), String::new(), &json!({"ref": "#5"})),
    ] {
        let setup = setup(&Server::always(200, &body).await, "", &format!("{CREATES}, {remember}"));
        assert_eq!(Value::from(send(&setup, operation).await.unwrap().remembered), *expected, "{body:.40}");
    }
}

#[tokio::test]
async fn a_refusal_keeps_the_start_of_the_answer_as_plain_text_without_secrets() {
    let body = [b"no\x1b[2J\r\nhunter2 \xff".as_slice(), &[b'x'; 100_000]].concat();
    let server = Server::start(move |_| reply(422, "").map(|_| body.clone().into())).await;
    let setup = setup(&server, "auth: {type: bearer, token: '${secrets.TOKEN}'}", CREATES);
    setup.set_secret("TOKEN", "hunter2").await;
    let answer = assert_fails(send(&setup, Some(Operation::Create)).await, Fault::Refused, "422").answer.unwrap();
    assert!(answer.body.starts_with("no[2J *** \u{fffd}xx") && answer.body.ends_with("x…"), "{:.40}", answer.body);
    assert_eq!((answer.status, answer.body.len()), (422, 4096 + '…'.len_utf8()));
}

#[tokio::test]
async fn every_request_takes_headers_a_body_and_ok() {
    let long = "{request: 'POST /call/${key}', headers: {X-Code: '${payload.code}'}, \
                body: {item: '${payload.code}'}, ok: '${status == 204 || response.done}'}";
    let creates = format!("find: {long}, create: {long}, update: {long}, delete: {long}");
    let upserts = format!("upsert: {long}");
    let operations = [None, Some(Operation::Create), Some(Operation::Update), Some(Operation::Delete)];
    let cases = operations.map(|operation| (&creates, operation)).into_iter();
    for (target, operation) in cases.chain([(&upserts, Some(Operation::Upsert))]) {
        let server = Server::start(|seen| reply(200, json!({"id": 5, "done": seen.index == 0}))).await;
        let setup = setup(&server, "", target);
        send(&setup, operation).await.unwrap();
        let error = assert_fails(send(&setup, operation).await, Fault::Refused, "`ok` is false");
        assert!(!error.may_have_applied);
        assert_eq!(*error.answer.unwrap(), RemoteReply { status: 200, body: r#"{"id":5,"done":false}"#.into() });
        let seen = &server.seen()[0];
        assert_eq!((seen.header("x-code"), &*seen.body), ("a", r#"{"item":"a"}"#), "{operation:?}");
    }
    send(&setup(&Server::always(204, "").await, "", &creates), Some(Operation::Delete)).await.unwrap();
}

#[tokio::test]
async fn recall_keeps_what_the_id_reads_and_everything_for_a_set() {
    let (server, payload) = (Server::always(200, "").await, json!({"code": "a", "name": "b"}));
    for (more, expected) in [
        ("", &json!({"code": "a"})),
        ("on_delete: {set: {status: 2}}", &payload),
        ("on_unreleased: {set: {status: 2}}", &payload),
    ] {
        let target = format!("id: '${{payload.code}}', upsert: 'PUT /items/${{id}}', {more}");
        assert_eq!(setup(&server, "", &target).target().await.recall(&payload), *expected, "{more}");
    }
}

#[tokio::test]
async fn a_create_must_name_its_id_once_a_route_links_to_it() {
    let mut setup = setup(&Server::always(201, "{}").await, "", "create: POST /items");
    assert_eq!(send(&setup, Some(Operation::Create)).await.unwrap().id, None);
    setup.config.routes.get_mut("items").unwrap().links_to.insert("items".into());
    let error = assert_fails(send(&setup, Some(Operation::Create)).await, Fault::Malformed, "names no id");
    assert!(error.may_have_applied);
}
