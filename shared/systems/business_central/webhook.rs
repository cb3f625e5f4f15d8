//! Business Central: unsigned notifications, each with the `clientState` of its subscription.

use axum::http::StatusCode;
use erpsync_core::events::{Event, EventOperation, ReceivedEvents};
use erpsync_hooks::format::{self, Format, Handshake, Json, Message, Refusal, is_secret};
use serde_json::Value;

pub(crate) struct Webhook;

impl Format for Webhook {
    fn handshake(&self, message: &Message) -> Option<Handshake> {
        Some(Handshake::Unsigned(format::plain_text(StatusCode::OK, message.parameter("validationToken")?)))
    }

    fn events(&self, message: &Message, secret: &str) -> Result<ReceivedEvents, Refusal> {
        let entries = Json::parse(message.body)?.member("value").filter(|entries| entries.is_list());
        let entries = entries.ok_or_else(|| Refusal::Malformed("the body has no list at `value`".into()))?;
        let is_authentic =
            |entry: &Json| entry.text_of("clientState").is_some_and(|state| is_secret(secret, &[&state]));
        // Subscriptions that share the address share a request, so one with an old `clientState` spoils no other.
        let mut authentic = entries.items().filter(is_authentic).peekable();
        if authentic.peek().is_none() && entries.items().next().is_some() {
            return Err(Refusal::Unauthentic("the clientState does not match"));
        }
        Ok(format::readable(authentic, event))
    }

    /// Any 4xx makes Business Central delete every subscription to this address.
    fn hides_refusals(&self) -> bool {
        true
    }
}

/// From `api/v2.0/companies(ID)/items(ID)`, or for a `collection` from `…/items`, with a `$filter` unless it holds
/// deletes.
fn event(entry: Json) -> Option<Event> {
    let resource = entry.text_of("resource")?;
    let (path, filter) = resource.split_once('?').unwrap_or((&resource, ""));
    let (company, record) = path.split_once("companies(")?.1.split_once(")/")?;
    let (entity, id) = record.split_once('(').map_or((record, None), |(entity, id)| (entity, id.strip_suffix(')')));
    let (key, operation) = match (&*entry.text_of("changeType").unwrap_or_default(), id) {
        ("collection", _) | (_, None) if filter.is_empty() => (Value::Null, EventOperation::Deleted),
        ("collection", _) | (_, None) => (Value::Null, EventOperation::Changed),
        (word, Some(id)) => (key_in(id), format::operation(word)),
    };
    format::event(entity.trim_end_matches('/'), company, key, operation)
}

/// A custom API's key can be text in quotes.
fn key_in(literal: &str) -> Value {
    let literal = percent_encoding::percent_decode_str(literal).decode_utf8_lossy();
    let text = literal.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    text.map_or_else(|| literal.to_lowercase(), |text| text.replace("''", "'")).into()
}
