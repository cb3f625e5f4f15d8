//! One company's records, free of business rules.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::{Failure, Outcome, Set, TIMESTAMP, guid};
use crate::{Scalar, Type, plain_text};

pub(super) struct Record {
    pub value: Value,
    pub etag: String,
    /// Parsed once, since most filters are on it.
    pub timestamp: Scalar,
}

impl Record {
    pub(super) fn text(&self, field: &str) -> &str {
        text(&self.value, field)
    }
}

pub(super) fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    value[field].as_str().unwrap_or_default()
}

pub(super) fn new_etag() -> String {
    format!("W/\"{}\"", STANDARD.encode(format!("'20;{:020};'", fastrand::u64(..))))
}

pub(super) fn unique_key(set: &Set, value: &Value) -> String {
    set.unique.iter().map(|field| plain_text(&value[field])).collect::<Vec<_>>().join(", ")
}

/// Records are found by the [`guid::rank`] of their id.
#[derive(Clone, Default)]
struct RecordSet {
    records: BTreeMap<String, Arc<Record>>,
    by_unique_key: BTreeMap<String, String>,
    by_parent: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Default)]
pub(super) struct Store(BTreeMap<&'static str, RecordSet>);

impl Store {
    pub(super) fn get(&self, set: &Set, id: &str) -> Outcome<&Arc<Record>> {
        let record = self.0.get(set.name).and_then(|record_set| record_set.records.get(&guid::rank(id)));
        record.ok_or_else(|| Failure::no_record(set.kind, id))
    }

    pub(super) fn find(&self, set: &Set, unique_key: &str) -> Option<&Arc<Record>> {
        let record_set = self.0.get(set.name)?;
        record_set.records.get(record_set.by_unique_key.get(unique_key)?)
    }

    pub(super) fn all(&self, set: &Set) -> impl Iterator<Item = &Arc<Record>> {
        self.after(set, "")
    }

    pub(super) fn after<'a>(&'a self, set: &Set, id: &str) -> impl Iterator<Item = &'a Arc<Record>> + use<'a> {
        let range =
            self.0.get(set.name).map(|record_set| record_set.records.range((Excluded(guid::rank(id)), Unbounded)));
        range.into_iter().flatten().map(|(_, record)| record)
    }

    pub(super) fn children(&self, set: &Set, parent: &str) -> Vec<Arc<Record>> {
        let Some(record_set) = self.0.get(set.name) else { return Vec::new() };
        record_set.by_parent.get(parent).into_iter().flatten().map(|rank| record_set.records[rank].clone()).collect()
    }

    pub(super) fn put(&mut self, set: &Set, value: Value, etag: String) {
        self.remove(set, text(&value, "id"));
        let (record_set, rank) = (self.0.entry(set.name).or_default(), guid::rank(text(&value, "id")));
        record_set.by_unique_key.insert(unique_key(set, &value), rank.clone());
        if let Some((_, field)) = set.parent {
            record_set.by_parent.entry(text(&value, field).to_owned()).or_default().insert(rank.clone());
        }
        let timestamp = Scalar::of_json(&value[TIMESTAMP], Type::DateTimeOffset, &TimeZone::UTC);
        record_set.records.insert(rank, Arc::new(Record { value, etag, timestamp }));
    }

    /// Sets a field that is calculated on reading, so that timestamp and ETag stay.
    pub(super) fn recalculate(&mut self, set: &Set, id: &str, field: &str, result: Value) -> Outcome<()> {
        let record = self.get(set, id)?;
        let (mut value, etag) = (record.value.clone(), record.etag.clone());
        value[field] = result;
        self.put(set, value, etag);
        Ok(())
    }

    pub(super) fn remove(&mut self, set: &Set, id: &str) {
        let (record_set, rank) = (self.0.entry(set.name).or_default(), guid::rank(id));
        let Some(record) = record_set.records.remove(&rank) else { return };
        record_set.by_unique_key.remove(&unique_key(set, &record.value));
        if let Some(siblings) = set.parent.and_then(|(_, field)| record_set.by_parent.get_mut(record.text(field))) {
            siblings.remove(&rank);
        }
    }
}
