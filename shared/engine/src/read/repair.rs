//! A restored store can hold a part of one commit. A read then goes back to a version that is whole, and reads afresh.

use erpsync_core::Digest;
use erpsync_core::config::Route;
use erpsync_core::store::{Expect, Range, Stored, Write};
use serde::de::IgnoredAny;

use super::checkpoint::{Checkpoint, Phase};
use super::checkpoint_key;
use crate::Engine;
use crate::error::Result;
use crate::handed::Parcel;
use crate::jobs::Slice;
use crate::partition::{Partition, Place, Version};

/// The two are written together, and only a state that is not published yet has an attempt.
fn is_torn(state: &Stored<Partition>, checkpoint: &Stored<Checkpoint>) -> bool {
    let phase = &checkpoint.record.phase;
    state.revision != checkpoint.revision
        && !matches!(phase, Phase::Cleaning { error: Some(_) })
        && phase.can_be_abandoned() != state.record.attempt.is_some()
}

impl Engine {
    /// Whether the commit that publishes a version shows in the partition's state, but not yet in the checkpoint.
    pub(crate) async fn is_half_published(&self, place: Place<'_>) -> Result<bool> {
        let Some(state) = self.db.get(&place.state_key()).await? else { return Ok(false) };
        let checkpoint = self.db.get(&checkpoint_key(&place.read_job())).await?;
        Ok(checkpoint.is_some_and(|checkpoint| is_torn(&state, &checkpoint)))
    }
}

/// The partition's state, and the checkpoint of the read with this ticket, once they fit each other and the versions.
pub(super) async fn load(
    slice: &Slice<'_>,
    place: Place<'_>,
    route: &Route,
    ticket: u64,
) -> Result<(Partition, Option<Checkpoint>)> {
    let db = &slice.engine.db;
    let stored = db.get::<Partition>(&place.state_key()).await?;
    let checkpoint = db.get::<Checkpoint>(&checkpoint_key(slice.id)).await?.filter(|it| it.record.ticket == ticket);
    let is_torn =
        stored.as_ref().zip(checkpoint.as_ref()).is_some_and(|(state, checkpoint)| is_torn(state, checkpoint));
    let number = stored.as_ref().and_then(|state| state.record.version).unwrap_or(0);
    let next = place.version_key(number + 1);
    let found = db.get_many::<IgnoredAny>(&[place.version_key(number), next.clone()]).await?;
    let (ready, has_next) = (found[0].as_ref(), found[1].is_some());
    if !is_torn && !has_next && (number == 0 || ready.is_some()) {
        return Ok((stored.map(|it| it.record).unwrap_or_default(), checkpoint.map(|it| it.record)));
    }
    tracing::warn!("the partition's records do not fit each other, as after a restore, so it is read afresh");
    // A version whose checkpoint is missing has not queued its changes. They are found again from the one before.
    let is_unqueued = is_torn && ready.zip(stored.as_ref()).is_some_and(|(it, state)| it.revision == state.revision);
    let first_dropped = stored.is_some().then(|| number + u64::from(!is_unqueued));
    let after = first_dropped.map(|number| place.version_key(number).name);
    let below = Range { collection: next.collection, after, descending: true, limit: 1, ..Range::default() };
    let kept = db.range::<Version>(&below).await?.pop().map(|stored| stored.record);
    let mut state = stored.map(|it| it.record).unwrap_or_default();
    (state.version, state.rows) = kept.map_or((None, 0), |version| (Some(version.number), version.rows));
    forget_progress(&mut state, route);
    if let Some(first) = db.range::<Parcel>(&Parcel::range(place, 0, 1)).await?.pop() {
        state.handed_taken = first.record.follows();
    }
    let dropped =
        first_dropped.into_iter().flat_map(|first| first..=number + 1).map(|number| place.version_key(number));
    let removals = dropped.chain([checkpoint_key(slice.id)]).map(|key| Write::delete(key, Expect::Anything));
    slice.commit(removals.chain([Write::put(place.state_key(), &state, Expect::Anything)]).collect()).await?;
    Ok((state, None))
}

/// Makes the next read a copy, after which every row is dispatched again and held against the links.
fn forget_progress(state: &mut Partition, route: &Route) {
    (state.source, state.bookmark, state.held, state.attempt) = (None, None, None, None);
    state.brake.sets.clear();
    // Records that are handed in cannot be read again, so what the version lacks proves no delete.
    if !route.is_handed_in() {
        state.queued_for = None;
        if let Some(dispatched) = &mut state.dispatched {
            dispatched.rules = Digest(0);
        }
    }
}
