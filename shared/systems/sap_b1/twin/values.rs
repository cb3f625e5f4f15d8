//! Values as they are compared, and as a write checks and merges them.

use bigdecimal::{BigDecimal, RoundingMode};
use jiff::civil::{Date, Time};
use serde_json::Value;

use super::{Field, Kind, Refusal, member};
use crate::{Scalar, plain_text};

const DECIMAL_PLACES: i64 = 6;

/// Ignores a time part.
pub(super) fn date(text: &str) -> Option<Date> {
    text.split(['T', ' ']).next()?.parse().ok()
}

pub(super) fn time(text: &str) -> Option<Time> {
    let digits = text.replace(':', "");
    let pair = |at: usize| digits.get(at..at + 2)?.parse().ok();
    let second = if digits.len() == 4 { 0 } else { pair(4).filter(|_| digits.len() == 6)? };
    Time::new(pair(0)?, pair(2)?, second, 0).ok()
}

pub(super) fn amount(value: &Value) -> BigDecimal {
    plain_text(value).parse().unwrap_or_default()
}

pub(super) fn number(amount: &BigDecimal) -> Value {
    amount.to_plain_string().parse().expect("a decimal is a JSON number")
}

pub(super) fn rows(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Stored dates and times have one spelling, so they compare as text.
pub(super) fn scalar(value: &Value) -> Scalar {
    match value {
        Value::Null => Scalar::Null,
        Value::Number(number) => Scalar::Number(number.as_i64().map_or_else(|| amount(value), BigDecimal::from)),
        _ => Scalar::Text(plain_text(value)),
    }
}

pub(super) fn blank(fields: &[Field]) -> Value {
    fields.iter().map(|field| (field.name.clone(), field.default.clone())).collect()
}

#[derive(Clone, Copy, Default)]
pub(super) struct Merge {
    /// Whether an array is the collection's whole new content.
    pub replaces_collections: bool,
    /// Whether read-only fields are taken, as from the Rust API.
    pub privileged: bool,
}

impl Merge {
    pub(super) fn apply(self, fields: &[Field], row: &mut Value, changes: &Value) -> Result<(), Refusal> {
        let changes = changes.as_object().ok_or_else(|| Refusal::malformed("The content is not a JSON object"))?;
        for (name, value) in changes.iter().filter(|(name, _)| !name.contains("odata.")) {
            let field = fields.iter().find(|field| field.name == *name);
            let field = field.ok_or_else(|| Refusal::malformed(format!("Property '{name}' is invalid")))?;
            match (&field.kind, value) {
                _ if field.read_only && !self.privileged => {}
                (Kind::Rows(_, fields), Value::Array(sent)) => row[name] = self.children(fields, &row[name], sent)?,
                _ => row[name] = checked(field, value)?,
            }
        }
        Ok(())
    }

    fn children(self, fields: &[Field], stored: &Value, sent: &[Value]) -> Result<Value, Refusal> {
        let id = fields[0].name.as_str();
        let identity: &[&str] = match id {
            "RowNum" => &[id, "BPCode"],
            "BusinessObject" => &[id, "TransactionType"],
            _ => &[id],
        };
        let same = |a: &Value, b: &Value| identity.iter().all(|name| !a[*name].is_null() && a[*name] == b[*name]);
        let mut children = rows(stored).to_vec();
        children.retain(|child| !self.replaces_collections || sent.iter().any(|sent| same(sent, child)));
        for sent in sent {
            if let Some(child) = children.iter_mut().find(|child| same(sent, child)) {
                self.apply(fields, child, sent)?;
                continue;
            }
            let mut child = blank(fields);
            self.apply(fields, &mut child, sent)?;
            if matches!(id, "LineNum" | "RowNum" | "InternalCode") {
                child[id] = children.iter().filter_map(|it| it[id].as_i64()).max().map_or(0, |last| last + 1).into();
            }
            children.push(child);
        }
        Ok(children.into())
    }
}

fn checked(field: &Field, value: &Value) -> Result<Value, Refusal> {
    let (name, text) = (&field.name, plain_text(value));
    let stored = match &field.kind {
        Kind::Rows(..) => None,
        _ if value.is_null() => Some(Value::Null),
        _ if !value.is_string() && !value.is_number() => None,
        Kind::Text(length) if text.chars().count() > *length => {
            return Err(Refusal::new(400, -8112, format!("Value too long in property '{name}'")));
        }
        Kind::Text(_) => Some(text.into()),
        Kind::Int => text.parse::<i32>().ok().map(Value::from),
        Kind::Double => text.parse::<BigDecimal>().ok().filter(|it| it.order_of_magnitude() < 13).map(|amount| {
            let places = amount.fractional_digit_count().min(DECIMAL_PLACES);
            number(&amount.with_scale_round(places, RoundingMode::HalfUp))
        }),
        Kind::Date => date(&text).map(|date| date.to_string().into()),
        Kind::Time => time(&text).map(|time| time.to_string().into()),
        Kind::Enum(_, members) => {
            let refusal = || Refusal::new(400, -1004, format!("'{text}' is not a valid value for property '{name}'"));
            Some(member(members, &text).ok_or_else(refusal)?.into())
        }
    };
    stored.ok_or_else(|| Refusal::malformed(format!("Invalid value {value} for property '{name}'")))
}
