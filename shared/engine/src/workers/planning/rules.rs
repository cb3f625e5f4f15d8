//! Evaluates a route's expressions on one row: its label, its change marker and its dispatch rules.

use std::collections::BTreeSet;

use erpsync_core::config::RowValue;

use crate::base::{Error, Result, Route, Row, Scope, Template, Value};

const LABEL_CHARACTERS: usize = 200;

pub(crate) struct DispatchRules<'a> {
    conditions: Vec<(Extract, &'a str)>,
    otherwise: Vec<&'a str>,
}

impl<'a> DispatchRules<'a> {
    pub(crate) fn new(route: &'a Route, partition: &str) -> Result<Self> {
        let mut rules = Self { conditions: Vec::new(), otherwise: Vec::new() };
        for rule in &route.dispatch {
            match &rule.when {
                Some(when) => rules.conditions.push((Extract::expression(when, partition)?, &rule.to)),
                None => rules.otherwise.push(&rule.to),
            }
        }
        Ok(rules)
    }

    pub(crate) fn evaluate(&self, row: &Row) -> DispatchResult<'a> {
        let mut dispatch = DispatchResult::default();
        if row.is_deleted() || (self.conditions.is_empty() && self.otherwise.is_empty()) {
            return dispatch;
        }
        for (when, to) in &self.conditions {
            match when.of(row) {
                Ok(Value::Bool(true)) => _ = dispatch.to.insert(to),
                Ok(Value::Bool(false) | Value::Null) => {}
                other => {
                    let cause = other.err().unwrap_or_else(|| "it gives neither true nor false".into());
                    dispatch.error.get_or_insert(format!("the dispatch rule for `{to}` failed: {cause}"));
                    dispatch.undecided.insert(to);
                }
            }
        }
        match (dispatch.to.is_empty(), &dispatch.error) {
            (false, _) => {}
            (true, Some(_)) => dispatch.undecided.extend(&self.otherwise),
            (true, None) if self.otherwise.is_empty() => dispatch.error = Some("no dispatch rule matches it".into()),
            (true, None) => dispatch.to.extend(&self.otherwise),
        }
        dispatch
    }
}

#[derive(Default)]
pub(crate) struct DispatchResult<'a> {
    pub to: BTreeSet<&'a str>,
    /// The routes that keep what they have, since a rule failed.
    pub undecided: BTreeSet<&'a str>,
    /// Why the row is parked.
    pub error: Option<String>,
}

pub(crate) fn matching_routes<'a>(route: &'a Route, partition: &str, row: &Row) -> Result<BTreeSet<&'a str>> {
    Ok(DispatchRules::new(route, partition)?.evaluate(row).to)
}

/// A field of a row, or an expression over it.
pub(crate) enum Extract {
    Field(String),
    Expression { template: Template, partition: Value },
}

impl Extract {
    pub(crate) fn expression(text: &str, partition: &str) -> Result<Self> {
        Self::new(&RowValue::Expression(text.to_owned()), partition)
    }

    pub(crate) fn new(value: &RowValue, partition: &str) -> Result<Self> {
        Ok(match value {
            RowValue::Field(name) => Self::Field(name.clone()),
            RowValue::Expression(text) => Self::Expression {
                template: Template::parse(text).map_err(Error::invalid)?,
                partition: partition.into(),
            },
        })
    }

    /// What gives a route's rows their labels, if anything does.
    pub(crate) fn label(route: &Route, partition: &str) -> Result<Option<Self>> {
        route.source.label.as_ref().map(|label| Self::new(label, partition)).transpose()
    }

    /// The row's label. It is only for display, so a failure gives `None` and holds nothing up.
    pub(crate) fn label_of(&self, row: &Row) -> Option<String> {
        let value = self.of(row).ok().filter(|value| !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned).chars().take(LABEL_CHARACTERS).collect())
    }

    pub(crate) fn of(&self, row: &Row) -> Result<Value, String> {
        let fields: Value = serde_json::from_slice(row.json()).map_err(|error| error.to_string())?;
        match self {
            Self::Field(name) => Ok(fields.get(name).cloned().unwrap_or_default()),
            Self::Expression { template, partition } => {
                let key = Value::from(row.key().as_str());
                let scope = Scope::new().with_row(&fields).with("key", &key).with("partition", partition);
                template.value(&scope).map_err(|error| error.to_string())
            }
        }
    }
}
