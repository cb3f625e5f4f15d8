//! Processes that are killed, and processes that share a data folder.

mod restore;

use std::thread::sleep;
use std::time::{Duration, Instant};

use erpsync_sandbox::{Fault, Request};
use serde_json::{Value, json};

use crate::support::{FIND_CREATE_UPDATE, NOW, ODATA, Scene, Setup, assert_has, code, eventually, is_page, item};

const RUN: [&str; 3] = ["run", "items", "--json"];

/// Delays a page until a checkpoint is due for a read that starts after this call. The time between two
/// checkpoints is the read's age, from 1 to 10 seconds.
pub(crate) fn until_a_checkpoint_is_due() -> Fault {
    let began = Instant::now();
    Fault::before(move |_| sleep(began.elapsed().min(Duration::from_secs(10)) + Duration::from_millis(1100)))
}

/// The request for page two does not tell, since it goes out while page one is stored.
pub(crate) fn await_first_checkpoint(scene: &Scene) {
    let is_saved = |version: &Value| version["state"] == "loading" && version["rows"].as_u64() > Some(0);
    eventually("page one is saved", || scene.list(&["versions", "items"]).into_iter().find(is_saved));
}

/// Runs until the checkpoint after page one is saved and page two is asked for, and dies there.
pub(crate) fn die_after_page_one(scene: &Scene, args: &[&str], meanwhile: impl FnOnce()) -> Request {
    scene.erp.take_log();
    scene.erp.when(is_page).once().then(until_a_checkpoint_is_due());
    let second_page = scene.erp.when(is_page).nth(2).then(Fault::Hang);
    let running = scene.spawn_until(args, &second_page);
    await_first_checkpoint(scene);
    meanwhile();
    running.kill();
    scene.erp.clear_faults();
    scene.erp.take_log().pop().expect("page two was asked for").request
}

#[test]
fn a_killed_read_goes_on_from_its_checkpoint_and_shows_no_half_version() {
    let scene = Scene::with_items(ODATA, 12);
    scene.cap_pages(4);
    scene.sync();
    let old_rows = scene.rows("items");
    (0..12).for_each(|number| scene.items.edit(code(number), json!({"Name": "Edited"})));
    scene.take_writes();
    let full = ["run", "items", "--type", "full"];

    let unanswered = die_after_page_one(&scene, &full, || assert_eq!(scene.rows("items"), old_rows));
    assert_eq!(scene.rows("items"), old_rows);
    let states: Vec<_> = scene.list(&["versions", "items"]).iter().map(|version| version["state"].clone()).collect();
    assert!(states.len() == 2 && states.contains(&json!("loading")) && states.contains(&json!("ready")), "{states:?}");
    assert_eq!(scene.take_writes(), [""; 0]);

    scene.call(&full).exits(0);
    let log = scene.erp.log();
    let pages: Vec<_> = log.iter().map(|line| &line.request).filter(|request| is_page(request)).collect();
    assert_eq!(pages[0].raw_query, unanswered.raw_query);
    let from_the_start = |page: &&Request| page.param("$skiptoken").or(page.param("$filter")).is_none();
    assert!(!pages.into_iter().any(|page| from_the_start(&page)), "{log:#?}");
    assert_has(&scene.partition(), json!({"version": 2, "state": "ready"}));
    scene.assert_in_step();
    let runs = scene.list(&["runs"]);
    assert!(runs.iter().all(|run| run["state"] != "running"), "{runs:#?}");
}

#[test]
fn ties_across_pages() {
    let scene = Scene::synced(ODATA, 1);
    (1..=5).for_each(|number| scene.items.put_at(item(number), NOW));
    scene.cap_pages(2);

    die_after_page_one(&scene, &RUN, || {});
    assert_has(&scene.catch_up(), json!({"inserted": 5}));
}

#[test]
fn position_ahead_of_data() {
    let scene = Scene::synced(ODATA, 24);
    let position = scene.partition()["position"].take();
    (0..3).for_each(|number| scene.items.edit(code(number), json!({"Name": "Edited"})));
    scene.erp.clock().advance(Duration::from_secs(3600));

    // The second request only confirms the end, so by then every changed row has been read.
    let confirmation = scene.erp.when(is_page).nth(2).then(Fault::Hang);
    let running = scene.spawn_until(&RUN, &confirmation);
    running.kill();
    assert_has(&scene.partition(), json!({"version": 1, "position": position}));

    assert_has(&scene.catch_up(), json!({"version": 2, "updated": 3}));
}

#[test]
fn a_kill_with_a_create_in_flight_makes_one_record() {
    let scene = Scene::with_items(Setup { target: FIND_CREATE_UPDATE, shop: "limits: {concurrency: 1}", ..ODATA }, 3);
    let create = scene.shop.when(|request| request.method == "POST").nth(2).then(Fault::HangAfterApplying);
    let running = scene.spawn_until(&RUN, &create);
    running.kill();
    assert_eq!(scene.orders.len(), 2);

    scene.sync();
    assert_eq!((0..3).map(|number| scene.orders.find("Code", &code(number)).len()).collect::<Vec<_>>(), [1, 1, 1]);
    assert_eq!(scene.take_writes().iter().filter(|write| write.starts_with("POST")).count(), 3);
}

#[test]
fn two_processes_on_one_data_folder_make_one_version_and_send_each_record_once() {
    let scene = Scene::with_items(Setup { target: FIND_CREATE_UPDATE, ..ODATA }, 30);
    scene.cap_pages(10);
    let page = scene.erp.when(is_page).nth(2).then(Fault::Hang);
    let both = [scene.spawn(&RUN), scene.spawn(&RUN)];
    page.arrived_blocking();
    eventually("both runs have begun", || (scene.list(&["runs"]).len() == 2).then_some(()));
    page.release();

    for running in both {
        running.wait().exits(0);
    }
    assert_eq!(scene.list(&["versions", "items"]).len(), 1);
    assert_eq!(scene.rows("items"), scene.items.rows());
    assert_eq!(scene.take_writes(), ["POST /api/orders"; 30]);
}
