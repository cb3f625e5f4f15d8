//! Promise 1: the version equals the source, and the target the mapped version, but for what is listed.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::Key;
use erpsync_engine::RowsQuery;
use serde_json::{Map, Value};

use super::Promise;
use super::auditor::parse;
use crate::plan::{Feed, Place, TargetPlan};
use crate::world::{Shop, World};

pub(crate) async fn check_versions(world: &World) {
    for place in world.plan.working_places() {
        check_version(world, place, Promise::Converges).await;
    }
}

pub(crate) async fn check_version(world: &World, place: Place, promise: Promise) {
    let held = match world.auditor.rows(place, RowsQuery { held: true, ..RowsQuery::default() }).await {
        Ok(held) => held,
        // Until a record is pushed, there is no version.
        Err(_) if world.plan.feed(place) == Feed::Pushed && world.table(place).history.is_empty() => return,
        Err(why) => return world.breaks(promise, format!("{place}: held deletes are unreadable: {why}")),
    };
    let (version, table) = (world.auditor.latest(place), world.table(place));
    for key in table.history.keys() {
        let (source, stored) = (table.row(key), version.get(key));
        if source != stored && !(source.is_none() && held.contains_key(key)) {
            world.breaks(promise, format!("{place}: the source has {source:?}, the version {stored:?}"));
        }
    }
}

pub(crate) async fn check_nothing_is_held(world: &World) {
    for place in world.plan.working_places() {
        if world.auditor.partition(place).await.held_deletes > 0 {
            world.breaks(Promise::Converges, format!("{place}: deletes are held although they were allowed"));
        }
    }
}

/// Without an `edition`, any mapping will do: only a full run lifts records onto the latest.
pub(crate) async fn check_targets(world: &World, promise: Promise, edition: Option<u32>) {
    super::dependents::check(world, promise).await;
    for place in world.plan.places() {
        let Some(target) = world.plan.route(place).target else { continue };
        let entries = world.auditor.entries(place).await;
        let listed: BTreeSet<&Key> = entries.iter().filter(|entry| entry.error.is_some()).map(|e| &e.key).collect();
        let (version, shop) = (world.auditor.latest(place), world.shop());
        let records: BTreeMap<Key, _> = shop.records(place).map(|(_, record)| (Shop::key_of(record), record)).collect();
        for key in version.keys().chain(records.keys()).filter(|key| !listed.contains(key)) {
            let (row, record) = (version.get(key), records.get(key).copied());
            let agree = match (row, record) {
                (Some(row), record) if !target.releases(&parse(row)) => record.is_none() || !target.deletes,
                (Some(row), Some(record)) => is_mapped(target, &parse(row), record, edition),
                (Some(_), None) => false,
                (None, _) => !target.deletes,
            };
            if !agree {
                let (row, record) = (row.map_or("nothing", String::as_str), serde_json::json!(record));
                let how = format!("the version has {row}, the target {record}, and the queue lists no error");
                world.breaks(promise, format!("{place}, edition {edition:?}: {how}"));
            }
        }
    }
}

fn is_mapped(target: TargetPlan, row: &Value, record: &Map<String, Value>, edition: Option<u32>) -> bool {
    let is_current = record.get("name") == row.get("Name")
        && record.get("amount") == row.get("Amount")
        && (target.create_only || record.get("first_name") == row.get("Name"))
        && edition.is_none_or(|edition| record.get("edition") == Some(&edition.into()));
    record.contains_key("first_name") && (is_current || !target.updates)
}
