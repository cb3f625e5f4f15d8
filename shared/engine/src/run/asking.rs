//! What a run asks of read and delivery jobs, and taking it back.

use std::collections::BTreeSet;
use std::time::Duration;

use erpsync_core::Digest;
use erpsync_core::config::Route;
use erpsync_core::job::{DeliverRequest, Job, JobId, JobUpdate, ReadRequest, Request};
use erpsync_core::store::{Expect, Write};

use super::{Run, RunAction, RunTrigger, Runner, Stage, TICKETS_PER_READ, Ticket};
use crate::configs;
use crate::deliver::Destination;
use crate::error::Result;
use crate::jobs::Outcome;
use crate::partition::{Place, ReadResult};

/// Partitions start in this many groups, however many there are.
const SPREAD_SLOTS: u32 = 60;

impl Run {
    pub(super) fn read_request(&self, route: &Route) -> ReadRequest {
        let remaps = self.action == RunAction::Remap;
        let joins = remaps || (self.treatment.is_some() && self.keys.is_empty());
        ReadRequest {
            run_type: self.run_type,
            approach: self.requested(route),
            allow_deletes: self.allow_deletes,
            config: self.config,
            by_person: self.by_person(),
            may_continue: self.by_person() && self.keys.is_empty() && !joins,
            continues: None,
            // Priorities order only what is in the queue together.
            delivery_waits: self.by_person(),
            keys: self.keys.clone(),
            only_keys: remaps || !self.keys.is_empty(),
            joins,
            treatment: self.treatment,
            only_queues: self.only_queues,
            run: Some(self.id.clone()),
        }
    }

    fn delay_of(&self, place: Place<'_>) -> Duration {
        let slot = Digest::of_json(&(place.route, place.partition)).0 % u128::from(SPREAD_SLOTS);
        self.spread / SPREAD_SLOTS * slot as u32
    }
}

impl Runner<'_> {
    pub(super) async fn ask_all(&mut self) -> Result<Option<Outcome>> {
        let (engine, run) = (self.slice.engine, self.run.clone());
        let mut places = run.places(self.config)?;
        places.sort_by_cached_key(|place| run.delay_of(*place));
        let mut routes = BTreeSet::new();
        for route in &run.routes {
            if run.by_person() || engine.runs_by_itself(self.config, route).await? {
                routes.insert(route.as_str());
            }
        }
        let mut asked = BTreeSet::new();
        for place in places.into_iter().skip(run.places_done) {
            let start = run.created_at + run.delay_of(place);
            match run.stage {
                _ if !routes.contains(place.route) => {}
                Stage::AskReads if start > engine.now() => return Ok(Some(Outcome::idle_until(start))),
                Stage::AskReads => self.ask_read(place).await?,
                _ if run.only_queues => {}
                _ => self.ask_delivery(place, &mut asked).await?,
            }
            self.run.places_done += 1;
            if self.slice.out_of_time() {
                return Ok(Some(Outcome::Unfinished));
            }
        }
        Ok(None)
    }

    async fn ask_read(&self, place: Place<'_>) -> Result<()> {
        if self.run.trigger == RunTrigger::Resume && !self.slice.engine.has_inbox(place).await? {
            return Ok(());
        }
        let request = self.run.read_request(configs::route(self.config, place.route)?);
        self.ask_once(place.read_job(), Some(Request::Read(request))).await
    }

    async fn ask_delivery(&self, place: Place<'_>, asked: &mut BTreeSet<JobId>) -> Result<()> {
        let Some(destination) = Destination::of(self.config, place)? else { return Ok(()) };
        let (run, job) = (&self.run, JobId::Deliver(destination.lane));
        let request = DeliverRequest { config: Some(run.config), run: Some(run.id.clone()), ..Default::default() };
        let request = match run.trigger {
            _ if asked.contains(&job) => return Ok(()),
            RunTrigger::Person => {
                let routes = run.routes.iter().cloned().collect();
                Some(DeliverRequest { retry_before: Some(run.created_at), routes, ..request })
            }
            RunTrigger::Resume => Some(request),
            // The read has asked for delivery itself.
            RunTrigger::Schedule | RunTrigger::Event if self.queued_something(place).await? => None,
            RunTrigger::Schedule | RunTrigger::Event => return Ok(()),
        };
        asked.insert(job.clone());
        self.ask_once(job, request.map(Request::Deliver)).await
    }

    async fn queued_something(&self, place: Place<'_>) -> Result<bool> {
        let db = &self.slice.engine.db;
        let Some(ticket) = db.get::<Ticket>(&self.run.ticket_key(&place.read_job())).await? else { return Ok(false) };
        let result = db.get::<ReadResult>(&place.result_key(ticket.record.number)).await?;
        Ok(result.is_some_and(|result| result.record.queued > 0))
    }

    /// The ticket is stored with the request, so a slice that is repeated asks nothing twice. Without a
    /// request, the run takes the job's latest ticket.
    async fn ask_once(&self, job: JobId, request: Option<Request>) -> Result<()> {
        let (engine, key) = (self.slice.engine, self.run.ticket_key(&job));
        while engine.db.get::<Ticket>(&key).await?.is_none() {
            let mut update = JobUpdate::read(&engine.db, &job).await?;
            let (mut writes, mut waits) = (Vec::new(), true);
            if let Some(request) = &request {
                // Or else a schedule would pile up runs behind a read that is slow.
                waits = self.run.trigger != RunTrigger::Schedule || !is_asked_already(&update.job, request);
                update.job.ask(request.clone(), engine.now());
                writes = update.writes();
            }
            let ticket =
                Ticket { job: job.clone(), number: update.job.last_ticket, asked: request.is_some(), awaited: waits };
            writes.push(Write::put(key.clone(), &ticket, Expect::Absent));
            match self.slice.commit(writes).await {
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(error),
                Ok(()) => break,
            }
        }
        if request.is_some() {
            engine.send(&job, Duration::ZERO).await;
        }
        Ok(())
    }

    pub(super) async fn withdraw_all(&mut self) -> Result<Option<Outcome>> {
        loop {
            let range = self.run.tickets("", self.run.after.clone(), TICKETS_PER_READ);
            let tickets = self.slice.engine.db.range::<Ticket>(&range).await?;
            for ticket in &tickets {
                self.withdraw(&ticket.record).await?;
                self.run.after = Some(ticket.key.name.clone());
            }
            if tickets.len() < TICKETS_PER_READ {
                return Ok(None);
            }
            if self.slice.out_of_time() {
                return Ok(Some(Outcome::Unfinished));
            }
        }
    }

    async fn withdraw(&self, ticket: &Ticket) -> Result<()> {
        let engine = self.slice.engine;
        let withdrawn =
            Write::put(self.run.ticket_key(&ticket.job), &Ticket { asked: false, ..ticket.clone() }, Expect::Anything);
        let mut asked = ticket.asked;
        while asked {
            let mut update = JobUpdate::read(&engine.db, &ticket.job).await?;
            update.job.withdraw(ticket.number, self.run.allow_deletes, engine.now());
            match self.slice.commit([update.writes(), vec![withdrawn.clone()]].concat()).await {
                Err(error) if error.is_conflict() => continue,
                other => asked = other.map(|()| false)?,
            }
            if update.job.is_cancelled() {
                engine.send(&ticket.job, Duration::ZERO).await;
            }
        }
        // On a resumed route, what a read has queued must not wait for a run that will never ask.
        if let JobId::Read { route, partition } = &ticket.job
            && let place = (Place { route, partition })
            && let Some(destination) = Destination::of(self.config, place)?
            && self.queued_something(place).await?
        {
            engine.ask(&JobId::Deliver(destination.lane), Request::Deliver(DeliverRequest::default())).await?;
        }
        Ok(())
    }
}

fn is_asked_already(job: &Job, request: &Request) -> bool {
    match (job.pending.as_ref().filter(|ask| ask.askers > 0).map(|ask| &ask.request), request) {
        (Some(Request::Read(pending)), Request::Read(new)) => {
            !pending.by_person && pending.run_type >= new.run_type && pending.approach >= new.approach
        }
        _ => false,
    }
}
