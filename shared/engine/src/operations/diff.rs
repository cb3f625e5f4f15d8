//! The rows that differ between two versions, down to their fields.

use std::time::Duration;

use erpsync_core::fields::fields_of;
use erpsync_replica::{Changed, Changes};

use super::RowChangeKind;
use crate::base::{Deserialize, JsonSchema, Key, Map, Result, Row, Serialize, Value};
use crate::dispatcher::Engine;
use crate::records::{Listing, configs};

/// Keeps an answer within the 6 MB that a Lambda may give.
const BYTES_PER_PART: usize = 2 << 20;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiffQuery {
    /// Needed unless the route has only one.
    pub partition: Option<String>,
    /// A version.
    pub from: u64,
    /// The version to compare it with.
    pub to: u64,
    /// The `next` of the previous part.
    pub after: Option<Key>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RowDiff {
    pub key: Key,
    pub change: RowChangeKind,
    pub fields: Vec<FieldChange>,
}

/// A side on which the row lacks the field is left out, since null is a value.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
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
    /// The rows that differ, in key order. A part ends after `limit` rows, or after `time`.
    #[crate::boxed]
    pub async fn diff(&self, route: &str, query: &DiffQuery, limit: usize, time: Duration) -> Result<Listing<RowDiff>> {
        let ((_, config), deadline) = (self.active_config().await?, self.now() + time);
        let place = configs::one_partition(&config, route, query.partition.as_deref())?;
        let from = self.layers_to_list(place, &mut Some(query.from), false).await?;
        let to = self.layers_to_list(place, &mut Some(query.to), false).await?;
        let mut changes = Changes::open(&self.replica, &from, &to, query.after.as_ref()).await?;
        let (mut items, mut bytes) = (Vec::<RowDiff>::new(), 0);
        loop {
            let part = changes.next_part().await?;
            for Changed { key, before, after } in part.rows {
                // They may differ only in what `source.ignore` names.
                if before.as_ref().map(Row::hash) == after.as_ref().map(Row::hash) {
                    continue;
                }
                let diff = RowDiff::of(&key, before.as_ref(), after.as_ref());
                // Many short fields take several times their room in the row.
                bytes += serde_json::to_vec(&diff).map_or(0, |json| json.len());
                if let Some(last) = items.last().filter(|_| bytes > BYTES_PER_PART) {
                    return Ok(Listing { next: Some(last.key.to_string()), items });
                }
                items.push(diff);
                if items.len() == limit {
                    return Ok(Listing { items, next: Some(key.to_string()) });
                }
            }
            if part.more_after.is_none() || self.now() >= deadline {
                return Ok(Listing { items, next: part.more_after.map(|key| key.to_string()) });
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
        let [before, mut after] = [before, after].map(|row| row.map(values_of).unwrap_or_default());
        let paired = |(field, before): (String, Value)| FieldChange {
            before: Some(before),
            after: after.shift_remove(&field),
            field,
        };
        let mut fields: Vec<FieldChange> = before.into_iter().map(paired).collect();
        fields.extend(after.into_iter().map(|(field, after)| FieldChange { field, before: None, after: Some(after) }));
        fields.retain(|it| it.before != it.after);
        Self { key: key.clone(), change, fields }
    }
}

/// A value with half a surrogate pair stays its JSON text, and so does not hide the row's other fields.
fn values_of(row: &Row) -> Map<String, Value> {
    let value = |json: &str| serde_json::from_str(json).unwrap_or_else(|_| json.into());
    fields_of(row.json()).unwrap_or_default().into_iter().map(|field| (field.name.into(), value(field.json))).collect()
}
