//! The OpenAPI document, expanded from `operations.txt`, `parameters.txt` and `types.txt`.

mod notation;

use std::sync::LazyLock;

use axum::Json;
use serde_json::{Map, Value, json};

use self::notation::{Block, Field, blocks, described, named_schemas, requirement, schema};
use crate::{PREFIX, endpoints};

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

pub(crate) async fn document() -> Json<&'static Value> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(expand);
    Json(&*DOCUMENT)
}

fn expand() -> Value {
    let parameters: Vec<Field> = blocks(include_str!("parameters.txt")).into_iter().flat_map(|it| it.fields).collect();
    // A path that is served and not described stays empty, which a test finds.
    let mut paths: Value = endpoints::all().into_iter().map(|(path, ..)| (path, json!({}))).collect();
    let mut tag = "";
    for block in blocks(include_str!("operations.txt")) {
        match Vec::from_iter(block.head.split(' '))[..] {
            [method, path, id] => paths[path][method.to_lowercase()] = operation(&block, path, id, tag, &parameters),
            _ => tag = block.head,
        }
    }
    let refusals = REFUSALS.iter().chain(&BODY_REFUSALS).map(|(status, why)| (*status, response("Error", why)));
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
            "schemas": named_schemas(&blocks(include_str!("types.txt"))),
        },
    })
}

fn operation(block: &Block, path: &str, id: &str, tag: &str, known: &[Field]) -> Value {
    let mut operation = json!({"operationId": id, "tags": [tag], "summary": block.description});
    let in_path = path.split('/').filter(|segment| segment.starts_with('{'));
    let mut parameters: Vec<Value> = in_path.map(|name| parameter(name, "path", known)).collect();
    let (mut responses, mut refusals) = (Map::new(), Vec::new());
    for &Field { name, value, description } in &block.fields {
        match name {
            "needs" if value == "nothing" => operation["security"] = json!([]),
            "needs" => {
                operation["description"] = format!("Needs {value}. {}", description.unwrap_or_default()).trim().into();
                operation["x-permission"] = value.into();
                refusals.extend(REFUSALS);
            }
            "query" => parameters.extend(value.split(' ').map(|name| parameter(name, "query", known))),
            "body" => {
                operation["requestBody"] = described(json!({"required": true, "content": content(value)}), description);
                refusals.extend(BODY_REFUSALS);
            }
            "text body" => {
                operation["requestBody"]["content"]["text/plain"] =
                    json!({"schema": described(schema(value), description)});
            }
            status => {
                responses.insert(status.to_owned(), response(value, description.unwrap_or("Success.")));
            }
        }
    }
    for (status, _) in refusals {
        responses.insert(status.to_owned(), json!({"$ref": format!("#/components/responses/{status}")}));
    }
    responses.sort_keys();
    operation["parameters"] = parameters.into();
    operation["responses"] = responses.into();
    operation
}

fn parameter(written: &str, place: &str, known: &[Field]) -> Value {
    let (name, required) = requirement(written);
    let field = known.iter().find(|field| field.name == name);
    let schema = schema(field.map_or(name, |field| field.value));
    let parameter = json!({"name": name.trim_matches(['{', '}']), "in": place, "required": required, "schema": schema});
    described(parameter, field.and_then(|field| field.description))
}

fn response(written: &str, description: &str) -> Value {
    json!({"description": description, "content": content(written)})
}

fn content(written: &str) -> Value {
    json!({"application/json": {"schema": schema(written)}})
}
