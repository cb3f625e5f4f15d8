//! Reading a value as the type that an operation needs.

use std::borrow::Cow;

use serde_json::Value;

use super::{ExprError, Result};

/// Any value as text: null is empty, and lists and objects are JSON.
pub(super) fn display(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        Value::Number(number) => number.as_str().into(),
        other => other.to_string().into(),
    }
}

pub(super) fn text(value: &Value) -> Result<Cow<'_, str>> {
    match value {
        Value::Array(_) | Value::Object(_) => Err(ExprError::expected("text", value)),
        scalar => Ok(display(scalar)),
    }
}

pub(super) fn list(value: &Value) -> Result<&[Value]> {
    match value {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        other => Err(ExprError::expected("a list", other)),
    }
}

/// Text such as "N" or "false" must not pass for true, so only booleans and null are conditions.
pub(super) fn boolean(value: &Value) -> Result<bool> {
    match value {
        Value::Null => Ok(false),
        Value::Bool(flag) => Ok(*flag),
        other => Err(ExprError::expected("true or false", other).with_help("compare it, as in `Active == \"Y\"`")),
    }
}

/// A field of an object or an item of a list; null if there is none.
pub(super) fn member<'a>(container: &'a Value, step: &Value) -> Result<&'a Value> {
    let found = match (container, step) {
        (Value::Null, _) | (_, Value::Null) => None,
        (Value::Object(fields), name) => fields.get(&*text(name)?),
        (Value::Array(items), index) if super::number::is_numeric(index) => {
            let index: isize = super::number::whole(index)?;
            let from = if index < 0 { items.len() } else { 0 };
            from.checked_add_signed(index).and_then(|index| items.get(index))
        }
        (Value::Array(_), name) => {
            return Err(ExprError::expected("an index into a list", name)
                .with_help("take one item with `first(list)`, or a field of each with `pluck(list, field)`"));
        }
        (scalar, _) => return Err(ExprError::expected("an object or a list", scalar)),
    };
    Ok(found.unwrap_or(&Value::Null))
}
