//! Ingested records, which are pushed, drained or dispatched rather than read. They wait in numbered batches.

use std::collections::VecDeque;

use erpsync_core::store::{ItemKey, Range};
use erpsync_core::{Digest, Key};
use serde::{Deserialize, Serialize};

use super::{Marker, PartitionRef};

/// Larger content goes into a file. As a JSON string it can grow sixfold, and must still fit a record.
pub(crate) const INLINE_BYTES: usize = 50_000;
const REMEMBERED: usize = 1000;

/// Bytes as they came.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    Text(String),
    /// No name comes twice, so clean-up cannot take a new file for one that it has found unused.
    File(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum IngestRecord {
    /// Valid JSON.
    Row(Content),
    Gone(Key),
    /// A pushed delete, whose stamp says which state of the record it ends.
    Delete(Content),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct IngestBatch {
    /// The number of its last record.
    pub number: u64,
    pub records: Vec<IngestRecord>,
    /// The route that dispatched them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

impl IngestBatch {
    /// The number of the last record before it.
    pub(crate) fn follows(&self) -> u64 {
        self.number.saturating_sub(self.records.len() as u64)
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range { collection: format!("parcels#{route}"), limit, ..Range::default() }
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
    /// With a hash of each key, oldest first.
    #[serde(rename = "stamps")]
    markers: VecDeque<(Digest, Marker)>,
    #[serde(skip)]
    pub has_changed: bool,
}

impl RecentDeletes {
    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range { collection: format!("deleted#{route}"), limit, ..Range::default() }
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
