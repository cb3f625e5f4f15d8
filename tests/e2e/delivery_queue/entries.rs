//! What keeps a record back, and what a failure costs it.

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, Setup, UPSERT, assert_has, code, eventually};

const MAP: &str = "Code: '${Code}', title: '${Name}', status: 1";
const RELEASED: &str = "    released: ${Blocked != true}\n";

/// Three items, and a route with these further lines.
fn scene_with(target: &str, lines: &str) -> Scene {
    let setup = Setup { map: MAP, target, ..ODATA };
    let scene = Scene::extended(setup, lines);
    scene.stock(3);
    scene
}

fn error_of(entry: &Value) -> &str {
    entry["error"].as_str().expect("the entry has an error")
}

#[test]
fn an_unreleased_record_is_not_sent_and_one_that_was_is_kept_deleted_or_marked() {
    let held = |status: u8| Some(json!({"Code": code(1), "title": "Item 1", "status": status}));
    for (choice, expected) in
        [("", held(1)), ("on_unreleased: delete", None), ("on_unreleased: {set: {status: 2}}", held(2))]
    {
        let scene = scene_with(&format!("{UPSERT}, {choice}"), RELEASED);
        scene.items.edit(code(0), json!({"Blocked": true}));
        scene.sync();
        assert_eq!(scene.take_writes(), ["PUT /api/products/A-001", "PUT /api/products/A-002"]);

        scene.items.edit(code(1), json!({"Blocked": true, "Name": "Secret"}));
        scene.sync();
        assert_eq!(scene.products.get(code(1)), expected, "{choice}");
        assert_eq!(scene.json(&["queue", "list"]), json!([]));
        scene.take_writes();
        scene.run_full().exits(0);
        assert_eq!(scene.take_writes(), [""; 0], "{choice}");

        scene.items.edit(code(0), json!({"Blocked": false}));
        scene.items.edit(code(1), json!({"Blocked": false, "Name": "Item 1"}));
        scene.sync();
        assert_eq!((scene.products.len(), scene.products.get(code(1))), (3, held(1)), "{choice}");
    }
}

#[test]
fn a_skipped_record_is_left_as_it_is() {
    let scene = scene_with(&format!("{UPSERT}, on_unreleased: delete"), &format!("{RELEASED}    skip: ${{Manual}}\n"));
    scene.items.edit(code(0), json!({"Manual": true}));
    scene.sync();
    assert_eq!(scene.take_writes(), ["PUT /api/products/A-001", "PUT /api/products/A-002"]);

    scene.items.edit(code(1), json!({"Manual": true, "Blocked": true, "Name": "Anvil"}));
    scene.sync();
    assert_eq!(scene.take_writes(), [""; 0]);

    scene.items.edit(code(1), json!({"Manual": false, "Blocked": false}));
    scene.sync();
    assert_eq!(scene.products.get(code(1)).unwrap()["title"], "Anvil");
}

#[test]
fn a_deleted_record_can_be_kept_or_marked_and_is_taken_up_again_when_it_returns() {
    for (choice, status) in [("keep", 1), ("{set: {status: 2}}", 2)] {
        let scene = scene_with(&format!("{FIND_CREATE_UPDATE}, on_delete: {choice}"), "");
        scene.sync();
        let id = scene.orders.find("Code", &code(1))[0]["id"].clone();
        scene.items.delete(code(1));
        scene.run_full().exits(0);
        assert_has(&scene.orders.get(&id).unwrap(), json!({"title": "Item 1", "status": status}));
        scene.take_writes();
        scene.run_full().exits(0);
        assert_eq!(scene.take_writes(), [""; 0], "{choice}");

        scene.items.put(json!({"Code": code(1), "Name": "Back"}));
        scene.sync();
        assert_eq!(scene.take_writes(), [format!("PUT /api/orders/{id}")]);
        assert_has(&scene.orders.get(&id).unwrap(), json!({"title": "Back", "status": 1}));
    }
}

#[test]
fn nothing_starts_on_a_connection_that_is_off_or_past_its_end() {
    for (off, reason) in [("enabled: false", "is not enabled"), ("active_until: 2001-02-03", "was active until")] {
        let scene = Scene::with_items(Setup { erp: off, ..ODATA }, 2);
        scene.run(&[]).exits(2).tells(&["`erp`", reason]);
        assert!(scene.erp.log().is_empty());

        scene.activate(&scene.config(Setup { shop: off, ..ODATA }));
        scene.run(&[]).exits(3).tells(&["`shop`", reason]);
        assert!(scene.shop.log().is_empty());
        assert_has(&scene.json(&["queue", "list"])[1], json!({"status": "new", "attempts": 0}));

        scene.activate(&scene.config(Setup { shop: "enabled: true, active_until: 2999-01-01", ..ODATA }));
        scene.catch_up();
    }
}

#[test]
fn a_stuck_lane_holds_up_no_other() {
    let images = "  images:
    priority: 1
    lane: slow
    source: {connection: erp, entity: Items, key: Code}
    target: {connection: shop, upsert: 'PUT /images/${id}'}";
    let scene = scene_with(UPSERT, images);
    let images = scene.shop.with_client_ids("images");
    let stuck = scene.shop.when(|request| request.path.contains("/images/")).then(Fault::Hang);
    // The products can pass only while an image hangs.
    let gate = scene.shop.when(|request| request.path.contains("/products/")).then(Fault::Hang);
    let run = scene.spawn_until(&["run", "--all"], &stuck);
    gate.release();
    eventually("the products are delivered", || scene.list(&["queue", "list", "items"]).is_empty().then_some(()));
    assert_eq!((scene.products.len(), images.len()), (3, 0));

    stuck.release();
    run.wait().exits(0);
    assert_eq!(images.len(), 3);
}

#[test]
fn a_refused_record_is_parked_after_six_attempts_until_its_row_changes() {
    let scene = scene_with(UPSERT, "");
    scene.products.refuse("The title is taken", |product| product["title"] == "Item 1");
    for attempts in 1..=6 {
        scene.run(&[]).exits(3);
        assert_has(&scene.only_entry(), json!({"status": "failed", "attempts": attempts, "parked": attempts == 6}));
    }
    assert_eq!(scene.take_writes().len(), 2 + 6);
    scene.run_full().exits(3);
    assert_eq!(scene.take_writes(), [""; 0]);
    assert!(error_of(&scene.only_entry()).contains("The title is taken"));

    scene.items.edit(code(1), json!({"Name": "Anvil"}));
    scene.sync();
    assert_eq!(scene.products.len(), 3);
}

#[test]
fn an_outage_spends_no_attempts() {
    for fault in [Fault::status(500), Fault::status(503), Fault::status(401), Fault::DropBeforeApplying] {
        let scene = scene_with(UPSERT, "");
        let outage = scene.shop.when(|_| true).then(fault);
        for _ in 0..3 {
            let hits = outage.hits();
            scene.run(&[]).exits(3);
            assert!(outage.hits() > hits, "each run tries");
        }
        let attempts: Vec<_> = scene.list(&["queue", "list"]).iter().map(|entry| entry["attempts"].clone()).collect();
        assert_eq!(attempts, [0, 0, 0]);
        outage.clear();
        scene.sync();
        assert_eq!(scene.products.len(), 3);
    }
}

#[test]
fn an_answer_from_before_an_outage_that_comes_during_it_spends_no_attempts() {
    let scene = scene_with(UPSERT, "");
    let slow = scene.shop.when(|request| request.path.ends_with("/A-000")).then(Fault::HangAfterApplying);
    let outage = scene.shop.when(|request| !request.path.ends_with("/A-000")).then(Fault::status(500));
    let running = scene.spawn(&["run", "items"]);
    let failed = || scene.list(&["queue", "list", "--status", "failed"]);
    eventually("the others have failed", || (slow.hits() == 1 && failed().len() == 2).then_some(()));
    slow.release();
    running.wait().exits(3);

    let hits = outage.hits();
    scene.run(&[]).exits(3);
    assert!(outage.hits() > hits, "they are tried again");
    assert_eq!(Vec::from_iter(failed().iter().map(|entry| entry["attempts"].clone())), [0, 0]);
}

#[test]
fn a_record_that_always_gets_500_while_others_pass_spends_its_attempts() {
    let scene = scene_with(UPSERT, "");
    scene.shop.when(|request| request.path.ends_with("/A-000")).then(Fault::status(500));
    // An attempt counts once a record that was sent after the one before has passed, which can take a run longer.
    let parked = (0..13).find_map(|round| {
        scene.items.edit(code(1), json!({"Name": format!("Round {round}")}));
        scene.run(&[]).exits(3);
        assert_eq!(scene.products.get(code(1)).unwrap()["title"], format!("Round {round}"));
        Some(scene.only_entry()).filter(|entry| entry["parked"] == true)
    });
    assert_has(&parked.expect("it is parked"), json!({"key": code(0), "status": "failed", "attempts": 6}));
}

#[test]
fn a_record_that_always_gets_503_blocks_no_other() {
    let scene = Scene::with_items(Setup { shop: "limits: {concurrency: 1}", ..ODATA }, 3);
    scene.shop.when(|request| request.path.ends_with("/A-000")).then(Fault::status(503));
    scene.run(&[]).exits(3);
    assert_eq!((scene.products.len(), &scene.only_entry()["key"]), (2, &json!(code(0))));
}

#[test]
fn maintenance_stops_a_pass_after_a_few_creates() {
    let scene =
        Scene::with_items(Setup { shop: "limits: {concurrency: 1}", target: "create: POST /orders", ..ODATA }, 10);
    scene.shop.when(|_| true).then(Fault::status(503));
    scene.run(&[]).exits(3);
    assert_eq!(scene.take_writes().len(), 3);
}

#[test]
fn a_create_that_always_gets_500_while_others_pass_is_parked_with_the_answer() {
    let scene = Scene::with_items(Setup { shop: "settle: 0s", target: FIND_CREATE_UPDATE, ..ODATA }, 2);
    scene.shop.when(|request| request.json().is_some_and(|order| order["Code"] == code(0))).then(Fault::status(500));
    let parked = (0..13).find_map(|round| {
        scene.items.edit(code(1), json!({"Name": format!("Round {round}")}));
        scene.run(&[]).exits(3);
        Some(scene.json(&["queue", "show"])[0].take()).filter(|entry| entry["parked"] == true)
    });
    let parked = parked.expect("it is parked");
    assert_eq!((&parked["attempts"], &parked["answer"]["status"]), (&json!(6), &json!(500)));
}

#[test]
fn an_expression_that_fails_for_one_row_fails_that_entry_and_names_the_field() {
    let map = "tiers: {$each: '${Prices}', $map: {each: '${item.Total / item.Count}'}}";
    let setup = Setup { map, ..ODATA };
    let scene = Scene::extended(setup, "    released: ${Live ?? true}\n");
    scene.items.put(json!({"Code": "A", "Prices": [{"Total": 6, "Count": 2}, {"Total": 6, "Count": 0}]}));
    scene.items.put(json!({"Code": "B", "Prices": [{"Total": 6, "Count": 4}]}));
    scene.items.put(json!({"Code": "C", "Live": "Y"}));
    scene.run(&[]).exits(3);
    assert_eq!(json!(scene.products.records()), json!({"B": {"tiers": [{"each": 1.5}]}}));
    let entries = scene.list(&["queue", "list"]);
    assert_eq!(entries.len(), 2);
    for (entry, (key, field)) in entries.iter().zip([("A", "tiers[1].each"), ("C", "`released`")]) {
        assert_has(entry, json!({"key": key, "status": "failed", "attempts": 1}));
        assert!(error_of(entry).contains(field), "{entry}");
    }
}

#[test]
fn a_huge_or_binary_error_body_is_cut_and_kept_as_text() {
    let huge = format!("Too long: {}", "é".repeat(1_000_000)).into_bytes();
    let binary = [b"Garbled: \x1b[2J".to_vec(), (0..=255).cycle().take(100_000).collect()].concat();
    for (body, start) in [(huge, "Too long: éé"), (binary, "Garbled:")] {
        let scene = scene_with(UPSERT, "");
        let reply = Fault::Reply { status: 400, headers: Vec::new(), body };
        scene.shop.when(|request| request.path.ends_with("/A-001")).then(reply);
        let run = scene.run(&[]).exits(3);
        let entry = scene.only_entry();
        let error = error_of(&entry);
        assert!(error.contains("400") && error.contains(start) && error.len() < 2200, "{error}");
        let listed = scene.call(&["queue", "list"]).exits(0);
        for text in [error, &listed.stdout, &run.stderr] {
            assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text:?}");
        }
        assert_eq!(scene.products.len(), 2);
    }
}
