//! Orders that are drained from a queue or an outbox into the shop.

mod clashes;

use std::ops::Deref;
use std::time::Duration;

use erpsync_sandbox::{Collection, Entity, Erp, Fault, Queue, QueueStyle, Request, Shop, Table, Type};
use serde_json::{Value, json};

use crate::support::{Ended, NOW, Project, Serving, assert_has, eventually};

const HIDDEN_FOR: Duration = Duration::from_secs(30);
const DRAIN: [&str; 5] = ["run", "orders", "--type", "drain", "--json"];

/// How the ERP offers its orders. The OData outbox is a table, and leaves the queue unused.
#[derive(Clone, Copy)]
struct QueueKind {
    service: &'static str,
    style: QueueStyle,
    source: &'static str,
}

const HEAD: QueueKind =
    QueueKind { service: "rest/queues/orders", style: QueueStyle::Head, source: "next: GET /next, ack: DELETE /head" };
const BATCHES: QueueKind =
    QueueKind { style: QueueStyle::Batch, source: "next: 'GET /next?max=3', rows: items, ack: DELETE /head", ..HEAD };
const BY_ID: QueueKind =
    QueueKind { source: "next: 'GET /next?max=3', rows: items, ack: 'DELETE /items/${key}'", ..HEAD };
const RECEIPTS: QueueKind = QueueKind {
    style: QueueStyle::Leased(HIDDEN_FOR),
    source: "next: 'GET /next?max=3', rows: items, ack: 'DELETE /receipts/${row.receipt}', ignore: [receipt]",
    ..HEAD
};
const OUTBOX: QueueKind = QueueKind {
    service: "odata/v4",
    source: "next: 'GET /Outbox?$orderby=Seq&$top=3', ack: 'DELETE /Outbox(${row.Seq})'",
    ..HEAD
};
const OUTBOX_V2: QueueKind = QueueKind { service: "odata/v2", ..OUTBOX };

struct Orders {
    way: QueueKind,
    erp: Erp,
    queue: Queue,
    outbox: Table,
    shop: Shop,
    created: Collection,
    project: Project,
}

impl Orders {
    /// The orders `0..count` are waiting.
    fn new(way: QueueKind, count: usize) -> Self {
        let (erp, shop) = (Erp::start().expect("the ERP starts"), Shop::start().expect("the shop starts"));
        erp.clock().set(NOW);
        let queue = erp.queue("nl", "orders", way.style);
        let outbox = erp.table("nl", Entity::new("Outbox").key("Seq", Type::Int32).field("id", Type::String));
        let created = shop.with_assigned_ids("orders");
        let orders = Self { way, erp, queue, outbox, shop, created, project: Project::empty() };
        orders.activate(&orders.config(""));
        (0..count).for_each(|number| orders.add(order(number)));
        orders
    }

    fn config(&self, triggers: &str) -> String {
        let (erp, shop, QueueKind { service, source, .. }) = (self.erp.url(), self.shop.url(), self.way);
        let kind = if self.has_outbox() { "odata" } else { "rest" };
        format!(
            "version: 1
connections:
  erp: {{type: {kind}, url: '{erp}/${{partition}}/{service}', partitions: [nl]}}
  shop: {{type: rest, url: '{shop}/api', limits: {{concurrency: 1}}}}
routes:
  orders:
    source: {{connection: erp, key: id, {source}}}
    map: {{number: '${{id}}', total: '${{total}}'}}
    target: {{connection: shop, find: 'GET /orders?number=${{payload.number}}', create: POST /orders}}
    {triggers}"
        )
    }

    fn has_outbox(&self) -> bool {
        self.way.service.starts_with("odata")
    }

    fn add(&self, mut item: Value) {
        if !self.has_outbox() {
            return self.queue.push(item);
        }
        item["Seq"] = (self.waiting() + 1).into();
        self.outbox.put(item);
    }

    fn waiting(&self) -> usize {
        self.queue.len() + self.outbox.rows().len()
    }

    #[track_caller]
    fn drain(&self, flags: &[&str]) -> Ended {
        self.call(&[&DRAIN, flags].concat())
    }

    /// Asserts that the shop was asked once for each of the orders `0..count`, and has no other.
    #[track_caller]
    fn assert_delivered(&self, count: usize) {
        let mut numbers: Vec<Value> = self.created.records().into_values().map(|mut it| it["number"].take()).collect();
        numbers.sort_by_key(Value::to_string);
        let expected: Vec<Value> = (0..count).map(|number| order(number)["id"].take()).collect();
        assert_eq!(numbers, expected, "{}", self.way.source);
        assert_eq!(self.shop.log().iter().filter(|line| line.request.method != "GET").count(), count);
    }

    /// What `queue show` has of each undispatched item.
    #[track_caller]
    fn parked(&self) -> Vec<String> {
        let entries = self.list(&["queue", "list", "orders"]);
        let show = |entry: &Value| {
            assert_has(entry, json!({"status": "undispatched", "parked": true}));
            self.call(&["queue", "show", "orders", entry["key"].as_str().expect("a key")]).exits(0).stdout
        };
        entries.iter().map(show).collect()
    }
}

impl Deref for Orders {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

fn order(number: usize) -> Value {
    json!({"id": format!("SO-{number:02}"), "total": number})
}

fn is_next(request: &Request) -> bool {
    request.method == "GET"
}

fn is_ack(request: &Request) -> bool {
    request.method == "DELETE"
}

#[test]
fn every_kind_of_queue_is_drained_until_it_is_empty() {
    for way in [HEAD, BATCHES, BY_ID, RECEIPTS, OUTBOX, OUTBOX_V2] {
        let orders = Orders::new(way, 7);
        orders.call(&["check", "--connect"]).exits(0);
        assert!(orders.erp.log().iter().all(|line| line.rows == 0), "the check took an item");

        let report = orders.drain(&[]).exits(0).json();
        assert_has(&report["partitions"][0], json!({"type": "drain", "version": 1, "inserted": 7}));
        assert_eq!(orders.waiting(), 0);
        assert_has(&orders.drain(&[]).exits(0).json()["partitions"][0], json!({"version": 1, "inserted": 0}));
        orders.assert_delivered(7);
    }
}

#[test]
fn max_items_leaves_the_rest_for_the_next_drain() {
    // An answer that can only be acknowledged as a whole is taken whole.
    for (way, taken) in [(HEAD, 4), (RECEIPTS, 4), (OUTBOX, 4), (BATCHES, 6)] {
        let orders = Orders::new(way, 7);
        orders.drain(&["--max-items", "4"]).exits(0);
        assert_eq!(orders.waiting(), 7 - taken);
        orders.assert_delivered(taken);

        orders.erp.clock().advance(HIDDEN_FOR);
        orders.drain(&["--max-items", "4"]).exits(0);
        assert_eq!(orders.waiting(), 0);
        orders.assert_delivered(7);
    }
}

/// The scenes run side by side, since each waits for a lease to lapse.
fn kill_at_every_point(way: QueueKind) {
    let is_create = |request: &Request| request.method == "POST";
    let kill_at = |step: fn(&Request) -> bool, in_shop: bool, fault: Fault| {
        let orders = Orders::new(way, 7);
        let server = if in_shop { &*orders.shop } else { &*orders.erp };
        let hanging = server.when(step).nth(2).then(fault);
        let running = orders.spawn_until(&DRAIN, &hanging);
        running.kill();
        hanging.release();
        eventually("the request has landed", || server.log().iter().all(|line| line.status.is_some()).then_some(()));
        orders.erp.clock().advance(HIDDEN_FOR);

        orders.drain(&[]).exits(0);
        assert_eq!((orders.waiting(), orders.rows("orders").len()), (0, 7));
        orders.assert_delivered(7);
    };
    std::thread::scope(|scope| {
        for (step, in_shop) in [(is_next as fn(&Request) -> bool, false), (is_ack, false), (is_create, true)] {
            for fault in [Fault::Hang, Fault::HangAfterApplying] {
                scope.spawn(move || kill_at(step, in_shop, fault));
            }
        }
    });
}

#[test]
fn a_killed_drain_of_a_head_loses_no_order_and_doubles_none() {
    kill_at_every_point(HEAD);
}

#[test]
fn a_killed_drain_with_receipts_loses_no_order_and_doubles_none() {
    kill_at_every_point(RECEIPTS);
}

#[test]
fn a_killed_drain_of_an_outbox_loses_no_order_and_doubles_none() {
    kill_at_every_point(OUTBOX);
}

#[test]
fn an_item_that_was_stored_but_never_acknowledged_makes_one_order() {
    let orders = Orders::new(RECEIPTS, 3);
    let ack = orders.erp.when(is_ack).once().then(Fault::Hang);
    let running = orders.spawn_until(&DRAIN, &ack);
    running.kill();

    orders.drain(&[]).exits(0);
    orders.assert_delivered(3);
    assert_eq!(orders.waiting(), 3);
    orders.erp.clock().advance(HIDDEN_FOR);
    assert_has(&orders.drain(&[]).exits(0).json()["partitions"][0], json!({"inserted": 0, "updated": 0}));
    assert_eq!(orders.waiting(), 0);
    orders.assert_delivered(3);
}

#[test]
fn a_killed_drains_ack_of_the_head_that_lands_late_removes_no_unread_order() {
    let orders = Orders::new(HEAD, 3);
    let ack = orders.erp.when(is_ack).once().then(Fault::Hang);
    let running = orders.spawn_until(&DRAIN, &ack);
    running.kill();

    orders.drain(&[]).exits(1).tells(&["may still take effect"]);
    assert_eq!(orders.waiting(), 3);
    ack.release();
    eventually("the ack has landed", || (orders.waiting() == 2).then_some(()));
    orders.drain(&[]).exits(0);
    orders.assert_delivered(3);
}

#[test]
fn items_that_are_no_rows_are_parked_with_their_content_and_block_nothing() {
    let contents = ["id;total for Ann", r#"{"total": 5, "note": "for Bob"}"#, r#"{"id": "SO-9", "note": "for Cy"#];
    for way in [HEAD, BATCHES] {
        let orders = Orders::new(way, 1);
        contents.iter().for_each(|content| orders.queue.push_raw(*content));
        orders.queue.push_raw(b"\xff\xfe for Di");
        orders.add(order(1));

        orders.drain(&[]).exits(3);
        assert_eq!(orders.waiting(), 0);
        orders.assert_delivered(2);
        let parked = orders.parked();
        assert_eq!(parked.len(), 4);
        for mark in ["for Ann", "for Bob", "for Cy", "for Di"] {
            assert!(parked.iter().any(|shown| shown.contains(mark)), "{mark}: {parked:#?}");
        }
    }
}

#[test]
fn an_item_without_a_key_is_acknowledged_by_its_receipt() {
    for way in [RECEIPTS, OUTBOX] {
        let orders = Orders::new(way, 0);
        orders.add(json!({"note": "for Bob"}));
        orders.add(order(0));
        orders.drain(&[]).exits(3);
        assert_eq!(orders.waiting(), 0);
        orders.assert_delivered(1);
        assert!(matches!(&orders.parked()[..], [shown] if shown.contains("for Bob")));
    }
}

#[test]
fn an_item_that_ack_cannot_name_is_parked_and_reported_and_the_others_pass() {
    for way in [BY_ID, RECEIPTS] {
        let orders = Orders::new(way, 0);
        orders.queue.push_raw("for Ann");
        (0..7).for_each(|number| orders.add(order(number)));
        orders.drain(&[]).exits(1).tells(&["cannot be acknowledged", "not a JSON object", "for Ann"]);
        assert_eq!(orders.waiting(), 1);
        orders.assert_delivered(7);
        assert!(matches!(&orders.parked()[..], [shown] if shown.contains("for Ann")));
    }
}

#[test]
fn a_login_page_is_no_item_and_what_came_before_it_is_delivered() {
    let orders = Orders::new(HEAD, 3);
    let page = orders.erp.when(is_next).skip(1).then(Fault::html());
    orders.drain(&[]).exits(1).tells(&["an HTML page"]);
    assert_eq!((orders.waiting(), orders.parked().len()), (2, 0));
    orders.assert_delivered(1);

    page.clear();
    orders.erp.when(is_next).once().then(Fault::ShortBody);
    orders.drain(&[]).exits(0);
    orders.assert_delivered(3);
}

#[test]
fn a_queue_that_repeats_one_item_for_ever_ends_the_run_with_an_error() {
    for way in [HEAD, BY_ID, QueueKind { style: QueueStyle::Leased(Duration::ZERO), ..RECEIPTS }] {
        let orders = Orders::new(way, 1);
        orders.queue.ignore_removals(true);
        orders.drain(&[]).exits(1).tells(&["keeps handing out the same item", "SO-00"]);
        assert_has(&orders.json(&["partitions", "orders"])[0], json!({"state": "failed"}));

        orders.queue.ignore_removals(false);
        orders.drain(&[]).exits(0);
        assert_eq!(orders.waiting(), 0);
        orders.assert_delivered(1);
    }
}

#[test]
fn a_schedule_drains_a_few_items_in_each_cycle() {
    let orders = Orders::new(OUTBOX, 5);
    orders.activate(&orders.config("triggers: [{every: 1s, run: drain, max_items: 2}]"));
    orders.call(&["resume", "orders"]).exits(0);
    let serving = Serving::start(&orders);
    eventually("all are delivered", || (orders.created.len() == 5).then_some(()));
    serving.terminate();
    assert_eq!(orders.waiting(), 0);
    orders.assert_delivered(5);
    let inserted: Vec<_> = orders.list(&["versions", "orders"]).iter().map(|it| it["inserted"].as_u64()).collect();
    assert!(inserted.len() >= 3 && inserted.iter().all(|rows| *rows <= Some(2)), "{inserted:?}");
}

#[test]
fn numbers_keep_every_digit() {
    for way in [HEAD, BY_ID, OUTBOX] {
        let orders = Orders::new(way, 0);
        orders.add(r#"{"id": 9007199254740993, "total": 12345678901234567.890}"#.parse().unwrap());
        orders.drain(&[]).exits(0);
        assert_eq!(orders.waiting(), 0);
        let sent = orders.shop.log().pop().expect("a create").request.body;
        assert_eq!(sent, r#"{"number":9007199254740993,"total":12345678901234567.890}"#);
    }
}

#[test]
fn max_items_hides_no_stuck_queue_and_a_failed_drain_can_be_run_again() {
    let orders = Orders::new(QueueKind { style: QueueStyle::Leased(Duration::ZERO), ..RECEIPTS }, 3);
    orders.queue.ignore_removals(true);
    orders.drain(&["--max-items", "30"]).exits(1).tells(&["keeps handing out the same item"]);
    orders.queue.ignore_removals(false);
    orders.call(&["run", "orders", "--failed"]).exits(0);
    assert_eq!(orders.waiting(), 0);
}
