//! Webhooks and schedules under `serve`.

use erpsync_sandbox::{Entity, Fault, Type};
use serde_json::{Value, json};

use crate::support::{ODATA, REST, Scene, Serving, Setup, assert_has, code, eventually, rows_served};

const HOOKED: Setup<'static> = Setup { erp: "webhook: {scheme: token, secret: '${secrets.HOOK}'}", ..ODATA };
const ALL_EVENTS: &str = "{event: [created, changed, deleted]}";

struct EventScene {
    serving: Serving,
    scene: Scene,
}

impl EventScene {
    /// Loads 100 items by hand, and leaves the route paused. `more` follows the route in the file.
    fn paused(setup: Setup<'_>, triggers: &str, more: &str) -> Self {
        let scene = Scene::new(setup);
        scene.activate(&format!("{}    triggers: [{triggers}]\n{more}", scene.config(setup)));
        scene.set_secret("HOOK", "open-sesame");
        scene.load(100);
        scene.erp.take_log();
        scene.shop.take_log();
        Self { serving: Serving::start(&scene), scene }
    }

    fn resumed(setup: Setup<'_>, triggers: &str, more: &str) -> Self {
        let live = Self::paused(setup, triggers, more);
        live.scene.call(&["resume", "items"]).exits(0);
        live
    }

    fn announce(&self, operation: &str, numbers: impl IntoIterator<Item = usize>) {
        self.serving.post_events(
            numbers.into_iter().map(|n| json!({"entity": "Items", "key": code(n), "operation": operation})).collect(),
        );
    }

    fn rename(&self, number: usize) {
        self.scene.items.edit_keeping_timestamp(code(number), json!({"Name": "renamed"}));
    }

    fn await_renamed(&self, number: usize) {
        eventually("the shop has the new name", || {
            self.scene.products.get(code(number)).filter(|it| it["Name"] == "renamed")
        });
    }

    #[track_caller]
    fn await_status(&self, pointer: &str, wanted: impl Into<Value>) -> Value {
        let wanted = wanted.into();
        let status = || self.scene.list(&["status"]).into_iter().find(|route| route["route"] == "items");
        eventually(&format!("{pointer} is {wanted}"), || status().filter(|it| it.pointer(pointer) == Some(&wanted)))
    }

    /// The newest run, once all have ended.
    fn last_run(&self) -> Value {
        let runs = || Some(self.scene.list(&["runs"])).filter(|runs| runs.iter().all(|run| run["state"] != "running"));
        eventually("the runs end", runs).remove(0)
    }
}

#[test]
fn an_events_run_reads_just_the_named_records_several_to_a_request_and_moves_no_position() {
    let live = EventScene::resumed(HOOKED, ALL_EVENTS, "");
    let position = live.scene.partition()["position"].take();
    (0..30).chain([99]).for_each(|number| live.rename(number));
    live.scene.items.delete(code(30));
    live.announce("changed", 0..=30);
    (0..30).for_each(|number| live.await_renamed(number));

    assert_has(&live.last_run(), json!({"trigger": "event", "state": "succeeded"}));
    let log = live.scene.erp.take_log();
    assert!(log.len() <= 4 && rows_served(&log) == 30, "{} requests gave {} rows", log.len(), rows_served(&log));
    assert_eq!((live.scene.products.get(code(30)), live.scene.take_writes().len()), (None, 31));
    assert_has(&live.scene.list(&["versions", "items"])[1], json!({"actual": "trickle", "updated": 30, "deleted": 1}));
    assert_eq!(live.scene.partition()["position"], position);
    live.await_status("/inbox/keys", 0);
}

#[test]
fn webhooks_out_of_order() {
    let live = EventScene::resumed(HOOKED, ALL_EVENTS, "");
    live.rename(1);
    for operation in ["created", "deleted", "created", "deleted"] {
        live.announce(operation, [1]);
    }
    live.await_renamed(1);
    live.await_status("/inbox/keys", 0);
    live.last_run();
    assert_eq!(live.scene.take_writes(), ["PUT /api/products/A-001"]);
}

#[test]
fn a_paused_route_collects_events_and_works_them_off_when_resumed() {
    let live = EventScene::paused(HOOKED, &format!("{ALL_EVENTS}, {{every: 1s}}"), "");
    live.rename(1);
    live.announce("changed", [1]);
    assert_has(&live.await_status("/inbox/keys", 1), json!({"paused": true, "next_run": null}));
    assert_eq!((live.scene.list(&["runs"]).len(), live.scene.erp.take_log().len()), (1, 0));

    live.scene.call(&["resume", "items"]).exits(0);
    live.await_renamed(1);
    assert!(live.scene.list(&["runs"]).iter().any(|run| run["trigger"] == "resume"));
}

#[test]
fn an_event_that_starts_no_run_is_taken_in_by_the_next() {
    let live =
        EventScene::resumed(HOOKED, "{event: [changed], when: '${event.data.urgent && row.Name == \"renamed\"}'}", "");
    let event = |number, urgent| json!({"entity": "items", "key": code(number), "data": {"urgent": urgent}});
    [1, 2, 4].into_iter().for_each(|number| live.rename(number));
    live.announce("created", [1]);
    live.serving.post_events(json!([event(2, false), event(3, true)]));
    live.await_status("/inbox/keys", 3);
    assert_eq!(live.scene.list(&["runs"]).len(), 1);

    live.serving.post_events(event(4, true));
    [1, 2, 4].into_iter().for_each(|number| live.await_renamed(number));
}

#[test]
fn an_event_of_another_entity_names_records_through_its_row() {
    let trigger = "{event: [created], entity: Moves, keys: '${split(row.Items, \" \")}'}";
    let live =
        EventScene::resumed(HOOKED, trigger, "  moves:\n    source: {connection: erp, entity: Moves, key: Id}\n");
    let moves = live.scene.erp.table("nl", Entity::new("Moves").key("Id", Type::Int64).field("Items", Type::String));
    moves.put(json!({"Id": 9007199254740993_i64, "Items": "A-001 A-002"}));
    // The service's description was read before it had this entity.
    let live = EventScene { serving: Serving::start(&live.scene), ..live };
    [1, 2].into_iter().for_each(|number| live.rename(number));
    live.serving.post_events(json!({"entity": "Moves", "key": 9007199254740993_i64, "operation": "created"}));
    [1, 2].into_iter().for_each(|number| live.await_renamed(number));
}

#[test]
fn events_of_an_unknown_entity_or_partition_are_counted_and_block_nothing() {
    let live = EventScene::resumed(HOOKED, ALL_EVENTS, "");
    live.rename(1);
    live.serving.post_events(json!([
        {"entity": "Orders", "key": 1},
        {"entity": "Orders", "key": 2},
        {"entity": "Items", "key": ["a", "b"]},
        {"entity": "Items", "key": code(1), "partition": "fr"},
        {"entity": "Items", "key": code(1), "partition": "nl"},
    ]));
    live.await_renamed(1);
    let status = live.await_status("/ignored_events/unknown_entity", 2);
    assert_has(
        &status["ignored_events"],
        json!({"unknown_partition": 1, "unusable": 1, "last": "there is no partition `fr`"}),
    );
    let shown = live.scene.call(&["status"]).exits(0);
    assert!(format!("{}{}", shown.stdout, shown.stderr).contains("there is no partition `fr`"), "{shown}");
}

#[test]
fn a_record_that_cannot_be_read_stays_in_the_inbox_and_stops_no_other() {
    let live = EventScene::resumed(HOOKED, ALL_EVENTS, "");
    let names_it =
        |request: &erpsync_sandbox::Request| request.param("$filter").is_some_and(|it| it.contains("eq 'A-002'"));
    live.scene.erp.when(names_it).then(Fault::status(500));
    (1..4).for_each(|number| live.rename(number));
    live.announce("changed", 1..4);
    [1, 3].into_iter().for_each(|number| live.await_renamed(number));
    assert_eq!(live.last_run()["state"], "attention");
    let status = live.await_status("/inbox", json!({"keys": 1, "records": 0, "failing": 1, "more": false}));
    assert!(status["error"].as_str().unwrap().starts_with("`A-002` could not be read"), "{status}");

    live.rename(4);
    live.announce("changed", [4]);
    live.await_renamed(4);
    assert_eq!(live.last_run()["state"], "succeeded");

    live.scene.erp.clear_faults();
    live.scene.sync();
    live.await_renamed(2);
    live.await_status("/inbox/keys", 0);
}

#[test]
fn an_empty_answer_proves_no_delete_while_the_source_lists_nothing() {
    let live = EventScene::resumed(HOOKED, ALL_EVENTS, "");
    live.scene.items.clear();
    live.announce("deleted", [1]);
    let status = live.await_status("/inbox/failing", 1);
    assert!(status["error"].as_str().unwrap().contains("--allow-deletes"), "{status}");
    assert_eq!(live.scene.products.len(), 100);

    live.scene.run(&["--allow-deletes"]).exits(0);
    assert_eq!((live.scene.products.len(), live.scene.products.get(code(1))), (99, None));
}

#[test]
fn a_source_that_cannot_be_read_by_key_gets_a_wider_read() {
    let live = EventScene::resumed(Setup { erp: HOOKED.erp, ..REST }, ALL_EVENTS, "");
    live.scene.items.edit(code(1), json!({"Name": "renamed"}));
    live.announce("changed", [1]);
    live.await_renamed(1);
    live.scene.items.delete(code(2));
    live.announce("deleted", [2]);
    eventually("the product is deleted", || live.scene.products.get(code(2)).is_none().then_some(()));
    let approaches: Vec<Value> =
        live.scene.list(&["versions", "items"]).iter().map(|it| it["actual"].clone()).collect();
    assert_eq!(approaches[..3], ["copy", "incremental", "copy"]);
}

#[test]
fn schedules_of_different_types_each_start_their_runs() {
    let live = EventScene::resumed(HOOKED, "{every: 1s}, {every: 3s, run: full}", "");
    live.scene.items.delete(code(2));
    eventually("the product is deleted", || live.scene.products.get(code(2)).is_none().then_some(()));
    for run_type in ["incremental", "full"] {
        let is_it =
            |run: &Value| run["trigger"] == "schedule" && run["type"] == run_type && run["state"] == "succeeded";
        eventually("a scheduled run succeeds", || live.scene.list(&["runs"]).into_iter().find(is_it));
    }
    assert!(live.await_status("/paused", false)["next_run"].is_string());
}

#[test]
fn a_route_that_was_removed_comes_back_paused_and_shows_where_its_webhooks_go() {
    let scene = Scene::new(HOOKED);
    scene.call(&["resume", "items"]).exits(0);
    scene.activate(&scene.config(HOOKED).replace("  items:", "  others:"));
    scene.activate(&format!("public_url: https://sync.example.com/\n{}", scene.config(HOOKED)));
    assert_has(
        &scene.json(&["status"])[0],
        json!({"paused": true, "webhook_url": "https://sync.example.com/hooks/erp"}),
    );
    assert!(scene.call(&["check", "--connect"]).exits(1).stdout.contains("erpsync secret set HOOK"));
}

#[test]
fn a_get_that_finds_nothing_at_all_deletes_nothing() {
    let source = format!("{}, get: 'GET /Itmes/${{key}}'", REST.source);
    let live = EventScene::resumed(Setup { erp: HOOKED.erp, source: &source, ..REST }, ALL_EVENTS, "");
    live.announce("changed", 0..5);
    live.await_status("/inbox/failing", 5);
    assert_eq!(live.scene.products.len(), 100);
}

#[test]
fn too_many_announced_deletes_are_held() {
    let live = EventScene::resumed(HOOKED, ALL_EVENTS, "");
    (0..30).for_each(|number| live.scene.items.delete(code(number)));
    live.announce("deleted", 0..30);
    live.await_status("/held_deletes", 30);
    assert_eq!(live.scene.products.len(), 100);
}

#[test]
fn allow_deletes_ends_with_the_run_that_is_cancelled() {
    let live = EventScene::resumed(HOOKED, ALL_EVENTS, "");
    (0..30).for_each(|number| live.scene.items.delete(code(number)));
    live.scene.run_full().exits(3);
    let held_up = live.scene.erp.when(|_| true).once().then(Fault::Hang);
    live.announce("changed", [50]);
    held_up.arrived_blocking();
    let _waiting = live.scene.spawn(&["run", "items", "--type", "full", "--allow-deletes"]);
    let is_it = |run: &Value| run["trigger"] == "person" && run["state"] == "running";
    let run = eventually("the run waits", || live.scene.list(&["runs"]).into_iter().find(is_it));
    live.rename(51);
    live.announce("changed", [51]);
    live.await_status("/inbox/keys", 2);
    live.scene.call(&["cancel", run["run"].as_str().unwrap()]).exits(0);
    held_up.release();
    live.await_renamed(51);
    assert_eq!(
        (live.await_status("/inbox/keys", 0)["held_deletes"].as_u64(), live.scene.products.len()),
        (Some(30), 100)
    );
}

#[test]
fn what_waits_for_a_shop_says_why_and_follows_a_rollback() {
    let live = EventScene::resumed(HOOKED, ALL_EVENTS, "");
    let bad = live.scene.config(Setup { map: "Name: BAD", ..HOOKED });
    live.scene.activate(&format!("{bad}    triggers: [{ALL_EVENTS}]\n"));
    live.scene.shop.when(|_| true).then(Fault::status(401));
    for number in [1, 2] {
        live.rename(number);
        live.announce("changed", [number]);
        live.await_status("/queue/undelivered", number);
        live.last_run();
    }
    assert!(live.await_status("/queue/failing", 1)["error"].as_str().unwrap().contains("401"));
    live.scene.call(&["rollback"]).exits(0);
    live.scene.shop.clear_faults();
    [1, 2].into_iter().for_each(|number| live.await_renamed(number));
}
