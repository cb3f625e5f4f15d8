//! Decides, field by field, what a row's turn sends: against the agreed state, and against the target's present record.

use erpsync_core::config::Side;

use super::fields::{ECHO, UNKNOWN, hash_at, name, or_null, overlaps, set_at};
use super::{Agreement, FieldUse, HERE, Look, MappedField, THERE};
use crate::base::{Deserialize, JsonSchema, Serialize, Value};
use crate::records::{FieldDifference, is_blank, is_plainer_text, is_same, may_be_stored_as};

/// A field that was changed on both sides. The side that deleted the record has null.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConflictField {
    pub field: String,
    /// As the route maps it.
    pub source: Value,
    pub target: Value,
}

impl ConflictField {
    fn new(path: &[String], source: &Value, target: &Value) -> Self {
        let FieldDifference { field, expected, actual } = FieldDifference::new(path, source, target);
        Self { field, source: expected, target: actual }
    }
}

pub(crate) struct Merged<'a> {
    /// The fields that the target is to get.
    pub sent: Vec<&'a MappedField>,
    /// The payload for an update, with the target's own values in all other fields that it shows.
    pub body: Value,
    pub conflicts: Vec<ConflictField>,
    /// Whether a change of both mappings would leave a value blank, as when a field has moved.
    pub wipes: bool,
}

/// What is known of one side when two records first meet.
pub(crate) struct Basis<'a> {
    pub row: &'a Value,
    /// The whole payload of that row, and the other side's record in its shape.
    pub payload: &'a Value,
    pub shown: &'a Value,
    /// Whether the other side has got this very payload.
    pub is_delivered: bool,
}

impl<'a> Agreement<'a> {
    /// Starts an agreement from what the links say was last delivered. Without that, only equal fields are agreed.
    pub(crate) fn meet(&mut self, looks: [&Look<'_>; 2], bases: [Option<Basis<'_>>; 2]) {
        let flows = self.flows;
        for (half, flow) in self.halves.iter_mut().zip(flows) {
            half.agreed.formulas.extend(flow.formulas());
        }
        for (side, basis) in bases.iter().enumerate().filter_map(|(side, basis)| Some((side, basis.as_ref()?))) {
            let is_held = if basis.is_delivered { may_be_stored_as } else { is_same };
            for field in flows[side].fields.iter().filter(|field| field.usage != FieldUse::OnRemoval) {
                let (look, shown) = (looks[1 - side], or_null(basis.shown, &field.path));
                if is_held(or_null(basis.payload, &field.path), shown) {
                    self.land(1 - side, field, look, true, &|_| basis.is_delivered);
                } else if basis.is_delivered && !is_blank(shown) {
                    // It was edited since, and a version may still have what was sent. A blank is taken for a field
                    // that the system has ignored, which must not wipe out the original.
                    self.land(1 - side, field, &Look { row: basis.payload, ..*look }, true, &|_| false);
                }
            }
        }
        for (side, basis) in bases.iter().enumerate() {
            if let Some(Basis { row, payload, is_delivered: true, .. }) = basis {
                self.accept(side, self.news(side, row, payload, &|_| false));
            }
        }
        // This side was taken from its version, so it is not ahead of that.
        (self.halves[HERE].unread, self.halves[HERE].written_at) = Default::default();
    }

    /// The fields in which the version's `row` has something that the target has not got.
    pub(crate) fn changes(&self, row: &Value, payload: &Value, stale: &[&[String]]) -> Vec<&'a MappedField> {
        let half = &self.halves[HERE];
        let is_changed = |field: &&MappedField| match half.agreed.payload.get(&field.name) {
            Some(&ECHO) => half.is_remapped(field) || field.inputs.iter().any(|input| half.is_edited(row, input)),
            agreed => agreed.copied().unwrap_or(0) != hash_at(payload, &field.path),
        };
        let fresh = || self.flows[HERE].updated().filter(|field| !field.reads_any(stale));
        // The parts that one value is split into go together, since the target may have divided it otherwise.
        let inputs = fresh().filter(is_changed).flat_map(|field| &field.inputs);
        let edited = Vec::from_iter(inputs.filter(|input| !input.is_empty() && half.is_edited(row, input)));
        fresh().filter(|field| is_changed(field) || field.inputs.iter().any(|input| edited.contains(&input))).collect()
    }

    /// Whether a field has an edit in the record that it flows to, which the opposite route is to carry back.
    pub(super) fn is_edited_in(&self, side: usize, field: &MappedField, row: &Value) -> bool {
        let is_edited =
            |path: &Vec<String>| self.flows[side].tracked.contains(path) && self.halves[side].is_edited(row, path);
        self.flows[side].carries_back(field) && field.stored_in.iter().any(is_edited)
    }

    /// Whether both routes map a field otherwise than when it was agreed on. Nothing then says which value stands.
    fn is_remapped_both_ways(&self, field: &MappedField) -> bool {
        let is_remapped = |back: &MappedField| self.halves[THERE].is_remapped(back);
        self.halves[HERE].is_remapped(field)
            && self.flows[THERE].updates
            && self.flows[THERE].fed_by(field).any(is_remapped)
    }

    /// The fields that a person wants sent again: all but those that the other side has edited.
    pub(crate) fn resendable(&self, there: &Value, stale: &[&[String]]) -> impl Iterator<Item = &'a MappedField> {
        self.flows[HERE]
            .updated()
            .filter(move |field| !field.reads_any(stale) && !self.is_edited_in(THERE, field, there))
    }

    /// Merges `changes` into the target's record, which `shown` is in the shape of `payload`.
    pub(crate) fn merge(
        &mut self,
        changes: &[&MappedField],
        (payload, shown): (&Value, &Value),
        look: &Look<'_>,
        winner: Option<Side>,
    ) -> Merged<'a> {
        let (flows, mut merged) =
            (self.flows, Merged { sent: Vec::new(), body: payload.clone(), conflicts: Vec::new(), wipes: false });
        for field in flows[HERE].updated() {
            let (ours, theirs) = (or_null(payload, &field.path), or_null(shown, &field.path));
            // A field that the opposite route does not read may be left out of its rows.
            let is_shown = flows[THERE].carries_back(field) || field.is_shown_in(look.row);
            let is_equal = is_shown && is_same(ours, theirs);
            let is_changed = changes.iter().any(|changed| changed.path == field.path);
            let is_edited =
                self.is_edited_in(THERE, field, look.row) || (self.is_remapped_both_ways(field) && !is_blank(theirs));
            merged.wipes |= is_changed && !is_equal && is_blank(ours) && self.is_remapped_both_ways(field);
            if is_changed && (is_equal || (is_edited && winner == Some(Side::Source))) {
                self.land(THERE, field, look, true, &|_| false);
            }
            match winner {
                // A request with the whole record must not bring this side's normalising with it.
                _ if is_equal && !is_plainer_text(theirs, ours) => continue,
                // A target that answers from a cache does not show the last write yet.
                _ if !is_changed && !is_edited && self.halves[THERE].awaits(field) => continue,
                _ if is_equal || !is_changed => {}
                None if is_edited => merged.conflicts.push(ConflictField::new(&field.path, ours, theirs)),
                Some(Side::Target) if is_edited => {
                    let half = &mut self.halves[THERE];
                    half.agreed.payload.extend(flows[THERE].fed_by(field).map(|back| (back.name.clone(), UNKNOWN)));
                    half.written_at = Some(look.at);
                }
                _ => {
                    // The target's edit is given up, so this stays a change even if the source undoes it.
                    if is_edited {
                        self.halves[HERE].agreed.payload.insert(field.name.clone(), UNKNOWN);
                    }
                    merged.sent.push(field);
                    continue;
                }
            }
            if is_shown {
                set_at(&mut merged.body, &field.path, theirs.clone());
            }
        }
        merged
    }

    /// A delivered field that the target's record does not show, and the name under which it seems to come back.
    /// Edits to it would go unseen, and be overwritten.
    pub(crate) fn shown_elsewhere(&self, there: &Value) -> Option<(&str, String)> {
        let ([out, back], delivered) = (self.flows, &self.halves[HERE].agreed.payload);
        let is_written = |path: &[String]| out.fields.iter().any(|field| overlaps(&field.stored_in, path));
        let is_hidden = |field: &&MappedField| {
            delivered.get(&field.name).is_some_and(|hash| *hash != 0) && !back.reads(field) && !field.is_shown_in(there)
        };
        out.updated().filter(|_| back.updates).filter(is_hidden).find_map(|field| {
            let returning = back.updated().filter(|other| other.stored_in.iter().any(|it| overlaps(&field.inputs, it)));
            let place =
                returning.flat_map(|other| &other.inputs).find(|it| !is_written(it) && hash_at(there, it) != 0)?;
            Some((field.name.as_str(), name(place)))
        })
    }

    /// The conflict of `changes` with a record that the target has deleted.
    pub(crate) fn against_deleted(changes: &[&MappedField], payload: &Value) -> Vec<ConflictField> {
        changes.iter().map(|it| ConflictField::new(&it.path, or_null(payload, &it.path), &Value::Null)).collect()
    }

    /// The conflict of a removal with the edits in the target's record.
    pub(crate) fn against_removal(&self, there: &Value) -> Vec<ConflictField> {
        let edits = self.edits(THERE, there).into_iter();
        edits.map(|path| ConflictField::new(path, &Value::Null, or_null(there, path))).collect()
    }

    /// What erpsync has written to the source's record `here` since a run last saw that in place.
    pub(crate) fn written_unseen(&self, here: &Value) -> Vec<ConflictField> {
        let paths = self.tracked(HERE).filter(|path| self.halves[HERE].unread.contains_key(&name(path)));
        paths.map(|path| ConflictField::new(path, &Value::Null, or_null(here, path))).collect()
    }

    pub(crate) fn has_unread_writes(&self) -> bool {
        !self.halves[HERE].unread.is_empty()
    }

    /// The fields that a removal's `set` writes.
    pub(crate) fn set_by(&self, set: &Value) -> Vec<&'a MappedField> {
        self.flows[HERE]
            .fields
            .iter()
            .filter(|field| field.path.first().is_some_and(|it| set.get(it).is_some()))
            .collect()
    }
}
