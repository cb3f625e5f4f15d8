//! A cancelled run publishes no version, and its totals say what it did.

use erpsync_sandbox::Fault;
use serde_json::json;

use crate::support::{ODATA, Scene, Setup, assert_has, code, eventually, is_page, stored};

#[test]
fn a_run_that_is_cancelled_after_its_last_checkpoint_publishes_nothing() {
    for flags in [&[][..], &["--resend"], &["--baseline"]] {
        let scene = Scene::synced(ODATA, 10);
        scene.call(&["resume", "items"]).exits(0);
        scene.take_writes();
        (0..10).for_each(|number| scene.items.edit(code(number), json!({"Name": "renamed"})));
        scene.cap_pages(2);
        let page = scene.erp.when(is_page).nth(5).then(Fault::Hang);
        let running = scene.spawn_until(&[&["run", "items", "--type", "full", "--json"], flags].concat(), &page);
        assert_has(&scene.cancel_latest()["totals"], json!({"updated": 0, "delivered": 0}));
        page.release();
        running.wait().exits(1);
        assert_eq!((&scene.partition()["version"], scene.take_writes().len()), (&json!(1), 0));

        assert_eq!(scene.sync()["updated"], 10);
        scene.assert_in_step();
    }
}

#[test]
fn a_run_that_is_cancelled_during_delivery_counts_the_requests_that_were_under_way() {
    let scene = Scene::with_items(Setup { shop: "limits: {concurrency: 1}", ..ODATA }, 40);
    let write = scene.shop.when(|request| request.method == "PUT").nth(5).then(Fault::Hang);
    let running = scene.spawn_until(&["run", "items", "--json"], &write);
    scene.cancel_latest();
    write.release();
    let totals = json!({"inserted": 40, "delivered": 5, "left_in_queue": 35});
    assert_has(&running.wait().exits(1).json()["totals"], totals.clone());
    assert_has(&scene.json(&["runs"])[0]["totals"], totals);
    assert_eq!(scene.products.len(), 5);
}

#[test]
fn a_run_that_is_cancelled_once_it_has_published_reports_its_version() {
    let scene = Scene::with_items(ODATA, 3000);
    // Its deliveries never end, so the run is there to be cancelled whenever the version appears.
    let writes = scene.shop.when(|_| true).then(Fault::Hang);
    let running = scene.spawn(&["run", "items", "--json"]);
    let is_version = |item: &stored::Item| item.collection.starts_with("versions#");
    eventually("the version is published", || stored::items(&scene).into_iter().find(is_version));
    assert_eq!(scene.cancel_latest()["totals"]["inserted"], 3000);
    writes.release();
    assert_eq!(running.wait().exits(1).json()["totals"]["delivered"], scene.products.len());
}
