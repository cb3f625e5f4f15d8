//! Promise 11: clean-up removes only what is past `keep` and no longer wanted, and in the end all of that.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::config::Keep;
use erpsync_core::store::{ItemKey, Range, Store, Write};
use erpsync_engine::RowsQuery;
use erpsync_replica::{Layer, Replica};
use futures::TryStreamExt;
use jiff::Timestamp;
use object_store::ObjectStore;
use object_store::path::Path;
use serde_json::{Value, json};

use super::auditor::ALL;
use super::{Promise, record};
use crate::faults::CoveragePoint;
use crate::plan::PartitionRef;
use crate::world::World;

/// What clean-up has done, and what is stored.
#[derive(Default)]
pub(super) struct Removals {
    items: BTreeSet<ItemKey>,
    files: BTreeSet<Path>,
    versions: BTreeMap<ItemKey, (Timestamp, Vec<Layer>)>,
    /// The last moment at which a reader could come by a file through a version that is gone.
    released_at: BTreeMap<String, Timestamp>,
}

pub(super) fn after_write(world: &World, write: &Write) {
    let removals = &mut world.auditor.ledger().removals;
    match &write.value {
        Some(value) => {
            removals.items.insert(write.key.clone());
            if write.key.collection.starts_with("versions#") {
                let version = record(value);
                let parts = serde_json::from_value(json!([version["created_at"], version["layers"]]));
                removals.versions.insert(write.key.clone(), parts.expect("a version has its time and layers"));
            }
        }
        None => _ = removals.items.remove(&write.key),
    }
}

pub(super) async fn after_version_removal(world: &World, key: &ItemKey, place: &str) {
    let (route, partition) = place.split_once('#').expect("a route and a partition");
    if world.is_purged(route) {
        return;
    }
    let (place, number) = (world.plan.place(route, partition), key.name.parse::<u64>().expect("a version's number"));
    let (ready, keep) = (world.auditor.partition(place).await.version.unwrap_or(0), world.plan.keep);
    let (created_at, layers) = world.auditor.ledger().removals.versions[key].clone();
    let paths = Replica::new(world.objects.clone()).paths_of(&layers).await.unwrap_or_default();
    world.auditor.ledger().removals.released_at.extend(paths.into_iter().map(|path| (path, world.now())));
    if number + keep.versions > ready || created_at + keep.age() > world.now() {
        world
            .breaks(Promise::Retention, format!("{place}: version {number} of {ready}, from {created_at}, is removed"));
    }
    world.cover(CoveragePoint::VersionRemoved);
}

/// In the instant after clean-up has deleted a file.
pub(crate) async fn after_file_removal(world: &World, path: &Path) {
    world.auditor.ledger().removals.files.insert(path.clone());
    let route = path.as_ref().split('/').nth(1).expect("files are kept by route");
    if !world.is_purged(route) {
        world.cover(CoveragePoint::SegmentRemoved);
        let released_at = world.auditor.ledger().removals.released_at.get(path.as_ref()).copied();
        if let Some(at) = released_at.filter(|at| *at + world.plan.periods.grace > world.now()) {
            world.breaks(Promise::Retention, format!("{path} is removed, but a reader may have begun on it at {at}"));
        }
        if files_in_use(world, Some(route)).await.is_none_or(|used| used.contains(path.as_ref())) {
            world.breaks(
                Promise::Retention,
                format!("{path} is removed, but a version, a held delete or a parked item needs it"),
            );
        }
    }
}

/// Whoever it is: a read, a delivery, a worker that was replaced, or a person.
pub(crate) fn before_fetch(world: &World, path: &Path) {
    if world.auditor.ledger().removals.files.contains(path) {
        world.breaks(Promise::Retention, format!("{path} is wanted after clean-up has removed it"));
    }
}

async fn records(world: &World, collection: String) -> Vec<Value> {
    let items = world.store.range(&Range { collection, limit: ALL, ..Range::default() }).await;
    items.expect("memory answers").iter().map(|item| record(&item.value)).collect()
}

/// `None` if an index is missing.
async fn files_in_use(world: &World, route: Option<&str>) -> Option<BTreeSet<String>> {
    let (mut layers, mut contents) = (Vec::new(), Vec::new());
    for PartitionRef { route, partition } in
        world.plan.places().filter(|it| route.is_none_or(|route| it.route == route))
    {
        for mut version in records(world, format!("versions#{route}#{partition}")).await {
            layers.extend(serde_json::from_value::<Vec<Layer>>(version["layers"].take()).expect("layers"));
        }
        for mut state in records(world, format!("partitions#{route}")).await {
            layers.extend(serde_json::from_value::<Option<Layer>>(state["held"]["rows"].take()).expect("a layer"));
        }
        for stray in records(world, format!("strays#{route}")).await {
            contents.extend(stray["content"]["file"].as_str().map(str::to_owned));
        }
    }
    let mut paths = Replica::new(world.objects.clone()).paths_of(&layers).await.ok()?;
    paths.extend(contents);
    Some(paths)
}

pub(crate) async fn files(world: &World) -> Vec<String> {
    world.objects.list(None).map_ok(|object| object.location.to_string()).try_collect().await.expect("memory answers")
}

pub(crate) fn items(world: &World) -> Vec<ItemKey> {
    world.auditor.ledger().removals.items.iter().cloned().collect()
}

/// What clean-up should have removed, and has not yet.
pub(crate) async fn leftover(world: &World) -> Option<String> {
    for place in world.plan.places() {
        let kept = records(world, format!("versions#{}#{}", place.route, place.partition)).await.len();
        if matches!(world.plan.keep, Keep { versions, days: 0 } if kept as u64 > versions) {
            return Some(format!("{place} still has {kept} versions"));
        }
    }
    let used = files_in_use(world, None).await.unwrap_or_default();
    files(world).await.into_iter().find(|path| !used.contains(path)).map(|path| format!("nothing refers to {path}"))
}

/// Reads a version a few rows at a time, as a person does while runs and clean-up go on. The answer is all
/// of it, or else says that it is no longer kept.
pub(crate) async fn check_paged_read(world: &World, engine: &erpsync_engine::Engine, place: PartitionRef) {
    let versions = world.auditor.ledger().versions.get(&place).cloned().unwrap_or_default();
    let back = world.dice().rng.usize(..3);
    let Some(index) = versions.len().checked_sub(1 + back) else { return };
    // The commit that published it may not have returned yet.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let (partition, version) = (Some(place.partition.to_owned()), Some(index as u64 + 1));
    let (mut query, mut keys) = (RowsQuery { partition, version, ..RowsQuery::default() }, Vec::new());
    loop {
        match engine.keyed_rows(place.route, &query, 10).await {
            Ok(part) => {
                keys.extend(part.items.into_iter().map(|row| row.key));
                query.after = part.next;
            }
            Err(error) if error.to_string().contains("is no longer kept") => {
                return query.after.iter().for_each(|_| world.cover(CoveragePoint::ReaderToldOfRemoval));
            }
            Err(error) => return world.breaks(Promise::Retention, format!("{place}: a reader is told: {error}")),
        }
        if query.after.is_none() {
            break;
        }
        tokio::time::sleep(world.up_to(std::time::Duration::from_secs(40))).await;
    }
    if !keys.iter().eq(versions[index].keys()) {
        world.breaks(Promise::Retention, format!("{place}: a reader gets {keys:?} for version {}", index + 1));
    }
}
