//! The inbox: the keys that events have named and no read has settled yet, and requests to rescan a partition.

use erpsync_core::Key;
use erpsync_core::store::{ItemKey, Range, limits};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::PartitionRef;
use crate::error::Result;

/// Leaves room for the lease.
pub(crate) const KEYS_PER_COMMIT: usize = limits::WRITES_PER_COMMIT - 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InboxKey {
    pub key: Key,
    /// The first ticket of the read job that begins after the key's latest arrival.
    #[serde(rename = "ticket")]
    pub sequence: u64,
    /// Why the last read could not settle it.
    pub error: Option<String>,
    pub failures: u32,
    pub retry_at: Option<Timestamp>,
}

impl InboxKey {
    pub(crate) fn item_key(place: PartitionRef<'_>, key: &Key) -> ItemKey {
        ItemKey::new(format!("inbox#{}", place.route), format!("{}\t{}", place.partition, key.sortable()))
    }

    /// In key order.
    pub(crate) fn range(place: PartitionRef<'_>, after: Option<&Key>, limit: usize) -> Range {
        let after = after.map(|key| Self::item_key(place, key).name);
        Range { prefix: format!("{}\t", place.partition), after, ..Self::of_route(place.route, limit) }
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range { collection: format!("inbox#{route}"), limit, ..Range::default() }
    }
}

/// The keys that an expression gave: one, or a list. Null and empty text name none.
pub(crate) fn keys_in(fields: &[String], value: &Value) -> Result<Vec<Key>, String> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let named = values.iter().filter(|key| !key.is_null() && *key != "");
    named.map(|key| Key::of_value(fields, key).map_err(|error| error.to_string())).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rescan {
    /// Some records have changed.
    Changes,
    /// Some may be gone, too.
    Everything,
}

impl Rescan {
    pub(crate) const WIDEST_FIRST: [Self; 2] = [Self::Everything, Self::Changes];

    pub(crate) fn key(self) -> Key {
        Key::new(match self {
            Self::Changes => "\u{1}changes",
            Self::Everything => "\u{1}everything",
        })
    }

    pub(crate) fn is_key(key: &Key) -> bool {
        key.as_str().starts_with('\u{1}') && Self::WIDEST_FIRST.iter().any(|rescan| rescan.key() == *key)
    }
}
