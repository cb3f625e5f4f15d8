//! Extracts the readable reason from an error body, among its codes and tracebacks.

use serde_json::Value;

use super::detect::ReportedError;
use super::{is_significant, tree};
use crate::json;
use crate::paging::fold;

const MESSAGES: &[&str] = &[
    "message",
    "messages",
    "msg",
    "errormessage",
    "errormessages",
    "errormsg",
    "errmsg",
    "errordescription",
    "exceptionmessage",
    "longmessage",
    "faultstring",
    "reason",
    "detail",
    "error",
    "errors",
    "usererrors",
];
const TRACES: &[&str] = &["trace", "traceback", "stack", "stacktrace", "backtrace", "debug"];
/// Members that stand beside the text of a message.
const LABELS: &[&str] = &["lang", "code", "type", "typename", "severity", "field", "path", "target", "locations"];
/// A text up to this length is shown whole.
const SHORT_BYTES: usize = 1_000;
/// A larger body is a page of rows, which is not worth a tree.
const LARGEST_ERROR_BYTES: usize = 4 << 20;
const MOST_MESSAGES: usize = 20;

/// What to show of a body in place of its start, if anything.
pub fn error_message(body: &str) -> Option<String> {
    let of_long_body = || match tree(body) {
        Some(document) => joined(&document, false),
        None => Some(without_frames(body)).filter(|_| !body.trim_start().starts_with(['{', '[', '<'])),
    };
    let is_long = (SHORT_BYTES..LARGEST_ERROR_BYTES).contains(&body.len());
    last_error_object(body).or_else(|| is_long.then(of_long_body)?)
}

/// The message of the last `error` object, even if that interrupts a half-written reply.
fn last_error_object(body: &str) -> Option<String> {
    let after_name = ["\"error\"", "\"odata.error\""].iter().find_map(|name| body.rsplit_once(name))?.1;
    let value = after_name.trim_start().strip_prefix(':')?;
    let error: Value = serde_json::Deserializer::from_str(value).into_iter().next()?.ok()?;
    error.get("message").and_then(|_| with_code(joined(&error, false), &error))
}

pub(super) fn of_reported_error(reported_error: &ReportedError) -> String {
    let ReportedError { name, value, holder, .. } = reported_error;
    if value.is_object() || value.is_array() || name.is_empty() {
        let beside = holder["message"].as_str().map(without_frames);
        return beside.into_iter().chain([of_error(value)]).collect::<Vec<_>>().join("; ");
    }
    let indicator = format!("`{name}` is {}", without_frames(&json::plain(value)));
    match with_code(joined(holder, false), holder) {
        Some(said) if MESSAGES.contains(&fold(name).as_str()) && value.is_string() => said,
        Some(said) => format!("{said} ({indicator})"),
        None => format!("{indicator}, in {holder}"),
    }
}

/// What the value of a member such as `error` says.
pub(crate) fn of_error(error: &Value) -> String {
    with_code(joined(error, false).or_else(|| joined(error, true)), error).unwrap_or_else(|| json::plain(error))
}

fn with_code(said: Option<String>, error: &Value) -> Option<String> {
    let code = error.get("code").filter(|code| code.is_string() || code.is_number()).map(json::plain);
    Some(match code.filter(|code| !code.is_empty()) {
        Some(code) => format!("{} (code {code})", said?),
        None => said?,
    })
}

/// The messages in `value`, each once. Long ones come last, so that they crowd out no other.
fn joined(value: &Value, is_message: bool) -> Option<String> {
    let mut found = Vec::new();
    collect(value, is_message.then_some(""), &mut found);
    found.sort_by_key(|message| message.len() > SHORT_BYTES);
    (!found.is_empty()).then(|| found.join("; "))
}

/// `about` is set within a message: the field that it is about, or empty.
fn collect(value: &Value, about: Option<&str>, found: &mut Vec<String>) {
    match (value, about) {
        _ if found.len() == MOST_MESSAGES => {}
        (Value::String(text), Some(about)) if is_significant(value) => {
            let text = without_frames(text);
            let text = if about.is_empty() { text } else { format!("{about}: {text}") };
            if found.iter().all(|known| !known.contains(&text)) {
                found.push(text);
            }
        }
        (Value::Array(items), _) => items.iter().for_each(|item| collect(item, about, found)),
        (Value::Object(members), _) => {
            let named = members.iter().map(|(name, value)| (name, fold(name), value));
            let (messages, others): (Vec<_>, Vec<_>) = named.partition(|(_, name, _)| MESSAGES.contains(&&**name));
            let path = members.get("field").map(|field| match field {
                Value::Array(steps) => steps.iter().map(json::plain).collect::<Vec<_>>().join("."),
                field => field.as_str().unwrap_or_default().to_owned(),
            });
            messages.iter().for_each(|(.., message)| collect(message, Some(path.as_deref().unwrap_or("")), found));
            for (written, name, value) in others.iter().filter(|(_, name, _)| !TRACES.contains(&&**name)) {
                let is_text = about.is_some() && messages.is_empty() && !LABELS.contains(&&**name);
                let field = if ["value", "text"].contains(&&**name) { "" } else { written.as_str() };
                collect(value, is_text.then_some(field), found);
            }
        }
        _ => {}
    }
}

/// A long text without the frames of a traceback. Only whole lines go, since a part of a secret would not be hidden.
fn without_frames(text: &str) -> String {
    if text.len() <= SHORT_BYTES {
        return text.to_owned();
    }
    let lines: Vec<_> =
        text.trim().lines().filter(|line| !line.is_empty() && !line.starts_with([' ', '\t', '#'])).collect();
    match &lines[..] {
        [] => text.to_owned(),
        [first, .., last] if lines.iter().map(|line| line.len()).sum::<usize>() > SHORT_BYTES => {
            format!("{first} … {last}")
        }
        all => all.join("\n"),
    }
}
