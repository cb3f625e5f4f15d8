//! What a route's rows look like in its table.

use std::borrow::Cow;

use jiff::tz::TimeZone;

use crate::base::{Config, Error, FieldTypes, Mapping, Result, Route, Row, Scope, Template, Value};
use crate::records::PartitionRef;

pub(crate) struct TableMapper {
    mapping: Option<Mapping>,
    partition: Value,
    pub types: FieldTypes,
    pub zone: TimeZone,
}

impl TableMapper {
    pub(crate) fn new(config: &Config, place: PartitionRef<'_>, declared: FieldTypes) -> Result<Self> {
        let route = &config.routes[place.route];
        let (mapping, source) = (route.map.as_ref().map(Mapping::parse), &config.connections[&route.source.connection]);
        Ok(Self {
            mapping: mapping.transpose().map_err(Error::invalid)?,
            partition: place.partition.into(),
            types: mapped_types(route, declared),
            zone: if source.timezone.is_some() { source.zone() } else { TimeZone::UTC },
        })
    }

    pub(crate) fn json<'r>(&self, row: &'r Row) -> Result<Cow<'r, [u8]>, String> {
        let Some(mapping) = &self.mapping else { return Ok(row.json().into()) };
        let key = row.key();
        let fields = serde_json::from_slice(row.json()).map_err(|error| format!("`{key}` is unreadable: {error}"))?;
        let text = Value::from(key.as_str());
        let scope = Scope::new().with_row(&fields).with("key", &text).with("partition", &self.partition);
        let mapped = mapping.apply(&scope).map_err(|error| format!("the mapping of `{key}` failed: {error}"))?;
        Ok(mapped.to_string().into_bytes().into())
    }
}

/// A field that `map` only copies keeps its type.
fn mapped_types(route: &Route, declared: FieldTypes) -> FieldTypes {
    let Some(map) = route.map.as_ref().and_then(Value::as_object) else { return declared };
    let typed = map.iter().filter_map(|(name, written)| {
        let template = Template::parse(written.as_str()?).ok()?;
        let (_, kind) = declared.iter().find(|(field, _)| Some(field.as_str()) == template.plain_field())?;
        Some((name.clone(), *kind))
    });
    typed.collect()
}
