//! Reading a REST target back, and what else two-way routes need of it.

use std::sync::Arc;

use erpsync_core::Key;
use erpsync_core::connector::{Connectors, Fault, Operation, Outgoing, RemoteError};
use erpsync_core::target_reader::TargetReader;
use serde_json::{Value, json};

use super::support::*;

const UPSERT: &str = "upsert: 'PUT /items/${key}'";

fn setup(server: &Server, target: &str) -> Setup {
    let route = format!("map: {{sku: '${{Code}}', price: '${{Price}}'}}, target: {{connection: system, {target}}}");
    Setup::new("rest", &server.url, "", "key: Code, list: GET /source", &route)
}

async fn reader(server: &Server, target: &str) -> Arc<dyn TargetReader> {
    let setup = setup(server, target);
    setup.connectors.reader(&setup.config, "items", "default", "default").await.unwrap()
}

async fn peek(server: &Server, target: &str) -> Result<Option<(Value, Option<String>)>, RemoteError> {
    let record = Outgoing { key: &Key::new("source"), payload: &json!({"sku": "A"}), id: Some(&json!("A")) };
    let held = reader(server, target).await.peek(record).await?;
    Ok(held.map(|held| (serde_json::from_slice(&held.row).unwrap(), held.etag)))
}

#[tokio::test]
async fn get_unwraps_each_form_of_answer_and_refuses_another_record() {
    let target = format!("{UPSERT}, read: {{get: 'GET /items/${{key}}', rows: data}}");
    let record = json!({"sku": "A", "price": 1});
    let other = json!({"sku": "A1"});
    for body in [record.clone(), json!([other, record]), json!({"data": record}), json!({"item": record})] {
        let server = Server::always(200, &body.to_string()).await;
        assert_eq!(peek(&server, &target).await, Ok(Some((record.clone(), None))), "{body}");
        assert_eq!(server.seen()[0].uri, "/items/A");
    }
    for (status, body) in [(404, ""), (410, ""), (204, ""), (200, "null"), (200, "[]"), (200, r#"{"data": []}"#)] {
        assert_eq!(peek(&Server::always(status, body).await, &target).await, Ok(None), "{status} {body}");
    }
    for (body, saying) in [(other, "another record"), (json!({"hello": 1}), "`read.rows`")] {
        assert_fails(peek(&Server::always(200, &body.to_string()).await, &target).await, Fault::Malformed, saying);
    }
}

#[tokio::test]
async fn without_read_find_serves_and_gives_the_match_with_the_id() {
    let server = Server::always(200, r#"[{"id": "B", "sku": "A"}, {"id": "A", "sku": "A"}]"#).await;
    let target = "find: 'GET /items?sku=${payload.sku}', create: POST /items, delete: 'DELETE /items/${id}'";
    assert_eq!(peek(&server, target).await.unwrap().unwrap().0["id"], "A");
    let unlinked = Outgoing { key: &Key::new("1"), payload: &json!({"sku": "A"}), id: None };
    assert_fails(reader(&server, target).await.get(unlinked).await, Fault::Refused, "2 records");
}

#[tokio::test]
async fn a_peek_takes_an_api_without_that_read_for_no_answer_but_not_an_outage() {
    for (status, body) in [(405, ""), (400, "{}"), (501, ""), (200, "<html>"), (200, r#"{"status": "ok"}"#)] {
        let server = Server::always(status, body).await;
        assert_eq!(peek(&server, UPSERT).await, Ok(None), "{status} {body}");
        assert_eq!((server.seen()[0].method.as_str(), server.seen()[0].uri.path()), ("GET", "/items/A"));
    }
    assert_fails(peek(&Server::always(401, "").await, UPSERT).await, Fault::Access, "401");
    assert_fails(peek(&Server::always(500, "").await, UPSERT).await, Fault::Unclear, "500");
    let server = Server::always(200, r#"{"sku": "A"}"#).await;
    for target in ["upsert: 'GET /set/${id}'", "upsert: 'POST /items/${id}/save'"] {
        let reader = reader(&server, target).await;
        assert!(reader.listing().is_none() && !reader.gets() && peek(&server, target).await == Ok(None));
    }
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn a_weak_tag_is_used_only_if_it_is_that_of_odata() {
    for (tag, body, is_used) in [
        ("\"1\"", json!({"sku": "A"}), true),
        ("W/\"1\"", json!({"sku": "A"}), false),
        ("W/\"1\"", json!({"sku": "A", "@odata.etag": "W/\"1\""}), true),
        ("\"1\"", json!([{"sku": "A"}]), false),
    ] {
        let server = Server::start(move |_| with_header(reply(200, &body), "etag", tag)).await;
        assert_eq!(peek(&server, UPSERT).await.unwrap().unwrap().1.as_deref(), is_used.then_some(tag));
    }
}

#[tokio::test]
async fn a_rows_id_is_the_one_that_links_have() {
    let server = Server::always(200, "").await;
    let (full, bare) = (json!({"id": 7, "sku": "A", "ref": "R"}), json!({"sku": "A"}));
    for (target, row, id) in [
        (UPSERT, &full, json!("7")),
        (UPSERT, &bare, json!("A")),
        ("upsert: 'PUT /items/${id}', id: 'x-${payload.sku}'", &full, json!("x-A")),
        ("create: POST /items", &full, json!(7)),
        ("create: POST /items, id: '${response.data.ref}', read: {list: GET /items, rows: data}", &full, json!("R")),
        ("create: POST /items, read: {list: GET /items, id: '${ref}/${row.id}'}", &full, json!("R/7")),
    ] {
        assert_eq!(reader(&server, target).await.id_of(row), Ok(id), "{target}");
    }
    assert!(reader(&server, "create: POST /items").await.id_of(&bare).unwrap_err().contains("`read.id`"));
}

#[tokio::test]
async fn a_row_is_put_in_the_shape_of_the_payload() {
    let (server, payload) = (Server::always(200, "").await, json!({"sku": "A", "price": 2}));
    let body = |body: &str| format!("upsert: {{request: 'PUT /items/${{id}}', body: {body}}}");
    let mapped = format!("{UPSERT}, read: {{list: GET /items, map: {{price: '${{cost.cents / 100}}'}}}}");
    for (target, row, place) in [
        (mapped, json!({"sku": "A", "cost": {"cents": 300}}), &["cost", "cents"][..]),
        (body("{product: '${payload}'}"), json!({"product": {"sku": "A", "price": 3}}), &["price"]),
        (body("{sku: '${payload.sku}', amount: '${payload.price}'}"), json!({"sku": "A", "amount": 3}), &["amount"]),
    ] {
        let reader = reader(&server, &target).await;
        assert_eq!(reader.as_payload(&row, &payload), Ok(json!({"sku": "A", "price": 3})), "{target}");
        assert_eq!(reader.stored_in(&["price".into()]), [place]);
    }
}

#[tokio::test]
async fn a_record_without_an_id_stops_no_listing() {
    let pages = [json!([{"sku": "A"}, {"sku": ""}]), json!([{"sku": "B"}]), json!([])];
    let server = Server::start(move |seen| reply(200, &pages[(seen.number("page").unwrap() - 1).min(2)])).await;
    let read = "read: {list: GET /items, id: '${sku}', paging: {type: page, param: page, start: 1}}";
    assert_eq!(all_rows(&*reader(&server, &format!("{UPSERT}, {read}")).await).await.unwrap().len(), 3);
}

#[tokio::test]
async fn an_update_of_an_upserting_target_goes_to_the_given_id() {
    let record = Outgoing { key: &Key::new("source"), payload: &json!({"sku": "A"}), id: Some(&json!(7)) };
    for (target, operation) in [
        (UPSERT, Operation::Update),
        ("upsert: 'PUT /items/${payload.sku}', id: '${payload.sku}'", Operation::Update),
        ("upsert: 'PUT /items/${key}', delete: 'DELETE /items/${key}'", Operation::Delete),
    ] {
        let server = Server::always(404, "").await;
        assert_fails(setup(&server, target).target().await.write(operation, record).await, Fault::NotFound, "/items/7");
    }
}

#[tokio::test]
async fn only_a_plain_patch_takes_part_of_a_payload() {
    let server = Server::always(200, "").await;
    for (target, is_partial) in [
        ("upsert: 'PATCH /items/${id}'", true),
        (UPSERT, false),
        ("create: POST /items, update: 'PATCH /items/${payload.sku}'", false),
        ("create: POST /items, update: {request: 'PATCH /items/${id}', body: {item: '${payload}'}}", false),
    ] {
        assert_eq!(setup(&server, target).target().await.takes_partial_updates(), is_partial, "{target}");
    }
}

#[tokio::test]
async fn the_stated_list_shows_that_the_api_works() {
    let server = Server::start(|seen| reply(if seen.uri == "/all" { 200 } else { 404 }, "[]")).await;
    let record = Outgoing { key: &Key::new("A"), payload: &json!({}), id: None };
    for (read, works) in [("", false), ("read: {list: GET /all}", true)] {
        let target = setup(&server, &format!("{UPSERT}, {read}")).target().await;
        assert_eq!(target.is_working(record, &[]).await, Ok(works));
    }
}
