//! Ingested records, which are pushed, drained or dispatched rather than read. They wait in numbered batches.

use std::collections::VecDeque;

use super::{Marker, PartitionRef};
use crate::base::{Deserialize, Digest, ItemKey, Key, Range, Serialize};

/// Larger content goes into a file. As a JSON string it can grow sixfold, and must still fit a record.
pub(crate) const INLINE_BYTES: usize = 50_000;
const REMEMBERED: usize = 1000;

/// A record's bytes as they arrived.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    Text(String),
    /// The path of a file. Paths are never reused, so clean-up cannot mistake a new file for an unused one.
    File(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum IngestRecord {
    Row(Content),
    Gone(Key),
    /// A pushed delete. Its change marker says which state of the record it deletes.
    Delete(Content),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct IngestBatch {
    /// The arrival number of its last record.
    pub number: u64,
    pub records: Vec<IngestRecord>,
    /// The route that dispatched them, if any did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

impl IngestBatch {
    /// The arrival number of the record before its first.
    pub(crate) fn follows(&self) -> u64 {
        self.number.saturating_sub(self.records.len() as u64)
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range::first(format!("parcels#{route}"), limit)
    }

    pub(crate) fn item_key(place: PartitionRef<'_>, number: u64) -> ItemKey {
        ItemKey::new(Self::of_route(place.route, 0).collection, format!("{}\t{number:020}", place.partition))
    }

    pub(crate) fn range(place: PartitionRef<'_>, after: u64, limit: usize) -> Range {
        let after = Some(Self::item_key(place, after).name);
        Range { prefix: format!("{}\t", place.partition), after, ..Self::of_route(place.route, limit) }
    }
}

/// Keeps an older state that arrives late from bringing a deleted record back.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RecentDeletes {
    /// The markers of the latest pushed deletes, by key hash and oldest first.
    #[serde(rename = "stamps")]
    markers: VecDeque<(Digest, Marker)>,
    #[serde(skip)]
    pub has_changed: bool,
}

impl RecentDeletes {
    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range::first(format!("deleted#{route}"), limit)
    }

    pub(crate) fn item_key(place: PartitionRef<'_>) -> ItemKey {
        ItemKey::new(Self::of_route(place.route, 0).collection, place.partition)
    }

    pub(crate) fn marker_of(&self, key: &Key) -> Option<Marker> {
        let key = Digest::of(key.as_str().as_bytes());
        self.markers.iter().find(|(deleted, _)| *deleted == key).map(|(_, marker)| *marker)
    }

    pub(crate) fn note(&mut self, key: &Key, marker: Marker) {
        let key = Digest::of(key.as_str().as_bytes());
        self.markers.retain(|(deleted, _)| *deleted != key);
        self.markers.push_back((key, marker));
        self.markers.drain(..self.markers.len().saturating_sub(REMEMBERED));
        self.has_changed = true;
    }
}
