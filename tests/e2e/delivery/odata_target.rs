//! Delivery to an OData entity set: from the ERP's company `nl` to the `Goods` of another ERP.

use erpsync_sandbox::{Entity, Erp, Etags, Fault, Request, Table, TimestampStyle, Type};
use serde_json::{Value, json};

use crate::support::{Ended, Project, assert_has, code, item, items};

const VERSIONS: [&str; 2] = ["v2", "v4"];
const BATCHED: &str = "match: Code, on_delete: delete, batch: {size: 10}";

struct Pair {
    _source: Erp,
    items: Table,
    books: Erp,
    goods: Table,
    project: Project,
}

impl Pair {
    /// The source has the items `0..count`.
    fn new(version: &str, target: &str, count: usize) -> Self {
        Self::of(
            Entity::new("Goods").generated_key("Id", Type::Guid).field("Code", Type::String),
            version,
            target,
            count,
        )
    }

    fn of(keyed: Entity, version: &str, target: &str, count: usize) -> Self {
        let [source, books] = [(); 2].map(|()| Erp::start().expect("the ERP starts"));
        let items = source.table("nl", items(TimestampStyle::Zoned));
        items.fill(count, item);
        let goods = books.table("be", keyed.required("Name", Type::String).field("Blocked", Type::Boolean));
        books.odata(|options| options.etags = Etags::Required);
        let project = Project::with(&format!(
            "version: 1
connections:
  erp: {{type: odata, url: '{}/nl/odata/v4'}}
  books: {{type: odata, url: '{}/be/odata/{version}'}}
routes:
  items:
    source: {{connection: erp, entity: Items, key: Code}}
    map: {{Code: '${{Code}}', Name: '${{Name}}'}}
    target: {{connection: books, entity: Goods, {target}}}
",
            source.url(),
            books.url()
        ));
        Self { _source: source, items, books, goods, project }
    }

    #[track_caller]
    fn run(&self) -> Ended {
        self.project.call(&["run", "items", "--type", "full", "--json"])
    }

    /// The methods of the writes since the last call, sorted, with `$batch` for a batch.
    fn take_writes(&self) -> Vec<String> {
        let requests = self.books.take_log().into_iter().map(|exchange| exchange.request);
        let name = |request: Request| if is_batch(&request) { "$batch".into() } else { request.method };
        let mut writes: Vec<_> = requests.map(name).filter(|method| method != "GET").collect();
        writes.sort();
        writes
    }

    #[track_caller]
    fn assert_in_step(&self) {
        assert_eq!(named(&self.goods), named(&self.items));
        assert_eq!(self.project.list(&["queue", "list"]), [] as [Value; 0]);
    }
}

fn named(table: &Table) -> Vec<String> {
    let mut rows: Vec<_> = table.rows().iter().map(|row| format!("{} {}", row["Code"], row["Name"])).collect();
    rows.sort();
    rows
}

fn is_batch(request: &Request) -> bool {
    request.path.ends_with("$batch")
}

#[test]
fn an_entity_target_matches_creates_updates_and_deletes() {
    for (version, update) in [("v2", "MERGE"), ("v4", "PATCH")] {
        let pair = Pair::new(version, "match: Code, on_delete: delete", 2);
        let by_hand = "5fec898f-bcfb-4050-acab-1a6bc69d4bd8";
        pair.goods.put(json!({"Id": by_hand, "Code": code(0), "Name": "Old", "Blocked": true}));
        pair.run().exits(0);
        assert_eq!(pair.take_writes(), [update, "POST"]);
        assert_has(&pair.goods.get(by_hand).unwrap(), json!({"Name": "Item 0", "Blocked": true}));

        pair.items.delete(code(0));
        pair.items.edit(code(1), json!({"Name": "Anvil"}));
        pair.run().exits(0);
        assert_eq!(pair.take_writes(), ["DELETE", update]);
        pair.assert_in_step();
        pair.run().exits(0);
        assert!(pair.books.log().is_empty());

        pair.goods.clear();
        pair.items.edit(code(1), json!({"Name": "Back"}));
        pair.run().exits(0);
        pair.assert_in_step();
    }
}

#[test]
fn update_never_writes_a_record_once_and_leaves_a_match_alone() {
    let pair = Pair::new("v4", "match: Code, update: never, on_delete: keep", 3);
    pair.goods.put(json!({"Id": "5fec898f-bcfb-4050-acab-1a6bc69d4bd8", "Code": code(0), "Name": "Old"}));
    pair.run().exits(0);
    let before = pair.goods.rows();
    pair.items.edit(code(1), json!({"Name": "Anvil"}));
    pair.items.delete(code(2));
    pair.run().exits(0);
    assert_eq!((pair.take_writes(), pair.goods.rows()), (vec!["POST".to_owned(); 2], before));
}

#[test]
fn on_delete_can_set_a_field_instead() {
    let pair = Pair::new("v2", "match: Code, on_delete: {set: {Blocked: true}}", 2);
    pair.run().exits(0);
    pair.items.delete(code(1));
    pair.run().exits(0);
    let blocked: Vec<_> = pair.goods.rows().into_iter().filter(|row| row["Blocked"] == true).collect();
    let [row] = &blocked[..] else { panic!("{blocked:?}") };
    assert_has(row, item(1));
}

#[test]
fn an_operator_picks_one_of_two_matches_by_its_composite_key() {
    let keyed = Entity::new("Goods").key("Code", Type::String).key("Lot", Type::Int64);
    let pair = Pair::of(keyed, "v2", "match: Code, on_delete: delete", 1);
    (1..3).for_each(|lot| pair.goods.put(json!({"Code": code(0), "Lot": lot, "Name": "Old"})));
    pair.run().exits(3);
    let error = pair.project.list(&["queue", "list"])[0]["error"].to_string();
    assert!(error.contains("A-000|2") && error.contains("link set"), "{error}");
    pair.project.call(&["link", "set", "items", "A-000", "A-000|2"]).exits(0);
    assert_eq!(pair.goods.rows().iter().map(|row| &row["Name"]).collect::<Vec<_>>(), ["Old", "Item 0"]);
}

#[test]
fn one_bad_record_of_a_batch_fails_alone() {
    for (version, stops) in VERSIONS.into_iter().flat_map(|version| [(version, false), (version, true)]) {
        let pair = Pair::new(version, BATCHED, 60);
        pair.books.odata(|options| (options.batch_stops_at_error, options.no_content) = (stops, stops));
        pair.items.edit(code(3), json!({"Name": null}));
        assert_has(&pair.run().exits(3).json()["totals"], json!({"delivered": 59, "left_in_queue": 1}));
        let entry = &pair.project.list(&["queue", "list"])[0];
        assert_has(entry, json!({"key": code(3), "status": "failed", "attempts": 1}));
        assert!(entry["error"].to_string().contains("'Name' must have a value"), "{entry}");
        let writes = pair.take_writes();
        assert!(writes.len() < 30 && pair.goods.rows().len() == 59, "{writes:?}");

        (0..10).for_each(|number| pair.items.edit(code(number), json!({"Name": "Anvil"})));
        (10..15).for_each(|number| pair.items.delete(code(number)));
        pair.run().exits(0);
        pair.assert_in_step();
    }
}

#[test]
fn a_lost_batch_reply_makes_no_duplicate() {
    for fault in [Fault::DropAfterApplying, Fault::ShortBody] {
        let pair = Pair::new("v4", BATCHED, 20);
        let lost = pair.books.when(is_batch).once().then(fault);
        pair.run().exits(0);
        assert_eq!(lost.hits(), 1);
        pair.assert_in_step();
    }
}

#[test]
fn a_csrf_token_is_fetched_once_with_its_cookies_and_again_when_its_session_has_ended() {
    for (version, target) in [("v2", "match: Code, on_delete: delete"), ("v2", BATCHED), ("v4", BATCHED)] {
        let pair = Pair::new(version, target, 12);
        pair.books.odata(|options| options.csrf_session = Some(1));
        let fetches =
            || pair.books.log().iter().filter(|it| it.request.header("x-csrf-token") == Some("Fetch")).count();
        pair.run().exits(0);
        pair.assert_in_step();
        assert_eq!(fetches(), 1);

        pair.books.take_log();
        pair.items.edit(code(0), json!({"Name": "Anvil"}));
        let ended = Fault::reply(403, &[("x-csrf-token", "Required")], "CSRF token validation failed");
        pair.books
            .when(|request| request.method != "GET" && request.header("x-csrf-token").is_some())
            .nth(2)
            .then(ended);
        pair.items.delete(code(1));
        pair.run().exits(0);
        pair.assert_in_step();
        assert_eq!(fetches(), 2);
    }
}

#[test]
fn a_write_that_no_csrf_token_satisfies_is_replayed_once() {
    let pair = Pair::new("v2", "match: Code, on_delete: delete", 1);
    pair.books.odata(|options| options.csrf_session = Some(1));
    let refusal = Fault::reply(403, &[("x-csrf-token", "Required")], "sandbox-csrf-1== is not valid");
    pair.books.when(|request| request.method == "POST").then(refusal);
    pair.run().exits(3);
    assert_eq!(pair.take_writes(), ["POST", "POST"]);
    pair.project.call(&["queue", "list", "--json"]).prints(&["403 Forbidden: *** is not valid"]);
}
