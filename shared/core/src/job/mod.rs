//! Jobs: the stored record of what work is wanted. A queue message only tells a worker to look at that record.

mod id;
mod request;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use id::{JobId, Lane};
pub use request::{
    Continuation, Deletes, DeliverRequest, Handover, ReadRequest, ReadScope, Request, RunType, Treatment, VerifyMode,
    VerifyRequest,
};

use crate::store::{Db, Expect, ItemKey, StoreError, Stored, Write};

/// The collection of alarms, ordered by time, so that a sweep reads only what is overdue.
pub const ALARMS: &str = "alarms";

/// How long a message gets to reach a worker before a sweep sends it again.
pub const MESSAGE_GRACE: Duration = Duration::from_secs(30);

/// Sweeps come once a minute, so an alarm that is older than this has been missed.
const OVERLOOKED_AFTER: Duration = Duration::from_secs(120);

/// A request in a job's queue. Requests that merge share one sequence number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRequest {
    #[serde(rename = "ticket")]
    pub sequence: u64,
    pub request: Request,
    /// How many have made this request and not withdrawn it. With none left, it is cancelled.
    #[serde(rename = "askers")]
    pub requesters: u32,
    /// The job's count of ingested records when the request was made.
    #[serde(rename = "handed_in", default, skip_serializing_if = "Option::is_none")]
    pub ingested: Option<u64>,
}

/// Why a job with work left is not being worked on, and until when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackOff {
    pub until: Timestamp,
    /// The end of a wait that a remote system or a rate limit demands. No request can shorten it.
    pub not_before: Option<Timestamp>,
    /// What went wrong, if anything. After a failure only a manual request ends the wait early; otherwise any does.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The first request that no worker has taken yet.
    pub pending: Option<PendingRequest>,
    /// The requests behind `pending`, none of which merges with the one before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later: Vec<PendingRequest>,
    /// The request that the worker is serving.
    pub current: Option<PendingRequest>,
    #[serde(rename = "last_ticket")]
    pub last_sequence: u64,
    /// Every request up to this sequence number has been served.
    pub served: u64,
    /// Whether a manual request has come since the last slice began.
    pub urgent: bool,
    #[serde(rename = "rest")]
    pub back_off: Option<BackOff>,
    /// When a sweep looks at the job. It is set for as long as work is left.
    pub alarm: Option<Timestamp>,
    /// Messages that sweeps have sent since a slice last ended.
    pub reminders: u32,
    /// Slices in a row that ran out of time.
    pub continuations: u32,
    /// A hash of what the last of those slices wrote, and how many in a row wrote the same.
    pub repeated: Option<(crate::Digest, u32)>,
    /// The runs to wake when a request is served or the job has to wait.
    pub watchers: Vec<String>,
    /// For a read: how many records were ever ingested. The count numbers them in the order of arrival.
    #[serde(rename = "handed_in")]
    pub ingested: u64,
}

impl Job {
    pub fn is_open(&self) -> bool {
        self.alarm.is_some()
    }

    /// Whether a sweep should have come by long ago. A restore can bring back a job without its alarm.
    pub fn is_overlooked(&self, now: Timestamp) -> bool {
        self.alarm.is_some_and(|alarm| alarm + OVERLOOKED_AFTER <= now)
    }

    /// When the job may be worked on, if that is later than `now`.
    pub fn waiting_until(&self, now: Timestamp) -> Option<Timestamp> {
        let back_off = self.back_off.as_ref()?;
        let woken = self.urgent || (self.pending.is_some() && back_off.trouble.is_none());
        let until = if woken { back_off.not_before? } else { back_off.until };
        (until > now).then_some(until)
    }

    /// The requests that no worker has taken on yet, in their order.
    pub fn waiting(&self) -> impl DoubleEndedIterator<Item = &PendingRequest> {
        self.pending.iter().chain(&self.later)
    }

    pub fn last_waiting(&mut self) -> Option<&mut PendingRequest> {
        self.later.last_mut().or(self.pending.as_mut())
    }

    /// The waiting request that `request` would merge with, if it were submitted now.
    pub fn would_join(&self, request: &Request) -> Option<&PendingRequest> {
        self.waiting().next_back().filter(|last| last.requesters > 0 && last.request.merge(request).is_some())
    }

    /// Whether the waiting requests leave too little room in the stored record for the current one.
    pub fn is_overfull(&self) -> bool {
        const BYTES: usize = 190_000;
        !self.later.is_empty()
            && !serde_json::to_vec(&(&self.pending, &self.later)).is_ok_and(|json| json.len() <= BYTES)
    }

    /// Makes the first waiting request the current one.
    pub fn take_next(&mut self) {
        let next = (!self.later.is_empty()).then(|| self.later.remove(0));
        self.current = std::mem::replace(&mut self.pending, next);
    }

    /// Merges a request into the last waiting one, or else queues it behind that. Returns its sequence number.
    pub fn submit(&mut self, request: Request, now: Timestamp) -> u64 {
        self.urgent |= request.is_manual();
        let queued =
            PendingRequest { sequence: self.last_sequence + 1, request, requesters: 1, ingested: Some(self.ingested) };
        match self.last_waiting() {
            Some(last) if last.requesters == 0 => *last = PendingRequest { sequence: last.sequence, ..queued },
            Some(last) if let Some(request) = last.request.merge(&queued.request) => {
                (last.request, last.ingested) = (request, queued.ingested);
                last.requesters = last.requesters.saturating_add(1);
            }
            Some(_) => self.later.push(queued),
            None => self.pending = Some(queued),
        }
        self.last_sequence =
            self.later.last().or(self.pending.as_ref()).map_or(self.last_sequence, |last| last.sequence);
        let latest = self.waiting_until(now).unwrap_or(now + MESSAGE_GRACE);
        self.alarm = Some(self.alarm.map_or(latest, |alarm| alarm.min(latest)));
        self.last_sequence
    }

    /// The sequence number of the next request that a worker will take.
    pub fn next_sequence(&self) -> u64 {
        self.pending.as_ref().map_or(self.last_sequence + 1, |queued| queued.sequence)
    }

    /// Withdraws one request with this sequence number. A job that nobody else wants is woken, so that it can end.
    pub fn withdraw(&mut self, sequence: u64, now: Timestamp) {
        let all = self.current.iter_mut().chain(&mut self.pending).chain(&mut self.later);
        all.filter(|queued| queued.sequence == sequence)
            .for_each(|queued| queued.requesters = queued.requesters.saturating_sub(1));
        if self.is_cancelled() {
            (self.back_off, self.alarm) = (None, Some(now + MESSAGE_GRACE));
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.current.as_ref().is_some_and(|queued| queued.requesters == 0)
    }
}

/// A job as it was read, from which to write its next state.
#[derive(Clone, Debug)]
pub struct JobUpdate {
    pub job: Job,
    id: JobId,
    before: Option<Stored<Job>>,
}

impl JobUpdate {
    pub fn key(id: &JobId) -> ItemKey {
        ItemKey::new(id.to_string(), "job")
    }

    /// For a job that cannot exist yet.
    pub fn new(id: JobId) -> Self {
        Self { job: Job::default(), id, before: None }
    }

    pub async fn read(db: &Db, id: &JobId) -> Result<Self, StoreError> {
        let before = db.get::<Job>(&Self::key(id)).await?;
        let job = before.as_ref().map(|stored| stored.record.clone()).unwrap_or_default();
        Ok(Self { job, id: id.clone(), before })
    }

    /// Writes the job and moves its alarm. They fail if the job has changed since it was read.
    pub fn writes(&self) -> Vec<Write> {
        let mut writes = vec![Write::put(Self::key(&self.id), &self.job, Expect::unchanged(self.before.as_ref()))];
        let earlier_alarm = self.before.as_ref().and_then(|stored| stored.record.alarm).map(|at| self.alarm_key(at));
        let alarm = self.job.alarm.map(|at| self.alarm_key(at));
        if alarm != earlier_alarm {
            writes.extend(earlier_alarm.map(|key| Write::delete(key, Expect::Anything)));
            writes.extend(alarm.map(|key| Write::put(key, &self.id, Expect::Anything)));
        }
        writes
    }

    /// Removes the job and its alarm, unless it has changed since it was read.
    pub fn removal(&self) -> Vec<Write> {
        let alarm = self.before.as_ref().and_then(|stored| stored.record.alarm).map(|at| self.alarm_key(at));
        let job = Write::delete(Self::key(&self.id), Expect::unchanged(self.before.as_ref()));
        [job].into_iter().chain(alarm.map(|key| Write::delete(key, Expect::Anything))).collect()
    }

    fn alarm_key(&self, at: Timestamp) -> ItemKey {
        ItemKey::new(ALARMS, format!("{}#{}", sortable_time(at), self.id))
    }
}

/// Text that sorts as the moments do, to the millisecond.
pub fn sortable_time(at: Timestamp) -> String {
    format!("{:015}", at.as_millisecond())
}

/// Stores a request, and returns its sequence number. The caller then sends the job's message.
pub async fn submit(db: &Db, id: &JobId, request: Request, now: Timestamp) -> Result<u64, StoreError> {
    loop {
        let mut update = JobUpdate::read(db, id).await?;
        let sequence = update.job.submit(request.clone(), now);
        match db.commit(&update.writes()).await {
            Err(StoreError::Unexpected { .. }) => continue,
            other => return other.map(|_| sequence),
        }
    }
}
