//! Trickle runs, the webhook loop that they rely on, and drift.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use erpsync_sandbox::{Fault, Table, TimestampStyle};
use serde_json::{Value, json};

use crate::support::{
    ODATA, REST, Scene, Serving, Setup, assert_has, code, eventually, is_page, item, items, rows_served,
};

const TRICKLED: Setup<'static> = Setup {
    erp: "webhook: {scheme: token, secret: '${secrets.HOOK}'}",
    source: "entity: Items, approach: trickle",
    ..ODATA
};
const IMPATIENT: Setup<'static> =
    Setup { erp: "webhook: {scheme: token, secret: '${secrets.HOOK}', grace: 1s}", ..TRICKLED };

/// A paused route under `serve`, which collects events.
struct TrickleScene {
    serving: Serving,
    scene: Scene,
}

impl TrickleScene {
    fn new(setup: Setup<'_>) -> Self {
        let scene = Scene::new(setup);
        scene.set_secret("HOOK", "open-sesame");
        scene.stock(30);
        Self { serving: Serving::start(&scene), scene }
    }

    /// With a first version, and a loop that is assumed to be live.
    fn live(setup: Setup<'_>) -> Self {
        let firm = Self::new(setup);
        firm.scene.sync();
        firm.scene.call(&["webhooks", "assume-live", "items"]).exits(0);
        firm.scene.erp.take_log();
        firm
    }

    fn announce(&self, numbers: impl IntoIterator<Item = usize>) {
        self.serving
            .post_events(numbers.into_iter().map(|number| json!({"entity": "Items", "key": code(number)})).collect());
    }

    fn rename(&self, number: usize) {
        self.scene.items.edit(code(number), json!({"Name": "renamed"}));
    }

    fn hook(&self) -> Value {
        self.scene.json(&["webhooks", "list"])[0].take()
    }

    fn await_hook(&self, field: &str, wanted: impl Into<Value>) -> Value {
        let wanted = wanted.into();
        eventually(&format!("`{field}` is {wanted}"), || Some(self.hook()).filter(|hook| hook[field] == wanted))
    }

    fn full(&self) -> Value {
        self.scene.run_full().exits(0).json()["partitions"][0].take()
    }
}

#[track_caller]
fn assert_falls_back(result: &Value, actual: &str, reason: &str) {
    assert_has(result, json!({"requested": "trickle", "actual": actual}));
    assert!(result["reason"].as_str().is_some_and(|text| text.contains(reason)), "{result:#}");
}

#[test]
fn a_loop_is_trusted_after_an_event_and_one_more_wider_read() {
    let firm = TrickleScene::new(TRICKLED);
    let scene = &firm.scene;
    assert_falls_back(&scene.sync(), "copy", "no version yet");
    assert_falls_back(&scene.sync(), "incremental", "unproven");
    assert_has(&firm.hook(), json!({"route": "items", "partition": "nl", "url": "/hooks/erp", "loop": "unproven"}));

    [1, 2].into_iter().for_each(|number| firm.rename(number));
    firm.announce([2]);
    assert_has(&firm.await_hook("loop", "live"), json!({"gap": true}));
    assert_falls_back(&scene.sync(), "incremental", "closes the gap");
    scene.assert_in_step();
    assert_has(&firm.hook(), json!({"loop": "live", "gap": false, "awaited": 0}));

    scene.erp.take_log();
    assert_has(&scene.sync(), json!({"requested": "trickle", "actual": "trickle", "reason": null, "version": 2}));
    assert_eq!(scene.erp.take_log().len(), 0);

    firm.rename(3);
    scene.items.delete(code(4));
    scene.items.put(item(77));
    firm.announce([77, 4, 3, 4]);
    assert_has(&scene.sync(), json!({"actual": "trickle", "inserted": 1, "updated": 1, "deleted": 1}));
    assert_eq!(rows_served(&scene.erp.take_log()), 2);
    scene.assert_in_step();
    let versions = scene.list(&["versions", "items"]);
    assert_falls_back(&versions[1], "incremental", "closes the gap");
    assert_has(&versions[2], json!({"state": "ready", "requested": "trickle", "actual": "trickle", "rows": 30}));
    scene.call(&["versions", "items"]).exits(0).prints(&["closes the gap"]);
}

#[test]
fn a_route_without_timestamps_falls_back_to_a_copy() {
    let firm = TrickleScene::new(TRICKLED);
    firm.scene.activate(&firm.scene.config(TRICKLED).replace("changed: 'ModifiedAt',", ""));
    firm.scene.sync();
    assert_falls_back(&firm.scene.sync(), "copy", "unproven");
}

#[test]
fn dropped_webhooks_are_fixed_and_reported_by_a_full_run_and_a_later_event_restores_trust() {
    let firm = TrickleScene::live(IMPATIENT);
    let scene = &firm.scene;
    firm.rename(1);
    scene.items.edit_keeping_timestamp(code(2), json!({"Name": "unstamped"}));
    scene.items.delete(code(3));
    assert_has(&scene.sync(), json!({"actual": "trickle", "version": 1}));

    firm.rename(4);
    firm.announce([4]);
    let repaired = firm.full();
    assert_has(&repaired, json!({"updated": 3, "deleted": 1}));
    assert_eq!(repaired["missed_by_events"], 3, "{repaired:#}");
    scene.assert_in_step();
    assert_has(&firm.await_hook("loop", "suspect"), json!({"missed": 3}));
    assert_has(&scene.json(&["status"])[0], json!({"loops": {"suspect": 1}, "missed_by_events": 3}));
    scene.call(&["status"]).exits(0).prints(&["suspect"]);
    assert_falls_back(&scene.sync(), "incremental", "suspect");

    firm.announce([5]);
    firm.await_hook("loop", "live");
    assert_falls_back(&scene.sync(), "incremental", "closes the gap");
    assert_has(&scene.sync(), json!({"actual": "trickle"}));
}

#[test]
fn a_slow_source_does_not_make_a_change_in_the_gap_look_missed() {
    let firm = TrickleScene::new(TRICKLED);
    firm.scene.sync();
    [1, 2].into_iter().for_each(|number| firm.rename(number));
    firm.announce([2]);
    firm.await_hook("loop", "live");
    // Otherwise the timestamp would seem to be from during the read.
    sleep(Duration::from_secs(3));
    let clock = firm.scene.erp.clock().clone();
    firm.scene.erp.when(is_page).once().then(Fault::after(move |_| {
        let dated = clock.now();
        sleep(Duration::from_secs(2));
        clock.set(dated);
    }));
    assert_falls_back(&firm.scene.sync(), "incremental", "closes the gap");
    assert_has(&firm.hook(), json!({"loop": "live", "gap": false, "awaited": 0}));
}

#[test]
fn an_event_that_is_merely_late_leaves_the_loop_live() {
    let firm = TrickleScene::live(TRICKLED);
    firm.rename(1);
    assert_eq!(firm.full()["missed_by_events"], 1);
    assert_has(&firm.hook(), json!({"loop": "live", "awaited": 1}));
    firm.announce([1]);
    assert_has(&firm.await_hook("awaited", 0), json!({"loop": "live", "gap": false}));
    assert_has(&firm.scene.sync(), json!({"actual": "trickle", "updated": 0}));
}

#[test]
fn a_full_run_reports_what_incremental_runs_have_missed() {
    let scene = Scene::with_items(ODATA, 30);
    scene.items.put(item(30));
    scene.sync();
    scene.items.edit(code(1), json!({"Name": "stamped"}));
    scene.items.edit_keeping_timestamp(code(2), json!({"Name": "unstamped"}));
    scene.items.delete(code(3));
    let result = scene.run_full().exits(0).json()["partitions"][0].take();
    assert_has(&result, json!({"missed_by_events": null, "missed_by_incremental": 2}));
}

#[test]
fn a_live_loop_falls_back_when_the_source_has_changed_or_a_wider_read_is_cheaper() {
    let firm = TrickleScene::live(TRICKLED);
    let scene = &firm.scene;
    (100..400).for_each(|number| scene.items.put(item(number)));
    firm.announce(100..400);
    assert_falls_back(&scene.sync(), "incremental", "fewer requests");
    scene.assert_in_step();

    scene.activate(&scene.config(Setup { source: "entity: Items, approach: trickle, ignore: [Name]", ..TRICKLED }));
    assert_falls_back(&scene.sync(), "copy", "definition of the source");
    assert_has(&firm.hook(), json!({"loop": "live", "awaited": 0}));
}

#[test]
fn a_source_that_cannot_be_read_by_key_is_left_alone_until_an_event_comes() {
    let source = format!("{}, approach: trickle", REST.source);
    let firm = TrickleScene::live(Setup { erp: TRICKLED.erp, source: &source, ..REST });
    assert_has(&firm.scene.sync(), json!({"actual": "trickle"}));
    assert_eq!(firm.scene.erp.take_log().len(), 0);
    firm.rename(1);
    firm.announce([1]);
    assert_falls_back(&firm.scene.sync(), "incremental", "cannot be read by key");
    firm.scene.assert_in_step();
}

#[test]
fn a_schedule_trickles_by_itself() {
    let firm = TrickleScene::live(TRICKLED);
    firm.scene.activate(&format!("{}    triggers: [{{every: 1s}}]\n", firm.scene.config(TRICKLED)));
    firm.scene.call(&["resume", "items"]).exits(0);
    firm.rename(1);
    firm.announce([1]);
    eventually("the shop has the new name", || firm.scene.products.get(code(1)).filter(|it| it["Name"] == "renamed"));
    assert_eq!(rows_served(&firm.scene.erp.take_log()), 1);
}

fn companies(count: usize, setup: Setup<'_>) -> (TrickleScene, Vec<(String, Table)>) {
    let names: Vec<String> = (0..count).map(|number| format!("c{number:03}")).collect();
    let target = "id: '${partition}-${key}', upsert: 'PUT /products/${id}'";
    let firm = TrickleScene::new(Setup { partitions: &names.join(", "), target, ..setup });
    let tables: Vec<Table> =
        names.iter().map(|name| firm.scene.erp.table(name, items(TimestampStyle::Zoned))).collect();
    tables.iter().for_each(|table| table.put(item(0)));
    (firm, names.into_iter().zip(tables).collect())
}

fn companies_asked(scene: &Scene) -> BTreeSet<String> {
    let company = |path: &str| path.split('/').nth(1).unwrap_or_default().to_owned();
    scene.erp.take_log().iter().map(|exchange| company(&exchange.request.path)).collect()
}

#[test]
fn only_the_companies_that_had_events_are_asked() {
    let (firm, all) = companies(60, TRICKLED);
    let scene = &firm.scene;
    scene.run(&[]).exits(0);
    scene.call(&["webhooks", "assume-live", "items", "--partition", "c007"]).exits(0);
    assert_eq!(scene.json(&["status"])[0]["loops"], json!({"live": 1, "unproven": 59}));
    scene.call(&["webhooks", "assume-live"]).exits(0);

    let (busy, tables): (BTreeSet<String>, Vec<Table>) = all.into_iter().step_by(25).unzip();
    tables.iter().for_each(|table| table.put(item(1)));
    firm.serving
        .post_events(busy.iter().map(|name| json!({"entity": "Items", "key": code(1), "partition": name})).collect());
    scene.erp.take_log();
    let report = scene.run(&[]).exits(0).json();
    assert_eq!(companies_asked(scene), busy);
    assert_has(&report["totals"], json!({"partitions": 60, "inserted": 3, "delivered": 3}));
    let partitions = report["partitions"].as_array().unwrap();
    assert!(partitions.len() == 60 && partitions.iter().all(|it| it["actual"] == "trickle"), "{report:#}");
}

#[test]
fn only_the_companies_that_failed_are_run_again() {
    let (firm, _) = companies(8, TRICKLED);
    let scene = &firm.scene;
    let broken = scene.erp.when(|request| request.path.starts_with("/c003/")).then(Fault::status(403));
    scene.run(&[]).exits(1);
    broken.clear();
    scene.erp.take_log();
    assert_has(&scene.run(&["--failed"]).exits(0).json()["totals"], json!({"partitions": 1, "delivered": 1}));
    assert_eq!(companies_asked(scene), BTreeSet::from(["c003".to_owned()]));
    assert_has(&scene.run(&["--failed"]).exits(0).json()["totals"], json!({"partitions": 0}));
}

#[test]
fn a_throttled_company_delays_no_other() {
    let (firm, _) = companies(8, TRICKLED);
    let scene = &firm.scene;
    let throttled = scene.erp.when(|request| request.path.starts_with("/c000/")).then(Fault::retry_after(429, 80));
    let mut run = scene.spawn(&["run", "items"]);
    eventually("the others are delivered", || (scene.products.len() == 7).then_some(()));
    assert!(run.is_running() && throttled.hits() == 1, "they waited for the throttled one");
}

#[test]
fn a_fan_out_that_is_killed_goes_on_without_reading_a_company_twice() {
    let names: Vec<String> = (0..80).map(|number| format!("c{number:03}")).collect();
    let scene = Scene::new(Setup { partitions: &names.join(", "), target: "", ..ODATA });
    names.iter().for_each(|name| scene.erp.table(name, items(TimestampStyle::Zoned)).put(item(0)));
    let stored = || scene.list(&["partitions", "items", "--state", "ready"]);
    let later_companies = scene.erp.when(|request| request.path.as_str() >= "/c020/").then(Fault::Hang);
    let first = scene.spawn_until(&["run", "items", "--type", "full"], &later_companies);
    eventually("ten companies are stored", || (stored().len() >= 10).then_some(()));
    first.kill();
    let ready = stored();
    scene.erp.clear_faults();
    scene.erp.take_log();

    let _serving = Serving::start(&scene);
    eventually("the run ends", || (scene.json(&["runs"])[0]["state"] == "succeeded").then_some(()));
    assert_eq!(scene.rows("items").len(), 80);
    let asked = companies_asked(&scene);
    let twice: Vec<&Value> = ready.iter().filter(|it| asked.contains(it["partition"].as_str().unwrap())).collect();
    assert!(twice.is_empty(), "read again: {twice:#?}");
    assert!(names[20..].iter().all(|name| asked.contains(name)), "{asked:?}");
}

#[test]
fn unannounced_deletes_count_as_drift_although_they_are_held() {
    let firm = TrickleScene::live(IMPATIENT);
    (0..12).for_each(|number| firm.scene.items.delete(code(number)));
    let result = firm.scene.run_full().exits(3).json()["partitions"][0].take();
    assert_eq!((&result["held_deletes"], &result["missed_by_events"]), (&json!(12), &json!(12)));
    firm.await_hook("loop", "suspect");
}

#[test]
fn an_event_announces_its_row_in_any_letter_case() {
    let firm = TrickleScene::live(TRICKLED);
    [1, 2].into_iter().for_each(|number| firm.rename(number));
    firm.serving.post_events(json!({"entity": "Items", "key": code(1).to_lowercase()}));
    assert_eq!(firm.full()["missed_by_events"], 1);
    firm.serving.post_events(json!({"entity": "Items", "key": code(2).to_lowercase()}));
    assert_has(&firm.await_hook("awaited", 0), json!({"loop": "live"}));
}

#[test]
fn a_company_that_was_out_of_the_configuration_must_prove_its_loop_again() {
    let firm = TrickleScene::live(TRICKLED);
    firm.scene.activate(&firm.scene.config(Setup { partitions: "be", ..TRICKLED }));
    firm.scene.call(&["rollback"]).exits(0);
    assert_falls_back(&firm.scene.sync(), "incremental", "unproven");
}
