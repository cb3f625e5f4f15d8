//! Which fields of one system's rows become which fields of the other's, and the hashes of their values.

use std::collections::BTreeSet;

use erpsync_core::config::{JsonPath, Side};

use crate::base::{Digest, Value};
use crate::records::{is_blank, is_same};

/// The hash of a value. That of a blank one is 0.
pub(crate) type FieldHash = u64;
/// In place of a payload field's hash: what it is computed from was last written by erpsync.
pub(super) const ECHO: FieldHash = 1;
/// A hash that no value has.
pub(super) const UNKNOWN: FieldHash = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FieldUse {
    Updated,
    CreateOnly,
    /// Only the `set` of a removal writes it.
    OnRemoval,
}

#[derive(Clone, Debug)]
pub(crate) struct MappedField {
    /// In the payload.
    pub path: JsonPath,
    pub(super) name: String,
    /// The paths in the source's row that it is computed from.
    pub(super) inputs: Vec<JsonPath>,
    /// The paths in the target's row that it ends up in.
    pub stored_in: Vec<JsonPath>,
    pub(super) usage: FieldUse,
    /// A hash of its expression in the `map`.
    pub(super) formula: FieldHash,
}

/// The fields that one route of a pair carries.
#[derive(Clone, Debug)]
pub(crate) struct Flow {
    pub(super) fields: Vec<MappedField>,
    /// Whether it writes a record again when its row changes.
    pub(super) updates: bool,
    /// Whether a rule lets its source win every conflict.
    pub(super) wins: bool,
    /// The paths in its source's rows that it reads, and those within or around them that the opposite route writes.
    pub(super) tracked: BTreeSet<JsonPath>,
}

impl MappedField {
    pub(crate) fn new(path: JsonPath, inputs: Vec<JsonPath>, stored_in: Vec<JsonPath>, usage: FieldUse) -> Self {
        Self { name: name(&path), path, inputs, stored_in, usage, formula: 0 }
    }

    pub(crate) fn mapped_by(self, map: Option<&Value>) -> Self {
        Self { formula: map.map_or(0, |map| hash_at(map, &self.path)), ..self }
    }

    pub(super) fn reads_any(&self, paths: &[&[String]]) -> bool {
        paths.iter().any(|path| overlaps(&self.inputs, path))
    }

    /// A hash of what a row of the target has of this field.
    pub(super) fn hash_in(&self, row: &Value) -> FieldHash {
        combined(self.stored_in.iter().map(|path| hash_at(row, path)))
    }

    pub(super) fn is_shown_in(&self, row: &Value) -> bool {
        self.stored_in.iter().any(|path| value_at(row, path).is_some())
    }
}

impl Flow {
    /// The two flows of a pair, from the fields of each and whether it updates. `winner` is as the first sees it.
    pub(crate) fn both(routes: [(Vec<MappedField>, bool); 2], winner: Option<Side>) -> [Self; 2] {
        let mut flows = routes.map(|(fields, updates)| Self { fields, updates, wins: false, tracked: BTreeSet::new() });
        for (side, its_source) in [Side::Source, Side::Target].into_iter().enumerate() {
            flows[side].wins = winner == Some(its_source);
            let read: Vec<JsonPath> = flows[side].updated().flat_map(|field| field.inputs.clone()).collect();
            let written = flows[1 - side].fields.iter().flat_map(|field| &field.stored_in);
            flows[side].tracked = written.filter(|path| overlaps(&read, path)).chain(&read).cloned().collect();
        }
        flows
    }

    pub(super) fn updated(&self) -> impl Iterator<Item = &MappedField> {
        self.fields.iter().filter(|field| field.usage == FieldUse::Updated)
    }

    /// Its fields that are computed from what a field of the opposite flow is stored as.
    pub(super) fn fed_by<'a>(&'a self, incoming: &'a MappedField) -> impl Iterator<Item = &'a MappedField> {
        self.updated().filter(|field| field.inputs.iter().any(|input| overlaps(&incoming.stored_in, input)))
    }

    /// Whether it carries back an edit to a field of the opposite flow.
    pub(super) fn carries_back(&self, incoming: &MappedField) -> bool {
        self.updates && self.fed_by(incoming).next().is_some()
    }

    /// Whether any of its fields is computed from what a field of the opposite flow is stored as.
    pub(super) fn reads(&self, incoming: &MappedField) -> bool {
        self.fields.iter().flat_map(|field| &field.inputs).any(|input| overlaps(&incoming.stored_in, input))
    }

    pub(super) fn formulas(&self) -> impl Iterator<Item = (String, FieldHash)> {
        self.updated().map(|field| (field.name.clone(), field.formula))
    }

    /// A hash of all that is tracked in a row of its source.
    pub(crate) fn hash_of(&self, row: &Value) -> FieldHash {
        combined(self.tracked.iter().map(|path| hash_at(row, path)))
    }

    /// Whether `row` lacks a field that it reads, and that `other` has.
    pub(crate) fn misses_in(&self, row: &Value, other: &Value) -> bool {
        self.tracked.iter().any(|path| value_at(row, path).is_none() && hash_at(other, path) != 0)
    }
}

pub(super) fn name(path: &[String]) -> String {
    path.join(".")
}

/// Whether `path` is one of `paths`, lies within one, or has one within it.
pub(super) fn overlaps(paths: &[JsonPath], path: &[String]) -> bool {
    paths.iter().any(|other| other.starts_with(path) || path.starts_with(other))
}

/// A step into a list names the item that has this text as one of its values.
pub(super) fn value_at<'a>(value: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, step| match value {
        Value::Array(items) => {
            items.iter().find(|item| item.as_object().is_some_and(|fields| fields.values().any(|it| it == step)))
        }
        _ => value.get(step),
    })
}

pub(super) fn or_null<'a>(value: &'a Value, path: &[String]) -> &'a Value {
    value_at(value, path).unwrap_or(&Value::Null)
}

/// Sets a field, and makes the objects on the way to it.
pub(super) fn set_at(document: &mut Value, path: &[String], value: Value) {
    let slot = path.iter().fold(document, |inner, step| {
        if !inner.is_object() {
            *inner = Value::Object(Default::default());
        }
        &mut inner[step]
    });
    *slot = value;
}

pub(super) fn hash_at(value: &Value, path: &[String]) -> FieldHash {
    let Some(mut value) = value_at(value, path).filter(|value| !is_blank(value)).cloned() else { return 0 };
    value.sort_all_objects();
    Digest::of_json(&value).0 as u64
}

pub(super) fn combined(hashes: impl Iterator<Item = FieldHash>) -> FieldHash {
    Digest::of_json(&Vec::from_iter(hashes)).0 as u64
}

pub(super) fn is_alike_at(one: &Value, other: &Value, path: &[String]) -> bool {
    is_same(or_null(one, path), or_null(other, path))
}
