//! Filtering and ordering of a table's rows.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use super::row::{Fields, RowId};
use super::{Entity, Row, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Eq,
    Ne,
    Gt,
    Ge,
    Lt,
    Le,
}

impl Comparison {
    /// Null equals null, and is neither above nor below anything.
    pub(crate) fn holds(self, left: &Scalar, right: &Scalar) -> bool {
        if (*left == Scalar::Null) != (*right == Scalar::Null) {
            return self == Self::Ne;
        }
        match self {
            Self::Eq => left == right,
            Self::Ne => left != right,
            Self::Gt => left > right,
            Self::Ge => left >= right,
            Self::Lt => left < right,
            Self::Le => left <= right,
        }
    }
}

#[derive(Debug)]
pub(crate) enum Operand {
    Field(usize),
    Value(Scalar),
}

#[derive(Debug)]
pub(crate) enum Condition {
    Compare(Operand, Comparison, Operand),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
}

impl Default for Condition {
    fn default() -> Self {
        Self::All(Vec::new())
    }
}

impl Condition {
    pub(crate) fn field(field: usize, comparison: Comparison, value: Scalar) -> Self {
        Self::Compare(Operand::Field(field), comparison, Operand::Value(value))
    }

    fn holds(&self, row: &Fields) -> bool {
        match self {
            Self::Compare(left, comparison, right) => {
                let [left, right] = [left, right].map(|operand| match operand {
                    Operand::Field(field) => row.get(*field),
                    Operand::Value(value) => Cow::Borrowed(value),
                });
                comparison.holds(&left, &right)
            }
            Self::All(parts) => parts.iter().all(|part| part.holds(row)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(row)),
            Self::Not(inner) => !inner.holds(row),
        }
    }

    /// A key at or below that of every match, for a scan to start from.
    fn lowest_key(&self, key_len: usize) -> Vec<Scalar> {
        let mut key = Vec::new();
        while key.len() < key_len {
            let Some(next) = self.floor(&key) else { break };
            key.push(next);
        }
        key
    }

    /// A lower bound on the key field after `prefix`, among rows that start with it. `None` if none can match.
    fn floor(&self, prefix: &[Scalar]) -> Option<Scalar> {
        match self {
            Self::Compare(Operand::Field(field), comparison, Operand::Value(value)) => {
                let from_below = matches!(comparison, Comparison::Eq | Comparison::Gt | Comparison::Ge);
                match prefix.get(*field) {
                    Some(fixed) => comparison.holds(fixed, value).then_some(Scalar::Null),
                    None if *field == prefix.len() && from_below => Some(value.clone()),
                    None => Some(Scalar::Null),
                }
            }
            Self::All(parts) => parts.iter().try_fold(Scalar::Null, |floor, part| Some(floor.max(part.floor(prefix)?))),
            Self::Any(parts) => parts.iter().filter_map(|part| part.floor(prefix)).min(),
            _ => Some(Scalar::Null),
        }
    }
}

/// Whatever `order` leaves open comes by descending key: stable, but not what a careless client expects.
#[derive(Debug, Default)]
pub(crate) struct Query {
    pub filter: Condition,
    /// Fields, each with whether it descends.
    pub order: Vec<(usize, bool)>,
    /// Only rows that the order puts after this one.
    pub after: Option<Row>,
    pub skip: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank<'a> {
    Ascending(Cow<'a, Scalar>),
    Descending(Reverse<Cow<'a, Scalar>>),
}

type Rows = BTreeMap<RowId, Arc<Row>>;

impl Query {
    /// Seeks when the order is the key's or is left open. Any other order sorts all matches.
    pub(super) fn run(&self, entity: &Entity, rows: &Rows, limit: usize) -> Vec<Arc<Row>> {
        let matches = |row: &&Arc<Row>| self.matches(entity, row);
        let after = self.after.as_ref().map(|row| &row.id);
        let by_key = self.order.iter().copied().eq((0..entity.key_len).map(|field| (field, false)));
        let ordered: Box<dyn Iterator<Item = &Arc<Row>>> = if by_key {
            let lowest = (self.filter.lowest_key(entity.key_len).into(), 0);
            let start = after.filter(|&after| *after >= lowest).map_or(Included(&lowest), Excluded);
            Box::new(rows.range::<RowId, _>((start, Unbounded)).map(|(_, row)| row).filter(matches))
        } else if self.order.is_empty() {
            let range = rows.range::<RowId, _>((Unbounded, after.map_or(Unbounded, Excluded)));
            Box::new(range.rev().map(|(_, row)| row).filter(matches))
        } else {
            let after = self.after.as_ref().map(|row| self.rank(entity, row));
            let ranked = rows.values().filter(matches).map(|row| (self.rank(entity, row), row));
            let mut ranked: Vec<_> = ranked.filter(|(rank, _)| Some(rank) > after.as_ref()).collect();
            ranked.sort_by(|a, b| a.0.cmp(&b.0));
            Box::new(ranked.into_iter().map(|(_, row)| row))
        };
        ordered.skip(self.skip).take(limit).cloned().collect()
    }

    pub(super) fn matches(&self, entity: &Entity, row: &Row) -> bool {
        self.filter.holds(&Fields::new(entity, row))
    }

    fn rank<'a>(&self, entity: &'a Entity, row: &'a Row) -> (Vec<Rank<'a>>, Reverse<&'a RowId>) {
        let fields = Fields::new(entity, row);
        let rank = |&(field, descending): &(usize, bool)| match descending {
            true => Rank::Descending(Reverse(fields.get(field))),
            false => Rank::Ascending(fields.get(field)),
        };
        (self.order.iter().map(rank).collect(), Reverse(&row.id))
    }
}
