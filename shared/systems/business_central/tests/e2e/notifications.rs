//! What Business Central posts, and what it gets back.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;

use super::{CLIENT_STATE, Hooked, number, retitle, stock};
use crate::support::{eventually, stored};

impl Hooked {
    /// The whole answer to a request that announces `length` bytes, and sends none.
    fn exchange(&self, request: &str, length: usize) -> String {
        let address = self.serving.url().trim_start_matches("http://");
        let (mut stream, mut answer) = (TcpStream::connect(address).expect("`serve` listens"), String::new());
        let head = format!("{request} HTTP/1.1\r\nhost: {address}\r\nconnection: close\r\ncontent-length: {length}");
        stream.write_all(format!("{head}\r\n\r\n").as_bytes()).expect("the request is sent");
        stream.read_to_string(&mut answer).expect("an answer comes");
        answer
    }

    #[track_caller]
    fn assert_put_off(&self) {
        assert_eq!(self.bc.deliver()[0].status, Some(503));
        self.bc.clock().advance(Duration::from_mins(11));
    }
}

#[test]
fn the_handshake_gets_its_token_back_as_plain_text_by_get_and_post() {
    let hooked = Hooked::new("1h", &["items"]);
    for method in ["GET", "POST"] {
        let answer = hooked.exchange(&format!("{method} /hooks/bc?validationToken=a%2Bb%3D%20c"), 0);
        assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("text/plain"), "{answer}");
        assert!(answer.ends_with("\r\n\r\na+b= c"), "{answer}");
    }
}

#[test]
fn one_body_with_a_byte_order_mark_mixes_companies_and_entities() {
    let hooked = Hooked::new("1h", &["items", "customers"]);
    let second = hooked.bc.company("Second");
    stock(&second, 3);
    hooked.bc.configure(|it| it.byte_order_mark = true);
    hooked.subscribe();
    hooked.call(&["run", "--all"]).exits(0);
    for route in ["items", "customers"] {
        hooked.call(&["resume", route]).exits(0);
    }
    retitle(&hooked.company, 0, "Edited");
    hooked.company.put("items", json!({"number": "NEW"}));
    second.delete("items", &number(0));
    second.put("customers", json!({"number": "C1"}));
    assert_eq!(hooked.deliver(), ["created", "created", "deleted", "updated"]);
    for set in ["items", "customers"] {
        eventually(set, || hooked.mirrors(set, &[&hooked.company, &second]).then_some(()));
    }
    assert_eq!(hooked.last_approach(), "trickle");
}

#[test]
fn a_collection_is_read_incrementally_unless_it_holds_a_delete() {
    let hooked = Hooked::live("1h");
    hooked.bc.configure(|it| it.collection_threshold = 2);
    (0..3).for_each(|index| retitle(&hooked.company, index, "Many"));
    assert_eq!(hooked.deliver(), ["collection"]);
    hooked.await_step();
    assert_eq!(hooked.last_approach(), "incremental");

    (0..3).for_each(|index| retitle(&hooked.company, index, "Many more"));
    hooked.company.delete("items", &number(4));
    assert_eq!(hooked.deliver(), ["collection"]);
    hooked.await_step();
    assert_eq!(hooked.last_approach(), "copy");
    assert_eq!(hooked.json(&["webhooks", "list"])[0]["loop"], "live");
}

#[test]
fn a_changed_line_brings_its_order_although_no_timestamp_moves() {
    let hooked = Hooked::new("1h", &["salesOrders"]);
    hooked.company.put("customers", json!({"number": "C1"}));
    let order = hooked.company.put("salesOrders", json!({"customerNumber": "C1"}));
    hooked.subscribe();
    hooked.call(&["run", "salesOrders"]).exits(0);
    hooked.call(&["resume", "salesOrders"]).exits(0);
    hooked.company.put("salesOrderLines", json!({"documentId": order, "quantity": 2, "unitPrice": 3}));
    assert_eq!(hooked.deliver(), ["updated"]);
    eventually("the total is read", || (hooked.rows("salesOrders")[0]["totalAmountExcludingTax"] == 6).then_some(()));
}

#[test]
fn nothing_that_is_posted_gets_a_status_that_deletes_the_subscriptions() {
    let hooked = Hooked::new("1h", &["items"]);
    let id = hooked.company.id();
    let entry =
        |state: &str, resource: &str| json!({"clientState": state, "resource": resource, "changeType": "updated"});
    let item = format!("api/v2.0/companies({id})/items({id})");
    let post = |body: &str| {
        let answer = hooked.serving.request("POST", "/hooks/bc", &[], body);
        assert_eq!(answer.status, 200, "{body}");
        answer.body["events"].as_u64().unwrap_or_default()
    };
    for junk in ["", "not JSON", "[]", r#"{"value": 1}"#, r#"{"value": []}"#, r#"{"value": [1, null]}"#] {
        assert_eq!(post(junk), 0);
    }
    assert_eq!(post(&json!({"value": [entry("wrong", &item), entry("", &item)]}).to_string()), 0);
    let mixed = json!({"value": [entry("wrong", &item), entry(CLIENT_STATE, "nonsense"), entry(CLIENT_STATE, &item)]});
    assert_eq!(post(&mixed.to_string()), 1);
    assert!(hooked.exchange("POST /hooks/bc", 5 << 20).starts_with("HTTP/1.1 200"));
    assert!(hooked.exchange("GET /hooks/bc", 0).starts_with("HTTP/1.1 200"));
    assert!(!json!(hooked.serving.log()).to_string().contains(CLIENT_STATE));
}

#[test]
fn a_failing_store_and_an_unset_secret_have_the_notification_sent_again() {
    let hooked = Hooked::live("1h");
    retitle(&hooked.company, 0, "At the third attempt");
    let store = stored::open(&hooked);
    let refuse = "CREATE TRIGGER trouble BEFORE INSERT ON items BEGIN SELECT RAISE(ABORT, 'disk trouble'); END";
    store.execute_batch(refuse).unwrap();
    hooked.assert_put_off();
    store.execute_batch("DROP TRIGGER trouble").unwrap();

    hooked.activate(&hooked.hooked_config("1h", &["items"]).replace("secrets.HOOK", "secrets.LATER"));
    eventually("`serve` has it", || (hooked.serving.request("POST", "/hooks/bc", &[], "").status == 503).then_some(()));
    hooked.assert_put_off();
    hooked.set_secret("LATER", CLIENT_STATE);
    assert_eq!(hooked.deliver(), ["updated"]);
    hooked.await_step();
}
