//! Exact Online: one event for each request, whose `HashCode` signs the bytes of its `Content` as they were sent.

use erpsync_core::events::{Event, EventOperation, ReceivedEvents};

use crate::json::Json;
use crate::refusal::Refusal;
use crate::verify::{NO_MATCH, is_among, sign};

pub(crate) fn events(body: &[u8], secret: &str) -> Result<ReceivedEvents, Refusal> {
    let signed = Json::parse(body).ok().and_then(|body| body.member("Content").zip(body.member("HashCode")));
    let (content, hash) = signed.ok_or(Refusal::Unauthentic("the body has no Content with a HashCode"))?;
    let given = Vec::from_iter(hex::decode(hash.as_written().trim_matches('"')));
    is_among(&sign(secret.as_bytes(), &[content.as_written().as_bytes()]), &given).then_some(()).ok_or(NO_MATCH)?;
    Ok(super::readable([content].into_iter(), event))
}

fn event(content: Json) -> Option<Event> {
    let division = content.member("Division")?.text_or_number()?;
    // An insert comes as `Update`, too.
    let is_deleted = content.text_of("Action").is_some_and(|action| action.eq_ignore_ascii_case("delete"));
    let operation = if is_deleted { EventOperation::Deleted } else { EventOperation::Changed };
    let key = content.text_of("Key").map(|key| key.to_lowercase());
    super::event(&content.text_of("Topic")?, &division, key.into(), operation)
}
