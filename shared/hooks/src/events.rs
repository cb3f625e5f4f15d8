//! The events in an authentic body.

use erpsync_core::config::{EventPart, EventShape, JsonPath};
use erpsync_core::events::{EVENT_BYTES, Event, EventOperation};
use serde_json::Value;

use crate::operation;
use crate::refusal::Refusal;

pub const MAX_EVENTS: usize = 50_000;

/// What is stated once for all events is kept with each, so a body can grow.
const MAX_KEPT_BYTES: usize = 16 << 20;

/// A stored event lies deeper than it came, and must still be within what the JSON parser reads.
const MAX_DEPTH: usize = 64;

pub(crate) struct Reading<'a> {
    /// `None` for erpsync's own shape.
    pub shape: Option<&'a EventShape>,
    /// For events that name none.
    pub partition: Option<String>,
    pub keeps_data: bool,
}

impl Reading<'_> {
    pub(crate) fn events(&self, body: &[u8]) -> Result<Vec<Event>, Refusal> {
        let body = crate::body::json(body)?;
        let own = own_shape();
        let shape = self.shape.unwrap_or(&own);
        let items = match follow(&body, &shape.list) {
            Some(Value::Array(items)) => items,
            Some(item) => std::slice::from_ref(item),
            None => return Err(Refusal::Malformed(format!("the body has no events at `{}`", pointer(&shape.list)))),
        };
        if items.len() > MAX_EVENTS {
            return Err(Refusal::TooLarge(format!("the body has more than {MAX_EVENTS} events")));
        }
        let mut kept_bytes = 0;
        let read = |(item, number): (&Value, usize)| {
            let event = self.event(shape, item, &body);
            let event = event.map_err(|cause| Refusal::Malformed(format!("event {number} {cause}")))?;
            let bytes = serde_json::to_vec(&event).expect("events serialize to JSON").len();
            kept_bytes += bytes;
            if bytes > EVENT_BYTES {
                return Err(Refusal::TooLarge(format!("event {number} is larger than {EVENT_BYTES} bytes")));
            }
            if kept_bytes > MAX_KEPT_BYTES {
                return Err(Refusal::TooLarge(format!("the events take more than {MAX_KEPT_BYTES} bytes")));
            }
            Ok(event)
        };
        items.iter().zip(1..).map(read).collect()
    }

    fn event(&self, shape: &EventShape, item: &Value, body: &Value) -> Result<Event, String> {
        // What all events share may be stated once, beside their list.
        let find = |path: &JsonPath| follow(item, path).or_else(|| follow(body, path).filter(|_| body.is_object()));
        let text = |part: &EventPart, name: &str| match part {
            EventPart::Fixed(text) => Ok(Some(text.clone())),
            EventPart::At(path) => match find(path) {
                None => Ok(None),
                Some(Value::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
                Some(Value::Number(number)) => Ok(Some(number.as_str().to_owned())),
                Some(_) => Err(format!("has something other than text or a number as its {name}")),
            },
        };
        let entity = text(&shape.entity, "entity")?.ok_or_else(|| match &shape.entity {
            EventPart::At(path) => format!("has no entity at `{}`", pointer(path)),
            EventPart::Fixed(_) => "has no entity".into(),
        })?;
        let operation = text(&shape.operation, "operation").ok().flatten();
        let data = if self.shape.is_some() { Some(item) } else { item.get("data") }.filter(|_| self.keeps_data);
        if data.is_some_and(|data| depth(data) > MAX_DEPTH) {
            return Err(format!("is nested more than {MAX_DEPTH} levels deep"));
        }
        Ok(Event {
            entity,
            key: key(&shape.key, item)?,
            operation: operation.map_or(EventOperation::Changed, |word| operation::meaning(&word)),
            partition: text(&shape.partition, "partition")?.or_else(|| self.partition.clone()),
            data: data.cloned().unwrap_or_default(),
        })
    }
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

fn key(paths: &[JsonPath], item: &Value) -> Result<Value, String> {
    let part =
        |path: &JsonPath| follow(item, path).cloned().ok_or_else(|| format!("has no key at `{}`", pointer(path)));
    let key = match paths {
        [only] => part(only)?,
        several => several.iter().map(part).collect::<Result<Value, String>>()?,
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
    Err("has a key that is empty, or is not text, a number, or a list or object of them".into())
}

/// Null counts as absent.
fn follow<'a>(start: &'a Value, path: &JsonPath) -> Option<&'a Value> {
    let step = |value: &'a Value, name: &String| match value {
        Value::Array(items) => items.get(name.parse::<usize>().ok()?),
        _ => value.get(name),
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
