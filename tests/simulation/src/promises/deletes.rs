//! Promise 5: no row leaves the version that the source held throughout the read, and too many wait for a person.

use erpsync_engine::PartitionView;

use super::Promise;
use super::auditor::Rows;
use crate::faults::CoveragePoint;
use crate::plan::{ChangeMarker, PartitionRef};
use crate::world::World;

/// The default of `max_deletes`, and the number that passes whatever its share.
const MAX_PERCENT: usize = 20;
const ALWAYS_ALLOWED: usize = 10;

pub(crate) fn allow(world: &World) {
    world.auditor.ledger().deletes_allowed = true;
}

pub(super) fn check(world: &World, place: PartitionRef, partition: &PartitionView, before: &Rows, rows: &Rows) {
    let Some(began) = partition.checked_at else { return };
    let deleted: Vec<_> = before.keys().filter(|key| !rows.contains_key(key)).collect();
    for key in &deleted {
        world.cover(CoveragePoint::RowDeleted);
        if !world.table(place).states_since(key, began).contains(&None) {
            world.breaks(Promise::Deletes, format!("{place}: {key:?} is deleted, but was there ever since {began}"));
        }
    }
    // Deletes that the source states pass the guard.
    let is_guarded = world.plan.route(place).markers != ChangeMarker::Token && !world.auditor.ledger().deletes_allowed;
    let (deleted, of) = (deleted.len(), before.len());
    if is_guarded && deleted > ALWAYS_ALLOWED && deleted * 100 > of * MAX_PERCENT {
        world.breaks(Promise::Deletes, format!("{place}: {deleted} of {of} rows are deleted, and nobody allowed it"));
    }
}
