use erpsync_core::connector::Fault;
use erpsync_core::source_time::{Position, TimeFormat};
use serde_json::{Value, json};

use super::support::*;

const OFFSET: &str = "paging: {type: offset, param: at, size_param: size, size: 3}";
const PAGE: &str = "paging: {type: page, param: at, start: 1, size_param: size, size: 3}";
const KEY: &str = "paging: {type: key, param: at, size_param: size, size: 3}";

/// Up to `size` of the rows `1..=total`, after `skipped`.
fn rows(total: usize, skipped: usize, size: usize) -> Value {
    (1..=total).skip(skipped).take(size).map(|id| json!({"id": id})).collect()
}

fn skipped(paging: &str, seen: &Seen, size: usize) -> usize {
    let at = seen.number("at").unwrap_or(0);
    if paging == PAGE { (at - 1) * size } else { at }
}

#[tokio::test]
async fn every_row_comes_whatever_size_the_source_allows() {
    for paging in [OFFSET, PAGE, KEY] {
        for (total, cap) in [(0, 3), (1, 3), (2, 3), (3, 3), (9, 3), (10, 3), (7, 2), (4, 1)] {
            let server = Server::start(move |seen| reply(200, rows(total, skipped(paging, seen, cap), cap))).await;
            let read = Setup::rest(&server, paging).read().await.unwrap();
            let mut ids = read.ids();
            ids.dedup();
            assert_eq!(ids, (1..=total).collect::<Vec<_>>(), "{paging}, {total} by {cap}");
            assert_eq!(read.may_skip, paging != KEY && total > cap, "{paging}, {total} by {cap}");
            assert_eq!(server.seen()[0].number("size"), Some(3));
        }
    }
}

#[tokio::test]
async fn a_source_that_repeats_its_last_page_ends() {
    for paging in [OFFSET, PAGE, KEY] {
        for (total, last_page) in [(2, 0), (8, 6), (9, 6), (8, 5)] {
            let server =
                Server::start(move |seen| reply(200, rows(total, skipped(paging, seen, 3).min(last_page), 3))).await;
            let read = Setup::rest(&server, paging).read().await.unwrap();
            assert!((1..=total).all(|id| read.has(id)), "{paging}, {total}");
        }
    }
}

#[tokio::test]
async fn an_ignored_parameter_passes_only_if_the_page_is_short() {
    for paging in [OFFSET, PAGE, KEY] {
        let full = Server::always(200, &rows(9, 0, 3).to_string()).await;
        assert_fails(Setup::rest(&full, paging).read().await, Fault::Malformed, "seems to ignore `at`");
        let short = Server::always(200, &rows(2, 0, 3).to_string()).await;
        assert!(Setup::rest(&short, paging).read().await.unwrap().has(2));
    }
}

#[tokio::test]
async fn offsets_that_the_source_rounds_to_pages_still_give_every_row() {
    let server = Server::start(|seen| reply(200, rows(8, seen.number("at").unwrap() / 3 * 3, 3))).await;
    assert_eq!(Setup::rest(&server, OFFSET).read().await.unwrap().ids(), [1, 2, 3, 4, 5, 6, 7, 8]);
}

#[tokio::test]
async fn rows_that_differ_in_every_reply_are_paged_by_their_keys() {
    for paging in [OFFSET, PAGE] {
        let server = Server::start(move |seen| {
            let ids = (1..=20).skip(skipped(paging, seen, 3)).take(3);
            reply(200, ids.map(|id| json!({"id": id, "served": seen.index})).collect::<Value>())
        })
        .await;
        let read = Setup::rest(&server, paging).read().await.unwrap();
        assert!((1..=20).all(|id| read.has(id)) && server.seen().len() < 30);
    }
}

#[tokio::test]
async fn a_missing_page_is_the_end_after_a_short_one_or_if_it_is_not_found() {
    for (total, status) in [(5, 404), (5, 400), (6, 404), (6, 400)] {
        let answer = move |seen: &Seen| {
            reply(if seen.number("at") > Some(2) { status } else { 200 }, rows(total, skipped(PAGE, seen, 3), 3))
        };
        let read = Setup::rest(&Server::start(answer).await, PAGE).read().await;
        assert_eq!(
            read.map(|read| read.rows.len()).map_err(|error| error.fault),
            if (total, status) == (6, 400) { Err(Fault::Refused) } else { Ok(total) }
        );
    }
}

#[tokio::test]
async fn pages_that_wrap_round_or_have_no_order_are_refused() {
    let wrapping = Server::start(|seen| reply(200, rows(9, skipped(PAGE, seen, 3) % 9, 3))).await;
    assert_fails(Setup::rest(&wrapping, PAGE).read().await, Fault::Malformed, "loop");
    let restless = Server::start(|seen| reply(200, rows(9_999, seen.index * 3, 3))).await;
    assert_fails(Setup::rest(&restless, OFFSET).read().await, Fault::Malformed, "do not join up");
    let unordered = Server::always(200, r#"[{"id":1},{"id":9},{"id":4}]"#).await;
    assert_fails(Setup::rest(&unordered, KEY).read().await, Fault::Malformed, "not in key order");
}

#[tokio::test]
async fn cursors_and_links_are_followed_and_their_loops_refused() {
    for paging in ["type: cursor, param: at, path: meta.at", "type: next_link", "type: next_link, path: meta.url"] {
        for cycle in [None, Some(1), Some(2), Some(7)] {
            let server = Server::start(move |seen| {
                let at = seen.number("at").unwrap_or(0);
                let next = cycle.map_or((at < 3).then_some(at + 1), |length| Some(at % length + 1));
                let link = next.map(|next| format!("items?at={next}"));
                let answer = reply(200, json!({"rows": [{"id": at}], "meta": {"at": next, "url": link}}));
                let next = link.map(|link| format!(", <{link}>; rel=\"next\"")).unwrap_or_default();
                with_header(answer, "link", &format!("<items>; rel=\"first\"{next}"))
            })
            .await;
            let read = Setup::rest(&server, &format!("rows: rows, paging: {{{paging}}}")).read().await;
            match cycle {
                None => assert!(read.is_ok_and(|read| read.ids() == [0, 1, 2, 3] && read.may_skip)),
                Some(_) => drop(assert_fails(read, Fault::Malformed, "loops")),
            }
        }
    }
}

#[tokio::test]
async fn a_part_of_a_list_does_not_pass_for_the_whole() {
    for more in [r#""next":"/items?page=2""#, r#""@odata.nextLink":"Items?$skip=1""#, r#""has_more":true"#] {
        let server = Server::always(200, &format!(r#"{{"rows":[{{"id":1}}],{more}}}"#)).await;
        assert_fails(Setup::rest(&server, "rows: rows").read().await, Fault::Malformed, "no `paging`");
        let misspelt = Setup::rest(&server, "rows: rows, paging: {type: cursor, param: at, path: nxt}");
        assert_fails(misspelt.read().await, Fault::Malformed, "not at `nxt`");
    }
}

#[tokio::test]
async fn a_list_sees_since_and_leaves_it_out_of_a_copy() {
    let server = Server::always(200, "[]").await;
    let source = "key: id, changed: at, list: {request: 'GET /${partition}/items', query: {from: '${since}'}}";
    let setup = Setup::new("rest", &server.url, "timezone: Europe/Amsterdam", source, "");
    assert!(setup.source().await.reads_changes());
    assert!(!Setup::rest(&server, "changed: at").source().await.reads_changes());
    setup.read().await.unwrap();
    setup.read_since(Some(&Position::Time { at: setup.after(0), form: TimeFormat::LocalWithSpace })).await.unwrap();
    let asked: Vec<_> = server.seen().iter().map(|seen| seen.uri.to_string()).collect();
    assert_eq!(asked, ["/default/items", "/default/items?from=2031-05-06%2014:00:00"]);
}

#[tokio::test]
async fn get_gives_the_row_with_that_key_or_proves_it_absent() {
    let row = format!(r#"{{"id": "{HOSTILE_KEY}", "n": 1.50}}"#);
    for (status, body, expected) in [
        (200, row.clone(), Ok(true)),
        (200, format!(r#"{{"data": {row}}}"#), Ok(true)),
        (200, format!(r#"{{"data": [{{"id": "other"}}, {row}]}}"#), Ok(true)),
        (200, format!("[{row}]"), Ok(true)),
        (200, r#"{"data": []}"#.into(), Ok(false)),
        (200, "null".into(), Ok(false)),
        (404, String::new(), Ok(false)),
        (410, String::new(), Ok(false)),
        (200, r#"{"id": "other"}"#.into(), Err("not the row")),
        (200, r#"[{"id": "other"}]"#.into(), Err("not the row")),
        (200, format!("[{row},{row}]"), Err("two rows")),
        (200, r#"{"data": null, "error": "down"}"#.into(), Err("down")),
        (200, String::new(), Err("empty body")),
    ] {
        let server = Server::always(status, &body).await;
        let found = Setup::rest(&server, "rows: data, get: 'GET /items/${key}'").read_keys(&[HOSTILE_KEY]).await;
        match expected {
            Ok(present) => assert_eq!(found.unwrap(), [present.then(|| row.clone())], "{body}"),
            Err(cause) => drop(assert_fails(found, Fault::Malformed, cause)),
        }
        assert_eq!(server.seen()[0].uri.path(), "/items/O%27B%2F1%20%232%2B%C3%A4%25");
    }
}

const FOLLOWING: [&str; 2] =
    ["rows: rows, paging: {type: cursor, param: at, path: at}", "rows: rows, paging: {type: next_link}"];

/// Each page names another, however few rows there are.
async fn endless(page: fn(usize) -> Value) -> Server {
    Server::start(move |seen| {
        let at = seen.number("at").unwrap_or(0);
        let mut body = page(at);
        (body["at"], body["next"]) = (json!(at + 1), json!(format!("/items?at={}", at + 1)));
        reply(200, body)
    })
    .await
}

#[tokio::test]
async fn pages_without_new_rows_are_followed_only_so_far() {
    for paging in FOLLOWING {
        let empty = endless(|at| json!({"rows": rows(1, at, 1)})).await;
        let repeating = endless(|_| json!({"rows": rows(1, 0, 1)})).await;
        for server in [empty, repeating] {
            assert_fails(Setup::rest(&server, paging).read().await, Fault::Malformed, "200 pages in a row");
            assert_eq!(server.seen().len(), 201);
        }
        let sparse = endless(
            |at| json!({"rows": if at % 110 == 0 { json!([{"id": at}]) } else { json!([]) }, "has_more": at < 220}),
        );
        assert_eq!(Setup::rest(&sparse.await, paging).read().await.unwrap().ids(), [0, 110, 220]);
        let single = endless(|_| json!({"rows": rows(2, 0, 2), "meta": {"hasMore": false}})).await;
        assert_eq!(Setup::rest(&single, paging).read().await.unwrap().ids(), [1, 2]);
    }
}

#[tokio::test]
async fn an_odata_service_with_endless_empty_pages_is_refused() {
    let server = Server::start(|seen| {
        reply(200, json!({"value": [], "@odata.nextLink": format!("Items?$skiptoken=t{}", seen.index)}))
    })
    .await;
    let setup = Setup::new("odata", &server.url, "", "entity: Items, key: id", "");
    assert_fails(setup.read().await, Fault::Malformed, "200 pages in a row");
}

#[tokio::test]
async fn text_keys_must_be_in_some_order() {
    let guids = "00000002-0000-0000-0000-000000000001 00000003-0000-0000-0000-000000000002 \
                 00000001-0000-0000-0000-000000000003";
    for (keys, may_skip) in [
        ("A B a", Some(false)),
        ("c b a", Some(false)),
        ("a B c", Some(false)),
        ("A8 A9 A10", Some(false)),
        ("a-a ab a-c", Some(false)),
        ("-5 -3 1 2", Some(false)),
        (guids, Some(false)),
        ("a ä b", Some(true)),
        ("D A H", None),
        ("K-2 K-1 K-3", None),
    ] {
        let page: Value = keys.split(' ').map(|id| json!({"id": id})).collect();
        let server =
            Server::start(move |seen| reply(200, if seen.index == 0 { page.clone() } else { json!([]) })).await;
        let read = Setup::rest(&server, KEY).read().await;
        match may_skip {
            Some(may_skip) => assert_eq!(read.unwrap().may_skip, may_skip, "{keys}"),
            None => drop(assert_fails(read, Fault::Malformed, "not in key order")),
        }
    }
}

#[tokio::test]
async fn one_reply_is_held_against_what_it_says_of_the_list() {
    for (about, is_whole) in [
        (r#""total":100"#, false),
        (r#""@odata.count":"2""#, false),
        (r#""pagination":{"totalCount":2}"#, false),
        (r#""total_pages":50"#, false),
        (r#""meta":{"next_cursor":"x"}"#, false),
        (r#""total":1,"total_pages":1,"next_cursor":null"#, true),
        (r#""total":19.90"#, true),
        (r#""next_cursor":"x","has_more":false"#, true),
    ] {
        let server = Server::always(200, &format!(r#"{{"rows":[{{"id":1}}],{about}}}"#)).await;
        for (source, mend) in [("rows: rows", "no `paging`"), (FOLLOWING[0], "`path`"), (FOLLOWING[1], "`path`")] {
            let read = Setup::rest(&server, source).read().await;
            if is_whole {
                assert_eq!(read.unwrap().ids(), [1], "{about}");
            } else {
                assert_fails(read, Fault::Malformed, mend);
            }
        }
    }
}

#[tokio::test]
async fn pages_must_add_up_to_a_steady_total() {
    let paging = |start| format!("rows: rows, paging: {{type: page, param: at, start: {start}}}");
    for total in [2, 10] {
        let server = Server::start(move |seen| {
            reply(200, json!({"rows": rows(total, seen.number("at").unwrap() * 3, 3), "total": total}))
        })
        .await;
        assert_fails(Setup::rest(&server, &paging(1)).read().await, Fault::Malformed, "`start: 0`");
        assert_eq!(Setup::rest(&server, &paging(0)).read().await.unwrap().rows.len(), total);
    }
    let changing = Server::start(|seen| {
        reply(200, json!({"rows": rows(4, seen.number("at").unwrap() * 3, 3), "total": 4 + seen.index}))
    });
    assert_eq!(Setup::rest(&changing.await, &paging(0)).read().await.unwrap().rows.len(), 4);
    let capped = Server::always(200, &json!({"rows": rows(2, 0, 2), "total": 9}).to_string()).await;
    for paging in [OFFSET, PAGE, KEY] {
        assert_fails(Setup::rest(&capped, &format!("rows: rows, {paging}")).read().await, Fault::Malformed, "`param`");
    }
}
