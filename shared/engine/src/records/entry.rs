//! The delivery queue: an entry for each waiting record, an index of those that are due, and the excluded records.

use erpsync_core::config::Side;
use erpsync_core::connector::RemoteReply;

use super::{ConflictField, PartitionRef};
use crate::base::{
    Deserialize, Digest, Expect, ItemKey, JsonSchema, Key, Lane, Range, Rfc3339, Row, Serialize, Stored, Timestamp,
    Treatment, Value, Write, limits, sortable_time,
};

/// A change takes up to three writes, and the lease takes one.
pub(crate) const CHANGES_PER_COMMIT: usize = (limits::WRITES_PER_COMMIT - 1) / 3;
/// The due time, in the year 9892, under which parked entries are indexed that only a manual pass looks up again.
const ONLY_MANUALLY: Timestamp = Timestamp::constant(250_000_000_000, 0);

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
    /// Both sides of a pair have changed the same field, or one has deleted what the other has edited.
    Conflict,
    /// No dispatch rule took it, or it has no key.
    Undispatched,
}

impl EntryStatus {
    /// Whether records of this status are listed apart from the queue.
    pub fn is_excluded(self) -> bool {
        matches!(self, Self::Unreleased | Self::Skip | Self::Kept)
    }
}

/// What to do beyond bringing the record up to date. A person or a verification gives all but `Restore`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Instruction {
    Treat(Treatment),
    /// Link the row to the target's record with this id.
    Assign(Value),
    /// Clear the link with this identity, since the target does not have its record. A later link is left alone.
    Forget(Digest),
    /// Write the record in full, since another record's delete may have removed it.
    Restore,
    /// Write the record again, since the target was seen to have other values.
    Repair,
    /// Write the record in full, since the target was seen to lack it.
    Recreate,
    /// Let this side win the record's conflict.
    Resolve(Side),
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
    #[serde(rename = "order")]
    pub instruction: Option<Instruction>,
    /// The row that a baseline was requested for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline_of: Option<ExclusionBasis>,
    pub status: EntryStatus,
    /// The failures that were the record's own fault. Too many of them park it.
    pub attempts: u32,
    /// All failures, outages too. They set the back-off.
    pub failures: u32,
    pub tried_at: Option<Timestamp>,
    /// Set if the last failure may be an outage: the time of an earlier try since which no other record was accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unjudged_since: Option<Timestamp>,
    pub error: Option<String>,
    pub answer: Option<RemoteReply>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflict: Vec<ConflictField>,
    /// The last few failed tries, oldest first.
    pub tries: Vec<Try>,
}

/// An item of the index of due entries.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DueEntry {
    pub partition: String,
    pub key: Key,
    pub at: Timestamp,
}

pub(crate) struct EntryChange {
    pub key: Key,
    /// `None` keeps the entry's present type.
    pub kind: Option<EntryType>,
    pub label: Option<String>,
    pub instruction: Option<Instruction>,
    /// Whether this change cancels a pending baseline, which must not cover later changes.
    pub ends_baseline: bool,
}

impl EntryChange {
    /// Queues a record again whose row has not changed.
    pub(crate) fn again(key: Key) -> Self {
        Self { key, kind: None, label: None, instruction: None, ends_baseline: false }
    }
}

/// The item name of a record. The tab sorts before every character that a partition's name may hold.
fn entry_name(partition: &str, key: &Key) -> String {
    format!("{partition}\t{}", key.sortable())
}

fn index_prefix(kind: EntryType) -> &'static str {
    match kind {
        EntryType::Delete => "delete#",
        EntryType::Synchronize => "synchronize#",
    }
}

impl DueEntry {
    pub(crate) fn real_time(&self) -> Option<Timestamp> {
        Some(self.at).filter(|at| *at != ONLY_MANUALLY)
    }

    pub(crate) fn range(route: &str, lane: &Lane, kind: EntryType, after: Option<String>, limit: usize) -> Range {
        Range { prefix: index_prefix(kind).into(), after, ..Range::first(format!("due#{route}#{lane}"), limit) }
    }
}

impl Entry {
    pub(crate) fn item_key(place: PartitionRef<'_>, key: &Key) -> ItemKey {
        ItemKey::new(format!("entries#{}", place.route), entry_name(place.partition, key))
    }

    pub(crate) fn range(route: &str, partition: Option<&str>, after: Option<String>, limit: usize) -> Range {
        let prefix = partition.map_or_else(String::new, |partition| format!("{partition}\t"));
        Range { collection: format!("entries#{route}"), prefix, after, limit, descending: false }
    }

    /// Drops a baseline if the row has changed since. A pass can see a published change before it is queued.
    pub(crate) fn end_baseline_unless_of(&mut self, row: ExclusionBasis) {
        if self.baseline_of.is_some_and(|requested_for| requested_for != row) {
            self.instruction.take_if(|instruction| *instruction == Instruction::Treat(Treatment::Baseline));
        }
    }

    fn indexed_at(&self) -> Option<Timestamp> {
        self.due_at.or((self.status == EntryStatus::OutcomeUnknown).then_some(ONLY_MANUALLY))
    }

    pub(crate) fn index_key(&self, route: &str) -> Option<ItemKey> {
        let Range { collection, prefix, .. } = DueEntry::range(route, &self.lane, self.kind, None, 0);
        let at = sortable_time(self.indexed_at()?);
        Some(ItemKey::new(collection, format!("{prefix}{at}#{}", entry_name(&self.partition, &self.key))))
    }

    /// Replaces or removes an entry, if it is still as it was read, and keeps the index in step.
    pub(crate) fn writes(
        place: PartitionRef<'_>,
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
        // Written even if it has not moved, since a restore may have left it out.
        writes.extend(index.map(|(item, at)| {
            Write::overwrite(item, &DueEntry { partition: place.partition.to_owned(), key: key.clone(), at })
        }));
        let mark = |entry: &Self| {
            let item = ItemKey::new(Self::parked(place.route, 0).collection, entry_name(place.partition, key));
            (entry.parked && entry.indexed_at().is_none()).then_some(item)
        };
        writes.extend(match (before.and_then(|stored| mark(&stored.record)), after.and_then(mark)) {
            (None, Some(item)) => Some(Write::overwrite(item, &())),
            (Some(item), None) => Some(Write::delete(item, Expect::Anything)),
            _ => None,
        });
        writes
    }

    /// The parked entries that wait in a lane's index for a manual pass. They are not in [`Self::parked`].
    pub(crate) fn parked_in(route: &str, lane: &Lane, limit: usize) -> [Range; 2] {
        [EntryType::Delete, EntryType::Synchronize].map(|kind| Range {
            prefix: format!("{}{}#", index_prefix(kind), sortable_time(ONLY_MANUALLY)),
            ..DueEntry::range(route, lane, kind, None, limit)
        })
    }

    /// The index of all other parked entries, by which they are counted however long the queue is.
    pub(crate) fn parked(route: &str, limit: usize) -> Range {
        Range::first(format!("parked#{route}"), limit)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ExcludedRecord {
    pub partition: String,
    pub key: Key,
    pub label: Option<String>,
    /// `skip`, `unreleased` or `kept`.
    pub status: EntryStatus,
    pub since: Timestamp,
    pub holds_for: ExclusionBasis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ExclusionBasis {
    /// An operator skipped the row with this hash. The exclusion ends when the row changes.
    Row(Digest),
    /// A hash of the target and of the rule that was applied there. The exclusion ends when either changes.
    Rule(Digest),
}

impl ExclusionBasis {
    pub(crate) fn of_row(row: Option<&Row>) -> Self {
        Self::Row(row.map_or(Digest(0), Row::hash))
    }
}

impl ExcludedRecord {
    /// A record that is skipped until its row is no longer `row`.
    pub(crate) fn skipped(partition: String, key: Key, row: Option<&Row>, since: Timestamp) -> Self {
        Self { partition, key, label: None, status: EntryStatus::Skip, since, holds_for: ExclusionBasis::of_row(row) }
    }

    pub(crate) fn item_key(place: PartitionRef<'_>, key: &Key) -> ItemKey {
        ItemKey::new(format!("aside#{}", place.route), entry_name(place.partition, key))
    }

    pub(crate) fn range(route: &str, partition: Option<&str>, after: Option<String>, limit: usize) -> Range {
        Range { collection: format!("aside#{route}"), ..Entry::range(route, partition, after, limit) }
    }
}
