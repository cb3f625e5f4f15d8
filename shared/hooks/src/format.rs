//! The trait for a system that has webhooks of its own design, and the parts that implementations share.

use axum::response::Response;
use erpsync_core::events::{EVENT_BYTES, Event, EventOperation, ReceivedEvents};
use serde_json::Value;

pub use crate::json::Json;
pub use crate::operation::operation;
pub use crate::receiver::plain_text;
pub use crate::refusal::Refusal;
pub use crate::verify::{Message, NO_MATCH, is_among, is_secret, sign};

/// Each format, with the connection type that it belongs to.
pub type Formats = &'static [(&'static str, &'static dyn Format)];

/// How one system verifies its address, signs its requests and words its events.
///
/// Anybody can send these requests, so no method may panic on them or quote them in a [`Refusal`].
pub trait Format: Sync {
    /// `Some` if the request only tests the address. Otherwise it must be a POST or a PUT, and goes to
    /// [`Self::events`].
    fn handshake(&self, _message: &Message) -> Option<Handshake> {
        None
    }

    /// Verifies the request against the webhook's secret, and reads its events. They are stored before 200 is answered.
    fn events(&self, message: &Message, secret: &str) -> Result<ReceivedEvents, Refusal>;

    /// Whether a refusal is answered with 200, because the system reacts badly to a 4xx.
    fn hides_refusals(&self) -> bool {
        false
    }
}

/// The answer to a request that tests the address.
pub enum Handshake {
    /// Is given even while the webhook's secret is not set.
    Unsigned(Response),
    /// Is worked out from the request and the secret.
    Signed(fn(&Message, &str) -> Result<Response, Refusal>),
}

/// Leaves room for the rest of a stored event.
const MOST_PART_BYTES: usize = EVENT_BYTES / 4;

/// `None` without a usable entity and partition. An unusable key becomes null, so that more than one record is read.
pub fn event(entity: &str, partition: &str, key: Value, operation: EventOperation) -> Option<Event> {
    let is_scalar = |part: &Value| part.is_number() || part.as_str().is_some_and(|text| !text.is_empty());
    let is_key =
        key.as_object().map_or_else(|| is_scalar(&key), |parts| !parts.is_empty() && parts.values().all(is_scalar));
    let key = if is_key && key.to_string().len() <= MOST_PART_BYTES { key } else { Value::Null };
    let fits = |name: &str| (1..=1024).contains(&name.len());
    let is_usable = fits(entity) && fits(partition);
    is_usable.then(|| Event {
        entity: entity.into(),
        key,
        operation,
        partition: Some(partition.into()),
        data: Value::Null,
    })
}

/// Skips the entries that `read` cannot use, so that they do not cost the others in their request.
pub fn readable<'a>(entries: impl Iterator<Item = Json<'a>>, read: impl Fn(Json) -> Option<Event>) -> ReceivedEvents {
    let mut all = 0;
    let events: ReceivedEvents = entries.inspect(|_| all += 1).filter_map(read).collect();
    if all > events.count() {
        tracing::warn!(entries = all - events.count(), "a webhook holds entries that name no entity or no company");
    }
    events
}

/// Null if it is absent, or too large to be kept.
pub fn small_tree(part: Option<Json>) -> Value {
    part.filter(|part| !part.exceeds(EVENT_BYTES)).and_then(|part| part.tree().ok()).unwrap_or_default()
}
