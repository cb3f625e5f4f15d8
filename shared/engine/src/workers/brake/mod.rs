//! The brake holds back changes that would damage more records than `max_deletes` allows, whatever their cause.
//!
//! It finds damage by mapping a record twice: with and without what its row has lost ([`Losses`]), or with and without
//! an edit to the configuration ([`Edit`]). So an ordinary change of a value never counts.

mod edit;
mod limit;
mod loss;
mod outputs;

pub(crate) use self::edit::{Edit, hold_back};
use self::limit::may_hold;
pub(crate) use self::limit::{ALWAYS_ALLOWED, excess_harm, is_above_share, max_deletes};
pub(crate) use self::loss::{Losses, loses_fields};
use crate::base::{Config, Digest, Feed, Removal, Result};
use crate::records::{Accepted, Dispatched, HeldSet, Partition, PartitionRef, rules_of};
use crate::runtime::Runtime;
use crate::workers::target::Destination;

/// How many earlier sets of held rows are kept, to tell whether an approval by count is ambiguous.
const SETS_REMEMBERED: usize = 8;

/// Whether the brake must check links without a row, since a mere absence from a read would remove their records.
pub(crate) fn guards_orphans(config: &Config, name: &str) -> bool {
    let route = &config.routes[name];
    route.target.as_ref().is_some_and(|target| target.on_delete != Removal::Keep)
        && (!route.is_ingested() || route.source.feed == Feed::Dispatched)
        && may_hold(config, name)
}

/// Updates the count and fingerprint of the held rows. Call it whenever they have been replaced.
pub(crate) async fn note_held_set(runtime: &Runtime, state: &mut Partition) -> Result<()> {
    let (layers, mut count) = (state.held_rows(), 0);
    if layers.is_empty() {
        state.brake.sets.clear();
        return Ok(());
    }
    let causes = (state.held.is_some(), state.brake.changes.is_some(), state.brake.edit.as_ref().map(|it| it.rules));
    let (mut scan, mut sum) = (runtime.replica.scan(&layers, None).await?, Digest::of_json(&causes).0);
    while let Some(row) = scan.next().await? {
        (count, sum) = (count + 1, sum.wrapping_add(Digest::of(row.key().as_str().as_bytes()).0));
    }
    let (sets, now) = (&mut state.brake.sets, HeldSet { count, fingerprint: sum as u64 });
    sets.retain(|set| *set != now);
    sets.drain(..sets.len().saturating_sub(SETS_REMEMBERED));
    sets.push(now);
    Ok(())
}

pub(crate) async fn table_waits_for_edit(runtime: &Runtime, config: &Config, place: PartitionRef<'_>) -> Result<bool> {
    let (state, route) = (runtime.partition(place).await?, &config.routes[place.route]);
    let is_checked = state.rows > ALWAYS_ALLOWED && may_hold(config, place.route);
    let Some(earlier) = state.brake.in_force_instead_of(route).filter(|_| is_checked) else { return Ok(false) };
    let is_remapped = runtime.config(earlier).await?.routes.get(place.route).is_some_and(|it| it.map != route.map);
    // A typo is not held back: it fails the load, which reports it.
    Ok(is_remapped && runtime.known_fields(place).await?.typo_in(route).is_none())
}

/// The last rules that passed the brake. An earlier release stored none, so they are found from what was last queued.
pub(crate) async fn accepted_rules(
    runtime: &Runtime,
    place: PartitionRef<'_>,
    state: &Partition,
) -> Result<Option<Accepted>> {
    if state.brake.accepted.is_some() || state.version.is_none() {
        return Ok(state.brake.accepted);
    }
    let revisions = runtime.configs.revisions().await?;
    for revision in revisions.active.into_iter().chain(revisions.earlier.into_iter().rev()) {
        let config = runtime.config(revision).await?;
        let Some(route) = config.routes.get(place.route) else { break };
        let to = Destination::bound(runtime, &config, place).await.ok().flatten();
        if to.map(|to| to.queued_for.mapping) == state.queued_for.map(|it| it.mapping)
            && Dispatched::of(route) == state.dispatched
        {
            return Ok(Some(Accepted { revision, rules: rules_of(route) }));
        }
    }
    Ok(None)
}
