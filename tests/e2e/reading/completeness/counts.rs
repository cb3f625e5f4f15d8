//! Totals, page counts, flags and links that contradict the rows, and those that only seem to.

use serde_json::{Value, json};

use super::{Api, ApiRequest, State, listed, ok, rows, with_header};

const PAGINGS: [&str; 5] = [
    "type: next_link",
    "type: cursor, param: from, path: from",
    "type: offset, param: from",
    "type: page, param: page",
    "type: key, param: after",
];

/// Ten rows of the first `most`, in each type of paging, and the members that lead to the next ten.
fn page(state: &State, asked: &ApiRequest, most: usize) -> (Vec<Value>, Value) {
    let by_number = asked.number("page").map(|page| page.saturating_sub(1) * 10);
    let from = asked.number("from").or(by_number).or(asked.number("after").map(|key| key + 1)).unwrap_or(0);
    let most = most.min(state.rows.len());
    let next = (from + 10 < most).then_some(from + 10);
    let about = json!({"from": next, "next": next.map(|next| format!("/items?from={next}"))});
    (state.slice(from, most.saturating_sub(from).min(10)), about)
}

#[test]
fn a_total_beside_nested_rows_is_heeded() {
    let api = Api::rest(10, "rows: data.products.items", |state, _| {
        ok(&json!({"data": {"products": {"items": state.slice(0, 10), "totalItems": state.rows.len()}}}))
    });
    api.assert_reads_all();
    api.state().rows.splice(0..0, rows(100..123));
    api.run_full().exits(1).tells(&["route `items`", "GET http", "`totalItems` is 33", "`paging`"]);
    assert_eq!(api.rows("items"), rows(0..10));
}

#[test]
fn each_sign_of_more_fails_a_list_without_paging() {
    let in_body = [
        (json!({"count": 33}), "`count` is 33"),
        (json!({"result_info": {"total_count": "33"}}), "`total_count` is 33"),
        (json!({"page": {"totalElements": 33}}), "`totalElements` is 33"),
        (json!({"meta": {"page": {"last-page": 4}}}), "`last-page` is 4"),
        (json!({"pageInfo": {"hasNextPage": true}}), "`hasNextPage`"),
        (json!({"limit": 10, "offset": 0}), "as many rows as `limit` allows"),
        (json!({"isLast": false}), "`isLast`"),
        (json!({"total": 33, "has_more": false}), "`total` is 33"),
        (json!({"nextPageToken": "abc"}), "`nextPageToken`"),
        (json!({"links": [{"rel": "next", "href": "/items?page=2"}]}), "next page"),
        (json!({"page_context": {"page": 1, "has_more_page": true}}), "`has_more_page`"),
        (json!({"cursor": "abc"}), "`cursor` is set"),
        (json!({"offset": "itrX/recY"}), "`offset` is set"),
        (json!({"after": "t3_x", "before": null}), "`after` is set"),
        (json!({"PaginationToken": "abc"}), "`PaginationToken` is set"),
        (json!({"metadata": {"continue": "abc"}}), "`continue` is set"),
        (json!({"end_of_stream": false, "after_cursor": "x"}), "`end_of_stream`"),
        (json!({"list_complete": false}), "`list_complete`"),
        (json!({"remainingItemCount": 23}), "`remainingItemCount`"),
        (json!({"@attributes": {"count": "33"}}), "`count` is 33"),
        (json!({"MetaInformation": {"@TotalResources": 33}}), "`@TotalResources` is 33"),
        (json!({"links": {"last": "/items?offset=30"}}), "`rel=last`"),
        (json!({"next": "2020-01-02T03:04:05Z"}), "`next` is set"),
    ];
    let in_header = [
        ("x-total-count", "33"),
        ("x-wp-totalpages", "4"),
        ("content-range", "0-9/33"),
        ("x-next-page", "2"),
        ("x-ms-continuation", "abc"),
        ("sforce-locator", "MTA"),
        ("x-wp-total", "33"),
        ("x-shop-total-records", "33"),
    ];
    let bodies = in_body.clone();
    let api = Api::rest(10, "rows: data", move |state, _| {
        let (rows, case) = (state.rows.clone(), state.log.len() - 1);
        match bodies.get(case) {
            Some((about, _)) => listed(rows, about.clone()),
            None => {
                let (name, value) = in_header[case - bodies.len()];
                with_header(listed(rows, json!({})), name, value)
            }
        }
    });
    for sign in in_body.iter().map(|(_, sign)| *sign).chain(in_header.map(|(name, _)| name)) {
        api.run_full().exits(1).tells(&[sign, "no `paging`"]);
    }
}

#[test]
fn a_list_without_paging_that_fills_the_limit_it_asks_for_deletes_nothing() {
    let api = Api::start(11, |state, asked| ok(&state.slice(0, asked.number("per_page").unwrap_or(0)).into()));
    api.configure(&format!("type: rest, url: '{}'", api.url), "list: 'GET /items?per_page=12'");
    api.assert_reads_all();
    api.state().rows.splice(0..0, rows(100..103));
    api.run_full().exits(1).tells(&["`per_page`", "no `paging`"]);
    assert_eq!(api.rows("items"), rows(0..11));
}

#[test]
fn numbers_that_count_something_else_raise_no_alarm() {
    let cases = [
        json!({"count": 7, "total": 7}),
        json!({"count": 100}),
        json!({"total": 55}),
        json!({"total": 1250, "currency": "EUR"}),
        json!({"total": "1250.00"}),
        json!({"summary": {"total": 1250}, "pageCount": 7}),
        json!({"recordsTotal": 900, "recordsFiltered": 7}),
        json!({"brands": {"items": [], "totalItems": 40, "hasMore": true}}),
        json!({"total_pages": 1, "next_page": null, "links": {"next": {"href": null}}}),
        json!({"next": "2999-01-01T00:00:00Z", "next_sync": "abc", "nextSyncToken": "abc", "token": "abc"}),
        json!({"total_weight": 900, "remaining": 59, "completed": false, "next_number": 1008, "item_number": 77}),
        json!({"offset": "0", "cursor": "", "links": {"last": "/items?page=1"}}),
        json!({"offset": "+02:00", "paging": {"cursors": {"before": "a", "after": "b"}}}),
        json!({"cursor": "abc", "next_cursor": null}),
        json!({"end_of_stream": true, "after_cursor": "x"}),
    ];
    let count = cases.len();
    let api =
        Api::rest(7, "rows: data", move |state, _| listed(state.rows.clone(), cases[state.log.len() - 1].clone()));
    (0..count).for_each(|_| drop(api.run_full().exits(0)));
    assert_eq!((api.kept(), api.take_log().len()), (7, count));
}

#[test]
fn pages_that_end_before_their_total_delete_nothing() {
    for paging in PAGINGS {
        let api = Api::rest(54, &format!("rows: data, paging: {{{paging}}}"), |state, asked| {
            let (rows, mut about) = page(state, asked, if state.is_broken { 50 } else { 54 });
            about["total"] = json!(54);
            listed(rows, about)
        });
        api.assert_reads_all();
        api.state().is_broken = true;
        api.run_full().exits(1).tells(&["`total` is 54, but 50 rows came", "`paging"]);
        assert_eq!(api.kept(), 54, "{paging}");
    }
}

#[test]
fn a_total_that_grows_or_counts_down_does_not_hide_a_cut() {
    for counts_down in [false, true] {
        let api = Api::rest(90, "rows: data, paging: {type: next_link}", move |state, asked| {
            let (rows, mut about) = page(state, asked, 50);
            about["total"] =
                json!(if counts_down { 90 - asked.number("from").unwrap_or(0) } else { 90 + state.log.len() });
            listed(rows, about)
        });
        api.run_full().exits(1).tells(&["but 50 rows came"]);
    }
}

#[test]
fn a_total_that_moves_with_edits_during_the_read_raises_no_alarm() {
    let changes: [fn(&mut Vec<Value>); 3] = [
        |all| all.truncate(28),
        |all| drop(all.splice(0..0, rows(100..103))),
        // An edit puts the last row first, so the total stays while that row is not read.
        |all| all.rotate_right(1),
    ];
    for change in changes {
        let api = Api::rest(35, "rows: data, paging: {type: offset, param: from}", move |state, asked| {
            let answer = listed(page(state, asked, 99).0, json!({"total": state.rows.len()}));
            if state.log.len() == 2 {
                change(&mut state.rows);
            }
            answer
        });
        api.run_full().exits(0);
        let (kept, all) = (api.rows("items"), api.state().rows.clone());
        assert!(rows(0..35).iter().all(|row| kept.contains(row) || !all.contains(row)), "{kept:?}");
    }
}

#[test]
fn a_total_of_the_page_or_of_the_amounts_raises_no_alarm_on_many_pages() {
    let sum = |rows: &[Value]| rows.iter().filter_map(|row| row["price"].as_u64()).sum::<u64>();
    for case in 0..3 {
        let api = Api::rest(35, "rows: data, paging: {type: next_link}", move |state, asked| {
            let (rows, mut about) = page(state, asked, 99);
            about["total"] = json!([rows.len() as u64, sum(&rows), sum(&state.rows)][case]);
            listed(rows, about)
        });
        api.assert_reads_all();
    }
}

#[test]
fn paging_total_says_which_number_counts_the_rows() {
    let api = Api::rest(12, "rows: data, paging: {type: next_link}", |state, _| {
        with_header(listed(state.rows.clone(), json!({"total": 900, "found": 30})), "x-hits", "12")
    });
    api.run_full().exits(1).tells(&["`total` is 900", "`paging.total`"]);
    api.read_as("rows: data, paging: {type: next_link, total: '${response.found}'}");
    api.run_full().exits(1).tells(&["`paging.total` is 30"]);
    for total in [r#"headers["X-Hits"]"#, "null"] {
        api.read_as(&format!("rows: data, paging: {{type: next_link, total: '${{{total}}}'}}"));
        api.assert_reads_all();
    }
}

#[test]
fn a_total_that_ignores_since_fails_no_run() {
    let api = Api::rest(30, "rows: data, changed: at", |state, asked| {
        let changes = if asked.query.contains_key("since") { Vec::new() } else { state.rows.clone() };
        listed(changes, json!({"total": 30}))
    });
    api.assert_reads_all();
    assert_eq!(api.run(&[]).exits(0).json()["partitions"][0]["actual"], "copy");
}

#[test]
fn next_links_are_found_under_their_usual_names_or_path_is_named() {
    for name in ["nextRecordsUrl", "next_page", "onwards"] {
        let api = Api::rest(25, "rows: data, paging: {type: next_link}", move |state, asked| {
            let (rows, about) = page(state, asked, 99);
            listed(rows, json!({name: about["next"], "totalSize": 25}))
        });
        if name == "onwards" {
            api.run_full().exits(1).tells(&["`totalSize` is 25", "`path`"]);
            api.read_as("rows: data, paging: {type: next_link, path: onwards}");
        }
        api.assert_reads_all();
    }
}

#[test]
fn a_list_of_companies_that_falls_short_of_its_total_is_refused() {
    let api = Api::start(3, |state, _| with_header(ok(&state.rows.clone().into()), "x-total-count", "9"));
    let partitions = format!("partitions: {{all: true, url: '{}/companies', field: id}}", api.url);
    api.configure(&format!("type: rest, url: '{}/${{partition}}', {partitions}", api.url), "list: GET /items");
    api.run_full().exits(1).tells(&["`x-total-count` is 9"]);
}

#[test]
fn a_total_under_the_name_of_the_rows_is_heeded() {
    let api = Api::rest(10, "rows: products", |state, _| {
        let answer =
            ok(&json!({"products": state.slice(0, 10), "total_brands": 40, "total_products": state.rows.len()}));
        with_header(answer, "x-ratelimit-total-count", "5000")
    });
    api.assert_reads_all();
    api.state().rows = rows(0..33);
    api.run_full().exits(1).tells(&["`total_products` is 33"]);
}

#[test]
fn a_link_to_the_last_page_shows_that_more_follows() {
    let api = Api::rest(25, "rows: data", |state, asked| {
        with_header(listed(page(state, asked, 25).0, json!({})), "link", r#"</items?page=3>; rel="last""#)
    });
    api.run_full().exits(1).tells(&["`rel=last`", "no `paging`"]);
    api.read_as("rows: data, paging: {type: page, param: page}");
    api.assert_reads_all();
}

#[test]
fn the_advice_for_a_total_of_something_else_works_without_paging() {
    let advice = r#"paging: {type: next_link, total: "${null}"}"#;
    let api = Api::rest(3, "rows: data", |state, _| listed(state.rows.clone(), json!({"total": 999})));
    api.call(&["run", "items"]).exits(1).tells(&["`total` is 999", advice]);
    api.read_as(&format!("rows: data, {advice}"));
    api.assert_reads_all();
}

#[test]
fn a_next_that_lies_in_the_future_is_no_cursor() {
    let api =
        Api::rest(60, "rows: data", |state, _| listed(state.rows.clone(), json!({"next": "2999-01-01T00:00:00Z"})));
    api.assert_reads_all();
}
