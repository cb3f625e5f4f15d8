//! Two routes that dispatch to one.

use std::ops::Deref;

use erpsync_sandbox::{Entity, StampStyle, Table, Type};
use serde_json::{Value, json};

use super::{DUTCH, Sorting};
use crate::scene::assert_has;

/// The routes `items` and `parts` both send their Dutch rows to `dutch`.
struct Rivals {
    sorting: Sorting,
    parts: Table,
}

impl Rivals {
    fn new() -> Self {
        let sorting = Sorting::resumed(&[DUTCH]);
        let entity = Entity::new("Parts").key("Code", Type::String).field("Country", Type::String);
        let parts =
            sorting.erp.table("nl", entity.field("Weight", Type::String).stamp("ModifiedAt", StampStyle::Zoned));
        let rivals = Self { sorting, parts };
        rivals.activate(&rivals.both());
        rivals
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
        self.bins["dutch"].get(code).unwrap_or_default()["Weight"].take()
    }
}

impl Deref for Rivals {
    type Target = Sorting;

    fn deref(&self) -> &Sorting {
        &self.sorting
    }
}

#[test]
fn the_second_route_to_dispatch_a_key_is_parked_and_neither_overwrites_nor_deletes_the_first() {
    let rivals = Rivals::new();
    rivals.put("anvil", "NL", "item");
    rivals.run_all(0);
    rivals.put_part("anvil", "part");
    rivals.put_part("nail", "part");
    rivals.call(&["run", "parts"]).exits(3);
    let entry = rivals.list(&["queue", "show"]).remove(0);
    assert_has(&entry, json!({"route": "dutch", "key": "anvil@parts", "status": "undispatched", "parked": true}));
    rivals.call(&["queue", "show"]).exits(0).prints(&["routes `items` and `parts`", r#""Weight":"part""#]);
    rivals.call(&["queue", "retry", "--all"]).exits(3);
    assert_eq!([rivals.weight("anvil"), rivals.weight("nail")], ["item", "part"]);

    rivals.put("anvil", "NL", "heavier item");
    rivals.put_part("anvil", "heavier part");
    rivals.run_all(3);
    assert_eq!(rivals.weight("anvil"), "heavier item");

    rivals.take_writes();
    rivals.parts.delete("anvil");
    rivals.run_all(0);
    assert_eq!((rivals.take_writes().len(), rivals.weight("anvil")), (0, json!("heavier item")));
}

#[test]
fn a_parked_record_takes_over_without_a_delete_when_the_first_route_lets_go() {
    let rivals = Rivals::new();
    rivals.put_part("anvil", "part");
    rivals.run_all(0);
    // Both differ from what the route holds.
    rivals.put("anvil", "NL", "item");
    rivals.put_part("anvil", "heavier part");
    rivals.run_all(3);
    assert_eq!((rivals.queued(&[]), rivals.weight("anvil")), (vec![json!("anvil@items")], json!("heavier part")));

    rivals.take_writes();
    rivals.parts.delete("anvil");
    rivals.run_all(0);
    assert_eq!((rivals.take_writes(), rivals.weight("anvil")), (vec!["PUT /api/dutch/anvil".into()], json!("item")));
    rivals.items.delete("anvil");
    rivals.run_all(0);
    rivals.assert_in("dutch", &[]);
}

#[test]
fn of_keys_that_both_dispatch_at_once_one_each_is_delivered_and_one_parked() {
    let rivals = Rivals::new();
    for code in ["a", "b", "c"] {
        rivals.put(code, "NL", "item");
        rivals.put_part(code, "part");
    }
    rivals.run_all(3);
    assert_eq!((rivals.queued(&[]).len(), rivals.take_writes().len()), (3, 3));
    rivals.assert_in("dutch", &["a", "b", "c"]);
}

#[test]
fn a_shared_route_that_returns_to_the_rules_loses_only_what_was_deleted_meanwhile() {
    let rivals = Rivals::new();
    ["a", "b"].iter().for_each(|code| rivals.put(code, "NL", "item"));
    ["c", "d"].iter().for_each(|code| rivals.put_part(code, "part"));
    rivals.run_all(0);
    rivals.activate(&rivals.both().replace("dutch", "others"));
    rivals.items.delete("a");
    rivals.parts.delete("c");
    rivals.run_all(0);
    rivals.call(&["rollback"]).exits(0);
    rivals.run_all(0);
    rivals.assert_in("dutch", &["b", "d"]);
}
