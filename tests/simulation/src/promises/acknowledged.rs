//! Promise 3: an acknowledged event brings its change with no further run, and every outcome is published.

use std::collections::BTreeSet;

use erpsync_core::Key;
use erpsync_core::platform::OutcomeKind;
use erpsync_core::store::{Range, Store, Write};

use super::auditor::ALL;
use super::{Promise, record};
use crate::faults::CoveragePoint;
use crate::world::{Change, World, lock};

/// A table without rows cannot prove a delete, so its keys stay in the inbox. So do all without an event trigger.
pub(crate) async fn unsettled_event(world: &World) -> Option<String> {
    if lock(&world.event_log).events_under_way > 0 {
        return Some("an event is not acknowledged".into());
    }
    let names = async |collection: String, prefix: String| {
        let items = world.store.range(&Range { collection, prefix, limit: 1, ..Range::default() }).await;
        items.expect("memory answers").pop().map(|item| format!("{:?} is left", item.key))
    };
    // Only what was received is due since 1970.
    let mut left = names("events#erp".into(), "0".repeat(15)).await;
    let has_rows = |place| world.table(place).states().any(|(_, state)| state.json.is_some());
    for place in world.plan.places().filter(|place| world.plan.event_triggers && has_rows(*place)) {
        left = left.or(names(format!("inbox#{}", place.route), format!("{}\t", place.partition)).await);
    }
    left
}

/// A key leaves the inbox only once the version has the state that it was in when it last arrived.
pub(super) async fn after_inbox_write(world: &World, route: &str, write: &Write) {
    let Some(item) = write.value.as_deref().map(record) else {
        let owed = world.auditor.ledger().inbox.remove(&write.key);
        if let Some(change) = owed {
            check_brought(world, &change, Promise::Positions, "taken from the inbox").await;
        }
        return;
    };
    let (partition, _) = write.key.name.split_once('\t').expect("a key's name begins with its partition");
    let key = Key::new(item["key"].as_str().expect("a key is text").to_owned());
    // With an error, a read has only put it off.
    if let Some(change) =
        world.last_change(world.plan.place(route, partition), &key).filter(|_| item["error"].is_null())
    {
        world.auditor.ledger().inbox.insert(write.key.clone(), change);
    }
}

pub(crate) async fn check_events(world: &World) {
    let acknowledged = lock(&world.event_log).acknowledged.clone();
    for change in acknowledged {
        if check_brought(world, &change, Promise::Positions, "announced").await {
            world.cover(CoveragePoint::EventFollowed);
        }
    }
}

/// Returns whether the version owes this change: it is the row's last, and the source could show it.
pub(super) async fn check_brought(world: &World, change: &Change, promise: Promise, named: &str) -> bool {
    let (place, key) = (change.place, &change.key);
    let holds_deletes = world.auditor.partition(place).await.held_deletes > 0;
    let (version, table) = (world.auditor.latest(place), world.table(place));
    let state = table.history[key].last().expect("a change leaves a state");
    let unprovable = holds_deletes || table.states().all(|(_, state)| state.json.is_none());
    // An empty answer is worse than the contract allows: it makes a copy lack rows that are there.
    let hidden = table.answered_empty_at >= Some(state.since);
    let owed = state.change == change.number && !(state.may_be_held() && unprovable) && !hidden;
    if owed && state.json.as_ref() != version.get(key) {
        let how =
            format!("{place}: {key:?} was {named} as {:?}, and the version has {:?}", state.json, version.get(key));
        world.breaks(promise, how);
    }
    owed
}

pub(crate) async fn unpublished_outcome(world: &World) -> Option<String> {
    let outcomes = lock(&world.event_log).outcomes.clone();
    let details = |kind| outcomes.iter().filter(move |notice| notice.kind == kind).map(|notice| &notice.detail);
    for place in world.plan.places() {
        let own = details(OutcomeKind::VersionReady)
            .filter(|it| it["route"] == place.route && it["partition"] == place.partition);
        let told: BTreeSet<_> = own.filter_map(|detail| detail["version"].as_u64()).collect();
        if !told.iter().copied().eq(1..=world.auditor.partition(place).await.version.unwrap_or(0)) {
            return Some(format!("{place}: the versions told of are {told:?}"));
        }
    }
    let told: BTreeSet<_> = details(OutcomeKind::RunEnded).filter_map(|detail| detail["run"].as_str()).collect();
    let runs = world.auditor.engine.runs(None, None, ALL).await.expect("runs can be listed").items;
    runs.iter().find(|run| !told.contains(run.run.as_str())).map(|run| format!("the end of {} is not told", run.run))
}
