//! What the brake stores for a partition: the rows that it holds, and the last configuration that passed it.

use super::{Partition, PartitionRef};
use crate::base::{Deserialize, Digest, Layer, Route, Serialize};

/// Bounds the counts, since a checkpoint must fit in one record however many partitions look up one table.
const MOST_GROUPS: usize = 200;

/// What the brake stores for a partition. The rows that a complete read lacked are in `Partition::held`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Brake {
    pub accepted: Option<Accepted>,
    pub changes: Option<HeldChanges>,
    pub edit: Option<HeldEdit>,
    /// The held records whose links were taken over, and that have no row.
    #[serde(default)]
    pub orphans: Option<Hold>,
    /// The destination for which links that were taken over last passed the brake.
    #[serde(default)]
    pub inherited: Option<Digest>,
    /// The sets of rows that were held since the partition last held nothing, the present one last.
    pub sets: Vec<HeldSet>,
}

impl Brake {
    /// The revision whose rules stay in force, if the route's present rules have not passed the brake.
    pub(crate) fn in_force_instead_of(&self, route: &Route) -> Option<u64> {
        self.accepted.filter(|accepted| accepted.rules != rules_of(route)).map(|accepted| accepted.revision)
    }

    pub(crate) fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.changes.iter().map(|held| &held.hold).chain(self.edit.iter().map(|held| &held.hold)).chain(&self.orphans)
    }
}

/// The last configuration whose rules have passed the brake.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Accepted {
    pub revision: u64,
    pub rules: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hold {
    /// The held rows, as the version has them.
    pub rows: Layer,
    pub why: String,
    /// The revision of the configuration that they were checked under.
    pub config: u64,
}

/// Changes that were read, but are withheld from the version.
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

impl HeldSet {
    /// The fingerprint as the API shows and accepts it.
    pub(crate) fn name(self) -> String {
        format!("{:016x}", self.fingerprint)
    }
}

/// A digest of all the settings that decide where a route's rows go, and in what form.
pub(crate) fn rules_of(route: &Route) -> Digest {
    Digest::of_json(&(&route.map, &route.released, &route.skip, &route.target, &route.dispatch))
}

impl Partition {
    /// All rows that wait for a person's approval.
    pub(crate) fn held_rows(&self) -> Vec<Layer> {
        let edited = self.brake.edit.iter().map(|held| &held.hold.rows);
        let changed = self.brake.changes.iter().map(|held| &held.hold.rows);
        let orphans = self.brake.orphans.iter().map(|hold| &hold.rows);
        orphans.chain(edited).chain(changed).chain(self.held.iter().map(|held| &held.rows)).cloned().collect()
    }

    /// The held layers, whose files clean-up must keep.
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
        // Rows held by an earlier release, or left by a restore, have no fingerprint.
        let count = self.held_rows().iter().map(Layer::rows).sum();
        self.brake.sets.last().copied().unwrap_or(HeldSet { count, fingerprint: 0 })
    }

    /// Whether as many other rows were held before, so that a count does not say which rows are approved.
    pub(crate) fn held_count_is_ambiguous(&self) -> bool {
        let now = self.held_set();
        self.brake.sets.iter().any(|set| set.count == now.count && *set != now)
    }
}

/// A set of records of one partition. The brake judges the harmed ones as a share of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Group {
    pub route: String,
    partition: String,
    pub among: Population,
}

impl Group {
    pub(crate) fn new(place: PartitionRef<'_>, among: Population) -> Self {
        Self { route: place.route.to_owned(), partition: place.partition.to_owned(), among }
    }

    pub(crate) fn partition_ref(&self) -> PartitionRef<'_> {
        PartitionRef { route: &self.route, partition: &self.partition }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Population {
    /// The records that the route's target has.
    Delivered,
    /// The rows of the route's version.
    Rows,
    /// The records of its target or table. Every update by a loss counts here, even one that looks ordinary.
    Updated,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct HarmCounts(pub Vec<Count>);

impl HarmCounts {
    pub(crate) fn add(&mut self, group: Group, is_approved: bool) {
        let approved = u64::from(is_approved);
        if let Some(count) = self.0.iter_mut().find(|count| count.group == group) {
            (count.harmed, count.approved) = (count.harmed + 1, count.approved + approved);
        } else if self.0.len() < MOST_GROUPS {
            self.0.push(Count { group, harmed: 1, approved });
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Count {
    pub group: Group,
    pub harmed: u64,
    /// How many of them a person has approved.
    pub approved: u64,
}
