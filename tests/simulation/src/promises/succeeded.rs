//! Promise 1, at the instant in which a full run says `succeeded`: if the source was quiet, the target is right.
//!
//! This compares the shop with the ERP itself, so no version, held delete or failed entry excuses a record.

use erpsync_core::store::Write;
use erpsync_engine::{EntryStatus, EntryView, PartitionResult};
use jiff::Timestamp;
use serde_json::Value;

use super::auditor::{ALL, Rows};
use super::{Promise, dispatched, record, targets};
use crate::faults::CoveragePoint;
use crate::plan::{Feed, PartitionRef};
use crate::world::World;

pub(super) async fn after_run_write(world: &World, write: &Write) {
    let run = write.value.as_deref().map(record).unwrap_or_default();
    if run["ending"]["state"] != "succeeded" || run["run_type"] != "full" {
        return;
    }
    let began: Timestamp = serde_json::from_value(run["created_at"].clone()).expect("a run has its time");
    let (edition, is_only_configuration) = {
        let setup = world.setup();
        (setup.edition, setup.since.is_some_and(|since| since <= began))
    };
    if !is_only_configuration {
        return;
    }
    // A record that is to be sent once more can still be overwritten by a late request. And a schedule's run waits
    // for delivery only for a while, so it is not responsible for records that have not been tried.
    let is_on_its_way = |entry: &EntryView| {
        entry.status == EntryStatus::Successful || (run["trigger"] != "person" && entry.error.is_none())
    };
    let results = world.auditor.engine.run_results(run["id"].as_str().expect("a run has its id"), None, ALL).await;
    let results = results.expect("the run is stored").items;
    for places in world.plan.sharing_places() {
        if !places
            .iter()
            .all(|place| is_responsible_for(world, &run, &results, *place) && was_quiet(world, *place, began))
        {
            continue;
        }
        world.cover(if world.dice().rates.is_empty() {
            CoveragePoint::SuccessWithoutFaults
        } else {
            CoveragePoint::SuccessAmidFaults
        });
        let rows = Vec::from_iter(places.iter().map(|place| source_rows(world, *place, edition)));
        let sides = Vec::from_iter(places.iter().copied().zip(&rows));
        if let Some(flaw) = targets::wrong_record(world, &sides, Some(edition), is_on_its_way).await {
            let how = format!("{}, edition {edition}: the run {} has succeeded, but {flaw}", places[0], run["id"]);
            world.breaks(Promise::Converges, how);
        }
    }
}

/// A run is responsible for the routes that it names. A scheduled run skips paused ones, and leaves reads in progress
/// and dispatched rows to other runs.
fn is_responsible_for(world: &World, run: &Value, results: &[PartitionResult], place: PartitionRef) -> bool {
    if run["trigger"] != "person" {
        let has_read = |it: &PartitionResult| it.ended && it.route == place.route && it.partition == place.partition;
        return world.plan.feed(place) == Feed::Read && results.iter().any(has_read);
    }
    let origin = world.plan.origin(place);
    let is_named = |name: &str| run["routes"].as_array().is_some_and(|routes| routes.iter().any(|route| route == name));
    world.plan.feed(origin) == Feed::Read
        && (is_named(origin.route) && is_named(place.route))
        && run["partition"].as_str().is_none_or(|partition| partition == place.partition)
}

/// A source that answers with no rows at all cannot be told from an empty one.
fn was_quiet(world: &World, place: PartitionRef, since: Timestamp) -> bool {
    let table = world.table(place);
    table.states().all(|(_, state)| state.since < since) && table.answered_empty_at < Some(since)
}

fn source_rows(world: &World, place: PartitionRef, edition: u32) -> Rows {
    let table = world.table(place);
    let rows = table.states().filter_map(|(key, state)| Some((key.clone(), state.json.clone()?)));
    let is_dispatched = world.plan.feed(place) == Feed::Dispatched;
    rows.filter(|(_, row)| !is_dispatched || dispatched::takes(world, edition, place.route, row)).collect()
}
