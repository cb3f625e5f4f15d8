//! The fields that a partition's rows are known to have, and how a read changes them.

use std::collections::{BTreeMap, BTreeSet};

use erpsync_config::Typo;
use erpsync_core::fields::FieldType;
use erpsync_replica::JsonKinds;

use crate::base::{Deserialize, FieldTypes, JsonSchema, Route, SeenFields, Serialize, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct KnownFields {
    /// The fields seen in the last complete read, and in all reads since.
    pub seen: SeenFields,
    pub declared: FieldTypes,
    /// When the metadata was last asked for, unless the source has none.
    pub asked_at: Option<Timestamp>,
    /// Whether that request failed, and must be repeated.
    pub is_owed: bool,
    /// Fields that have vanished. A route that still reads one of them has no typo.
    #[serde(default, skip_serializing_if = "SeenFields::is_empty")]
    pub former: SeenFields,
}

/// A top-level field that a read found to be new, gone, or of another type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SchemaChange {
    pub field: String,
    pub change: SchemaChangeKind,
    /// The declared type, or else the kinds of values. Null without a field, or if it was only ever null.
    pub from: Option<String>,
    pub to: Option<String>,
}

/// What can break a mapping comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SchemaChangeKind {
    Vanished,
    Retyped,
    Appeared,
}

#[derive(Clone, Copy)]
pub(crate) struct ReadFields<'a> {
    pub seen: &'a SeenFields,
    /// Whether the read saw every row, so that a field which it lacks is gone.
    pub is_complete: bool,
}

pub(crate) type Declared<'a> = BTreeMap<&'a str, FieldType>;

fn by_name(types: &FieldTypes) -> Declared<'_> {
    types.iter().map(|(name, kind)| (name.as_str(), *kind)).collect()
}

impl KnownFields {
    /// The names that an expression can find in a row. `None` if they are not all known.
    pub(crate) fn names(&self) -> Option<Vec<&str>> {
        let names: BTreeSet<&str> = self.all_names().collect();
        (!names.is_empty() && !self.seen.overflowed()).then(|| names.into_iter().collect())
    }

    pub(crate) fn typo_in(&self, route: &Route) -> Option<Typo> {
        let former = Vec::from_iter(self.former.iter().map(|(name, _)| name));
        erpsync_config::typo(route, &self.names().filter(|_| !self.former.overflowed())?, &former)
    }

    fn all_names(&self) -> impl Iterator<Item = &str> {
        self.seen.iter().map(|(name, _)| name).chain(self.declared.iter().map(|(name, _)| name.as_str()))
    }

    /// The fields of the read that are new, or that hold a new kind of value.
    fn surprises<'a>(&self, read: ReadFields<'a>) -> impl Iterator<Item = &'a str> {
        let is_surprise = |name: &str, kinds: JsonKinds| match self.seen.get(name) {
            Some(before) => is_other_kind(before, kinds),
            None => !self.seen.overflowed(),
        };
        read.seen.iter().filter(move |(name, kinds)| is_surprise(name, *kinds)).map(|(name, _)| name)
    }

    /// The declared fields that earlier rows had, and that no row of the read has.
    pub(crate) fn missed<'a>(&'a self, read: ReadFields<'a>) -> impl Iterator<Item = &'a str> {
        let names = self.declared.iter().map(|(name, _)| name.as_str());
        let has_rows = !read.seen.is_empty() && !read.seen.overflowed();
        names.filter(move |name| has_rows && self.seen.get(name).is_some() && read.seen.get(name).is_none())
    }

    /// Whether the rows show a change that `declared` does not explain, so that the metadata should be read again.
    pub(crate) fn is_outrun(&self, read: ReadFields<'_>, declared: &FieldTypes) -> bool {
        let (before, now) = (by_name(&self.declared), by_name(declared));
        let is_unexplained = |name: &str| match self.seen.get(name) {
            Some(_) => before.get(name) == now.get(name),
            None => !now.contains_key(name),
        };
        !now.is_empty()
            && (self.surprises(read).any(is_unexplained)
                || (read.is_complete && self.missed(read).any(|name| now.contains_key(name))))
    }

    /// The fields after a read, with the types that are declared now.
    pub(crate) fn after(&self, read: ReadFields<'_>, declared: FieldTypes) -> Self {
        let (before, now) = (by_name(&self.declared), by_name(&declared));
        let mut seen = if read.is_complete { SeenFields::default() } else { self.seen.clone() };
        // When a field's declaration changes or goes, what earlier rows showed of it no longer counts.
        let is_outdated = |name: &str| before.get(name).is_some_and(|kind| now.get(name) != Some(kind));
        before.keys().filter(|name| is_outdated(name)).for_each(|name| seen.remove(name));
        seen.add(read.seen);
        // Nulls leave the type as it was.
        for (name, kinds) in self.seen.iter() {
            if seen.get(name) == Some(JsonKinds::default()) && !is_outdated(name) {
                seen.note(name, kinds);
            }
        }
        let mut former = self.former.clone();
        for name in self.all_names().filter(|name| seen.get(name).is_none() && !now.contains_key(name)) {
            former.note(name, JsonKinds::default());
        }
        seen.iter().for_each(|(name, _)| former.remove(name));
        Self { seen, declared, asked_at: self.asked_at, is_owed: self.is_owed, former }
    }

    pub(crate) fn changes_to(&self, after: &Self, read: ReadFields<'_>) -> Vec<SchemaChange> {
        let (before, now) = (by_name(&self.declared), by_name(&after.declared));
        let describe = |known: &Self, declared: &Declared<'_>, name: &str| {
            declared.get(name).map(|kind| Some(kind.to_string())).or_else(|| known.seen.get(name).map(JsonKinds::words))
        };
        let change = |name: &str| {
            let (change, from, to) = match (describe(self, &before, name), describe(after, &now, name)) {
                // The first rows and the first metadata are the baseline, and no change.
                (None, Some(to)) => {
                    let in_rows = after.seen.get(name).is_some() && !self.seen.is_empty() && !self.seen.overflowed();
                    let in_metadata = now.contains_key(name) && !before.is_empty();
                    (in_rows || in_metadata).then_some((SchemaChangeKind::Appeared, None, to))?
                }
                (Some(from), None) if self.seen.get(name).is_some() || !now.is_empty() => {
                    (SchemaChangeKind::Vanished, from, None)
                }
                (Some(_), None) => return None,
                (from, to) if before.get(name).zip(now.get(name)).is_some_and(|(before, now)| before != now) => {
                    (SchemaChangeKind::Retyped, from?, to?)
                }
                _ => {
                    let (from, to) = (self.seen.get(name)?, read.seen.get(name)?);
                    // OData may write a number as text, and must for `NaN`.
                    let is_spelling = JsonKinds::TEXT_OR_NUMBER.includes(from | to)
                        && matches!(now.get(name), Some(FieldType::Integer | FieldType::Decimal | FieldType::Float));
                    (is_other_kind(from, to) && !is_spelling)
                        .then(|| (SchemaChangeKind::Retyped, from.words(), to.words()))?
                }
            };
            Some(SchemaChange { field: name.to_owned(), change, from, to })
        };
        let names: BTreeSet<&str> = self.all_names().chain(after.all_names()).collect();
        let mut changes: Vec<_> = names.into_iter().filter_map(change).collect();
        changes.sort_by_key(|change| change.change);
        changes
    }
}

fn is_other_kind(before: JsonKinds, now: JsonKinds) -> bool {
    before != JsonKinds::default() && !before.includes(now)
}
