//! Stored records, their keys, and pure rules on them. Nothing here does I/O.
//!
//! Records that only one worker knows lie with that worker. `docs/stored-format.md` lists all collections. Stored
//! names never change, so a renamed field keeps its old name through `serde(rename)`.

mod address;
mod agreement;
mod binding;
mod brake;
mod checkpoint;
mod clean_up;
mod comparison;
pub(crate) mod configs;
mod dead_letter;
mod dependency;
mod entry;
mod fields;
mod inbox;
mod ingest;
mod lane;
mod link;
mod partition;
mod position;
mod run;
mod switch;
mod verification;
mod webhook_loop;

pub(crate) use self::address::{Address, ConnectionAddresses, is_credential_secret, secrets_of, selectors};
pub use self::agreement::ConflictField;
pub(crate) use self::agreement::{
    Agreement, AsPayload, Basis, FieldUse, Flow, HERE, Half, Look, MappedField, Merged, OwnRemoval, PairItems,
    PairNote, Sending, THERE,
};
pub(crate) use self::binding::{Binding, LinkSet, TargetIdentity, written_path};
pub(crate) use self::brake::{
    Accepted, Brake, Count, Group, HarmCounts, HeldChanges, HeldEdit, HeldSet, Hold, Population, rules_of,
};
pub(crate) use self::checkpoint::{
    BrakeStep, Braking, Checkpoint, Confirming, Drain, DriftScan, LayerStack, LinkCounts, Phase, Queueing, Scanned,
    SourcePass, checkpoint_key,
};
pub(crate) use self::clean_up::{AT_ONCE, CleanUpTask, PurgeProgress, RouteRemoval};
pub use self::comparison::FieldDifference;
pub(crate) use self::comparison::{differences, is_blank, is_plainer_text, is_same, may_be_stored_as};
pub(crate) use self::dead_letter::{DeadLetter, RowValidator};
pub(crate) use self::dependency::{Dependency, DependencyKind, Dependent};
pub(crate) use self::entry::{
    CHANGES_PER_COMMIT, DueEntry, Entry, EntryChange, ExcludedRecord, ExclusionBasis, Instruction,
};
pub use self::entry::{EntryStatus, EntryType, Try};
pub(crate) use self::fields::{KnownFields, ReadFields};
pub use self::fields::{SchemaChange, SchemaChangeKind};
pub(crate) use self::inbox::{InboxItem, InboxKey, KEYS_PER_COMMIT, Rescan, keys_in};
pub(crate) use self::ingest::{Content, INLINE_BYTES, IngestBatch, IngestRecord, RecentDeletes};
pub(crate) use self::lane::{LaneState, MirrorLag, PassCursor};
pub(crate) use self::link::{
    Footprint, LastDelivery, Link, NOTHING, PendingCreate, SentFields, UnconfirmedWrite, WriteSpan,
};
pub use self::partition::Drift;
pub(crate) use self::partition::{
    ApproachChoice, Attempt, Counts, Dispatched, HeldDeletes, Partition, PartitionRef, QueuedFor, ReadResult,
    StorageFolder, Version,
};
pub(crate) use self::position::{Bookmark, Marker, read_marker, read_text_marker};
pub(crate) use self::run::{
    DELIVERIES, EARLY, Ending, LATE_TOTALS_FOR, LONGEST_WAIT_OF_RUN, POLL_INTERVAL, READS, RUNS, Run, Selection, Stage,
    Subtask, VERIFICATIONS, hold_name,
};
pub use self::run::{RunAction, RunApproach, RunState, RunTotals, RunTrigger};
pub(crate) use self::switch::{RESUMED, Resumed};
pub use self::verification::{Finding, RecordState, VerifyCounts};
pub(crate) use self::verification::{LastVerified, Report};
pub use self::webhook_loop::LoopState;
pub(crate) use self::webhook_loop::{MOST_AWAITED, WebhookLoop, key_hash};
use crate::base::{Deserialize, JsonSchema, Serialize, Stored};

/// Part of a list.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Listing<T> {
    pub items: Vec<T>,
    /// Pass it as `after` until it is null. A part may be empty.
    pub next: Option<String>,
}

impl<T> Listing<T> {
    /// The part that one range read of at most `limit` records gives.
    pub fn of_range<R>(page: Vec<Stored<R>>, limit: usize, item: impl Fn(R) -> T) -> Self {
        let next = next_after(&page, limit);
        Self { items: page.into_iter().map(|stored| item(stored.record)).collect(), next }
    }
}

/// The `next` after a range read, which gives fewer than its limit only at the end.
pub(crate) fn next_after<T>(page: &[Stored<T>], limit: usize) -> Option<String> {
    page.last().filter(|_| page.len() == limit).map(|last| last.key.name.clone())
}
