//! Master data, and documents that are written once.

use erpsync_sandbox::{Fault, Request};
use serde_json::{Value, json};

use super::reading::HOSTILE;
use super::{BERLIN, Firm};
use crate::support::{Ended, assert_has};
use crate::verify::{assert_finds_and_repairs, found};

const BATCHED: &str = "batch: {size: 10}";

/// A firm whose route `out` writes the records that are pushed as they are.
fn writer(version: &str, key: &str, target: &str) -> Firm {
    let route = format!("  out: {{source: {{push: true, key: {key}}}, target: {{connection: sap, {target}}}}}\n");
    Firm::of(version, BERLIN, &route)
}

fn order_desk(target: &str) -> Firm {
    let target = format!("entity: Orders, match: [NumAtCard, CardCode], on_delete: keep, {target}");
    let firm = writer("v2", "Address", &target);
    firm.add_item("A");
    firm.acme.add("BusinessPartners", json!({"CardCode": "C"}));
    firm
}

fn order(reference: &str) -> Value {
    json!({"Address": format!("key {reference}"), "NumAtCard": reference, "CardCode": "C", "DocDueDate": "2031-05-06",
           "DocumentLines": [{"ItemCode": "A", "Quantity": 2}]})
}

fn changed(mut record: Value) -> Value {
    record["Comments"] = "Changed".into();
    record
}

fn is_create(request: &Request) -> bool {
    request.method == "POST" && !request.path.ends_with("/Login")
}

impl Firm {
    #[track_caller]
    fn send(&self, records: impl IntoIterator<Item = Value>) -> Ended {
        self.call_with_input(&["push", "out"], &Value::from_iter(records).to_string()).exits(0);
        self.call(&["run", "out"])
    }

    fn documents(&self) -> [usize; 2] {
        ["Orders", "Drafts"].map(|set| self.acme.rows(set).len())
    }
}

#[test]
fn items_with_hostile_keys_are_created_updated_and_deleted() {
    for (version, batch) in [("v1", ""), ("v2", ""), ("v1", BATCHED), ("v2", BATCHED)] {
        let firm = writer(version, "ItemCode", &format!("entity: Items, on_delete: delete, {batch}"));
        firm.add_item(HOSTILE[0]);
        for price in ["1.50", "1234567890123.123456"] {
            let prices = json!([{"PriceList": 1, "Price": price.parse::<Value>().unwrap(), "Currency": "EUR"}]);
            firm.send(HOSTILE.map(|code| json!({"ItemCode": code, "ItemPrices": prices}))).exits(0);
            let held = Vec::from_iter(firm.acme.rows("Items").iter().map(|item| item["ItemPrices"].clone()));
            assert_eq!(held, vec![prices; HOSTILE.len()]);
        }
        let gone = Value::from_iter(HOSTILE.map(|code| json!({"ItemCode": code})));
        firm.acme.delete("Items", HOSTILE[1]);
        firm.call_with_input(&["push", "out", "--delete"], &gone.to_string()).exits(0);
        firm.call(&["run", "out"]).exits(0);
        assert_eq!(firm.acme.rows("Items"), [] as [Value; 0]);
        assert_eq!(firm.sap.log().iter().any(|line| line.request.path.ends_with("$batch")), !batch.is_empty());
    }
}

#[test]
fn child_rows_that_are_sent_twice_are_there_once() {
    for batch in ["", BATCHED] {
        let firm = writer("v2", "CardCode", &format!("entity: BusinessPartners, on_delete: keep, {batch}"));
        let partners = |cities: &[&str]| {
            let addresses = Value::from_iter(cities.iter().map(|city| json!({"AddressName": city, "City": city})));
            ["C1", "C2"].map(|code| json!({"CardCode": code, "BPAddresses": addresses}))
        };
        for cities in [&["Bonn", "Kiel"][..], &["Ulm"]] {
            firm.send(partners(cities)).exits(0);
            firm.call(&["remap", "out", "--resend"]).exits(0);
            for code in ["C1", "C2"] {
                let partner = firm.acme.get("BusinessPartners", code).unwrap();
                let held = partner["BPAddresses"].as_array().unwrap().iter().map(|it| it["City"].as_str().unwrap());
                assert_eq!(Vec::from_iter(held), cities);
            }
        }
        assert_eq!(firm.acme.get("BusinessPartners", "C1").unwrap()["DataVersion"], 4);
    }
}

#[test]
fn a_composite_key_addresses_its_record() {
    let firm = writer("v2", "[ItemCode, CardCode]", "entity: SpecialPrices, on_delete: delete");
    for price in [1, 2] {
        firm.send(["K'1", "K/2"].map(|card| json!({"ItemCode": "A,B", "CardCode": card, "Price": price}))).exits(0);
        assert_eq!(Vec::from_iter(firm.acme.rows("SpecialPrices").iter().map(|it| &it["Price"])), [price; 2]);
    }
}

#[test]
fn a_refused_record_of_a_batch_fails_alone_with_saps_words() {
    for version in ["v1", "v2"] {
        let firm = writer(version, "ItemCode", &format!("entity: Items, on_delete: keep, {BATCHED}"));
        let item = |n: usize| json!({"ItemCode": format!("A{n}"), "Valid": if n == 3 { "maybe" } else { "tYES" }});
        firm.send((0..20).map(item)).exits(3);
        let entry = firm.only_entry();
        assert_has(&entry, json!({"key": "A3", "status": "failed"}));
        assert!(entry["error"].to_string().contains("'maybe' is not a valid value"), "{entry}");
        assert_eq!(firm.acme.rows("Items").len(), 19);
    }
}

#[test]
fn an_order_is_written_once_although_its_answer_is_lost_or_it_changes() {
    for (batch, needs_approval) in [("", false), ("", true), (BATCHED, false)] {
        for fault in [Fault::DropAfterApplying, Fault::FailAfterApplying] {
            let firm = order_desk(batch);
            firm.acme.require_approval("Orders", needs_approval);
            let lost = firm.sap.when(is_create).once().then(fault);
            firm.send([order("O'1"), order("2")]);
            firm.send([changed(order("O'1"))]).exits(0);
            assert_eq!((lost.hits(), firm.documents()), (1, if needs_approval { [0, 2] } else { [2, 0] }));
            assert!(firm.acme.rows("Orders").iter().all(|order| order["DataVersion"] == 1));
        }
    }
}

#[test]
fn an_order_that_may_still_land_is_not_sent_again() {
    let firm = order_desk("");
    firm.sap.when(is_create).once().then(Fault::DropBeforeApplying);
    firm.send([order("1")]).exits(3);
    firm.call(&["queue", "sync"]).exits(3);
    assert_eq!((&firm.only_entry()["status"], firm.documents()), (&json!("outcome_unknown"), [0, 0]));
}

#[test]
fn a_draft_counts_as_the_order_before_and_after_its_approval() {
    for batch in ["", BATCHED] {
        let firm = order_desk(batch);
        firm.acme.require_approval("Orders", true);
        firm.send([order("1"), order("2")]).exits(0);
        firm.call(&["trace", "out", "key 1"]).exits(0).prints(&["Drafts("]);
        firm.acme.approve(1);
        for key in ["key 1", "key 2"] {
            firm.call(&["link", "clear", "out", key]).exits(0);
        }
        firm.call(&["run", "out", "--type", "full"]).exits(0);
        assert_eq!(firm.documents(), [1, 2]);
    }
}

#[test]
fn a_draft_that_its_batch_rolled_back_is_not_taken_for_delivered() {
    let firm = order_desk(BATCHED);
    let part = "--b\r\nContent-Type: application/http\r\n\r\nHTTP/1.1 404 Not Found\r\n\
                Location: /b1s/v2/Drafts(1)\r\n\r\n{}\r\n--b--\r\n";
    let answer = Fault::reply(200, &[("content-type", "multipart/mixed; boundary=b")], part);
    firm.sap.when(|request| request.path.ends_with("$batch")).once().then(answer);
    firm.send((0..10).map(|number| order(&number.to_string()))).exits(0);
    assert_eq!(firm.documents(), [10, 0]);
}

#[test]
fn a_stock_transfer_is_found_among_its_own_drafts() {
    let firm = writer("v2", "Comments", "entity: StockTransfers, match: Comments, on_delete: keep");
    firm.add_item("A");
    firm.acme.require_approval("StockTransfers", true);
    firm.acme.add("StockTransferDrafts", json!({"Comments": "1"}));
    firm.acme.add("StockTransferDrafts", json!({"Comments": "2", "DocObjectCode": "1250000001"}));
    firm.send(["1", "2"].map(|it| json!({"Comments": it, "StockTransferLines": [{"ItemCode": "A"}]}))).exits(0);
    assert_eq!(["StockTransfers", "StockTransferDrafts"].map(|set| firm.acme.rows(set).len()), [0, 3]);
}

#[test]
fn an_update_waits_for_the_approval_and_then_goes_to_the_order() {
    let firm = order_desk("update: always");
    firm.acme.add("Orders", order("another"));
    firm.acme.require_approval("Orders", true);
    firm.send([order("1")]).exits(0);
    firm.send([changed(order("1"))]).exits(3);
    assert!(firm.only_entry()["error"].to_string().contains("awaits approval"));
    firm.acme.approve(1);
    firm.call(&["queue", "sync"]).exits(0);
    let comments = Vec::from_iter(firm.acme.rows("Orders").iter().map(|order| order["Comments"].clone()));
    assert_eq!(comments, [Value::Null, "Changed".into()]);
    assert_eq!(firm.acme.get("Orders", 2).unwrap()["DocumentLines"].as_array().unwrap().len(), 1);
}

#[test]
fn a_cancelled_order_matches_but_another_customers_order_or_another_kind_of_draft_does_not() {
    let firm = order_desk("");
    firm.acme.add("Orders", order("1"));
    firm.acme.cancel("Orders", 1);
    firm.acme.add("Orders", json!({"NumAtCard": "2", "CardCode": "D"}));
    firm.acme.add("Drafts", json!({"NumAtCard": "3", "CardCode": "C", "DocObjectCode": "oInvoices"}));
    firm.send(["1", "2", "3"].map(order)).exits(0);
    assert_eq!(firm.documents(), [4, 1]);
}

#[test]
fn several_matches_are_left_to_a_person() {
    let firm = order_desk("");
    (0..2).for_each(|_| drop(firm.acme.add("Orders", order("1"))));
    firm.send([order("1")]).exits(3);
    assert!(firm.only_entry()["error"].to_string().contains("say which with `link set`"));
    firm.call(&["link", "set", "out", "key 1", "2"]).exits(0);
    assert_eq!((firm.list(&["queue", "list"]).len(), firm.documents()), (0, [2, 0]));
}

#[test]
fn an_order_with_a_blank_reference_is_neither_matched_nor_sent() {
    let firm = order_desk("");
    firm.acme.add("Orders", json!({"CardCode": "C"}));
    let mut unnamed = order("none");
    unnamed["NumAtCard"] = Value::Null;
    firm.send([order(""), order("  "), unnamed]).exits(3);
    assert_eq!(firm.list(&["queue", "list", "--status", "missing_required_values"]).len(), 3);
    assert_eq!(firm.documents(), [1, 0]);
}

#[test]
fn a_user_field_can_be_the_reference_and_a_write_outlives_its_session() {
    let firm = writer("v1", "U_ExtRef", "entity: InventoryGenEntries, match: U_ExtRef, on_delete: keep");
    firm.acme.add_fields("Orders", "U_ExtRef:50");
    firm.add_item("A");
    firm.acme.add("InventoryGenEntries", json!({"U_ExtRef": "1"}));
    let clock = firm.sap.clock().clone();
    firm.sap.when(is_create).once().then(Fault::before(move |_| clock.advance(std::time::Duration::from_hours(1))));
    firm.send([1, 2].map(|number| json!({"U_ExtRef": number, "DocumentLines": [{"ItemCode": "A"}]}))).exits(0);
    assert_eq!((firm.acme.rows("InventoryGenEntries").len(), firm.sap.logins()), (2, 2));
}

#[test]
fn a_payment_that_awaits_approval_is_one_draft() {
    let firm = writer("v2", "CounterReference", "entity: IncomingPayments, match: CounterReference, on_delete: keep");
    firm.acme.add("BusinessPartners", json!({"CardCode": "C"}));
    firm.acme.require_approval("IncomingPayments", true);
    let payment = |reference| json!({"CounterReference": reference, "CardCode": "C"});
    let mut outgoing = payment("2");
    outgoing["DocObjectCode"] = "bopot_OutgoingPayments".into();
    firm.acme.add("PaymentDrafts", outgoing);
    firm.send(["1", "2"].map(payment)).exits(0);
    firm.call(&["link", "clear", "out", "1"]).exits(0);
    firm.call(&["run", "out", "--type", "full"]).exits(0);
    assert_eq!(["IncomingPayments", "PaymentDrafts"].map(|set| firm.acme.rows(set).len()), [0, 3]);
}

#[test]
fn items_are_verified_and_repaired_and_orders_only_verified() {
    let firm = writer("v2", "ItemCode", "entity: Items, on_delete: delete");
    let prices = json!([{"PriceList": 1, "Price": 1.5, "Currency": "EUR"}]);
    firm.send(["A", "B", "C"].map(|code| json!({"ItemCode": code, "ItemName": "Ours", "ItemPrices": prices}))).exits(0);
    firm.rename("A", "Edited");
    firm.acme.delete("Items", "B");
    firm.add_item("X");
    assert_finds_and_repairs(&firm, &["out"], &["differing A ItemName", "missing B", "extra X"]);

    let desk = order_desk("");
    desk.send([changed(order("1")), order("2")]).exits(0);
    assert_eq!(desk.json(&["verify", "out"])["matching"], 2);
    let first = desk.acme.rows("Orders").into_iter().find(|it| it["NumAtCard"] == "1").unwrap();
    desk.acme.edit("Orders", first["DocEntry"].clone(), json!({"Comments": "Theirs"}));
    let report = desk.call(&["verify", "out", "--repair", "--json"]).exits(3).tells(&["only once"]).json();
    assert_eq!((found(&report), desk.documents()), (vec!["differing key 1 Comments".to_owned()], [2, 0]));
}
