//! Which top-level fields rows have, and which kinds of values those hold.

use std::collections::{BTreeMap, HashMap};
use std::ops::{BitOr, Range};

use erpsync_core::fields::text_of;
use serde::{Deserialize, Serialize};

/// A set of JSON value kinds. Null has no kind, nor have `[]` and `{}`, which PHP writes alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JsonKinds(u8);

impl JsonKinds {
    const TEXT: Self = Self(1);
    const NUMBER: Self = Self(2);
    const BOOLEAN: Self = Self(4);
    const LIST: Self = Self(8);
    const OBJECT: Self = Self(16);
    pub const TEXT_OR_NUMBER: Self = Self(Self::TEXT.0 | Self::NUMBER.0);

    #[inline]
    pub(super) fn of(json: &[u8]) -> Self {
        match json {
            [b'"', ..] => Self::TEXT,
            [b'n', ..] => Self::default(),
            [b't' | b'f', ..] => Self::BOOLEAN,
            [b'[' | b'{', rest @ ..] if rest.trim_ascii_start().len() == 1 => Self::default(),
            [b'[', ..] => Self::LIST,
            [b'{', ..] => Self::OBJECT,
            _ => Self::NUMBER,
        }
    }

    pub fn includes(self, other: Self) -> bool {
        self | other == self
    }

    /// As in `text or number`. `None` if it is empty.
    pub fn words(self) -> Option<String> {
        let all = [
            (Self::TEXT, "text"),
            (Self::NUMBER, "number"),
            (Self::BOOLEAN, "boolean"),
            (Self::LIST, "list"),
            (Self::OBJECT, "object"),
        ];
        let words: Vec<_> = all.into_iter().filter(|(kind, _)| self.includes(*kind)).map(|(_, word)| word).collect();
        (!words.is_empty()).then(|| words.join(" or "))
    }
}

impl BitOr for JsonKinds {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The fields of some rows, up to limits that let it be part of a stored record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenFields {
    kinds: BTreeMap<String, JsonKinds>,
    name_bytes: usize,
    overflowed: bool,
}

impl SeenFields {
    pub const MOST_FIELDS: usize = 2_000;
    /// Of all names together, as JSON.
    pub const MOST_NAME_BYTES: usize = 64_000;
    /// A field with a longer name is skipped.
    pub const LONGEST_NAME: usize = 200;

    /// Returns whether the field is kept.
    pub fn note(&mut self, name: &str, kinds: JsonKinds) -> bool {
        if let Some(known) = self.kinds.get_mut(name) {
            *known = *known | kinds;
            return true;
        }
        if self.overflowed || name.len() > Self::LONGEST_NAME {
            return false;
        }
        let name_bytes = self.name_bytes + stored_length(name);
        self.overflowed = self.kinds.len() == Self::MOST_FIELDS || name_bytes > Self::MOST_NAME_BYTES;
        if !self.overflowed {
            self.name_bytes = name_bytes;
            self.kinds.insert(name.to_owned(), kinds);
        }
        !self.overflowed
    }

    pub fn add(&mut self, other: &Self) {
        other.iter().for_each(|(name, kinds)| _ = self.note(name, kinds));
        self.overflowed |= other.overflowed;
    }

    pub fn remove(&mut self, name: &str) {
        if self.kinds.remove(name).is_some() {
            self.name_bytes -= stored_length(name);
        }
    }

    pub fn get(&self, name: &str) -> Option<JsonKinds> {
        self.kinds.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, JsonKinds)> {
        self.kinds.iter().map(|(name, kinds)| (name.as_str(), *kinds))
    }

    pub fn is_empty(&self) -> bool {
        self.kinds.is_empty()
    }

    /// Whether the rows have further fields, for which there was no room.
    pub fn overflowed(&self) -> bool {
        self.overflowed
    }
}

fn stored_length(name: &str) -> usize {
    serde_json::Value::from(name).to_string().len()
}

/// One field of one row.
pub(super) struct FieldOccurrence {
    pub name_hash: u64,
    /// Where the row has the name, with its quotes.
    pub name: Range<usize>,
    pub kind: JsonKinds,
}

/// Collects [`SeenFields`]. A row that is shaped like those before it costs two comparisons for each field.
#[derive(Default)]
pub(super) struct FieldCollector {
    pub seen: SeenFields,
    /// What `seen` holds, by the hashes of the names.
    by_hash: HashMap<u64, JsonKinds>,
    /// The same, for the field that last stood at each position.
    by_position: Vec<Option<(u64, JsonKinds)>>,
}

impl FieldCollector {
    pub(super) fn see(&mut self, row: &str, fields: &[FieldOccurrence]) {
        if self.by_position.len() < fields.len() {
            self.by_position.resize(fields.len(), None);
        }
        for (field, usual) in fields.iter().zip(&mut self.by_position) {
            if usual.is_some_and(|(hash, kinds)| hash == field.name_hash && kinds.includes(field.kind)) {
                continue;
            }
            let known = self.by_hash.get(&field.name_hash).copied();
            let kinds = known.unwrap_or_default() | field.kind;
            if known != Some(kinds)
                && row.get(field.name.clone()).and_then(text_of).is_some_and(|name| self.seen.note(&name, kinds))
            {
                self.by_hash.insert(field.name_hash, kinds);
            }
            *usual = Some((field.name_hash, kinds));
        }
    }
}
