//! Maps a row to what the target gets.

use erpsync_core::config::Target;

use crate::base::{Digest, Error, Mapping, Removal, Result, Route, Scope, Value, Writes};

pub(crate) struct Payload {
    pub whole: Value,
    without_create_only: Option<Value>,
    /// A digest that differs whenever an update would differ.
    pub content: Digest,
    /// Whether the payload is the unmapped row, whose fields can come and go.
    pub is_row: bool,
}

impl Payload {
    pub(crate) fn for_update(&self) -> &Value {
        self.without_create_only.as_ref().unwrap_or(&self.whole)
    }

    /// The part for updates, and the whole if that has more.
    pub(crate) fn into_parts(self) -> (Value, Option<Value>) {
        match self.without_create_only {
            Some(part) => (part, Some(self.whole)),
            None => (self.whole, None),
        }
    }
}

pub(crate) struct Mapper {
    mapping: Option<Mapping>,
    create_only: Vec<String>,
    /// A digest of the other settings that shape an update, so that changing them counts as changing every payload.
    request: Digest,
}

impl Mapper {
    pub(crate) fn new(route: &Route, target: &Target) -> Result<Self> {
        let mapping = route.map.as_ref().map(Mapping::parse).transpose();
        let update = match &target.writes {
            Writes::Upsert(request) => Some(request),
            Writes::Create { update, .. } => update.as_deref(),
            Writes::Entity { .. } => None,
        };
        // Adding `set` or `remember` must resend records, since only a send stores the values that they need.
        let sets = [&target.on_delete, &target.on_unreleased].iter().any(|removal| matches!(removal, Removal::Set(_)));
        let update = update.map(|request| (&request.query, &request.body));
        let request = Digest::of_json(&(update, &target.id, sets, &target.remember, &target.store));
        Ok(Self { mapping: mapping.map_err(Error::invalid)?, create_only: target.create_only.clone(), request })
    }

    pub(super) fn payload(&self, scope: &Scope<'_>, fields: &Value) -> Result<Payload, String> {
        let whole = match &self.mapping {
            Some(mapping) => mapping.apply(scope).map_err(|error| format!("the mapping failed: {error}"))?,
            None => fields.clone(),
        };
        let mut update = whole.clone();
        if let Some(fields) = update.as_object_mut() {
            fields.retain(|name, _| !self.create_only.contains(name));
        }
        let without_create_only = (!self.create_only.is_empty()).then(|| update.clone());
        update.sort_all_objects();
        let content = Digest::of_json(&(self.request, update));
        Ok(Payload { content, whole, without_create_only, is_row: self.mapping.is_none() })
    }
}
