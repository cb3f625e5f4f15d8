//! What the binary operators mean.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use serde_json::Value;

use super::budget::Budget;
use super::{ExprError, Result, number, value};

#[derive(Clone, Copy, Debug)]
pub(super) enum Operator {
    Or,
    And,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Fallback,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    /// Whether the left side alone is the result, so that the right side is not computed.
    pub(super) fn is_decided_by(self, left: &Value) -> Result<bool> {
        Ok(match self {
            Self::Or => value::boolean(left)?,
            Self::And => !value::boolean(left)?,
            Self::Fallback => !left.is_null(),
            _ => false,
        })
    }

    pub(super) fn apply(self, left: &Value, right: &Value, budget: &mut Budget) -> Result<Value> {
        budget.scan(left)?;
        budget.scan(right)?;
        let ordered = |holds: fn(Ordering) -> bool| Ok(order(left, right)?.is_some_and(holds).into());
        match self {
            Self::Or | Self::And => value::boolean(right).map(Value::Bool),
            Self::Fallback => budget.copy(right),
            Self::Equal => equal(left, right, budget).map(Value::Bool),
            Self::Unequal => equal(left, right, budget).map(|equal| Value::Bool(!equal)),
            Self::Less => ordered(Ordering::is_lt),
            Self::AtMost => ordered(Ordering::is_le),
            Self::Greater => ordered(Ordering::is_gt),
            Self::AtLeast => ordered(Ordering::is_ge),
            Self::In => contains(right, left, budget).map(Value::Bool),
            Self::Add => add(left, right, budget),
            Self::Subtract => arithmetic(left, right, number::subtract),
            Self::Multiply => arithmetic(left, right, number::multiply),
            Self::Divide => arithmetic(left, right, number::divide),
            Self::Remainder => arithmetic(left, right, number::remainder),
        }
    }
}

fn arithmetic(a: &Value, b: &Value, operation: fn(BigDecimal, BigDecimal) -> Result<BigDecimal>) -> Result<Value> {
    if a.is_null() || b.is_null() {
        return Ok(Value::Null);
    }
    number::to_value(operation(number::read(a)?, number::read(b)?)?)
}

fn add(a: &Value, b: &Value, budget: &mut Budget) -> Result<Value> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => budget.text([a.as_str(), b].concat()),
        (Value::Array(a), Value::Array(b)) => a.iter().chain(b).map(|item| budget.copy(item)).collect(),
        (text @ Value::String(_), Value::Number(_)) | (Value::Number(_), text @ Value::String(_))
            if !number::is_numeric(text) =>
        {
            Err(ExprError::expected("a number", text).with_help("to join them, wrap the number in `text(…)`"))
        }
        _ => arithmetic(a, b, number::add),
    }
}

/// Two texts are equal only if they are the same text: "007" and "7" are different codes.
pub(super) fn equal(a: &Value, b: &Value, budget: &mut Budget) -> Result<bool> {
    budget.scan(a)?;
    budget.scan(b)?;
    let pairs: Vec<_> = match (a, b) {
        (Value::Number(_), other) | (other, Value::Number(_)) if number::is_numeric(other) => {
            return Ok(number::read(a)? == number::read(b)?);
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => a.iter().zip(b.iter().map(Some)).collect(),
        (Value::Object(a), Value::Object(b)) if a.len() == b.len() => {
            a.iter().map(|(name, value)| (value, b.get(name))).collect()
        }
        _ => return Ok(a == b),
    };
    budget.step(pairs.len())?;
    for (a, b) in pairs {
        if !b.map_or(Ok(false), |b| equal(a, b, budget))? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn order(a: &Value, b: &Value) -> Result<Option<Ordering>> {
    Ok(match (a, b) {
        (Value::Null, _) | (_, Value::Null) => None,
        (Value::String(left), Value::String(right)) if !(number::is_numeric(a) && number::is_numeric(b)) => {
            Some(left.cmp(right))
        }
        _ => Some(number::read(a)?.cmp(&number::read(b)?)),
    })
}

pub(super) fn contains(whole: &Value, part: &Value, budget: &mut Budget) -> Result<bool> {
    match whole {
        Value::Null => Ok(false),
        Value::Array(items) => {
            for item in items {
                if equal(item, part, budget)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        _ if part.is_null() => Ok(false),
        Value::Object(fields) => Ok(fields.contains_key(&*value::text(part)?)),
        scalar => Ok(value::text(scalar)?.contains(&*value::text(part)?)),
    }
}
