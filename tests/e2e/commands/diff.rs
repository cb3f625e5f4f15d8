//! `diff` between any two versions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::export::{push, pushed};

#[test]
fn any_two_versions_differ_as_their_rows_do_whatever_was_merged_between_them() {
    let (project, mut random) = (pushed("nl"), fastrand::Rng::with_seed(8));
    let mut versions = vec![BTreeMap::<u32, u32>::new()];
    // The large steps fold all layers into the base, and give a difference of several parts.
    for (edits, deletes) in [(900, false), (3, false), (3, true), (4, false), (900, false), (200, true), (2, false)] {
        let (mut rows, number) = (versions.last().unwrap().clone(), versions.len() as u32);
        let known = Vec::from_iter(rows.keys().copied());
        let ids = BTreeSet::from_iter(
            (0..edits).map(|_| if deletes { *random.choice(&known).unwrap() } else { random.u32(..1200) }),
        );
        let records = Value::from_iter(ids.iter().map(|id| json!({"id": id, "step": number}))).to_string();
        rows.retain(|id, _| !ids.contains(id));
        if deletes {
            project.call_with_input(&["push", "orders", "--delete"], &records).exits(0);
        } else {
            rows.extend(ids.iter().map(|id| (*id, number)));
            push(&project, "nl", &records);
        }
        versions.push(rows);
    }
    for (from, to) in [(1, 7), (7, 1), (2, 4), (4, 2), (3, 5), (6, 4), (6, 7), (5, 5)] {
        let expected = (0..1200).filter_map(|id| {
            let (before, after) = (versions[from].get(&id), versions[to].get(&id));
            let change = if before.is_none() {
                "inserted"
            } else if after.is_none() {
                "deleted"
            } else {
                "updated"
            };
            (before != after).then(|| json!([id.to_string(), change, before, after]))
        });
        let listed = project.list(&["diff", "orders", &from.to_string(), &to.to_string()]);
        let listed = listed.iter().map(|row| {
            let step = row["fields"].as_array().unwrap().last().unwrap();
            json!([row["key"], row["change"], step["before"], step["after"]])
        });
        assert_eq!(Vec::from_iter(listed), Vec::from_iter(expected), "from {from} to {to}");
    }
}

#[test]
fn fields_keep_their_digits_and_null_differs_from_absent() {
    let project = pushed("be, nl");
    push(
        &project,
        "nl",
        r#"{"id": 1, "sum": 12345678901234567.89, "was": null, "same": {"a": 1, "b": 2}, "cut": "\ud83d"}"#,
    );
    push(
        &project,
        "nl",
        r#"{"id": 1, "sum": 12345678901234567.88, "same": {"b": 2, "a": 1}, "cut": "\ud83d", "is": "-"}"#,
    );
    let diff = |from, to| project.call(&["diff", "orders", from, to, "--partition", "nl"]);
    let lines = "updated 1\n  sum: 12345678901234567.89 -> 12345678901234567.88\n  was: null -> -\n  is: - -> \"-\"\n";
    assert_eq!(diff("1", "2").exits(0).stdout, lines);
    assert_eq!(diff("2", "2").exits(0).stdout, "No rows differ.\n");
    diff("0", "2").exits(2).tells(&["no version 0"]);
    project.call(&["diff", "orders", "1", "2"]).exits(2).tells(&["--partition"]);
    project.call(&["diff", "orders", "1", "2", "--partition", "be"]).exits(2).tells(&["`be`", "none yet"]);
}
