//! What is stored about one partition of one route. Only its read job, and clean-up, write these records.

use std::collections::BTreeSet;

use super::{Bookmark, Brake, SchemaChange};
use crate::base::{
    Approach, Config, Deserialize, Digest, ItemKey, JobId, JobUpdate, JsonSchema, Layer, Route, RunType, Serialize,
    Timestamp,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Partition {
    /// The number of the ready version, which is the latest published one.
    pub version: Option<u64>,
    pub rows: u64,
    /// The digest of the source definition that the version was read with.
    pub source: Option<Digest>,
    /// The digest of the source's address at the last read. A new secret can change it.
    #[serde(default)]
    pub address: Option<Digest>,
    pub bookmark: Option<Bookmark>,
    pub held: Option<HeldDeletes>,
    /// When the last read that succeeded began.
    pub checked_at: Option<Timestamp>,
    /// The target and the mapping that the last read queued entries for.
    pub queued_for: Option<QueuedFor>,
    /// The read that is under way, or the last one if it failed.
    pub attempt: Option<Attempt>,
    /// Why the last read of pages failed. A later read by key does not clear it.
    pub failure: Option<String>,
    /// When a run is due for keys that an earlier one left in the inbox.
    pub inbox_retry_at: Option<Timestamp>,
    /// The sequence number of the last wider read (one of pages, not by key) that succeeded. `drift` is what it found.
    pub wider_read: u64,
    pub drift: Drift,
    /// How many requests the last copy took.
    pub copy_pages: u64,
    /// How many of the ingested records are in a version.
    #[serde(rename = "handed_taken")]
    pub ingested_taken: u64,
    /// The dispatch rules that were applied to the version.
    pub dispatched: Option<Dispatched>,
    /// Whether row hashes leave out OData v2's `__deferred` links. Partitions from early releases include them.
    #[serde(default)]
    pub hashed_without_links: bool,
    #[serde(default)]
    pub brake: Brake,
}

/// Changes that only a wider read found. `None` where there is nothing to hold it against.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    /// Changes that a wider read found, and that no event had named.
    pub missed_by_events: Option<u64>,
    /// Changes that an incremental read would not have found.
    pub missed_by_incremental: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dispatched {
    pub rules: Digest,
    pub to: BTreeSet<String>,
}

impl Dispatched {
    pub(crate) fn of(route: &Route) -> Option<Self> {
        (!route.dispatch.is_empty())
            .then(|| Self { rules: Digest::of_json(&route.dispatch), to: route.dispatches_to() })
    }
}

/// Rows that a complete read lacked, and that stay in the version for now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HeldDeletes {
    pub rows: Layer,
    pub why: String,
    /// Whether the source still returns some of these rows by key. An approval covers such rows only if this is set.
    #[serde(default)]
    pub still_given: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct QueuedFor {
    /// A digest of the target and the lane.
    #[serde(rename = "place")]
    pub destination: Digest,
    pub mapping: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub started_at: Timestamp,
    pub choice: ApproachChoice,
    pub rows_read: u64,
    pub error: Option<String>,
}

/// The approach that was requested, the one that was taken, and why they differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ApproachChoice {
    pub requested: Approach,
    pub actual: Approach,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Version {
    pub number: u64,
    pub created_at: Timestamp,
    pub choice: ApproachChoice,
    pub rows: u64,
    pub counts: Counts,
    /// Oldest first; later layers win.
    pub layers: Vec<Layer>,
}

/// The result of one request to the read job. Every run that shares the request reports it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ReadResult {
    /// `None` until the result is stored.
    pub ended_at: Option<Timestamp>,
    pub run_type: RunType,
    pub choice: ApproachChoice,
    pub version: Option<u64>,
    pub counts: Counts,
    pub queued: u64,
    pub held_deletes: u64,
    /// The records in the inbox that could not be read, and stay there.
    pub unread: u64,
    pub drift: Drift,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schema_changes: Vec<SchemaChange>,
    /// Items that were taken off the route's queue.
    pub drained: u64,
    /// The routes that this read dispatched records to, or asked to refresh some.
    pub fed: BTreeSet<String>,
    pub warnings: Vec<String>,
    pub error: Option<String>,
}

impl ReadResult {
    pub(crate) fn unchanged(run_type: RunType, choice: ApproachChoice, version: Option<u64>, held: u64) -> Self {
        Self { run_type, choice, version, held_deletes: held, ..Self::default() }
    }

    /// Reports this read and an earlier one as one, under the earlier one's approach.
    pub(crate) fn include(&mut self, earlier: &Self) {
        (self.run_type, self.choice) = (earlier.run_type, earlier.choice.clone());
        self.counts += earlier.counts;
        self.queued += earlier.queued;
        self.drained += earlier.drained;
        self.drift = if earlier.drift == Drift::default() { self.drift } else { earlier.drift };
        self.schema_changes.retain(|change| !earlier.schema_changes.contains(change));
        self.schema_changes.splice(..0, earlier.schema_changes.iter().cloned());
        self.fed.extend(earlier.fed.iter().cloned());
        self.warnings.retain(|warning| !earlier.warnings.contains(warning));
        self.warnings.splice(..0, earlier.warnings.iter().cloned());
        self.error = self.error.take().or_else(|| earlier.error.clone());
    }
}

/// Names one partition of one route. Variables of this type are called `place`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PartitionRef<'a> {
    pub route: &'a str,
    pub partition: &'a str,
}

impl<'a> PartitionRef<'a> {
    /// The partition of another route that corresponds to this one. That route must be in `config`.
    pub(crate) fn in_route(self, config: &'a Config, route: &'a str) -> Self {
        Self { route, partition: config.partition_in(&config.routes[route], self.partition) }
    }

    pub(crate) fn state_key(self) -> ItemKey {
        ItemKey::new(format!("partitions#{}", self.route), self.partition)
    }

    pub(crate) fn version_key(self, number: u64) -> ItemKey {
        ItemKey::new(format!("versions#{}#{}", self.route, self.partition), format!("{number:012}"))
    }

    pub(crate) fn result_key(self, sequence: u64) -> ItemKey {
        ItemKey::new(format!("results#{}#{}", self.route, self.partition), format!("{sequence:012}"))
    }

    pub(crate) fn read_job(self) -> JobId {
        JobId::Read { route: self.route.to_owned(), partition: self.partition.to_owned() }
    }

    pub(crate) fn verify_job(self) -> JobId {
        JobId::Verify { route: self.route.to_owned(), partition: self.partition.to_owned() }
    }

    pub(crate) fn job_key(self) -> ItemKey {
        JobUpdate::key(&self.read_job())
    }

    /// The folder for the files of the read with this sequence number.
    pub(crate) fn folder(self, sequence: u64) -> String {
        format!("{}/{sequence}", StorageFolder::Segments(self).path())
    }

    /// The folder for the files of the verification that began with this sequence number.
    pub(crate) fn report_folder(self, sequence: u64) -> String {
        format!("{}/reports/{sequence}", StorageFolder::Segments(self).path())
    }

    pub(crate) fn fields_key(self) -> ItemKey {
        ItemKey::new(format!("fields#{}", self.route), self.partition)
    }

    /// The key of the declared types that apply from `version` on, until a later such record.
    pub(crate) fn declared_key(self, version: u64) -> ItemKey {
        ItemKey::new(format!("fields#{}#{}", self.route, self.partition), format!("{version:012}"))
    }
}

impl std::fmt::Display for PartitionRef<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "route `{}`, partition `{}`", self.route, self.partition)
    }
}

impl Partition {
    pub(crate) fn has_other_source(&self, address: Option<Digest>) -> bool {
        self.address.zip(address).is_some_and(|(before, now)| before != now)
    }

    /// Notes the source's address. If it is another system's, the next read is a copy, as after a change of definition.
    pub(crate) fn follow_source(&mut self, address: Option<Digest>) {
        if self.has_other_source(address) {
            self.source = None;
        }
        self.address = address.or(self.address);
    }

    pub(crate) fn held_deletes(&self) -> u64 {
        self.held_set().count
    }

    pub(crate) fn error(&self) -> Option<&String> {
        self.attempt.as_ref().and_then(|attempt| attempt.error.as_ref()).or(self.failure.as_ref())
    }
}

impl StorageFolder<'_> {
    /// The hashes keep apart names that differ only in letter case, which some file systems do not.
    pub(crate) fn path(self) -> String {
        match self {
            Self::Segments(place) => {
                format!("rows/{}/{}", place.route, Digest::of_json(&(place.route, place.partition)))
            }
            Self::Ingested(route) => format!("rows/{route}/handed/{}", Digest::of(route.as_bytes())),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum StorageFolder<'a> {
    Segments(PartitionRef<'a>),
    /// The large records that a route has ingested.
    Ingested(&'a str),
}

impl Default for ApproachChoice {
    fn default() -> Self {
        Self { requested: Approach::Trickle, actual: Approach::Trickle, reason: None }
    }
}
