//! SAP Business One: a signed token to echo, and signed arrays of CloudEvents.

use axum::http::Method;
use axum::response::{IntoResponse, Response};
use erpsync_core::events::{EVENT_BYTES, Event, ReceivedEvents};
use erpsync_hooks::format::{self, Format, Handshake, Json, Message, Refusal};
use serde_json::{Value, json};

const SIGNATURE: &str = "x-b1-webhook-signature";

pub(crate) struct Webhook;

impl Format for Webhook {
    fn handshake(&self, message: &Message) -> Option<Handshake> {
        match *message.method {
            Method::GET => Some(Handshake::Signed(echo_token)),
            Method::HEAD => Some(Handshake::Unsigned(().into_response())),
            _ => None,
        }
    }

    fn events(&self, message: &Message, secret: &str) -> Result<ReceivedEvents, Refusal> {
        verify(message, secret)?;
        Ok(format::readable(Json::parse(message.body)?.items(), event))
    }
}

fn echo_token(message: &Message, secret: &str) -> Result<Response, Refusal> {
    let token = message.values("x-b1-webhook-token").first().copied();
    let token = token.ok_or(Refusal::Unauthentic("X-B1-Webhook-Token is missing"))?;
    verify(&Message { body: token.as_bytes(), ..*message }, secret)?;
    Ok(axum::Json(json!({"Challenge": token})).into_response())
}

fn verify(message: &Message, secret: &str) -> Result<(), Refusal> {
    if message.values(SIGNATURE).is_empty() {
        return Err(Refusal::Unauthentic("X-B1-Webhook-Signature is missing; the subscription must use HMAC"));
    }
    message.verify_hmac(secret, Some(SIGNATURE))
}

/// From `/default/sap.b1/COMPANY` and `sap.b1.Orders.Updated.v1`.
fn event(entry: Json) -> Option<Event> {
    let (source, kind) = (entry.text_of("source")?, entry.text_of("type")?);
    let (_, company) = source.rsplit_once('/')?;
    let (object_and_operation, _version) = kind.strip_prefix("sap.b1.")?.rsplit_once('.')?;
    let (object, word) = object_and_operation.rsplit_once('.')?;
    // `data` is the key, unless the subscription asks for more fields. How `subject` joins a composite key is not
    // known.
    let data = format::small_tree(entry.member("data"));
    let key = match data.as_object() {
        Some(fields) if fields.len() == 1 => fields.values().next()?.clone(),
        Some(fields) if fields.len() > 1 => fields
            .iter()
            // serde_json cannot read back an object that begins with one of its own names.
            .filter(|(name, _)| !name.starts_with("$serde_json::"))
            .filter(|(_, it)| it.is_number() || it.as_str().is_some_and(|text| !text.is_empty()))
            .map(|(name, it)| (name.clone(), it.clone()))
            .collect(),
        _ => format::small_tree(entry.member("subject")),
    };
    let event = format::event(object, company, key, format::operation(word))?;
    let is_small = data.to_string().len() <= EVENT_BYTES / 2
        && data.as_object().is_some_and(|it| it.values().all(|it| !it.is_object() && !it.is_array()));
    Some(Event { data: if is_small { data } else { Value::Null }, ..event })
}
