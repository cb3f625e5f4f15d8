//! Promise 1: the version equals the source, and the target the mapped version, but for what is listed.

use std::collections::BTreeSet;
use std::sync::Arc;

use erpsync_core::Key;
use erpsync_engine::RowsQuery;

use super::{Promise, ingested, targets};
use crate::faults::CoveragePoint;
use crate::plan::{Feed, PartitionRef};
use crate::world::World;

pub(crate) async fn check_versions(world: &World) {
    for place in world.plan.working_places() {
        check_version(world, place, Promise::Converges).await;
    }
}

pub(crate) async fn check_version(world: &World, place: PartitionRef, promise: Promise) {
    let held = match world.auditor.rows(place, RowsQuery { held: true, ..RowsQuery::default() }).await {
        Ok(held) => held,
        // Until a record is pushed, there is no version.
        Err(_) if world.plan.feed(place) == Feed::Pushed && world.table(place).history.is_empty() => return,
        Err(why) => return world.breaks(promise, format!("{place}: held deletes are unreadable: {why}")),
    };
    let clashing = ingested::clashing_keys(world, place).await;
    let (version, table) = (world.auditor.latest(place), world.table(place));
    for key in table.history.keys().filter(|key| !clashing.contains(key)) {
        let (source, stored) = (table.row(key), version.get(key));
        if source != stored && !(source.is_none() && held.contains_key(key)) {
            world.breaks(promise, format!("{place}: the source has {source:?}, the version {stored:?}"));
        }
    }
}

/// The rows that wait for approval, in a plan whose editions can remove records.
pub(super) async fn held_by_edit(world: &World, place: PartitionRef) -> BTreeSet<Key> {
    let is_edited = world.plan.route(place).target.is_some_and(|target| target.edits_released || target.edits_id)
        || world.plan.dispatch.is_some_and(|dispatch| dispatch.from == place.route);
    if !is_edited || world.auditor.partition(place).await.held_deletes == 0 {
        return BTreeSet::new();
    }
    let held = world.auditor.rows(place, RowsQuery { held: true, ..RowsQuery::default() }).await;
    let held = held.expect("held rows can be listed");
    if held.keys().any(|key| world.table(place).row(key).is_some()) {
        world.cover(CoveragePoint::EditHeld);
    }
    held.into_keys().collect()
}

pub(crate) async fn holding_place(world: &World) -> Option<PartitionRef> {
    for place in world.plan.places().filter(|place| world.plan.failing != Some(place.partition)) {
        if world.auditor.partition(place).await.held_deletes > 0 {
            return Some(place);
        }
    }
    None
}

/// Without an `edition`, any mapping will do: only a full run lifts records onto the latest.
pub(crate) async fn check_targets(world: &World, promise: Promise, edition: Option<u32>) {
    super::dependents::check(world, promise).await;
    for places in world.plan.sharing_places() {
        let versions = Vec::from_iter(places.iter().map(|place| world.auditor.latest(*place)));
        let sides = Vec::from_iter(places.iter().copied().zip(versions.iter().map(Arc::as_ref)));
        if let Some(flaw) = targets::wrong_record(world, &sides, edition, |entry| entry.error.is_some()).await {
            world.breaks(promise, format!("{}, edition {edition:?}: the queue lists no error, but {flaw}", places[0]));
        }
    }
}
