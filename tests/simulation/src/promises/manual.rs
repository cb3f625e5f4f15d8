//! Promise 1, for manual actions: a skipped record is not sent, and a baseline covers only its own keys.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use erpsync_core::Key;
use erpsync_core::store::Write;
use erpsync_engine::{EntryFilter, EntryStatus, RunOptions};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::auditor::{ALL, parse};
use super::{Promise, record};
use crate::faults::{CoveragePoint, Fault};
use crate::plan::PartitionRef;
use crate::world::World;

/// A worker looks at the entry just before a request leaves. The store's answer is at most this old when it arrives.
const LAST_LOOK: SignedDuration = SignedDuration::from_millis(50);

#[derive(Default)]
pub(super) struct ManualActions {
    /// The versions that were ready while each record was being skipped.
    skips: BTreeMap<(PartitionRef, Key), RangeInclusive<usize>>,
    skipped_at: BTreeMap<(PartitionRef, Key), Timestamp>,
    /// What baselines were asked to cover; `None` for all keys.
    baseline_scope: BTreeSet<(PartitionRef, Option<Key>)>,
    baselined: BTreeMap<(PartitionRef, Key), BTreeSet<Option<String>>>,
}

/// A key's row in each of these versions, where 0 is the time before the first.
fn rows_in(world: &World, place: PartitionRef, key: &Key, numbers: RangeInclusive<usize>) -> BTreeSet<Option<String>> {
    let ledger = world.auditor.ledger();
    numbers.map(|number| ledger.versions.get(&place)?.get(number.checked_sub(1)?)?.get(key).cloned()).collect()
}

/// `began_at` is the version that was ready when the person asked.
pub(crate) fn after_skip(world: &World, place: PartitionRef, key: &Key, began_at: usize) {
    let versions = began_at..=world.auditor.version(place);
    let actions = &mut world.auditor.ledger().actions;
    actions.skips.insert((place, key.clone()), versions);
    actions.skipped_at.insert((place, key.clone()), world.now());
}

/// The records that a person has skipped, that the queue lists so, and whose rows are still as they were then.
pub(super) async fn skipped(world: &World, place: PartitionRef) -> BTreeSet<Key> {
    if world.auditor.ledger().actions.skips.is_empty() {
        return BTreeSet::new();
    }
    let partition = Some(place.partition.to_owned());
    let filter = EntryFilter { partition, status: Some(EntryStatus::Skip), ..EntryFilter::default() };
    let listed = world.auditor.engine.entries(place.route, &filter, None, ALL).await.expect("entries can be listed");
    let is_unchanged = |key: &Key| {
        let versions = world.auditor.ledger().actions.skips.get(&(place, key.clone())).cloned();
        let row = world.auditor.latest(place).get(key).cloned();
        versions.is_some_and(|versions| rows_in(world, place, key, versions).contains(&row))
    };
    listed
        .items
        .into_iter()
        .map(|entry| entry.key)
        .filter(is_unchanged)
        .inspect(|_| world.cover(CoveragePoint::Skipped))
        .collect()
}

/// As a write leaves. A frozen worker may send what it was about to, however late.
pub(crate) fn before_write(world: &World, place: PartitionRef, key: &Key) {
    let Some(versions) = world.auditor.ledger().actions.skips.get(&(place, key.clone())).cloned() else { return };
    let is_unchanged = rows_in(world, place, key, *versions.start()..=world.auditor.version(place)).len() == 1;
    let was_leaving = world.now() <= world.auditor.ledger().actions.skipped_at[&(place, key.clone())] + LAST_LOOK;
    if is_unchanged && !was_leaving && !world.has_injected(Fault::Freeze) {
        world.breaks(Promise::Converges, format!("{place}: {key:?} is sent, although it was skipped"));
    }
}

pub(crate) fn before_baseline(world: &World, run: &RunOptions) {
    let keys = if run.keys.is_empty() { vec![None] } else { run.keys.iter().cloned().map(Some).collect() };
    let is_named = |place: &PartitionRef| {
        (run.all || run.routes.iter().any(|route| route == place.route))
            && run.partition.as_ref().is_none_or(|partition| partition == place.partition)
    };
    for place in world.plan.places().filter(is_named) {
        world.auditor.ledger().actions.baseline_scope.extend(keys.iter().map(|key| (place, key.clone())));
    }
}

/// An entry that nobody asked to baseline gets no excuse, so the checks of the target find what it hides.
pub(super) fn after_entry_write(world: &World, route: &str, write: &Write) {
    if world.auditor.ledger().actions.baseline_scope.is_empty() {
        return;
    }
    let entry = write.value.as_deref().map(record).unwrap_or_default();
    let (Some(partition), Some(key)) = (entry["partition"].as_str(), entry["key"].as_str()) else { return };
    let (place, key) = (world.plan.place(route, partition), Key::new(key));
    let row = world.auditor.latest(place).get(&key).cloned();
    let actions = &mut world.auditor.ledger().actions;
    let was_asked = [None, Some(key.clone())].into_iter().any(|key| actions.baseline_scope.contains(&(place, key)));
    if was_asked && entry["order"]["treat"] == "baseline" {
        actions.baselined.entry((place, key)).or_default().insert(row);
    }
}

/// The rows that a baseline has taken as delivered; `None` for a delete.
pub(super) fn baselined(world: &World, place: PartitionRef, key: &Key) -> Vec<Option<Value>> {
    let ledger = world.auditor.ledger();
    ledger
        .actions
        .baselined
        .get(&(place, key.clone()))
        .into_iter()
        .flatten()
        .map(|row| row.as_deref().map(parse))
        .collect()
}

/// Whether a person has ever skipped or baselined the record.
pub(super) fn was_skipped_or_baselined(world: &World, place: PartitionRef, key: &Key) -> bool {
    let (actions, record) = (&world.auditor.ledger().actions, (place, key.clone()));
    actions.skips.contains_key(&record) || actions.baselined.contains_key(&record)
}
