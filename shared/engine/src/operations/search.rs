//! Finds records by key or label, a short while at a time: first the key in every partition, and then the labels.

use std::time::Duration;

use futures::future::try_join_all;

use super::foreign_after;
use crate::base::{Config, Deserialize, IgnoredAny, JsonSchema, Key, Layer, Result, Serialize, Timestamp};
use crate::dispatcher::Engine;
use crate::records::{Entry, Listing, PartitionRef, configs};
use crate::workers::planning::Extract;

const PARTITIONS_AT_ONCE: usize = 32;
const MOST_FOUND: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// A whole key, or a part of a label or key in any letter case.
    pub text: String,
    /// Only this route.
    pub route: Option<String>,
    /// Only this partition.
    pub partition: Option<String>,
    /// The `next` of the previous part.
    pub after: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FoundRecord {
    pub route: String,
    pub partition: String,
    pub key: Key,
    pub label: Option<String>,
}

/// Where the search resumes.
#[derive(Default, Serialize, Deserialize)]
struct SearchCursor {
    among_labels: bool,
    route: String,
    partition: String,
    after: Option<Key>,
}

impl SearchCursor {
    fn at(among_labels: bool, place: PartitionRef<'_>, after: Option<Key>) -> Option<String> {
        let cursor = Self { among_labels, route: place.route.to_owned(), partition: place.partition.to_owned(), after };
        Some(serde_json::to_string(&cursor).expect("a cursor serializes to JSON"))
    }

    fn is_at(&self, place: &PartitionRef<'_>) -> bool {
        (place.route, place.partition) == (&*self.route, &*self.partition)
    }

    fn rest<'p, 'a>(&self, places: &'p [PartitionRef<'a>]) -> &'p [PartitionRef<'a>] {
        &places[places.partition_point(|place| (place.route, place.partition) < (&*self.route, &*self.partition))..]
    }
}

fn searched_partitions<'a>(config: &'a Config, search: &'a Search) -> Result<Vec<PartitionRef<'a>>> {
    if let Some(route) = &search.route {
        configs::partitions(config, route, search.partition.as_deref())?;
    }
    let routes = config.routes.keys().filter(|name| search.route.as_ref().is_none_or(|only| only == *name));
    let places = routes.flat_map(|route| {
        let partitions = configs::partitions(config, route, search.partition.as_deref()).unwrap_or_default();
        partitions.into_iter().map(move |partition| PartitionRef { route, partition })
    });
    Ok(places.collect())
}

impl Engine {
    /// Searches the ready versions, and for a whole key the queue's entries too. A part ends after `time`.
    #[crate::boxed]
    pub async fn search(&self, search: &Search, time: Duration) -> Result<Listing<FoundRecord>> {
        let ((_, config), deadline) = (self.active_config().await?, self.now() + time);
        let (places, key) = (searched_partitions(&config, search)?, Key::new(search.text.trim()));
        super::queue::check_key(&key)?;
        let cursor = search.after.as_deref().map(serde_json::from_str).transpose();
        let mut cursor: SearchCursor = cursor.map_err(|_| foreign_after())?.unwrap_or_default();
        let mut items = Vec::new();
        if !cursor.among_labels {
            for (index, group) in cursor.rest(&places).chunks(PARTITIONS_AT_ONCE).enumerate() {
                if index > 0 && (items.len() >= MOST_FOUND || self.now() >= deadline) {
                    return Ok(Listing { items, next: SearchCursor::at(false, group[0], None) });
                }
                items.extend(self.with_key(&config, group, &key).await?);
            }
            cursor = SearchCursor::default();
        }
        for (index, group) in cursor.rest(&places).chunks(PARTITIONS_AT_ONCE).enumerate() {
            if index > 0 && self.now() >= deadline {
                return Ok(Listing { items, next: SearchCursor::at(true, group[0], None) });
            }
            for (place, layers) in group.iter().zip(self.ready_layers_of(group).await?) {
                let rows = (*place, &layers[..], cursor.after.clone().filter(|_| cursor.is_at(place)));
                if let Some(last) = self.with_label(&config, rows, &key, deadline, &mut items).await? {
                    return Ok(Listing { items, next: SearchCursor::at(true, *place, Some(last)) });
                }
            }
        }
        Ok(Listing { items, next: None })
    }

    async fn with_key(&self, config: &Config, places: &[PartitionRef<'_>], key: &Key) -> Result<Vec<FoundRecord>> {
        let keys: Vec<_> = places.iter().map(|place| Entry::item_key(*place, key)).collect();
        let entries = self.db.get_many::<IgnoredAny>(&keys).await?;
        let layers = self.ready_layers_of(places).await?;
        let rows = try_join_all(layers.iter().map(|layers| self.row(layers, key))).await?;
        let mut found = Vec::new();
        for ((place, row), entry) in places.iter().zip(rows).zip(entries) {
            if row.is_some() || entry.is_some() {
                let label = Extract::label(&config.routes[place.route], place.partition)?;
                let label = label.zip(row).and_then(|(label, row)| label.label_of(&row));
                found.push(FoundRecord::new(*place, key.clone(), label));
            }
        }
        Ok(found)
    }

    /// Returns the last key that it looked at, if it stopped early.
    async fn with_label(
        &self,
        config: &Config,
        (place, layers, after): (PartitionRef<'_>, &[Layer], Option<Key>),
        text: &Key,
        deadline: Timestamp,
        items: &mut Vec<FoundRecord>,
    ) -> Result<Option<Key>> {
        let label = Extract::label(&config.routes[place.route], place.partition)?;
        let wanted = text.as_str().to_lowercase();
        let mut scan = self.replica.scan(layers, after.as_ref()).await?;
        while let Some(row) = scan.next().await? {
            let key = row.key();
            if !row.is_deleted() && key != *text {
                let label = label.as_ref().and_then(|label| label.label_of(&row));
                if label.as_deref().into_iter().chain([key.as_str()]).any(|own| own.to_lowercase().contains(&wanted)) {
                    items.push(FoundRecord::new(place, key.clone(), label));
                }
            }
            if items.len() >= MOST_FOUND || self.now() >= deadline {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }
}

impl FoundRecord {
    fn new(place: PartitionRef<'_>, key: Key, label: Option<String>) -> Self {
        Self { route: place.route.to_owned(), partition: place.partition.to_owned(), key, label }
    }
}
