//! Finding out why a record is not in the shop, and fixing it: `queue`, `trace` and `link`.

use erpsync_sandbox::Fault;
use serde_json::{Value, json};

use crate::support::{FIND_CREATE_UPDATE, ODATA, Scene, Setup, assert_has, code, eventually};

pub(crate) const WITHOUT_FIND: Setup<'static> =
    Setup { target: "create: POST /orders, update: 'PUT /orders/${id}'", ..ODATA };

fn keys(scene: &Scene, filter: &[&str]) -> Value {
    scene.list(&[&["queue", "list"], filter].concat()).iter().map(|entry| entry["key"].clone()).collect()
}

fn with_unknown_outcome(fault: Fault) -> Scene {
    let scene = Scene::with_items(Setup { shop: "settle: 1s", ..WITHOUT_FIND }, 1);
    scene.orders.insert(9_007_199_254_740_992_u64, json!({"Code": "another"}));
    scene.shop.when(|_| true).once().then(fault);
    scene.run(&[]).exits(3);
    scene.call(&["queue", "retry", "--status", "outcome_unknown"]).exits(3);
    scene.call(&["queue", "show"]).exits(0).prints(&["`link set` or `link clear`"]);
    assert_has(&scene.json(&["queue", "list"])[0], json!({"status": "outcome_unknown", "parked": true}));
    assert_eq!(scene.take_writes(), ["POST /api/orders"]);
    scene
}

#[test]
fn a_skip_holds_until_the_row_changes_or_it_is_retried() {
    let scene = Scene::with_items(ODATA, 2);
    scene.products.refuse("No", |_| true);
    scene.run(&[]).exits(3);
    for (call, told) in
        [("skip", "--all"), ("retry items", "--all"), ("skip items A-9", "no entry"), ("list --status odd", "`failed`")]
    {
        scene.call(&["queue"].into_iter().chain(call.split(' ')).collect::<Vec<_>>()).exits(2).tells(&[told]);
    }
    scene.call(&["queue", "skip", "items", "A-000", "A-001", "A-9"]).exits(0).prints(&["Skipped 2"]).tells(&["3 keys"]);
    scene.products.accept_all();
    scene.run_full().exits(0);
    scene.json(&["remap", "items", "--resend"]);
    assert_eq!((scene.products.len(), keys(&scene, &[])), (0, json!([])));
    scene.call(&["trace", "items", "A-000"]).exits(0).prints(&["An operator has skipped it"]);

    scene.items.edit(code(0), json!({"Name": "Anvil"}));
    scene.sync();
    assert_eq!((scene.products.len(), keys(&scene, &["--status", "skip"])), (1, json!(["A-001"])));
    scene.json(&["queue", "retry", "--status", "skip"]);
    scene.assert_in_step();
}

#[test]
fn link_set_adopts_what_an_unanswered_create_made_and_keeps_its_id_digit_for_digit() {
    const ID: &str = "9007199254740993";
    let scene = with_unknown_outcome(Fault::DropAfterApplying);
    scene.call(&["link", "set", "items", "A-000", "007"]).exits(3).prints(&["404"]);
    assert_eq!(scene.take_writes(), ["PUT /api/orders/007"; 2]);
    scene.call(&["link", "set", "items", "A-000", ID]).exits(0).prints(&[ID, "It was sent with the present payload"]);
    assert_eq!((scene.take_writes(), scene.orders.len()), (vec![format!("PUT /api/orders/{ID}")], 2));

    let notes = "  notes:
    source: {connection: erp, entity: Items, key: Code}
    map: {order: '${link(\"items\", Code)}', path: 'orders/${link(\"items\", Code)}'}
    target: {connection: shop, upsert: 'PUT /products/${id}'}";
    scene.activate(&(scene.config(WITHOUT_FIND) + notes));
    scene.json(&["run", "notes"]);
    assert_eq!(scene.products.get(code(0)).unwrap().to_string(), format!(r#"{{"order":{ID},"path":"orders/{ID}"}}"#));
    assert_eq!(scene.json(&["link", "set", "items", "A-000", ID, "--text"])["record"]["link"]["id"], ID);
    scene.call(&["link", "set", "items", "A-9", "1"]).exits(2).tells(&["no record `A-9`"]);
    scene.call(&["link", "set", "notes", "A-000", "1"]).exits(2).tells(&["upsert"]);
}

#[test]
fn the_link_of_a_record_that_is_skipped_can_be_set_and_cleared() {
    let scene = Scene::with_items(WITHOUT_FIND, 1);
    scene.orders.insert(7, json!({}));
    scene.activate(&(scene.config(WITHOUT_FIND) + "    skip: ${Code == 'A-000'}\n"));
    scene.run(&[]).exits(0);
    scene.call(&["link", "set", "items", "A-000", "8"]).exits(0).prints(&["has the id 8"]);
    scene.call(&["link", "clear", "items", "A-000"]).exits(0).prints(&["has no id"]);
    scene.call(&["link", "set", "items", "A-000", "7"]).exits(0);
    assert_eq!(scene.take_writes(), [""; 0]);
    scene.activate(&scene.config(WITHOUT_FIND));
    scene.run_full().exits(0);
    assert_eq!(scene.take_writes(), ["PUT /api/orders/7"]);
}

#[test]
fn a_closed_pipe_hides_no_exit_status() {
    let scene = Scene::with_items(ODATA, 1);
    scene.shop.when(|_| true).then(Fault::status(422));
    let status = |args: &[&str]| {
        let (_, closed) = std::io::pipe().unwrap();
        scene.command(args).stdout(closed).output().unwrap().status.code()
    };
    assert_eq!(status(&["run", "items"]), Some(3));
    scene.erp.when(|_| true).then(Fault::status(401));
    assert_eq!([status(&["run", "items", "--json"]), status(&["check", "--connect"])], [Some(1); 2]);
}

#[test]
fn a_find_that_is_added_later_looks_up_a_parked_create() {
    let scene = with_unknown_outcome(Fault::DropAfterApplying);
    scene.activate(&scene.config(Setup { target: FIND_CREATE_UPDATE, ..ODATA }));
    scene.sync();
    assert_eq!(scene.orders.find("Code", "A-000").len(), 1);
}

#[test]
fn link_clear_has_a_create_that_never_arrived_sent_once_more() {
    let scene = with_unknown_outcome(Fault::DropBeforeApplying);
    eventually("`settle` has passed", || {
        scene
            .call(&["link", "clear", "items", "A-000"])
            .stdout
            .contains("It was sent with the present payload")
            .then_some(())
    });
    scene.run_full().exits(0);
    assert_eq!(scene.take_writes(), ["POST /api/orders"]);
    assert_eq!(scene.orders.find("Code", "A-000").len(), 1);
}

#[test]
fn no_row_key_or_answer_can_steer_the_terminal() {
    const ODD: &str = "a\u{1b}[2J\u{9b}2J\u{7}\r\u{7f}\u{202e}z";
    let scene = Scene::new(Setup { source: "entity: Items, label: Name", ..ODATA });
    scene.items.put(json!({"Code": ODD, "Name": ODD, ODD: 1}));
    scene.shop.when(|_| true).then(Fault::reply(400, &[], ODD));
    scene.run(&[]).exits(3);
    let calls: [&[&str]; 7] = [
        &["queue", "list"],
        &["queue", "list", "--each"],
        &["queue", "show"],
        &["trace", "items", ODD],
        &["plan"],
        &["status"],
        &["rows", "items"],
    ];
    for call in calls.into_iter().flat_map(|call| [call.to_vec(), [call, &["--json"]].concat()]) {
        let printed = scene.call(&call).exits(0).prints(&["2J"]).stdout;
        assert!(!printed.contains(|it: char| it != '\n' && (it.is_control() || it == '\u{202e}')), "{printed:?}");
    }
    assert_eq!(keys(&scene, &[]), json!([ODD]));
}
