use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Approach;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunType {
    #[default]
    Incremental,
    Full,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Look again: something that the job waits for has happened.
    Wake,
    Read(ReadRequest),
    /// `retry_before` comes from a person: entries that failed before then are tried despite back-off.
    Deliver {
        retry_before: Option<Timestamp>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadRequest {
    pub run_type: RunType,
    pub approach: Approach,
    pub allow_deletes: bool,
    /// The revision of the configuration to read with.
    pub config: u64,
    pub by_person: bool,
    /// Whether finishing an interrupted read may stand in for this one.
    pub may_continue: bool,
    /// The ticket of the interrupted read that does stand in.
    pub continues: Option<u64>,
    /// Whether the run asks for delivery itself, once its other routes are read too.
    pub delivery_waits: bool,
}

impl Request {
    pub fn by_person(&self) -> bool {
        match self {
            Self::Wake => false,
            Self::Read(read) => read.by_person,
            Self::Deliver { retry_before } => retry_before.is_some(),
        }
    }

    /// One request that does all that either asks.
    pub fn merge(self, later: Self) -> Self {
        match (self, later) {
            (Self::Read(a), Self::Read(b)) => Self::Read(a.merge(&b)),
            (Self::Deliver { retry_before: a }, Self::Deliver { retry_before: b }) => {
                Self::Deliver { retry_before: a.max(b) }
            }
            (kept, Self::Wake) | (_, kept) => kept,
        }
    }
}

impl ReadRequest {
    pub fn merge(&self, other: &Self) -> Self {
        Self {
            run_type: self.run_type.max(other.run_type),
            approach: self.approach.max(other.approach),
            allow_deletes: self.allow_deletes || other.allow_deletes,
            config: self.config.max(other.config),
            by_person: self.by_person || other.by_person,
            may_continue: self.may_continue && other.may_continue,
            continues: None,
            delivery_waits: self.delivery_waits && other.delivery_waits,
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
            config: 1,
            by_person: false,
            may_continue: false,
            continues: None,
            delivery_waits: false,
        })
    }

    #[test]
    fn a_full_request_survives_an_incremental_one_in_either_order() {
        let full = read(RunType::Full, Approach::Copy);
        let incremental = read(RunType::Incremental, Approach::Incremental);
        for order in [[&full, &incremental], [&incremental, &full]] {
            let mut job = Job::default();
            assert_eq!(order.map(|request| job.ask(request.clone(), Timestamp::UNIX_EPOCH)), [1, 1]);
            assert_eq!(job.pending.unwrap().request, full);
        }
    }
}
