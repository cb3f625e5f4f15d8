//! The delivery job: it sends one lane's due entries to the target, deletes first, with a commit for each record.
//!
//! A pass (`LanePass`) pages through the queue. A `Sender` takes the entries of one partition, and a `RecordDelivery`
//! makes the requests for one record. A lane of database tables has no entries, and loads whole versions (`mirror`).
//! A route that has an opposite merges each record with the target's (`two_way`).

mod absence;
mod admission;
mod batches;
mod health;
mod linking;
mod mirror;
mod mirror_load;
mod pass;
mod record;
mod register;
mod requests;
mod retry;
mod sender;
mod sharing;
mod successors;
mod two_way;

use std::time::Duration;

use erpsync_config::system::Role;

use self::admission::requested_routes;
use self::health::{Health, TargetFailure};
use self::successors::LookAhead;
use crate::base::{BackOff, Config, Error, Job, Lane, OutcomeKind, Request, Result, Timestamp, Write, json};
use crate::records::{LaneState, Run};
use crate::runtime::{Slice, SliceEnd, doubling_delay, further_pass};

const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(900);
/// A target that still throttles after this many of the waits it stated counts as down.
const WAITS_AS_STATED: u32 = 2;
const DEPENDENTS_PER_READ: usize = 200;

struct LanePass<'a> {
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

pub(crate) async fn work(slice: &Slice<'_>, job: Job, lane: &Lane) -> Result<SliceEnd> {
    let runtime = slice.runtime;
    let mut state: LaneState = runtime.db.record(&LaneState::item_key(lane)).await?.unwrap_or_default();
    // A request is served only by a pass that begins after it, so a pass under way takes no new one.
    let job = if state.cursor.is_none() { slice.take_request(job).await? } else { job };
    if state.cursor.is_none() {
        state.forced = state.deferred && !state.progressed;
        (state.next_due, state.counting, state.deferred, state.progressed, state.left_some) =
            (None, false, false, false, false);
    }
    let sequence = job.current.as_ref().map_or(job.served, |queued| queued.sequence);
    let request = match job.current.map(|queued| queued.request) {
        Some(Request::Deliver(request)) => request,
        _ => Default::default(),
    };
    slice.log_as(None, None, request.run.as_deref());
    // A run's configuration applies only until the run ends, so that entries left behind follow a rollback.
    let run = match &request.run {
        Some(id) => runtime.db.get::<Run>(&Run::item_key(id)).await?,
        None => None,
    };
    let (revision, config) = match request.config.filter(|_| run.is_some_and(|run| run.record.ending.is_none())) {
        Some(revision) => (revision, runtime.config(revision).await?),
        None => runtime.active_config().await?,
    };
    let retry_before = request.retry_before;
    let health = Health::new(state.accepted_at, state.next_due);
    let look_ahead = LookAhead::default();
    let mut pass = LanePass { slice, revision, config: &config, lane, retry_before, state, health, look_ahead };
    let role = config.connections.get(&lane.connection).map(|it| runtime.systems.capabilities(it).role);
    let is_database = role == Some(Role::Tables);
    let complete = match if is_database { pass.mirror_all().await } else { pass.run().await } {
        Err(Error::Rows(error)) => {
            pass.health.note_outage(&error.to_string());
            false
        }
        other => other?,
    };
    pass.end(complete, sequence).await
}

impl LanePass<'_> {
    fn count_unsent(&mut self) {
        let changes = std::mem::take(&mut self.health.observed().unsent_changes);
        if changes > 0 {
            self.state.count_unsent(self.slice.runtime.now(), changes);
        }
    }

    fn state_write(&mut self) -> Write {
        self.count_unsent();
        let mut observed = self.health.observed();
        if let (1.., Some(at)) = (observed.accepted, observed.accepted_at) {
            self.state.count(at, std::mem::take(&mut observed.accepted));
        }
        self.state.sent_at.append(&mut observed.sent_at);
        self.state.deferred |= observed.deferred;
        self.state.progressed |= observed.progressed;
        (self.state.accepted_at, self.state.next_due) = (observed.accepted_at, observed.next_due);
        Write::overwrite(LaneState::item_key(self.lane), &self.state)
    }

    async fn end(mut self, complete: bool, sequence: u64) -> Result<SliceEnd> {
        self.state_write();
        let trouble = self.health.observed().trouble.take();
        let refused_access = self.health.observed().refused_access.take().filter(|_| self.state.stops == 0);
        if complete && trouble.is_none() && (self.state.deferred || self.state.left_some) {
            let next = further_pass(requested_routes(self.slice).await?, self.retry_before);
            let now = self.now();
            self.slice.update_job(Vec::new(), |job| _ = job.submit(next.clone(), now)).await?;
        }
        let stops = self.state.stops;
        let pause = self.slice.runtime.now() + doubling_delay(FIRST_PAUSE, stops + 1, LONGEST_PAUSE);
        let back_off =
            |until, not_before, message| SliceEnd::Wait(BackOff { until, not_before, trouble: Some(message) });
        // An outage ends the pass, so that runs learn of it and deletes come first again afterwards.
        let (pass_ends, outcome) = match trouble {
            None if complete => (true, self.state.next_due.map_or(SliceEnd::Done, SliceEnd::idle_until)),
            None => (false, SliceEnd::Unfinished),
            Some(TargetFailure::Wait { until, own_limit, message }) => {
                self.state.stops += u32::from(!own_limit);
                let as_stated = own_limit || stops < WAITS_AS_STATED;
                (!as_stated, back_off(if as_stated { until } else { until.max(pause) }, Some(until), message))
            }
            Some(TargetFailure::Outage(message)) => {
                self.state.stops += 1;
                (true, back_off(pause, None, message))
            }
        };
        if pass_ends {
            (self.state.cursor, self.state.served) = (None, sequence);
        }
        let mut writes = vec![self.state_write()];
        writes.extend(refused_access.and_then(|error| {
            let detail = json!({"connection": self.lane.connection, "route": null, "partition": self.lane.partition, "error": error});
            self.slice.outcome_event(OutcomeKind::ConnectionNeedsAttention, detail)
        }));
        if pass_ends {
            self.slice.serve(writes).await?
        } else {
            self.slice.commit(writes).await?
        }
        Ok(outcome)
    }
}
