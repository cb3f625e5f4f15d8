//! Builds the file's JSON Schema, which editors use, from the settings structs.
//!
//! Alternatives are written with `if` and `then`, for which editors give better messages than for `oneOf`.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::FileSettings;
use super::connection::{ConnectionSettings, connection_keys};
use super::entity_target::{BatchSettings, batch_keys};
use super::settings::KeySpec;
use super::target::{TargetSettings, target_keys};
use crate::Systems;

/// The text of the JSON Schema. `tests/contracts/test_schema.py` checks that it agrees with the reader.
pub fn schema(systems: Systems) -> String {
    let mut generator = SchemaSettings::draft07().into_generator();
    let types: Vec<_> = systems.all().map(|system| (system.name(), connection_keys(system))).collect();
    let mut connection = tagged_schema(&mut generator, &types);
    connection.insert("description".into(), "A system that erpsync reads or writes.".into());
    // These sections have the systems' keys besides their own.
    let extended = [
        (ConnectionSettings::schema_name(), connection),
        (BatchSettings::schema_name(), section_schema(&mut generator, &batch_keys(systems), &[])),
        (TargetSettings::schema_name(), section_schema(&mut generator, &target_keys(systems), &[])),
    ];
    generator.definitions_mut().extend(extended.map(|(name, schema)| (name.into(), schema.into())));
    let root = generator.into_root_schema_for::<FileSettings>();
    serde_json::to_string_pretty(&root).expect("a schema is JSON") + "\n"
}

/// An object with these keys and no others. The keywords of `more` are added to it.
pub fn section_schema(generator: &mut SchemaGenerator, keys: &[KeySpec], more: &[Schema]) -> Schema {
    let taken = keys.iter().filter(|key| key.refusal.is_none());
    let properties: Map<_, _> = taken.map(|key| (key.name.into(), key_schema(generator, key))).collect();
    let mut schema = json_schema!({"type": "object", "properties": properties, "additionalProperties": false});
    let required: Vec<_> = keys.iter().filter(|key| key.example.is_some()).map(|key| key.name).collect();
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    schema.ensure_object().extend(more.iter().filter_map(Schema::as_object).flat_map(Map::clone));
    schema
}

fn key_schema(generator: &mut SchemaGenerator, key: &KeySpec) -> Value {
    let mut schema = (key.schema)(generator);
    // What the type says of itself follows what is said of the key.
    let of_type = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let description = format!("{} {of_type}", key.description);
    schema.insert("description".into(), description.trim().into());
    schema.ensure_object().extend(key.default.clone().map(|value| ("default".into(), value)));
    schema.into()
}

/// An object whose `type` decides which keys it has. Each list of keys starts with that `type`.
pub(super) fn tagged_schema(generator: &mut SchemaGenerator, types: &[(&str, Vec<KeySpec>)]) -> Schema {
    let names: Vec<_> = types.iter().map(|(name, _)| name).collect();
    let tag = json!({"description": types[0].1[0].description.trim(), "enum": names});
    let case = |(name, keys): &(&str, Vec<KeySpec>)| {
        let mut then = section_schema(generator, keys, &[]).to_value();
        then["properties"]["type"] = true.into();
        json!({"if": {"required": ["type"], "properties": {"type": {"const": name}}}, "then": then})
    };
    let cases: Vec<_> = types.iter().map(case).collect();
    json_schema!({"type": "object", "required": ["type"], "properties": {"type": tag}, "allOf": cases})
}
