//! The variables that an expression is evaluated with, and what it reads of them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{ExprError, Related, Result};

/// The names that an expression sees. Any other name is null.
#[derive(Clone, Default)]
pub struct Scope<'a> {
    bound: Vec<(&'a str, &'a Value)>,
    row: Option<&'a Value>,
    pub(super) related: Option<&'a dyn Related>,
}

impl<'a> Scope<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    /// Binds a name. It hides an earlier binding, and a field of the row, of the same name.
    #[must_use]
    pub fn with(mut self, name: &'a str, value: &'a Value) -> Self {
        self.bound.push((name, value));
        self
    }

    /// Binds `row`, and makes its fields names.
    #[must_use]
    pub fn with_row(mut self, row: &'a Value) -> Self {
        self.row = Some(row);
        self.with("row", row)
    }

    #[must_use]
    pub fn with_related(self, related: &'a dyn Related) -> Self {
        Self { related: Some(related), ..self }
    }

    pub(super) fn get(&self, name: &str) -> Result<&'a Value> {
        let bound = self.bound.iter().rev().find(|(bound, _)| *bound == name).map(|(_, value)| *value);
        match bound.or_else(|| self.row?.get(name)) {
            Some(value) => Ok(value),
            None => self.check_spelling(self.row.unwrap_or(&Value::Null), name).map(|()| &Value::Null),
        }
    }

    /// With a row in scope, a field that exists only in another letter case is a typing error instead of null.
    pub(super) fn check_spelling(&self, container: &Value, name: &str) -> Result<()> {
        let lacking = container.as_object().filter(|fields| self.row.is_some() && !fields.contains_key(name));
        let meant = lacking.and_then(|fields| fields.keys().find(|other| other.eq_ignore_ascii_case(name)));
        meant.map_or(Ok(()), |meant| Err(ExprError::misspelling(name, meant)))
    }
}

/// A top-level field of the row that an expression names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowField {
    pub name: String,
    /// Whether `??` gives it a fallback.
    pub is_optional: bool,
}

/// What is read of one variable. A row's field that is named without `row` is a variable of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reads {
    /// Only these top-level fields. Empty if the variable is not used.
    Fields(BTreeSet<String>),
    Whole,
}

impl Default for Reads {
    fn default() -> Self {
        Self::Fields(BTreeSet::new())
    }
}

impl Reads {
    #[must_use]
    pub fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Fields(mut fields), Self::Fields(more)) => {
                fields.extend(more);
                Self::Fields(fields)
            }
            _ => Self::Whole,
        }
    }

    /// Whether anything of the variable is read.
    pub fn is_used(&self) -> bool {
        !matches!(self, Self::Fields(fields) if fields.is_empty())
    }
}
