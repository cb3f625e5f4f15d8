//! Promise 9: a poison record, a failing partition or an outage stops only itself.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::store::{ItemKey, Write};
use erpsync_engine::{EntryStatus, EntryView, PartitionResult};

use super::auditor::parse;
use super::{Promise, dependents, manual, record};
use crate::faults::{CoveragePoint, NOT_FOUND, SERVER_ERRORS, UNREACHABLE, is_poison};
use crate::plan::{Feed, PartitionRef};
use crate::world::{REFUSED_BY_SHOP, World};

#[derive(Default)]
pub(super) struct Attempts {
    /// Each entry's attempts, and whether it has been tried.
    used: BTreeMap<ItemKey, (u64, bool)>,
    /// The outages that have cost an entry an attempt.
    charged: BTreeSet<(ItemKey, String)>,
}

/// A 500 counts against a record that failed before while others passed. An outage that begins at
/// that moment looks the same, so it can cost that record one attempt, and never a second. So can
/// an outage of 404s that begins just after the API was seen to work, also at the record's first try.
pub(super) fn after_entry_write(world: &World, write: &Write) {
    let entry = write.value.as_deref().map(record).unwrap_or_default();
    match entry["status"].as_str() {
        Some("outcome_unknown") => world.cover(CoveragePoint::OutcomeUnknown),
        Some("successful") => world.cover(CoveragePoint::SentAgainAfterSettle),
        _ => {}
    }
    let (now, error) = (entry["attempts"].as_u64().unwrap_or(0), entry["error"].as_str().unwrap_or_default());
    let attempts = &mut world.auditor.ledger().attempts;
    let (before, tried) =
        attempts.used.insert(write.key.clone(), (now, !entry["tried_at"].is_null())).unwrap_or_default();
    if now <= before {
        return;
    }
    let wrongly = if error.starts_with(SERVER_ERRORS) || error.starts_with(NOT_FOUND) {
        let outage = error.split(';').next().unwrap_or_default().to_owned();
        (!tried && error.starts_with(SERVER_ERRORS)) || !attempts.charged.insert((write.key.clone(), outage))
    } else {
        error.starts_with(UNREACHABLE)
    };
    if wrongly {
        world.breaks(Promise::Isolation, format!("an outage has used an attempt of {entry}"));
    }
}

/// An entry that has no reason to stay: its record is no poison, lacks no parent, and needs no person.
pub(crate) async fn waiting_entry(world: &World) -> Option<String> {
    for place in world.plan.places() {
        let Some(target) = world.plan.route(place).target else { continue };
        let version = world.auditor.latest(place);
        for entry in world.auditor.entries(place).await {
            let poison = version.get(&entry.key).is_some_and(|row| is_poison(&parse(row)["Name"]));
            let refused = poison && entry.error.is_some() && !world.shop().fixed;
            let needs_person = entry.parked && entry.status == EntryStatus::OutcomeUnknown && !target.finds;
            let worn_out = entry.parked && entry.attempts == 6 && !world.shop().fixed;
            let waits =
                entry.status == EntryStatus::ParentNotSynced && dependents::lacks_item(world, place, &entry.key).await;
            let is_held = entry.status == EntryStatus::Held && !world.shop().fixed;
            let hands_over = entry.status == EntryStatus::IdInUse && has_stuck_successor(world, place, &entry).await;
            if worn_out {
                world.cover(CoveragePoint::Parked);
            }
            if !refused && !needs_person && !worn_out && !waits && !is_held && !hands_over {
                return Some(format!("{entry:?} still waits"));
            }
        }
    }
    None
}

/// A delete waits while another route is to take the record over, so also while that route's entry has its own reason
/// to stay.
async fn has_stuck_successor(world: &World, place: PartitionRef, entry: &EntryView) -> bool {
    for route in world.plan.sharers(place.route).into_iter().filter(|route| *route != place.route) {
        let entries = world.auditor.entries(PartitionRef { route, ..place }).await;
        if entries.iter().any(|it| it.key == entry.key && it.error.is_some() && it.status != EntryStatus::IdInUse) {
            return true;
        }
    }
    false
}

/// A record that the shop has never taken is in the queue.
pub(crate) async fn check_poison_is_listed(world: &World, edition: u32) {
    for place in world.plan.places().filter(|place| world.plan.route(*place).target.is_some_and(|to| to.updates)) {
        let entries = world.auditor.entries(place).await;
        let is_sent = |row| world.plan.route(place).target.is_some_and(|target| target.releases(edition, &row));
        for (key, row) in world
            .auditor
            .latest(place)
            .iter()
            .filter(|(_, row)| parse(row)["Name"] == REFUSED_BY_SHOP && is_sent(parse(row)))
        {
            let is_listed = entries.iter().any(|entry| entry.key == *key && entry.error.is_some());
            if !is_listed && !manual::was_skipped_or_baselined(world, place, key) {
                world.breaks(Promise::Isolation, format!("{place}: {row} is refused, but the queue has no error"));
            }
        }
    }
}

/// In the recovery phase, the failing partition fails and no other does.
pub(crate) fn check_results(world: &World, results: &[PartitionResult]) {
    for place in world.plan.places() {
        let result = results.iter().find(|result| result.route == place.route && result.partition == place.partition);
        let fails = world.plan.failing == Some(place.partition) && world.plan.feed(place) == Feed::Read;
        if result.map(|result| result.error.is_some()) != Some(fails) {
            world.breaks(Promise::Isolation, format!("{place} ends with {result:?}"));
        }
    }
}
