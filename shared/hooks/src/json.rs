//! Reads JSON in place, without building a tree, which for a body of small values would take 70 times its size.

use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use crate::refusal::Refusal;

/// One valid value, without blanks around it.
#[derive(Clone, Copy)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Refusal> {
        serde_json::from_slice::<&RawValue>(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
            .map(|value| Self(value.get()))
            .map_err(|error| Refusal::Malformed(format!("the body is not JSON: {error}")))
    }

    pub fn as_written(self) -> &'a str {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn is_list(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn text(self) -> Option<String> {
        serde_json::from_str(self.0).ok()
    }

    /// Text, or a number's digits.
    pub fn text_or_number(self) -> Option<String> {
        let is_number = self.0.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        if is_number { Some(self.0.to_owned()) } else { self.text() }
    }

    /// A list's items. Anything else counts as a list of one.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let only = (!self.is_list()).then_some(self);
        only.into_iter().chain(children(if self.is_list() { self.0 } else { "" }))
    }

    /// Of several with one name, the last counts.
    pub fn member(self, name: &str) -> Option<Self> {
        let mut children = children(if self.is_object() { self.0 } else { "" });
        let members = std::iter::from_fn(|| children.next().zip(children.next()));
        let is_named = |written: Self| match written.0.contains('\\') {
            true => written.text().is_some_and(|text| text == name),
            false => written.0[1..written.0.len() - 1] == *name,
        };
        members.filter(|(written, _)| is_named(*written)).last().map(|(_, value)| value)
    }

    pub fn text_of(self, name: &str) -> Option<String> {
        self.member(name)?.text()
    }

    /// Whether even its most compact spelling exceeds `bytes`. Check this before calling [`Self::tree`].
    pub fn exceeds(self, bytes: usize) -> bool {
        let count = |is_counted: fn(&u8) -> bool| self.0.bytes().filter(is_counted).count();
        let within_text = 5 * self.0.matches("\\u").count() + self.0.matches("\\/").count();
        count(|byte| !byte.is_ascii_whitespace()).saturating_sub(within_text) > bytes
    }

    /// Fails on what is nested too deep for the parser, and on half a surrogate pair.
    pub fn tree(self) -> serde_json::Result<Value> {
        serde_json::from_str(self.0)
    }
}

/// A list's items, or an object's names and values in turn.
fn children(mut rest: &str) -> impl Iterator<Item = Json<'_>> {
    std::iter::from_fn(move || {
        let after_separator = rest.trim_ascii_start().strip_prefix(['[', '{', ',', ':'])?.trim_ascii_start();
        let child = Deserializer::from_str(after_separator).into_iter::<&RawValue>().next()?.ok()?.get();
        rest = &after_separator[child.len()..];
        Some(Json(child))
    })
}
