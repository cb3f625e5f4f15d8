//! Puts back what a restore has left out of the index of due entries. Without it, no pass finds the entry.

use serde::de::IgnoredAny;

use super::entry::Entry;
use crate::error::Result;
use crate::jobs::Slice;
use crate::partition::Place;

/// Gives how many of `entries` it had to mend.
pub(crate) async fn mend_index(slice: &Slice<'_>, place: Place<'_>, entries: Vec<&Entry>) -> Result<u64> {
    let db = &slice.engine.db;
    let (entries, keys): (Vec<_>, Vec<_>) =
        entries.into_iter().filter_map(|entry| Some((entry, entry.index_key(place.route)?))).unzip();
    if keys.is_empty() {
        return Ok(0);
    }
    let (found, mut mended) = (db.get_many::<IgnoredAny>(&keys).await?, 0);
    for ((entry, index_key), _) in entries.into_iter().zip(keys).zip(found).filter(|(_, found)| found.is_none()) {
        // Most often, a pass has moved it on meanwhile.
        let stored = db.get::<Entry>(&Entry::item_key(place, &entry.key)).await?;
        if let Some(stored) = stored.filter(|it| it.record.index_key(place.route).as_ref() == Some(&index_key)) {
            match slice.commit(Entry::writes(place, &entry.key, Some(&stored), Some(&stored.record))).await {
                Err(error) if error.is_conflict() => {}
                other => mended += other.map(|()| 1)?,
            }
        }
    }
    Ok(mended)
}
