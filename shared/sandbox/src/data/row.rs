//! A stored row.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use serde_json::{Map, Value};

use super::{Entity, Scalar};

/// The key, and a number that tells rows with a repeated key apart.
pub(super) type RowId = (Arc<[Scalar]>, u64);

/// Kept as text, so that a page is served by copying; key and timestamp are at hand without parsing.
#[derive(Debug)]
pub(crate) struct Row {
    pub(super) id: RowId,
    timestamp: Scalar,
    pub json: Box<str>,
    /// Differs after each write.
    pub revision: u64,
}

impl Row {
    pub(super) fn new(entity: &Entity, value: &Value, repeat: u64, revision: u64) -> Self {
        assert!(value.is_object(), "a row is a JSON object, not {value}");
        let key = (0..entity.key_len).map(|field| entity.scalar(value, field)).collect();
        let timestamp = entity.timestamp.map_or(Scalar::Null, |(field, _)| entity.scalar(value, field));
        let json = serde_json::to_string(value).expect("JSON serializes").as_str().into();
        Self { id: (key, repeat), timestamp, json, revision }
    }

    pub(crate) fn value(&self) -> Value {
        serde_json::from_str(&self.json).expect("rows are stored as JSON")
    }

    /// An opaque token for this row's position in an order, which stays valid if the row is deleted.
    pub(crate) fn bookmark(&self, entity: &Entity, order: &[(usize, bool)]) -> String {
        let value = self.value();
        let fields = (0..entity.key_len).chain(order.iter().map(|&(field, _)| field));
        let names = fields.map(|field| &entity.fields[field].0);
        let place: Map<_, _> = names.map(|name| (name.clone(), value[name].clone())).collect();
        URL_SAFE.encode(serde_json::json!([place, self.id.1]).to_string())
    }

    pub(crate) fn from_bookmark(entity: &Entity, bookmark: &str) -> Result<Self, String> {
        let parsed = URL_SAFE.decode(bookmark).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let (place, repeat) = parsed.ok_or_else(|| format!("'{bookmark}' is not a token of this service"))?;
        Ok(Self::new(entity, &Value::Object(place), repeat, 0))
    }
}

/// Reads a row's fields, parsing it at most once.
pub(super) struct Fields<'a> {
    entity: &'a Entity,
    row: &'a Row,
    parsed: OnceCell<Value>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(entity: &'a Entity, row: &'a Row) -> Self {
        Self { entity, row, parsed: OnceCell::new() }
    }

    pub(super) fn get(&self, field: usize) -> Cow<'a, Scalar> {
        match (self.row.id.0.get(field), self.entity.timestamp) {
            (Some(key), _) => Cow::Borrowed(key),
            (None, Some((timestamp, _))) if timestamp == field => Cow::Borrowed(&self.row.timestamp),
            _ => Cow::Owned(self.entity.scalar(self.parsed.get_or_init(|| self.row.value()), field)),
        }
    }
}
