//! The notation of `operations.txt` and `types.txt`, and the JSON Schema that it stands for.
//!
//! A line at the margin begins a block, and the indented `name: value` lines are its fields. ` # ` begins a description.
//!
//! | Written | Means |
//! |---|---|
//! | `text`, `time`, `flag`, `count`, `integer`, `json`, `null` | A plain value; `json` is any |
//! | `Name` | The block of that name in `types.txt` |
//! | `[T]`, `{T}`, `Part<T>` | A list, an object with any names, and a part of a long list |
//! | `T?`, `T or U` | It may be null; it is either |
//! | `name?: T` | The field may be left out |
//! | `...: Name` | All fields of that block |
//! | `Name = a b c` | One of these words |
//! | `Name (closed)` | Other fields are refused |
//!
//! Whatever is misspelt becomes a reference to nothing, which a test finds.

use serde_json::{Map, Value, json};

pub(super) struct Block {
    pub head: &'static str,
    pub description: Option<&'static str>,
    pub fields: Vec<Field>,
}

pub(super) struct Field {
    pub name: &'static str,
    pub value: &'static str,
    pub description: Option<&'static str>,
}

pub(super) fn blocks(text: &'static str) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (written, description) = line.split_once(" # ").map_or((line, None), |(left, right)| (left, Some(right)));
        match (blocks.last_mut(), written.trim().split_once(": ")) {
            (Some(block), Some((name, value))) if line.starts_with(' ') => {
                block.fields.push(Field { name, value, description });
            }
            _ => blocks.push(Block { head: written.trim(), description, fields: Vec::new() }),
        }
    }
    blocks
}

/// The name without its `?`, and whether it is required.
pub(super) fn requirement(name: &str) -> (&str, bool) {
    name.strip_suffix('?').map_or((name, true), |name| (name, false))
}

pub(super) fn described(mut object: Value, description: Option<&str>) -> Value {
    if let Some(description) = description {
        object["description"] = description.into();
    }
    object
}

pub(super) fn schema(written: &str) -> Value {
    let between = |open, close| written.strip_prefix(open)?.strip_suffix(close);
    if let Some((one, other)) = written.split_once(" or ") {
        json!({"anyOf": [schema(one), schema(other)]})
    } else if let Some(inner) = written.strip_suffix('?') {
        json!({"anyOf": [schema(inner), schema("null")]})
    } else if let Some(item) = between("[", ']') {
        json!({"type": "array", "items": schema(item)})
    } else if let Some(member) = between("{", '}') {
        json!({"type": "object", "additionalProperties": schema(member)})
    } else if let Some(item) = between("Part<", '>') {
        let next = described(schema("text?"), Some("Pass it as `after` until it is null. A part may be empty."));
        let items = json!({"type": "array", "items": schema(item)});
        json!({"type": "object", "properties": {"items": items, "next": next}, "required": ["items", "next"]})
    } else {
        match written {
            "text" => json!({"type": "string"}),
            "time" => json!({"type": "string", "format": "date-time"}),
            "flag" => json!({"type": "boolean"}),
            "count" => json!({"type": "integer", "minimum": 0}),
            "integer" | "null" => json!({"type": written}),
            "json" => json!({}),
            name => json!({"$ref": format!("#/components/schemas/{name}")}),
        }
    }
}

pub(super) fn named_schemas(blocks: &[Block]) -> Map<String, Value> {
    let named = |block: &Block| {
        let (name, schema) = match (block.head.split_once(" = "), block.head.strip_suffix(" (closed)")) {
            (Some((name, words)), _) => (name, json!({"type": "string", "enum": Vec::from_iter(words.split(' '))})),
            (_, Some(name)) => {
                let mut schema = object(block, blocks);
                schema["additionalProperties"] = false.into();
                (name, schema)
            }
            _ => (block.head, object(block, blocks)),
        };
        (name.to_owned(), described(schema, block.description))
    };
    blocks.iter().map(named).collect()
}

fn object(block: &Block, all: &[Block]) -> Value {
    let fields = block.fields.iter().flat_map(|field| {
        let included = all.iter().find(|other| field.name == "..." && other.head == field.value);
        included.map_or(std::slice::from_ref(field), |other| other.fields.as_slice())
    });
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for field in fields {
        let (name, is_required) = requirement(field.name);
        properties.insert(name.to_owned(), described(schema(field.value), field.description));
        required.extend(is_required.then_some(name));
    }
    json!({"type": "object", "properties": properties, "required": required})
}
