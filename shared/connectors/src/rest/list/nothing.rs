//! The ways in which a source says that it has no more rows, or nothing new, other than by an empty list.

use serde_json::Value;

use crate::http::Reply;
use crate::json;

/// A reply without rows is short.
const MOST_BYTES: usize = 4096;

const NO_ROWS: [&str; 10] = [
    "no more",
    "no record",
    "no result",
    "no data found",
    "no row",
    "no item",
    "no entries",
    "no change",
    "no new",
    "nothing found",
];
const NO_PAGE: [&str; 9] = [
    "out of range",
    "out of bounds",
    "invalid page",
    "page not found",
    "no such page",
    "page does not exist",
    "number of pages",
    "last page",
    "past the end",
];
/// These tell of a limit to paging, or of trouble, rather than of the end.
const NO_END: [&str; 9] =
    ["limit", "window", "maximum", "too large", "too deep", "at most", "allowed", "connection", "quota"];
const MESSAGES: [&str; 6] = ["message", "msg", "detail", "reason", "description", "fault"];

/// Whether the status is one that sources give for a page past the end.
pub(super) fn may_be_past_end(reply: &Reply) -> bool {
    matches!(reply.status.as_u16(), 400 | 404 | 410 | 416 | 422)
}

/// Whether such a reply says by itself that there is no such page. A proxy's 404 does too, so it needs proof.
pub(super) fn denies_page(reply: &Reply) -> bool {
    may_be_past_end(reply) && (reply.is_gone() || reply.status == 416 || says_so(reply))
}

pub(super) fn says_so(reply: &Reply) -> bool {
    let text = String::from_utf8_lossy(&reply.body[..reply.body.len().min(MOST_BYTES)]);
    let text = text.to_lowercase().replace(['_', '-'], " ");
    NO_ROWS.iter().chain(&NO_PAGE).any(|words| text.contains(words)) && !NO_END.iter().any(|word| text.contains(word))
}

/// The body, if it has null or nothing at `path`, and no rows anywhere else.
pub(super) fn without_rows(reply: &Reply, path: &[&str]) -> Option<Value> {
    let document: Value = serde_json::from_slice(Some(&reply.body).filter(|body| body.len() <= MOST_BYTES)?).ok()?;
    let has_list = |value: &Value| value.as_array().is_some_and(|items| !items.is_empty());
    let lacks_list =
        json::at(&document, path).is_none_or(|rows| rows.is_null() || (path.is_empty() && rows.is_object()));
    (lacks_list && !any(&document, &|_, value| has_list(value))).then_some(document)
}

/// Whether such a body is a list that was left out for being empty, with no message that could tell of a failure.
pub(super) fn is_blank(document: &Value, path: &[&str]) -> bool {
    let is_message = |name: &str, value: &Value| {
        let text = value.as_str().unwrap_or_default().to_lowercase();
        MESSAGES.contains(&name.to_lowercase().as_str()) && !matches!(text.as_str(), "" | "ok" | "success")
    };
    let is_empty = document.is_null() || document.as_object().is_some_and(serde_json::Map::is_empty);
    (is_empty || json::at(document, path).is_some_and(Value::is_null)) && !any(document, &is_message)
}

fn any(value: &Value, holds: &impl Fn(&str, &Value) -> bool) -> bool {
    value.as_object().into_iter().flatten().any(|(name, member)| holds(name, member) || any(member, holds))
}
