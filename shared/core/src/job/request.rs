//! What can be requested of a job, and how two requests merge into one.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Key;
use crate::config::Approach;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunType {
    #[default]
    Incremental,
    Drain,
    Full,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Look again: something that the job waits for has happened.
    Wake,
    /// For a run: withdraw what it has requested of other jobs, and end.
    Cancel,
    Read(ReadRequest),
    Deliver(DeliverRequest),
    Verify(VerifyRequest),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VerifyRequest {
    pub mode: VerifyMode,
    /// Empty means the whole partition.
    pub keys: BTreeSet<Key>,
    /// The revision of the configuration to map with.
    pub config: u64,
    pub manual: bool,
    /// The last run that requested it, for the log.
    pub run: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum VerifyMode {
    #[default]
    Report,
    /// Also sends what differs or is missing.
    Repair,
    /// Shows what delivering every row would change. Queued records are compared too.
    Preview,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeliverRequest {
    /// Set by a manual run: entries that failed before this time are tried despite their back-off.
    pub retry_before: Option<Timestamp>,
    /// The routes of a manual run. They are delivered even if they are paused.
    pub routes: BTreeSet<String>,
    /// The revision of the configuration to map with. `None` means the active one.
    pub config: Option<u64>,
    /// The last run that requested it, for the log.
    pub run: Option<String>,
}

/// What to read of one partition (`scope`), and what to do with it (`treatment` and `deletes`).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredRead", into = "StoredRead")]
pub struct ReadRequest {
    pub run_type: RunType,
    pub scope: ReadScope,
    /// The most items to fetch from the route's queue first.
    pub drains: Option<u64>,
    /// Whether it also joins the version with the links, as a full run does.
    pub joins: bool,
    pub treatment: Option<Treatment>,
    pub deletes: Deletes,
    /// The revision of the configuration to read with.
    pub config: u64,
    pub manual: bool,
    pub continuation: Continuation,
    pub handover: Handover,
    /// The last run that requested it, for the log.
    pub run: Option<String>,
}

/// Which records a read asks the source for.
#[derive(Clone, Debug, PartialEq)]
pub enum ReadScope {
    /// Only these, by key. The inbox is left alone, and with no keys the source is not read at all.
    Keys(BTreeSet<Key>),
    /// What `approach` finds, what the inbox names, and `keys`.
    /// With `needs_loop`, a trickle stands for the whole partition, so the webhook loop must be live.
    Partition { approach: Approach, needs_loop: bool, keys: BTreeSet<Key> },
}

/// What is done with every record, or with those of the scope's keys, whether it has changed or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Treatment {
    /// Record it as delivered, and send nothing.
    Baseline,
    Resend,
}

/// What happens to deletes beyond `max_deletes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Deletes {
    #[default]
    Held,
    Allowed,
    /// The rows that are held go through, if they still have this fingerprint.
    Approved(u64),
}

/// Whether finishing an interrupted read may replace this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Continuation {
    #[default]
    Refused,
    Accepted,
    /// The read with this sequence number does, so this one only catches up on it.
    Of(u64),
}

/// What a read leaves to its run instead of starting it itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handover {
    /// The run requests delivery, once its other routes are read too.
    pub run_delivers: bool,
    /// The run goes on into the routes that this read feeds.
    pub run_follows: bool,
    /// Nobody requests delivery.
    pub only_queues: bool,
}

impl Default for ReadScope {
    fn default() -> Self {
        Self::Keys(BTreeSet::new())
    }
}

impl Request {
    pub fn is_manual(&self) -> bool {
        match self {
            Self::Wake | Self::Cancel => false,
            Self::Read(read) => read.manual,
            Self::Verify(verify) => verify.manual,
            Self::Deliver(deliver) => deliver.retry_before.is_some(),
        }
    }

    pub fn run(&self) -> Option<&str> {
        match self {
            Self::Wake | Self::Cancel => None,
            Self::Read(ReadRequest { run, .. })
            | Self::Deliver(DeliverRequest { run, .. })
            | Self::Verify(VerifyRequest { run, .. }) => run.as_deref(),
        }
    }

    /// One request that does the work of both, or `None` if they must stay apart.
    pub fn merge(&self, later: &Self) -> Option<Self> {
        Some(match (self, later) {
            (Self::Read(a), Self::Read(b)) => Self::Read(a.merge(b)?),
            (Self::Deliver(a), Self::Deliver(b)) => Self::Deliver(DeliverRequest {
                retry_before: a.retry_before.max(b.retry_before),
                routes: &a.routes | &b.routes,
                config: a.config.zip(b.config).map(|(a, b)| a.max(b)),
                run: a.run.clone().max(b.run.clone()),
            }),
            (Self::Verify(a), Self::Verify(b)) => {
                let is_alike = (a.mode, &a.keys, a.config) == (b.mode, &b.keys, b.config);
                is_alike.then(|| Self::Verify(VerifyRequest { manual: a.manual || b.manual, ..b.clone() }))?
            }
            (kept, Self::Wake) | (_, kept) => kept.clone(),
        })
    }
}

impl ReadRequest {
    /// A job's record has room for this many, twice.
    pub const MOST_KEYS: usize = 200;

    /// Measures the keys as JSON, since escapes make a stored key up to six times as long.
    pub fn has_room_for(keys: &BTreeSet<Key>) -> bool {
        const BYTES: usize = 128 << 10;
        keys.len() <= Self::MOST_KEYS && serde_json::to_vec(keys).is_ok_and(|json| json.len() <= BYTES)
    }

    pub fn keys(&self) -> &BTreeSet<Key> {
        let (ReadScope::Keys(keys) | ReadScope::Partition { keys, .. }) = &self.scope;
        keys
    }

    pub fn only_keys(&self) -> bool {
        matches!(self.scope, ReadScope::Keys(_))
    }

    pub fn approach(&self) -> Approach {
        if let ReadScope::Partition { approach, .. } = self.scope { approach } else { Approach::Trickle }
    }

    pub fn needs_loop(&self) -> bool {
        matches!(self.scope, ReadScope::Partition { needs_loop: true, .. })
    }

    pub fn allows_deletes(&self) -> bool {
        self.deletes == Deletes::Allowed
    }

    pub fn treatment_of(&self, key: &Key) -> Option<Treatment> {
        self.treatment.filter(|_| self.keys().is_empty() || self.keys().contains(key))
    }

    /// Plain reads merge into the widest. A treatment, or permission to delete, was given for certain records and
    /// must not spread to others, so such a request merges only with one that has the same for the same records.
    pub fn merge(&self, other: &Self) -> Option<Self> {
        let keys = self.keys() | other.keys();
        let reach = |it: &Self| (it.run_type, it.approach(), it.drains, it.only_keys(), it.joins);
        let merges = match (self.treatment, self.deletes) {
            own if own != (other.treatment, other.deletes) => false,
            (None, Deletes::Held) => Self::has_room_for(&keys),
            _ => reach(self) == reach(other) && self.keys() == other.keys(),
        };
        let approach = self.approach().max(other.approach());
        merges.then(|| Self {
            run_type: self.run_type.max(other.run_type),
            scope: match (&self.scope, &other.scope) {
                (ReadScope::Keys(_), ReadScope::Keys(_)) => ReadScope::Keys(keys),
                _ => ReadScope::Partition { approach, needs_loop: self.needs_loop() || other.needs_loop(), keys },
            },
            drains: self.drains.max(other.drains),
            joins: self.joins || other.joins,
            treatment: self.treatment,
            deletes: self.deletes,
            config: self.config.max(other.config),
            manual: self.manual || other.manual,
            continuation: match (self.continuation, other.continuation) {
                (Continuation::Refused, _) | (_, Continuation::Refused) => Continuation::Refused,
                _ => Continuation::Accepted,
            },
            handover: Handover {
                run_delivers: self.handover.run_delivers && other.handover.run_delivers,
                run_follows: self.handover.run_follows && other.handover.run_follows,
                only_queues: self.handover.only_queues && other.handover.only_queues,
            },
            run: self.run.clone().max(other.run.clone()),
        })
    }
}

/// A [`ReadRequest`] as it is stored.
#[derive(Serialize, Deserialize)]
struct StoredRead {
    run_type: RunType,
    approach: Approach,
    allow_deletes: bool,
    approved_deletes: Option<u64>,
    config: u64,
    by_person: bool,
    may_continue: bool,
    continues: Option<u64>,
    delivery_waits: bool,
    run_follows: bool,
    needs_loop: bool,
    drains: Option<u64>,
    keys: BTreeSet<Key>,
    only_keys: bool,
    joins: bool,
    treatment: Option<Treatment>,
    only_queues: bool,
    run: Option<String>,
}

impl From<StoredRead> for ReadRequest {
    fn from(stored: StoredRead) -> Self {
        let StoredRead { approach, needs_loop, keys, run_follows, only_queues, .. } = stored;
        let unapproved = if stored.allow_deletes { Deletes::Allowed } else { Deletes::Held };
        let unmatched = if stored.may_continue { Continuation::Accepted } else { Continuation::Refused };
        Self {
            run_type: stored.run_type,
            scope: match stored.only_keys {
                true => ReadScope::Keys(keys),
                false => ReadScope::Partition { approach, needs_loop, keys },
            },
            drains: stored.drains,
            joins: stored.joins,
            treatment: stored.treatment,
            deletes: stored.approved_deletes.map_or(unapproved, Deletes::Approved),
            config: stored.config,
            manual: stored.by_person,
            continuation: stored.continues.map_or(unmatched, Continuation::Of),
            handover: Handover { run_delivers: stored.delivery_waits, run_follows, only_queues },
            run: stored.run,
        }
    }
}

impl From<ReadRequest> for StoredRead {
    fn from(read: ReadRequest) -> Self {
        Self {
            run_type: read.run_type,
            approach: read.approach(),
            allow_deletes: read.allows_deletes(),
            approved_deletes: if let Deletes::Approved(rows) = read.deletes { Some(rows) } else { None },
            config: read.config,
            by_person: read.manual,
            may_continue: read.continuation != Continuation::Refused,
            continues: if let Continuation::Of(sequence) = read.continuation { Some(sequence) } else { None },
            delivery_waits: read.handover.run_delivers,
            run_follows: read.handover.run_follows,
            needs_loop: read.needs_loop(),
            drains: read.drains,
            keys: read.keys().clone(),
            only_keys: read.only_keys(),
            joins: read.joins,
            treatment: read.treatment,
            only_queues: read.handover.only_queues,
            run: read.run,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Job;

    fn read(run_type: RunType, approach: Approach) -> ReadRequest {
        ReadRequest {
            run_type,
            scope: ReadScope::Partition { approach, needs_loop: false, keys: BTreeSet::new() },
            drains: None,
            joins: false,
            treatment: None,
            deletes: Deletes::Held,
            config: 1,
            manual: false,
            continuation: Continuation::Refused,
            handover: Handover { run_delivers: false, run_follows: false, only_queues: false },
            run: None,
        }
    }

    #[test]
    fn a_full_request_survives_an_incremental_one_in_either_order() {
        let full = Request::Read(read(RunType::Full, Approach::Copy));
        let incremental = Request::Read(read(RunType::Incremental, Approach::Incremental));
        for order in [[&full, &incremental], [&incremental, &full]] {
            let mut job = Job::default();
            assert_eq!(order.map(|request| job.submit(request.clone(), Timestamp::UNIX_EPOCH)), [1, 1]);
            assert_eq!(job.pending.unwrap().request, full);
        }
    }

    #[test]
    fn a_treatment_merges_only_with_the_same_treatment_and_keeps_its_turn() {
        let plain = read(RunType::Incremental, Approach::Trickle);
        let by_key = |key: &str| ReadRequest { scope: ReadScope::Keys([Key::new(key)].into()), ..plain.clone() };
        let baseline = |key| ReadRequest { treatment: Some(Treatment::Baseline), ..by_key(key) };
        let allowing = ReadRequest { deletes: Deletes::Allowed, ..plain.clone() };
        let allowing_all = ReadRequest { run_type: RunType::Full, ..allowing.clone() };
        let line = [by_key("a"), plain.clone(), baseline("a"), baseline("a"), baseline("b"), allowing, allowing_all];
        let mut job = Job::default();
        assert_eq!(line.map(|read| job.submit(Request::Read(read), Timestamp::UNIX_EPOCH)), [1, 1, 2, 2, 3, 4, 5]);
        for sequence in 1..=5 {
            job.take_next();
            assert_eq!(job.current.as_ref().map(|queued| queued.sequence), Some(sequence));
        }
        assert_eq!(job.waiting().count(), 0);
    }
}
