//! The named systems' own webhooks: handshakes, signatures, bodies, and the answers that each must get.

pub(crate) mod business_central;
pub(crate) mod exact;
pub(crate) mod sap;

use erpsync_core::events::{EVENT_BYTES, Event, EventOperation, ReceivedEvents};
use serde_json::Value;

use crate::json::Json;

/// Leaves room for the rest of a stored event.
const MOST_PART_BYTES: usize = EVENT_BYTES / 4;

/// A key that makes no sense is left out, and the event then stands for a wider read.
fn event(entity: &str, partition: &str, key: Value, operation: EventOperation) -> Option<Event> {
    let is_scalar = |part: &Value| part.is_number() || part.as_str().is_some_and(|text| !text.is_empty());
    let is_key =
        key.as_object().map_or_else(|| is_scalar(&key), |parts| !parts.is_empty() && parts.values().all(is_scalar));
    let key = if is_key && key.to_string().len() <= MOST_PART_BYTES { key } else { Value::Null };
    let fits = |name: &str| (1..=1024).contains(&name.len());
    (fits(entity) && fits(partition)).then(|| Event {
        entity: entity.to_owned(),
        key,
        operation,
        partition: Some(partition.to_owned()),
        data: Value::Null,
    })
}

/// One entry that cannot be read must not cost the others in its request.
fn readable<'a>(entries: impl Iterator<Item = Json<'a>>, read: impl Fn(Json) -> Option<Event>) -> ReceivedEvents {
    let mut all = 0;
    let events: ReceivedEvents = entries.inspect(|_| all += 1).filter_map(read).collect();
    if all > events.count() {
        tracing::warn!(entries = all - events.count(), "a webhook holds entries that name no entity or no company");
    }
    events
}

/// Null if it is absent, or too large to be kept.
fn small_tree(part: Option<Json>) -> Value {
    part.filter(|part| !part.exceeds(EVENT_BYTES)).and_then(|part| part.tree().ok()).unwrap_or_default()
}
