//! Promises 3 to 5, for records that are drained, pushed or dispatched.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use erpsync_core::Key;
use erpsync_core::store::{Range, Store, Write};
use object_store::ObjectStoreExt;
use serde_json::Value;

use super::auditor::{ALL, Rows};
use super::{Promise, converges, dispatched, record};
use crate::faults::CoveragePoint;
use crate::plan::{Feed, PartitionRef};
use crate::world::World;

pub(super) fn after_ingest_write(world: &World, route: &str, write: &Write) {
    let (partition, _) = write.key.name.split_once('\t').expect("a parcel's name begins with its partition");
    let (place, parcel) = (world.plan.place(route, partition), write.value.as_deref().map(record).unwrap_or_default());
    let rows = parcel["records"].as_array().into_iter().flatten().filter_map(|it| it["row"]["text"].as_str());
    world.auditor.ledger().ingested.extend(rows.map(|row| (place, Bytes::from(row.to_owned()))));
}

/// What is parked as undispatched, with its content unless it is a row of the version.
pub(super) async fn parked(world: &World, place: PartitionRef) -> BTreeMap<Key, Option<Bytes>> {
    let (collection, prefix) = (format!("strays#{}", place.route), format!("{}\t", place.partition));
    let stored = world.store.range(&Range { collection, prefix, limit: ALL, ..Range::default() }).await;
    let mut parked = BTreeMap::new();
    for stray in stored.expect("memory answers").iter().map(|item| record(&item.value)) {
        let content = match (&stray["content"]["text"], &stray["content"]["file"]) {
            (Value::String(text), _) => Some(text.clone().into()),
            (_, Value::String(path)) => {
                async { world.objects.get(&path.as_str().into()).await?.bytes().await }.await.ok()
            }
            _ => None,
        };
        parked.insert(Key::new(stray["key"].as_str().expect("a key is text").to_owned()), content);
    }
    parked
}

async fn is_parked(world: &World, place: PartitionRef, content: &Bytes) -> bool {
    parked(world, place).await.values().flatten().any(|parked| parked == content)
}

/// Whether a target that is written once gets the records that are ingested here.
pub(crate) fn is_written_once(world: &World, place: PartitionRef) -> bool {
    let mut receivers = world.plan.places().filter(|other| world.plan.origin(*other) == place);
    world.plan.feed(place) != Feed::Read
        && receivers.any(|other| world.plan.route(other).target.is_some_and(|target| !target.updates))
}

/// The keys whose last record is parked, since an earlier one has their place in a target that is written once.
pub(super) async fn clashing_keys(world: &World, place: PartitionRef) -> BTreeSet<Key> {
    if !is_written_once(world, place) {
        return BTreeSet::new();
    }
    let (parked, table) = (parked(world, place).await, world.table(place));
    let is_parked = |row: &String| parked.values().flatten().any(|content| content == row.as_bytes());
    let clashing = table.states().filter(|(_, state)| state.json.as_ref().is_some_and(is_parked));
    clashing.map(|(key, _)| key.clone()).inspect(|_| world.cover(CoveragePoint::ClashParked)).collect()
}

/// No two ingested rows are equal, so a commit of this content is one of this record.
pub(crate) async fn check_durable(world: &World, place: PartitionRef, content: &Bytes) {
    let was_stored = world.auditor.ledger().ingested.contains(&(place, content.clone()));
    if !was_stored && !is_parked(world, place, content).await {
        world.breaks(Promise::Positions, format!("{place}: {content:?} is acknowledged, but is not stored"));
    }
}

/// Each state of a key that can have been ingested so far, oldest first; `None` for a delete.
fn states(world: &World, place: PartitionRef, key: &Key) -> Vec<Option<String>> {
    if world.plan.feed(place) == Feed::Dispatched {
        return dispatched::states(world, place, key);
    }
    world.table(place).history.get(key).into_iter().flatten().map(|state| state.json.clone()).collect()
}

pub(super) fn wrong_row(world: &World, place: PartitionRef, rows: &Rows) -> Option<String> {
    let is_foreign = |(key, row): &(&Key, &String)| !states(world, place, key).iter().flatten().any(|it| it == *row);
    rows.iter().find(is_foreign).map(|(_, row)| format!("{row} was never ingested"))
}

/// Nothing is inferred from absence: a row leaves only for a delete that came after it.
pub(super) fn check_deletes(world: &World, place: PartitionRef, before: &Rows, rows: &Rows) {
    for (key, row) in before.iter().filter(|(key, _)| !rows.contains_key(key)) {
        let is_dispatched = world.plan.feed(place) == Feed::Dispatched;
        world.cover(if is_dispatched { CoveragePoint::RowLeftItsRoute } else { CoveragePoint::PushedDelete });
        let mut since = states(world, place, key).into_iter().skip_while(|state| state.as_ref() != Some(row));
        if !since.any(|state| state.is_none()) {
            world.breaks(Promise::Deletes, format!("{place}: {row} is deleted, but no delete was pushed"));
        }
    }
}

/// Pushed and dispatched records start their own runs. What a cancelled drain has stored waits for the next.
pub(crate) async fn unprocessed_record(world: &World) -> Option<String> {
    for place in world.plan.places().filter(|place| matches!(world.plan.feed(*place), Feed::Pushed | Feed::Dispatched))
    {
        let pushes = world.plan.feed(place) == Feed::Pushed && world.plan.failing != Some(place.partition);
        if pushes && !world.outbox(place).items.is_empty() {
            return Some(format!("{place}: a push is not acknowledged"));
        }
        let waiting = world.auditor.partition(place).await.handed_in;
        if waiting > 0 {
            return Some(format!("{place}: {waiting} records that were ingested are in no version"));
        }
    }
    None
}

pub(crate) async fn check_pushed(world: &World) {
    for place in world.plan.working_places().filter(|place| world.plan.feed(*place) == Feed::Pushed) {
        converges::check_version(world, place, Promise::Positions).await;
    }
}

/// The queue is empty, each key has its last item in the version or parked, and every item that is no row is parked.
pub(crate) async fn check_drained(world: &World, place: PartitionRef) {
    let left = world.outbox(place).items.len();
    let junk = world.outbox(place).junk.clone();
    if left > 0 {
        world.breaks(Promise::Converges, format!("{place}: a drain has left {left} items in the queue"));
    }
    converges::check_version(world, place, Promise::Positions).await;
    for content in junk {
        world.cover(CoveragePoint::ItemParked);
        if !is_parked(world, place, &content).await {
            world.breaks(Promise::Positions, format!("{place}: {content:?} is neither in the queue nor parked"));
        }
    }
}
