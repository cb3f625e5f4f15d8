//! A long series of records that get a 5xx, beside others that would pass.

use std::collections::BTreeSet;
use std::ops::Range;

use erpsync_sandbox::Fault;

use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, Setup, code};

/// The shop answers `status` to every write of an item outside `good`.
fn scene_with(setup: Setup<'_>, count: usize, good: Range<usize>, status: u16) -> Scene {
    let scene = Scene::with_items(setup, count);
    let good: Vec<String> = good.map(code).collect();
    let is_bad = move |item: serde_json::Value| good.iter().all(|code| item["Code"] != *code);
    scene.shop.when(move |request| request.json().is_some_and(&is_bad)).then(Fault::status(status));
    scene
}

#[test]
fn a_hundred_good_records_behind_two_hundred_that_get_500_arrive_in_the_first_pass() {
    let scene = scene_with(ODATA, 300, 200..300, 500);
    scene.run(&[]).exits(3);
    assert_eq!(Vec::from_iter(scene.products.records().into_keys()), Vec::from_iter((200..300).map(code)));
    assert_eq!(scene.list(&["queue", "list", "--status", "failed"]).len(), 200);
}

#[test]
fn good_records_between_bad_ones_arrive_too_and_are_created_once() {
    let scene = scene_with(Setup { target: FIND_CREATE_UPDATE, ..ODATA }, 120, 50..80, 500);
    scene.run(&[]).exits(3);
    assert!((50..80).all(|number| scene.orders.find("Code", &code(number)).len() == 1));
    assert_eq!(scene.orders.len(), 30);
}

#[test]
fn good_records_behind_some_that_get_503_arrive_in_the_first_pass() {
    let scene = scene_with(Setup { shop: "limits: {concurrency: 1}", ..ODATA }, 40, 30..40, 503);
    scene.run(&[]).exits(3);
    assert_eq!(scene.products.len(), 10);
}

#[test]
fn an_outage_costs_twenty_records_in_each_pass_and_pauses_the_lane() {
    let scene = scene_with(Setup { shop: "limits: {concurrency: 1}", ..ODATA }, 300, 0..0, 500);
    for _ in 0..2 {
        scene.run(&[]).exits(3).tells(&["is paused until", "500"]);
        assert_eq!(BTreeSet::from_iter(scene.take_writes()).len(), 20);
    }
    assert!(scene.list(&["queue", "list"]).iter().all(|entry| entry["attempts"] == 0));
}
