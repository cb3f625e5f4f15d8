//! Counts what waits in a route's queue, for `status` and for a run's totals.

use futures::future::try_join_all;

use crate::base::{Deserialize, IgnoredAny, JsonSchema, Result, Serialize};
use crate::records::{DeadLetter, Entry, EntryStatus, PartitionRef, configs};
use crate::runtime::Runtime;
use crate::workers::target::Destination;

/// Counting reads the entries, so it stops at this many.
pub(crate) const MOST_COUNTED: usize = 1000;
/// In a longer queue, unknown outcomes are counted in the lanes of this many partitions, at two reads for each.
const LANES_COUNTED: usize = 20;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct QueueDepth {
    pub undelivered: u64,
    /// The undelivered entries that have an error, or wait for another record.
    pub failing: u64,
    pub parked: u64,
    /// The parked entries that matched no dispatch rule, or that are not valid rows.
    pub undispatched: u64,
    /// Whether there are more than were counted.
    pub more: bool,
}

pub(crate) async fn queue_depth(runtime: &Runtime, route: &str, partition: Option<&str>) -> Result<QueueDepth> {
    let entries = runtime.db.range::<Entry>(&Entry::range(route, partition, None, MOST_COUNTED + 1)).await?;
    let dead_letters =
        runtime.db.range::<IgnoredAny>(&DeadLetter::range(route, partition, None, MOST_COUNTED + 1)).await?.len();
    let (parked, more) = (dead_letters.min(MOST_COUNTED) as u64, entries.len().max(dead_letters) > MOST_COUNTED);
    let mut depth = QueueDepth { undelivered: parked, failing: parked, parked, undispatched: parked, more };
    for entry in entries.iter().take(MOST_COUNTED) {
        depth.undelivered += u64::from(entry.record.status != EntryStatus::Successful);
        depth.failing += u64::from(entry.record.error.is_some());
        depth.parked += u64::from(entry.record.parked);
    }
    if entries.len() > MOST_COUNTED && partition.is_none() {
        depth.parked = depth.parked.max(parked + parked_by_index(runtime, route).await?);
        depth.failing = depth.failing.max(depth.parked);
    }
    Ok(depth)
}

async fn parked_by_index(runtime: &Runtime, route: &str) -> Result<u64> {
    let (_, config) = runtime.active_config().await?;
    let partitions = configs::partitions(&config, route, None).unwrap_or_default().into_iter().take(LANES_COUNTED);
    let targets =
        partitions.filter_map(|partition| Destination::of(&config, PartitionRef { route, partition }).ok()?);
    let mut ranges = vec![Entry::parked(route, MOST_COUNTED)];
    ranges.extend(targets.flat_map(|to| Entry::parked_in(route, &to.lane, MOST_COUNTED)));
    ranges.sort_by(|a, b| (&a.collection, &a.prefix).cmp(&(&b.collection, &b.prefix)));
    ranges.dedup_by(|a, b| a.collection == b.collection && a.prefix == b.prefix);
    let found = try_join_all(ranges.iter().map(|range| runtime.db.range::<IgnoredAny>(range))).await?;
    Ok(found.iter().map(|items| items.len() as u64).sum())
}
