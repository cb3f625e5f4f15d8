//! Promise 2, for `refresh`: a changed order brings the item with its key, however quietly that has changed.

use super::auditor::Rows;
use super::{Promise, acknowledged};
use crate::faults::CoveragePoint;
use crate::plan::PartitionRef;
use crate::world::World;

pub(super) fn after_publish(world: &World, place: PartitionRef, before: &Rows, rows: &Rows) {
    if !world.plan.refresh || place.route != "orders" {
        return;
    }
    let place = PartitionRef { route: "items", ..place };
    for key in before.keys().chain(rows.keys()).filter(|key| before.get(key) != rows.get(key)) {
        let change = world.last_change(place, key);
        world.auditor.ledger().refreshed.extend(change);
    }
}

pub(crate) async fn check(world: &World) {
    let owed = world.auditor.ledger().refreshed.clone();
    // A route that was never read is not refreshed: its first read takes everything.
    let has_version = |place| world.auditor.ledger().versions.contains_key(&place);
    for change in owed.into_iter().filter(|change| has_version(change.place)) {
        let is_silent = world.table(change.place).history[&change.key].last().is_some_and(|state| !state.moved_marker);
        if acknowledged::check_brought(world, &change, Promise::Incremental, "refreshed").await && is_silent {
            world.cover(CoveragePoint::SilentEditRefreshed);
        }
    }
}
