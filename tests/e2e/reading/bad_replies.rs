//! A read that goes wrong says where and why, moves no position and deletes nothing.

use std::time::Duration;

use erpsync_sandbox::{Fault, Request, RestPaging};
use serde_json::json;

use crate::support::{ODATA, REST, Scene, Setup, assert_has, code, is_page, item};

fn is_later_page(request: &Request) -> bool {
    request.param("$skiptoken").or(request.param("cursor")).is_some()
}

/// Spoils a source that has been loaded and has changed since, in OData and in REST.
fn assert_fails_cleanly(cause: &str, spoil: impl Fn(&Scene)) {
    let source = "list: 'GET /Items?since=${since}', rows: data, paging: {type: next_link}";
    for setup in [ODATA, Setup { source, ..REST }] {
        let scene = Scene::new(setup);
        scene.erp.rest(|options| options.paging = RestPaging::NextLink);
        scene.stock(8);
        scene.cap_pages(3);
        scene.sync();
        let (before, rows) = (scene.partition(), scene.rows("items"));
        scene.take_writes();
        scene.erp.clock().advance(Duration::from_secs(3600));
        scene.items.edit(code(0), json!({"Name": "Edited"}));
        scene.items.delete(code(7));
        spoil(&scene);

        let request = format!("GET {}/nl/{}/Items", scene.erp.url(), setup.service);
        let report = scene.run_full().exits(1).tells(&["route `items`", "partition `nl`", &request, cause]).json();
        assert_has(&report, json!({"state": "failed"}));
        let unmoved = json!({"state": "failed", "version": 1, "position": before["position"], "held_deletes": 0});
        assert_has(&scene.partition(), unmoved);
        assert_eq!(scene.rows("items"), rows);
        assert_eq!(scene.take_writes(), [""; 0]);

        scene.erp.clear_faults();
        scene.items.clear();
        scene.stock(8);
        scene.items.edit(code(0), json!({"Name": "Edited"}));
        assert_has(&scene.catch_up(), json!({"version": 2, "updated": 1}));
    }
}

#[test]
fn a_transfer_that_breaks_off() {
    assert_fails_cleanly("cut off", |scene| drop(scene.erp.when(is_later_page).then(Fault::BrokenTransfer)));
}

#[test]
fn json_that_is_cut_off() {
    assert_fails_cleanly("cut off", |scene| drop(scene.erp.when(is_later_page).then(Fault::ShortBody)));
}

#[test]
fn an_html_page() {
    assert_fails_cleanly("HTML", |scene| drop(scene.erp.when(is_later_page).then(Fault::html())));
}

#[test]
fn an_error_inside_a_200() {
    assert_fails_cleanly("could not be completed", |scene| {
        scene.erp.when(is_later_page).then(Fault::error_in_200());
    });
}

#[test]
fn a_next_link_that_loops() {
    assert_fails_cleanly("loops", |scene| drop(scene.erp.when(is_page).then(Fault::LoopingLink)));
}

#[test]
fn a_row_with_no_key() {
    assert_fails_cleanly("`Code`", |scene| scene.items.append(json!({"Name": "Keyless"})));
}

#[test]
fn two_rows_with_one_key() {
    assert_fails_cleanly("two rows have the key `A-001`", |scene| {
        scene.items.append(json!({"Code": code(1), "Name": "Another"}));
    });
}

#[test]
fn two_rows_with_one_key_on_two_pages() {
    assert_fails_cleanly("two rows have the key `A-002`", |scene| {
        scene.items.append(json!({"Code": code(2), "Name": "Another"}));
        // With a fresh timestamp, it would be an edit during the read.
        scene.erp.clock().advance(Duration::from_secs(3600));
    });
}

#[test]
fn failed_read_looks_empty() {
    let scene = Scene::new(ODATA);
    scene.items.fill(100, item);
    scene.cap_pages(40);
    scene.sync();

    for (fault, cause) in [(Fault::status(500), "500"), (Fault::html(), "HTML")] {
        let script = scene.erp.when(is_page).skip(1).then(fault);
        scene.run_full().exits(1).tells(&[cause]);
        script.clear();
        scene.assert_in_step();
    }
    scene.erp.when(is_page).then(Fault::EmptyList);
    assert_has(&scene.run_full().exits(3).json()["totals"], json!({"deleted": 0, "held_deletes": 100}));
    scene.assert_in_step();
}

#[test]
fn a_reply_with_millions_of_rows_is_refused_before_they_fill_the_memory() {
    let scene = Scene::new(ODATA);
    scene.erp.when(is_page).then(Fault::reply(200, &[], &format!(r#"{{"value":[{}0]}}"#, "0,".repeat(3_000_000))));
    scene.call(&["run", "items"]).exits(1).tells(&["the reply has more than 3000000 rows"]);
}
