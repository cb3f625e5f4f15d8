//! Counting what waits in a route's queue.

use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::deliver::{Destination, Entry, EntryStatus};
use crate::error::Result;
use crate::partition::Place;
use crate::strays::Stray;
use crate::{Engine, configs};

/// Counting reads the entries, so it stops here.
pub(super) const MOST_COUNTED: usize = 1000;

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

impl Engine {
    pub(crate) async fn queue_depth(&self, route: &str, partition: Option<&str>) -> Result<QueueDepth> {
        let entries = self.db.range::<Entry>(&Entry::range(route, partition, None, MOST_COUNTED + 1)).await?;
        let strays = self.db.range::<IgnoredAny>(&Stray::range(route, partition, None, MOST_COUNTED + 1)).await?.len();
        let (parked, more) = (strays.min(MOST_COUNTED) as u64, entries.len().max(strays) > MOST_COUNTED);
        let mut depth = QueueDepth { undelivered: parked, failing: parked, parked, undispatched: parked, more };
        for entry in entries.iter().take(MOST_COUNTED) {
            depth.undelivered += u64::from(entry.record.status != EntryStatus::Successful);
            depth.failing += u64::from(entry.record.error.is_some());
            depth.parked += u64::from(entry.record.parked);
        }
        if entries.len() > MOST_COUNTED && partition.is_none() {
            depth.parked = depth.parked.max(parked + self.parked_by_index(route).await?);
            depth.failing = depth.failing.max(depth.parked);
        }
        Ok(depth)
    }

    async fn parked_by_index(&self, route: &str) -> Result<u64> {
        let (_, config) = self.active_config().await?;
        let partitions = configs::partitions(&config, route, None).unwrap_or_default().into_iter().take(LANES_COUNTED);
        let targets = partitions.filter_map(|partition| Destination::of(&config, Place { route, partition }).ok()?);
        let mut ranges = vec![Entry::parked(route, MOST_COUNTED)];
        ranges.extend(targets.flat_map(|to| Entry::parked_in(route, &to.lane, MOST_COUNTED)));
        ranges.sort_by(|a, b| (&a.collection, &a.prefix).cmp(&(&b.collection, &b.prefix)));
        ranges.dedup_by(|a, b| a.collection == b.collection && a.prefix == b.prefix);
        let found = try_join_all(ranges.iter().map(|range| self.db.range::<IgnoredAny>(range))).await?;
        Ok(found.iter().map(|items| items.len() as u64).sum())
    }
}
