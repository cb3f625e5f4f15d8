//! Promises 2 and 3: whenever a position is stored, each announced change is in the version or still ahead of it.

use erpsync_engine::PartitionView;
use serde_json::Value;

use super::Promise;
use super::auditor::Rows;
use crate::plan::PartitionRef;
use crate::world::World;

pub(super) fn check(
    world: &World,
    place: PartitionRef,
    partition: &PartitionView,
    before: Option<&Value>,
    rows: &Rows,
) {
    let Some(position) = &partition.position else { return };
    let table = world.table(place);
    for (key, state) in table.states().filter(|(_, state)| table.announces(state)) {
        let (source, stored) = (state.json.as_ref(), rows.get(key));
        let held = state.may_be_held() && partition.held_deletes > 0;
        if source != stored && !held && !table.lists(state, position) {
            let how = format!("{position} is past {source:?} of {}, and the version has {stored:?}", state.since);
            // A read that was given the change has lost it. Otherwise a position lay too far ahead.
            let was_given =
                Some(state.since) < partition.checked_at && before.is_none_or(|before| table.lists(state, before));
            let promise = if was_given { Promise::Positions } else { Promise::Incremental };
            world.breaks(promise, format!("{place}: {how}"));
        }
    }
}
