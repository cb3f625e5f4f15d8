//! The delivery job: passes over one lane's due entries, deletes first, a commit for each record.

mod absence;
mod admission;
mod aside;
mod binding;
mod courier;
mod decision;
mod dependents;
mod destination;
mod entry;
mod footprint;
mod foresee;
mod health;
mod holders;
mod index;
mod join;
mod judge;
mod link;
mod linking;
mod mirror;
mod owners;
mod ownership;
mod pairs;
mod pass;
mod payload;
mod permit;
mod record;
mod record_address;
mod related;
mod requests;
mod rows;
mod shape;
mod sharing;
mod standing;
mod successors;
mod trial;
mod turns;
mod verdict;

use std::time::Duration;

use erpsync_core::Key;
use erpsync_core::config::{Config, ConnectionKind};
use erpsync_core::job::{DeliverRequest, Job, JobId, Lane, Request, Rest};
use erpsync_core::platform::OutcomeKind;
use erpsync_core::store::{Expect, ItemKey, Write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) use self::aside::{Aside, Ground};
pub(crate) use self::binding::Binding;
pub(crate) use self::decision::{Decided, Decision};
pub(crate) use self::dependents::{Dependent, Need, NeedKind, Waker, Woken};
pub(crate) use self::destination::{Bound, Destination};
pub(crate) use self::entry::{CHANGES_PER_COMMIT, Change, Entry, Order, enqueue_writes};
pub use self::entry::{EntryStatus, EntryType, Try};
pub(crate) use self::footprint::Footprint;
pub(crate) use self::foresee::Upserts;
use self::health::{Health, Trouble};
pub(crate) use self::index::mend_index;
pub use self::join::Effect;
pub(crate) use self::join::{Join, Joined};
pub(crate) use self::judge::{Judge, Wanted};
pub(crate) use self::link::Link;
pub(crate) use self::mirror::{Behind, Shape};
pub(crate) use self::pairs::{Pairs, Rows};
pub(crate) use self::related::Lack;
pub(crate) use self::standing::{Hold, Standing, State, Survey};
use self::successors::LookAhead;
use crate::error::{Error, Result};
use crate::jobs::{Outcome, Slice, back_off};
use crate::run::Run;

const PASSES_COUNTED: usize = 32;
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(900);

/// A target that still throttles after this many of the waits it stated counts as down.
const WAITS_AS_STATED: u32 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LaneState {
    /// Where the pass that is under way has got to.
    cursor: Option<Cursor>,
    /// The last ticket that a pass has ended for.
    #[serde(default)]
    pub served: u64,
    next_due: Option<Timestamp>,
    accepted_at: Option<Timestamp>,
    /// Stops in a row, with no record accepted in between.
    stops: u32,
    /// When recent passes last delivered something, and how many records each did.
    recent: Vec<(Timestamp, u64)>,
    /// When recent passes left changes unsent that the target does not take, and how many.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unsent: Vec<(Timestamp, u64)>,
    /// Whether the last of `recent` is the pass that is under way.
    counting: bool,
    /// In this pass: whether a delete was put behind others, an entry had a real turn, and a backlog was left.
    deferred: bool,
    progressed: bool,
    left_some: bool,
    /// Whether deletes go out regardless, because the pass before could do nothing but defer them.
    forced: bool,
    /// Of a lane of tables: when they were last held against the versions, and how far a staged load has got.
    checked_at: Option<Timestamp>,
    staged_until: Option<Key>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Cursor {
    kind: EntryType,
    route: String,
    after: Option<String>,
    began: Timestamp,
}

impl LaneState {
    pub(crate) fn item_key(lane: &Lane) -> ItemKey {
        ItemKey::new(JobId::Deliver(lane.clone()).to_string(), "checkpoint")
    }

    /// The records delivered by the passes that were under way at or after `since`.
    pub(crate) fn delivered_since(&self, since: Timestamp) -> u64 {
        self.recent.iter().filter(|(at, _)| *at >= since).map(|(_, records)| records).sum()
    }

    /// The changes since then of records that the target takes only once.
    pub(crate) fn unsent_since(&self, since: Timestamp) -> u64 {
        self.unsent.iter().filter(|(at, _)| *at >= since).map(|(_, changes)| changes).sum()
    }

    fn count_unsent(&mut self, at: Timestamp, changes: u64) {
        let began = self.cursor.as_ref().map_or(at, |cursor| cursor.began);
        let earlier = self.unsent.pop_if(|(last, _)| *last >= began).map_or(0, |(_, changes)| changes);
        self.unsent.push((at, earlier + changes));
        self.unsent.drain(..self.unsent.len().saturating_sub(PASSES_COUNTED));
    }

    fn count(&mut self, at: Timestamp, records: u64) {
        let earlier = self.recent.pop_if(|_| self.counting).map_or(0, |(_, records)| records);
        self.recent.push((at, earlier + records));
        self.recent.drain(..self.recent.len().saturating_sub(PASSES_COUNTED));
        (self.counting, self.stops) = (true, 0);
    }
}

struct Pass<'a> {
    slice: &'a Slice<'a>,
    revision: u64,
    config: &'a Config,
    lane: &'a Lane,
    /// Entries that failed before this are tried although they are not due.
    retry_before: Option<Timestamp>,
    state: LaneState,
    health: Health,
    look_ahead: LookAhead,
}

pub(crate) async fn work(slice: &Slice<'_>, job: Job, lane: &Lane) -> Result<Outcome> {
    let engine = slice.engine;
    let mut state: LaneState = engine.db.record(&LaneState::item_key(lane)).await?.unwrap_or_default();
    // A request is served by a pass that begins after it.
    let job = if state.cursor.is_none() { slice.take_request(job).await? } else { job };
    if state.cursor.is_none() {
        state.forced = state.deferred && !state.progressed;
        (state.next_due, state.counting, state.deferred, state.progressed, state.left_some) =
            (None, false, false, false, false);
    }
    let ticket = job.current.as_ref().map_or(job.served, |ask| ask.ticket);
    let request = match job.current.map(|ask| ask.request) {
        Some(Request::Deliver(request)) => request,
        _ => Default::default(),
    };
    slice.log_as(None, None, request.run.as_deref());
    // What a run leaves behind must follow a rollback.
    let run = match &request.run {
        Some(id) => engine.db.get::<Run>(&Run::item_key(id)).await?,
        None => None,
    };
    let (revision, config) = match request.config.filter(|_| run.is_some_and(|run| run.record.ending.is_none())) {
        Some(revision) => (revision, engine.config(revision).await?),
        None => engine.active_config().await?,
    };
    let retry_before = request.retry_before;
    let health = Health::new(state.accepted_at, state.next_due);
    let mut pass =
        Pass { slice, revision, config: &config, lane, retry_before, state, health, look_ahead: LookAhead::default() };
    let is_database = config.connections.get(&lane.connection).is_some_and(|it| it.kind == ConnectionKind::Postgres);
    let complete = match if is_database { pass.mirror_all().await } else { pass.run().await } {
        Err(Error::Rows(error)) => {
            pass.health.note_outage(&error.to_string());
            false
        }
        other => other?,
    };
    pass.end(complete, ticket).await
}

impl Pass<'_> {
    fn count_unsent(&mut self) {
        let changes = std::mem::take(&mut self.health.observed().unsent_changes);
        if changes > 0 {
            self.state.count_unsent(self.slice.engine.now(), changes);
        }
    }

    fn state_write(&mut self) -> Write {
        self.count_unsent();
        let mut observed = self.health.observed();
        if let (1.., Some(at)) = (observed.accepted, observed.accepted_at) {
            self.state.count(at, std::mem::take(&mut observed.accepted));
        }
        self.state.deferred |= observed.deferred;
        self.state.progressed |= observed.progressed;
        (self.state.accepted_at, self.state.next_due) = (observed.accepted_at, observed.next_due);
        Write::put(LaneState::item_key(self.lane), &self.state, Expect::Anything)
    }

    async fn end(mut self, complete: bool, ticket: u64) -> Result<Outcome> {
        self.state_write();
        let trouble = self.health.observed().trouble.take();
        let refused_access = self.health.observed().refused_access.take().filter(|_| self.state.stops == 0);
        if complete && trouble.is_none() && (self.state.deferred || self.state.left_some) {
            let (routes, retry_before) = (permit::asked_routes(self.slice).await?, self.retry_before);
            let (next, now) = (DeliverRequest { retry_before, routes, ..Default::default() }, self.slice.engine.now());
            self.slice.update_job(Vec::new(), |job| _ = job.ask(Request::Deliver(next.clone()), now)).await?;
        }
        let stops = self.state.stops;
        let pause = self.slice.engine.now() + back_off(FIRST_PAUSE, stops + 1, LONGEST_PAUSE);
        let rest = |until, not_before, message| Outcome::Rest(Rest { until, not_before, trouble: Some(message) });
        // An outage ends the pass, so that runs learn of it and deletes come first again afterwards.
        let (pass_ends, outcome) = match trouble {
            None if complete => (true, self.state.next_due.map_or(Outcome::Done, Outcome::idle_until)),
            None => (false, Outcome::Unfinished),
            Some(Trouble::Wait { until, own_limit, message }) => {
                self.state.stops += u32::from(!own_limit);
                let as_stated = own_limit || stops < WAITS_AS_STATED;
                (!as_stated, rest(if as_stated { until } else { until.max(pause) }, Some(until), message))
            }
            Some(Trouble::Outage(message)) => {
                self.state.stops += 1;
                (true, rest(pause, None, message))
            }
        };
        if pass_ends {
            (self.state.cursor, self.state.served) = (None, ticket);
        }
        let mut writes = vec![self.state_write()];
        writes.extend(refused_access.and_then(|error| {
            let detail = json!({"connection": self.lane.connection, "route": null, "partition": self.lane.partition, "error": error});
            self.slice.notice(OutcomeKind::ConnectionNeedsAttention, detail)
        }));
        if pass_ends {
            self.slice.serve(writes).await?
        } else {
            self.slice.commit(writes).await?
        }
        Ok(outcome)
    }
}
