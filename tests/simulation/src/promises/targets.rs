//! What it means for a target to be right, given the rows of the routes that write to it.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::Key;
use erpsync_engine::EntryView;
use serde_json::{Map, Value, json};

use super::auditor::{Rows, parse};
use super::{converges, manual};
use crate::faults::CoveragePoint;
use crate::plan::{EDITIONS, PartitionRef, TargetPlan};
use crate::world::{Shop, World};

/// Each with its id.
type Records = Vec<(String, Map<String, Value>)>;

/// The first record that is wrong, leaving out those whose entry `accounts_for` them and those that a person has
/// skipped or baselined. `sides` are the places that share the records. Without an `edition`, and for a row
/// that the brake holds, any will do.
pub(super) async fn wrong_record(
    world: &World,
    sides: &[(PartitionRef, &Rows)],
    edition: Option<u32>,
    accounts_for: impl Fn(&EntryView) -> bool,
) -> Option<String> {
    let first = sides[0].0;
    let target = world.plan.route(first).target.expect("only routes with a target deliver");
    let (mut listed, mut held) = (BTreeSet::new(), BTreeSet::new());
    for &(place, _) in sides {
        held.extend(converges::held_by_edit(world, place).await);
        listed.extend(world.auditor.entries(place).await.into_iter().filter(&accounts_for).map(|entry| entry.key));
        listed.extend(manual::skipped(world, place).await);
    }
    let mut records = BTreeMap::<Key, Records>::new();
    for (id, record) in world.shop().records(world.collection(first)) {
        records.entry(Shop::key_of(record)).or_default().push((id.clone(), record.clone()));
    }
    let keys: BTreeSet<&Key> = sides.iter().flat_map(|(_, rows)| rows.keys()).chain(records.keys()).collect();
    keys.into_iter().filter(|key| !listed.contains(key)).find_map(|key| {
        let rows: Vec<Value> = sides.iter().filter_map(|(_, rows)| Some(parse(rows.get(key)?))).collect();
        let records = records.get(key).map_or(&[][..], Vec::as_slice);
        let baselined = sides.iter().flat_map(|(place, _)| manual::baselined(world, *place, key)).collect();
        let case = Case { target, key, is_shared: sides.len() > 1, rows: &rows, records, baselined };
        let edition = edition.filter(|_| !held.contains(key));
        let editions = edition.as_ref().map_or(&EDITIONS[..], std::slice::from_ref);
        if editions.iter().any(|it| case.is_right(*it, edition.is_some())) {
            return None;
        }
        if edition.is_none() && case.has_one_record_for_each_route() {
            return None;
        }
        if editions.iter().any(|it| case.is_baselined(*it, edition.is_some())) {
            world.cover(CoveragePoint::BaselinedRecordDiffers);
            return None;
        }
        Some(format!("{key:?} has the rows {}, and in the target the records {}", json!(rows), json!(records)))
    })
}

struct Case<'a> {
    target: TargetPlan,
    key: &'a Key,
    is_shared: bool,
    /// Two if both routes have one. Either will do then.
    rows: &'a [Value],
    records: &'a [(String, Map<String, Value>)],
    /// The rows that a baseline has taken as delivered; `None` for a delete.
    baselined: Vec<Option<Value>>,
}

impl Case<'_> {
    fn wanted(&self, edition: u32) -> Vec<&Value> {
        self.rows.iter().filter(|row| self.target.releases(edition, row)).collect()
    }

    fn is_right(&self, edition: u32, of_edition: bool) -> bool {
        match (&self.wanted(edition)[..], self.records) {
            ([], records) => records.is_empty() || !self.target.deletes,
            (rows, [(id, record)]) => {
                let has_id =
                    !self.target.upserts || *id == format!("{}{}", self.target.id_prefix(edition), self.key.as_str());
                let has_first_name = |row: &Value| match record.get("first_name") {
                    Some(name) => self.target.create_only || !self.target.updates || *name == row["Name"],
                    None => false,
                };
                has_id
                    && rows.iter().any(|row| has_first_name(row) && self.has_values(record, row, edition, of_edition))
            }
            _ => false,
        }
    }

    /// Two routes that both have the row give it two ids, while only one of them has run under an edit of the id.
    fn has_one_record_for_each_route(&self) -> bool {
        let is_right_alone = |record| {
            let alone = Case { records: std::slice::from_ref(record), baselined: Vec::new(), ..*self };
            EDITIONS.iter().any(|edition| !alone.wanted(*edition).is_empty() && alone.is_right(*edition, false))
        };
        self.target.edits_id
            && self.rows.len() == 2
            && self.records.len() == 2
            && self.records.iter().all(is_right_alone)
    }

    /// A baseline covers the values that it found, and no later ones. What it leaves behind stays: a record that
    /// was not deleted, one under an old id, or one that never got its `create_only` fields.
    fn is_baselined(&self, edition: u32, of_edition: bool) -> bool {
        let (wanted, target) = (self.wanted(edition), self.target);
        let may_be_left =
            |row: &Option<Value>| row.as_ref().is_none_or(|row| target.edits_id || !target.always_releases(row));
        if wanted.is_empty() {
            return self.baselined.iter().any(may_be_left);
        }
        // The route that let go of a shared record may have been the last to write it.
        if self.is_shared && !self.records.is_empty() && self.baselined.iter().any(may_be_left) {
            return true;
        }
        let is_taken = |row: &Value| {
            self.baselined.iter().flatten().any(|it| (&it["Name"], &it["Amount"]) == (&row["Name"], &row["Amount"]))
        };
        let has_arrived =
            |row: &Value| self.records.iter().any(|(_, record)| self.has_values(record, row, edition, of_edition));
        // With `find`, a baseline can see that the record is missing.
        let is_seen_missing = target.finds && self.records.is_empty();
        !self.baselined.is_empty()
            && !is_seen_missing
            && wanted.into_iter().any(|row| is_taken(row) || has_arrived(row))
    }

    fn has_values(&self, record: &Map<String, Value>, row: &Value, edition: u32, of_edition: bool) -> bool {
        let is_current = record.get("name") == row.get("Name")
            && record.get("amount") == row.get("Amount")
            && (!of_edition || record.get("edition") == Some(&edition.into()));
        is_current || !self.target.updates
    }
}
