//! The run job: asks for a read of each partition, then for delivery, and waits for both.

mod asking;
mod ending;
mod following;
mod launch;
mod mirrors;
mod preparing;
mod record;
mod selection;
mod stopping;

use std::sync::Arc;
use std::time::Duration;

use erpsync_core::config::{Approach, Config, Route};
use erpsync_core::job::{Ask, Job, JobUpdate, Request, RunType};
use erpsync_core::platform::OutcomeKind;
use erpsync_core::store::{Expect, Stored, Write};
use serde_json::json;

use self::record::DELIVERIES;
pub(crate) use self::record::{READS, RUNS, Run, Stage, Ticket};
pub use self::record::{RunAction, RunApproach, RunState, RunTotals, RunTrigger};
pub(crate) use self::selection::Selection;
use crate::error::Result;
use crate::jobs::{Outcome, Slice};
use crate::partition::Place;
use crate::{RunView, configs};

const TICKETS_PER_READ: usize = 50;
const MOST_SECOND_LOOKS: u32 = 5;
const MOST_WATCHERS: usize = 16;

/// The longest wait of a source or target that a person's run sits out.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// When a run looks again if the job that it waits for does not wake it.
const LOOK_AGAIN: Duration = Duration::from_secs(60);

struct Runner<'a> {
    slice: &'a Slice<'a>,
    config: Arc<Config>,
    run: Run,
}

/// A cancellation stays with the job until the run has ended.
pub(crate) fn take_request(job: &mut Job) {
    job.current = job.pending.take().filter(|ask| ask.request == Request::Cancel).or(job.current.take());
}

pub(crate) async fn work(slice: &Slice<'_>, job: Job, id: &str) -> Result<Outcome> {
    let engine = slice.engine;
    // A job that it once watched can wake a run that is no longer kept.
    let Some(Stored { record: run, .. }) = engine.db.get_referenced::<Run>(&Run::item_key(id)).await? else {
        return Ok(Outcome::Done);
    };
    let had_ended = run.ending.is_some();
    if had_ended && !run.is_stopping(engine.now()) {
        if job.current.is_some() {
            slice.serve(Vec::new()).await?;
        }
        return Ok(Outcome::Done);
    }
    slice.log_as(Some(&run.routes.join(",")), run.partition.as_deref(), Some(id));
    let config = engine.config(run.config).await?;
    let mut runner = Runner { slice, config, run };
    if job.current.is_some() && runner.run.stage != Stage::Cancelling {
        runner.enter(Stage::Cancelling);
        // From here on, no read leaves anything to this run.
        slice.commit(vec![Write::put(Run::item_key(id), &runner.run, Expect::Anything)]).await?;
    }
    let outcome = runner.advance().await?;
    let mut writes = vec![Write::put(Run::item_key(id), &runner.run, Expect::Anything)];
    let ended = (runner.run.ending.is_some() && !had_ended).then(|| RunView::from(runner.run));
    writes.extend(ended.as_ref().and_then(|view| slice.notice(OutcomeKind::RunEnded, json!(view))));
    if (had_ended || ended.is_some()) && job.current.is_some() {
        slice.serve(writes).await?
    } else {
        slice.commit(writes).await?
    }
    if let Some(view) = ended {
        tracing::info!(state = json!(view.state).as_str(), "the run ended");
    }
    Ok(outcome)
}

impl Run {
    /// Every partition of every route, in a fixed order.
    pub(crate) fn places<'a>(&'a self, config: &'a Config) -> Result<Vec<Place<'a>>> {
        let mut places = Vec::new();
        for route in &self.routes {
            let partitions = configs::partitions(config, route, self.partition.as_deref())?;
            let connection = &config.connections[&config.routes[route].source.connection];
            let wanted = partitions.into_iter().filter(|name| self.partition.is_some() || connection.is_listed(name));
            places.extend(wanted.map(|partition| Place { route, partition }));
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
            _ if route.is_handed_in() => Approach::Trickle,
            _ => self.approach.or(route.source.approach).unwrap_or(cheapest),
        }
    }
}

impl Runner<'_> {
    async fn advance(&mut self) -> Result<Outcome> {
        loop {
            let (stopped, next) = match self.run.stage {
                Stage::Preparing => (self.prepare().await?, Some(Stage::AskReads)),
                Stage::AskReads | Stage::AskEarlyDeliveries => (self.ask_all().await?, Some(Stage::AwaitReads)),
                Stage::AwaitReads => (self.await_all().await?, Some(self.stage_after_reads())),
                Stage::AskDeliveries => (self.ask_all().await?, Some(Stage::AwaitDeliveries)),
                Stage::AwaitDeliveries => (self.await_all().await?, None),
                Stage::Cancelling => (self.withdraw_all().await?, None),
            };
            match (stopped, next) {
                (Some(outcome), _) => return Ok(outcome),
                (None, Some(stage)) => self.enter(stage),
                (None, None) if self.follows_lanes().await? => self.enter(Stage::AwaitDeliveries),
                (None, None) if self.run.stage == Stage::Cancelling => return self.end_cancelled().await,
                (None, None) => {
                    self.note_mirrors_behind().await?;
                    self.run.ending = Some(ending::sum_up(self.slice.engine, &self.run).await?);
                    return Ok(Outcome::Done);
                }
            }
        }
    }

    /// A company that has to wait keeps no other from being delivered.
    fn stage_after_reads(&self) -> Stage {
        match (self.run.asked_more, self.run.passed_over) {
            (true, _) => Stage::AwaitReads,
            (_, true) => Stage::AskEarlyDeliveries,
            _ => Stage::AskDeliveries,
        }
    }

    fn enter(&mut self, stage: Stage) {
        self.run.delivered_early |= stage == Stage::AskEarlyDeliveries;
        if stage == Stage::AwaitReads {
            self.run.follow_ups += u32::from(self.run.asked_more);
            (self.run.reads_ended, self.run.asked_more, self.run.passed_over) = (0, false, false);
        }
        (self.run.stage, self.run.stage_began) = (stage, self.slice.engine.now());
        (self.run.places_done, self.run.after) = (0, None);
    }

    /// A pass can wake records, in any lane, and so call for another. Moves the run's tickets on to
    /// such passes, and gives whether there is one to wait for.
    async fn follows_lanes(&mut self) -> Result<bool> {
        let (db, mut after, mut follows, mut moved_on) = (&self.slice.engine.db, None, false, false);
        while self.run.by_person() && self.run.stage == Stage::AwaitDeliveries {
            let tickets = db.range::<Ticket>(&self.run.tickets(DELIVERIES, after, TICKETS_PER_READ)).await?;
            for Stored { key, record: ticket, .. } in &tickets {
                let job = JobUpdate::read(db, &ticket.job).await?.job;
                let is_ours = |ask: &&Ask| matches!(&ask.request, Request::Deliver(request) if !self.run.all_routes().is_disjoint(&request.routes));
                let ours = job
                    .pending
                    .iter()
                    .chain(&job.current)
                    .find(is_ours)
                    .map(|ask| ask.ticket)
                    .filter(|number| *number > ticket.number);
                // A lane that is done by now may have woken one that was looked at before it.
                let done = Some(job.served)
                    .filter(|served| *served > ticket.number && self.run.second_looks < MOST_SECOND_LOOKS);
                (follows, moved_on) = (follows || ours.is_some(), moved_on || done.is_some());
                if let Some(number) = ours.or(done) {
                    self.slice
                        .commit(vec![Write::put(
                            key.clone(),
                            &Ticket { number, asked: true, ..ticket.clone() },
                            Expect::Anything,
                        )])
                        .await?;
                }
            }
            if tickets.len() < TICKETS_PER_READ {
                break;
            }
            after = tickets.last().map(|last| last.key.name.clone());
        }
        self.run.second_looks += u32::from(moved_on && !follows);
        Ok(follows || moved_on)
    }

    async fn await_all(&mut self) -> Result<Option<Outcome>> {
        let reads = self.run.stage == Stage::AwaitReads;
        loop {
            let range =
                self.run.tickets(if reads { READS } else { DELIVERIES }, self.run.after.clone(), TICKETS_PER_READ);
            let tickets = self.slice.engine.db.range::<Ticket>(&range).await?;
            for ticket in &tickets {
                if ticket.record.awaited && !self.is_over_or_watch(&ticket.record).await? {
                    self.run.awaiting = Some(ticket.record.job.clone());
                    return Ok(Some(Outcome::idle_until(self.slice.engine.now() + LOOK_AGAIN)));
                }
                self.follow(ticket).await?;
                self.run.after = Some(ticket.key.name.clone());
                self.run.reads_ended += u64::from(reads);
            }
            self.run.awaiting = None;
            if tickets.len() < TICKETS_PER_READ {
                return Ok(None);
            }
            if self.slice.out_of_time() {
                return Ok(Some(Outcome::Unfinished));
            }
        }
    }

    fn delivers_others_first(&self, ticket: &Ticket) -> bool {
        let has_others = |place: Place<'_>| {
            configs::partitions(&self.config, place.route, self.run.partition.as_deref()).is_ok_and(|all| all.len() > 1)
        };
        self.run.by_person() && !self.run.delivered_early && ticket.place().is_some_and(has_others)
    }

    /// Whether the run need not wait for this ticket any longer. If it must, the job will wake it.
    async fn is_over_or_watch(&mut self, ticket: &Ticket) -> Result<bool> {
        let engine = self.slice.engine;
        loop {
            let mut update = JobUpdate::read(&engine.db, &ticket.job).await?;
            let job = &mut update.job;
            let now = engine.now();
            let too_long = if self.run.by_person() {
                job.resting_until(now + PATIENCE).is_some()
            } else {
                // Delivery goes on without the run, and runs must not pile up behind a long one.
                self.run.stage == Stage::AwaitDeliveries
                    && (job.resting_until(now).is_some() || now >= self.run.stage_began + LOOK_AGAIN)
            };
            if job.served >= ticket.number || too_long {
                return Ok(true);
            }
            if job.resting_until(now).is_some() && self.delivers_others_first(ticket) {
                self.run.passed_over = true;
                return Ok(true);
            }
            if job.watchers.contains(&self.run.id) || job.watchers.len() >= MOST_WATCHERS {
                return Ok(false);
            }
            job.watchers.push(self.run.id.clone());
            match self.slice.commit(update.writes()).await {
                Err(error) if error.is_conflict() => continue,
                other => return other.map(|()| false),
            }
        }
    }
}
