//! Removes all that is stored of a route which has left the configuration.
//!
//! A store cannot list its collections. So the items that name other collections are removed last, and an interrupted
//! purge can simply start again.

use std::collections::BTreeSet;

use super::OpenWork;
use super::files::{self, Unused};
use super::history::remove_run;
use super::removal::{
    Halt, ITEMS_PER_COMMIT, check_time, commit_all, job_removal, removal, remove_all, remove_among, whole,
};
use crate::base::{Digest, Error, Expect, IgnoredAny, JobId, Lane, Range, Result, Revisions, Stored, Write};
use crate::error::was_applied;
use crate::records::{
    Binding, CleanUpTask, DeadLetter, Dependent, Entry, ExcludedRecord, Footprint, InboxKey, IngestBatch, LaneState,
    LastVerified, MirrorLag, Partition, PartitionRef, PurgeProgress, READS, RUNS, RecentDeletes, Report, Resumed,
    RouteRemoval, Run, RunAction, StorageFolder, VERIFICATIONS, WebhookLoop,
};
use crate::runtime::{Pages, Slice};

/// An ingest batch takes up to 390 kB.
const LARGE_ITEMS_PER_READ: usize = 50;

/// The collections whose items show which partitions a route has data for.
pub(crate) fn holdings(route: &str) -> [Range; 3] {
    let states = whole(PartitionRef { route, partition: "" }.state_key().collection);
    [InboxKey::of_route(route, ITEMS_PER_COMMIT), IngestBatch::of_route(route, LARGE_ITEMS_PER_READ), states]
}

pub(super) async fn purge(slice: &Slice<'_>, route: &str, progress: &mut PurgeProgress) -> Result<(), Halt> {
    stop_reads(slice, route, &mut progress.files).await?;
    // Before the links, since a delivery that is still under way commits nothing without its entry.
    remove_entries(slice, route).await?;
    remove_footprints(slice, route, progress).await?;
    for range in holdings(route) {
        remove_with_partitions(slice, route, range, &mut progress.files).await?;
    }
    let others = [
        ExcludedRecord::range(route, None, None, ITEMS_PER_COMMIT),
        Entry::parked(route, ITEMS_PER_COMMIT),
        DeadLetter::range(route, None, None, LARGE_ITEMS_PER_READ),
        DeadLetter::skipped_range(route, None, None, LARGE_ITEMS_PER_READ),
        RecentDeletes::of_route(route, LARGE_ITEMS_PER_READ),
        WebhookLoop::of_route(route, ITEMS_PER_COMMIT),
        Unused::of_route(route),
        Binding::of_route(route, ITEMS_PER_COMMIT),
        LastVerified::of_route(route, ITEMS_PER_COMMIT),
        MirrorLag::range(route, None, ITEMS_PER_COMMIT),
        Range { limit: LARGE_ITEMS_PER_READ, ..whole(PartitionRef { route, partition: "" }.fields_key().collection) },
        // The connectors keep these.
        whole(format!("acks#{route}")),
    ];
    for range in others {
        remove_all(slice, range).await?;
    }
    files::empty(slice, StorageFolder::Ingested(route), &mut progress.files).await?;
    forget_dispatch(slice, route, &mut progress.senders_after).await?;
    remove_runs(slice, route, &mut progress.runs_after).await?;
    let goes =
        |it: &Stored<CleanUpTask>| it.record.route() == Some(route) && !matches!(it.record, CleanUpTask::Purge { .. });
    remove_among(slice, CleanUpTask::range(ITEMS_PER_COMMIT), &mut progress.tasks_after, goes).await?;
    release_name(slice, route).await?;
    tracing::info!(route, "the route is purged");
    Ok(())
}

/// Removes the route's open read jobs. A read can wait for hours after its run has ended.
async fn stop_reads(slice: &Slice<'_>, route: &str, deleted: &mut u64) -> Result<(), Halt> {
    let mut partitions = Vec::new();
    OpenWork::each(slice.runtime, |work| match work.job {
        JobId::Read { route: own, partition } | JobId::Verify { route: own, partition } if own == route => {
            partitions.push(partition)
        }
        _ => {}
    })
    .await?;
    for partition in &partitions {
        remove_partition(slice, PartitionRef { route, partition }, deleted).await?;
        check_time(slice)?;
    }
    Ok(())
}

async fn remove_entries(slice: &Slice<'_>, route: &str) -> Result<(), Halt> {
    loop {
        // Each also has an item in an index.
        let page = slice.runtime.db.range::<Entry>(&Entry::range(route, None, None, ITEMS_PER_COMMIT / 3)).await?;
        if page.is_empty() {
            return Ok(());
        }
        let writes = page.iter().flat_map(|entry| {
            let place = PartitionRef { route, partition: &entry.record.partition };
            Entry::writes(place, &entry.record.key, Some(entry), None)
        });
        if was_applied(slice.commit(writes.collect()).await)? {
            check_time(slice)?;
        }
    }
}

async fn remove_footprints(slice: &Slice<'_>, route: &str, progress: &mut PurgeProgress) -> Result<(), Halt> {
    while let Some(mut stored) = slice.runtime.db.range::<Footprint>(&Footprint::of_route(route, 1)).await?.pop() {
        for collection in &stored.record.own {
            remove_all(slice, whole(collection)).await?;
        }
        while let Some(collection) = stored.record.shared.pop() {
            // The cursor starts with the collection's name, so that it is never applied to another collection.
            let prefix = format!("{collection}\n");
            let mut after =
                progress.dependents_after.as_ref().and_then(|it| Some(it.strip_prefix(&prefix)?.to_owned()));
            let removed =
                remove_among::<Dependent>(slice, whole(collection), &mut after, |it| it.record.route == route).await;
            progress.dependents_after = after.map(|after| prefix + &after);
            removed?;
            slice.commit(vec![Write::overwrite(stored.key.clone(), &stored.record)]).await?;
        }
        if let Some(lane) = &stored.record.lane {
            forget_in_lane(slice, route, lane).await?;
        }
        slice.commit(vec![removal(&stored)]).await?;
        check_time(slice)?;
    }
    Ok(())
}

/// A pass that is under way can write the time back, which does no harm.
async fn forget_in_lane(slice: &Slice<'_>, route: &str, lane: &Lane) -> Result<()> {
    retry_on_conflict!(async {
        let Some(mut state) = slice.runtime.db.get::<LaneState>(&LaneState::item_key(lane)).await? else {
            return Ok(());
        };
        if state.record.sent_at.remove(route).is_some() {
            slice.commit(vec![Write::put(state.key, &state.record, Expect::Revision(state.revision))]).await?;
        }
        Ok(())
    })
}

/// Removes a range whose item names begin with a partition's name, and all else of those partitions.
async fn remove_with_partitions(slice: &Slice<'_>, route: &str, range: Range, deleted: &mut u64) -> Result<(), Halt> {
    while let Some(first) = slice.runtime.db.range::<IgnoredAny>(&Range { limit: 1, ..range.clone() }).await?.pop() {
        let (partition, has_many) =
            first.key.name.split_once('\t').map_or((&*first.key.name, false), |it| (it.0, true));
        remove_partition(slice, PartitionRef { route, partition }, deleted).await?;
        if has_many {
            remove_all(slice, Range { prefix: format!("{partition}\t"), ..range.clone() }).await?;
        } else {
            slice.commit(vec![removal(&first)]).await?;
        }
        check_time(slice)?;
    }
    Ok(())
}

async fn remove_partition(slice: &Slice<'_>, place: PartitionRef<'_>, deleted: &mut u64) -> Result<(), Halt> {
    for job in [place.read_job(), place.verify_job()] {
        retry_on_conflict!(async { slice.commit(job_removal(slice, &job).await?).await })?;
    }
    // Its dependents stay: they are other routes' records, which a new route of this name must still wake.
    for key in [place.version_key(0), place.result_key(0), place.declared_key(0), Report::item_key(place, 0)] {
        remove_all(slice, whole(key.collection)).await?;
    }
    files::empty(slice, StorageFolder::Segments(place), deleted).await
}

/// Makes the routes that dispatched to this one dispatch every row again, should the same rules come back.
async fn forget_dispatch(slice: &Slice<'_>, route: &str, after: &mut Option<String>) -> Result<(), Halt> {
    let mut senders = BTreeSet::from_iter(slice.runtime.active_config().await?.1.routes.keys().cloned());
    let mut pages = Pages::<IgnoredAny>::new(&slice.runtime.db, whole(RouteRemoval::item_key("").collection));
    while let Some(page) = pages.next().await? {
        senders.extend(page.iter().map(|stored| stored.key.name.clone()));
    }
    senders.retain(|sender| Some(sender) > after.as_ref());
    for sender in senders {
        let mut range = whole(PartitionRef { route: &sender, partition: "" }.state_key().collection);
        loop {
            let page = retry_on_conflict!(async {
                let mut page = slice.runtime.db.range::<Partition>(&range).await?;
                let mut writes = Vec::new();
                for state in &mut page {
                    if let Some(dispatched) = &mut state.record.dispatched
                        && dispatched.to.remove(route)
                    {
                        dispatched.rules = Digest(0);
                        writes.push(Write::put(state.key.clone(), &state.record, Expect::Revision(state.revision)));
                    }
                }
                commit_all(slice, &writes).await.map(|()| page)
            })?;
            let Some(last) = page.get(range.limit - 1) else { break };
            range.after = Some(last.key.name.clone());
        }
        *after = Some(sender);
        check_time(slice)?;
    }
    Ok(())
}

/// A run of several routes stays, without its reads of this one, whose sequence numbers a new route would reuse.
async fn remove_runs(slice: &Slice<'_>, route: &str, after: &mut Option<String>) -> Result<(), Halt> {
    loop {
        let range = Range { after: after.clone(), limit: LARGE_ITEMS_PER_READ, ..whole(RUNS) };
        let page = slice.runtime.db.range::<Run>(&range).await?;
        for run in page.iter().map(|stored| &stored.record) {
            if run.all_routes().contains(route) {
                let goes = run.routes == [route] && run.ending.is_some();
                let kind = if run.action == RunAction::Verify { VERIFICATIONS } else { READS };
                let subtasks = if goes { String::new() } else { format!("{kind}{route}#") };
                remove_all(slice, run.subtasks(&subtasks, None, ITEMS_PER_COMMIT)).await?;
                if goes {
                    remove_run(slice, run).await?;
                }
            }
            *after = Some(run.id.clone());
        }
        if page.len() < range.limit {
            return Ok(());
        }
        check_time(slice)?;
    }
}

/// Ends the purge. From now on a configuration may have a route of that name again.
async fn release_name(slice: &Slice<'_>, route: &str) -> Result<()> {
    retry_on_conflict!(async {
        let stored = slice.runtime.db.get::<Revisions>(&Revisions::item_key()).await?;
        let mut stored = stored.ok_or_else(|| Error::missing("the configurations"))?;
        stored.record.purging.remove(route);
        let writes = [
            Write::put(stored.key, &stored.record, Expect::Revision(stored.revision)),
            Write::delete(RouteRemoval::item_key(route), Expect::Anything),
            Write::delete(Resumed::item_key(route), Expect::Anything),
        ];
        commit_all(slice, &writes).await
    })
}
