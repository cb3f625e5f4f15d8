//! Removes many items, a commit at a time. Each function makes some progress before it stops for lack of time.

use crate::base::{
    DeserializeOwned, Error, Expect, IgnoredAny, ItemKey, JobId, JobUpdate, Range, Result, Stored, Write, limits,
};
use crate::runtime::Slice;

/// Leaves room for the lease, and for one write of the caller's.
pub(super) const ITEMS_PER_COMMIT: usize = limits::WRITES_PER_COMMIT - 2;

pub(super) enum Halt {
    OutOfTime,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) fn check_time(slice: &Slice<'_>) -> Result<(), Halt> {
    if slice.out_of_time() { Err(Halt::OutOfTime) } else { Ok(()) }
}

pub(super) fn whole(collection: impl Into<String>) -> Range {
    Range::first(collection, ITEMS_PER_COMMIT)
}

pub(super) fn removal<T>(stored: &Stored<T>) -> Write {
    Write::delete(stored.key.clone(), Expect::Anything)
}

pub(super) async fn commit_all(slice: &Slice<'_>, writes: &[Write]) -> Result<(), Error> {
    slice.commit_in_parts(writes, ITEMS_PER_COMMIT).await
}

pub(super) async fn remove_all(slice: &Slice<'_>, range: Range) -> Result<(), Halt> {
    remove_while(slice, range, |_: &Stored<IgnoredAny>| true).await
}

/// Removes the range's items up to the first that is to stay.
pub(super) async fn remove_while<T: DeserializeOwned>(
    slice: &Slice<'_>,
    range: Range,
    goes: impl Fn(&Stored<T>) -> bool,
) -> Result<(), Halt> {
    loop {
        let page = slice.runtime.db.range::<T>(&range).await?;
        let removals: Vec<Write> = page.iter().take_while(|stored| goes(stored)).map(removal).collect();
        commit_all(slice, &removals).await?;
        if removals.len() < range.limit {
            return Ok(());
        }
        check_time(slice)?;
    }
}

/// Removes the range's items that `goes` selects. `after` is updated, so that a later call can resume.
pub(super) async fn remove_among<T: DeserializeOwned>(
    slice: &Slice<'_>,
    range: Range,
    after: &mut Option<String>,
    goes: impl Fn(&Stored<T>) -> bool,
) -> Result<(), Halt> {
    loop {
        let page = slice.runtime.db.range::<T>(&Range { after: after.clone(), ..range.clone() }).await?;
        let removals: Vec<Write> = page.iter().filter(|stored| goes(stored)).map(removal).collect();
        commit_all(slice, &removals).await?;
        *after = page.last().map(|last| last.key.name.clone()).or(after.take());
        if page.len() < range.limit {
            return Ok(());
        }
        check_time(slice)?;
    }
}

/// The writes that remove a job with its alarm and lease. Without the lease, its worker can commit nothing more.
pub(super) async fn job_removal(slice: &Slice<'_>, id: &JobId) -> Result<Vec<Write>, Error> {
    let mut writes = JobUpdate::read(&slice.runtime.db, id).await?.removal();
    let others = ["lease", "checkpoint"].map(|name| ItemKey::new(id.to_string(), name));
    writes.extend(others.map(|key| Write::delete(key, Expect::Anything)));
    Ok(writes)
}
