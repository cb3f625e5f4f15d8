//! The brake on mass damage: what `max_deletes` holds, whatever its cause.
//!
//! Damage is found by mapping a record twice: with and without what its row has lost ([`Losses`]), or with and
//! without an edit to the configuration ([`Edit`]). So a value that changes to another never counts.

mod edit;
mod loss;
mod outlets;
mod tally;

use erpsync_core::Digest;
use erpsync_core::config::{Config, Feed, Removal, Route};
use erpsync_replica::Layer;
use serde::{Deserialize, Serialize};

pub(crate) use self::edit::Edit;
pub(crate) use self::loss::{Losses, loses_fields};
pub(crate) use self::tally::{ALWAYS_ALLOWED, Tally, is_above_share, max_deletes, may_hold};
use crate::Engine;
use crate::deliver::{Bound, Destination};
use crate::error::Result;
use crate::partition::{Dispatched, Partition, Place};

/// How many earlier sets of held rows an approval by number is checked against.
const SETS_REMEMBERED: usize = 8;

/// What the brake keeps for a partition, besides the rows that a complete read lacked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Brake {
    pub accepted: Option<Accepted>,
    pub changes: Option<HeldChanges>,
    pub edit: Option<HeldEdit>,
    /// The records whose links were taken over, and that have no row.
    #[serde(default)]
    pub orphans: Option<Hold>,
    /// The `place` that was queued for when links that were taken over last passed the brake.
    #[serde(default)]
    pub inherited: Option<Digest>,
    /// What has been held since nothing was, the present set last.
    pub sets: Vec<HeldSet>,
}

/// The last configuration whose rules have passed the brake.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Accepted {
    pub revision: u64,
    pub rules: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hold {
    /// As the version has them.
    pub rows: Layer,
    pub why: String,
    /// The revision of the configuration that it was weighed under.
    pub config: u64,
}

/// Changes that were read, and that no version has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HeldChanges {
    pub hold: Hold,
    pub withheld: Layer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HeldEdit {
    pub hold: Hold,
    pub rules: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HeldSet {
    pub count: u64,
    /// Differs when other rows are held, or the same rows for another cause.
    pub fingerprint: u64,
}

/// Changes with whatever decides where a route's rows go, and as what.
pub(crate) fn rules_of(route: &Route) -> Digest {
    Digest::of_json(&(&route.map, &route.released, &route.skip, &route.target, &route.dispatch))
}

/// Whether a link without a row would remove a record on no better ground than that a read lacks the row.
pub(crate) fn guards_orphans(config: &Config, name: &str) -> bool {
    let route = &config.routes[name];
    route.target.as_ref().is_some_and(|target| target.on_delete != Removal::Keep)
        && (!route.is_handed_in() || route.source.feed == Feed::Dispatched)
        && may_hold(config, name)
}

impl Brake {
    /// Whether links were taken over, and have yet to pass.
    pub(crate) fn awaits_inherited(&self, to: &Bound) -> bool {
        to.is_inherited && self.inherited != Some(to.queued_for.place)
    }

    /// The revision that stays in force while the route's rules have not passed.
    pub(crate) fn in_force_instead_of(&self, route: &Route) -> Option<u64> {
        self.accepted.filter(|accepted| accepted.rules != rules_of(route)).map(|accepted| accepted.revision)
    }

    pub(crate) fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.changes.iter().map(|held| &held.hold).chain(self.edit.iter().map(|held| &held.hold)).chain(&self.orphans)
    }
}

impl Partition {
    /// All rows that wait for a person's approval.
    pub(crate) fn held_rows(&self) -> Vec<Layer> {
        let edited = self.brake.edit.iter().map(|held| &held.hold.rows);
        let changed = self.brake.changes.iter().map(|held| &held.hold.rows);
        let orphans = self.brake.orphans.iter().map(|hold| &hold.rows);
        orphans.chain(edited).chain(changed).chain(self.held.iter().map(|held| &held.rows)).cloned().collect()
    }

    /// Those whose files must stay.
    pub(crate) fn held_layers(&self) -> Vec<Layer> {
        [self.held_rows(), self.withheld()].concat()
    }

    pub(crate) fn withheld(&self) -> Vec<Layer> {
        self.brake.changes.iter().map(|held| held.withheld.clone()).collect()
    }

    pub(crate) fn held_reasons(&self) -> impl Iterator<Item = &String> {
        self.held.iter().map(|held| &held.why).chain(self.brake.holds().map(|hold| &hold.why))
    }

    pub(crate) fn held_set(&self) -> HeldSet {
        // What an earlier release held, or a restore has left, has no fingerprint.
        let count = self.held_rows().iter().map(Layer::rows).sum();
        self.brake.sets.last().copied().unwrap_or(HeldSet { count, fingerprint: 0 })
    }

    /// Whether other rows were held before in the same number, so that the number does not say which are meant.
    pub(crate) fn held_count_is_ambiguous(&self) -> bool {
        let now = self.held_set();
        self.brake.sets.iter().any(|set| set.count == now.count && *set != now)
    }
}

impl HeldSet {
    /// As the API gives and takes it.
    pub(crate) fn name(self) -> String {
        format!("{:016x}", self.fingerprint)
    }
}

impl Engine {
    /// Call it when the held rows have been replaced.
    pub(crate) async fn note_held_set(&self, state: &mut Partition) -> Result<()> {
        let (layers, mut count) = (state.held_rows(), 0);
        if layers.is_empty() {
            state.brake.sets.clear();
            return Ok(());
        }
        let causes =
            (state.held.is_some(), state.brake.changes.is_some(), state.brake.edit.as_ref().map(|it| it.rules));
        let (mut scan, mut sum) = (self.replica.scan(&layers, None).await?, Digest::of_json(&causes).0);
        while let Some(row) = scan.next().await? {
            (count, sum) = (count + 1, sum.wrapping_add(Digest::of(row.key().as_str().as_bytes()).0));
        }
        let (sets, now) = (&mut state.brake.sets, HeldSet { count, fingerprint: sum as u64 });
        sets.retain(|set| *set != now);
        sets.drain(..sets.len().saturating_sub(SETS_REMEMBERED));
        sets.push(now);
        Ok(())
    }

    pub(crate) async fn table_waits_for_edit(&self, config: &Config, place: Place<'_>) -> Result<bool> {
        let (state, route) = (self.partition(place).await?, &config.routes[place.route]);
        let is_weighed = state.rows > ALWAYS_ALLOWED && may_hold(config, place.route);
        let Some(earlier) = state.brake.in_force_instead_of(route).filter(|_| is_weighed) else { return Ok(false) };
        let is_remapped = self.config(earlier).await?.routes.get(place.route).is_some_and(|it| it.map != route.map);
        // A typing error fails the load, which tells of it.
        Ok(is_remapped && self.known_fields(place).await?.typo_in(route).is_none())
    }

    /// A partition that an earlier release has read names no revision, and goes by the one that it last queued for.
    pub(crate) async fn accepted(&self, place: Place<'_>, state: &Partition) -> Result<Option<Accepted>> {
        if state.brake.accepted.is_some() || state.version.is_none() {
            return Ok(state.brake.accepted);
        }
        let revisions = self.configs.revisions().await?;
        for revision in revisions.active.into_iter().chain(revisions.earlier.into_iter().rev()) {
            let config = self.config(revision).await?;
            let Some(route) = config.routes.get(place.route) else { break };
            let to = Destination::bound(self, &config, place).await.ok().flatten();
            if to.map(|to| to.queued_for.mapping) == state.queued_for.map(|it| it.mapping)
                && Dispatched::of(route) == state.dispatched
            {
                return Ok(Some(Accepted { revision, rules: rules_of(route) }));
            }
        }
        Ok(None)
    }
}
