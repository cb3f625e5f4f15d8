//! Business Central: unsigned notifications, each with the `clientState` of its subscription.

use erpsync_core::events::{Event, EventOperation};
use serde_json::Value;

use crate::refusal::Refusal;
use crate::verify::is_secret;
use crate::{body, operation};

pub(crate) fn events(body: &[u8], secret: &str) -> Result<Vec<Event>, Refusal> {
    let body = body::json(body)?;
    let entries =
        body["value"].as_array().ok_or_else(|| Refusal::Malformed("the body has no list at `value`".into()))?;
    let is_authentic = |entry: &&Value| entry["clientState"].as_str().is_some_and(|state| is_secret(secret, &[state]));
    // Subscriptions that share the address share a request, so one with an old `clientState` spoils no other.
    let authentic: Vec<&Value> = entries.iter().filter(is_authentic).collect();
    if authentic.is_empty() && !entries.is_empty() {
        return Err(Refusal::Unauthentic("the clientState does not match"));
    }
    Ok(super::readable(authentic.into_iter(), event))
}

/// From `api/v2.0/companies(ID)/items(ID)`, or for a `collection` from `…/items`, with a `$filter` unless it holds deletes.
fn event(entry: &Value) -> Option<Event> {
    let resource = entry["resource"].as_str()?;
    let (path, filter) = resource.split_once('?').unwrap_or((resource, ""));
    let (company, record) = path.split_once("companies(")?.1.split_once(")/")?;
    let (entity, id) = record.split_once('(').map_or((record, None), |(entity, id)| (entity, id.strip_suffix(')')));
    let (key, operation) = match (entry["changeType"].as_str().unwrap_or_default(), id) {
        ("collection", _) | (_, None) if filter.is_empty() => (Value::Null, EventOperation::Deleted),
        ("collection", _) | (_, None) => (Value::Null, EventOperation::Changed),
        (word, Some(id)) => (key_in(id), operation::meaning(word)),
    };
    super::event(entity.trim_end_matches('/'), company, key, operation)
}

/// A custom API's key can be text in quotes.
fn key_in(literal: &str) -> Value {
    let literal = percent_encoding::percent_decode_str(literal).decode_utf8_lossy();
    let text = literal.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    text.map_or_else(|| literal.to_lowercase(), |text| text.replace("''", "'")).into()
}
