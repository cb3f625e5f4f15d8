//! A manual run follows its records into the routes that its reads have dispatched to, or asked to refresh.

use std::time::Duration;

use erpsync_core::job::{Continuation, ReadScope};

use super::Runner;
use super::results::ended_results;
use crate::base::{Approach, Deletes, Expect, Feed, JobUpdate, ReadRequest, Request, Result, RunType, Stored, Write};
use crate::error::was_applied;
use crate::records::{PartitionRef, Run, Subtask};
use crate::runtime::{Writer, plan_handover, read_request};

/// Routes may refresh each other. After this many rounds they go on by themselves, without the run.
const MOST_FOLLOW_UPS: u32 = 10;
/// The most earlier requests that a run reports on for one partition. Many partitions can feed one.
const MOST_EARLIER_SUBTASKS: usize = 1000;

impl Runner<'_> {
    pub(super) async fn follow(&mut self, stored: &Stored<Subtask>) -> Result<()> {
        let (runtime, config, subtask) = (self.slice.runtime, self.config.clone(), &stored.record);
        let feeds = |place: &PartitionRef<'_>| {
            let route = &config.routes[place.route];
            !route.dispatch.is_empty() || !route.refresh.is_empty()
        };
        let Some(place) = subtask.partition_ref().filter(feeds).filter(|_| self.run.follows()) else { return Ok(()) };
        let result = ended_results(runtime, std::slice::from_ref(subtask)).await?.pop().flatten();
        let Some(mut result) = result.filter(|_| subtask.followed != subtask.number) else { return Ok(()) };
        for rule in config.routes[place.route].dispatch.iter().filter(|rule| self.run.routes.contains(&rule.to)) {
            let receiver = place.in_route(&config, &rule.to);
            if !result.fed.contains(&rule.to) && self.is_fed_by_another_run(receiver).await? {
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
            if self.run.routes.contains(route) || runtime.runs_by_itself(&config, route).await? {
                self.request_inbox_read(PartitionRef { route, partition: config.partition_in(other, place.partition) })
                    .await?;
                self.run.followed.insert(route.clone());
                self.run.asked_more = true;
            }
        }
        let followed = Subtask { followed: subtask.number, ..subtask.clone() };
        let done = Write::put(stored.key.clone(), &followed, Expect::Revision(stored.revision));
        let writes = vec![done, Write::overwrite(Run::item_key(&self.run.id), &self.run)];
        // A conflict means that this partition was fed meanwhile, so it has its turn again in the next round.
        was_applied(self.slice.commit(writes).await).map(drop)
    }

    /// Whether another run's read has just dispatched the changes, so that this run's read found none.
    async fn is_fed_by_another_run(&self, receiver: PartitionRef<'_>) -> Result<bool> {
        let runtime = self.slice.runtime;
        let job = runtime.job(&receiver.read_job()).await?;
        Ok(job.waiting().chain(&job.current).any(|queued| queued.request.run() != Some(&self.run.id))
            || job.ingested > runtime.partition(receiver).await?.ingested_taken)
    }

    async fn request_inbox_read(&self, place: PartitionRef<'_>) -> Result<()> {
        let (runtime, job) = (self.slice.runtime, place.read_job());
        let is_named = self.run.routes.iter().any(|route| route == place.route);
        // Permission to delete the sender's rows also covers their dispatched copies.
        let is_allowed = self.run.allow_deletes
            && self.run.keys.is_empty()
            && self.run.holds.is_empty()
            && self.config.routes[place.route].source.feed == Feed::Dispatched;
        let unapproved = if is_allowed { Deletes::Allowed } else { Deletes::Held };
        let request = ReadRequest {
            run_type: RunType::Incremental,
            scope: ReadScope::Partition { approach: Approach::Trickle, needs_loop: false, keys: Default::default() },
            drains: None,
            joins: false,
            treatment: self.run.treatment.filter(|_| is_named && self.run.keys.is_empty()),
            deletes: self.run.hold_at(place).map_or(unapproved, Deletes::Approved),
            continuation: Continuation::Refused,
            handover: plan_handover(&self.run, false),
            ..read_request(&Run { partition: None, ..self.run.clone() }, &self.config, place.route)?
        };
        let key = self.run.subtask_key(&job);
        retry_on_conflict!(async {
            let before = runtime.db.record::<Subtask>(&key).await?;
            let mut update = JobUpdate::read(&runtime.db, &job).await?;
            let mut subtask =
                Subtask::new(job.clone(), update.job.submit(Request::Read(request.clone()), runtime.now()));
            if let Some(mut before) = before {
                if before.number == subtask.number {
                    // The request has merged with this run's own, and the run will withdraw only once.
                    update.job.last_waiting().into_iter().for_each(|it| it.requesters = (it.requesters - 1).max(1));
                } else if before.earlier.len() < MOST_EARLIER_SUBTASKS {
                    before.earlier.push(before.number);
                }
                subtask.earlier = before.earlier;
            }
            let write = Write::overwrite(key.clone(), &subtask);
            self.slice.commit([update.writes(), vec![write]].concat()).await
        })?;
        runtime.send(&job, Duration::ZERO).await;
        Ok(())
    }
}
