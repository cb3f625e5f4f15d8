//! The rows that differ between two versions, down to their fields.

use std::time::Duration;

use erpsync_core::Key;
use erpsync_replica::Row;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Listing, RowChangeKind};
use crate::error::Result;
use crate::{Engine, configs};

const KEYS_AT_ONCE: usize = 500;
/// Keeps an answer within the 6 MB that a Lambda may give.
const BYTES_PER_PART: usize = 2 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DiffQuery {
    pub partition: Option<String>,
    pub from: u64,
    pub to: u64,
    pub after: Option<Key>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowDiff {
    pub key: Key,
    pub change: RowChangeKind,
    pub fields: Vec<FieldChange>,
}

/// A side on which the row lacks the field is left out, since null is a value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FieldChange {
    pub field: String,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub before: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub after: Option<Value>,
}

fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

impl Engine {
    /// In key order. A part ends with `limit` rows, or after `time`.
    pub async fn diff(&self, route: &str, query: &DiffQuery, limit: usize, time: Duration) -> Result<Listing<RowDiff>> {
        let ((_, config), deadline) = (self.active_config().await?, self.now() + time);
        let place = configs::one_place(&config, route, query.partition.as_deref())?;
        let from = self.layers_to_list(place, &mut Some(query.from), false).await?;
        let to = self.layers_to_list(place, &mut Some(query.to), false).await?;
        // Only a key that stands in a layer which the two do not share can differ.
        let shared = from.iter().zip(&to).take_while(|(from, to)| from == to).count();
        let mut candidates =
            self.replica.scan(&[&from[shared..], &to[shared..]].concat(), query.after.as_ref()).await?;
        let (mut items, mut bytes) = (Vec::new(), 0);
        loop {
            let mut keys = Vec::new();
            while keys.len() < KEYS_AT_ONCE
                && let Some(row) = candidates.next().await?
            {
                keys.push(row.key());
            }
            let (before, after) = (self.replica.find(&from, &keys).await?, self.replica.find(&to, &keys).await?);
            for ((key, before), after) in keys.iter().zip(before).zip(after) {
                if before.as_ref().map(Row::hash) == after.as_ref().map(Row::hash) {
                    continue;
                }
                bytes += before.iter().chain(&after).map(|row| row.json().len()).sum::<usize>();
                items.push(RowDiff::of(key, before.as_ref(), after.as_ref()));
                if items.len() == limit || bytes >= BYTES_PER_PART {
                    return Ok(Listing { items, next: Some(key.to_string()) });
                }
            }
            if keys.len() < KEYS_AT_ONCE || self.now() >= deadline {
                return Ok(Listing { items, next: keys.get(KEYS_AT_ONCE - 1).map(Key::to_string) });
            }
        }
    }
}

impl RowDiff {
    fn of(key: &Key, before: Option<&Row>, after: Option<&Row>) -> Self {
        let change = match (before, after) {
            (None, _) => RowChangeKind::Inserted,
            (_, None) => RowChangeKind::Deleted,
            _ => RowChangeKind::Updated,
        };
        let [before, mut after] = [before, after].map(|row| {
            row.and_then(|row| serde_json::from_slice::<Map<String, Value>>(row.json()).ok()).unwrap_or_default()
        });
        let mut fields: Vec<FieldChange> = before
            .into_iter()
            .map(|(field, before)| FieldChange { before: Some(before), after: after.shift_remove(&field), field })
            .collect();
        fields.extend(after.into_iter().map(|(field, after)| FieldChange { field, before: None, after: Some(after) }));
        fields.retain(|it| it.before != it.after);
        Self { key: key.clone(), change, fields }
    }
}
