//! Two routes that dispatch to one.

use std::ops::Deref;

use erpsync_sandbox::{Entity, Table, TimestampStyle, Type};
use serde_json::{Value, json};

use super::{DUTCH, DispatchScene};
use crate::support::assert_has;

/// The routes `items` and `parts` both send their Dutch rows to `dutch`.
struct TwoSenders {
    sorting: DispatchScene,
    parts: Table,
}

impl TwoSenders {
    fn new() -> Self {
        let sorting = DispatchScene::resumed(&[DUTCH]);
        let entity = Entity::new("Parts").key("Code", Type::String).field("Country", Type::String);
        let parts = sorting
            .erp
            .table("nl", entity.field("Weight", Type::String).timestamp("ModifiedAt", TimestampStyle::Zoned));
        let senders = Self { sorting, parts };
        senders.activate(&senders.both());
        senders
    }

    fn both(&self) -> String {
        let source = "{connection: erp, entity: Parts, key: Code, changed: ModifiedAt}";
        format!("{}  parts:\n    source: {source}\n    dispatch: [{DUTCH}]\n", self.with_rules(&[DUTCH]))
    }

    fn put_part(&self, code: &str, weight: &str) {
        self.parts.put(json!({"Code": code, "Country": "NL", "Weight": weight}));
    }

    #[track_caller]
    fn run_all(&self, status: i32) {
        self.call(&["run", "--all", "--type", "full", "--allow-deletes"]).exits(status);
    }

    fn weight(&self, code: &str) -> Value {
        self.receivers["dutch"].get(code).unwrap_or_default()["Weight"].take()
    }
}

impl Deref for TwoSenders {
    type Target = DispatchScene;

    fn deref(&self) -> &DispatchScene {
        &self.sorting
    }
}

#[test]
fn the_second_route_to_dispatch_a_key_is_parked_and_neither_overwrites_nor_deletes_the_first() {
    let senders = TwoSenders::new();
    senders.put("anvil", "NL", "item");
    senders.run_all(0);
    senders.put_part("anvil", "part");
    senders.put_part("nail", "part");
    senders.call(&["run", "parts"]).exits(3);
    let entry = senders.list(&["queue", "show"]).remove(0);
    assert_has(&entry, json!({"route": "dutch", "key": "anvil@parts", "status": "undispatched", "parked": true}));
    senders.call(&["queue", "show"]).exits(0).prints(&["routes `items` and `parts`", r#""Weight":"part""#]);
    senders.call(&["queue", "retry", "--all"]).exits(3);
    assert_eq!([senders.weight("anvil"), senders.weight("nail")], ["item", "part"]);

    senders.put("anvil", "NL", "heavier item");
    senders.put_part("anvil", "heavier part");
    senders.run_all(3);
    assert_eq!(senders.weight("anvil"), "heavier item");

    senders.take_writes();
    senders.parts.delete("anvil");
    senders.run_all(0);
    assert_eq!((senders.take_writes().len(), senders.weight("anvil")), (0, json!("heavier item")));
}

#[test]
fn a_parked_record_takes_over_without_a_delete_when_the_first_route_lets_go() {
    let senders = TwoSenders::new();
    senders.put_part("anvil", "part");
    senders.run_all(0);
    // Both differ from what the route holds.
    senders.put("anvil", "NL", "item");
    senders.put_part("anvil", "heavier part");
    senders.run_all(3);
    assert_eq!((senders.queued(&[]), senders.weight("anvil")), (vec![json!("anvil@items")], json!("heavier part")));

    senders.take_writes();
    senders.parts.delete("anvil");
    senders.run_all(0);
    assert_eq!((senders.take_writes(), senders.weight("anvil")), (vec!["PUT /api/dutch/anvil".into()], json!("item")));
    senders.items.delete("anvil");
    senders.run_all(0);
    senders.assert_in("dutch", &[]);
}

#[test]
fn of_keys_that_both_dispatch_at_once_one_each_is_delivered_and_one_parked() {
    let senders = TwoSenders::new();
    for code in ["a", "b", "c"] {
        senders.put(code, "NL", "item");
        senders.put_part(code, "part");
    }
    senders.run_all(3);
    assert_eq!((senders.queued(&[]).len(), senders.take_writes().len()), (3, 3));
    senders.assert_in("dutch", &["a", "b", "c"]);
}

#[test]
fn a_shared_route_that_returns_to_the_rules_loses_only_what_was_deleted_meanwhile() {
    let senders = TwoSenders::new();
    ["a", "b"].iter().for_each(|code| senders.put(code, "NL", "item"));
    ["c", "d"].iter().for_each(|code| senders.put_part(code, "part"));
    senders.run_all(0);
    senders.activate(&senders.both().replace("dutch", "others"));
    senders.items.delete("a");
    senders.parts.delete("c");
    senders.run_all(0);
    senders.call(&["rollback"]).exits(0);
    senders.run_all(0);
    senders.assert_in("dutch", &["b", "d"]);
}
