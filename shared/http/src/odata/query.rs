//! Filters on keys and timestamps.

use std::cmp::Ordering;

use super::edm::{EdmType, Version};
use crate::Key;

/// What it takes to write one entity's literals.
#[derive(Clone, Debug)]
pub(super) struct LiteralTypes {
    pub(super) version: Version,
    pub(super) key: Vec<(String, EdmType)>,
    /// The timestamp's type and whether it may be null, if the metadata says.
    pub(super) timestamp: Option<(EdmType, bool)>,
}

impl LiteralTypes {
    pub(super) fn key_is(&self, key: &Key) -> String {
        self.terms(key, self.key.len() - 1, "eq")
    }

    pub(super) fn key_is_not(&self, key: &Key) -> String {
        any_of(self.literals(key).map(|(field, literal)| format!("{field} ne {literal}")).collect())
    }

    /// The rows that follow `key` in the service's order. `last_operator` is `ge` or `gt`.
    pub(super) fn key_follows(&self, key: &Key, last_operator: &str) -> String {
        let operator = |index: usize| if index + 1 == self.key.len() { last_operator } else { "gt" };
        any_of((0..self.key.len()).map(|index| self.terms(key, index, operator(index))).collect())
    }

    /// Whether the service must order `a` after `b`. Only numbers tell: its collation of text is unknown.
    pub(super) fn is_after(&self, a: &Key, b: &Key) -> bool {
        let parts = a.parts(self.key.len()).into_iter().zip(b.parts(self.key.len()));
        let Some(((a, b), (_, EdmType::Number(_)))) = parts.zip(&self.key).find(|((a, b), _)| a != b) else {
            return false;
        };
        let order = match (a.parse::<i128>(), b.parse::<i128>()) {
            (Ok(a), Ok(b)) => Some(a.cmp(&b)),
            _ => a.parse::<f64>().ok().zip(b.parse().ok()).and_then(|(a, b)| a.partial_cmp(&b)),
        };
        order == Some(Ordering::Greater)
    }

    /// Equal in the fields before `last`, and as `operator` says in that one.
    fn terms(&self, key: &Key, last: usize, operator: &str) -> String {
        let term =
            |(index, (field, literal))| format!("{field} {} {literal}", if index == last { operator } else { "eq" });
        let terms = self.literals(key).take(last + 1).enumerate().map(term).collect::<Vec<_>>().join(" and ");
        if last > 0 { format!("({terms})") } else { terms }
    }

    fn literals(&self, key: &Key) -> impl Iterator<Item = (&str, String)> {
        let fields = self.key.iter().zip(key.parts(self.key.len()));
        fields.map(|((field, edm_type), part)| (field.as_str(), edm_type.literal(&part, self.version)))
    }
}

/// Safe to join to others with `and`.
pub(super) fn any_of(conditions: Vec<String>) -> String {
    if conditions.len() > 1 { format!("({})", conditions.join(" or ")) } else { conditions.concat() }
}
