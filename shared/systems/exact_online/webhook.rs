//! Exact Online's webhooks: one event for each request, whose `HashCode` signs the bytes of its `Content` as they were
//! sent.

use axum::http::Method;
use axum::response::IntoResponse;
use erpsync_core::events::{Event, EventOperation, ReceivedEvents};
use erpsync_hooks::format::{self, Format, Handshake, Json, Message, NO_MATCH, Refusal, is_among, sign};

pub(crate) struct Webhook;

impl Format for Webhook {
    /// Exact tests the address with an empty POST.
    fn handshake(&self, message: &Message) -> Option<Handshake> {
        (message.method == Method::POST && message.body.is_empty()).then(|| Handshake::Unsigned(().into_response()))
    }

    fn events(&self, message: &Message, secret: &str) -> Result<ReceivedEvents, Refusal> {
        let signed =
            Json::parse(message.body).ok().and_then(|body| body.member("Content").zip(body.member("HashCode")));
        let (content, hash) = signed.ok_or(Refusal::Unauthentic("the body has no Content with a HashCode"))?;
        let given = Vec::from_iter(hex::decode(hash.as_written().trim_matches('"')));
        is_among(&sign(secret.as_bytes(), &[content.as_written().as_bytes()]), &given).then_some(()).ok_or(NO_MATCH)?;
        Ok(format::readable([content].into_iter(), event))
    }
}

fn event(content: Json) -> Option<Event> {
    let division = content.member("Division")?.text_or_number()?;
    // An insert comes as `Update`, too.
    let is_deleted = content.text_of("Action").is_some_and(|action| action.eq_ignore_ascii_case("delete"));
    let operation = if is_deleted { EventOperation::Deleted } else { EventOperation::Changed };
    let key = content.text_of("Key").map(|key| key.to_lowercase());
    format::event(&content.text_of("Topic")?, &division, key.into(), operation)
}
