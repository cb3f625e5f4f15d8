//! What is stored about a run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use erpsync_core::Key;
use erpsync_core::config::Approach;
use erpsync_core::job::{JobId, RunType, Treatment};
use erpsync_core::store::{ItemKey, Range};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::partition::Place;

pub(crate) const RUNS: &str = "runs";

/// How the names of a run's tickets begin.
pub(crate) const READS: &str = "read#";
pub(super) const DELIVERIES: &str = "deliver#";
pub(super) const EARLY: &str = "early#";

#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// With `allow_deletes`: the fingerprint of each hold in its reach when it began. If there are any, it allows no more.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub holds: BTreeMap<String, u64>,
    pub keys: BTreeSet<Key>,
    pub treatment: Option<Treatment>,
    pub only_queues: bool,
    pub only_failed: bool,
    /// Whether entries that have failed keep their back-off, although a person started it.
    #[serde(default)]
    pub only_due: bool,
    pub max_items: Option<u64>,
    pub spread: Duration,
    pub stage: Stage,
    pub stage_began: Timestamp,
    /// How far the stage has got: a count of partitions, or the name of the last ticket.
    pub places_done: usize,
    pub after: Option<String>,
    pub reads_ended: u64,
    /// The partitions that needed no read.
    pub quiet: u64,
    /// The routes that it has followed dispatched and refreshed records into, and how many times it did.
    pub followed: BTreeSet<String>,
    pub follow_ups: u32,
    /// Since it began to go over its reads: whether it has asked for more, and passed over one that has to wait.
    pub asked_more: bool,
    pub passed_over: bool,
    /// Whether the partitions that need not wait have been delivered.
    pub delivered_early: bool,
    /// What failed apart from its reads: a connection's list of partitions, or a mirror.
    pub failures: Vec<String>,
    /// How often the lanes were looked over once more because one of them had moved on.
    pub second_looks: u32,
    /// The job that the run waits for.
    pub awaiting: Option<JobId>,
    pub ending: Option<Ending>,
}

/// Where a run begins. Each goes on to deliver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunAction {
    #[default]
    Read,
    /// Joins the ready version with the links, and asks the source nothing.
    Remap,
    Deliver,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunTrigger {
    Person,
    Schedule,
    Event,
    Resume,
    Push,
    /// Another route has dispatched records to it, or asked it to `refresh` some.
    Route,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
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

/// A request that a run has made of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub job: JobId,
    pub number: u64,
    /// Whether the run counts among those who want it.
    pub asked: bool,
    pub awaited: bool,
    /// The tickets that the run held before it followed records into this partition.
    pub earlier: Vec<u64>,
    /// The last ticket from whose result the run has followed records into other routes.
    pub followed: u64,
    /// Why the partition's table did not show its version when the run ended.
    pub mirror_error: Option<String>,
}

impl Ticket {
    pub(crate) fn new(job: JobId, number: u64) -> Self {
        Self { job, number, asked: true, awaited: true, earlier: Vec::new(), followed: 0, mirror_error: None }
    }

    pub(crate) fn place(&self) -> Option<Place<'_>> {
        if let JobId::Read { route, partition } = &self.job { Some(Place { route, partition }) } else { None }
    }
}

impl Run {
    pub(crate) fn item_key(id: &str) -> ItemKey {
        ItemKey::new(RUNS, id)
    }

    pub(crate) fn ticket_key(&self, job: &JobId) -> ItemKey {
        Self::ticket_key_of(&self.id, job)
    }

    pub(crate) fn ticket_key_of(id: &str, job: &JobId) -> ItemKey {
        ItemKey::new(format!("tickets#{id}"), job.to_string())
    }

    pub(crate) fn tickets(&self, prefix: &str, after: Option<String>, limit: usize) -> Range {
        Range { collection: format!("tickets#{}", self.id), prefix: prefix.into(), after, limit, descending: false }
    }

    /// Whether it is still to ask for the deliveries of its reads, and to follow what they have fed.
    pub(crate) fn awaits_reads(&self) -> bool {
        matches!(self.stage, Stage::AskReads | Stage::AwaitReads | Stage::AskEarlyDeliveries)
    }

    /// Its own routes, and those that it has followed records into.
    pub(crate) fn all_routes(&self) -> BTreeSet<String> {
        self.routes.iter().chain(&self.followed).cloned().collect()
    }

    /// A person's run skips back-offs, delivers paused routes, and ends rather than sit out a long wait.
    pub(crate) fn by_person(&self) -> bool {
        self.trigger == RunTrigger::Person
    }
}
