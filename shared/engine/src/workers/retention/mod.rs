//! The clean-up job: it performs the tasks that are due. Whatever leaves data behind stores a task for it.

mod files;
mod history;
mod open_jobs;
mod purge;
mod removal;
mod versions;

use std::collections::BTreeSet;

use futures::future::join_all;

pub(crate) use self::open_jobs::OpenWork;
pub(crate) use self::purge::holdings;
use self::removal::{Halt, removal};
use crate::base::{
    Deserialize, Error, Expect, ItemKey, JobId, Result, Revisions, Serialize, StoreError, Stored, Timestamp, Write,
};
use crate::error::was_applied;
use crate::records::{AT_ONCE, CleanUpTask, PartitionRef, RouteRemoval, StorageFolder};
use crate::runtime::{Runtime, Slice, SliceEnd};

const TASKS_AT_ONCE: usize = 16;
const ERROR_CHARACTERS: usize = 1000;

/// The last task that failed, for as long as it waits for another try.
#[derive(Serialize, Deserialize)]
pub(crate) struct CleanUpFailure {
    #[serde(rename = "chore")]
    task: String,
    pub error: String,
    pub retry_at: Timestamp,
}

impl CleanUpFailure {
    pub(crate) fn item_key() -> ItemKey {
        ItemKey::new(JobId::CleanUp.to_string(), "trouble")
    }
}

pub(crate) async fn work(slice: &Slice<'_>) -> Result<SliceEnd> {
    let runtime = slice.runtime;
    loop {
        let mut page = runtime.db.range::<CleanUpTask>(&CleanUpTask::range(TASKS_AT_ONCE)).await?;
        let mut subjects = BTreeSet::new();
        // One at a time for each subject, so that no version goes while its files are being counted.
        page.retain(|task| CleanUpTask::due_at(task) <= runtime.now() && subjects.insert(task.record.subject()));
        if page.is_empty() {
            return Ok(SliceEnd::Done);
        }
        let revisions = runtime.configs.revisions().await?;
        let settled = join_all(page.into_iter().map(|task| settle(slice, &revisions, task))).await;
        settled.into_iter().collect::<Result<()>>()?;
        if slice.out_of_time() {
            return Ok(SliceEnd::Unfinished);
        }
    }
}

/// Performs a task, and removes or reschedules it. One that fails holds up no other.
async fn settle(slice: &Slice<'_>, revisions: &Revisions, stored: Stored<CleanUpTask>) -> Result<()> {
    let (mut task, mut writes) = (stored.record, Vec::new());
    let again_at = match perform(slice, revisions, &mut task).await {
        Ok(again_at) => {
            let trouble = slice.runtime.db.get::<CleanUpFailure>(&CleanUpFailure::item_key()).await?;
            writes.extend(trouble.filter(|it| it.record.task == task.name()).as_ref().map(removal));
            again_at
        }
        Err(Halt::OutOfTime) => Some(AT_ONCE),
        Err(Halt::Failed(error @ (Error::Rows(_) | Error::Store(StoreError::Refused(_))))) => {
            tracing::error!(%error, chore = task.name(), "clean-up failed");
            let error: String = format!("{}: {error}", task.name()).chars().take(ERROR_CHARACTERS).collect();
            if let CleanUpTask::Purge { route, .. } = &task {
                writes.extend(purge_failure(slice.runtime, route, &error).await?);
            }
            let retry_at = slice.runtime.after_grace();
            let failure = CleanUpFailure { task: task.name(), error, retry_at };
            writes.push(Write::overwrite(CleanUpFailure::item_key(), &failure));
            Some(retry_at)
        }
        Err(Halt::Failed(error)) => return Err(error),
    };
    let (next, unchanged) = (again_at.map(|at| task.due(at)), Expect::Revision(stored.revision));
    match next {
        Some(next) if next.key == stored.key => writes.push(Write { expect: unchanged, ..next }),
        next => writes.extend(next.into_iter().chain([Write::delete(stored.key, unchanged)])),
    }
    // A conflict means that the task was planned again meanwhile, and so has another turn.
    was_applied(slice.commit(writes).await).map(drop)
}

async fn perform(slice: &Slice<'_>, revisions: &Revisions, task: &mut CleanUpTask) -> Result<Option<Timestamp>, Halt> {
    let is_purged = task.route().is_some_and(|route| revisions.purging.contains(route));
    match task {
        CleanUpTask::Purge { route, progress } if is_purged => {
            purge::purge(slice, route, progress).await.map(|()| None)
        }
        CleanUpTask::Purge { .. } => Ok(None),
        _ if is_purged => Ok(None),
        CleanUpTask::Versions { route, partition } => versions::expire(slice, PartitionRef { route, partition }).await,
        CleanUpTask::Keep { routes, after, .. } => versions::review(slice, routes, after).await.map(|()| None),
        CleanUpTask::Segments { route, partition } => {
            files::sweep(slice, StorageFolder::Segments(PartitionRef { route, partition })).await
        }
        CleanUpTask::Ingested { route } => files::sweep(slice, StorageFolder::Ingested(route)).await,
        CleanUpTask::History => history::expire(slice).await.map(|()| Some(slice.runtime.next_long_round())),
        CleanUpTask::Configurations { below } => history::expire_configurations(slice, revisions, *below).await,
    }
}

async fn purge_failure(runtime: &Runtime, route: &str, error: &str) -> Result<Option<Write>> {
    let stored = runtime.db.get::<RouteRemoval>(&RouteRemoval::item_key(route)).await?;
    Ok(stored.map(|it| Write::overwrite(it.key, &RouteRemoval { error: Some(error.into()), ..it.record })))
}
