//! Promise 1, for dispatch: each route holds exactly the rows that match, and the others are parked.

use erpsync_core::Key;

use super::auditor::{Rows, parse};
use super::{Promise, converges, ingested};
use crate::faults::CoveragePoint;
use crate::plan::{Dispatch, PartitionRef};
use crate::world::World;

/// Every set of rules is that of one of these.
const EDITIONS: [u32; 2] = [1, 2];

pub(super) fn takes(world: &World, edition: u32, route: &str, row: &str) -> bool {
    world.plan.dispatch.is_some_and(|rules| rules.takes(edition, route, &parse(row)["Amount"].to_string()))
}

/// What each version of the dispatching route meant for a key, under the rules that take it and then the others.
pub(super) fn states(world: &World, place: PartitionRef, key: &Key) -> Vec<Option<String>> {
    let versions = world.auditor.ledger().versions.get(&world.plan.origin(place)).cloned().unwrap_or_default();
    let mut rows: Vec<_> = versions.iter().map(|rows| rows.get(key)).collect();
    rows.dedup();
    let under = |edition, row: Option<&String>| row.filter(|row| takes(world, edition, place.route, row)).cloned();
    let under_each = |row| {
        let [first, second] = EDITIONS.map(|edition| under(edition, row));
        if first.is_some() { [first, second] } else { [second, first] }
    };
    rows.into_iter().flat_map(under_each).collect()
}

/// Without an `edition`, any one set of rules will do: new ones apply from the route's next run, unless the brake
/// holds them.
pub(crate) async fn check(world: &World, edition: Option<u32>) {
    let Some(dispatch) = world.plan.dispatch else { return };
    for from in world.plan.places().filter(|place| place.route == dispatch.from) {
        let parked = ingested::parked(world, from).await;
        let parked: Vec<&Key> = parked.iter().filter(|(_, content)| content.is_none()).map(|(key, _)| key).collect();
        if !parked.is_empty() {
            world.cover(CoveragePoint::RowUndispatched);
        }
        let is_held = !converges::held_by_edit(world, from).await.is_empty();
        let editions = edition.filter(|_| !is_held).map_or(EDITIONS.to_vec(), |edition| vec![edition]);
        let flaws: Option<Vec<_>> = editions.into_iter().map(|edition| flaw(world, from, edition, &parked)).collect();
        if let Some(flaws) = flaws {
            world.breaks(Promise::Converges, format!("{from}: {}", flaws.join("; ")));
        }
    }
}

fn flaw(world: &World, from: PartitionRef, edition: u32, parked: &[&Key]) -> Option<String> {
    let rows = world.auditor.latest(from);
    for route in Dispatch::ROUTES {
        let mut matching = Rows::clone(&rows);
        matching.retain(|_, row| takes(world, edition, route, row));
        let held = world.auditor.latest(PartitionRef { route, ..from });
        if let Some(key) = matching.keys().chain(held.keys()).find(|key| matching.get(key) != held.get(key)) {
            let (owed, held) = (matching.get(key), held.get(key));
            return Some(format!("edition {edition} gives `{route}` {owed:?}, but it holds {held:?}"));
        }
    }
    let is_taken = |row| Dispatch::ROUTES.iter().any(|route| takes(world, edition, route, row));
    let unmatched: Vec<&Key> = rows.iter().filter(|(_, row)| !is_taken(row)).map(|(key, _)| key).collect();
    (unmatched != parked).then(|| format!("edition {edition} has no rule for {unmatched:?}, but {parked:?} are parked"))
}
