//! Changes that an incremental read could miss, and must not.

use std::time::Duration;

use erpsync_sandbox::{Fault, RestPaging, TimestampStyle};
use serde_json::json;

use crate::support::{NOW, ODATA, REST, Scene, Setup, assert_has, code, is_page, item, items, rows_served};

const AMSTERDAM: &str = "Europe/Amsterdam";

/// Above the number of rows whose overlap is read again in any case.
const MANY: usize = 24;

#[test]
fn tie_at_the_position() {
    for setup in [ODATA, REST] {
        let scene = Scene::with_items(setup, MANY);
        scene.items.put_at(item(100), NOW);
        scene.sync();

        scene.items.put_at(item(101), NOW);
        scene.items.put_at(json!({"Code": code(100), "Name": "Changed at the same stamp"}), NOW);
        assert_has(&scene.catch_up(), json!({"inserted": 1, "updated": 1}));
    }
}

#[test]
fn late_commit() {
    for setup in [ODATA, REST] {
        let scene = Scene::with_items(setup, MANY);
        scene.items.put_at(item(100), "2031-05-06T10:00:05Z");
        scene.sync();

        scene.items.put_at(item(101), "2031-05-06T10:00:01Z");
        scene.erp.clock().advance(Duration::from_secs(3600));
        assert_has(&scene.catch_up(), json!({"inserted": 1, "updated": 0}));
    }
}

#[test]
fn seen_twice_in_one_read() {
    let source = "list: 'GET /Items?order=stamp&since=${since}', rows: data, paging: {type: cursor, param: cursor, \
        path: next_cursor}";
    let scene = Scene::new(Setup { source, ..REST });
    scene.erp.rest(|options| options.paging = RestPaging::Cursor);
    scene.stock(6);
    scene.cap_pages(2);
    let items = scene.items.clone();
    scene.erp.when(is_page).once().then(Fault::after(move |_| items.edit(code(0), json!({"Name": "Newer"}))));

    assert_has(&scene.sync(), json!({"inserted": 6}));
    assert_eq!(rows_served(&scene.erp.log()), 7);
    assert_eq!(scene.rows("items")[0]["Name"], "Newer");
    scene.assert_in_step();
}

#[test]
fn edit_behind_the_reader() {
    let scene = Scene::with_items(ODATA, MANY);
    scene.cap_pages(10);
    let (items, clock) = (scene.items.clone(), scene.erp.clock().clone());
    scene.erp.when(is_page).once().then(Fault::after(move |_| {
        clock.advance(Duration::from_secs(1));
        items.edit(code(0), json!({"Name": "Behind"}));
        // Further apart than the overlap, which would hide the fault.
        clock.advance(Duration::from_secs(3600));
        items.edit(code(MANY - 1), json!({"Name": "Ahead"}));
    }));
    scene.sync();
    let rows = scene.rows("items");
    assert_eq!([&rows[0]["Name"], &rows[MANY - 1]["Name"]], ["Item 0", "Ahead"]);

    assert_has(&scene.catch_up(), json!({"updated": 1}));
}

#[test]
fn repeated_hour() {
    for setup in [ODATA, REST] {
        let setup = Setup { erp: "timezone: Europe/Amsterdam", ..setup };
        let scene = Scene::of(items(TimestampStyle::Local(AMSTERDAM)), setup);
        scene.erp.clock().set("2026-10-25T02:50:00+02:00");
        scene.items.fill(MANY, item);
        scene.erp.clock().set("2026-10-25T02:58:00+02:00");
        scene.sync();

        scene.erp.clock().set("2026-10-25T02:10:00+01:00");
        scene.items.put(item(100));
        assert_has(&scene.catch_up(), json!({"inserted": 1}));
    }
}

#[test]
fn null_timestamp() {
    let scene = Scene::new(ODATA);
    scene.items.put_at(item(0), "2031-05-06T09:00:01Z");
    scene.items.put_at(item(2), "2031-05-06T09:00:02Z");
    let twin = Scene::new(ODATA);
    scene.items.rows().into_iter().for_each(|row| twin.items.put_verbatim(row));
    twin.sync();
    scene.items.put_verbatim(json!({"Code": code(1), "Name": "Never stamped", "ModifiedAt": null}));

    assert_has(&scene.sync(), json!({"inserted": 3}));
    let position = scene.partition()["position"].take();
    assert!(!position.is_null());
    assert_eq!(position, twin.partition()["position"]);

    scene.items.edit_keeping_timestamp(code(1), json!({"Name": "Changed"}));
    assert_has(&scene.catch_up(), json!({"updated": 1}));
}

#[test]
fn change_with_no_timestamp() {
    let scene = Scene::synced(ODATA, MANY);
    scene.items.edit_keeping_timestamp(code(3), json!({"Stock": 12}));

    assert_has(&scene.sync(), json!({"actual": "incremental", "updated": 0}));
    assert_has(&scene.run_full().exits(0).json()["totals"], json!({"updated": 1, "delivered": 1}));
    scene.assert_in_step();
}

#[test]
fn split_date_and_time() {
    let stamps = TimestampStyle::Split { time_field: "ModifiedTime", zone: AMSTERDAM };
    let joined = Setup { changed: "${ModifiedAt}T${ModifiedTime}", ..REST };
    for setup in [joined, ODATA] {
        let scene = Scene::of(items(stamps), Setup { erp: "timezone: Europe/Amsterdam", ..setup });
        scene.erp.clock().set("2031-05-05T18:49:00+02:00");
        scene.items.fill(MANY, item);
        scene.erp.clock().set("2031-05-05T20:00:00+02:00");
        scene.sync();

        scene.erp.clock().set("2031-05-06T09:00:00+02:00");
        scene.items.edit(code(3), json!({"Name": "Tuesday"}));
        assert_has(&scene.catch_up(), json!({"updated": 1}));
    }
}

#[test]
fn a_quiet_run_reads_no_rows_makes_no_version_and_sends_nothing() {
    let scene = Scene::synced(ODATA, MANY);
    scene.erp.take_log();
    scene.shop.take_log();

    assert_has(&scene.catch_up(), json!({"version": 1, "inserted": 0, "updated": 0, "deleted": 0}));
    assert_eq!(rows_served(&scene.erp.log()), 0);

    scene.erp.odata(|options| options.etag_generation += 1);
    assert_has(&scene.run_full().exits(0).json()["partitions"][0], json!({"version": 1, "actual": "copy"}));
    assert_eq!(scene.shop.log().len(), 0);
}
