//! The inbox: the keys that events have named and no read has settled yet, and requests to rescan a partition.

use super::PartitionRef;
use crate::base::{Deserialize, ItemKey, Key, Range, Result, Serialize, Timestamp, Value, limits};

pub(crate) const KEYS_PER_COMMIT: usize = limits::WRITES_PER_COMMIT - 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InboxKey {
    pub key: Key,
    /// The sequence number of the first read that begins after the key last arrived. No earlier read removes it.
    #[serde(rename = "ticket")]
    pub sequence: u64,
    /// Why the last read could not read the record.
    pub error: Option<String>,
    pub failures: u32,
    pub retry_at: Option<Timestamp>,
}

impl InboxKey {
    pub(crate) fn item_key(place: PartitionRef<'_>, key: &Key) -> ItemKey {
        ItemKey::new(format!("inbox#{}", place.route), format!("{}\t{}", place.partition, key.sortable()))
    }

    pub(crate) fn range(place: PartitionRef<'_>, after: Option<&Key>, limit: usize) -> Range {
        let after = after.map(|key| Self::item_key(place, key).name);
        Range { prefix: format!("{}\t", place.partition), after, ..Self::of_route(place.route, limit) }
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range::first(format!("inbox#{route}"), limit)
    }
}

/// The keys that an expression gave, as one value or a list. Null and empty text are skipped.
pub(crate) fn keys_in(fields: &[String], value: &Value) -> Result<Vec<InboxItem>, String> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let named = values.iter().filter(|key| !key.is_null() && *key != "");
    named.map(|key| Key::of_value(fields, key).map(InboxItem::from).map_err(|error| error.to_string())).collect()
}

/// What waits in an inbox. Each is stored as a [`Key`], and only the two conversions know how a rescan is spelled.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum InboxItem {
    Record(Key),
    Rescan(Rescan),
}

/// The wider read that an event calls for when it names no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rescan {
    /// Some records have changed.
    Changes,
    /// Some may be gone, too.
    Everything,
}

impl Rescan {
    pub(crate) const WIDEST_FIRST: [Self; 2] = [Self::Everything, Self::Changes];

    fn spelling(self) -> &'static str {
        match self {
            Self::Changes => "\u{1}changes",
            Self::Everything => "\u{1}everything",
        }
    }
}

impl From<InboxItem> for Key {
    fn from(item: InboxItem) -> Self {
        match item {
            InboxItem::Record(key) => key,
            InboxItem::Rescan(rescan) => Self::new(rescan.spelling()),
        }
    }
}

impl From<Key> for InboxItem {
    fn from(key: Key) -> Self {
        let rescan = Rescan::WIDEST_FIRST.into_iter().find(|rescan| rescan.spelling() == key.as_str());
        rescan.map_or(Self::Record(key), Self::Rescan)
    }
}
