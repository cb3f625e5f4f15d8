//! Looks into a project's data folder, and stands in for the passing of time.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde_json::{Value, json};

use super::Project;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Item {
    pub collection: String,
    pub name: String,
    pub value: Value,
}

pub(crate) fn open(project: &Project) -> Connection {
    Connection::open(project.path(".erpsync/store.db")).expect("the database opens")
}

pub(crate) fn items(project: &Project) -> Vec<Item> {
    let database = open(project);
    let mut all = database.prepare("SELECT collection, name, value FROM items").expect("a query");
    let items = all.query_map([], |row| {
        let name = String::from_utf8(row.get(1)?).expect("names are text");
        let value = serde_json::from_slice(&row.get::<_, Vec<u8>>(2)?).expect("values are JSON");
        Ok(Item { collection: row.get(0)?, name, value })
    });
    items.and_then(Iterator::collect).expect("the items are read")
}

pub(crate) fn rewrite(project: &Project, change: impl Fn(&mut Item)) {
    let mut database = open(project);
    let (items, changes) = (items(project), database.transaction().expect("a transaction"));
    for before in items {
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            let update = "UPDATE OR REPLACE items SET name = ?, value = ? WHERE collection = ? AND name = ?";
            let value = after.value.to_string();
            let values = params![after.name.as_bytes(), value.as_bytes(), before.collection, before.name.as_bytes()];
            changes.execute(update, values).expect("the item is rewritten");
        }
    }
    changes.commit().expect("the items are rewritten");
}

/// Makes every clean-up task due, and ends the grace of every unused file.
pub(crate) fn end_all_waits(project: &Project) {
    rewrite(project, |item| {
        if item.collection == "chores" {
            item.name.replace_range(..15, &"0".repeat(15));
        } else if item.collection.starts_with("unused#") {
            item.value["record"]["delete_at"] = json!("2001-01-01T00:00:00Z");
        }
    });
}

/// Moves every moment in the records back.
pub(crate) fn age_store(project: &Project, by: Duration) {
    rewrite(project, |item| age(&mut item.value, by));
}

fn age(value: &mut Value, by: Duration) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| age(item, by)),
        Value::Object(members) => members.values_mut().for_each(|member| age(member, by)),
        Value::String(text) => {
            if let Ok(earlier) = text.parse::<Timestamp>().and_then(|moment| moment.checked_sub(by)) {
                *text = earlier.to_string();
            }
        }
        _ => {}
    }
}

/// At any depth, relative to the folder, and sorted.
pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().map(|entry| entry.expect("an entry")) {
        let name = PathBuf::from(entry.file_name());
        match entry.path().is_dir() {
            true => files.extend(files_in(&entry.path()).into_iter().map(|file| name.join(file))),
            false => files.push(name),
        }
    }
    files.sort();
    files
}

pub(crate) fn objects(project: &Project) -> Vec<PathBuf> {
    files_in(&project.path(".erpsync/objects"))
}
