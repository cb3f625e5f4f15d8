//! What keeps a repair from doing harm, and repairs without a person.

use erpsync_sandbox::{Fault, Request};
use serde_json::{Value, json};

use super::{GET, LIST, READABLE, found, products_read_by, tamper, verify};
use crate::support::{ODATA, Scene, Serving, Setup, assert_has, code, eventually};

fn is_listing(request: &Request) -> bool {
    request.path == "/api/products"
}

#[test]
fn a_record_that_is_written_once_is_only_reported() {
    let target = "find: 'GET /orders?Code=${payload.Code}', create: POST /orders, on_delete: keep";
    let scene = Scene::delivered(Setup { map: "Code: '${Code}', Name: '${Name}'", target, ..ODATA }, 3);
    let id = |number| scene.orders.find("Code", &code(number))[0]["id"].clone();
    scene.orders.edit(id(0), json!({"Name": "Edited"}));
    scene.orders.remove(id(1));
    let report = verify(&scene, &["--repair"]).exits(3).tells(&["takes each record only once"]).json();
    assert_eq!(found(&report), ["differing A-000 Name", "missing A-001"]);
    verify(&scene, &["--repair", "--key", "A-001"]).exits(3);
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn a_listing_that_fails_or_is_cut_short_repairs_nothing() {
    let paged = products_read_by(&format!("{LIST}, {GET}, paging: {{type: page, param: page}}"));
    let scene = Scene::delivered(Setup { target: &paged, ..READABLE }, 8);
    scene.products.paged(3);
    tamper(&scene);
    let broken = scene.shop.when(|request| request.param("page") == Some("2")).then(Fault::status(400));
    assert_has(&verify(&scene, &["--repair"]).exits(1).json(), json!({"differing": 0, "missing": 0, "records": []}));
    broken.clear();

    // Nothing in this reply says that more follows.
    let first_two = Value::from_iter(scene.products.records().into_values().take(2)).to_string();
    scene.shop.when(is_listing).then(Fault::reply(200, &[("content-type", "application/json")], &first_two));
    scene.activate(&scene.config(READABLE));
    let report = verify(&scene, &["--repair"]).exits(3).tells(&["nothing was repaired", "cut short"]).json();
    assert_eq!(found(&report), ["differing A-001 name", "missing A-002"]);
    scene.activate(&scene.config(Setup { target: &products_read_by(LIST), ..READABLE }));
    verify(&scene, &["--repair"]).exits(3).tells(&["nothing was repaired", "add `read.get`"]);
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn a_target_that_looks_empty_is_repaired_only_by_key() {
    let scene = Scene::delivered(READABLE, 3);
    (0..3).for_each(|number| drop(scene.products.remove(code(number))));
    let report = verify(&scene, &["--repair"]).exits(3).tells(&["looks empty", "--resend"]).json();
    assert_has(&report, json!({"missing": 3, "repaired": 0}));
    assert_eq!(scene.take_writes(), [""; 0]);
    assert_has(&verify(&scene, &["--repair", "--key", "A-001"]).exits(0).json(), json!({"missing": 1, "repaired": 1}));
    assert_eq!(scene.take_writes(), ["PUT /api/products/A-001"]);
}

#[test]
fn a_repair_that_the_target_refuses_says_why_and_stays_a_mismatch() {
    let scene = Scene::delivered(READABLE, 4);
    tamper(&scene);
    scene.products.refuse("The product is locked", |product| product["sku"] == "A-001");
    let report = verify(&scene, &["--repair"]).exits(3).json();
    assert_has(&report, json!({"differing": 1, "missing": 1, "repaired": 1}));
    assert!(report["records"][0]["error"].as_str().unwrap().contains("The product is locked"), "{report:#}");
    assert_eq!(found(&verify(&scene, &[]).exits(3).json()), ["differing A-001 name", "extra X"]);
}

#[test]
fn a_schedule_repairs_if_the_route_says_so() {
    let target = format!("{}, on_mismatch: repair", READABLE.target);
    let scene = Scene::extended(Setup { target: &target, ..READABLE }, "    triggers: [{every: 1s, run: verify}]\n");
    scene.load(4);
    scene.take_writes();
    tamper(&scene);
    scene.erp.take_log();
    scene.call(&["resume", "items"]).exits(0);
    let serving = Serving::start(&scene);
    assert_has(&serving.await_line("the verification ended"), json!({"differing": 1, "missing": 1, "repaired": 2}));
    let has_repaired = |run: &Value| run["verified"]["repaired"] == 2;
    let run = eventually("the run ends", || scene.list(&["runs"]).into_iter().find(has_repaired));
    assert_has(&run, json!({"action": "verify", "trigger": "schedule", "state": "succeeded"}));
    assert_eq!(scene.take_writes(), ["PUT /api/products/A-001", "PUT /api/products/A-002"]);
    assert!(scene.erp.take_log().is_empty(), "a verification asks the source nothing");
}
