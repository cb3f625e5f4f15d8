//! A run that somebody waits for goes on into the routes that its reads have dispatched to, or asked to refresh.

use std::time::Duration;

use erpsync_core::config::{Approach, Feed};
use erpsync_core::job::{JobUpdate, ReadRequest, Request, RunType};
use erpsync_core::store::{Expect, Stored, Write};

use super::{Run, RunTrigger, Runner, Ticket};
use crate::error::Result;
use crate::jobs::Writer;
use crate::partition::Place;

/// Routes may refresh each other. After this many rounds they go on by themselves, without the run.
const MOST_FOLLOW_UPS: u32 = 10;

/// The requests that a run reports on for one partition. Many partitions can feed one.
const MOST_EARLIER_TICKETS: usize = 1000;

impl Run {
    /// On a data folder, no process may be left to work on the runs that it would otherwise start.
    pub(super) fn follows(&self) -> bool {
        matches!(self.trigger, RunTrigger::Person | RunTrigger::Resume)
    }
}

impl Runner<'_> {
    pub(super) async fn follow(&mut self, stored: &Stored<Ticket>) -> Result<()> {
        let (engine, config, ticket) = (self.slice.engine, self.config.clone(), &stored.record);
        let feeds = |place: &Place<'_>| {
            let route = &config.routes[place.route];
            !route.dispatch.is_empty() || !route.refresh.is_empty()
        };
        let Some(place) = ticket.place().filter(feeds) else { return Ok(()) };
        if !self.run.follows() {
            return Ok(());
        }
        let Some(mut result) = engine.results(std::slice::from_ref(ticket)).await?.pop().flatten() else {
            return Ok(());
        };
        if ticket.followed == ticket.number {
            return Ok(());
        }
        for rule in config.routes[place.route].dispatch.iter().filter(|rule| self.run.routes.contains(&rule.to)) {
            let partition = config.partition_in(&config.routes[&rule.to], place.partition);
            if !result.fed.contains(&rule.to)
                && self.is_fed_by_another_run(Place { route: &rule.to, partition }).await?
            {
                result.fed.insert(rule.to.clone());
            }
        }
        if result.fed.is_empty() {
            return Ok(());
        }
        if self.run.follow_ups >= MOST_FOLLOW_UPS {
            Writer::Worker(self.slice).start_runs_of_fed(place.partition, &result.fed).await?;
        }
        for route in result.fed.iter().filter(|_| self.run.follow_ups < MOST_FOLLOW_UPS).collect::<Vec<_>>() {
            let Some(other) = config.routes.get(route) else { continue };
            if self.run.routes.contains(route) || engine.runs_by_itself(&config, route).await? {
                self.ask_for_inbox(Place { route, partition: config.partition_in(other, place.partition) }).await?;
                self.run.followed.insert(route.clone());
                self.run.asked_more = true;
            }
        }
        let done = Write::put(
            stored.key.clone(),
            &Ticket { followed: ticket.number, ..ticket.clone() },
            Expect::Revision(stored.revision),
        );
        match self.slice.commit(vec![done, Write::put(Run::item_key(&self.run.id), &self.run, Expect::Anything)]).await
        {
            // It has been fed itself since it was looked at, and has its turn again in the next round.
            Err(error) if error.is_conflict() => Ok(()),
            other => other,
        }
    }

    /// A read just ahead of this run's may have dispatched the changes, and left ours none to find.
    async fn is_fed_by_another_run(&self, receiver: Place<'_>) -> Result<bool> {
        let engine = self.slice.engine;
        let job = JobUpdate::read(&engine.db, &receiver.read_job()).await?.job;
        Ok(job.waiting().chain(&job.current).any(|ask| ask.request.run() != Some(&self.run.id))
            || job.handed_in > engine.partition(receiver).await?.handed_taken)
    }

    async fn ask_for_inbox(&self, place: Place<'_>) -> Result<()> {
        let (engine, job) = (self.slice.engine, place.read_job());
        let is_named = self.run.routes.iter().any(|route| route == place.route);
        let request = ReadRequest {
            run_type: RunType::Incremental,
            approach: Approach::Trickle,
            // What is dispatched is the sender's rows, for which the leave was given.
            allow_deletes: self.run.allow_deletes
                && self.run.keys.is_empty()
                && self.run.holds.is_empty()
                && self.config.routes[place.route].source.feed == Feed::Dispatched,
            approved_deletes: self.run.hold_at(place),
            may_continue: false,
            delivery_waits: self.run.by_person(),
            needs_loop: false,
            drains: None,
            keys: Default::default(),
            only_keys: false,
            joins: false,
            treatment: self.run.treatment.filter(|_| is_named && self.run.keys.is_empty()),
            ..Run { partition: None, ..self.run.clone() }.read_request(&self.config, place.route)?
        };
        let key = self.run.ticket_key(&job);
        loop {
            let before = engine.db.get::<Ticket>(&key).await?.map(|stored| stored.record);
            let mut update = JobUpdate::read(&engine.db, &job).await?;
            let mut ticket = Ticket::new(job.clone(), update.job.ask(Request::Read(request.clone()), engine.now()));
            if let Some(mut before) = before {
                if before.number == ticket.number {
                    // It is the same run that asks, and it withdraws only once.
                    update.job.last_waiting().into_iter().for_each(|ask| ask.askers = (ask.askers - 1).max(1));
                } else if before.earlier.len() < MOST_EARLIER_TICKETS {
                    before.earlier.push(before.number);
                }
                ticket.earlier = before.earlier;
            }
            match self
                .slice
                .commit([update.writes(), vec![Write::put(key.clone(), &ticket, Expect::Anything)]].concat())
                .await
            {
                Err(error) if error.is_conflict() => continue,
                other => break other?,
            }
        }
        engine.send(&job, Duration::ZERO).await;
        Ok(())
    }
}
