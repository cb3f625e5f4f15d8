//! The clean-up job: works off the chores that are due. Whatever leaves something behind plans a chore for it.

mod chore;
mod files;
mod history;
mod open_jobs;
mod purge;
mod removal;
mod versions;

use std::collections::BTreeSet;
use std::time::Duration;

use erpsync_core::configs::Revisions;
use erpsync_core::job::{JobId, JobUpdate, Request};
use erpsync_core::store::{Expect, ItemKey, StoreError, Stored, Write};
use futures::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::chore::Chore;
pub(crate) use self::files::Folder;
pub(crate) use self::open_jobs::OpenWork;
pub(crate) use self::purge::Removed;
use self::removal::Halt;
use crate::Engine;
use crate::error::{Error, Result};
use crate::jobs::{Outcome, Slice};
use crate::partition::Place;

const CHORES_AT_ONCE: usize = 16;
const ERROR_CHARACTERS: usize = 1000;

/// When a chore is due that has no reason to wait, whatever the worker's clock says.
pub(crate) const AT_ONCE: Timestamp = Timestamp::UNIX_EPOCH;

/// A collection that another crate keeps in the engine's store, and whose old items clean-up removes.
/// Each item's name begins with a [`sortable_time`](erpsync_core::job::sortable_time).
#[derive(Clone, Copy, Debug)]
pub struct ExpiringCollection {
    pub name: &'static str,
    /// How long an item stays after the time in its name.
    pub keep: Duration,
}

/// How long things stay. Only a simulation has reason to change them.
#[derive(Clone, Copy, Debug)]
pub struct Periods {
    /// How long a file stays once nothing refers to it. It must outlast every request and every slice.
    pub grace: Duration,
    /// Chores are due at multiples of these, so that many changes share one.
    pub short_round: Duration,
    pub long_round: Duration,
    pub runs: Duration,
}

impl Default for Periods {
    fn default() -> Self {
        let (hour, day) = (Duration::from_hours(1), Duration::from_hours(24));
        Self { grace: hour, short_round: hour, long_round: day, runs: 30 * day }
    }
}

fn round_up(at: Timestamp, round: Duration) -> Timestamp {
    let round = round.as_secs().max(1).cast_signed();
    Timestamp::from_second((at.as_second() / round + 1) * round).unwrap_or(at)
}

impl Engine {
    /// By then, whoever is at work now has ended.
    pub(crate) fn after_grace(&self) -> Timestamp {
        round_up(self.now() + self.periods.grace, self.periods.short_round)
    }

    fn next_long_round(&self) -> Timestamp {
        round_up(self.now() + self.periods.grace, self.periods.long_round)
    }

    pub(crate) async fn next_chore_at(&self) -> Result<Option<Timestamp>> {
        Ok(self.db.range::<Chore>(&Chore::range(1)).await?.first().map(Chore::due_at))
    }

    /// Costs one read while nothing is due. A job that is open already is left to the sweep.
    pub(crate) async fn start_due_clean_up(&self) -> Result<()> {
        if self.next_chore_at().await?.is_some_and(|at| at <= self.now()) {
            let job = JobUpdate::read(&self.db, &JobId::CleanUp).await?.job;
            if !job.is_open() || job.is_overlooked(self.now()) {
                self.ask(&JobId::CleanUp, Request::Wake).await?;
            }
        }
        Ok(())
    }
}

/// The last chore that failed, for as long as it waits for another try.
#[derive(Serialize, Deserialize)]
pub(crate) struct Trouble {
    chore: String,
    pub error: String,
    pub retry_at: Timestamp,
}

impl Trouble {
    pub(crate) fn item_key() -> ItemKey {
        ItemKey::new(JobId::CleanUp.to_string(), "trouble")
    }
}

pub(crate) async fn work(slice: &Slice<'_>) -> Result<Outcome> {
    let engine = slice.engine;
    loop {
        let (mut page, mut subjects) =
            (engine.db.range::<Chore>(&Chore::range(CHORES_AT_ONCE)).await?, BTreeSet::new());
        // One at a time for each subject, so that no version goes while its files are being counted.
        page.retain(|chore| Chore::due_at(chore) <= engine.now() && subjects.insert(chore.record.subject()));
        if page.is_empty() {
            return Ok(Outcome::Done);
        }
        let revisions = engine.configs.revisions().await?;
        join_all(page.into_iter().map(|chore| settle(slice, &revisions, chore)))
            .await
            .into_iter()
            .collect::<Result<()>>()?;
        if slice.out_of_time() {
            return Ok(Outcome::Unfinished);
        }
    }
}

/// Does a chore, and removes it or moves it on. One that fails holds up no other.
async fn settle(slice: &Slice<'_>, revisions: &Revisions, stored: Stored<Chore>) -> Result<()> {
    let (mut chore, mut writes) = (stored.record, Vec::new());
    let again_at = match perform(slice, revisions, &mut chore).await {
        Ok(again_at) => {
            let trouble = slice.engine.db.get::<Trouble>(&Trouble::item_key()).await?;
            writes.extend(trouble.filter(|it| it.record.chore == chore.name()).as_ref().map(removal::removal));
            again_at
        }
        Err(Halt::OutOfTime) => Some(AT_ONCE),
        Err(Halt::Failed(error @ (Error::Rows(_) | Error::Store(StoreError::Refused(_))))) => {
            tracing::error!(%error, chore = chore.name(), "clean-up failed");
            let error: String = format!("{}: {error}", chore.name()).chars().take(ERROR_CHARACTERS).collect();
            if let Chore::Purge { route, .. } = &chore {
                writes.extend(Removed::failure(slice.engine, route, &error).await?);
            }
            let retry_at = slice.engine.after_grace();
            writes.push(Write::put(
                Trouble::item_key(),
                &Trouble { chore: chore.name(), error, retry_at },
                Expect::Anything,
            ));
            Some(retry_at)
        }
        Err(Halt::Failed(error)) => return Err(error),
    };
    let (next, unchanged) = (again_at.map(|at| chore.due(at)), Expect::Revision(stored.revision));
    match next {
        Some(next) if next.key == stored.key => writes.push(Write { expect: unchanged, ..next }),
        next => writes.extend(next.into_iter().chain([Write::delete(stored.key, unchanged)])),
    }
    match slice.commit(writes).await {
        // It was planned again meanwhile, and so has another turn.
        Err(error) if error.is_conflict() => Ok(()),
        other => other,
    }
}

/// Gives when the chore is due again, if it is.
async fn perform(slice: &Slice<'_>, revisions: &Revisions, chore: &mut Chore) -> Result<Option<Timestamp>, Halt> {
    let is_purged = chore.route().is_some_and(|route| revisions.purging.contains(route));
    match chore {
        Chore::Purge { route, progress } if is_purged => purge::purge(slice, route, progress).await.map(|()| None),
        Chore::Purge { .. } => Ok(None),
        _ if is_purged => Ok(None),
        Chore::Versions { route, partition } => versions::expire(slice, Place { route, partition }).await,
        Chore::Keep { routes, after, .. } => versions::review(slice, routes, after).await.map(|()| None),
        Chore::Segments { route, partition } => files::sweep(slice, Folder::Segments(Place { route, partition })).await,
        Chore::Handed { route } => files::sweep(slice, Folder::Handed(route)).await,
        Chore::History => history::expire(slice).await.map(|()| Some(slice.engine.next_long_round())),
        Chore::Configurations { below } => history::expire_configurations(slice, revisions, *below).await,
    }
}
