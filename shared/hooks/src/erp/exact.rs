//! Exact Online: one event for each request, whose `HashCode` signs the bytes of its `Content` as they were sent.

use std::collections::HashMap;

use erpsync_core::events::{Event, EventOperation};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::refusal::Refusal;
use crate::verify::{NO_MATCH, is_among, sign};

pub(crate) fn events(body: &[u8], secret: &str) -> Result<Vec<Event>, Refusal> {
    let members: HashMap<String, &RawValue> = serde_json::from_slice(body).unwrap_or_default();
    let Some((content, hash)) = members.get("Content").zip(members.get("HashCode")) else {
        return Err(Refusal::Unauthentic("the body has no Content with a HashCode"));
    };
    let given = Vec::from_iter(hex::decode(hash.get().trim_matches('"')));
    is_among(&sign(secret.as_bytes(), &[content.get().as_bytes()]), &given).then_some(()).ok_or(NO_MATCH)?;
    Ok(super::readable([&crate::body::json(content.get().as_bytes())?].into_iter(), event))
}

fn event(content: &Value) -> Option<Event> {
    let division = content["Division"].as_number().map(|it| it.as_str()).or(content["Division"].as_str())?;
    // An insert comes as `Update`, too.
    let is_deleted = content["Action"].as_str().is_some_and(|action| action.eq_ignore_ascii_case("delete"));
    let operation = if is_deleted { EventOperation::Deleted } else { EventOperation::Changed };
    super::event(content["Topic"].as_str()?, division, content["Key"].as_str().map(str::to_lowercase).into(), operation)
}
