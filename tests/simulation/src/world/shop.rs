//! The shops' records. Nothing keeps a record from being created twice.

use std::collections::BTreeMap;

use erpsync_core::Key;
use erpsync_core::connector::Operation;
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::plan::PartitionRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outage {
    Unreachable,
    /// Every request gets a 500, as if each record were at fault.
    ServerErrors,
    Throttling,
    /// A proxy answers 404 to every path, as if each record were gone.
    NotFound,
    /// Every request gets a 200 with an error in its body, as if each record were refused.
    ErrorsInside200,
}

/// One set of records, which one route or two write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Collection {
    /// How many shops there were before this one.
    pub shop: usize,
    pub name: &'static str,
    pub partition: &'static str,
}

#[derive(Default)]
pub(crate) struct Shop {
    /// By id.
    records: BTreeMap<Collection, BTreeMap<String, Map<String, Value>>>,
    /// Each shop counts from 1, so an id from another shop names the wrong record.
    last_ids: BTreeMap<usize, u64>,
    /// The latest outage, and when it ends.
    pub outage: Option<(Outage, Timestamp)>,
    /// Whether it has learnt to take the poison records.
    pub fixed: bool,
    pub requests: u64,
    pub last_writer: Option<PartitionRef>,
}

impl Shop {
    pub(crate) fn records(&self, collection: Collection) -> impl Iterator<Item = (&String, &Map<String, Value>)> {
        self.records.get(&collection).into_iter().flatten()
    }

    pub(crate) fn key_of(record: &Map<String, Value>) -> Key {
        let code = record.get("code").unwrap_or(&Value::Null);
        Key::new(code.as_str().map_or_else(|| code.to_string(), str::to_owned))
    }

    pub(crate) fn find(&self, collection: Collection, payload: &Value) -> Vec<Value> {
        let matches = self.records(collection).filter(|(_, record)| record.get("code") == payload.get("code"));
        matches.map(|(id, _)| id.as_str().into()).collect()
    }

    /// Returns the record's id, or `None` if there is no such record. Fields that are not sent stay.
    pub(crate) fn write(&mut self, to: Collection, operation: Operation, id: &str, payload: &Value) -> Option<String> {
        let records = self.records.entry(to).or_default();
        let id = match operation {
            Operation::Delete => return records.remove(id).map(|_| id.to_owned()),
            Operation::Update if !records.contains_key(id) => return None,
            Operation::Update | Operation::Upsert => id.to_owned(),
            Operation::Create => {
                let last_id = self.last_ids.entry(to.shop).or_default();
                *last_id += 1;
                format!("#{last_id}")
            }
        };
        records.entry(id.clone()).or_default().extend(payload.as_object().cloned().unwrap_or_default());
        Some(id)
    }
}
