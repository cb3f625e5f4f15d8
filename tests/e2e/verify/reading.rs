//! The ways in which a target is read back, and targets that cannot be trusted or read.

use erpsync_sandbox::{Entity, Fault, Type};
use serde_json::json;

use super::{GET, LIST, MAP, READABLE, assert_finds_and_repairs, found, products_read_by, tamper, verify};
use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, Setup, assert_has, code, item, items};

const TAMPERED: [&str; 3] = ["differing A-001 name", "missing A-002", "extra X"];
const REPAIRS: [&str; 2] = ["PUT /api/products/A-001", "PUT /api/products/A-002"];

#[test]
fn a_paged_listing_is_compared_and_only_what_seems_wrong_is_read_by_itself() {
    let target = products_read_by(&format!("{LIST}, {GET}, paging: {{type: page, param: page}}"));
    let scene = Scene::delivered(Setup { target: &target, ..READABLE }, 7);
    scene.products.paged(3);
    assert_has(&verify(&scene, &[]).exits(0).json(), json!({"matching": 7, "records": [], "state": "succeeded"}));
    assert!(scene.shop.take_log().iter().all(|it| it.request.method == "GET" && it.request.path == "/api/products"));

    tamper(&scene);
    let report = verify(&scene, &[]).exits(3).json();
    assert_has(&report, json!({"matching": 5, "differing": 1, "missing": 1, "extra": 1, "repaired": 0}));
    let fields = json!([{"field": "name", "expected": "Item 1", "actual": "Edited"}]);
    assert_has(&report["records"][0], json!({"key": "A-001", "id": "A-001", "partition": "nl", "fields": fields}));
    assert_has(&report["records"][2], json!({"key": null, "id": "X", "state": "extra"}));
    assert_eq!(scene.take_writes(), [""; 0]);

    assert_finds_and_repairs(&scene, &["items"], &TAMPERED);
    assert_eq!(scene.take_writes(), REPAIRS);
    assert_eq!(scene.products.get("X").expect("an extra record stays")["name"], "Theirs");
}

#[test]
fn a_listing_alone_is_enough_and_get_alone_finds_all_but_extra_records() {
    for (read, expected) in [(LIST, &TAMPERED[..]), (GET, &TAMPERED[..2])] {
        let scene = Scene::delivered(Setup { target: &products_read_by(read), ..READABLE }, 5);
        tamper(&scene);
        let named = verify(&scene, &["--key", "A-001", "--key", "A-003"]).exits(3).json();
        assert_has(&named, json!({"matching": 1, "differing": 1, "missing": 0, "extra": 0}));
        assert_finds_and_repairs(&scene, &["items"], expected);
        assert_eq!(scene.take_writes(), REPAIRS);
    }
}

#[test]
fn find_serves_without_read_and_a_missing_record_gets_a_new_id() {
    let map = "Code: '${Code}', Name: '${Name}'";
    let scene = Scene::delivered(Setup { map, target: FIND_CREATE_UPDATE, ..ODATA }, 4);
    let id = |number| scene.orders.find("Code", &code(number))[0]["id"].clone();
    scene.orders.edit(id(1), json!({"Name": "Edited"}));
    scene.orders.remove(id(2));
    assert_finds_and_repairs(&scene, &["items"], &["differing A-001 Name", "missing A-002"]);
    assert_eq!((scene.orders.len(), id(2)), (4, json!(5)));
    assert_eq!(scene.json(&["trace", "items", "A-002"])["link"]["id"], 5);
}

#[test]
fn an_odata_target_needs_no_read() {
    let scene = Scene::with_items(ODATA, 5);
    let goods = scene.erp.table("be", Entity::new("Goods").key("Code", Type::String).field("Name", Type::String));
    scene.cap_pages(2);
    let url = scene.erp.url();
    scene.activate(&format!(
        "version: 1
connections:
  erp: {{type: odata, url: '{url}/nl/odata/v4'}}
  books: {{type: odata, url: '{url}/be/odata/v2'}}
routes:
  items:
    source: {{connection: erp, entity: Items, key: Code}}
    map: {{Code: '${{Code}}', Name: '${{Name}}'}}
    target: {{connection: books, entity: Goods, on_delete: delete}}
"
    ));
    scene.sync();
    goods.edit(code(1), json!({"Name": "Edited"}));
    goods.delete(code(2));
    goods.put(json!({"Code": "X"}));
    assert_finds_and_repairs(&scene, &["items"], &["differing A-001 Name", "missing A-002", "extra X"]);
    assert_eq!(goods.rows()[..5], Vec::from_iter((0..5).map(item)));
}

#[test]
fn a_listing_may_span_lines_and_a_key_may_be_as_long_as_keys_get() {
    let scene = Scene::new(Setup { target: &products_read_by(LIST), ..READABLE });
    let long = "k".repeat(512);
    scene.items.put(json!({"Code": long, "Name": "Long"}));
    scene.load(1);
    let listing = json!([{"sku": "A-000", "name": "Item 0"}, {"sku": long, "name": "Short"}]);
    scene.shop.when(|_| true).then(Fault::reply(200, &[("content-type", "application/json")], &format!("{listing:#}")));
    let report = verify(&scene, &[]).exits(3).json();
    assert_eq!((&report["matching"], found(&report)), (&json!(1), vec![format!("differing {long} name")]));
}

#[test]
fn a_target_that_cannot_be_read_says_which_key_to_add() {
    let scene = Scene::delivered(Setup { map: MAP, ..ODATA }, 2);
    verify(&scene, &[]).exits(1).tells(&["error: ", "add `read` to `target`"]);
    scene.call(&["verify", "items"]).exits(1).prints(&["failed: nothing was compared."]);
    assert!(scene.json(&["status"])[0]["verified"].is_null());

    let target =
        "upsert: 'PUT /products/${id}', delete: 'DELETE /products/${id}', read: {list: GET /products, id: '${ean}'}";
    scene.activate(&scene.config(Setup { target, ..READABLE }));
    verify(&scene, &[]).exits(1).tells(&["`read.id`"]);
    scene.activate(&scene.config(Setup { target: "", ..ODATA }));
    verify(&scene, &[]).exits(2).tells(&["has no target"]);
}

#[test]
fn an_outage_of_404s_makes_no_record_missing() {
    let scene = Scene::delivered(Setup { target: &products_read_by(GET), ..READABLE }, 3);
    scene.shop.when(|_| true).then(Fault::status(404));
    let report = verify(&scene, &["--repair"]).exits(3).json();
    assert_has(&report, json!({"missing": 0, "unknown": 3, "repaired": 0}));

    scene.activate(&scene.config(READABLE));
    assert_has(&verify(&scene, &["--repair"]).exits(1).json(), json!({"state": "failed", "missing": 0}));
    assert_eq!(scene.take_writes(), [""; 0]);
}

#[test]
fn a_record_that_cannot_be_compared_is_listed_and_stops_no_other() {
    let scene = Scene::delivered(Setup { target: &products_read_by(GET), ..READABLE }, 5);
    tamper(&scene);
    scene.shop.when(|request| request.path.ends_with("/A-003")).then(Fault::status(400));
    let report = verify(&scene, &["--repair"]).exits(3).json();
    assert_eq!(found(&report), ["differing A-001 name", "missing A-002", "unknown A-003"]);
    assert_has(&report, json!({"matching": 2, "repaired": 2, "unknown": 1}));
    assert!(report["records"][2]["error"].as_str().unwrap().contains("400"), "{report:#}");

    scene.shop.clear_faults();
    scene.activate(&scene.config(READABLE));
    scene.products.insert("Y", json!({"name": "Without a sku"}));
    let report = verify(&scene, &[]).exits(3).json();
    assert_has(&report, json!({"matching": 5, "extra": 1, "unknown": 1}));
    assert_eq!(found(&verify(&scene, &["--key", "nothing"]).exits(3).json()), ["unknown nothing"]);
}

#[test]
fn the_records_of_another_route_or_company_in_the_collection_are_not_extra() {
    let setup = Setup { partitions: "nl, be", ..READABLE };
    let spares = format!(
        "  spares:
    source: {{connection: erp, entity: Spares, key: Code}}
    map: {{{MAP}}}
    target: {{connection: shop, {}}}
",
        READABLE.target
    );
    let scene = Scene::extended(setup, &spares);
    scene.stock(2);
    scene.erp.table("be", items(erpsync_sandbox::TimestampStyle::Zoned)).put(item(7));
    for (company, number) in [("nl", 8), ("be", 9)] {
        let entity = Entity::new("Spares").key("Code", Type::String).field("Name", Type::String);
        scene.erp.table(company, entity).put(item(number));
    }
    scene.call(&["run", "--all"]).exits(0);
    assert_has(&scene.json(&["verify", "--all"]), json!({"matching": 5, "extra": 0, "routes": ["items", "spares"]}));
    scene.products.insert("X", json!({"sku": "X"}));
    let report = verify(&scene, &["--partition", "be"]).exits(0).json();
    assert_eq!((&report["matching"], found(&report)), (&json!(1), vec!["extra X".to_owned()]));
}
