//! Items and sales orders that are pushed, and written to a company.

use erpsync_sandbox::business_central::BcAccess;
use erpsync_sandbox::{Fault, Request};
use serde_json::{Value, json};

use super::{Firm, number, stock};
use crate::support::{Ended, Serving, assert_has};
use crate::verify::assert_finds_and_repairs;

fn item_writer(more: &str) -> Firm {
    Firm::new(&format!(
        "  out:
    source: {{push: true, key: ref}}
    map: {{number: '${{sku}}', displayName: '${{name}}', unitPrice: '${{price ?? 0}}'}}
    target: {{connection: bc, entity: items, on_delete: delete, {more}}}"
    ))
}

fn order_writer(more: &str) -> Firm {
    let firm = Firm::new(&format!(
        "  out:
    source: {{push: true, key: ref}}
    map:
      externalDocumentNumber: ${{ref}}
      customerNumber: C1
      shipToCity: ${{city}}
      salesOrderLines:
        $each: ${{skus}}
        $as: sku
        $map: {{lineType: Item, lineObjectNumber: '${{sku}}', quantity: 2}}
    target: {{connection: bc, entity: salesOrders, on_delete: keep, {more}}}"
    ));
    firm.company.put("customers", json!({"number": "C1"}));
    stock(&firm.company, 2);
    firm
}

fn item(index: usize, name: &str) -> Value {
    json!({"ref": index, "sku": number(index), "name": name})
}

fn order(reference: &str, city: &str) -> Value {
    json!({"ref": reference, "city": city, "skus": [number(0), number(1)]})
}

fn error(status: u16, code: &str, message: &str) -> Fault {
    Fault::reply(status, &[], &json!({"error": {"code": code, "message": message}}).to_string())
}

fn posts_order(request: &Request) -> bool {
    request.method == "POST" && request.path.ends_with("/salesOrders")
}

impl Firm {
    #[track_caller]
    fn send(&self, records: Value, flags: &[&str]) -> Ended {
        self.call_with_input(&[&["push", "out"], flags].concat(), &records.to_string()).exits(0);
        self.call(&["run", "out"])
    }

    fn title(&self, index: usize) -> Value {
        self.company.get("items", &number(index)).expect("the item is there")["displayName"].take()
    }
}

#[test]
fn items_are_found_created_renamed_and_deleted_with_plain_numbers() {
    let firm = item_writer("");
    stock(&firm.company, 1);
    let tiny: Value = "1.5E-06".parse().unwrap();
    firm.send(json!([item(0, "Found"), {"ref": 1, "sku": "o'neil & co", "name": "New", "price": tiny}]), &[]).exits(0);
    let created = firm.company.get("items", "O'NEIL & CO").unwrap();
    assert_eq!((firm.title(0), created["unitPrice"].to_string()), (json!("Found"), "0.0000015".into()));

    firm.send(item(1, "Renamed"), &[]).exits(0);
    assert_eq!(firm.company.get("items", &number(1)).unwrap()["id"], created["id"]);
    firm.send(json!({"ref": 0}), &["--delete"]).exits(0);
    assert_eq!(firm.company.rows("items").len(), 1);
    let changes = firm.take_requests("/items(");
    assert!(changes.len() == 3 && changes.iter().all(|it| it.header("if-match").is_some()));
}

#[test]
fn a_value_that_the_system_has_recalculated_fails_its_record() {
    let mut firm = item_writer("");
    firm.send(item(0, "First"), &[]).exits(0);
    let mut held = firm.company.get("items", &number(0)).unwrap();
    held["unitPrice"] = 9.into();
    firm.bc.when(|it| it.method == "PATCH").then(Fault::reply(200, &[], &held.to_string()));
    let token = firm.json(&["token", "create", "test", "--configuration", "none", "--execution", "full"]);
    firm.project.set_variable("ERPSYNC_TOKEN", token["token"].as_str().unwrap());
    firm.call_with_input(&["push", "out"], &item(0, "Second").to_string()).exits(0);
    let serving = Serving::start(&firm);
    firm.call(&["run", "out", "--url", serving.url()]).exits(3);
    assert_eq!(serving.await_line("Business Central holds other values than were sent")["fields"], "unitPrice");
    firm.call(&["queue", "list", "--json", "--url", serving.url()]).prints(&["than were sent, in unitPrice"]);
}

#[test]
fn a_stale_tag_is_read_anew_and_a_lock_is_sat_out() {
    let firm = item_writer("");
    firm.send(item(0, "First"), &[]).exits(0);
    let stale = error(409, "Request_EntityChanged", "Another user has already changed the record.");
    firm.bc.when(|it| it.method == "PATCH").once().then(stale);
    firm.send(item(0, "Second"), &[]).exits(0);
    assert!(firm.take_requests("/items(").last().unwrap().header("if-match").unwrap().starts_with("W/\""));
    assert_eq!(firm.title(0), "Second");

    let locked = error(409, "Internal_ServerError", "The activity was deadlocked with another user.");
    firm.bc.when(|it| it.method == "POST" && it.path.ends_with("/items")).once().then(locked);
    firm.send(item(1, "After the lock"), &[]).exits(0);
    assert_eq!(firm.title(1), "After the lock");
}

#[test]
fn a_record_that_is_gone_is_told_from_an_endpoint_that_is_gone() {
    let firm = item_writer("");
    firm.send((0..3).map(|index| item(index, "First")).collect(), &[]).exits(0);
    (0..2).for_each(|index| firm.company.delete("items", &number(index)));
    firm.send(item(0, "Again"), &[]).exits(0);
    assert_eq!(firm.title(0), "Again");
    firm.send(json!({"ref": 1}), &["--delete"]).exits(0);

    let outage = firm.bc.when(|it| it.path.contains("/items")).then(error(404, "BadRequest_NotFound", "No resource"));
    firm.send(json!({"ref": 2}), &["--delete"]).exits(3);
    assert_has(&firm.json(&["queue", "list"])[0], json!({"key": "2", "type": "delete", "status": "failed"}));
    outage.clear();
    firm.call(&["queue", "sync"]).exits(0);
    assert_eq!(firm.company.rows("items").len(), 1);
}

#[test]
fn in_a_batch_one_bad_record_fails_alone() {
    let firm = item_writer("batch: {size: 10}");
    stock(&firm.company, 3);
    let name = |index| if index == 4 { "x".repeat(101) } else { "Batched".to_owned() };
    firm.send((0..10).map(|index| item(index, &name(index))).collect(), &[]).exits(3);
    assert!((0..10).filter(|index| *index != 4).all(|index| firm.title(index) == "Batched"));
    let [entry] = &firm.list(&["queue", "list"])[..] else { panic!("one entry is left") };
    let cause = entry["error"].as_str().unwrap();
    assert!(entry["key"] == "4" && cause.contains("at most 100") && !cause.contains("CorrelationId"), "{entry}");
    let batches = firm.take_requests("/$batch");
    assert!(!batches.is_empty() && batches.iter().all(|it| it.json().is_some_and(|it| it["requests"].is_array())));
}

#[test]
fn like_errors_are_alike_without_their_correlation_ids() {
    let firm = order_writer("");
    firm.company.edit("items", &number(1), json!({"blocked": true}));
    firm.send(json!([order("W-1", "Gent"), order("W-2", "Oslo")]), &[]).exits(3);
    let entries = firm.list(&["queue", "list"]);
    assert_eq!(entries[0]["error"], entries[1]["error"]);
    let listed = firm.call(&["queue", "list"]).exits(0).prints(&["is blocked"]);
    assert!(listed.stdout.contains("W-1, W-2") && !listed.stdout.contains("CorrelationId"), "{listed}");
    assert!(firm.company.rows("salesOrders").is_empty());
}

#[test]
fn a_write_without_permission_says_so_and_arrives_once_it_is_given() {
    let firm = item_writer("");
    firm.bc.configure(|it| it.access = BcAccess::ReadOnly);
    firm.send(item(0, "Waits"), &[]).exits(3);
    firm.call(&["queue", "list", "--json"]).prints(&["permission sets"]);
    firm.bc.configure(|it| it.access = BcAccess::Full);
    firm.call(&["queue", "sync"]).exits(0);
    assert_eq!(firm.title(0), "Waits");
}

#[test]
fn an_order_whose_answer_is_lost_is_written_once_with_its_lines() {
    let firm = order_writer("");
    firm.bc.when(posts_order).once().then(Fault::DropAfterApplying);
    firm.send(order("w-1", "Gent"), &[]);
    firm.call(&["queue", "sync"]).exits(0);
    firm.send(order("w-1", "Oslo"), &[]).exits(0);
    let [held] = &firm.company.rows("salesOrders")[..] else { panic!("there is one order") };
    assert_has(held, json!({"externalDocumentNumber": "W-1", "shipToCity": "Gent"}));
    assert_eq!(firm.company.rows("salesOrderLines").len(), 2);
    assert_eq!(firm.json(&["trace", "out", "w-1"])["link"]["id"], held["id"]);
}

#[test]
fn an_order_that_was_posted_before_the_look_up_is_found_among_the_invoices() {
    let firm = order_writer("");
    let company = firm.company.clone();
    let post = move |_: &Request| drop(company.post_order(company.rows("salesOrders")[0]["id"].as_str().unwrap()));
    firm.bc.when(posts_order).once().then(Fault::after(post));
    firm.bc.when(posts_order).once().then(Fault::DropAfterApplying);
    firm.send(order("W-1", "Gent"), &[]);
    firm.call(&["queue", "sync"]).exits(0);
    assert!(firm.company.rows("salesOrders").is_empty());
    let invoice = format!("salesInvoices({})", firm.company.rows("salesInvoices")[0]["id"].as_str().unwrap());
    assert_eq!(firm.json(&["trace", "out", "W-1"])["link"]["id"], invoice);
}

#[test]
fn an_order_that_may_be_updated_is_not_made_anew_once_it_is_posted() {
    let firm = order_writer("update: always, create_only: [salesOrderLines]");
    firm.send(order("W-1", "Gent"), &[]).exits(0);
    firm.send(order("W-1", "Oslo"), &[]).exits(0);
    let held = firm.company.rows("salesOrders").remove(0);
    assert_eq!(held["shipToCity"], "Oslo");
    firm.company.post_order(held["id"].as_str().unwrap());
    firm.send(order("W-1", "Rome"), &[]).exits(3);
    firm.call(&["queue", "list", "--json"]).prints(&["has been posted"]);
    assert!(firm.company.rows("salesOrders").is_empty());
}

#[test]
fn items_are_verified_and_repaired_and_an_order_matches_with_its_lines() {
    let firm = item_writer("");
    firm.send(json!([item(0, "Anvil"), item(1, "Bolt"), item(2, "Chain")]), &[]).exits(0);
    firm.company.edit("items", &number(0), json!({"unitPrice": 5}));
    firm.company.delete("items", &number(1));
    let extra = format!("extra {}", firm.company.put("items", json!({"number": "X"})));
    assert_finds_and_repairs(&firm, &["out"], &["differing 0 unitPrice", "missing 1", &extra]);

    let firm = order_writer("");
    firm.send(order("W-1", "Ede"), &[]).exits(0);
    assert_has(&firm.json(&["verify", "out"]), json!({"matching": 1, "records": []}));
}
