//! The keys that events have named, and that no read has settled yet.

use erpsync_core::Key;
use erpsync_core::job::JobUpdate;
use erpsync_core::store::{Expect, ItemKey, Range, Write, limits};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::error::Result;
use crate::jobs::Slice;
use crate::partition::Place;

/// Leaves room for the lease, and for a job with its alarm.
pub(crate) const KEYS_PER_COMMIT: usize = limits::WRITES_PER_COMMIT - 4;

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

/// Each commit also rewrites the read job, so no read can begin between the look at its tickets and the keys.
pub(crate) async fn append(slice: &Slice<'_>, place: Place<'_>, keys: &[Key]) -> Result<()> {
    for keys in keys.chunks(KEYS_PER_COMMIT) {
        loop {
            let update = JobUpdate::read(&slice.engine.db, &place.read_job()).await?;
            let put = |key: &Key| {
                let record = InboxKey {
                    key: key.clone(),
                    ticket: update.job.next_ticket(),
                    error: None,
                    failures: 0,
                    retry_at: None,
                };
                Write::put(InboxKey::item_key(place, key), &record, Expect::Anything)
            };
            match slice.commit(keys.iter().map(put).chain(update.writes()).collect()).await {
                Err(error) if error.is_conflict() => continue,
                other => break other?,
            }
        }
    }
    Ok(())
}

impl Engine {
    pub(crate) async fn has_inbox(&self, place: Place<'_>) -> Result<bool> {
        Ok(!self.db.range::<InboxKey>(&InboxKey::range(place, None, 1)).await?.is_empty())
    }
}
