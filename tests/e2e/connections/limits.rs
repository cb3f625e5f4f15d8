//! A connection's limits, among processes on one data folder.

use std::time::Duration;

use erpsync_sandbox::Fault;

use crate::support::{ODATA, Scene, Setup};

/// Adds the route `twins`, which sends the same items to the same shop in a lane of its own.
fn two_lanes(limits: &str, items: usize) -> Scene {
    let setup = Setup { shop: limits, ..ODATA };
    let scene = Scene::new(setup);
    let twins = "  twins:
    source: {connection: erp, entity: Items, key: Code}
    lane: twins
    target: {connection: shop, id: 'twin-${key}', upsert: 'PUT /products/${id}'}
";
    scene.activate(&(scene.config(setup) + twins));
    scene.stock(items);
    scene
}

#[test]
fn two_processes_share_the_concurrency() {
    let scene = two_lanes("limits: {concurrency: 4}", 30);
    scene.shop.set_latency(Duration::from_millis(20));
    let stuck = scene.shop.when(|request| request.path.ends_with("/A-000")).once().then(Fault::Hang);
    let first = scene.spawn_until(&["run", "items"], &stuck);

    // It ends while the first process is still in the middle of a request.
    scene.call(&["run", "twins"]).exits(0);
    stuck.release();
    first.wait().exits(0);
    assert_eq!(scene.products.len(), 60);
    assert!(scene.shop.peak_concurrency() <= 4, "{}", scene.shop.peak_concurrency());
}

#[test]
fn two_processes_share_the_days_requests_and_a_later_one_finds_none_left() {
    let scene = two_lanes("limits: {per_day: 50}", 40);
    scene.shop.set_latency(Duration::from_millis(20));
    for running in ["items", "twins"].map(|route| scene.spawn(&["run", route])) {
        running.wait();
    }
    assert_eq!(scene.shop.log().len(), 50);
    scene.call(&["run", "items", "twins"]).tells(&["`per_day` limit is used up"]);
    assert_eq!(scene.shop.log().len(), 50);
}

#[test]
fn a_process_that_ends_hands_back_what_it_did_not_use() {
    let scene = two_lanes("limits: {concurrency: 1, per_day: 40}", 1);
    scene.sync();
    scene.stock(40);
    scene.run_full().exits(0);
    scene.assert_in_step();
}

#[test]
fn a_retry_after_holds_back_the_next_process() {
    let scene = two_lanes("limits: {concurrency: 1}", 3);
    scene.shop.when(|_| true).once().then(Fault::retry_after(429, 3_600));
    scene.call(&["run", "items"]).tells(&["429"]);
    scene.call(&["run", "twins"]).tells(&["asked for a wait"]);
    assert_eq!(scene.shop.log().len(), 1);
}
