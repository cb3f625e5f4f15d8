//! Puts entries in the delivery queue, and repairs its index.

use super::{Runtime, Slice};
use crate::base::{IgnoredAny, ItemKey, Key, Lane, Result, Timestamp, Treatment, Write};
use crate::error::was_applied;
use crate::records::{Entry, EntryChange, EntryStatus, EntryType, ExclusionBasis, Instruction, PartitionRef};

/// Makes each change's entry due now, with fresh attempts. A delivery that is under way then finds
/// its entry changed, and leaves it in the queue.
pub(crate) async fn enqueue_writes(
    runtime: &Runtime,
    place: PartitionRef<'_>,
    lane: &Lane,
    config: u64,
    changes: &[EntryChange],
) -> Result<Vec<Write>> {
    let keys: Vec<ItemKey> = changes.iter().map(|change| Entry::item_key(place, &change.key)).collect();
    let is_baseline = |change: &&EntryChange| change.instruction == Some(Instruction::Treat(Treatment::Baseline));
    let baselined: Vec<Key> = changes.iter().filter(is_baseline).map(|change| change.key.clone()).collect();
    let layers = if baselined.is_empty() { Vec::new() } else { runtime.ready_layers(place).await? };
    let mut rows = runtime.replica.find(&layers, &baselined).await?.into_iter();
    let mut writes = Vec::new();
    for (change, before) in changes.iter().zip(runtime.db.get_many::<Entry>(&keys).await?) {
        let earlier = before.as_ref().map(|stored| &stored.record);
        let outlives = |instruction: &Instruction| {
            !change.ends_baseline || *instruction != Instruction::Treat(Treatment::Baseline)
        };
        let entry = Entry {
            partition: place.partition.to_owned(),
            key: change.key.clone(),
            kind: change.kind.or(earlier.map(|earlier| earlier.kind)).unwrap_or(EntryType::Synchronize),
            label: change.label.clone().or_else(|| earlier?.label.clone()),
            instruction: change.instruction.clone().or_else(|| earlier?.instruction.clone().filter(outlives)),
            baseline_of: if is_baseline(&change) {
                rows.next().map(|row| ExclusionBasis::of_row(row.as_ref()))
            } else {
                earlier.and_then(|earlier| earlier.baseline_of)
            },
            queued_at: earlier.map_or_else(|| runtime.now(), |earlier| earlier.queued_at),
            lane: lane.clone(),
            config: earlier.map_or(config, |earlier| earlier.config.max(config)),
            due_at: Some(Timestamp::UNIX_EPOCH),
            parked: false,
            status: EntryStatus::New,
            attempts: 0,
            failures: 0,
            tried_at: None,
            unjudged_since: None,
            error: None,
            answer: None,
            conflict: Vec::new(),
            tries: earlier.map(|earlier| earlier.tries.clone()).unwrap_or_default(),
        };
        writes.extend(Entry::writes(place, &change.key, before.as_ref(), Some(&entry)));
    }
    Ok(writes)
}

/// Puts `entries` back in the index of due entries if a restore left them out. Returns how many were missing.
pub(crate) async fn repair_index(slice: &Slice<'_>, place: PartitionRef<'_>, entries: Vec<&Entry>) -> Result<u64> {
    let db = &slice.runtime.db;
    let (entries, keys): (Vec<_>, Vec<_>) =
        entries.into_iter().filter_map(|entry| Some((entry, entry.index_key(place.route)?))).unzip();
    if keys.is_empty() {
        return Ok(0);
    }
    let (found, mut fixed) = (db.get_many::<IgnoredAny>(&keys).await?, 0);
    for ((entry, index_key), _) in entries.into_iter().zip(keys).zip(found).filter(|(_, found)| found.is_none()) {
        // Most often, a pass has moved it on meanwhile.
        let stored = db.get::<Entry>(&Entry::item_key(place, &entry.key)).await?;
        if let Some(stored) = stored.filter(|it| it.record.index_key(place.route).as_ref() == Some(&index_key)) {
            let writes = Entry::writes(place, &entry.key, Some(&stored), Some(&stored.record));
            fixed += u64::from(was_applied(slice.commit(writes).await)?);
        }
    }
    Ok(fixed)
}
