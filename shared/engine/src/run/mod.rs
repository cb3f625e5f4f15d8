//! The run job: asks for a read of each partition, then for delivery, and waits for both.

mod ending;
mod record;

use std::collections::BTreeSet;
use std::time::Duration;

use erpsync_core::config::{Approach, Config, Route};
use erpsync_core::job::{Job, JobId, JobUpdate, ReadRequest, Request, RunType};
use erpsync_core::store::{Expect, Write};

pub(crate) use self::record::{RUNS, Run, Stage, Ticket};
pub use self::record::{RunState, RunTotals};
use crate::configs;
use crate::deliver::Destination;
use crate::error::{Error, Result};
use crate::jobs::{Outcome, Slice};
use crate::partition::{Place, ReadResult};

const TICKETS_PER_READ: usize = 50;
const MOST_WATCHERS: usize = 16;

/// The longest wait of a source or target that a person's run sits out.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// When a run looks again if the job that it waits for does not wake it.
const LOOK_AGAIN: Duration = Duration::from_secs(60);

struct Runner<'a> {
    slice: &'a Slice<'a>,
    config: &'a Config,
    run: Run,
}

pub(crate) async fn work(slice: &Slice<'_>, job: Job, id: &str) -> Result<Outcome> {
    let engine = slice.engine;
    if job.pending.is_some() {
        slice.update_job(Vec::new(), |job| job.pending = None).await?;
    }
    let run: Run = engine.db.get(&Run::item_key(id)).await?.ok_or_else(|| Error::missing(format!("run {id}")))?.record;
    if run.ending.is_some() {
        return Ok(Outcome::Done);
    }
    let config = engine.config(run.config).await?;
    let mut runner = Runner { slice, config: &config, run };
    let outcome = runner.advance().await?;
    slice.commit(vec![Write::put(Run::item_key(id), &runner.run, Expect::Anything)]).await?;
    Ok(outcome)
}

impl Run {
    /// Every partition of every route, in a fixed order.
    pub(crate) fn places<'a>(&'a self, config: &'a Config) -> Result<Vec<Place<'a>>> {
        let mut places = Vec::new();
        for route in &self.routes {
            let partitions = configs::partitions(config, route, self.partition.as_deref())?;
            places.extend(partitions.into_iter().map(|partition| Place { route, partition }));
        }
        Ok(places)
    }

    pub(crate) fn requested(&self, route: &Route) -> Approach {
        let cheapest = if route.source.changed.is_some() { Approach::Incremental } else { Approach::Copy };
        match self.run_type {
            RunType::Full => Approach::Copy,
            RunType::Incremental => self.approach.or(route.source.approach).unwrap_or(cheapest),
        }
    }
}

impl Runner<'_> {
    async fn advance(&mut self) -> Result<Outcome> {
        loop {
            let (stopped, next) = match self.run.stage {
                Stage::AskReads => (self.ask_all().await?, Some(Stage::AwaitReads)),
                Stage::AwaitReads => (self.await_all().await?, Some(Stage::AskDeliveries)),
                Stage::AskDeliveries => (self.ask_all().await?, Some(Stage::AwaitDeliveries)),
                Stage::AwaitDeliveries => (self.await_all().await?, None),
            };
            match (stopped, next) {
                (Some(outcome), _) => return Ok(outcome),
                (None, Some(stage)) => (self.run.stage, self.run.places_done, self.run.after) = (stage, 0, None),
                (None, None) => {
                    self.run.ending = Some(ending::sum_up(self.slice.engine, &self.run).await?);
                    return Ok(Outcome::Done);
                }
            }
        }
    }

    async fn ask_all(&mut self) -> Result<Option<Outcome>> {
        let run = self.run.clone();
        let mut asked = BTreeSet::new();
        for place in run.places(self.config)?.into_iter().skip(run.places_done) {
            let request = match run.stage {
                Stage::AskReads => Some(self.read_request(place)?),
                _ => self.delivery_request(place).await?,
            };
            if let Some((job, request)) = request.filter(|(job, _)| asked.insert(job.clone())) {
                self.ask_once(job, request).await?;
            }
            self.run.places_done += 1;
            if self.slice.out_of_time() {
                return Ok(Some(Outcome::Unfinished));
            }
        }
        Ok(None)
    }

    fn read_request(&self, place: Place<'_>) -> Result<(JobId, Request)> {
        let run = &self.run;
        let request = ReadRequest {
            run_type: run.run_type,
            approach: run.requested(configs::route(self.config, place.route)?),
            allow_deletes: run.allow_deletes,
            config: run.config,
            by_person: run.by_person,
            may_continue: run.by_person,
            continues: None,
            // Priorities order only what is in the queue together.
            delivery_waits: run.by_person,
        };
        Ok((place.read_job(), Request::Read(request)))
    }

    async fn delivery_request(&self, place: Place<'_>) -> Result<Option<(JobId, Request)>> {
        let Some(destination) = Destination::of(self.config, place)? else { return Ok(None) };
        let wanted = self.run.by_person || self.queued_something(place).await?;
        let retry_before = self.run.by_person.then_some(self.run.created_at);
        Ok(wanted.then_some((JobId::Deliver(destination.lane), Request::Deliver { retry_before })))
    }

    async fn queued_something(&self, place: Place<'_>) -> Result<bool> {
        let db = &self.slice.engine.db;
        let Some(ticket) = db.get::<Ticket>(&self.run.ticket_key(&place.read_job())).await? else { return Ok(false) };
        let result = db.get::<ReadResult>(&place.result_key(ticket.record.number)).await?;
        Ok(result.is_some_and(|result| result.record.queued > 0))
    }

    /// The ticket is stored with the request, so a slice that is repeated asks nothing twice.
    async fn ask_once(&self, job: JobId, request: Request) -> Result<()> {
        let (engine, key) = (self.slice.engine, self.run.ticket_key(&job));
        while engine.db.get::<Ticket>(&key).await?.is_none() {
            let mut update = JobUpdate::read(&engine.db, &job).await?;
            let ticket = Ticket { job: job.clone(), number: update.job.ask(request.clone(), engine.now()) };
            let writes = [update.writes(), vec![Write::put(key.clone(), &ticket, Expect::Absent)]].concat();
            match self.slice.commit(writes).await {
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(error),
                Ok(()) => break,
            }
        }
        engine.send(&job, Duration::ZERO).await;
        Ok(())
    }

    async fn await_all(&mut self) -> Result<Option<Outcome>> {
        let reads = self.run.stage == Stage::AwaitReads;
        loop {
            let after = self.run.after.clone();
            let range = if reads {
                self.run.read_tickets(after, TICKETS_PER_READ)
            } else {
                self.run.delivery_tickets(after, TICKETS_PER_READ)
            };
            let tickets = self.slice.engine.db.range::<Ticket>(&range).await?;
            for ticket in &tickets {
                if !self.is_over_or_watch(&ticket.record).await? {
                    self.run.awaiting = Some(ticket.record.job.clone());
                    return Ok(Some(Outcome::idle_until(self.slice.engine.now() + LOOK_AGAIN)));
                }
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

    /// Whether the run need not wait for this ticket any longer. If it must, the job will wake it.
    async fn is_over_or_watch(&self, ticket: &Ticket) -> Result<bool> {
        let engine = self.slice.engine;
        loop {
            let mut update = JobUpdate::read(&engine.db, &ticket.job).await?;
            let job = &mut update.job;
            let too_long = self.run.by_person && job.resting_until(engine.now() + PATIENCE).is_some();
            if job.served >= ticket.number || too_long {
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
