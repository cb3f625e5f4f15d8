//! A cancelled run publishes no version, and its totals say what it did.

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use crate::scene::{ODATA, Scene, Setup, assert_has, code, is_page};
use crate::stored;
use crate::support::eventually;

#[track_caller]
fn cancel_latest(scene: &Scene) -> Value {
    let run = scene.json(&["runs"])[0]["run"].take();
    let cancelled = scene.json(&["cancel", run.as_str().expect("a run has an id")]);
    assert_eq!(cancelled["state"], "cancelled");
    cancelled
}

#[test]
fn a_run_that_is_cancelled_after_its_last_checkpoint_publishes_nothing() {
    for flags in [&[][..], &["--resend"], &["--baseline"]] {
        let scene = Scene::new(ODATA);
        scene.stock(10);
        scene.sync();
        scene.call(&["resume", "items"]).exits(0);
        scene.take_writes();
        (0..10).for_each(|number| scene.items.edit(code(number), json!({"Name": "renamed"})));
        scene.cap_pages(2);
        let page = scene.erp.when(is_page).nth(5).then(Fault::Hang);
        let running = scene.spawn(&[&["run", "items", "--type", "full", "--json"], flags].concat());
        page.arrived_blocking();
        assert_has(&cancel_latest(&scene)["totals"], json!({"updated": 0, "delivered": 0}));
        page.release();
        running.wait().exits(1);
        assert_eq!((&scene.partition()["version"], scene.take_writes().len()), (&json!(1), 0));

        assert_eq!(scene.sync()["updated"], 10);
        scene.assert_in_step();
    }
}

#[test]
fn a_run_that_is_cancelled_during_delivery_counts_the_requests_that_were_under_way() {
    let scene = Scene::new(Setup { shop: "limits: {concurrency: 1}", ..ODATA });
    scene.stock(40);
    let write = scene.shop.when(|request| request.method == "PUT").nth(5).then(Fault::Hang);
    let running = scene.spawn(&["run", "items", "--json"]);
    write.arrived_blocking();
    cancel_latest(&scene);
    write.release();
    let totals = json!({"inserted": 40, "delivered": 5, "left_in_queue": 35});
    assert_has(&running.wait().exits(1).json()["totals"], totals.clone());
    assert_has(&scene.json(&["runs"])[0]["totals"], totals);
    assert_eq!(scene.products.len(), 5);
}

#[test]
fn a_run_that_is_cancelled_once_it_has_published_reports_its_version() {
    let scene = Scene::new(ODATA);
    scene.stock(3000);
    // Its deliveries never end, so the run is there to be cancelled whenever the version appears.
    let writes = scene.shop.when(|_| true).then(Fault::Hang);
    let running = scene.spawn(&["run", "items", "--json"]);
    let is_version = |item: &stored::Item| item.collection.starts_with("versions#");
    eventually("the version is published", || stored::items(&scene).into_iter().find(is_version));
    assert_eq!(cancel_latest(&scene)["totals"]["inserted"], 3000);
    writes.release();
    assert_eq!(running.wait().exits(1).json()["totals"]["delivered"], scene.products.len());
}
