//! Parses JSON replies. Rows stay slices of the body, as the source wrote them.

use std::collections::HashMap;
use std::fmt;

use bytes::Bytes;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::{Fault, Key, RemoteError, Reply, Result, body_errors};

/// A row takes memory however short it is, so the limit on a reply's bytes is not enough.
const MAX_ROWS: usize = 3_000_000;

/// A reply that holds a list of rows.
pub struct Listing {
    pub reply: Reply,
    pub rows: Vec<Bytes>,
    /// The body without the rows.
    pub(crate) envelope: Value,
}

impl Listing {
    /// For a reply whose status says that there are no rows.
    pub fn empty(reply: Reply) -> Self {
        Self { reply, rows: Vec::new(), envelope: Value::Null }
    }

    /// Finds the rows at one of `paths`, in one pass. With `passed_ok`, the route's `ok` has accepted the reply, so it
    /// is not searched for errors.
    pub fn of(reply: Reply, paths: &[&[&str]], passed_ok: bool) -> Result<Self> {
        let mut found = None;
        let mut parser = serde_json::Deserializer::from_str(text(&reply)?);
        let envelope = Split { paths: paths.to_vec(), rows: &mut found }.deserialize(&mut parser);
        if found.as_ref().is_some_and(|rows| rows.len() > MAX_ROWS) {
            return Err(reply.malformed(format!("the reply has more than {MAX_ROWS} rows; read it in smaller pages")));
        }
        let envelope = envelope.and_then(|envelope| parser.end().map(|()| envelope));
        let envelope = envelope.map_err(|error| not_json(&reply, &error))?;
        if !passed_ok {
            body_errors::check_read(&reply, &envelope, paths)?;
        }
        let Some(found) = found else {
            let place =
                |path: &&[&str]| if path.is_empty() { "its top".into() } else { format!("`{}`", path.join(".")) };
            let places = paths.iter().map(place).collect::<Vec<_>>().join(" or ");
            return Err(reply.error_with_body(Fault::Malformed, format!("the reply has no list of rows at {places}")));
        };
        if let Some(error) = found.iter().find_map(|row| error_in_place_of_row(row.get())) {
            return Err(reply.malformed(format!("the reply holds an error among its rows: {error}")));
        }
        let rows = found.iter().map(|row| reply.body.slice_ref(row.get().as_bytes())).collect();
        Ok(Self { reply, rows, envelope })
    }
}

/// The body as a tree, for replies that are small.
pub fn document(reply: &Reply) -> Result<Value> {
    serde_json::from_str(text(reply)?).map_err(|error| not_json(reply, &error))
}

pub fn at<'a>(document: &'a Value, path: &[impl AsRef<str>]) -> Option<&'a Value> {
    path.iter().try_fold(document, |value, name| value.get(name.as_ref()))
}

/// Like [`at`], but gives the value as it was written.
pub(crate) fn slice_at(body: &Bytes, path: &[impl AsRef<str>]) -> Option<Bytes> {
    let found = path
        .iter()
        .try_fold(body.trim_ascii(), |text, name| Some(members(text)?.get(name.as_ref())?.get().as_bytes()))?;
    Some(body.slice_ref(found))
}

/// Parses an object, leaving out members that cannot be parsed, such as too deeply nested ones. Null if it is no
/// object.
pub fn fields(object: &[u8]) -> Value {
    serde_json::from_slice(object).ok().filter(Value::is_object).unwrap_or_else(|| {
        let read = |(name, raw): (String, &RawValue)| Some((name, serde_json::from_str(raw.get()).ok()?));
        members(object).map_or(Value::Null, |members| Value::Object(members.into_iter().filter_map(read).collect()))
    })
}

/// A row's key, and an object of just its key fields.
pub fn key_of(reply: &Reply, fields: &[String], row: &[u8]) -> Result<(Key, Value)> {
    let members = members(row).ok_or_else(|| reply.malformed("a row has no key: it is not an object"))?;
    let field = |name: &String| Some((name.clone(), serde_json::from_str(members.get(name)?.get()).ok()?));
    let values = Value::Object(fields.iter().filter_map(field).collect());
    let key =
        Key::of_row(fields, &values).map_err(|error| reply.malformed(format!("a row has no usable key: {error}")))?;
    Ok((key, values))
}

/// A scalar as it goes into a URL.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The message, if a list entry is an error object and nothing else. Most rows are ruled out by their first bytes.
fn error_in_place_of_row(row: &str) -> Option<String> {
    let first_name = row.strip_prefix('{')?.trim_ascii_start();
    if !first_name.starts_with("\"error\"") && !first_name.starts_with("\"odata.error\"") {
        return None;
    }
    let row: Value = serde_json::from_str(row).ok()?;
    let only = row.as_object().filter(|members| members.len() == 1)?.values().next();
    only.filter(|error| body_errors::is_significant(error)).map(body_errors::of_error)
}

pub fn members(object: &[u8]) -> Option<HashMap<String, &RawValue>> {
    serde_json::from_slice(object).ok()
}

fn text(reply: &Reply) -> Result<&str> {
    if reply.body.trim_ascii().is_empty() {
        return Err(reply.malformed(format!("the reply is a {} with an empty body", reply.status.as_u16())));
    }
    if reply.body.trim_ascii_start().starts_with(b"<") {
        body_errors::refuse_xml_fault(reply)?;
    }
    if reply.is_html() {
        return Err(reply.error_with_body(Fault::Malformed, "the reply is not JSON"));
    }
    str::from_utf8(&reply.body).map_err(|error| match error.error_len() {
        Some(_) => reply.malformed(format!("the reply is not UTF-8: {error}")),
        None => reply.malformed("the reply's JSON is cut off within a character"),
    })
}

pub(crate) fn not_json(reply: &Reply, error: &serde_json::Error) -> RemoteError {
    let cause = if error.is_eof() { "the reply's JSON is cut off" } else { "the reply is not valid JSON" };
    reply.error_with_body(Fault::Malformed, format!("{cause} ({error})"))
}

/// Builds the document, but leaves the list at the end of any of `paths` in `rows`.
struct Split<'a, 'de> {
    paths: Vec<&'a [&'a str]>,
    rows: &'a mut Option<Vec<&'de RawValue>>,
}

impl<'de> DeserializeSeed<'de> for Split<'_, 'de> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.paths.is_empty() {
            serde::Deserialize::deserialize(deserializer)
        } else {
            deserializer.deserialize_any(self)
        }
    }
}

/// A scalar where rows or the way to them should be is of no further use, so it gives null.
impl<'de> Visitor<'de> for Split<'_, 'de> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(name) = map.next_key::<String>()? {
            let below = self.paths.iter().filter_map(|path| path.split_first()).filter(|(first, _)| **first == name);
            let value = map.next_value_seed(Split { paths: below.map(|(_, rest)| rest).collect(), rows: self.rows })?;
            members.insert(name, value);
        }
        Ok(Value::Object(members))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut rows = Vec::new();
        while let Some(row) = items.next_element()? {
            rows.push(row);
            if rows.len() > MAX_ROWS {
                *self.rows = Some(rows);
                return Err(A::Error::custom("too many rows"));
            }
        }
        if self.paths.iter().any(|path| path.is_empty()) && self.rows.replace(rows).is_some() {
            return Err(A::Error::custom("a second list of rows"));
        }
        Ok(Value::Null)
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_str<E>(self, _: &str) -> Result<Value, E> {
        Ok(Value::Null)
    }
}
