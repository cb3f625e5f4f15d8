//! Queues the dependents of a record again when what they depend on has changed. Reads and delivery both do this.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::base::{Config, Expect, IgnoredAny, ItemKey, JobId, JobUpdate, Lane, Result, Stored, Write, limits};
use crate::records::{Dependency, Dependent, Entry, EntryChange, ExcludedRecord, Link, PartitionRef};
use crate::runtime::{Slice, enqueue_writes, further_pass, is_left_to_run};
use crate::workers::target::Destination;

/// A wake takes up to four writes for each, and the lease and the lane's job four more.
const WOKEN_PER_COMMIT: usize = (limits::WRITES_PER_COMMIT - 4) / 4;

/// Queues dependents again, in the same commit that requests a pass of their lane.
pub(crate) struct Waker<'a> {
    pub slice: &'a Slice<'a>,
    /// The paused routes that a manual run is delivering.
    pub routes: &'a BTreeSet<String>,
    /// The manual run that is to request delivery once all its routes are read, if one is.
    pub run: Option<&'a str>,
}

pub(crate) enum Woken {
    Nobody,
    All,
    Some,
}

impl Waker<'_> {
    /// `is_baseline` says that the change is only recorded, and has not reached the target.
    pub(crate) async fn wake(&self, need: &Dependency, is_baseline: bool) -> Result<Woken> {
        let runtime = self.slice.runtime;
        let mut woken = Woken::Nobody;
        loop {
            let page = runtime.db.range::<Dependent>(&need.dependents(WOKEN_PER_COMMIT)).await?;
            if page.is_empty() {
                return Ok(woken);
            }
            let (revision, config) = runtime.active_config().await?;
            let mut by_place = BTreeMap::<_, Vec<_>>::new();
            for stored in &page {
                by_place.entry((&stored.record.route, &stored.record.partition)).or_default().push(stored);
            }
            for dependents in by_place.into_values() {
                self.wake_in_place(&config, revision, &dependents, is_baseline).await?;
            }
            woken = Woken::All;
            if page.len() < WOKEN_PER_COMMIT {
                return Ok(woken);
            }
            if self.slice.out_of_time() {
                return Ok(Woken::Some);
            }
        }
    }

    async fn wake_in_place(
        &self,
        config: &Config,
        revision: u64,
        dependents: &[&Stored<Dependent>],
        is_baseline: bool,
    ) -> Result<()> {
        let (runtime, place) = (self.slice.runtime, dependents[0].record.partition_ref());
        let removals: Vec<Write> =
            dependents.iter().map(|it| Write::delete(it.key.clone(), Expect::Anything)).collect();
        // The route may have left the configuration.
        let to = match Destination::of_records(config, place) {
            Ok(Some(_)) => Destination::bound(runtime, config, place).await?,
            _ => None,
        };
        let Some(to) = to else { return self.slice.commit(removals).await };
        let traces = |key| {
            [Entry::item_key(place, key), Link::item_key(place, to.target, key), ExcludedRecord::item_key(place, key)]
        };
        let keys: Vec<ItemKey> = dependents.iter().flat_map(|it| traces(&it.record.key)).collect();
        let found = runtime.db.get_many::<IgnoredAny>(&keys).await?;
        let alive = dependents.iter().zip(found.chunks(3)).filter(|(_, found)| found.iter().any(Option::is_some));
        let changes: Vec<EntryChange> = alive
            .map(|(it, _)| EntryChange { ends_baseline: !is_baseline, ..EntryChange::again(it.record.key.clone()) })
            .collect();
        if changes.is_empty() {
            return self.slice.commit(removals).await;
        }
        self.enqueue(revision, place, &to.lane, &changes, removals).await
    }

    /// Queues records of any route that is in the active configuration.
    pub(crate) async fn queue(&self, place: PartitionRef<'_>, changes: &[EntryChange]) -> Result<()> {
        let (revision, config) = self.slice.runtime.active_config().await?;
        let Ok(Some(to)) = Destination::of_records(&config, place) else { return Ok(()) };
        for changes in changes.chunks(WOKEN_PER_COMMIT) {
            self.enqueue(revision, place, &to.lane, changes, Vec::new()).await?;
        }
        Ok(())
    }

    async fn enqueue(
        &self,
        revision: u64,
        place: PartitionRef<'_>,
        lane: &Lane,
        changes: &[EntryChange],
        also: Vec<Write>,
    ) -> Result<()> {
        let (runtime, job) = (self.slice.runtime, JobId::Deliver(lane.clone()));
        let request = further_pass(self.routes.clone(), None);
        // A pass that began now would send a parent's deletes before the run has read those of its children.
        if is_left_to_run(runtime, self.run, place).await? {
            retry_on_conflict!(async {
                let entries = enqueue_writes(runtime, place, lane, revision, changes).await?;
                self.slice.commit([entries, also.clone()].concat()).await
            })?;
            let is_still_left = is_left_to_run(runtime, self.run, place).await?;
            return if is_still_left { Ok(()) } else { runtime.submit(&job, request).await };
        }
        let sequence = retry_on_conflict!(async {
            let mut update = JobUpdate::read(&runtime.db, &job).await?;
            let sequence = update.job.submit(request.clone(), runtime.now());
            let entries = enqueue_writes(runtime, place, lane, revision, changes).await?;
            self.slice.commit([entries, also.clone(), update.writes()].concat()).await.map(|()| sequence)
        })?;
        if *self.slice.id == job {
            return Ok(());
        }
        // A pass that has already taken the request may have looked before the entries were visible.
        if runtime.job(&job).await?.next_sequence() > sequence {
            return runtime.submit(&job, request).await;
        }
        runtime.send(&job, Duration::ZERO).await;
        Ok(())
    }
}
