//! The two systems as they really are. Each write is judged against what both have held before.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_core::config::Side;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::plan::{ERP, PairPlan, SHOP};

/// Where each system has a customer's reference, which nobody edits, and the fields that go both ways.
const REFERENCES: [&str; 2] = ["Ref", "ref"];
pub(super) const FIELDS: [[&str; 3]; 2] = [["/Name", "/City", "/Zip"], ["/name", "/address/city", "/address/zip"]];

#[derive(Clone, Debug)]
pub(super) struct Record {
    pub row: Value,
    pub changed_at: Timestamp,
    /// The count of all changes when it was last changed.
    pub revision: u64,
}

/// What erpsync knew of a record when it sent a write.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    /// The count of all changes when its worker last read the record.
    pub seen: u64,
    pub is_late: bool,
    /// Whether it was meant to make the record, so that there was no ETag to name.
    pub creates: bool,
}

#[derive(Default)]
pub(crate) struct Systems {
    pub(super) records: [BTreeMap<u64, Record>; 2],
    pub(super) changes: u64,
    /// The values that each side has had in a customer's field, in upper case.
    history: BTreeMap<(String, usize, usize), Vec<String>>,
    /// Each id that a side has had, with its customer.
    pub(super) customers: BTreeMap<(usize, u64), String>,
    /// The sides on which a person has deleted each customer.
    deleted: BTreeSet<(String, usize)>,
    /// Those that both sides had from the start. Until they are matched, one that a side deletes is new to that side.
    pub(super) prefilled: BTreeSet<String>,
    /// The customers for whom a person has chosen a side.
    pub(super) resolved: BTreeSet<String>,
    /// The customers that were changed between erpsync's look at them and its write, where no ETag guards that.
    pub(super) in_window: BTreeSet<String>,
    /// The records that erpsync has written and not looked at since.
    pub(super) unread: BTreeSet<(usize, u64)>,
    /// By worker, side and id: the count of all changes when it last read the record.
    pub(super) seen: BTreeMap<(u64, usize, u64), (u64, Timestamp)>,
    /// The requests that were not for a list.
    pub(super) requests: u64,
}

pub(super) fn reference(side: usize, row: &Value) -> String {
    row[REFERENCES[side]].as_str().unwrap_or_default().to_owned()
}

fn value(side: usize, field: usize, row: &Value) -> String {
    row.pointer(FIELDS[side][field]).and_then(Value::as_str).unwrap_or_default().to_uppercase()
}

impl Systems {
    pub(super) fn find(&self, side: usize, wanted: &str) -> Option<(u64, &Value)> {
        let mut all = self.records[side].iter();
        all.find(|(_, record)| reference(side, &record.row) == wanted).map(|(id, record)| (*id, &record.row))
    }

    pub(super) fn references(&self) -> BTreeSet<String> {
        [ERP, SHOP]
            .iter()
            .flat_map(|&side| self.records[side].values().map(move |it| reference(side, &it.row)))
            .collect()
    }

    /// Why the two sides do not have the customer alike.
    pub(super) fn difference(&self, customer: &str) -> Option<String> {
        let [erp, shop] = [ERP, SHOP].map(|side| self.find(side, customer).map(|(_, row)| row));
        let is_alike = erp.zip(shop).is_some_and(|(erp, shop)| {
            (0..FIELDS[ERP].len()).all(|field| value(ERP, field, erp) == value(SHOP, field, shop))
                && erp["Number"] == shop["number"]
        });
        (!is_alike).then(|| format!("the ERP has {} and the shop {}", json!(erp), json!(shop)))
    }

    fn store(&mut self, side: usize, id: u64, mut row: Value, now: Timestamp) {
        self.changes += 1;
        let before = self.records[side].get(&id);
        row["id"] = id.into();
        self.customers.insert((side, id), reference(side, &row));
        if side == ERP {
            row["Number"] =
                before.map_or_else(|| format!("N{}", self.changes).into(), |before| before.row["Number"].clone());
        }
        for field in 0..FIELDS[side].len() {
            let history = self.history.entry((reference(side, &row), side, field)).or_default();
            history.extend(Some(value(side, field, &row)).filter(|value| history.last() != Some(value)));
        }
        self.records[side].insert(id, Record { row, changed_at: now, revision: self.changes });
    }

    /// Ids are never used twice, nor in both systems unless an upsert brings them.
    pub(super) fn next_id(&self) -> u64 {
        self.changes + 1
    }

    /// A value that nobody has typed before. The shop's people type capitals.
    fn typed(&self, side: usize) -> String {
        format!("{}{}", ["e", "S"][side], self.changes)
    }

    pub(super) fn add(&mut self, side: usize, customer: &str, now: Timestamp) {
        let [name, city, zip] = ["-1", "-2", "-3"].map(|suffix| format!("{}{suffix}", customer.to_uppercase()));
        let row = match side {
            ERP => json!({"Ref": customer, "Name": name.to_lowercase(), "City": city, "Zip": zip}),
            _ => json!({"ref": customer, "name": name, "address": {"city": city, "zip": zip}, "number": null}),
        };
        self.store(side, self.next_id(), row, now);
    }

    /// With `undoes`, the field goes back to the value that it had before.
    pub(super) fn edit(&mut self, (side, id, field): (usize, u64, usize), undoes: bool, now: Timestamp) {
        let mut row = self.records[side][&id].row.clone();
        let history = &self.history[&(reference(side, &row), side, field)];
        // A write that is undone before erpsync has read it back looks like one that the system ignored.
        let earlier = history.iter().rev().nth(1).filter(|_| undoes && !self.unread.contains(&(side, id)));
        *row.pointer_mut(FIELDS[side][field]).expect("rows have every field") =
            earlier.cloned().unwrap_or_else(|| self.typed(side)).into();
        self.store(side, id, row, now);
    }

    pub(super) fn change_number(&mut self, id: u64, now: Timestamp) {
        let mut row = self.records[SHOP][&id].row.clone();
        row["number"] = self.typed(SHOP).into();
        self.store(SHOP, id, row, now);
    }

    pub(super) fn delete(&mut self, side: usize, id: u64) {
        let record = self.records[side].remove(&id).expect("the record is there");
        self.changes += 1;
        // A create whose record is gone before erpsync has seen it looks like one that never arrived.
        self.in_window.extend(self.unread.contains(&(side, id)).then(|| reference(side, &record.row)));
        self.deleted.insert((reference(side, &record.row), side));
    }

    /// Whether the other side has had this field's value, and `next` after it. Then nobody's edit is lost.
    fn is_superseded(&self, side: usize, field: usize, row: &Value, next: Option<&str>) -> bool {
        let theirs = self.history.get(&(reference(side, row), 1 - side, field)).map_or(&[][..], Vec::as_slice);
        let first = theirs.iter().position(|had| *had == value(side, field, row));
        first.is_some_and(|first| next.is_none_or(|next| theirs[first..].iter().any(|had| had == next)))
    }

    /// Whether the shop has gone back to an earlier name, which is then its own edit and no echo.
    fn has_undone(&self, customer: &str) -> bool {
        let names = &self.history[&(customer.to_owned(), SHOP, 0)];
        BTreeSet::from_iter(names).len() < names.len()
    }

    /// Applies erpsync's write, which deletes if it has no `payload`. The error says which promise that breaks.
    pub(super) fn write(
        &mut self,
        plan: PairPlan,
        (side, id): (usize, u64),
        payload: Option<&Value>,
        sent: Sent,
        now: Timestamp,
    ) -> Result<(), String> {
        let before = self.records[side].get(&id).cloned();
        let mut row = before.as_ref().map_or(json!({}), |before| before.row.clone());
        row.as_object_mut()
            .expect("rows are objects")
            .extend(payload.and_then(Value::as_object).cloned().unwrap_or_default());
        let customer = reference(side, &row);
        let is_unguarded = !plan.systems[side].has_etags || sent.creates;
        let is_deleted_since = self.deleted.contains(&(customer.clone(), side)) && sent.seen > 0;
        let is_changed_since = before.as_ref().map_or(is_deleted_since, |it| sent.creates || it.revision > sent.seen);
        if is_unguarded && (sent.is_late || is_changed_since) {
            self.in_window.insert(customer.clone());
        }
        let winner = plan.winner.map(|winner| if winner == Side::Source { ERP } else { SHOP });
        let may_lose =
            winner == Some(1 - side) || self.resolved.contains(&customer) || self.in_window.contains(&customer);
        let is_lost = |before: &Record| {
            (0..FIELDS[side].len()).any(|field| {
                let next = payload.map(|_| value(side, field, &row));
                next != Some(value(side, field, &before.row))
                    && !self.is_superseded(side, field, &before.row, next.as_deref())
            })
        };
        let fault = match (&before, payload) {
            (None, Some(_)) if self.find(side, &customer).is_some() => Some("is created twice"),
            (None, Some(_)) if self.prefilled.contains(&customer) => None,
            (None, Some(_)) if self.deleted.contains(&(customer.clone(), side)) && !may_lose => Some("is brought back"),
            (Some(_), None) if !self.deleted.contains(&(customer.clone(), 1 - side)) => {
                Some("is deleted, which nobody did")
            }
            (Some(before), _) if reference(side, &before.row) != customer => Some("overwrites another"),
            (Some(before), _) if !may_lose && is_lost(before) => Some("loses an edit"),
            (Some(before), Some(_))
                if !may_lose
                    && side == ERP
                    && before.row["Name"] != row["Name"]
                    && !self.has_undone(&customer)
                    && value(ERP, 0, &before.row) == value(ERP, 0, &row) =>
            {
                Some("gets its own name back")
            }
            _ => None,
        };
        let fault = fault.map(|fault| {
            format!("{customer} {fault}: {:?} gets {}", before.map(|it| it.row.to_string()), json!(payload))
        });
        self.unread.insert((side, id));
        match payload {
            Some(_) => self.store(side, id, row, now),
            None => _ = self.records[side].remove(&id),
        }
        fault.map_or(Ok(()), Err)
    }
}
