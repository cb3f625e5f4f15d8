//! Reading a version's rows.

use std::time::Duration;

use serde_json::value::RawValue;

use super::ExportPart;
use super::export::LongRows;
use crate::base::{Deserialize, Error, JsonSchema, Key, Layer, Map, Range, Result, Serialize, Value};
use crate::dispatcher::Engine;
use crate::records::{Listing, Partition, PartitionRef, Version, configs};
use crate::workers::planning::Extract;

/// Keeps an answer within the 6 MB that a Lambda may give.
const BYTES_PER_PART: usize = 4 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RowsQuery {
    /// Without one, every partition in turn.
    pub partition: Option<String>,
    /// Without one, the ready version.
    pub version: Option<u64>,
    /// Only the rows whose deletes are held.
    pub held: bool,
    /// The `next` of the previous part.
    pub after: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct KeyedRow {
    pub key: Key,
    pub label: Option<String>,
    pub row: Map<String, Value>,
}

impl Engine {
    /// Source rows in key order, with their values as the source wrote them.
    #[crate::boxed]
    pub async fn rows(&self, route: &str, query: &RowsQuery) -> Result<Listing<Box<RawValue>>> {
        let ExportPart { items, next, .. } = self.export_part(route, query, Duration::ZERO, LongRows::Whole).await?;
        Ok(Listing { items: items.into_iter().flat_map(|part| part.rows).map(|it| it.row).collect(), next })
    }

    /// One partition's rows with their keys and labels, `limit` at a time. Here `after` is a key.
    #[crate::boxed]
    pub async fn keyed_rows(&self, route: &str, query: &RowsQuery, limit: usize) -> Result<Listing<KeyedRow>> {
        let (_, config) = self.active_config().await?;
        let place = configs::one_partition(&config, route, query.partition.as_deref())?;
        let layers = self.layers_to_list(place, &mut query.version.clone(), query.held).await?;
        let label = Extract::label(&config.routes[route], place.partition)?;
        let mut scan = self.replica.scan(&layers, query.after.as_ref().map(Key::new).as_ref()).await?;
        let (mut items, mut bytes) = (Vec::<KeyedRow>::new(), 0);
        while let Some(row) = scan.next().await? {
            if row.is_deleted() {
                continue;
            }
            if items.len() == limit || bytes >= BYTES_PER_PART {
                return Ok(Listing { next: items.last().map(|last| last.key.to_string()), items });
            }
            bytes += row.json().len();
            let (key, label) = (row.key(), label.as_ref().and_then(|label| label.label_of(&row)));
            items.push(KeyedRow { key, label, row: serde_json::from_slice(row.json()).unwrap_or_default() });
        }
        Ok(Listing { items, next: None })
    }

    /// The layers of each place's ready version, in two reads.
    pub(super) async fn ready_layers_of(&self, places: &[PartitionRef<'_>]) -> Result<Vec<Vec<Layer>>> {
        let states: Vec<Partition> = self.per_partition(places, PartitionRef::state_key).await?;
        let keys: Vec<_> =
            places.iter().zip(&states).filter_map(|(place, state)| Some(place.version_key(state.version?))).collect();
        let mut versions = self.db.get_many::<Version>(&keys).await?.into_iter();
        let mut layers = Vec::new();
        for (place, state) in places.iter().zip(states) {
            layers.push(match state.version.and_then(|_| versions.next().flatten()) {
                Some(stored) => stored.record.layers,
                None => self.latest_layers(*place, state.version).await?,
            });
        }
        Ok(layers)
    }

    pub(super) async fn layers_to_list(
        &self,
        place: PartitionRef<'_>,
        version: &mut Option<u64>,
        held: bool,
    ) -> Result<Vec<Layer>> {
        let mut removed = None;
        loop {
            let state = self.partition(place).await?;
            if held {
                return Ok(state.held_rows());
            }
            let Some(number) = version.or(state.version) else { return Ok(Vec::new()) };
            if number == 0 || Some(number) > state.version {
                let has =
                    state.version.map_or("it has none yet".to_owned(), |ready| format!("the ready one is {ready}"));
                return Err(Error::NotFound(format!("{place} has no version {number}; {has}")));
            }
            let (key, is_ready) = (place.version_key(number), Some(number) == state.version);
            match self.db.read_until(|| self.db.get::<Version>(&key), |found| found.is_some() || !is_ready).await? {
                Some(stored) => {
                    *version = Some(number);
                    return Ok(stored.record.layers);
                }
                None if removed == state.version => return Err(Error::missing_version(place, number)),
                // It was the ready one a moment ago.
                None if is_ready => removed = state.version,
                None => {
                    let oldest = self.oldest_version(place.route, place.partition).await?.unwrap_or(number + 1);
                    return Err(Error::NotFound(format!(
                        "version {number} of {place} is no longer kept; the oldest is {oldest}, and the route's `keep` says how long they stay"
                    )));
                }
            }
        }
    }

    /// The number of the oldest version that a partition still has.
    #[crate::boxed]
    pub async fn oldest_version(&self, route: &str, partition: &str) -> Result<Option<u64>> {
        let first = Range::first(PartitionRef { route, partition }.version_key(0).collection, 1);
        Ok(self.db.range::<Version>(&first).await?.pop().map(|stored| stored.record.number))
    }
}
