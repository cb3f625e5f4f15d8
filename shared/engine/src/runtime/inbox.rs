//! Adds keys to a partition's inbox, and tells what waits there.

use std::collections::BTreeSet;

use super::{Runtime, Slice};
use crate::base::{Config, Error, IgnoredAny, Key, Result, Write};
use crate::records::{InboxItem, InboxKey, IngestBatch, KEYS_PER_COMMIT, PartitionRef, Rescan};

/// Adds items to the inbox. If a read begins meanwhile it may miss them, so they are stored again for the next.
pub(crate) async fn append_to_inbox(
    slice: &Slice<'_>,
    place: PartitionRef<'_>,
    items: &BTreeSet<InboxItem>,
) -> Result<()> {
    let keys = Vec::from_iter(BTreeSet::from_iter(items.iter().cloned().map(Key::from)));
    let job = place.read_job();
    let next_sequence = || async { Ok::<_, Error>(slice.runtime.job(&job).await?.next_sequence()) };
    let mut sequence = next_sequence().await?;
    for keys in keys.chunks(KEYS_PER_COMMIT) {
        loop {
            let put = |key: &Key| {
                let record = InboxKey { key: key.clone(), sequence, error: None, failures: 0, retry_at: None };
                Write::overwrite(InboxKey::item_key(place, key), &record)
            };
            slice.commit(keys.iter().map(put).collect()).await?;
            let stored_for = std::mem::replace(&mut sequence, next_sequence().await?);
            if stored_for == sequence {
                break;
            }
        }
    }
    Ok(())
}

impl Runtime {
    pub(crate) async fn has_inbox(&self, place: PartitionRef<'_>) -> Result<bool> {
        Ok(self.has_any(InboxKey::range(place, None, 1)).await?
            || self.has_any(IngestBatch::range(place, 0, 1)).await?)
    }

    /// The partitions from `first` to `last` that have keys in their inbox. It takes one read for each that does.
    pub(crate) async fn partitions_with_keys(&self, route: &str, first: &str, last: &str) -> Result<BTreeSet<String>> {
        let (mut found, mut range) = (BTreeSet::new(), InboxKey::of_route(route, 1));
        range.after = Some(first.to_owned());
        while let Some(item) = self.db.range::<IgnoredAny>(&range).await?.pop()
            && let Some((partition, _)) = item.key.name.split_once('\t').filter(|(partition, _)| *partition <= last)
        {
            range.after = Some(format!("{partition}\n"));
            found.insert(partition.to_owned());
        }
        Ok(found)
    }

    /// The widest rescan that waits in the inbox.
    pub(crate) async fn requested_rescan(&self, config: &Config, place: PartitionRef<'_>) -> Result<Option<Rescan>> {
        let connection = &config.connections[&config.routes[place.route].source.connection];
        if self.systems.capabilities(connection).subscriptions.is_none() {
            return Ok(None);
        }
        let keys = Rescan::WIDEST_FIRST.map(|rescan| InboxKey::item_key(place, &InboxItem::Rescan(rescan).into()));
        let stored = self.db.get_many::<IgnoredAny>(&keys).await?;
        Ok(Rescan::WIDEST_FIRST.into_iter().zip(stored).find_map(|(rescan, stored)| stored.map(|_| rescan)))
    }
}
