//! Record keys: how they are built from a row's fields, and how they sort.

use std::cmp::Ordering;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What identifies a record within a route and partition: its key fields' values, as text.
///
/// One field gives its value as written. Several are joined with `|`, and a `|` or `\` inside a
/// value then gets a `\` before it. Whole numbers sort first, by value; all other keys by their bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "A record's key. The parts of a composite one are joined with `|`.")]
pub struct Key(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    #[error("its key field `{0}` is missing, null or empty")]
    Missing(String),
    #[error("its key field `{0}` holds a list or an object")]
    NotScalar(String),
    #[error("its key is {0} bytes long, and the limit is {max}", max = Key::MAX_BYTES)]
    TooLong(usize),
    #[error("the key does not fit the route's key fields ({0})")]
    Mismatch(String),
}

impl Key {
    /// Leaves room for a partition name within DynamoDB's 1,024-byte sort key.
    pub const MAX_BYTES: usize = 512;

    /// Wraps text that is already a key, such as one from the store or the command line.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Joins the values of `fields`. Some parts of a composite key may be empty, but not all.
    pub fn from_parts<S: AsRef<str>>(fields: &[String], parts: &[S]) -> Result<Self, KeyError> {
        if parts.iter().all(|part| part.as_ref().is_empty()) {
            return Err(KeyError::Missing(fields.join(", ")));
        }
        let text = match parts {
            [only] => only.as_ref().to_owned(),
            _ => {
                let escaped = parts.iter().map(|part| part.as_ref().replace('\\', "\\\\").replace('|', "\\|"));
                escaped.collect::<Vec<_>>().join("|")
            }
        };
        if text.len() > Self::MAX_BYTES { Err(KeyError::TooLong(text.len())) } else { Ok(Self(text)) }
    }

    pub fn of_row(fields: &[String], row: &Value) -> Result<Self, KeyError> {
        let part = |field: &String| match row.get(field) {
            None | Some(Value::Null) => Err(KeyError::Missing(field.clone())),
            Some(Value::Array(_) | Value::Object(_)) => Err(KeyError::NotScalar(field.clone())),
            Some(Value::String(text)) => Ok(text.clone()),
            Some(scalar) => Ok(scalar.to_string()),
        };
        Self::from_parts(fields, &fields.iter().map(part).collect::<Result<Vec<_>, _>>()?)
    }

    /// Reads a key as expressions and events give it: as text, or as its fields' values in a list or an object.
    pub fn of_value(fields: &[String], value: &Value) -> Result<Self, KeyError> {
        let mismatch = || KeyError::Mismatch(fields.join(", "));
        let key = match value {
            Value::Object(_) => Self::of_row(fields, value),
            Value::Array(parts) if parts.len() == fields.len() => {
                Self::of_row(fields, &fields.iter().cloned().zip(parts.iter().cloned()).collect())
            }
            Value::String(text) => Self::from_parts(fields, &[text]),
            Value::Number(number) => Self::from_parts(fields, &[number.as_str()]),
            _ => Err(mismatch()),
        }?;
        if key.parts(fields.len()).len() == fields.len() { Ok(key) } else { Err(mismatch()) }
    }

    pub fn from_sortable(sortable: &str) -> Self {
        Self::new(sortable.strip_prefix('t').or(sortable.get("n000".len()..)).unwrap_or(sortable))
    }

    /// The values that were joined, given how many key fields the route has.
    pub fn parts(&self, field_count: usize) -> Vec<String> {
        if field_count <= 1 {
            return vec![self.0.clone()];
        }
        let mut parts = Vec::new();
        let mut part = String::new();
        let mut characters = self.0.chars();
        while let Some(character) = characters.next() {
            match character {
                '|' => parts.push(std::mem::take(&mut part)),
                '\\' => part.extend(characters.next()),
                other => part.push(other),
            }
        }
        parts.push(part);
        parts
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The order of keys, for those held as plain bytes.
    pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
        match (is_whole_number(a), is_whole_number(b)) {
            (true, true) => a.len().cmp(&b.len()).then_with(|| a.cmp(b)),
            (false, false) => a.cmp(b),
            (a_is_number, b_is_number) => b_is_number.cmp(&a_is_number),
        }
    }

    /// Text whose byte order is the order of keys, for the store's sort keys.
    pub fn sortable(&self) -> String {
        if is_whole_number(self.0.as_bytes()) {
            format!("n{:03}{}", self.0.len(), self.0)
        } else {
            format!("t{}", self.0)
        }
    }
}

fn is_whole_number(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        Self::compare(self.0.as_bytes(), other.0.as_bytes())
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(names: &[&str]) -> Vec<String> {
        names.iter().map(|name| name.to_string()).collect()
    }

    #[test]
    fn numbers_sort_by_value_before_text_and_the_store_agrees() {
        let keys = ["2", "10", "9007199254740992", "9007199254740993", "-1", "1.5", "A-10", "A-2", "ä"].map(Key::new);
        assert!(keys.is_sorted());
        assert!(keys.map(|key| key.sortable()).is_sorted());
    }

    #[test]
    fn composite_keys_split_into_the_values_they_were_made_of() {
        let parts = ["a|b", "", "c\\"];
        let key = Key::from_parts(&fields(&["x", "y", "z"]), &parts).unwrap();
        assert_eq!(key.as_str(), r"a\|b||c\\");
        assert_eq!(key.parts(3), parts);
    }

    #[test]
    fn a_row_gives_its_key_digit_for_digit_or_says_why_not() {
        let row = serde_json::from_str(r#"{"id":9007199254740993,"none":null,"blank":"","list":[1]}"#).unwrap();
        assert_eq!(Key::of_row(&fields(&["id"]), &row), Ok(Key::new("9007199254740993")));
        assert_eq!(Key::of_row(&fields(&["none"]), &row), Err(KeyError::Missing("none".into())));
        assert_eq!(Key::of_row(&fields(&["blank"]), &row), Err(KeyError::Missing("blank".into())));
        assert_eq!(Key::of_row(&fields(&["list"]), &row), Err(KeyError::NotScalar("list".into())));
    }
}
