//! Maps a row to what the target gets.

use erpsync_config::{Mapping, Scope};
use erpsync_core::Digest;
use erpsync_core::config::{Route, Target, Writes};
use erpsync_replica::Row;
use serde_json::Value;

use crate::error::{Error, Result};

pub(super) struct Payload {
    pub whole: Value,
    without_create_only: Option<Value>,
    /// Differs when an update would differ.
    pub content: Digest,
}

impl Payload {
    pub(super) fn for_update(&self) -> &Value {
        self.without_create_only.as_ref().unwrap_or(&self.whole)
    }
}

pub(super) struct Mapper {
    mapping: Option<Mapping>,
    create_only: Vec<String>,
    /// What else shapes an update, so that changing it counts as changing every payload.
    request: Digest,
}

impl Mapper {
    pub(super) fn new(route: &Route, target: &Target) -> Result<Self> {
        let mapping = route.map.as_ref().map(Mapping::parse).transpose();
        let update = match &target.writes {
            Writes::Upsert(request) => Some(request),
            Writes::Create { update, .. } => update.as_deref(),
        };
        Ok(Self {
            mapping: mapping.map_err(|error| Error::Invalid(error.to_string()))?,
            create_only: target.create_only.clone(),
            request: Digest::of_json(&(update.map(|request| (&request.query, &request.body)), &target.id)),
        })
    }

    pub(super) fn payload(&self, row: &Row, partition: &str) -> Result<Payload, String> {
        let fields: Value =
            serde_json::from_slice(row.json()).map_err(|error| format!("the row is unreadable: {error}"))?;
        let whole = match &self.mapping {
            Some(mapping) => {
                let (key, partition) = (Value::from(row.key().as_str()), Value::from(partition));
                let scope = Scope::new().with_row(&fields).with("key", &key).with("partition", &partition);
                mapping.apply(&scope).map_err(|error| format!("the mapping failed: {error}"))?
            }
            None => fields,
        };
        let mut update = whole.clone();
        if let Some(fields) = update.as_object_mut() {
            fields.retain(|name, _| !self.create_only.contains(name));
        }
        let without_create_only = (!self.create_only.is_empty()).then(|| update.clone());
        update.sort_all_objects();
        Ok(Payload { content: Digest::of_json(&(self.request, update)), whole, without_create_only })
    }
}
