//! Promise 2: incremental runs alone bring every change that the source announces.

use super::Promise;
use crate::world::World;

pub(crate) async fn check(world: &World) {
    for place in world.plan.working_places() {
        let holds_deletes = world.auditor.partition(place).await.held_deletes > 0;
        let (version, table) = (world.auditor.latest(place), world.table(place));
        for (key, state) in table.states().filter(|(_, state)| table.announces(state)) {
            let (source, stored) = (state.json.as_ref(), version.get(key));
            if source != stored && !(source.is_none() && holds_deletes) {
                let how = format!("{place}: the source has {source:?} since {}, the version {stored:?}", state.since);
                world.breaks(Promise::Incremental, how);
            }
        }
    }
}
