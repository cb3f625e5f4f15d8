//! A read's checkpoint: all that it has done so far, from which any worker can resume.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use erpsync_replica::Merge;

use super::position::SeenMarkers;
use super::{ApproachChoice, Brake, Counts, Drift, HarmCounts, HeldDeletes, Hold, Marker, ReadResult, SchemaChange};
use crate::base::{
    Compare, Deserialize, Digest, ItemKey, JobId, Key, Layer, ReadRequest, SeenFields, Serialize, Timestamp, Value,
};

const ANSWERS_REMEMBERED: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    #[serde(rename = "ticket")]
    pub sequence: u64,
    pub request: ReadRequest,
    pub started_at: Timestamp,
    pub choice: ApproachChoice,
    /// How many times in a row the read had to wait without getting further.
    pub failures: u32,
    pub pass: SourcePass,
    /// The passes before this one, if the source had to be read again.
    pub earlier_passes: Vec<PassSummary>,
    pub counts: Counts,
    pub held: Option<HeldDeletes>,
    /// What the brake has decided, until the version is published.
    #[serde(default)]
    pub brake: Option<Brake>,
    pub queued: u64,
    pub unread: u64,
    /// Whether the published version covers all that the inbox named before the read began.
    pub settles_inbox: bool,
    /// The arrival number of the last ingested record that this read takes.
    #[serde(rename = "handed_until")]
    pub ingested_until: u64,
    pub drained: u64,
    /// Why the drain stopped. What it had stored is still published.
    pub drain_error: Option<String>,
    pub drift: Drift,
    /// The fields seen in the rows so far, until the version is published.
    pub fields: SeenFields,
    pub schema_changes: Vec<SchemaChange>,
    pub fed: BTreeSet<String>,
    pub warnings: Vec<String>,
    /// The result of the interrupted read that this one only catches up on.
    pub continues: Option<ReadResult>,
    pub phase: Phase,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// Reads the source's pages.
    Reading { cursor: Option<Value>, at_end: bool, spills: LayerStack },
    /// Reads named records by key, in key order.
    Naming { after: Option<Key>, spills: LayerStack },
    /// Moves items from the route's queue into the inbox.
    Draining(Drain),
    /// Turns ingested records into rows, in the order of their arrival.
    Unpacking { after: u64, spills: LayerStack },
    /// Compares the rows that were read with the ready version.
    Comparing(Compare),
    /// Turns the rows that the read lacked into deletes, one key after another.
    Confirming(Confirming),
    /// Holds back what would do too much damage.
    Braking(Box<Braking>),
    /// Merges the new version's layers, and publishes it.
    Compacting { changes: Vec<Layer>, version: LayerStack },
    /// From here on the version is published.
    Queueing { changes: Vec<Layer>, steps: Vec<Queueing> },
    /// Clears the inbox, removes unused files and stores the result.
    Cleaning { error: Option<String> },
}

impl Default for Phase {
    fn default() -> Self {
        Self::Reading { cursor: None, at_end: false, spills: LayerStack::default() }
    }
}

impl Phase {
    /// Whether giving up now would leave nothing half done.
    pub(crate) fn can_be_abandoned(&self) -> bool {
        !matches!(self, Self::Queueing { .. } | Self::Cleaning { .. })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Queueing {
    /// Counts the changes that events or incremental reads had missed.
    Drift(Box<DriftScan>),
    /// With `earlier`, the rules have changed, and every row is dispatched again.
    Dispatch { after: Option<Key>, earlier: Option<BTreeSet<String>> },
    /// Removes from a route that the rules name again the rows that were deleted while they did not name it.
    Recall { route: String, after: Option<Key> },
    /// Names records of other routes to be read again.
    Refresh { after: Option<Key> },
    /// Wakes the records of other routes that look up a changed row.
    Dependents { after: Option<Key> },
    /// Queues the existing entries again, for a new lane or mapping.
    Entries { after: Option<String> },
    /// Queues the changed rows.
    Rows { after: Option<Key> },
    /// Queues the request's keys for its treatment.
    Keys,
    /// Queues the records that the opposite route of a pair has written.
    Reminders { after: Option<String> },
    /// Marks the partition's table as lagging by this many rows.
    Mirror { rows: u64 },
    /// Queues every record whose link does not match its row.
    Join { after: Option<Key> },
}

/// Layers, oldest first, some of which may be half way through a merge.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LayerStack {
    pub layers: Vec<Layer>,
    pub merging: Option<(Range<usize>, Merge)>,
}

/// What one pass through the source's pages has seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SourcePass {
    pub pages: u64,
    pub rows: u64,
    pub may_skip: bool,
    /// How many named records the source did not return.
    pub absent_by_key: u64,
    #[serde(rename = "stamps")]
    pub markers: SeenMarkers,
    /// The position that the source returned, if it has its own.
    pub token: Option<String>,
    pub last_request: String,
    pub summary: PassSummary,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct PassSummary {
    /// A hash of the keys in the order they came.
    pub keys: Option<Digest>,
    /// The first keys that came twice with different content and no marker to explain it, with a hash of both rows.
    pub repeats: BTreeSet<(Key, Digest)>,
}

pub(crate) fn checkpoint_key(job: &JobId) -> ItemKey {
    ItemKey::new(job.to_string(), "checkpoint")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Braking {
    pub changes: Vec<Layer>,
    /// The brake's state as it will be once the version is published.
    pub brake: Brake,
    pub step: BrakeStep,
    pub scan: Scanned,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BrakeStep {
    Losses,
    /// Splits the changes into those that go into the version and those that are held.
    Parting(Option<Hold>),
    Edit,
    /// Compares the links that were taken over with the rows.
    Inherited,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Scanned {
    pub after: Option<Key>,
    pub tally: HarmCounts,
    pub lost_fields: BTreeSet<String>,
    pub counts: Counts,
    #[serde(rename = "census", default)]
    pub link_counts: LinkCounts,
    /// The rows that are held, and those that have passed.
    pub lists: [LayerStack; 2],
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LinkCounts {
    pub rows: u64,
    /// The records that the target has. `orphans` are those of them without a row.
    pub linked: u64,
    pub orphans: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Confirming {
    pub changes: Layer,
    pub absent: Layer,
    /// Every row of `absent` up to this key is in `settled`, in `held`, or needs nothing.
    pub after: Option<Key>,
    pub settled: LayerStack,
    #[serde(default)]
    pub held: Layer,
    /// How many of the held rows the source returned by key.
    #[serde(default)]
    pub given: u64,
    /// Why the first of the other held rows could not be read.
    #[serde(default)]
    pub failure: Option<String>,
    /// Whether a row was absent or failed since the source last returned one, so that reading by key is unproven.
    #[serde(default)]
    pub unproven: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Drain {
    pub exact: Repeats,
    pub like: Repeats,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Repeats {
    recent: VecDeque<Digest>,
    in_a_row: u32,
}

impl Repeats {
    pub(crate) fn note(&mut self, items: impl Iterator<Item = Digest>) -> u32 {
        let answer = Digest(items.fold(0, |sum, item| sum.wrapping_add(item.0)));
        if self.recent.contains(&answer) {
            self.in_a_row += 1;
        } else {
            self.in_a_row = 0;
            self.recent.push_front(answer);
            self.recent.truncate(ANSWERS_REMEMBERED);
        }
        self.in_a_row
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DriftScan {
    pub after: Option<Key>,
    /// For a copy: the earliest marker that an incremental read would have found.
    pub position: Option<Marker>,
    pub wider_read_before: u64,
    /// Deletes that an earlier read found and held. Their events have left the inbox since.
    pub held_before: Option<Layer>,
    /// Deletes that this read holds. They are in no version, but should have had an event all the same.
    pub held: Option<Layer>,
    /// Changes that have had no event. Those with the lowest hashes are kept, as a fair sample.
    pub unannounced: BTreeMap<Digest, Key>,
}
