//! The shop's records. Nothing in it keeps a record from being created twice.

use std::collections::BTreeMap;

use erpsync_core::Key;
use erpsync_core::connector::Operation;
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::plan::Place;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Outage {
    Unreachable,
    /// Every request gets a 500, as if each record were at fault.
    ServerErrors,
    Throttling,
}

#[derive(Default)]
pub(crate) struct Shop {
    /// By place and id.
    records: BTreeMap<Place, BTreeMap<String, Map<String, Value>>>,
    last_id: u64,
    /// The latest outage, and when it ends.
    pub outage: Option<(Outage, Timestamp)>,
    /// Whether it has learnt to take the poison records.
    pub mended: bool,
    pub requests: u64,
}

impl Shop {
    pub(crate) fn records(&self, place: Place) -> impl Iterator<Item = (&String, &Map<String, Value>)> {
        self.records.get(&place).into_iter().flatten()
    }

    pub(crate) fn key_of(record: &Map<String, Value>) -> Key {
        let code = record.get("code").unwrap_or(&Value::Null);
        Key::new(code.as_str().map_or_else(|| code.to_string(), str::to_owned))
    }

    pub(crate) fn find(&self, place: Place, payload: &Value) -> Vec<Value> {
        let matches = self.records(place).filter(|(_, record)| record.get("code") == payload.get("code"));
        matches.map(|(id, _)| id.as_str().into()).collect()
    }

    /// Gives the record's id, or `None` if there is no such record. Fields that are not sent stay.
    pub(crate) fn write(&mut self, place: Place, operation: Operation, id: &str, payload: &Value) -> Option<String> {
        let records = self.records.entry(place).or_default();
        let id = match operation {
            Operation::Delete => return records.remove(id).map(|_| id.to_owned()),
            Operation::Update if !records.contains_key(id) => return None,
            Operation::Update | Operation::Upsert => id.to_owned(),
            Operation::Create => {
                self.last_id += 1;
                format!("#{}", self.last_id)
            }
        };
        records.entry(id.clone()).or_default().extend(payload.as_object().cloned().unwrap_or_default());
        Some(id)
    }
}
