//! Renders the templates. Every value in them is escaped as HTML, and none is ever marked as safe.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use jiff::Timestamp;
use minijinja::value::{Kwargs, Value};
use minijinja::{Environment, Error, State};

use super::page::address;

macro_rules! templates {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("templates/", $name)))),*] };
}

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    for (name, source) in templates![
        "layout.html",
        "macros.html",
        "sign-in.html",
        "problem.html",
        "execution.html",
        "runs.html",
        "run.html",
        "audit.html",
        "partitions.html",
        "partition.html",
        "rows.html",
        "diff.html",
        "queue.html",
        "pass.html",
        "verification.html",
        "records.html",
        "record.html",
        "configuration.html",
        "plan.html",
        "plan-part.html",
        "connections.html",
        "consent.html",
        "tokens.html"
    ] {
        environment.add_template(name, source).unwrap_or_else(|error| panic!("a template is wrong: {error}"));
    }
    environment.add_function("to", to);
    environment.add_filter("ago", ago);
    environment.add_filter("utc", |at: &str| {
        at.parse::<Timestamp>().map(|at| at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()).ok()
    });
    environment.add_filter("number", number);
    environment.add_filter("sentence", |text: &str| {
        text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect::<String>()
    });
    environment.add_filter("words", |name: &str| name.replace('_', " "));
    environment
});

pub(super) fn render(name: &str, values: &serde_json::Value) -> Response {
    match TEMPLATES.get_template(name).and_then(|template| template.render(convert(values))) {
        Ok(html) => Html(html).into_response(),
        Err(error) => {
            tracing::error!(%error, "a page could not be rendered");
            (StatusCode::INTERNAL_SERVER_ERROR, "This page could not be rendered. The log has the cause.")
                .into_response()
        }
    }
}

/// Null becomes undefined, which prints as nothing. Numbers beyond `i64` become text, so they keep every digit.
fn convert(value: &serde_json::Value) -> Value {
    match value {
        serde_json::Value::Null => Value::UNDEFINED,
        serde_json::Value::Bool(flag) => Value::from(*flag),
        serde_json::Value::Number(number) => number.as_i64().map_or_else(|| number.as_str().into(), Value::from),
        serde_json::Value::String(text) => text.into(),
        serde_json::Value::Array(items) => items.iter().map(convert).collect(),
        serde_json::Value::Object(members) => {
            Value::from_pairs(members.iter().map(|(name, member)| (name.clone(), convert(member))))
        }
    }
}

/// A value for a table's cell: text without its quotes, anything else as JSON, and cut if it is long.
pub(super) fn cell(value: &serde_json::Value) -> String {
    const CHARACTERS: usize = 200;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    text.char_indices().nth(CHARACTERS).map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

/// A row for the macro `compared`. The values are JSON, so that null, empty text and spaces can be told apart.
pub(super) fn compared(field: &str, source: &serde_json::Value, target: &serde_json::Value) -> serde_json::Value {
    serde_json::json!({"field": field, "source": source.to_string(), "target": target.to_string()})
}

/// A whole document, pretty-printed, and cut if it is too long for a page.
pub(super) fn document(value: &serde_json::Value) -> String {
    const BYTES: usize = 200_000;
    let text = format!("{value:#}");
    if text.len() > BYTES { format!("{}…", &text[..text.floor_char_boundary(BYTES)]) } else { text }
}

/// The address of a page, as in `to("run", id=run.run)`.
fn to(page: &str, parameters: Kwargs) -> Result<String, Error> {
    let mut given = Vec::new();
    for name in parameters.args() {
        let value: Option<Value> = parameters.get(name)?;
        given.push((name, value.filter(|it| !it.is_undefined()).map(|it| it.to_string()).filter(|it| !it.is_empty())));
    }
    given.sort();
    Ok(address(page, &Vec::from_iter(given.iter().map(|(name, value)| (*name, value.as_deref())))))
}

/// A time relative to now, as in "5 min ago" or "in 2 h".
fn ago(state: &State, at: &str) -> Option<String> {
    let now: Timestamp = state.lookup("now")?.as_str()?.parse().ok()?;
    let seconds = now.duration_since(at.parse().ok()?).as_secs();
    let span = match seconds.abs() {
        0..5 => return Some("now".into()),
        seconds @ 5..60 => format!("{seconds} s"),
        seconds @ 60..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    };
    Some(if seconds < 0 { format!("in {span}") } else { format!("{span} ago") })
}

/// With commas between thousands.
fn number(count: Option<u64>) -> String {
    let digits = count.unwrap_or_default().to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}
