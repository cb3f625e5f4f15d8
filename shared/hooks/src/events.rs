//! Reads the events from a verified body, in erpsync's own shape or the one that `webhook.events` describes.

use erpsync_core::config::{EventPart, EventShape, JsonPath};
use erpsync_core::events::{EVENT_BYTES, Event, EventOperation, ReceivedEvents};
use serde_json::Value;

use crate::json::Json;
use crate::operation;
use crate::refusal::Refusal;

pub const MAX_EVENTS: usize = 50_000;

/// A value that the body states once is stored with every event, so the events can be larger than the body.
const MAX_KEPT_BYTES: usize = 16 << 20;

/// Storing an event nests it deeper, and it must still be within the JSON parser's limit.
const MAX_DEPTH: usize = 64;

pub(crate) struct EventReader<'a> {
    /// `None` for erpsync's own shape.
    pub shape: Option<&'a EventShape>,
    /// For events that name none.
    pub partition: Option<String>,
    pub keeps_data: bool,
}

/// Why an event is not taken.
enum EventError {
    Malformed(String),
    TooLarge,
}

/// Where events have their entity, operation or partition.
struct Part<'a> {
    name: &'static str,
    place: &'a EventPart,
    /// What all events share may be stated once, beside their list.
    shared: Option<Json<'a>>,
}

impl<'a> Part<'a> {
    fn new(name: &'static str, place: &'a EventPart, body: Json<'a>) -> Self {
        let shared = match place {
            EventPart::At(path) if body.is_object() => follow(body, path),
            _ => None,
        };
        Self { name, place, shared }
    }

    fn of(&self, item: Json<'a>) -> Result<Option<String>, EventError> {
        let found = match self.place {
            EventPart::Fixed(text) => return Ok(Some(text.clone())),
            EventPart::At(path) => follow(item, path).or(self.shared),
        };
        let other = || EventError::Malformed(format!("has something other than text or a number as its {}", self.name));
        let text = found.map(|found| found.text_or_number().ok_or_else(other)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }
}

impl EventReader<'_> {
    pub(crate) fn events(&self, body: &[u8]) -> Result<ReceivedEvents, Refusal> {
        let body = Json::parse(body)?;
        let own = own_shape();
        let shape = self.shape.unwrap_or(&own);
        let none = || Refusal::Malformed(format!("the body has no events at `{}`", pointer(&shape.list)));
        let list = follow(body, &shape.list).ok_or_else(none)?;
        if list.items().nth(MAX_EVENTS).is_some() {
            return Err(Refusal::TooLarge(format!("the body has more than {MAX_EVENTS} events")));
        }
        let parts = [("entity", &shape.entity), ("operation", &shape.operation), ("partition", &shape.partition)]
            .map(|(name, place)| Part::new(name, place, body));
        let mut kept_bytes = 0;
        let read = |(item, number): (Json, usize)| {
            let too_large = || Refusal::TooLarge(format!("event {number} is larger than {EVENT_BYTES} bytes"));
            let event = self.event(&shape.key, &parts, item).map_err(|error| match error {
                EventError::Malformed(cause) => Refusal::Malformed(format!("event {number} {cause}")),
                EventError::TooLarge => too_large(),
            })?;
            let bytes = serde_json::to_vec(&event).expect("events serialize to JSON").len();
            kept_bytes += bytes;
            if bytes > EVENT_BYTES {
                return Err(too_large());
            }
            if kept_bytes > MAX_KEPT_BYTES {
                return Err(Refusal::TooLarge(format!("the events take more than {MAX_KEPT_BYTES} bytes")));
            }
            Ok(event)
        };
        list.items().zip(1..).map(read).collect()
    }

    fn event(&self, key_paths: &[JsonPath], parts: &[Part; 3], item: Json) -> Result<Event, EventError> {
        let [entity, operation, partition] = parts;
        let entity = entity.of(item)?.ok_or_else(|| match entity.place {
            EventPart::At(path) => EventError::Malformed(format!("has no entity at `{}`", pointer(path))),
            EventPart::Fixed(_) => EventError::Malformed("has no entity".into()),
        })?;
        let operation = operation.of(item).ok().flatten();
        let data = if self.shape.is_some() { Some(item) } else { item.member("data") }.filter(|_| self.keeps_data);
        let data = data.map(tree).transpose()?.unwrap_or_default();
        if depth(&data) > MAX_DEPTH {
            return Err(EventError::Malformed(format!("is nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(Event {
            entity,
            key: key(key_paths, item)?,
            operation: operation.map_or(EventOperation::Changed, |word| operation::operation(&word)),
            partition: partition.of(item)?.or_else(|| self.partition.clone()),
            data,
        })
    }
}

fn tree(part: Json) -> Result<Value, EventError> {
    if part.exceeds(EVENT_BYTES) {
        return Err(EventError::TooLarge);
    }
    part.tree().map_err(|error| {
        EventError::Malformed(format!("is nested more than {MAX_DEPTH} levels deep, or cannot be read: {error}"))
    })
}

fn own_shape() -> EventShape {
    let at = |name: &str| EventPart::At(vec![name.into()]);
    EventShape {
        list: JsonPath::new(),
        entity: at("entity"),
        key: vec![vec!["key".into()]],
        operation: at("operation"),
        partition: at("partition"),
    }
}

fn key(paths: &[JsonPath], item: Json) -> Result<Value, EventError> {
    let part = |path: &JsonPath| {
        tree(follow(item, path).ok_or_else(|| EventError::Malformed(format!("has no key at `{}`", pointer(path))))?)
    };
    let key = match paths {
        [only] => part(only)?,
        several => several.iter().map(part).collect::<Result<Value, EventError>>()?,
    };
    let is_key = match &key {
        Value::String(text) => !text.is_empty(),
        Value::Number(_) => true,
        Value::Array(parts) => !parts.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        Value::Null | Value::Bool(_) => false,
    };
    if is_key && depth(&key) <= 1 {
        return Ok(key);
    }
    Err(EventError::Malformed("has a key that is empty, or is not text, a number, or a list or object of them".into()))
}

/// Null counts as absent.
fn follow<'a>(start: Json<'a>, path: &JsonPath) -> Option<Json<'a>> {
    let step = |value: Json<'a>, name: &String| match value.is_list() {
        true => value.items().nth(name.parse().ok()?),
        false => value.member(name),
    };
    path.iter().try_fold(start, step).filter(|value| !value.is_null())
}

fn pointer(path: &JsonPath) -> String {
    let steps: Vec<String> = path.iter().map(|name| name.replace('~', "~0").replace('/', "~1")).collect();
    format!("/{}", steps.join("/"))
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
