//! The ways in which a source says that it has no more rows, or nothing new, other than by an empty list.

use serde_json::Value;

use super::end_message::EndMessage;
use crate::paging::is_end;
use crate::{Reply, json};

/// A reply without rows is short.
pub(super) const MOST_BYTES: usize = 4096;

const MESSAGES: [&str; 6] = ["message", "msg", "detail", "reason", "description", "fault"];
const STATES: [&str; 5] = ["status", "state", "warning", "note", "notice"];

/// Whether the status is one that sources give for a page past the end.
pub(super) fn may_be_past_end(reply: &Reply) -> bool {
    matches!(reply.status.as_u16(), 400 | 404 | 410 | 416 | 422)
}

/// Whether such a reply says by itself that there is no such page. A proxy's 404 does too, so it needs proof.
pub(super) fn denies_page(reply: &Reply) -> bool {
    may_be_past_end(reply)
        && match EndMessage::of(reply) {
            EndMessage::NoMore => true,
            EndMessage::Unclear => reply.is_gone() || reply.status == 416,
            EndMessage::Limit | EndMessage::Bound | EndMessage::Misaligned => false,
        }
}

/// The body, if it has nothing at `path` or a value that stands for nothing, and no rows anywhere else.
pub(super) fn without_rows(reply: &Reply, path: &[&str]) -> Option<Value> {
    let document: Value = serde_json::from_slice(Some(&reply.body).filter(|body| body.len() <= MOST_BYTES)?).ok()?;
    let has_list = |value: &Value| value.as_array().is_some_and(|items| !items.is_empty());
    let is_void =
        |rows: &Value| is_end(rows) || rows.as_object().is_some_and(|rows| rows.is_empty() || path.is_empty());
    let lacks_list = json::at(&document, path).is_none_or(is_void);
    (lacks_list && !any(&document, &|_, value| has_list(value))).then_some(document)
}

/// Whether such a body is a list that was left out for being empty, with no message that could tell of a failure.
pub(super) fn is_blank(document: &Value, path: &[&str]) -> bool {
    let is_empty = document.is_null() || document.as_object().is_some_and(serde_json::Map::is_empty);
    (is_empty || json::at(document, path).is_some_and(Value::is_null)) && !has_text(document, &MESSAGES)
}

/// Whether such a body has neither a message nor a state that could tell of a failure.
pub(super) fn is_silent(document: &Value) -> bool {
    !has_text(document, &MESSAGES) && !has_text(document, &STATES)
}

fn has_text(document: &Value, names: &[&str]) -> bool {
    any(document, &|name, value| {
        let text = value.as_str().unwrap_or_default().to_lowercase();
        names.contains(&name.to_lowercase().as_str()) && !matches!(text.as_str(), "" | "ok" | "success")
    })
}

fn any(value: &Value, holds: &impl Fn(&str, &Value) -> bool) -> bool {
    value.as_object().into_iter().flatten().any(|(name, member)| holds(name, member) || any(member, holds))
}
