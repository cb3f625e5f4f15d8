//! Dead letters: rows that no dispatch rule takes, items that are not rows, and records whose key is taken.

use bytes::Bytes;
use erpsync_replica::RowParser;

use super::{Content, Entry, PartitionRef};
use crate::base::{Deserialize, IgnoredAny, ItemKey, Key, Range, Result, Route, Row, Serialize, Timestamp};

const ERROR_CHARACTERS: usize = 1000;

/// A parked record. The queue lists it with the status `undispatched`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DeadLetter {
    pub partition: String,
    /// For an item that is not a row, a hash of its content.
    pub key: Key,
    pub label: Option<String>,
    pub error: String,
    pub since: Timestamp,
    /// `None` for a row that is in the version.
    pub content: Option<Content>,
    /// The route that dispatched it, if it is parked because another route's record has its key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

impl DeadLetter {
    pub(crate) fn item_key(place: PartitionRef<'_>, key: &Key) -> ItemKey {
        ItemKey::new(format!("strays#{}", place.route), Entry::item_key(place, key).name)
    }

    /// The key under which a dispatched row is parked.
    pub(crate) fn key_from(key: &Key, from: &str) -> Key {
        Key::new(format!("{key}@{from}"))
    }

    /// Where it is stored once an operator has skipped it.
    pub(crate) fn skipped_key(place: PartitionRef<'_>, key: &Key) -> ItemKey {
        ItemKey::new(format!("skipped-strays#{}", place.route), Entry::item_key(place, key).name)
    }

    pub(crate) fn range(route: &str, partition: Option<&str>, after: Option<String>, limit: usize) -> Range {
        Range { collection: format!("strays#{route}"), ..Entry::range(route, partition, after, limit) }
    }

    pub(crate) fn skipped_range(route: &str, partition: Option<&str>, after: Option<String>, limit: usize) -> Range {
        Range { collection: format!("skipped-strays#{route}"), ..Entry::range(route, partition, after, limit) }
    }

    pub(crate) fn new(place: PartitionRef<'_>, key: Key, error: &str, since: Timestamp) -> Self {
        let error = error.chars().take(ERROR_CHARACTERS).collect();
        Self { partition: place.partition.to_owned(), key, label: None, error, since, content: None, from: None }
    }
}

/// Checks that pushed or drained content is a row with a key.
pub(crate) struct RowValidator(RowParser);

impl RowValidator {
    pub(crate) fn new(route: &Route) -> Self {
        Self(RowParser::new(&route.source.key, &route.source.ignore, None))
    }

    pub(crate) fn row(&mut self, content: &Bytes) -> Result<Row, String> {
        let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content).trim_ascii();
        serde_json::from_slice::<IgnoredAny>(content).map_err(|error| format!("it is not JSON: {error}"))?;
        Ok(self.0.parse(&Bytes::copy_from_slice(content)).map_err(|error| error.to_string())?.0)
    }
}
