//! The partition that syncs the same records the other way.

use super::Destination;
use crate::base::{Config, Digest, Key, Result};
use crate::records::{Entry, Half, PairItems, PartitionRef};
use crate::runtime::Runtime;

/// The opposite route's partition that reads the company which `place` writes to, if that one writes back to it.
pub(crate) fn opposite<'a>(config: &'a Config, place: PartitionRef<'_>) -> Option<PartitionRef<'a>> {
    let route = config.opposite(place.route)?;
    let written = Destination::of(config, place).ok()??.lane.partition;
    let partitions = &config.connections[&config.routes[route].source.connection].partitions;
    let other = PartitionRef { route, partition: partitions.iter().find(|partition| **partition == written)? };
    (Destination::of(config, other).ok()??.lane.partition == place.partition).then_some(other)
}

/// The opposite route's entry for the record that `place`, whose set of links is `links`, knows as `key`.
pub(crate) async fn opposite_entry(
    runtime: &Runtime,
    config: &Config,
    (place, links): (PartitionRef<'_>, Digest),
    key: &Key,
) -> Result<Option<Entry>> {
    let Some(opposite) = opposite(config, place) else { return Ok(None) };
    let half = runtime.db.record::<Half>(&PairItems::new(place, links).half(key)).await?;
    let Some(other) = half.and_then(|half| half.other) else { return Ok(None) };
    Ok(runtime.db.record(&Entry::item_key(opposite, &other)).await?)
}
