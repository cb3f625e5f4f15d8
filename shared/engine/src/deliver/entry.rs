//! Entries: one for each record that waits for its target, and an index of those that are due.

use erpsync_core::connector::Answer;
use erpsync_core::job::{Lane, Treatment, sortable_time};
use erpsync_core::store::{Expect, ItemKey, Range, Stored, Write, limits};
use erpsync_core::{Digest, Key, Rfc3339};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::aside::Ground;
use crate::Engine;
use crate::error::Result;
use crate::partition::Place;

/// A change takes up to three writes, and the lease takes one.
pub(crate) const CHANGES_PER_COMMIT: usize = (limits::WRITES_PER_COMMIT - 1) / 3;

/// The place in the index of parked entries that a person's pass still looks up. It is in the year 9892.
const WHEN_ASKED: Timestamp = Timestamp::constant(250_000_000_000, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryType {
    Delete,
    Synchronize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryStatus {
    New,
    /// In the queue: the target took it, but an earlier request that got no answer may still undo that.
    Successful,
    RecordNotFound,
    Unreleased,
    Skip,
    /// The row is gone, and the target keeps the record.
    Kept,
    ParentNotSynced,
    ChildrenNotSynced,
    /// Another record owns its target id.
    IdInUse,
    /// An edit to the configuration would harm it, and has not passed `max_deletes`.
    Held,
    Failed,
    MissingRequiredValues,
    AttributeSetNotFound,
    InvalidStore,
    /// A create may have happened.
    OutcomeUnknown,
    /// No dispatch rule took it, or it has no key.
    Undispatched,
}

impl EntryStatus {
    /// Whether records of this status are listed apart from the queue.
    pub fn is_aside(self) -> bool {
        matches!(self, Self::Unreleased | Self::Skip | Self::Kept)
    }
}

/// What a person wants done, beyond bringing the record up to date.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Order {
    Treat(Treatment),
    /// The record is the one with this id.
    Assign(Value),
    /// The target does not have the record of the link with this identity. A later one is not meant.
    Forget(Digest),
    /// Not a person's: another record's delete may have removed this one, so it is written whole.
    Restore,
}

/// A delivery attempt that did not deliver the record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Try")]
pub struct Try {
    #[schemars(with = "Rfc3339")]
    pub at: Timestamp,
    pub status: EntryStatus,
    pub error: String,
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
    /// `None` while it is parked, or waits to be woken. New entries are due since 1970, which puts them first, in key order.
    pub due_at: Option<Timestamp>,
    pub parked: bool,
    pub order: Option<Order>,
    /// The row that a baseline was ordered for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline_of: Option<Ground>,
    pub status: EntryStatus,
    /// Failures that were the record's own.
    pub attempts: u32,
    /// All failures, outages too. They set the back-off.
    pub failures: u32,
    pub tried_at: Option<Timestamp>,
    /// Where the last try may have met an outage: the earlier one, since which the target has taken no other record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unjudged_since: Option<Timestamp>,
    pub error: Option<String>,
    pub answer: Option<Answer>,
    /// The last few, oldest first.
    pub tries: Vec<Try>,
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
    /// `None` leaves it as it is.
    pub kind: Option<EntryType>,
    pub label: Option<String>,
    pub order: Option<Order>,
    /// What changes after a baseline was taken is no part of it.
    pub ends_baseline: bool,
}

impl Change {
    /// For a row that has not itself changed.
    pub(crate) fn again(key: Key) -> Self {
        Self { key, kind: None, label: None, order: None, ends_baseline: false }
    }
}

/// A tab sorts before every character that a partition's name may hold.
pub(super) fn name(partition: &str, key: &Key) -> String {
    format!("{partition}\t{}", key.sortable())
}

fn index_prefix(kind: EntryType) -> &'static str {
    match kind {
        EntryType::Delete => "delete#",
        EntryType::Synchronize => "synchronize#",
    }
}

fn index_collection(route: &str, lane: &Lane) -> String {
    format!("due#{route}#{lane}")
}

impl Due {
    pub(super) fn real_time(&self) -> Option<Timestamp> {
        Some(self.at).filter(|at| *at != WHEN_ASKED)
    }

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

    /// A read publishes a change before it queues it. A pass in between must not take that for the baseline.
    pub(super) fn end_baseline_unless_of(&mut self, row: Ground) {
        if self.baseline_of.is_some_and(|ordered_for| ordered_for != row) {
            self.order.take_if(|order| *order == Order::Treat(Treatment::Baseline));
        }
    }

    fn indexed_at(&self) -> Option<Timestamp> {
        self.due_at.or((self.status == EntryStatus::OutcomeUnknown).then_some(WHEN_ASKED))
    }

    pub(super) fn index_key(&self, route: &str) -> Option<ItemKey> {
        let name = format!(
            "{}{}#{}",
            index_prefix(self.kind),
            sortable_time(self.indexed_at()?),
            name(&self.partition, &self.key)
        );
        Some(ItemKey::new(index_collection(route, &self.lane), name))
    }

    /// Replaces or removes an entry, if it is still as it was read, and keeps the index in step.
    pub(crate) fn writes(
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
        let index = after.and_then(|entry| entry.index_key(place.route).zip(entry.indexed_at()));
        let has_moved = earlier_index.as_ref() != index.as_ref().map(|(item, _)| item);
        writes.extend(earlier_index.filter(|_| has_moved).map(|item| Write::delete(item, Expect::Anything)));
        // Also where it has not moved, since a restore may have left it out.
        writes.extend(index.map(|(item, at)| {
            Write::put(item, &Due { partition: place.partition.to_owned(), key: key.clone(), at }, Expect::Anything)
        }));
        let mark = |entry: &Self| {
            let item = ItemKey::new(Self::parked(place.route, 0).collection, name(place.partition, key));
            (entry.parked && entry.indexed_at().is_none()).then_some(item)
        };
        writes.extend(match (before.and_then(|stored| mark(&stored.record)), after.and_then(mark)) {
            (None, Some(item)) => Some(Write::put(item, &(), Expect::Anything)),
            (Some(item), None) => Some(Write::delete(item, Expect::Anything)),
            _ => None,
        });
        writes
    }

    /// The parked entries that have no mark, since they wait in a lane's index for a person's pass.
    pub(crate) fn parked_in(route: &str, lane: &Lane, limit: usize) -> [Range; 2] {
        [EntryType::Delete, EntryType::Synchronize].map(|kind| Range {
            prefix: format!("{}{}#", index_prefix(kind), sortable_time(WHEN_ASKED)),
            ..Due::range(route, lane, kind, None, limit)
        })
    }

    /// A mark for each parked entry that is in no other index, so that it counts wherever it stands in a long queue.
    pub(crate) fn parked(route: &str, limit: usize) -> Range {
        Range { collection: format!("parked#{route}"), limit, ..Range::default() }
    }
}

/// Makes each change's entry due now, with fresh attempts. A delivery that is under way then finds
/// its entry changed, and leaves it in the queue.
pub(crate) async fn enqueue_writes(
    engine: &Engine,
    place: Place<'_>,
    lane: &Lane,
    config: u64,
    changes: &[Change],
) -> Result<Vec<Write>> {
    let keys: Vec<ItemKey> = changes.iter().map(|change| Entry::item_key(place, &change.key)).collect();
    let is_baseline = |change: &&Change| change.order == Some(Order::Treat(Treatment::Baseline));
    let baselined: Vec<Key> = changes.iter().filter(is_baseline).map(|change| change.key.clone()).collect();
    let layers = if baselined.is_empty() { Vec::new() } else { engine.ready_layers(place).await? };
    let mut rows = engine.replica.find(&layers, &baselined).await?.into_iter();
    let mut writes = Vec::new();
    for (change, before) in changes.iter().zip(engine.db.get_many::<Entry>(&keys).await?) {
        let earlier = before.as_ref().map(|stored| &stored.record);
        let outlives = |order: &Order| !change.ends_baseline || *order != Order::Treat(Treatment::Baseline);
        let entry = Entry {
            partition: place.partition.to_owned(),
            key: change.key.clone(),
            kind: change.kind.or(earlier.map(|earlier| earlier.kind)).unwrap_or(EntryType::Synchronize),
            label: change.label.clone().or_else(|| earlier?.label.clone()),
            order: change.order.clone().or_else(|| earlier?.order.clone().filter(outlives)),
            baseline_of: if is_baseline(&change) {
                rows.next().map(|row| Ground::of_row(row.as_ref()))
            } else {
                earlier.and_then(|earlier| earlier.baseline_of)
            },
            queued_at: earlier.map_or_else(|| engine.now(), |earlier| earlier.queued_at),
            lane: lane.clone(),
            config: earlier.map_or(config, |earlier| earlier.config.max(config)),
            due_at: Some(Timestamp::UNIX_EPOCH),
            parked: false,
            status: EntryStatus::New,
            attempts: 0,
            failures: 0,
            tried_at: None,
            unjudged_since: None,
            error: None,
            answer: None,
            tries: earlier.map(|earlier| earlier.tries.clone()).unwrap_or_default(),
        };
        writes.extend(Entry::writes(place, &change.key, before.as_ref(), Some(&entry)));
    }
    Ok(writes)
}
