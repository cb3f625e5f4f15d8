//! Removes what only tells of the past: runs, earlier configurations and the items of expiring collections.

use std::collections::BTreeSet;

use erpsync_core::consent::Consent;
use futures::future::try_join_all;

use super::OpenWork;
use super::removal::{
    Halt, check_time, commit_all, job_removal, removal, remove_all, remove_among, remove_while, whole,
};
use crate::base::{
    Deserialize, Expect, IgnoredAny, JobId, Range, Request, Result, Revisions, Stored, Timestamp, Write, sortable_time,
};
use crate::records::{PartitionRef, RUNS, Run, Selection, Subtask};
use crate::runtime::{Pages, Slice};

const RUNS_AT_ONCE: usize = 16;
const SUBTASKS_AT_ONCE: usize = 25;
const RESULTS_PER_READ: usize = 16;
/// A part of a configuration takes up to 390 kB.
const PARTS_PER_READ: usize = 25;

pub(super) async fn expire(slice: &Slice<'_>) -> Result<(), Halt> {
    let (now, periods) = (slice.runtime.now(), slice.runtime.periods);
    for collection in &slice.runtime.expiring {
        let until = now - collection.keep;
        remove_while::<IgnoredAny>(slice, whole(collection.name), |it| it.key.name < sortable_time(until)).await?;
    }
    let consents = whole(Consent::range("", 0).collection);
    remove_among::<Consent>(slice, consents, &mut None, |it| it.record.expires_at + periods.grace < now).await?;
    expire_runs(slice, now - periods.runs).await
}

async fn expire_runs(slice: &Slice<'_>, until: Timestamp) -> Result<(), Halt> {
    let mut range = Range { limit: RUNS_AT_ONCE, ..whole(RUNS) };
    loop {
        let page = slice.runtime.db.range::<Run>(&range).await?;
        let old: Vec<&Run> = page.iter().map(|it| &it.record).take_while(|run| run.created_at < until).collect();
        let mut removed_any = false;
        for run in &old {
            removed_any |= expire_run(slice, run, until).await?;
        }
        if old.len() < RUNS_AT_ONCE {
            return Ok(());
        }
        if removed_any {
            check_time(slice)?;
        }
        range.after = page.last().map(|last| last.key.name.clone());
    }
}

async fn expire_run(slice: &Slice<'_>, run: &Run, until: Timestamp) -> Result<bool, Halt> {
    let (runtime, id) = (slice.runtime, JobId::Run(run.id.clone()));
    if run.ending.is_none() {
        // Without a tick, the run of a process that was killed would otherwise never end.
        let alarm = runtime.job(&id).await?.alarm;
        if alarm.is_none_or(|alarm| alarm + runtime.periods.long_round < runtime.now()) {
            runtime.submit(&id, Request::Cancel).await?;
        }
        return Ok(false);
    }
    loop {
        let subtasks = runtime.db.range::<Subtask>(&run.subtasks("", None, SUBTASKS_AT_ONCE)).await?;
        let reads = subtasks.iter().filter_map(|it| Some((it.record.partition_ref()?, it.record.number)));
        let results: Vec<_> = reads.map(|(place, sequence)| expired_results(slice, place, sequence, until)).collect();
        let removals = [try_join_all(results).await?.concat(), subtasks.iter().map(removal).collect()].concat();
        commit_all(slice, &removals).await?;
        if subtasks.len() < SUBTASKS_AT_ONCE {
            return remove_run(slice, run).await.map(|()| true);
        }
        check_time(slice)?;
    }
}

/// The removals of the expired results before `sequence`, whose own result may be the partition's last. A newer run can
/// share a request with an older one, but it began before that read ended.
async fn expired_results(
    slice: &Slice<'_>,
    place: PartitionRef<'_>,
    sequence: u64,
    until: Timestamp,
) -> Result<Vec<Write>> {
    #[derive(Deserialize)]
    struct Ended {
        ended_at: Option<Timestamp>,
    }
    let own = place.result_key(sequence);
    let earlier = Range { after: Some(own.name), descending: true, limit: RESULTS_PER_READ, ..whole(own.collection) };
    let mut removals = Vec::new();
    let mut pages = Pages::<Ended>::new(&slice.runtime.db, earlier);
    while let Some(page) = pages.next().await? {
        removals.extend(page.iter().filter(|it| it.record.ended_at < Some(until)).map(removal));
    }
    Ok(removals)
}

/// Removes a run that has ended. Its subtasks must be gone already.
pub(super) async fn remove_run(slice: &Slice<'_>, run: &Run) -> Result<(), Halt> {
    remove_all(slice, Selection::range(run, None, SUBTASKS_AT_ONCE)).await?;
    retry_on_conflict!(async {
        let mut writes = job_removal(slice, &JobId::Run(run.id.clone())).await?;
        writes.push(Write::delete(Run::item_key(&run.id), Expect::Anything));
        slice.commit(writes).await
    })?;
    Ok(())
}

/// Removes unused configurations before `below`. Returns when to try again, if unfinished work still uses one.
pub(super) async fn expire_configurations(
    slice: &Slice<'_>,
    revisions: &Revisions,
    below: u64,
) -> Result<Option<Timestamp>, Halt> {
    let mut in_use = BTreeSet::new();
    OpenWork::each(slice.runtime, |work| _ = in_use.insert(work.config)).await?;
    let is_listed = |revision| {
        [revisions.draft, revisions.active].contains(&Some(revision)) || revisions.earlier.contains(&revision)
    };
    let goes = |part: &Stored<IgnoredAny>| {
        let revision = part.key.name.split_once('#').and_then(|(revision, _)| revision.parse::<u64>().ok());
        revision.is_some_and(|revision| revision < below && !is_listed(revision) && !in_use.contains(&revision))
    };
    let mut range = Range { limit: PARTS_PER_READ, ..whole(Revisions::item_key().collection) };
    loop {
        let page = slice.runtime.db.range::<IgnoredAny>(&range).await?;
        let removals: Vec<Write> = page.iter().filter(|part| goes(part)).map(removal).collect();
        commit_all(slice, &removals).await?;
        let Some(last) = page.get(PARTS_PER_READ - 1).filter(|last| last.key.name < format!("{below:010}")) else {
            let is_held_up = in_use.first().is_some_and(|oldest| *oldest < below);
            // The run that uses it is removed in the long round after it ends.
            return Ok(is_held_up.then(|| slice.runtime.next_long_round() + slice.runtime.periods.long_round));
        };
        if !removals.is_empty() {
            check_time(slice)?;
        }
        range.after = Some(last.key.name.clone());
    }
}
