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
    /// For a run: take back what it has asked of other jobs, and end.
    Cancel,
    Read(ReadRequest),
    Deliver(DeliverRequest),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeliverRequest {
    /// From a person: entries that failed before then are tried despite back-off.
    pub retry_before: Option<Timestamp>,
    /// The routes that a person asks for. They are delivered although they are paused.
    pub routes: BTreeSet<String>,
    /// The revision of the configuration to map with. `None` means the active one.
    pub config: Option<u64>,
    /// The last run that asked, for the log.
    pub run: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadRequest {
    pub run_type: RunType,
    pub approach: Approach,
    pub allow_deletes: bool,
    /// The held rows are approved, if they still have this fingerprint.
    pub approved_deletes: Option<u64>,
    /// The revision of the configuration to read with.
    pub config: u64,
    #[serde(rename = "by_person")]
    pub manual: bool,
    /// Whether finishing an interrupted read may stand in for this one.
    pub may_continue: bool,
    /// The ticket of the interrupted read that does stand in.
    pub continues: Option<u64>,
    /// Whether the run asks for delivery itself, once its other routes are read too.
    pub delivery_waits: bool,
    /// Whether the run goes on by itself into the routes that this read feeds.
    pub run_follows: bool,
    /// Whether a trickle stands for the whole partition, and so needs a loop that is live.
    pub needs_loop: bool,
    /// The most items to fetch from the route's queue first.
    pub drains: Option<u64>,
    /// Records that a person asks for by key.
    pub keys: BTreeSet<Key>,
    /// Whether it reads nothing but `keys`, and leaves the inbox alone.
    pub only_keys: bool,
    /// Whether it also joins the version with the links, as a full run does.
    pub joins: bool,
    pub treatment: Option<Treatment>,
    /// Whether it only queues, and never asks for delivery.
    pub only_queues: bool,
    /// The last run that asked, for the log.
    pub run: Option<String>,
}

/// What is done with every record, or with those of `keys`, whether it has changed or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Treatment {
    /// Record it as delivered, and send nothing.
    Baseline,
    Resend,
}

impl Request {
    pub fn is_manual(&self) -> bool {
        match self {
            Self::Wake | Self::Cancel => false,
            Self::Read(read) => read.manual,
            Self::Deliver(deliver) => deliver.retry_before.is_some(),
        }
    }

    pub fn run(&self) -> Option<&str> {
        match self {
            Self::Wake | Self::Cancel => None,
            Self::Read(ReadRequest { run, .. }) | Self::Deliver(DeliverRequest { run, .. }) => run.as_deref(),
        }
    }

    pub fn merges_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Read(a), Self::Read(b)) => a.merges_with(b),
            _ => true,
        }
    }

    /// One request that does all that either asks. The two must [merge](Self::merges_with).
    pub fn merge(self, later: Self) -> Self {
        match (self, later) {
            (Self::Read(a), Self::Read(b)) => Self::Read(a.merge(&b)),
            (Self::Deliver(a), Self::Deliver(b)) => Self::Deliver(DeliverRequest {
                retry_before: a.retry_before.max(b.retry_before),
                routes: &a.routes | &b.routes,
                config: a.config.zip(b.config).map(|(a, b)| a.max(b)),
                run: a.run.max(b.run),
            }),
            (kept, Self::Wake) | (_, kept) => kept,
        }
    }
}

impl ReadRequest {
    /// A job's record has room for this many, twice.
    pub const MOST_KEYS: usize = 200;

    /// Escapes count, since they make a stored key up to six times as long.
    pub fn has_room_for(keys: &BTreeSet<Key>) -> bool {
        const BYTES: usize = 128 << 10;
        keys.len() <= Self::MOST_KEYS && serde_json::to_vec(keys).is_ok_and(|json| json.len() <= BYTES)
    }

    pub fn treatment_of(&self, key: &Key) -> Option<Treatment> {
        self.treatment.filter(|_| self.keys.is_empty() || self.keys.contains(key))
    }

    /// A treatment, or leave to delete, covers only the read that it was given for. So a request that
    /// has one merges only with the same order for the same records.
    pub fn merges_with(&self, other: &Self) -> bool {
        let order = |it: &Self| (it.treatment, it.allow_deletes, it.approved_deletes);
        let reach = |it: &Self| (it.run_type, it.approach, it.drains, it.only_keys, it.joins);
        match order(self) {
            own if own != order(other) => false,
            (None, false, None) => Self::has_room_for(&(&self.keys | &other.keys)),
            _ => reach(self) == reach(other) && self.keys == other.keys,
        }
    }

    pub fn merge(&self, other: &Self) -> Self {
        Self {
            run_type: self.run_type.max(other.run_type),
            approach: self.approach.max(other.approach),
            allow_deletes: self.allow_deletes,
            approved_deletes: self.approved_deletes,
            config: self.config.max(other.config),
            manual: self.manual || other.manual,
            may_continue: self.may_continue && other.may_continue,
            continues: None,
            delivery_waits: self.delivery_waits && other.delivery_waits,
            run_follows: self.run_follows && other.run_follows,
            needs_loop: self.needs_loop || other.needs_loop,
            drains: self.drains.max(other.drains),
            keys: &self.keys | &other.keys,
            only_keys: self.only_keys && other.only_keys,
            joins: self.joins || other.joins,
            treatment: self.treatment,
            only_queues: self.only_queues && other.only_queues,
            run: self.run.clone().max(other.run.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Job;

    fn read(run_type: RunType, approach: Approach) -> Request {
        Request::Read(ReadRequest {
            run_type,
            approach,
            allow_deletes: false,
            approved_deletes: None,
            config: 1,
            manual: false,
            may_continue: false,
            continues: None,
            delivery_waits: false,
            run_follows: false,
            needs_loop: false,
            drains: None,
            keys: BTreeSet::new(),
            only_keys: false,
            joins: false,
            treatment: None,
            only_queues: false,
            run: None,
        })
    }

    #[test]
    fn a_full_request_survives_an_incremental_one_in_either_order() {
        let full = read(RunType::Full, Approach::Copy);
        let incremental = read(RunType::Incremental, Approach::Incremental);
        for order in [[&full, &incremental], [&incremental, &full]] {
            let mut job = Job::default();
            assert_eq!(order.map(|request| job.submit(request.clone(), Timestamp::UNIX_EPOCH)), [1, 1]);
            assert_eq!(job.pending.unwrap().request, full);
        }
    }

    #[test]
    fn an_order_merges_only_with_the_same_order_and_keeps_its_place_in_line() {
        let Request::Read(plain) = read(RunType::Incremental, Approach::Trickle) else { unreachable!() };
        let by_key = |key: &str| ReadRequest { keys: [Key::new(key)].into(), only_keys: true, ..plain.clone() };
        let baseline = |key| ReadRequest { treatment: Some(Treatment::Baseline), ..by_key(key) };
        let allowing = ReadRequest { allow_deletes: true, ..plain.clone() };
        let allowing_all = ReadRequest { run_type: RunType::Full, ..allowing.clone() };
        let line = [by_key("a"), plain.clone(), baseline("a"), baseline("a"), baseline("b"), allowing, allowing_all];
        let mut job = Job::default();
        assert_eq!(
            line.map(|request| job.submit(Request::Read(request), Timestamp::UNIX_EPOCH)),
            [1, 1, 2, 2, 3, 4, 5]
        );
        for sequence in 1..=5 {
            job.take_next();
            assert_eq!(job.current.as_ref().map(|queued| queued.sequence), Some(sequence));
        }
        assert_eq!(job.waiting().count(), 0);
    }
}
