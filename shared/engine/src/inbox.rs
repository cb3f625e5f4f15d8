//! The keys that events have named, and that no read has settled yet.

use std::collections::BTreeSet;

use erpsync_core::Key;
use erpsync_core::job::JobUpdate;
use erpsync_core::store::{Expect, ItemKey, Range, Write, limits};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Engine;
use crate::error::{Error, Result};
use crate::handed::Parcel;
use crate::jobs::Slice;
use crate::partition::Place;

/// Leaves room for the lease.
pub(crate) const KEYS_PER_COMMIT: usize = limits::WRITES_PER_COMMIT - 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InboxKey {
    pub key: Key,
    /// The first ticket of the read job that begins after the key's latest arrival.
    pub ticket: u64,
    /// Why the last read could not settle it.
    pub error: Option<String>,
    pub failures: u32,
    pub retry_at: Option<Timestamp>,
}

impl InboxKey {
    pub(crate) fn item_key(place: Place<'_>, key: &Key) -> ItemKey {
        ItemKey::new(format!("inbox#{}", place.route), format!("{}\t{}", place.partition, key.sortable()))
    }

    /// In key order.
    pub(crate) fn range(place: Place<'_>, after: Option<&Key>, limit: usize) -> Range {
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

/// A read that began before the keys were all visible must not settle them. So if one has begun, they are stored
/// again, for the next.
pub(crate) async fn append(slice: &Slice<'_>, place: Place<'_>, keys: &[Key]) -> Result<()> {
    let job = place.read_job();
    let next_ticket = || async { Ok::<_, Error>(JobUpdate::read(&slice.engine.db, &job).await?.job.next_ticket()) };
    let mut ticket = next_ticket().await?;
    for keys in keys.chunks(KEYS_PER_COMMIT) {
        loop {
            let put = |key: &Key| {
                let record = InboxKey { key: key.clone(), ticket, error: None, failures: 0, retry_at: None };
                Write::put(InboxKey::item_key(place, key), &record, Expect::Anything)
            };
            slice.commit(keys.iter().map(put).collect()).await?;
            let stored_for = std::mem::replace(&mut ticket, next_ticket().await?);
            if stored_for == ticket {
                break;
            }
        }
    }
    Ok(())
}

impl Engine {
    pub(crate) async fn has_inbox(&self, place: Place<'_>) -> Result<bool> {
        Ok(self.has_any(InboxKey::range(place, None, 1)).await? || self.has_any(Parcel::range(place, 0, 1)).await?)
    }

    pub(crate) async fn has_any(&self, range: Range) -> Result<bool> {
        Ok(!self.db.range::<IgnoredAny>(&Range { limit: 1, ..range }).await?.is_empty())
    }

    /// Those partitions of a route, from `first` to `last`, that have keys. It costs by their number.
    pub(crate) async fn partitions_with_keys(&self, route: &str, first: &str, last: &str) -> Result<BTreeSet<String>> {
        let (mut found, mut range) = (BTreeSet::new(), InboxKey::of_route(route, 1));
        range.after = Some(first.to_owned());
        while let Some(item) = self.db.range::<IgnoredAny>(&range).await?.pop()
            && let Some((partition, _)) = item.key.name.split_once('\t').filter(|(partition, _)| *partition <= last)
        {
            // A line feed sorts right behind the tab.
            range.after = Some(format!("{partition}\n"));
            found.insert(partition.to_owned());
        }
        Ok(found)
    }
}
