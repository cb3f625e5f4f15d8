//! Where the routes deliver to, which of them share records, and what an edition changes about that.

use fastrand::Rng;
use serde_json::Value;

use super::{Dispatch, Feed, PartitionRef, Plan, RoutePlan, lines, pick};
use crate::world::AMOUNTS;

/// The editions of the configuration. Each has its own mapping, and the second may have other rules too.
pub(crate) const EDITIONS: [u32; 3] = [1, 2, 3];

/// The two routes of [`Split::Filter`].
const SIDES: [&str; 2] = ["items", "spares"];

#[derive(Clone, Copy, Debug)]
pub struct TargetPlan {
    pub upserts: bool,
    pub finds: bool,
    pub updates: bool,
    pub deletes: bool,
    pub create_only: bool,
    /// Whether rows with the amount 7 are unreleased, and deleted where the target can.
    pub holds_back: bool,
    /// Whether the second edition holds back the two large amounts instead.
    pub edits_released: bool,
    /// Whether the second edition gives each record another upsert id.
    pub edits_id: bool,
    pub concurrency: usize,
}

/// How rows are divided between two routes that write the same records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// `items` and `spares` each list a part of one entity. A row that is written on one side leaves the other.
    Filter,
    /// `small` and `large` get their rows by dispatch.
    Rule,
}

impl Plan {
    pub(super) fn vary_targets(mut self, rng: &mut Rng) -> Self {
        let is_lone = matches!(&self.routes[..], [only] if only.feed == Feed::Read) && !self.trickles;
        let target = TargetPlan::new(rng);
        if is_lone && pick(rng, &[true, true, false]) {
            self = self.split_by(Split::Filter, target);
        } else if self.dispatch.is_some() && rng.bool() {
            self = self.split_by(Split::Rule, target);
        }
        let (released, id) = (rng.u8(..3) == 0, rng.bool());
        for target in self.routes.iter_mut().filter_map(|route| route.target.as_mut()) {
            (target.edits_released, target.edits_id) = (released, id && target.upserts && target.deletes);
        }
        self
    }

    /// Returns two routes one target, in which both can find and delete a record. [`Split::Filter`] takes a plan
    /// of one route, and [`Split::Rule`] one that dispatches.
    #[must_use]
    pub fn split_by(mut self, split: Split, target: TargetPlan) -> Self {
        if split == Split::Filter {
            self.routes.push(RoutePlan { name: SIDES[1], ..self.routes[0].clone() });
        }
        for route in self.routes.iter_mut().rev().take(2) {
            route.target = Some(TargetPlan { deletes: true, finds: !target.upserts, ..target });
        }
        Self { split: Some(split), ..self }
    }

    /// The routes that write the same records as this one, which is among them. The first names the shop's collection.
    pub(crate) fn sharers(&self, route: &'static str) -> Vec<&'static str> {
        match self.split {
            Some(Split::Filter) => SIDES.to_vec(),
            Some(Split::Rule) if Dispatch::ROUTES.contains(&route) => Dispatch::ROUTES.to_vec(),
            _ => vec![route],
        }
    }

    /// The places with a target, grouped by the records that they write.
    pub(crate) fn sharing_places(&self) -> impl Iterator<Item = Vec<PartitionRef>> + '_ {
        self.places().filter(|place| self.route(*place).target.is_some()).filter_map(|place| {
            let routes = self.sharers(place.route);
            (routes[0] == place.route)
                .then(|| routes.into_iter().map(|route| PartitionRef { route, ..place }).collect())
        })
    }

    /// The place that lists the rest of this one's entity.
    pub(crate) fn other_side(&self, place: PartitionRef) -> Option<PartitionRef> {
        let route = SIDES[usize::from(place.route == SIDES[0])];
        (self.split == Some(Split::Filter)).then_some(PartitionRef { route, ..place })
    }

    /// Whether a place has the row with this number at the start.
    pub(crate) fn starts_with_row(&self, place: PartitionRef, number: usize) -> bool {
        self.split != Some(Split::Filter) || place.route == SIDES[number % 2]
    }

    /// A route's mapping and target.
    pub(super) fn target_yaml(&self, route: &'static str, target: TargetPlan, edition: u32) -> String {
        let released = match target.held_back(edition) {
            [] => "",
            [_] => "    released: ${Amount != 7}\n",
            _ => "    released: ${Amount < 100}\n",
        };
        let lane = if self.lane_per_route { format!("    lane: {route}\n") } else { String::new() };
        let item = r#", item: '${link("items", key)}', item_name: '${lookup("items", key).Name}'"#;
        let item = if self.depends(route) { item } else { "" };
        let partition = if self.lane_per_partition { "${partition}" } else { "all" };
        let (path, id_prefix) = (format!("/${{partition}}/{}", self.sharers(route)[0]), target.id_prefix(edition));
        let requests = lines(&[
            (target.upserts, format!("upsert: PUT {path}/${{id}}")),
            (!id_prefix.is_empty(), format!("id: {id_prefix}${{key}}")),
            (!target.upserts, format!("create: POST {path}")),
            (target.finds, format!("find: GET {path}?code=${{payload.code}}")),
            (target.updates && !target.upserts, format!("update: PUT {path}/${{id}}")),
            (target.deletes, format!("delete: DELETE {path}/${{id}}")),
            (target.deletes && (target.holds_back || target.edits_released), "on_unreleased: delete".to_owned()),
            (target.create_only, "create_only: [first_name]".to_owned()),
        ]);
        format!(
            r#"{lane}{released}    map: {{code: "${{Code}}", name: "${{Name}}", amount: "${{Amount}}", first_name: "${{Name}}", edition: {edition}{item}}}
    target:
      connection: shop
      partition: {partition}
{requests}"#
        )
    }
}

impl TargetPlan {
    pub const UPSERT: Self = Self {
        upserts: true,
        finds: false,
        updates: true,
        deletes: true,
        create_only: false,
        holds_back: false,
        edits_released: false,
        edits_id: false,
        concurrency: 2,
    };

    pub const FIND_AND_CREATE: Self = Self { upserts: false, finds: true, ..Self::UPSERT };

    pub(super) fn new(rng: &mut Rng) -> Self {
        let upserts = rng.u8(..5) < 2;
        Self {
            upserts,
            finds: !upserts && rng.u8(..6) > 0,
            updates: upserts || rng.u8(..5) > 0,
            deletes: rng.u8(..5) > 0,
            create_only: rng.bool(),
            holds_back: rng.u8(..3) == 0,
            concurrency: pick(rng, &[1, 4, 16]),
            ..Self::UPSERT
        }
    }

    fn held_back(self, edition: u32) -> &'static [&'static str] {
        match (self.edits_released && edition == 2, self.holds_back) {
            (true, _) => &AMOUNTS[2..],
            (false, true) => &AMOUNTS[..1],
            (false, false) => &[],
        }
    }

    pub(crate) fn releases(self, edition: u32, row: &Value) -> bool {
        !self.held_back(edition).contains(&row["Amount"].to_string().as_str())
    }

    pub(crate) fn always_releases(self, row: &Value) -> bool {
        EDITIONS.into_iter().all(|edition| self.releases(edition, row))
    }

    /// What stands before the key in an upsert id.
    pub(crate) fn id_prefix(self, edition: u32) -> &'static str {
        if self.edits_id && edition == 2 { "new-" } else { "" }
    }
}
