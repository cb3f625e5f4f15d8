//! The OpenAPI document, built from the table of endpoints and the schemas of their handlers' types.
//!
//! A type's doc comments become its descriptions, and its name or `#[schemars(rename)]` its schema's name.
//! Generated clients depend on those names.

use erpsync_config::Systems;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, ReplaceBoolSchemas, Transform};
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::routing::{Endpoint, InputKind, SchemaOf};
use crate::{ErrorBody, PREFIX, endpoints};

const REFUSALS: [(&str, &str); 6] = [
    ("400", "The request makes no sense as it is."),
    ("401", "There is no valid token."),
    ("403", "The token lacks the permission."),
    ("404", "Something that the request names does not exist."),
    ("500", "A fault of erpsync or its platform."),
    ("503", "The store is busy or cannot be reached. Try again."),
];

const BODY_REFUSALS: [(&str, &str); 3] = [
    ("413", "The body has more than 4 MiB."),
    ("415", "The body is not sent as `application/json`."),
    ("422", "The body has a missing, unknown or wrong field."),
];

const PATH_PARAMETERS: [(&str, &str); 4] = [
    ("connection", "A connection of the active configuration."),
    ("revision", "The number of a stored configuration."),
    ("route", "A route's name."),
    ("run", "A run's id."),
];

pub(crate) fn document(systems: Systems) -> Value {
    // An optional field may be left out of a request, but a reply always has it, if only as null.
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut requests = settings.clone().for_deserialize().into_generator();
    let mut replies = settings.for_serialize().into_generator();
    let mut paths = json!({"/openapi.json": {"get": {
        "operationId": "getDocument",
        "tags": ["Access"],
        "summary": "Get this document",
        "security": [],
        "parameters": [],
        "responses": {"200": response(json!({"type": "object", "additionalProperties": {}}), "Success.")},
    }}});
    for (tag, endpoints) in endpoints::all() {
        for it in endpoints {
            paths[it.path][it.method.as_str().to_lowercase()] = operation(&it, tag, &mut requests, &mut replies);
        }
    }
    let error = schema(SchemaGenerator::subschema_for::<ErrorBody>, &mut replies);
    let refusals = REFUSALS.iter().chain(&BODY_REFUSALS).map(|(status, why)| (*status, response(error.clone(), why)));
    // A type that goes both ways is described as a request, which is the laxer.
    let mut schemas = replies.take_definitions(false);
    schemas.extend(requests.take_definitions(false));
    schemas.values_mut().for_each(simplify_all);
    // The types of connection are no Rust enum, but whichever systems this program has.
    let types = Vec::from_iter(systems.all().map(|system| system.name()));
    schemas.insert("ConnectionType".into(), json!({"type": "string", "enum": types}));
    schemas["Connection"]["properties"]["type"] = json!({"$ref": "#/components/schemas/ConnectionType"});
    schemas.sort_keys();
    json!({
        "openapi": "3.1.0",
        "info": {"title": "erpsync", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": PREFIX}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "From `erpsync token create`."},
            },
            "responses": refusals.collect::<Value>(),
            "schemas": schemas,
        },
    })
}

fn operation(endpoint: &Endpoint, tag: &str, requests: &mut SchemaGenerator, replies: &mut SchemaGenerator) -> Value {
    let (docs, needs) = (&endpoint.docs, endpoint.permission.words());
    let mut operation = json!({
        "operationId": docs.operation_id,
        "tags": [tag],
        "summary": docs.summary,
        "description": format!("Needs {needs}. {}", docs.note).trim(),
        "x-permission": needs,
    });
    let (mut parameters, mut content) = (Vec::new(), None);
    for input in endpoint.inputs {
        match *input {
            InputKind::Context => {}
            InputKind::Path(of) => parameters.push(path_parameter(endpoint.path, schema(of, requests))),
            InputKind::Query(of) => parameters.extend(query_parameters(&schema(of, requests), docs.ignored_parameters)),
            InputKind::Json(of) => content = Some(json!({"application/json": {"schema": schema(of, requests)}})),
            InputKind::Records => {
                let record = json!({"type": "object", "additionalProperties": {}});
                let lines = json!({"type": "string", "description": "JSON lines. The content type is not looked at."});
                content = Some(json!({
                    "application/json": {"schema": {"anyOf": [record, {"type": "array", "items": record}]}},
                    "text/plain": {"schema": lines},
                }));
            }
        }
    }
    let mut responses = Map::new();
    let success = response(schema(endpoint.reply, replies), docs.reply.unwrap_or("Success."));
    responses.insert(docs.status.as_str().to_owned(), success);
    for (status, _) in REFUSALS.iter().chain(BODY_REFUSALS.iter().filter(|_| content.is_some())) {
        responses.insert((*status).to_owned(), json!({"$ref": format!("#/components/responses/{status}")}));
    }
    responses.sort_keys();
    if let Some(content) = content {
        operation["requestBody"] = described(json!({"required": true, "content": content}), docs.body);
    }
    operation["parameters"] = parameters.into();
    operation["responses"] = responses.into();
    operation
}

fn path_parameter(path: &str, schema: Value) -> Value {
    let name = path.split(['{', '}']).nth(1).unwrap_or_default();
    let description = PATH_PARAMETERS.iter().find(|(known, _)| *known == name).map(|(_, description)| *description);
    described(json!({"name": name, "in": "path", "required": true, "schema": schema}), description)
}

/// One for each field of the query's type.
fn query_parameters(query: &Value, ignored: &[&str]) -> Vec<Value> {
    let fields = query["properties"].as_object().into_iter().flatten();
    let parameter = |(name, field): (&String, &Value)| {
        let required = query["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
        // A parameter can be absent, but not null.
        let mut schema = field.pointer("/anyOf/0").unwrap_or(field).clone();
        schema.as_object_mut().map(|schema| schema.shift_remove("description"));
        let parameter = json!({"name": name, "in": "query", "required": required, "schema": schema});
        described(parameter, field["description"].as_str())
    };
    fields.filter(|(name, _)| !ignored.contains(&name.as_str())).map(parameter).collect()
}

fn response(schema: Value, description: &str) -> Value {
    json!({"description": description, "content": {"application/json": {"schema": schema}}})
}

fn described(mut object: Value, description: Option<&str>) -> Value {
    if let Some(description) = description {
        object["description"] = description.into();
    }
    object
}

fn schema(of: SchemaOf, generator: &mut SchemaGenerator) -> Value {
    let mut schema = of(generator).to_value();
    simplify_all(&mut schema);
    schema
}

fn simplify_all(schema: &mut Value) {
    let Ok(schema) = <&mut Schema>::try_from(schema) else { return };
    let mut replace_booleans = ReplaceBoolSchemas::default();
    replace_booleans.skip_additional_properties = true;
    replace_booleans.transform(schema);
    RecursiveTransform(simplify).transform(schema);
}

/// Rewrites one schema in the plain forms that client generators agree on.
fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    // These would change the types of generated fields, or make optional ones required.
    schema.retain(|keyword, value| match keyword.as_str() {
        "default" | "maximum" | "uniqueItems" => false,
        "format" => value == "date-time",
        _ => true,
    });
    // schemars writes an enum whose variants have doc comments as a `oneOf`.
    if let Some(Value::Array(variants)) = schema.shift_remove("oneOf") {
        let mut paragraphs = Vec::from_iter(schema.get("description").and_then(Value::as_str).map(str::to_owned));
        let mut words = Vec::new();
        for variant in &variants {
            words.extend(variant["enum"].as_array().into_iter().flatten().chain(variant.get("const")));
            if let (Some(word), Some(meaning)) = (variant["const"].as_str(), variant["description"].as_str()) {
                paragraphs.push(format!("`{word}`: {meaning}"));
            }
        }
        assert!(words.len() >= variants.len(), "the API has only enums of plain words");
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), json!(words));
        schema.insert("description".into(), paragraphs.join("\n\n").into());
    }
    // `"type": [T, "null"]` becomes an `anyOf`, as a nullable reference is.
    if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        let description = schema.shift_remove("description");
        schema.insert("type".into(), kind);
        let present = std::mem::take(schema);
        schema.insert("anyOf".into(), json!([present, {"type": "null"}]));
        schema.extend(description.map(|description| ("description".into(), description)));
    }
}
