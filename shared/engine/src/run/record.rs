//! What is stored about a run.

use erpsync_core::config::Approach;
use erpsync_core::job::{JobId, RunType};
use erpsync_core::store::{ItemKey, Range};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) const RUNS: &str = "runs";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Run {
    pub id: String,
    pub created_at: Timestamp,
    /// The revision of the configuration that the run keeps.
    pub config: u64,
    pub routes: Vec<String>,
    pub partition: Option<String>,
    pub run_type: RunType,
    pub approach: Option<Approach>,
    pub allow_deletes: bool,
    /// A person's run skips back-offs, and ends rather than sit out a long wait.
    pub by_person: bool,
    pub stage: Stage,
    /// How far the stage has got: a count of partitions, or the name of the last ticket.
    pub places_done: usize,
    pub after: Option<String>,
    pub reads_ended: u64,
    /// The job that the run waits for.
    pub awaiting: Option<JobId>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    AskReads,
    AwaitReads,
    AskDeliveries,
    AwaitDeliveries,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub at: Timestamp,
    pub state: RunState,
    pub totals: RunTotals,
    /// What keeps lanes from delivering.
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    Succeeded,
    /// Done, but deletes are held or entries are left in the queue.
    Attention,
    /// A partition failed, or is still waiting.
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunTotals {
    pub partitions: u64,
    pub failed_partitions: u64,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    pub held_deletes: u64,
    /// Records that the run's lanes delivered while it was under way.
    pub delivered: u64,
    /// Entries of the run's routes that are not delivered, counted up to 1,000 for each route.
    pub left_in_queue: u64,
}

/// A request that a run has made of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ticket {
    pub job: JobId,
    pub number: u64,
}

impl Run {
    pub(crate) fn item_key(id: &str) -> ItemKey {
        ItemKey::new(RUNS, id)
    }

    pub(crate) fn ticket_key(&self, job: &JobId) -> ItemKey {
        ItemKey::new(format!("tickets#{}", self.id), job.to_string())
    }

    pub(crate) fn read_tickets(&self, after: Option<String>, limit: usize) -> Range {
        Range { collection: format!("tickets#{}", self.id), prefix: "read#".into(), after, limit, descending: false }
    }

    pub(crate) fn delivery_tickets(&self, after: Option<String>, limit: usize) -> Range {
        Range { prefix: "deliver#".into(), ..self.read_tickets(after, limit) }
    }
}
