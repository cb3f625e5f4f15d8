//! The queued rows that are about to take over a record, as after a change of key or a move to another route.
//! Deletes go first, so without a look ahead such a record would be deleted and made again.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::Mutex;

use super::batches::RowBatches;
use super::register::{RecordAddresses, Register};
use crate::base::{Digest, Key, Result, Timestamp};
use crate::records::{Entry, EntryType, PartitionRef};
use crate::runtime::Pages;
use crate::workers::planning::{DesiredState, Planner};

/// If more changes than this are queued, deletes wait until the queue is shorter.
const MOST_LOOKED_AT: usize = 50_000;
const ENTRIES_PER_READ: usize = 500;

pub(super) struct Successor {
    pub route: String,
    pub partition: String,
    pub key: Key,
    pub content: Digest,
    /// The exact digest of its address. `manner` is that of its route's addressing.
    pub exact: Digest,
    pub manner: Digest,
}

impl Successor {
    pub(crate) fn partition_ref(&self) -> PartitionRef<'_> {
        PartitionRef { route: &self.route, partition: &self.partition }
    }
}

#[derive(Default)]
pub(super) struct Successors {
    pub too_many: bool,
    by_address: HashMap<Digest, Vec<Successor>>,
}

impl Successors {
    pub(crate) fn of(&self, address: Digest) -> &[Successor] {
        self.by_address.get(&address).map_or(&[], Vec::as_slice)
    }
}

/// Caches the last search of the queues, so that the pages of a long step share it.
#[derive(Default)]
pub(super) struct LookAhead(Mutex<Option<(String, Timestamp, Arc<Successors>)>>);

impl LookAhead {
    /// The successors to the records of `own`, as they were at `since` or later.
    pub(super) async fn successors(&self, own: &Register<'_>, since: Timestamp) -> Result<Arc<Successors>> {
        let mut last = self.0.lock().await;
        if let Some((_, _, found)) = last.as_ref().filter(|(route, at, _)| route == own.place.route && *at > since) {
            return Ok(found.clone());
        }
        let began = own.slice.runtime.now();
        let found = Arc::new(look(own).await?);
        *last = Some((own.place.route.to_owned(), began, found.clone()));
        Ok(found)
    }
}

async fn look(own: &Register<'_>) -> Result<Successors> {
    let mut queued: Vec<(&str, String, Key)> = Vec::new();
    for route in own.sharing_routes() {
        let keeps_partition = own.config.routes[route].target.as_ref().is_some_and(|it| it.partition == "${partition}");
        let range = Entry::range(route, keeps_partition.then_some(&own.lane.partition), None, ENTRIES_PER_READ);
        let mut pages = Pages::<Entry>::new(&own.slice.runtime.db, range);
        while let Some(page) = pages.next().await? {
            let entries = page.into_iter().map(|stored| stored.record);
            let changes =
                entries.filter(|it| it.kind == EntryType::Synchronize && it.lane.partition == own.lane.partition);
            queued.extend(changes.map(|entry| (route, entry.partition, entry.key)));
            if queued.len() > MOST_LOOKED_AT {
                return Ok(Successors { too_many: true, ..Successors::default() });
            }
        }
    }
    let mut successors = Successors::default();
    for group in queued.chunk_by(|a, b| (a.0, &a.1) == (b.0, &b.1)) {
        let keys: Vec<Key> = group.iter().map(|(_, _, key)| key.clone()).collect();
        note(own, PartitionRef { route: group[0].0, partition: &group[0].1 }, &keys, &mut successors).await?;
    }
    Ok(successors)
}

async fn note(own: &Register<'_>, place: PartitionRef<'_>, keys: &[Key], found: &mut Successors) -> Result<()> {
    let (runtime, config) = (own.slice.runtime, own.config);
    let Some(planner) = Planner::new(runtime, config, place).await? else { return Ok(()) };
    let register = Register::new(own.slice, config, place, planner.target, &planner.to)?;
    // A target that cannot be opened takes nothing over.
    let Ok(target) = runtime.connectors.target(config, place.route, place.partition, &planner.to.lane.partition).await
    else {
        return Ok(());
    };
    let mut batches = RowBatches::of(runtime, place, keys).await?;
    while let Some((keys, rows)) = batches.next().await? {
        for (key, planned) in keys.iter().zip(planner.all(&rows).await?) {
            let DesiredState::Payload(payload) = planned.desired else { continue };
            let RecordAddresses { record, lookup } = register.wanted_addresses(target.as_ref(), key, &payload);
            for address in record.into_iter().chain(lookup) {
                let (content, exact, manner) = (payload.content, address.exact, register.addressing.manner);
                let (route, partition) = (place.route.to_owned(), place.partition.to_owned());
                let successor = Successor { route, partition, key: key.clone(), content, exact, manner };
                found.by_address.entry(address.loose).or_default().push(successor);
            }
        }
    }
    Ok(())
}
