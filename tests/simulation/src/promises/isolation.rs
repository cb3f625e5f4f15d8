//! Promise 9: a poison record, a failing partition or an outage stops only itself.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::store::{ItemKey, Write};
use erpsync_engine::{EntryStatus, PartitionResult};

use super::auditor::parse;
use super::{Promise, dependents, record};
use crate::faults::{SERVER_ERRORS, Sight, UNREACHABLE, is_poison};
use crate::plan::Feed;
use crate::world::{REFUSED_BY_SHOP, World};

#[derive(Default)]
pub(super) struct Attempts {
    /// Each entry's attempts, and whether it has been tried.
    used: BTreeMap<ItemKey, (u64, bool)>,
    /// The outages that have cost an entry an attempt.
    charged: BTreeSet<(ItemKey, String)>,
}

/// A 500 counts against a record that failed before while others passed. An outage that begins at
/// that moment looks the same, so it can cost that record one attempt, and never a second.
pub(super) fn after_entry_write(world: &World, write: &Write) {
    let entry = write.value.as_deref().map(record).unwrap_or_default();
    match entry["status"].as_str() {
        Some("outcome_unknown") => world.see(Sight::OutcomeUnknown),
        Some("successful") => world.see(Sight::SentAgainAfterSettle),
        _ => {}
    }
    let (now, error) = (entry["attempts"].as_u64().unwrap_or(0), entry["error"].as_str().unwrap_or_default());
    let attempts = &mut world.auditor.ledger().attempts;
    let (before, tried) =
        attempts.used.insert(write.key.clone(), (now, !entry["tried_at"].is_null())).unwrap_or_default();
    if now <= before {
        return;
    }
    let wrongly = if error.starts_with(SERVER_ERRORS) {
        !tried || !attempts.charged.insert((write.key.clone(), error.to_owned()))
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
            let refused = poison && entry.error.is_some() && !world.shop().mended;
            let needs_person = entry.parked && entry.status == EntryStatus::OutcomeUnknown && !target.finds;
            let worn_out = entry.parked && entry.attempts == 6 && !world.shop().mended;
            let waits =
                entry.status == EntryStatus::ParentNotSynced && dependents::lacks_item(world, place, &entry.key).await;
            if worn_out {
                world.see(Sight::Parked);
            }
            if !refused && !needs_person && !worn_out && !waits {
                return Some(format!("{entry:?} still waits"));
            }
        }
    }
    None
}

/// A record that the shop has never taken is in the queue.
pub(crate) async fn check_poison_is_listed(world: &World) {
    for place in world.plan.places().filter(|place| world.plan.route(*place).target.is_some_and(|to| to.updates)) {
        let entries = world.auditor.entries(place).await;
        let is_sent = |row| world.plan.route(place).target.is_some_and(|target| target.releases(&row));
        for (key, row) in world
            .auditor
            .latest(place)
            .iter()
            .filter(|(_, row)| parse(row)["Name"] == REFUSED_BY_SHOP && is_sent(parse(row)))
        {
            if !entries.iter().any(|entry| entry.key == *key && entry.error.is_some()) {
                world.breaks(Promise::Isolation, format!("{place}: {row} is refused, but the queue has no error"));
            }
        }
    }
}

/// In the calm, the failing partition fails and no other does.
pub(crate) fn check_results(world: &World, results: &[PartitionResult]) {
    for place in world.plan.places() {
        let result = results.iter().find(|result| result.route == place.route && result.partition == place.partition);
        let fails = world.plan.failing == Some(place.partition) && world.plan.feed(place) == Feed::Read;
        if result.map(|result| result.error.is_some()) != Some(fails) {
            world.breaks(Promise::Isolation, format!("{place} ends with {result:?}"));
        }
    }
}
