//! What a run asks of read and delivery jobs, and taking it back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use erpsync_core::Digest;
use erpsync_core::config::Config;
use erpsync_core::job::{DeliverRequest, Job, JobId, JobUpdate, ReadRequest, Request, RunType};
use erpsync_core::store::{Expect, Stored, Write};
use jiff::Timestamp;

use super::record::EARLY;
use super::selection::PLACES_PER_GROUP;
use super::{READS, Run, RunAction, RunTrigger, Runner, Stage, TICKETS_PER_READ, Ticket};
use crate::deliver::{Destination, Entry};
use crate::error::Result;
use crate::jobs::{Outcome, Writer};
use crate::partition::{Place, ReadResult};
use crate::{Engine, configs};

/// Partitions start in this many groups, however many there are.
const SPREAD_SLOTS: u32 = 60;

/// When a run tries again to ask a job that has no room for more requests.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(5);

/// A drain without `max_items` stops here, so that a queue which never runs dry still gets versions.
const DEFAULT_MAX_ITEMS: u64 = 100_000;

impl Run {
    pub(super) fn read_request(&self, config: &Config, name: &str) -> Result<ReadRequest> {
        let route = configs::route(config, name)?;
        let remaps = self.action == RunAction::Remap;
        let joins = remaps || (self.treatment.is_some() && self.keys.is_empty());
        let only_keys = remaps || !self.keys.is_empty() || (self.action == RunAction::Deliver && !route.is_handed_in());
        let is_alone =
            self.routes.len() == 1 && configs::partitions(config, name, self.partition.as_deref())?.len() > 1;
        Ok(ReadRequest {
            run_type: self.run_type,
            approach: self.requested(route),
            allow_deletes: self.allow_deletes,
            approved_deletes: self.approved_deletes,
            config: self.config,
            by_person: self.by_person(),
            may_continue: self.by_person() && self.keys.is_empty() && !joins,
            continues: None,
            // Priorities order only what is in the queue together. One route's companies need not wait for each other.
            delivery_waits: self.by_person() && !is_alone,
            run_follows: self.follows(),
            needs_loop: !only_keys && matches!(self.trigger, RunTrigger::Person | RunTrigger::Schedule),
            drains: (self.run_type == RunType::Drain || (self.only_failed && route.is_drained()))
                .then(|| self.max_items.unwrap_or(DEFAULT_MAX_ITEMS)),
            keys: self.keys.clone(),
            only_keys,
            joins,
            treatment: self.treatment,
            only_queues: self.only_queues,
            run: Some(self.id.clone()),
        })
    }

    /// What is held in its partitions, and in those that they dispatch to.
    pub(crate) async fn holds_in_reach(&self, engine: &Engine, config: &Config) -> Result<BTreeMap<String, u64>> {
        let (mut open, mut seen, mut holds) = (self.places(config)?, BTreeSet::new(), BTreeMap::new());
        while let Some(place) = open.pop() {
            if !seen.insert((place.route, place.partition)) {
                continue;
            }
            let held = engine.partition(place).await?.held_set();
            holds.extend((held.count > 0).then(|| (hold_name(place), held.fingerprint)));
            for rule in &config.routes[place.route].dispatch {
                let partition = config.partition_in(&config.routes[&rule.to], place.partition);
                open.push(Place { route: &rule.to, partition });
            }
        }
        Ok(holds)
    }

    /// The fingerprint of what the partition held when the run began, if the run is to let that through.
    pub(super) fn hold_at(&self, place: Place<'_>) -> Option<u64> {
        self.holds.get(&hold_name(place)).copied()
    }

    fn delay_of(&self, place: Place<'_>) -> Duration {
        let slot = Digest::of_json(&(place.route, place.partition)).0 % u128::from(SPREAD_SLOTS);
        self.spread / SPREAD_SLOTS * slot as u32
    }
}

fn hold_name(place: Place<'_>) -> String {
    format!("{}/{}", place.route, place.partition)
}

impl Runner<'_> {
    pub(super) async fn ask_all(&mut self) -> Result<Option<Outcome>> {
        let (engine, run, config) = (self.slice.engine, self.run.clone(), self.config.clone());
        let mut places = run.places(&config)?;
        places.sort_by_cached_key(|place| run.delay_of(*place));
        let mut requests = BTreeMap::new();
        for route in &run.routes {
            if run.by_person() || engine.runs_by_itself(&config, route).await? {
                requests.insert(route.as_str(), run.read_request(&config, route)?);
            }
        }
        let together = places.chunk_by(|a, b| a.route == b.route && run.delay_of(*a) == run.delay_of(*b));
        let (mut asked, mut first) = (BTreeSet::new(), 0);
        for group in together.flat_map(|places| places.chunks(PLACES_PER_GROUP)) {
            let done = run.places_done.saturating_sub(first).min(group.len());
            let start = run.created_at + run.delay_of(group[0]);
            if let Some(request) = requests.get(group[0].route).filter(|_| done < group.len()) {
                if run.stage == Stage::AskReads && start > engine.now() {
                    return Ok(Some(Outcome::idle_until(start)));
                }
                let selection = self.select(first, group, request).await?;
                for (index, &place) in group.iter().enumerate().skip(done) {
                    let is_read = selection.reads(place.partition);
                    match run.stage {
                        Stage::AskReads if is_read => {
                            let mut request = request.clone();
                            request.allow_deletes &= run.holds.is_empty() || run.hold_at(place).is_some();
                            let request = Request::Read(request);
                            if !self.ask_once(place.read_job(), Some(request)).await? {
                                return Ok(Some(Outcome::idle_until(engine.now() + WAIT_FOR_ROOM)));
                            }
                        }
                        Stage::AskReads => self.run.quiet += u64::from(selection.quiet.contains_key(place.partition)),
                        _ if is_read || matches!(run.trigger, RunTrigger::Person | RunTrigger::Resume) => {
                            self.ask_delivery(place, &mut asked).await?
                        }
                        _ => {}
                    }
                    self.run.places_done = first + index + 1;
                    if self.slice.out_of_time() {
                        return Ok(Some(Outcome::Unfinished));
                    }
                }
            }
            first += group.len();
            self.run.places_done = self.run.places_done.max(first);
        }
        if run.stage != Stage::AskReads {
            self.ask_followed_deliveries(&mut asked).await?;
        }
        Ok(None)
    }

    async fn ask_followed_deliveries(&self, asked: &mut BTreeSet<JobId>) -> Result<()> {
        for route in &self.run.followed {
            let mut range = self.run.tickets(&format!("{READS}{route}#"), None, usize::MAX);
            range.limit = self.config.connections[&self.config.routes[route].source.connection].partitions.len();
            for ticket in self.slice.engine.db.range::<Ticket>(&range).await? {
                if let Some(place) = ticket.record.place() {
                    self.ask_delivery(place, asked).await?;
                }
            }
        }
        Ok(())
    }

    async fn ask_delivery(&self, place: Place<'_>, asked: &mut BTreeSet<JobId>) -> Result<()> {
        let Some(destination) = Destination::of(&self.config, place)? else { return Ok(()) };
        let (run, job) = (&self.run, JobId::Deliver(destination.lane));
        let request = DeliverRequest { config: Some(run.config), run: Some(run.id.clone()), ..Default::default() };
        let request = match run.trigger {
            _ if asked.contains(&job) || run.only_queues => return Ok(()),
            RunTrigger::Person => {
                // No entry has failed before 1970, and a lane that is paused still tries at once.
                let retry_before = Some(if run.only_due { Timestamp::UNIX_EPOCH } else { run.created_at });
                Some(DeliverRequest { retry_before, routes: run.all_routes(), ..request })
            }
            RunTrigger::Resume => Some(request),
            // The read has asked for delivery itself.
            _ if self.result_of(place).await?.is_some_and(|result| result.queued > 0) => None,
            _ => return Ok(()),
        };
        asked.insert(job.clone());
        self.ask_once(job, request.map(Request::Deliver)).await.map(drop)
    }

    async fn result_of(&self, place: Place<'_>) -> Result<Option<ReadResult>> {
        let engine = self.slice.engine;
        let ticket = engine.db.get::<Ticket>(&self.run.ticket_key(&place.read_job())).await?;
        Ok(engine.results(&Vec::from_iter(ticket.map(|ticket| ticket.record))).await?.pop().flatten())
    }

    /// The ticket is stored with the request, so a slice that is repeated asks nothing twice. Without a
    /// request, the run takes the job's latest ticket. Gives false if the job has no room for the request now.
    async fn ask_once(&self, job: JobId, request: Option<Request>) -> Result<bool> {
        let (engine, mut key) = (self.slice.engine, self.run.ticket_key(&job));
        if self.run.stage == Stage::AskEarlyDeliveries {
            key.name.insert_str(0, EARLY);
        }
        while engine.db.get::<Ticket>(&key).await?.is_none() {
            let mut update = JobUpdate::read(&engine.db, &job).await?;
            let (mut writes, mut waits) = (Vec::new(), true);
            if let Some(request) = &request {
                // Or else a schedule would pile up runs behind a read that is slow.
                waits = self.run.trigger != RunTrigger::Schedule || !is_asked_already(&update.job, request);
                update.job.ask(request.clone(), engine.now());
                if update.job.is_overfull() {
                    return Ok(false);
                }
                writes = update.writes();
            }
            let ticket =
                Ticket { asked: request.is_some(), awaited: waits, ..Ticket::new(job.clone(), update.job.last_ticket) };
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
        Ok(true)
    }

    pub(super) async fn withdraw_all(&mut self) -> Result<Option<Outcome>> {
        loop {
            let range = self.run.tickets("", self.run.after.clone(), TICKETS_PER_READ);
            let tickets = self.slice.engine.db.range::<Ticket>(&range).await?;
            for ticket in &tickets {
                self.withdraw(ticket).await?;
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

    async fn withdraw(&self, Stored { key, record: ticket, .. }: &Stored<Ticket>) -> Result<()> {
        let engine = self.slice.engine;
        let withdrawn = Write::put(key.clone(), &Ticket { asked: false, ..ticket.clone() }, Expect::Anything);
        let mut asked = ticket.asked;
        while asked {
            let mut update = JobUpdate::read(&engine.db, &ticket.job).await?;
            for number in ticket.earlier.iter().chain([&ticket.number]) {
                update.job.withdraw(*number, engine.now());
            }
            match self.slice.commit([update.writes(), vec![withdrawn.clone()]].concat()).await {
                Err(error) if error.is_conflict() => continue,
                other => asked = other.map(|()| false)?,
            }
            if update.job.is_cancelled() {
                engine.send(&ticket.job, Duration::ZERO).await;
            }
        }
        // On a resumed route, what a read has queued must not wait for a run that will never ask.
        let Some(place) = ticket.place() else { return Ok(()) };
        let (has_queued, fed) = match self.result_of(place).await? {
            Some(result) => (result.queued > 0, result.fed),
            None => self.left_by_read_under_way(place, ticket).await?,
        };
        if let Some(destination) = Destination::of(&self.config, place)?.filter(|_| has_queued) {
            engine.ask(&JobId::Deliver(destination.lane), Request::Deliver(DeliverRequest::default())).await?;
        }
        Writer::Worker(self.slice).start_runs_of_fed(place.partition, &fed).await
    }

    /// A read leaves its entries, and the routes that it has fed, to the run a moment before its result says so.
    async fn left_by_read_under_way(&self, place: Place<'_>, ticket: &Ticket) -> Result<(bool, BTreeSet<String>)> {
        let (engine, route, mut fed) = (self.slice.engine, &self.config.routes[place.route], BTreeSet::new());
        if JobUpdate::read(&engine.db, &ticket.job).await?.job.waiting().any(|ask| ask.ticket == ticket.number) {
            return Ok((false, fed));
        }
        for other in route.dispatches_to().into_iter().chain(route.refresh.iter().map(|rule| rule.route.clone())) {
            let partition = self.config.partition_in(&self.config.routes[&other], place.partition);
            if engine.has_inbox(Place { route: &other, partition }).await? {
                fed.insert(other);
            }
        }
        Ok((engine.has_any(Entry::range(place.route, Some(place.partition), None, 1)).await?, fed))
    }
}

fn is_asked_already(job: &Job, request: &Request) -> bool {
    match (job.would_join(request).map(|ask| &ask.request), request) {
        (Some(Request::Read(pending)), Request::Read(new)) => {
            !pending.by_person
                && pending.run_type >= new.run_type
                && pending.approach >= new.approach
                && pending.needs_loop >= new.needs_loop
                && pending.drains >= new.drains
        }
        _ => false,
    }
}
