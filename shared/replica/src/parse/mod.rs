//! Turns a source's JSON into a row, in one pass and without building a tree.

mod seen;
mod text;
mod walk;

use std::borrow::Cow;

use bytes::Bytes;
use erpsync_core::{Digest, Key, KeyError};

use crate::{Row, RowError};
use seen::FieldCollector;
pub use seen::{JsonKinds, SeenFields};
use walk::{Buffers, RowScanner, WantedField};

/// What becomes of OData v2's links to related records, `"Lines": {"__deferred": {"uri": …}}`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeferredLinks {
    #[default]
    Kept,
    /// They are not stored, but count in the hash and as fields, so that a row equals one that was stored with them.
    Hashed,
    /// They are transport metadata.
    Dropped,
}

/// Finds a row's key and hash, and the JSON to store.
///
/// The hash ignores the order of fields, white space, how strings are escaped, transport metadata
/// and the ignored top-level fields. The order of arrays and the digits of numbers count.
pub struct RowParser {
    key_fields: Vec<String>,
    /// The top-level fields that matter: those of the key, then the watched one, then the ignored ones.
    fields: Vec<WantedField>,
    watches: bool,
    links: DeferredLinks,
    buffers: Buffers,
    collector: FieldCollector,
}

impl RowParser {
    pub const MAX_BYTES: usize = 16 << 20;
    /// Leaves room to wrap a row within the 128 levels that serde_json reads.
    pub const MAX_DEPTH: usize = 100;

    pub fn new(key_fields: &[String], ignore: &[String], watch: Option<&str>) -> Self {
        let wanted = key_fields.iter().map(String::as_str).chain(watch).map(|name| WantedField::new(name, false));
        let fields = wanted.chain(ignore.iter().map(|name| WantedField::new(name, true))).collect();
        let (links, buffers, collector) = Default::default();
        Self { key_fields: key_fields.to_vec(), fields, watches: watch.is_some(), links, buffers, collector }
    }

    pub fn with_deferred_links(self, links: DeferredLinks) -> Self {
        Self { links, ..self }
    }

    /// The top-level fields of all rows that it has given.
    pub fn seen_fields(&self) -> &SeenFields {
        &self.collector.seen
    }

    /// Returns the row, and the watched field's JSON if the row has that field, even if it is `null`.
    ///
    /// `json` must be one valid JSON value; not every fault in it is noticed. The row's JSON is `json`
    /// without white space between tokens and without transport metadata. If it has neither, the row
    /// shares its memory.
    pub fn parse(&mut self, json: &Bytes) -> Result<(Row, Option<Bytes>), RowError> {
        if json.len() > Self::MAX_BYTES {
            return Err(RowError::TooLarge(json.len()));
        }
        let text = std::str::from_utf8(json).map_err(|_| RowError::NotUtf8)?;
        let (hash, compacted) = RowScanner::new(json, self.links, &mut self.fields, &mut self.buffers).row()?;
        let stored = compacted.map_or_else(|| json.clone(), Bytes::copy_from_slice);

        let parts = self.fields[..self.key_fields.len()].iter().map(|field| key_part(field, text));
        let key = Key::from_parts(&self.key_fields, &parts.collect::<Result<Vec<_>, _>>()?)?;
        self.collector.see(text, &self.buffers.top_level);
        let watched = self.watches.then(|| self.fields[self.key_fields.len()].value.clone()).flatten();
        Ok((Row { key, hash: Digest(hash), json: stored, deleted: false }, watched.map(|range| json.slice(range))))
    }
}

/// The text that `Key::of_row` takes from the field.
fn key_part<'a>(field: &WantedField, row: &'a str) -> Result<Cow<'a, str>, RowError> {
    let value = field.value.clone().map_or("null", |range| &row[range]);
    match value.as_bytes() {
        b"null" => Err(KeyError::Missing(field.name.clone()).into()),
        [b'{' | b'[', ..] => Err(KeyError::NotScalar(field.name.clone()).into()),
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => Ok(value[1..value.len() - 1].into()),
        // Only half a surrogate pair can make this fail.
        [b'"', ..] => serde_json::from_str::<String>(value).map(Cow::from).map_err(|_| RowError::NotUtf8),
        // serde_json writes exponents in one way.
        [b'-' | b'0'..=b'9', ..] if value.contains(['e', 'E']) => {
            let number: serde_json::Number = serde_json::from_str(value).map_err(|_| RowError::Malformed)?;
            Ok(number.to_string().into())
        }
        _ => Ok(value.into()),
    }
}
