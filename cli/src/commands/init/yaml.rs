//! Writes other systems' text into YAML so that it stays that text.

use serde_json::Value;

use crate::output::{printable, printable_json};

/// YAML 1.1, which many tools still read, takes more words for booleans than 1.2 does.
const KEYWORDS: &[&str] = &["null", "true", "false", "yes", "no", "on", "off", "y", "n"];

pub(super) fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "_-./:".contains(character))
        && !text.ends_with(':')
        && !KEYWORDS.contains(&&*text.to_lowercase());
    if is_plain { text.into() } else { printable_json(&Value::from(text).to_string()).into() }
}

pub(super) fn list(items: &[String]) -> String {
    format!("[{}]", items.iter().map(|item| scalar(item)).collect::<Vec<_>>().join(", "))
}

pub(super) fn comment(text: &str) -> String {
    format!("# {}", printable(text))
}
