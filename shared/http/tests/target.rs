use erpsync_core::Key;
use erpsync_core::connector::{Fault, Operation, Outgoing, RemoteError};
use serde_json::{Value, json};

use super::support::*;

const CREATES: &str = "find: 'GET /items?code=${payload.code}', create: POST /items, update: 'PUT /items/${id}', \
                       delete: 'DELETE /items/${id}?shop=${payload.shop}'";

fn setup(server: &Server, target: &str) -> Setup {
    let target = format!("target: {{connection: system, {target}}}");
    Setup::new("rest", &server.url, "", "key: id, list: GET /items", &target)
}

async fn write(
    setup: &Setup,
    operation: Operation,
    payload: &Value,
    id: Option<Value>,
) -> Result<Option<Value>, RemoteError> {
    let record = Outgoing { key: &Key::new(HOSTILE_KEY), payload, id: id.as_ref() };
    Ok(setup.target().await.write(operation, record).await?.id)
}

async fn find(setup: &Setup, payload: Value) -> Result<Vec<Value>, RemoteError> {
    let matches = setup.target().await.find(Outgoing { key: &Key::new("1"), payload: &payload, id: None }).await?;
    Ok(matches.into_iter().map(|held| held.id.unwrap()).collect())
}

#[tokio::test]
async fn an_upsert_sends_every_digit_to_its_key_and_a_delete_sends_no_body() {
    let server = Server::always(204, "").await;
    let setup = setup(&server, "upsert: 'PUT /items/${id}', delete: 'DELETE /items/${id}'");
    let body = r#"{"n":9007199254740993,"amount":12345678901234567.890}"#;
    let payload = body.parse().unwrap();
    let id = setup.target().await.own_id(&Key::new(HOSTILE_KEY), &payload).unwrap();
    assert_eq!(id, Some(json!(HOSTILE_KEY)));
    write(&setup, Operation::Upsert, &payload, None).await.unwrap();
    write(&setup, Operation::Delete, &payload, id).await.unwrap();
    let seen = server.seen();
    assert!(seen.iter().all(|seen| seen.uri == "/items/O%27B%2F1%20%232%2B%C3%A4%25"));
    assert_eq!(
        (seen[0].method.as_str(), seen[0].header("content-type"), &*seen[0].body),
        ("PUT", "application/json", body)
    );
    assert_eq!((seen[1].method.as_str(), &*seen[1].body), ("DELETE", ""));
}

#[tokio::test]
async fn the_connection_sees_the_target_partition_and_requests_the_source_one() {
    use erpsync_core::connector::Connectors;
    let server = Server::always(200, r#"{"ref": 7}"#).await;
    let request = "{request: POST /items, headers: {X-Name: '${payload.name}'}, body: {from: '${partition}', item: '${payload}'}}";
    let target = format!("target: {{connection: system, id: '${{response.ref}}', upsert: {request}}}");
    let setup = Setup::new("rest", &format!("{}/${{partition}}", server.url), "", "key: id, list: GET /items", &target);
    let target = setup.connectors.target(&setup.config, "items", "nl", "shop").await.unwrap();
    let record = Outgoing { key: &Key::new("1"), payload: &json!({"name": "a"}), id: None };
    assert_eq!(target.own_id(record.key, record.payload), Ok(None));
    assert_eq!(target.write(Operation::Upsert, record).await.unwrap().id, Some(json!(7)));
    let broken = Outgoing { payload: &json!({"name": "a\nb"}), ..record };
    assert_fails(target.write(Operation::Upsert, broken).await, Fault::Refused, "control character");
    let [seen] = &server.seen()[..] else { panic!("one request was to be sent") };
    assert_eq!((seen.uri.path(), &*seen.body), ("/shop/items", r#"{"from":"nl","item":{"name":"a"}}"#));
}

#[tokio::test]
async fn find_understands_each_form_of_answer() {
    for (status, body, rows, ids) in [
        (204, "", "", &[][..]),
        (200, "null", "", &[]),
        (200, "[]", "", &[]),
        (200, r#"{"id":1,"value":[2]}"#, "", &[1]),
        (200, r#"[{"id":1},{"id":2}]"#, "", &[1, 2]),
        (200, r#"{"@odata.context":"x","value":[{"id":1}]}"#, "", &[1]),
        (200, r#"{"d":{"results":[]}}"#, "", &[]),
        (200, r#"{"d":{"id":1}}"#, "", &[1]),
        (200, r#"{"total":1,"hits":[{"id":1}]}"#, "rows: hits", &[1]),
    ] {
        let setup = setup(&Server::always(status, body).await, &format!("{CREATES}, {rows}"));
        assert_eq!(find(&setup, json!({"code": "a"})).await.unwrap(), ids, "{body}");
    }
    let missing = setup(&Server::always(404, "").await, CREATES);
    assert_fails(find(&missing, json!({"code": "a"})).await, Fault::NotFound, "404");
}

#[tokio::test]
async fn a_find_that_went_wrong_is_never_not_found() {
    for (body, rows, cause) in [
        (r#"[{"name":"a"}]"#, "", "a match has no id"),
        (r#"{"hits":[]}"#, "", "a match has no id"),
        (r#"{"items":[]}"#, "rows: hits", "nothing at `hits`"),
        (r#"{"hits":[],"error":"index down"}"#, "rows: hits", "index down"),
        (r#"{"value":[],"@odata.nextLink":"items?more"}"#, "", "next page"),
        ("<html>", "", "HTML"),
        ("", "", "empty body"),
    ] {
        let setup = setup(&Server::always(200, body).await, &format!("{CREATES}, {rows}"));
        assert_fails(find(&setup, json!({"code": "a"})).await, Fault::Malformed, cause);
    }
}

#[tokio::test]
async fn a_request_without_its_lookup_value_is_not_sent() {
    let server = Server::always(200, "[]").await;
    for request in [
        "'GET /items?code=${payload.item.code}'",
        r#""GET /items?$filter=code eq '${payload.item.code}'""#,
        "{request: GET /items, query: {code: '${payload.item.code}'}}",
        "{request: POST /search, body: {code: '${payload.item.code}'}}",
    ] {
        let setup = setup(&server, &format!("create: POST /items, find: {request}"));
        for code in [json!(null), json!("")] {
            assert_fails(
                find(&setup, json!({"item": {"code": code}})).await,
                Fault::Refused,
                "`${payload.item.code}` is null",
            );
        }
    }
    let delete = write(&setup(&server, CREATES), Operation::Delete, &json!({}), Some(json!(1))).await;
    assert_fails(delete, Fault::Refused, "payload.shop");
    assert!(server.seen().is_empty());
}

#[tokio::test]
async fn a_2xx_is_a_success_only_if_it_reads_as_one() {
    let checked = "create: {request: POST /items, ok: '${response.done}'}";
    for (target, body, expected) in [
        (CREATES, r#"{"id":5,"error":null}"#, Ok(())),
        (CREATES, r#"{"d":{"id":5}}"#, Ok(())),
        (CREATES, r#"{"id":5,"error":"own"}"#, Ok(())),
        (CREATES, "{}", Err((Fault::Malformed, true))),
        (CREATES, "", Err((Fault::Malformed, true))),
        (CREATES, "<html>", Err((Fault::Malformed, true))),
        (CREATES, r#"{"error":"no"}"#, Err((Fault::Refused, false))),
        (CREATES, r#"{"id":5,"error":"partly"}"#, Err((Fault::Refused, true))),
        (checked, r#"{"id":5,"done":true,"error":"a warning"}"#, Ok(())),
        (checked, r#"{"id":5,"done":false}"#, Err((Fault::Refused, false))),
        (checked, r#"{"id":5}"#, Err((Fault::Malformed, true))),
        (checked, "<html>", Err((Fault::Malformed, true))),
    ] {
        let setup = setup(&Server::always(201, body).await, target);
        let outcome = write(&setup, Operation::Create, &json!({"error": "own"}), None).await;
        assert_eq!(
            outcome.map_err(|error| (error.fault, error.may_have_applied)),
            expected.map(|()| Some(json!(5))),
            "{body}"
        );
    }
}

#[tokio::test]
async fn only_an_update_or_a_delete_can_find_its_record_gone() {
    for status in [404, 410] {
        let setup = setup(&Server::always(status, "").await, CREATES);
        for (operation, fault) in [
            (Operation::Update, Fault::NotFound),
            (Operation::Delete, Fault::NotFound),
            (Operation::Create, Fault::Refused),
        ] {
            assert_fails(write(&setup, operation, &json!({"shop": 1}), Some(json!(1))).await, fault, "/items");
        }
    }
}

#[tokio::test]
async fn recall_keeps_what_find_and_delete_read() {
    let target = setup(&Server::always(200, "").await, CREATES).target().await;
    assert_eq!(target.recall(&json!({"code": "a", "name": "b", "shop": 1})), json!({"code": "a", "shop": 1}));
}

#[tokio::test]
async fn an_envelope_is_no_match_even_if_the_id_is_not_read_from_it() {
    for id in ["id: '${payload.code}'", ""] {
        let target = format!("find: 'GET /items?code=${{payload.code}}', create: POST /items, {id}");
        for body in [r#"{"items":[],"total":0}"#, r#"{"items":[],"page":1}"#, r#"{"q":"1","items":[]}"#, "{}", "false"]
        {
            let setup = setup(&Server::always(200, body).await, &target);
            assert_fails(find(&setup, json!({"code": "1"})).await, Fault::Malformed, "set `rows`");
        }
        for body in [r#"{"code":1,"lines":[]}"#, r#"{"sku":"1"}"#, r#"[{"name":"a"}]"#] {
            let setup = setup(&Server::always(200, body).await, &target);
            assert_eq!(find(&setup, json!({"code": "1"})).await.unwrap(), ["1"], "{body}");
        }
    }
}

#[tokio::test]
async fn find_sees_the_id_that_the_record_brings() {
    let server = Server::always(200, r#"{"code":"a"}"#).await;
    let setup = setup(&server, "id: '${payload.code}', find: 'GET /items/${id}', create: POST /items");
    assert_eq!(find(&setup, json!({"code": "a"})).await.unwrap(), ["a"]);
    assert_eq!(server.seen()[0].uri, "/items/a");
}

#[tokio::test]
async fn another_record_is_neither_a_match_nor_proof_of_absence() {
    for (filter, body, expected) in [
        ("code=${payload.code}", r#"[{"id":1,"code":"b"}]"#, None),
        ("code=${payload.code}", r#"{"id":1,"code":null}"#, None),
        ("code=${payload.code}", r#"[{"id":1,"code":"b"},{"id":2}]"#, None),
        ("code=${payload.code}", r#"[{"id":1,"code":"a10"},{"id":2,"code":" A1 "}]"#, Some(2)),
        ("code=${payload.code}", r#"[{"id":1,"code":{"en":"a1"}}]"#, Some(1)),
        ("ref=${payload.code}", r#"[{"id":1,"code":"own","ref":"a1"}]"#, Some(1)),
        ("number=${payload.number}", r#"[{"id":1,"number":7}]"#, Some(1)),
        ("number=${payload.number}", r#"[{"id":7,"number":"7"}]"#, None),
        ("external=${payload.id}", r#"[{"id":1}]"#, Some(1)),
        ("id=${payload.id}", r#"[{"id":1}]"#, None),
    ] {
        let setup = setup(&Server::always(200, body).await, &CREATES.replace("code=${payload.code}", filter));
        let found = find(&setup, json!({"id": 5, "code": "a1", "number": "007"})).await;
        match expected {
            Some(id) => assert_eq!(found.unwrap(), [id], "{body}"),
            None => drop(assert_fails(found, Fault::Malformed, "only other records")),
        }
    }
}

#[tokio::test]
async fn a_create_needs_an_id_only_if_something_uses_it() {
    for (more, body, expected) in [
        ("", "", Ok(None)),
        ("", "Created", Ok(None)),
        ("", r#"{"id":5}"#, Ok(Some(json!(5)))),
        ("update: 'PUT /items/${key}', delete: 'DELETE /items/${payload.code}'", "{}", Ok(None)),
        ("", r#"{"error":"no"}"#, Err(Fault::Refused)),
        ("id: '${response.id}'", "", Err(Fault::Malformed)),
        ("update: 'PUT /items/${id}'", "", Err(Fault::Malformed)),
        ("delete: 'DELETE /items/${id}'", "", Err(Fault::Malformed)),
    ] {
        let setup = setup(&Server::always(201, body).await, &format!("create: POST /items, {more}"));
        let outcome = write(&setup, Operation::Create, &json!({"code": "a"}), None).await;
        assert_eq!(outcome.map_err(|error| error.fault), expected, "{more} {body}");
    }
}

#[tokio::test]
async fn an_id_that_is_written_for_a_wrapped_answer_reads_a_match_too() {
    for (keys, body) in [
        ("rows: data, id: '${response.data.id}'", r#"{"data":[{"id":4}]}"#),
        ("rows: a.b, id: '${response.a.b[0].id}'", r#"{"a":{"b":[{"id":4}]}}"#),
        ("id: '${response.d.id}'", r#"{"d":{"results":[{"id":4}]}}"#),
    ] {
        let setup = setup(&Server::always(200, body).await, &format!("{CREATES}, {keys}"));
        assert_eq!(find(&setup, json!({"code": "a"})).await.unwrap(), [4], "{keys}");
    }
}
