//! What becomes of rows that the list lacks, where there is a `get`.

use serde_json::{Value, json};

use super::{Api, listed, ok, reply, rows};
use crate::support::assert_has;

const GET: &str = "get: 'GET /items/${key}'";

/// Its list silently stops at 100 rows.
fn capped(count: usize) -> Api {
    Api::rest(count, GET, |state, asked| match asked.key() {
        Some(key) => state.get(key),
        None => ok(&state.slice(0, 100).into()),
    })
}

#[test]
fn rows_that_a_capped_list_omits_are_held_until_they_are_approved() {
    let api = capped(95);
    api.assert_reads_all();
    api.state().rows.splice(0..0, rows(1000..1020));
    api.state().rows.retain(|row| row["id"] != 3);

    // `--allow-deletes` does not cover a row that still exists, unless it was held and shown first.
    let report = api.run(&["--type", "full", "--allow-deletes"]).exits(3).tells(&["list is cut", "`paging`"]).json();
    assert_has(&report["totals"], json!({"inserted": 20, "deleted": 1, "held_deletes": 14}));
    assert_eq!(api.list(&["rows", "items", "--held"]), rows(81..95));
    assert_has(&api.run_full().exits(3).json()["totals"], json!({"deleted": 0, "held_deletes": 14}));

    assert_has(&api.run(&["--allow-deletes"]).exits(0).json()["totals"], json!({"deleted": 14, "held_deletes": 0}));
}

#[test]
fn more_omitted_rows_than_max_deletes_are_not_called_gone() {
    let api = capped(95);
    api.assert_reads_all();
    api.state().rows.splice(0..0, rows(1000..1060));
    assert_has(&api.run_full().exits(3).tells(&["list is cut"]).json()["totals"], json!({"held_deletes": 55}));
    assert_has(&api.run(&["--allow-deletes"]).exits(0).json()["totals"], json!({"deleted": 55}));
}

#[test]
fn an_approval_of_rows_that_were_gone_does_not_cover_them_once_they_answer() {
    let api = capped(95);
    api.assert_reads_all();
    api.state().rows.truncate(40);
    api.run_full().exits(3).tells(&["`max_deletes`"]);
    api.state().rows = [rows(0..40), rows(1000..1060), rows(40..95)].concat();
    let report = api.run(&["--allow-deletes"]).exits(3).tells(&["list is cut"]).json();
    assert_has(&report["totals"], json!({"deleted": 0, "held_deletes": 55}));
}

#[test]
fn a_row_whose_get_is_forbidden_stays_and_the_rest_goes_on() {
    let api = Api::rest(20, GET, |state, asked| match asked.key() {
        Some("4") => reply(403, &json!({})),
        Some(key) => state.get(key),
        None => ok(&state.rows.clone().into()),
    });
    api.assert_reads_all();
    api.state().rows.drain(4..6);
    api.state().rows[0]["price"] = json!(99);
    let report = api.run_full().exits(3).tells(&["`4`", "403"]).json();
    assert_has(&report["totals"], json!({"updated": 1, "deleted": 1, "held_deletes": 1}));

    api.run(&["--allow-deletes"]).exits(0);
    api.assert_reads_all();
}

#[test]
fn later_edits_and_deletes_go_on_while_a_forbidden_row_is_held() {
    let api = Api::rest(20, &format!("{GET}, changed: at"), |state, asked| match asked.key() {
        Some("4") => reply(403, &json!({})),
        Some(key) => state.get(key),
        None => ok(&state.rows.clone().into()),
    });
    api.assert_reads_all();
    let forbidden = api.state().rows.remove(4);
    api.run_full().exits(3);
    let assert_only_it_stays = || {
        let mut expected = [api.state().rows.clone(), vec![forbidden.clone()]].concat();
        expected.sort_by_key(|row| row["id"].as_u64());
        assert_eq!(api.rows("items"), expected);
        assert_eq!(api.list(&["rows", "items", "--held"]), std::slice::from_ref(&forbidden));
    };

    api.state().rows[0] = json!({"id": 0, "price": 99, "at": "2021-01-02T03:04:05Z"});
    assert_has(&api.run(&[]).json()["totals"], json!({"updated": 1}));
    assert_only_it_stays();

    api.state().rows.retain(|row| row["id"] != 2 && row["id"] != 9);
    api.state().rows[1]["price"] = json!(98);
    assert_has(&api.run_full().exits(3).json()["totals"], json!({"updated": 1, "deleted": 2, "held_deletes": 1}));
    assert_only_it_stays();
}

#[test]
fn a_404_proves_nothing_while_every_get_gives_it() {
    let api = Api::rest(20, GET, |state, asked| match asked.key() {
        Some(_) if state.is_broken => reply(404, &Value::Null),
        Some(key) => state.get(key),
        None => ok(&state.slice(0, if state.is_broken { 17 } else { 20 }).into()),
    });
    api.assert_reads_all();
    api.state().is_broken = true;
    let report = api.run_full().exits(3).tells(&["`source.get`"]).json();
    assert_has(&report["totals"], json!({"deleted": 0, "held_deletes": 3}));
    api.state().is_broken = false;
    api.assert_reads_all();
}

#[test]
fn a_404_proves_nothing_while_a_proxy_gives_it_for_every_path() {
    let api = Api::rest(20, &format!("{GET}, max_deletes: 100%"), |state, asked| match asked.key() {
        _ if state.is_broken => reply(404, &Value::Null),
        Some(key) => state.get(key),
        None => {
            // The proxy fails right after a list that lacks rows.
            state.is_broken = state.rows.len() < 20;
            ok(&state.rows.clone().into())
        }
    });
    api.assert_reads_all();
    api.state().rows.truncate(17);
    api.run_full().exits(1).tells(&["404"]);
    api.run(&["--key", "2"]).exits(1).tells(&["404"]);
    api.run(&["--key", "2", "--allow-deletes"]).exits(1).tells(&["404"]);
    assert_eq!(api.kept(), 20);
}

#[test]
fn a_row_that_moves_behind_the_reader_is_neither_deleted_nor_held() {
    let source = format!("{GET}, rows: data, paging: {{type: cursor, param: from, path: from}}");
    let api = Api::rest(12, &source, |state, asked| {
        if let Some(key) = asked.key() {
            return state.get(key);
        }
        let from = asked.number("from").unwrap_or(0);
        let page = state.slice(from, 4);
        if std::mem::take(&mut state.is_broken) {
            state.rows.rotate_right(1);
            state.rows[0]["price"] = json!(99);
        }
        listed(page, json!({"from": (from < 8).then_some(from + 4)}))
    });
    api.assert_reads_all();
    api.state().is_broken = true;
    api.assert_reads_all();
}

#[test]
fn a_key_that_changes_case_in_a_source_that_ignores_case_is_not_held() {
    let api = capped(0);
    api.state().rows = vec![json!({"id": "bolt-m8"})];
    api.assert_reads_all();
    api.state().rows = vec![json!({"id": "BOLT-M8"})];
    api.assert_reads_all();
}
