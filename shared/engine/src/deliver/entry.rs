//! Entries: one for each record that waits for its target, and an index of those that are due.

use erpsync_core::Key;
use erpsync_core::job::{Lane, sortable_time};
use erpsync_core::store::{Expect, ItemKey, Range, Stored, Write, limits};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::jobs::Slice;
use crate::partition::Place;

/// A change takes up to three writes, and the lease takes one.
pub(crate) const CHANGES_PER_COMMIT: usize = (limits::WRITES_PER_COMMIT - 1) / 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryType {
    Delete,
    Synchronize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryStatus {
    New,
    /// The target took it, but an earlier request that got no answer may still undo that.
    Successful,
    Failed,
    /// A create may have happened.
    OutcomeUnknown,
    /// Another record owns its target id.
    IdInUse,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub partition: String,
    pub key: Key,
    pub kind: EntryType,
    pub label: Option<String>,
    pub queued_at: Timestamp,
    pub lane: Lane,
    /// The oldest revision of the configuration that it may be mapped with.
    pub config: u64,
    /// `None` while parked. New entries are due since 1970, which puts them first, in key order.
    pub due_at: Option<Timestamp>,
    pub status: EntryStatus,
    /// Failures that were the record's own.
    pub attempts: u32,
    /// All failures, outages too. They set the back-off.
    pub failures: u32,
    pub tried_at: Option<Timestamp>,
    pub error: Option<String>,
}

/// What the index holds: enough to find the entry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Due {
    pub partition: String,
    pub key: Key,
    pub at: Timestamp,
}

pub(crate) struct Change {
    pub key: Key,
    pub kind: EntryType,
    pub label: Option<String>,
}

/// A tab sorts before every character that a partition's name may hold.
fn name(partition: &str, key: &Key) -> String {
    format!("{partition}\t{}", key.sortable())
}

fn index_prefix(kind: EntryType) -> &'static str {
    match kind {
        EntryType::Delete => "delete#",
        EntryType::Synchronize => "synchronize#",
    }
}

fn index_collection(route: &str, lane: &Lane) -> String {
    format!("due#{route}#{}#{}", lane.connection, lane.partition)
}

impl Due {
    pub(super) fn range(route: &str, lane: &Lane, kind: EntryType, after: Option<String>, limit: usize) -> Range {
        Range {
            collection: index_collection(route, lane),
            prefix: index_prefix(kind).into(),
            after,
            limit,
            descending: false,
        }
    }
}

impl Entry {
    pub(crate) fn item_key(place: Place<'_>, key: &Key) -> ItemKey {
        ItemKey::new(format!("entries#{}", place.route), name(place.partition, key))
    }

    pub(crate) fn range(route: &str, partition: Option<&str>, after: Option<String>, limit: usize) -> Range {
        let prefix = partition.map_or_else(String::new, |partition| format!("{partition}\t"));
        Range { collection: format!("entries#{route}"), prefix, after, limit, descending: false }
    }

    pub(super) fn index_key(&self, route: &str) -> Option<ItemKey> {
        let name =
            format!("{}{}#{}", index_prefix(self.kind), sortable_time(self.due_at?), name(&self.partition, &self.key));
        Some(ItemKey::new(index_collection(route, &self.lane), name))
    }

    /// Replaces or removes an entry, if it is still as it was read, and keeps the index in step.
    pub(super) fn writes(
        place: Place<'_>,
        key: &Key,
        before: Option<&Stored<Self>>,
        after: Option<&Self>,
    ) -> Vec<Write> {
        let (item, expect) = (Self::item_key(place, key), Expect::unchanged(before));
        let mut writes = vec![match after {
            Some(entry) => Write::put(item, entry, expect),
            None => Write::delete(item, expect),
        }];
        let earlier_index = before.and_then(|stored| stored.record.index_key(place.route));
        let index = after.and_then(|entry| entry.index_key(place.route).zip(entry.due_at));
        if earlier_index.as_ref() != index.as_ref().map(|(item, _)| item) {
            writes.extend(earlier_index.map(|item| Write::delete(item, Expect::Anything)));
            writes.extend(index.map(|(item, at)| {
                Write::put(item, &Due { partition: place.partition.to_owned(), key: key.clone(), at }, Expect::Anything)
            }));
        }
        writes
    }
}

/// Makes each change's entry due now, with fresh attempts. A delivery that is under way then finds
/// its entry changed, and leaves it in the queue.
pub(crate) async fn enqueue(
    slice: &Slice<'_>,
    place: Place<'_>,
    lane: &Lane,
    config: u64,
    changes: &[Change],
) -> Result<()> {
    let keys: Vec<ItemKey> = changes.iter().map(|change| Entry::item_key(place, &change.key)).collect();
    loop {
        let mut writes = Vec::new();
        for (change, before) in changes.iter().zip(slice.engine.db.get_many::<Entry>(&keys).await?) {
            let earlier = before.as_ref().map(|stored| &stored.record);
            let entry = Entry {
                partition: place.partition.to_owned(),
                key: change.key.clone(),
                kind: change.kind,
                label: change.label.clone().or_else(|| earlier?.label.clone()),
                queued_at: earlier.map_or_else(|| slice.engine.now(), |earlier| earlier.queued_at),
                lane: lane.clone(),
                config,
                due_at: Some(Timestamp::UNIX_EPOCH),
                status: EntryStatus::New,
                attempts: 0,
                failures: 0,
                tried_at: None,
                error: None,
            };
            writes.extend(Entry::writes(place, &change.key, before.as_ref(), Some(&entry)));
        }
        match slice.commit(writes).await {
            Err(error) if error.is_conflict() => continue,
            other => return other,
        }
    }
}
