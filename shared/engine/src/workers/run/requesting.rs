//! The requests that a run makes of read and delivery jobs, and withdrawing them when it is cancelled.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::results::ended_results;
use super::selection::PARTITIONS_PER_GROUP;
use super::{Runner, SUBTASKS_PER_READ};
use crate::base::{Deletes, Expect, Job, JobId, JobUpdate, Request, Result, Stored, Write};
use crate::records::{EARLY, Entry, PartitionRef, READS, ReadResult, RunTrigger, Stage, Subtask};
use crate::runtime::{SliceEnd, Writer, deliver_leftovers, delivery_of_run, read_request};
use crate::workers::target::Destination;

/// How long a run waits when a job has no room for more requests.
pub(super) const WAIT_FOR_ROOM: Duration = Duration::from_secs(5);

impl Runner<'_> {
    pub(super) async fn request_all(&mut self) -> Result<Option<SliceEnd>> {
        let (runtime, run, config) = (self.slice.runtime, self.run.clone(), self.config.clone());
        let mut places = run.partition_refs(&config)?;
        places.sort_by_cached_key(|place| run.delay_of(*place));
        let mut requests = BTreeMap::new();
        for route in &run.routes {
            if run.is_manual() || runtime.runs_by_itself(&config, route).await? {
                requests.insert(route.as_str(), read_request(&run, &config, route)?);
            }
        }
        let together = places.chunk_by(|a, b| a.route == b.route && run.delay_of(*a) == run.delay_of(*b));
        let (mut asked, mut first) = (BTreeSet::new(), 0);
        for group in together.flat_map(|places| places.chunks(PARTITIONS_PER_GROUP)) {
            let done = run.partitions_done.saturating_sub(first).min(group.len());
            let start = run.created_at + run.delay_of(group[0]);
            if let Some(request) = requests.get(group[0].route).filter(|_| done < group.len()) {
                if run.stage == Stage::AskReads && start > runtime.now() {
                    return Ok(Some(SliceEnd::idle_until(start)));
                }
                let selection = self.select(first, group, request).await?;
                for (index, &place) in group.iter().enumerate().skip(done) {
                    let is_read = selection.reads(place.partition);
                    match run.stage {
                        Stage::AskReads if is_read => {
                            let mut request = request.clone();
                            if request.allows_deletes() && !run.holds.is_empty() && run.hold_at(place).is_none() {
                                request.deletes = Deletes::Held;
                            }
                            let request = Request::Read(request);
                            if !self.request_once(place.read_job(), Some(request)).await? {
                                return Ok(Some(SliceEnd::idle_until(runtime.now() + WAIT_FOR_ROOM)));
                            }
                        }
                        Stage::AskReads => self.run.quiet += u64::from(selection.quiet.contains_key(place.partition)),
                        _ if is_read || matches!(run.trigger, RunTrigger::Person | RunTrigger::Resume) => {
                            self.request_delivery(place, &mut asked).await?
                        }
                        _ => {}
                    }
                    self.run.partitions_done = first + index + 1;
                    if self.slice.out_of_time() {
                        return Ok(Some(SliceEnd::Unfinished));
                    }
                }
            }
            first += group.len();
            self.run.partitions_done = self.run.partitions_done.max(first);
        }
        if run.stage != Stage::AskReads {
            self.request_followed_deliveries(&mut asked).await?;
        }
        Ok(None)
    }

    async fn request_followed_deliveries(&self, asked: &mut BTreeSet<JobId>) -> Result<()> {
        for route in &self.run.followed {
            let mut range = self.run.subtasks(&format!("{READS}{route}#"), None, usize::MAX);
            range.limit = self.config.connections[&self.config.routes[route].source.connection].partitions.len();
            for subtask in self.slice.runtime.db.range::<Subtask>(&range).await? {
                if let Some(place) = subtask.record.partition_ref() {
                    self.request_delivery(place, asked).await?;
                }
            }
        }
        Ok(())
    }

    async fn request_delivery(&self, place: PartitionRef<'_>, asked: &mut BTreeSet<JobId>) -> Result<()> {
        let Some(destination) = Destination::of(&self.config, place)? else { return Ok(()) };
        let job = JobId::Deliver(destination.lane);
        if asked.contains(&job) || self.run.only_queues {
            return Ok(());
        }
        let request = delivery_of_run(&self.run);
        if request.is_some() || self.result_of(place).await?.is_some_and(|result| result.queued > 0) {
            asked.insert(job.clone());
            self.request_once(job, request).await?;
        }
        Ok(())
    }

    async fn result_of(&self, place: PartitionRef<'_>) -> Result<Option<ReadResult>> {
        let runtime = self.slice.runtime;
        let subtask = runtime.db.get::<Subtask>(&self.run.subtask_key(&place.read_job())).await?;
        Ok(ended_results(runtime, &Vec::from_iter(subtask.map(|subtask| subtask.record))).await?.pop().flatten())
    }

    /// Stores the subtask in one commit with the request, so a repeated slice requests nothing twice. Without a
    /// request, the run watches the job's latest one. Returns false if the job has no room for the request now.
    pub(super) async fn request_once(&self, job: JobId, request: Option<Request>) -> Result<bool> {
        let (runtime, mut key) = (self.slice.runtime, self.run.subtask_key(&job));
        if self.run.stage == Stage::AskEarlyDeliveries {
            key.name.insert_str(0, EARLY);
        }
        let has_room = retry_on_conflict!(async {
            if runtime.db.get::<Subtask>(&key).await?.is_some() {
                return Ok(true);
            }
            let mut update = JobUpdate::read(&runtime.db, &job).await?;
            let (mut writes, mut waits) = (Vec::new(), true);
            if let Some(request) = &request {
                // A schedule does not wait for a read that was already requested, or runs would pile up behind it.
                waits = self.run.trigger != RunTrigger::Schedule || !is_requested_already(&update.job, request);
                update.job.submit(request.clone(), runtime.now());
                if update.job.is_overfull() {
                    return Ok(false);
                }
                writes = update.writes();
            }
            let subtask = Subtask::new(job.clone(), update.job.last_sequence);
            let subtask = Subtask { asked: request.is_some(), awaited: waits, ..subtask };
            writes.push(Write::put(key.clone(), &subtask, Expect::Absent));
            self.slice.commit(writes).await.map(|()| true)
        })?;
        if has_room && request.is_some() {
            runtime.send(&job, Duration::ZERO).await;
        }
        Ok(has_room)
    }

    pub(super) async fn withdraw_all(&mut self) -> Result<Option<SliceEnd>> {
        loop {
            let range = self.run.subtasks("", self.run.after.clone(), SUBTASKS_PER_READ);
            let subtasks = self.slice.runtime.db.range::<Subtask>(&range).await?;
            for subtask in &subtasks {
                self.withdraw(subtask).await?;
                self.run.after = Some(subtask.key.name.clone());
            }
            if subtasks.len() < SUBTASKS_PER_READ {
                return self.deliver_woken().await.map(|()| None);
            }
            if self.slice.out_of_time() {
                return Ok(Some(SliceEnd::Unfinished));
            }
        }
    }

    /// The reads of looked-up routes may have left the records that they woke to this run.
    async fn deliver_woken(&self) -> Result<()> {
        let (runtime, run) = (self.slice.runtime, &self.run);
        for place in run.partition_refs(&self.config)? {
            if run.routes.iter().any(|route| self.config.routes[place.route].looks_up.contains(route))
                && let Some(destination) = Destination::of(&self.config, place)?
                && runtime.has_any(Entry::range(place.route, Some(place.partition), None, 1)).await?
            {
                deliver_leftovers(runtime, destination.lane).await?;
            }
        }
        Ok(())
    }

    async fn withdraw(&self, Stored { key, record: subtask, .. }: &Stored<Subtask>) -> Result<()> {
        let runtime = self.slice.runtime;
        let withdrawn = Write::overwrite(key.clone(), &Subtask { asked: false, ..subtask.clone() });
        if subtask.asked {
            let job = retry_on_conflict!(async {
                let mut update = JobUpdate::read(&runtime.db, &subtask.job).await?;
                for number in subtask.earlier.iter().chain([&subtask.number]) {
                    update.job.withdraw(*number, runtime.now());
                }
                self.slice.commit([update.writes(), vec![withdrawn.clone()]].concat()).await.map(|()| update.job)
            })?;
            if job.is_cancelled() {
                runtime.send(&subtask.job, Duration::ZERO).await;
            }
        }
        // On a resumed route, what the read has queued must not wait for this run, which will never request delivery.
        let Some(place) = subtask.partition_ref() else { return Ok(()) };
        let (has_queued, fed) = match self.result_of(place).await? {
            Some(result) => (result.queued > 0, result.fed),
            None => self.left_by_read_under_way(place, subtask).await?,
        };
        if let Some(destination) = Destination::of(&self.config, place)?.filter(|_| has_queued) {
            deliver_leftovers(runtime, destination.lane).await?;
        }
        Writer::Worker(self.slice).start_runs_of_fed(place.partition, &fed).await
    }

    /// Whether an unfinished read has queued entries, and which routes it has fed. It may have left both to this run.
    async fn left_by_read_under_way(
        &self,
        place: PartitionRef<'_>,
        subtask: &Subtask,
    ) -> Result<(bool, BTreeSet<String>)> {
        let (runtime, route, mut fed) = (self.slice.runtime, &self.config.routes[place.route], BTreeSet::new());
        if runtime.job(&subtask.job).await?.waiting().any(|queued| queued.sequence == subtask.number) {
            return Ok((false, fed));
        }
        for other in route.dispatches_to().into_iter().chain(route.refresh.iter().map(|rule| rule.route.clone())) {
            if runtime.has_inbox(place.in_route(&self.config, &other)).await? {
                fed.insert(other);
            }
        }
        Ok((runtime.has_any(Entry::range(place.route, Some(place.partition), None, 1)).await?, fed))
    }
}

fn is_requested_already(job: &Job, request: &Request) -> bool {
    match (job.would_join(request).map(|queued| &queued.request), request) {
        (Some(Request::Read(pending)), Request::Read(new)) => {
            !pending.manual
                && pending.run_type >= new.run_type
                && pending.approach() >= new.approach()
                && pending.needs_loop() >= new.needs_loop()
                && pending.drains >= new.drains
        }
        _ => false,
    }
}
