//! A run as it is stored: its options, its stage, its subtasks and its result.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use erpsync_core::job::VerifyMode;

use super::{PartitionRef, VerifyCounts, configs};
use crate::base::{
    Approach, Config, Deserialize, Digest, ItemKey, JobId, JsonSchema, Key, Range, Result, Route, RunType, Serialize,
    Timestamp, Treatment,
};

pub(crate) const RUNS: &str = "runs";
/// The prefixes of the names of a run's subtasks.
pub(crate) const READS: &str = "read#";
pub(crate) const DELIVERIES: &str = "deliver#";
pub(crate) const VERIFICATIONS: &str = "verify#";
pub(crate) const EARLY: &str = "early#";
/// When a run looks again if the job that it waits for does not wake it.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_secs(60);
/// The longest wait for a source or target that a manual run accepts before it ends.
pub(crate) const LONGEST_WAIT_OF_RUN: Duration = Duration::from_secs(90);
/// With `spread`, partitions start in this many groups, however many there are.
const SPREAD_SLOTS: u32 = 60;
/// How long a cancelled run goes on correcting its totals for jobs that stop late.
pub(crate) const LATE_TOTALS_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Run {
    pub id: String,
    pub created_at: Timestamp,
    pub trigger: RunTrigger,
    pub action: RunAction,
    /// The revision of the configuration that the run keeps.
    pub config: u64,
    pub routes: Vec<String>,
    pub partition: Option<String>,
    pub run_type: RunType,
    pub approach: Option<Approach>,
    pub allow_deletes: bool,
    pub approved_deletes: Option<u64>,
    /// With `allow_deletes`: the fingerprints of what was held when it began. If there are any, only they are allowed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub holds: BTreeMap<String, u64>,
    pub keys: BTreeSet<Key>,
    pub treatment: Option<Treatment>,
    #[serde(default)]
    pub verify_mode: VerifyMode,
    pub only_queues: bool,
    pub only_failed: bool,
    /// Whether failed entries keep their back-off, although the run is manual.
    #[serde(default)]
    pub only_due: bool,
    pub max_items: Option<u64>,
    pub spread: Duration,
    pub stage: Stage,
    pub stage_began: Timestamp,
    /// How far the stage has got: a count of partitions, or the name of the last subtask.
    #[serde(rename = "places_done")]
    pub partitions_done: usize,
    pub after: Option<String>,
    pub reads_ended: u64,
    /// How many partitions needed no read.
    pub quiet: u64,
    /// The routes that it has followed dispatched and refreshed records into. `follow_ups` counts the rounds.
    pub followed: BTreeSet<String>,
    pub follow_ups: u32,
    /// Flags of this round over its reads: it has requested more reads; it has passed over one that has to wait.
    pub asked_more: bool,
    pub passed_over: bool,
    /// Whether the partitions that need not wait have been delivered.
    pub delivered_early: bool,
    /// What failed apart from its reads: a connection's list of partitions, or a mirror.
    pub failures: Vec<String>,
    /// How often it checked the lanes again because one of them had served a later request.
    pub second_looks: u32,
    /// The job that the run waits for.
    pub awaiting: Option<JobId>,
    pub ending: Option<Ending>,
}

/// Where a run begins. Each but `verify` goes on to deliver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunAction {
    #[default]
    Read,
    /// Joins the ready version with the links, and asks the source nothing.
    Remap,
    Deliver,
    /// Compares the ready version with what the target holds.
    Verify,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunTrigger {
    #[default]
    Person,
    Schedule,
    Event,
    Resume,
    Push,
    /// Another route has dispatched records to it, or asked it to `refresh` some.
    Route,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    #[default]
    Preparing,
    AskReads,
    AwaitReads,
    AskEarlyDeliveries,
    AskDeliveries,
    AwaitDeliveries,
    Cancelling,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub at: Timestamp,
    pub state: RunState,
    pub totals: RunTotals,
    /// What keeps lanes from delivering.
    pub problems: Vec<String>,
    #[serde(default)]
    pub approaches: Vec<RunApproach>,
    #[serde(default)]
    pub verified: Option<VerifyCounts>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// How some of a run's partitions were read.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunApproach {
    pub requested: Approach,
    pub actual: Approach,
    /// Why `actual` differs from `requested`.
    pub reason: Option<String>,
    pub partitions: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    Succeeded,
    /// Done, but deletes are held, or records are left in the queue or the inbox.
    Attention,
    /// A partition failed, or is still waiting.
    Failed,
    Cancelled,
    /// A schedule found all its reads asked for already, and left them to that run.
    Merged,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RunTotals {
    pub partitions: u64,
    pub failed_partitions: u64,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    pub held_deletes: u64,
    pub unread: u64,
    pub drained: u64,
    pub missed_by_events: u64,
    pub missed_by_incremental: u64,
    /// The schema changes that its partitions list.
    #[serde(default)]
    pub schema_changes: u64,
    /// Records that the run's lanes delivered while it was under way.
    pub delivered: u64,
    /// Changes that those lanes did not send, since their target takes each record only once.
    #[serde(default)]
    pub unsent_changes: u64,
    /// Entries of the run's routes that are not delivered, counted up to 1,000 for each route.
    pub left_in_queue: u64,
}

/// A read or a delivery that a run has requested. `number` is the request's sequence number in that job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Subtask {
    pub job: JobId,
    pub number: u64,
    /// Whether the run counts among the requesters, and so must withdraw if it is cancelled.
    pub asked: bool,
    pub awaited: bool,
    /// The run's earlier requests to this job, from before it followed records into this partition.
    pub earlier: Vec<u64>,
    /// The last request from whose result the run has followed records into other routes.
    pub followed: u64,
    /// Why the partition's table did not show its version when the run ended.
    pub mirror_error: Option<String>,
}

impl Subtask {
    pub(crate) fn new(job: JobId, number: u64) -> Self {
        Self { job, number, asked: true, awaited: true, earlier: Vec::new(), followed: 0, mirror_error: None }
    }

    pub(crate) fn partition_ref(&self) -> Option<PartitionRef<'_>> {
        if let JobId::Read { route, partition } = &self.job { Some(PartitionRef { route, partition }) } else { None }
    }
}

impl Run {
    pub(crate) fn item_key(id: &str) -> ItemKey {
        ItemKey::new(RUNS, id)
    }

    pub(crate) fn subtask_key(&self, job: &JobId) -> ItemKey {
        Self::subtask_key_of(&self.id, job)
    }

    pub(crate) fn subtask_key_of(id: &str, job: &JobId) -> ItemKey {
        ItemKey::new(format!("tickets#{id}"), job.to_string())
    }

    pub(crate) fn subtasks(&self, prefix: &str, after: Option<String>, limit: usize) -> Range {
        Range { collection: format!("tickets#{}", self.id), prefix: prefix.into(), after, limit, descending: false }
    }

    /// Whether it has yet to request delivery for its reads, and to follow what they have fed.
    pub(crate) fn awaits_reads(&self) -> bool {
        // A read can end before the run's first slice does, and so before a later stage is stored.
        matches!(self.stage, Stage::Preparing | Stage::AskReads | Stage::AwaitReads | Stage::AskEarlyDeliveries)
    }

    /// Its own routes, and those that it has followed records into.
    pub(crate) fn all_routes(&self) -> BTreeSet<String> {
        self.routes.iter().chain(&self.followed).cloned().collect()
    }

    /// A manual run skips back-offs, delivers paused routes, and ends rather than wait for long.
    pub(crate) fn is_manual(&self) -> bool {
        self.trigger == RunTrigger::Person
    }

    /// Every partition of every route, in a fixed order.
    pub(crate) fn partition_refs<'a>(&'a self, config: &'a Config) -> Result<Vec<PartitionRef<'a>>> {
        let mut places = Vec::new();
        for route in &self.routes {
            let partitions = configs::partitions(config, route, self.partition.as_deref())?;
            let connection = &config.connections[&config.routes[route].source.connection];
            let wanted = partitions.into_iter().filter(|name| self.partition.is_some() || connection.is_listed(name));
            places.extend(wanted.map(|partition| PartitionRef { route, partition }));
        }
        Ok(places)
    }

    pub(crate) fn requested(&self, route: &Route) -> Approach {
        let cheapest = if route.source.changed.is_some() { Approach::Incremental } else { Approach::Copy };
        match self.run_type {
            _ if self.action != RunAction::Read
                || !self.keys.is_empty()
                || !matches!(self.trigger, RunTrigger::Person | RunTrigger::Schedule) =>
            {
                Approach::Trickle
            }
            RunType::Full => Approach::Copy,
            _ if route.is_ingested() => Approach::Trickle,
            _ => self.approach.or(route.source.approach).unwrap_or(cheapest),
        }
    }

    /// The fingerprint of what the partition held when the run began, if the run is to let that through.
    pub(crate) fn hold_at(&self, place: PartitionRef<'_>) -> Option<u64> {
        self.holds.get(&hold_name(place)).copied()
    }

    pub(crate) fn delay_of(&self, place: PartitionRef<'_>) -> Duration {
        let slot = Digest::of_json(&(place.route, place.partition)).0 % u128::from(SPREAD_SLOTS);
        self.spread / SPREAD_SLOTS * slot as u32
    }

    /// Whether it follows records into other routes itself. Locally, no process may be left to run them.
    pub(crate) fn follows(&self) -> bool {
        matches!(self.trigger, RunTrigger::Person | RunTrigger::Resume)
    }

    /// Whether it is cancelled, and a job that still works for it may add to its totals.
    pub(crate) fn is_stopping(&self, now: Timestamp) -> bool {
        self.stage == Stage::Cancelling && self.awaiting.is_some() && now < self.stage_began + LATE_TOTALS_FOR
    }
}

pub(crate) fn hold_name(place: PartitionRef<'_>) -> String {
    format!("{}/{}", place.route, place.partition)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Selection {
    pub route: String,
    /// The partitions in which a read would find nothing to do, with their versions and held deletes.
    pub quiet: BTreeMap<String, (u64, u64)>,
    /// The partitions that the run does not cover.
    pub left_out: BTreeSet<String>,
}

impl Selection {
    pub(crate) fn range(run: &Run, after: Option<String>, limit: usize) -> Range {
        Range { collection: format!("selections#{}", run.id), after, limit, ..Range::default() }
    }

    pub(crate) fn reads(&self, partition: &str) -> bool {
        !self.quiet.contains_key(partition) && !self.left_out.contains(partition)
    }
}
