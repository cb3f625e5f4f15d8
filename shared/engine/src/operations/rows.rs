//! Reading a version's rows.

use erpsync_core::Key;
use erpsync_replica::Layer;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Listing;
use super::search::labeller;
use crate::error::{Error, Result};
use crate::partition::{Partition, Place, Version};
use crate::{Engine, configs};

/// Keeps an answer within the 6 MB that a Lambda may give.
const BYTES_PER_PART: usize = 4 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RowsQuery {
    /// All of them, one after the other, if there is none.
    pub partition: Option<String>,
    /// The ready one if there is none.
    pub version: Option<u64>,
    /// Only the rows whose deletes are held.
    pub held: bool,
    pub after: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct KeyedRow {
    pub key: Key,
    pub label: Option<String>,
    pub row: Map<String, Value>,
}

/// Names the version too, so that all parts of a partition come from the same one.
#[derive(Serialize, Deserialize)]
struct Cursor {
    partition: String,
    version: Option<u64>,
    after: Option<Key>,
}

impl Engine {
    /// Source rows in key order, with their values as the source wrote them.
    pub async fn rows(&self, route: &str, query: &RowsQuery) -> Result<Listing<Box<RawValue>>> {
        let (_, config) = self.active_config().await?;
        let partitions = configs::partitions(&config, route, query.partition.as_deref())?;
        if query.version.is_some() && partitions.len() > 1 {
            return Err(Error::Invalid("each partition numbers its own versions; name one with --partition".into()));
        }
        let mut cursor = match &query.after {
            Some(after) => serde_json::from_str(after)
                .map_err(|_| Error::Invalid("`after` is not one that this list gave".into()))?,
            None => Cursor { partition: partitions[0].to_owned(), version: query.version, after: None },
        };
        let partition = cursor.partition.clone();
        let layers =
            self.layers_to_list(Place { route, partition: &partition }, &mut cursor.version, query.held).await?;
        let mut scan = self.replica.scan(&layers, cursor.after.as_ref()).await?;
        let (mut items, mut bytes) = (Vec::new(), 0);
        while let Some(row) = scan.next().await? {
            if row.is_deleted() {
                continue;
            }
            items.push(serde_json::from_slice(row.json()).map_err(|_| Error::missing(format!("row `{}`", row.key())))?);
            bytes += row.json().len();
            if bytes >= BYTES_PER_PART {
                return Ok(Listing { items, next: Some(Cursor { after: Some(row.key()), ..cursor }.encode()) });
            }
        }
        let next = partitions.into_iter().find(|name| *name > partition.as_str());
        Ok(Listing {
            items,
            next: next.map(|next| Cursor { partition: next.to_owned(), version: None, after: None }.encode()),
        })
    }

    /// One partition's rows with their keys and labels, `limit` at a time. Here `after` is a key.
    pub async fn keyed_rows(&self, route: &str, query: &RowsQuery, limit: usize) -> Result<Listing<KeyedRow>> {
        let (_, config) = self.active_config().await?;
        let place = configs::one_place(&config, route, query.partition.as_deref())?;
        let (layers, label) =
            (self.layers_to_list(place, &mut query.version.clone(), query.held).await?, labeller(&config, place)?);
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
    pub(super) async fn ready_layers_of(&self, places: &[Place<'_>]) -> Result<Vec<Vec<Layer>>> {
        let states: Vec<Partition> = self.of_places(places, Place::state_key).await?;
        let keys: Vec<_> =
            places.iter().zip(&states).filter_map(|(place, state)| Some(place.version_key(state.version?))).collect();
        let mut versions = self.db.get_many::<Version>(&keys).await?.into_iter();
        let layers = places.iter().zip(states).map(|(place, state)| {
            let Some(number) = state.version else { return Ok(Vec::new()) };
            let stored = versions.next().flatten();
            Ok(stored.ok_or_else(|| Error::missing(format!("version {number} of {place}")))?.record.layers)
        });
        layers.collect()
    }

    pub(super) async fn layers_to_list(
        &self,
        place: Place<'_>,
        version: &mut Option<u64>,
        held: bool,
    ) -> Result<Vec<Layer>> {
        let state = self.partition(place).await?;
        if held {
            return Ok(state.held.into_iter().map(|held| held.rows).collect());
        }
        *version = version.or(state.version);
        match (*version, state.version) {
            (Some(asked), ready) if asked == 0 || Some(asked) > ready => {
                let has = ready.map_or("it has none yet".to_owned(), |ready| format!("the ready one is {ready}"));
                Err(Error::NotFound(format!("{place} has no version {asked}; {has}")))
            }
            (version, _) => self.layers(place, version).await,
        }
    }
}

impl Cursor {
    fn encode(&self) -> String {
        serde_json::to_string(self).expect("a cursor serializes to JSON")
    }
}
