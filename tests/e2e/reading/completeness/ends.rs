//! Where numbered pages begin, and what ends a list.

use axum::response::Response;
use serde_json::{Value, json};

use super::{Api, ApiRequest, State, listed, ok, reply, rows, with_header};
use crate::support::assert_has;

const PAGES: &str = "rows: data, paging: {type: page, param: page, size: 5}";

/// The page's number, where 0 means 1, and its rows.
fn page(state: &State, asked: &ApiRequest) -> (usize, Vec<Value>) {
    let number = asked.number("page").unwrap_or(1).max(1);
    (number, state.slice((number - 1) * 5, 5))
}

#[test]
fn empty_pages_are_passed_while_anything_says_that_more_follows() {
    let signs: [fn(usize) -> Value; 3] = [
        |number| json!({"has_more": number < 20}),
        |_| json!({"total_pages": 20}),
        |number| json!({"next": (number < 20).then(|| format!("/items?page={}", number + 1))}),
    ];
    for about in signs {
        let api = Api::rest(100, PAGES, move |state, asked| {
            let (number, mut rows) = page(state, asked);
            rows.retain(|_| !matches!(number, 1 | 4..=16 | 18));
            listed(rows, about(number))
        });
        api.run_full().exits(0);
        assert_eq!(api.kept(), 25);
    }
}

#[test]
fn offsets_go_on_behind_rows_that_are_hidden() {
    let api = Api::rest(60, "rows: data, paging: {type: offset, param: from}", |state, asked| {
        let from = asked.number("from").unwrap_or(0);
        let mut rows = state.slice(from, 10);
        rows.retain(|row| !(20..45).contains(&row["id"].as_u64().unwrap_or(0)));
        listed(rows, json!({"has_more": from + 10 < 60}))
    });
    api.run_full().exits(0);
    assert_eq!(api.kept(), 35);
}

#[test]
fn a_flag_that_nothing_can_follow_fails_the_read() {
    for paging in ["type: key, param: after", "type: cursor, param: after, path: after", "type: page, param: page"] {
        let api = Api::rest(5, &format!("rows: data, paging: {{{paging}}}"), |state, asked| {
            let rows = if asked.query.contains_key("after") { Vec::new() } else { page(state, asked).1 };
            listed(rows, json!({"after": "4", "has_more": true}))
        });
        api.run_full().exits(1).tells(&["`has_more` says that more follows", "`paging`"]);
    }
}

#[test]
fn links_that_never_end_are_followed_past_the_end_only_once() {
    let api = Api::rest(8, PAGES, |state, asked| {
        let (number, rows) = page(state, asked);
        listed(rows, json!({"next": format!("/items?page={}", number + 1)}))
    });
    api.assert_reads_all();
    api.take_log();
    api.assert_reads_all();
    assert_eq!(api.take_log().len(), 5);
}

#[test]
fn pages_that_count_from_zero_are_read_whole_and_probed_once() {
    let api = Api::rest(23, &format!("{PAGES}, changed: at"), |state, asked| {
        let since = asked.query.get("since").map(String::as_str);
        let changed = state.rows.iter().filter(|row| row["at"].as_str() >= since);
        listed(changed.skip(asked.number("page").unwrap_or(0) * 5).take(5).cloned().collect(), json!({}))
    });
    api.assert_reads_all();
    api.take_log();
    api.run(&[]).exits(0);
    assert_eq!(api.take_log().len(), 1);

    api.state().rows[9]["at"] = json!("2021-01-02T03:04:05Z");
    assert_has(&api.run(&[]).exits(0).json()["partitions"][0], json!({"actual": "incremental", "updated": 1}));
}

#[test]
fn pages_that_count_from_one_are_probed_once_whatever_page_zero_gives() {
    let answers: [fn(&State) -> Response; 5] = [
        |state| listed(state.slice(0, 5), json!({})),
        |state| listed(state.rows.clone(), json!({})),
        |_| listed(Vec::new(), json!({})),
        |_| reply(400, &json!({})),
        |_| reply(501, &json!({})),
    ];
    for zero in answers {
        let api = Api::rest(12, PAGES, move |state, asked| match asked.number("page") {
            Some(0) => zero(state),
            _ => listed(page(state, asked).1, json!({})),
        });
        api.assert_reads_all();
        api.take_log();
        api.assert_reads_all();
        assert!(!api.take_log().iter().any(|line| line.ends_with("page=0")));
    }
}

#[test]
fn a_page_count_in_a_header_explains_the_refusal_of_the_page_after() {
    let api = Api::rest(10, PAGES, |state, asked| match page(state, asked) {
        (3.., _) => reply(400, &json!({})),
        (_, rows) => with_header(listed(rows, json!({})), "x-wp-totalpages", if state.is_broken { "4" } else { "2" }),
    });
    api.assert_reads_all();
    api.state().is_broken = true;
    api.run_full().exits(1).tells(&["400", "`paging"]);
}

fn ways_to_say_nothing() -> [fn() -> Response; 8] {
    [
        || reply(404, &json!({"detail": "Not found."})),
        || reply(416, &json!({})),
        || reply(400, &json!({"message": "No more records"})),
        || reply(204, &Value::Null),
        || ok(&json!({"data": null})),
        || ok(&json!({})),
        || ok(&json!({"has_more": false})),
        || ok(&json!({"message": "No records found"})),
    ]
}

#[test]
fn each_usual_way_to_say_no_more_ends_a_read_well() {
    for nothing in ways_to_say_nothing() {
        let api = Api::rest(10, PAGES, move |state, asked| {
            let rows = asked.number("after").map_or_else(|| page(state, asked).1, |key| state.slice(key + 1, 5));
            if rows.is_empty() { nothing() } else { listed(rows, json!({})) }
        });
        api.assert_reads_all();
        api.read_as("rows: data, paging: {type: key, param: after}");
        api.assert_reads_all();
    }
}

#[test]
fn each_usual_way_to_say_nothing_new_ends_a_read_well() {
    let not_modified: fn() -> Response = || reply(304, &Value::Null);
    for nothing in ways_to_say_nothing().into_iter().chain([not_modified]) {
        let api = Api::rest(10, "rows: data, changed: at", move |state, asked| {
            if asked.query.contains_key("since") { nothing() } else { listed(state.rows.clone(), json!({})) }
        });
        api.run(&[]).exits(0);
        assert_has(&api.run(&[]).exits(0).json()["partitions"][0], json!({"actual": "incremental", "deleted": 0}));
    }
}

#[test]
fn a_404_for_everything_does_not_mean_nothing_new() {
    let api = Api::rest(10, "rows: data, changed: at", |state, _| {
        if state.is_broken { reply(404, &json!({})) } else { listed(state.rows.clone(), json!({})) }
    });
    api.run(&[]).exits(0);
    api.state().is_broken = true;
    api.run(&[]).exits(1).tells(&["404"]);
}

#[test]
fn a_page_that_fails_is_not_the_end() {
    let failures: [fn() -> Response; 4] = [
        || reply(404, &json!({})),
        || reply(400, &json!({"message": "Page out of range: the result window is too large"})),
        || ok(&json!({"data": null, "message": "The database is busy"})),
        || ok(&json!({"status": "busy"})),
    ];
    for failure in failures {
        let api = Api::rest(25, PAGES, move |state, asked| match page(state, asked) {
            (3, _) => failure(),
            (_, rows) => listed(rows, json!({})),
        });
        api.run_full().exits(1).tells(&["page=3"]);
    }
}

#[test]
fn a_last_page_that_is_not_found_once_is_asked_for_again() {
    let api = Api::rest(13, PAGES, |state, asked| match page(state, asked) {
        (3, _) if !std::mem::replace(&mut state.is_broken, true) => reply(404, &json!({})),
        (_, rows) => listed(rows, json!({})),
    });
    api.assert_reads_all();
}

#[test]
fn a_limit_to_paging_is_not_the_end() {
    let limits: [fn() -> Response; 8] = [
        || reply(422, &json!({"message": "Invalid page: page * per must not exceed 10, use cursor pagination"})),
        || reply(400, &json!({"message": "Page out of range: only the first 10 results are available"})),
        || reply(400, &json!({"code": "invalid_page", "message": "Ask support for access to older pages"})),
        || reply(400, &json!({"error": "Invalid page", "max_page": 2})),
        || reply(400, &json!({"message": "No more than 10 records can be listed"})),
        || reply(404, &json!({"code": "ResultWindowExceeded"})),
        || reply(416, &json!({"message": "The page must be between 1 and 2"})),
        || ok(&json!({"data": [], "message": "Results are limited to 10"})),
    ];
    for limit in limits {
        // Every page is shorter than `size`, and none is the last for that.
        let api = Api::rest(10, &PAGES.replace("size: 5", "size: 50"), move |state, asked| match page(state, asked) {
            (3.., _) if state.rows.len() > 10 => limit(),
            (_, rows) => listed(rows, json!({})),
        });
        api.assert_reads_all();
        api.state().rows.splice(0..0, rows(100..102));
        api.run_full().exits(1).tells(&["page=3", "page by `key`"]);
        assert_eq!(api.rows("items"), rows(0..10));
    }
}

#[test]
fn a_limit_to_paging_is_the_end_only_if_a_total_says_so() {
    let api = Api::rest(8, PAGES, |state, asked| match page(state, asked) {
        (3.., _) => reply(422, &json!({"message": "Only the first 8 results are available"})),
        (_, rows) => listed(rows, if state.is_broken { json!({}) } else { json!({"total": 8}) }),
    });
    api.assert_reads_all();
    api.state().is_broken = true;
    api.run_full().exits(1).tells(&["422", "first 8 results"]);
}

#[test]
fn a_refusal_that_plainly_says_no_more_ends_a_read_well() {
    let refusals = [
        json!({"code": "rest_post_invalid_page_number",
            "message": "The page number requested is larger than the number of pages available."}),
        json!({"error": "Bad Request", "message": "Page 3 is out of range", "path": "/items?limit=5", "limit": 5}),
    ];
    for refusal in refusals {
        let api = Api::rest(10, PAGES, move |state, asked| match page(state, asked) {
            (3.., _) => reply(400, &refusal),
            (_, rows) => listed(rows, json!({})),
        });
        api.assert_reads_all();
    }
}

#[test]
fn a_page_without_its_list_is_the_end_only_after_a_short_one() {
    for nothing in [json!({"took": 3}), json!({"data": false}), json!({"data": {}})] {
        let api = Api::rest(8, PAGES, move |state, asked| {
            let rows = asked.number("after").map_or_else(|| page(state, asked).1, |key| state.slice(key + 1, 5));
            if rows.is_empty() || (state.is_broken && rows[0]["id"] != 0) {
                ok(&nothing)
            } else {
                listed(rows, json!({}))
            }
        });
        for source in [PAGES, "rows: data, paging: {type: key, param: after}"] {
            api.read_as(source);
            api.state().is_broken = false;
            api.assert_reads_all();
            api.state().is_broken = true;
            api.run_full().exits(1).tells(&["no list of rows at `data`"]);
            assert_eq!(api.kept(), 8);
        }
    }
}

#[test]
fn offsets_that_must_be_multiples_of_the_size_are_read_whole() {
    let source = "rows: data, paging: {type: offset, param: from, size_param: limit, size: 25}";
    let api = Api::rest(0, source, |state, asked| match asked.number("from").unwrap_or(0) {
        from if from.is_multiple_of(25) => listed(state.slice(from, 25), json!({})),
        _ => reply(400, &json!({"message": "offset must be a multiple of limit"})),
    });
    for count in [7, 25, 50, 60] {
        api.state().rows = rows(0..count);
        api.assert_reads_all();
    }
}
