//! Promise 2: incremental runs alone bring every change that the source announces.

use super::{Promise, ingested};
use crate::world::World;

pub(crate) async fn check(world: &World) {
    for place in world.plan.working_places() {
        let holds_deletes = world.auditor.partition(place).await.held_deletes > 0;
        let clashing = ingested::clashing_keys(world, place).await;
        let (version, table) = (world.auditor.latest(place), world.table(place));
        for (key, state) in table.states().filter(|(key, state)| table.announces(state) && !clashing.contains(key)) {
            let (source, stored) = (state.json.as_ref(), version.get(key));
            if source != stored && !(state.may_be_held() && holds_deletes) {
                let how = format!("{place}: the source has {source:?} since {}, the version {stored:?}", state.since);
                world.breaks(Promise::Incremental, how);
            }
        }
    }
}
