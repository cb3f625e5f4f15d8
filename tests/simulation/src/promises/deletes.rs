//! Promise 5: no row leaves the version that the source held throughout the read.

use erpsync_engine::PartitionView;

use super::Promise;
use super::auditor::Rows;
use crate::faults::Sight;
use crate::plan::Place;
use crate::world::World;

pub(super) fn check(world: &World, place: Place, partition: &PartitionView, before: &Rows, rows: &Rows) {
    let Some(began) = partition.checked_at else { return };
    for key in before.keys().filter(|key| !rows.contains_key(key)) {
        world.see(Sight::RowDeleted);
        if !world.table(place).states_since(key, began).contains(&None) {
            world.breaks(Promise::Deletes, format!("{place}: {key:?} is deleted, but was there ever since {began}"));
        }
    }
}
