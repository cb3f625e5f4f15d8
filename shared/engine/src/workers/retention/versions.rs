//! Removes the versions that are past `keep`, oldest first, so that those which stay have no gap.

use super::removal::{Halt, ITEMS_PER_COMMIT, check_time, commit_all, removal, remove_while, whole};
use crate::base::{Deserialize, IgnoredAny, Range, Result, Timestamp, Write};
use crate::records::{AT_ONCE, CleanUpTask, PartitionRef};
use crate::runtime::{Slice, round_up};

/// The size of the first page. Most tasks find nothing to remove, and need no more.
const FIRST_LOOK: usize = 4;

#[derive(Deserialize)]
struct Dated {
    number: u64,
    created_at: Timestamp,
}

/// Removes expired versions. Returns when the next one expires, unless that takes a new version.
pub(super) async fn expire(slice: &Slice<'_>, place: PartitionRef<'_>) -> Result<Option<Timestamp>, Halt> {
    let runtime = slice.runtime;
    // A route that has left the configuration keeps all that it has.
    let Some(keep) = runtime.active_config().await?.1.routes.get(place.route).map(|route| route.keep) else {
        return Ok(None);
    };
    let Some(ready) = runtime.partition(place).await?.version else { return Ok(None) };
    // The order matters, or a publishing read could be missed. Such a read plans this task again when it ends.
    let may_be_publishing = runtime.is_half_published(place).await?;
    let compares = may_be_publishing || runtime.needs_of_read(place).await?.version_before;
    let in_use = 1 + u64::from(compares);
    let is_surplus = |version: &Dated| version.number + keep.versions.max(in_use) <= ready;
    let expiry = |version: &Dated| version.created_at + keep.age();
    let mut range = Range { limit: FIRST_LOOK, ..whole(place.version_key(0).collection) };
    loop {
        let page = runtime.db.range::<Dated>(&range).await?;
        let is_expired = |version: &Dated| is_surplus(version) && (keep.days == 0 || expiry(version) <= runtime.now());
        let (expired, staying) = page.split_at(page.iter().take_while(|it| is_expired(&it.record)).count());
        if let Some(last) = expired.last() {
            let sweep = CleanUpTask::segments(place).due(AT_ONCE);
            slice.commit(expired.iter().map(removal).chain([sweep]).collect()).await?;
            forget_fields_before(slice, place, last.record.number + 1).await?;
        }
        if !staying.is_empty() || page.len() < range.limit {
            let next = staying.first().map(|it| &it.record).filter(|version| is_surplus(version));
            let next = next.map(|version| round_up(expiry(version), runtime.periods.short_round));
            // A read that saved between our two reads only seems to publish. It plans no task, so this one repeats.
            return Ok(next.into_iter().chain(may_be_publishing.then(|| runtime.after_grace())).min());
        }
        check_time(slice)?;
        range.limit = ITEMS_PER_COMMIT;
    }
}

/// Removes old records of declared types, but keeps the last one up to `oldest`, which still describes that version.
async fn forget_fields_before(slice: &Slice<'_>, place: PartitionRef<'_>, oldest: u64) -> Result<(), Halt> {
    let next = place.declared_key(oldest + 1);
    let latest = Range { after: Some(next.name), descending: true, limit: 2, ..whole(&next.collection) };
    let latest = slice.runtime.db.range::<IgnoredAny>(&latest).await?;
    let [needed, _] = &latest[..] else { return Ok(()) };
    remove_while::<IgnoredAny>(slice, whole(next.collection), |it| it.key.name < needed.key.name).await
}

/// Plans a `Versions` task for each partition of the routes, and removes each route from the list when it is done.
pub(super) async fn review(
    slice: &Slice<'_>,
    routes: &mut Vec<String>,
    after: &mut Option<String>,
) -> Result<(), Halt> {
    while let Some(route) = routes.last() {
        let range =
            Range { after: after.clone(), ..whole(PartitionRef { route, partition: "" }.state_key().collection) };
        let page = slice.runtime.db.range::<IgnoredAny>(&range).await?;
        let task = |partition: &str| CleanUpTask::versions(PartitionRef { route, partition }).due(AT_ONCE);
        let tasks: Vec<Write> = page.iter().map(|state| task(&state.key.name)).collect();
        commit_all(slice, &tasks).await?;
        *after = page.get(range.limit - 1).map(|last| last.key.name.clone());
        if after.is_none() {
            routes.pop();
        }
        check_time(slice)?;
    }
    Ok(())
}
