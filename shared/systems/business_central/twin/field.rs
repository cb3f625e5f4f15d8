//! Field types, and how their values are spelled.

use jiff::Timestamp;
use serde_json::Value;

use super::{Failure, Outcome, guid};
use crate::{Type, plain_text};

pub(super) const BLANK_TIMESTAMP: &str = "0001-01-01T00:00:00Z";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Text(usize),
    /// Text that is trimmed and upper-cased.
    Code(usize),
    Guid,
    Integer,
    Decimal,
    Boolean,
    Date,
    Stamp,
    /// The type's name and its members, of which the first is the default.
    Enum(&'static str, &'static [&'static str]),
}

pub(super) struct Field {
    pub name: &'static str,
    pub kind: Kind,
    pub read_only: bool,
}

pub(super) const fn writable(name: &'static str, kind: Kind) -> Field {
    Field { name, kind, read_only: false }
}

pub(super) const fn read_only(name: &'static str, kind: Kind) -> Field {
    Field { name, kind, read_only: true }
}

impl Field {
    pub(super) fn edm(&self) -> Type {
        match self.kind {
            Kind::Text(_) | Kind::Code(_) | Kind::Enum(..) => Type::String,
            Kind::Guid => Type::Guid,
            Kind::Integer => Type::Int32,
            Kind::Decimal => Type::Decimal,
            Kind::Boolean => Type::Boolean,
            Kind::Date => Type::Date,
            Kind::Stamp => Type::DateTimeOffset,
        }
    }

    pub(super) fn blank(&self) -> Value {
        match self.kind {
            Kind::Text(_) | Kind::Code(_) => "".into(),
            Kind::Guid => guid::BLANK.into(),
            Kind::Integer | Kind::Decimal => 0.into(),
            Kind::Boolean => false.into(),
            Kind::Date => "0001-01-01".into(),
            Kind::Stamp => BLANK_TIMESTAMP.into(),
            Kind::Enum(_, members) => encode_member(members[0]).into(),
        }
    }

    /// The value as it is stored.
    pub(super) fn accept(&self, value: &Value) -> Outcome<Value> {
        let name = self.name;
        let accepted = match (self.kind, value) {
            (Kind::Text(_) | Kind::Code(_), Value::Null) => Some(self.blank()),
            (Kind::Text(most) | Kind::Code(most), Value::String(text)) if text.encode_utf16().count() > most => {
                let message = format!("The string for {name} must be at most {most} characters long. Value: {text}");
                return Err(Failure::new(400, "Application_StringExceededLength", message));
            }
            (Kind::Text(_), Value::String(_)) | (Kind::Boolean, Value::Bool(_)) => Some(value.clone()),
            (Kind::Code(_), Value::String(text)) => Some(text.trim().to_uppercase().into()),
            (Kind::Guid, Value::String(text)) => Some(guid::parse(text)?.into()),
            (Kind::Integer, _) => value.as_i64().and_then(|it| i32::try_from(it).ok()).map(Value::from),
            (Kind::Decimal, Value::Number(_) | Value::String(_)) => {
                Some(plain_text(value)).filter(|it| !it.contains(['e', 'E'])).and_then(|it| number(&it))
            }
            (Kind::Date, Value::String(text)) => {
                text.parse::<jiff::civil::Date>().ok().filter(|date| date.to_string() == *text).map(|_| value.clone())
            }
            (Kind::Stamp, Value::String(text)) => text.parse().ok().map(|at| timestamp(at).into()),
            (Kind::Enum(_, members), Value::String(text)) => {
                let member = members.iter().find(|it| *it == text || encode_member(it) == *text);
                let unknown = || Failure::new(400, "Unknown", format!("'{text}' is not an option of {name}."));
                Some(encode_member(member.ok_or_else(unknown)?).into())
            }
            _ => None,
        };
        accepted.ok_or_else(|| Failure::bad_request(format!("Cannot convert {value} to the type of '{name}'.")))
    }
}

pub(super) fn number(text: &str) -> Option<Value> {
    text.parse().ok().map(Value::Number)
}

pub(super) fn encode_member(member: &str) -> String {
    let encode = |c: char| if c.is_ascii_alphanumeric() { c.to_string() } else { format!("_x{:04X}_", u32::from(c)) };
    member.chars().map(encode).collect()
}

/// In SQL Server's steps of 1/300 s, and without trailing zeros.
pub(super) fn timestamp(at: Timestamp) -> String {
    const BEYOND_STEP: [i64; 10] = [0, 1, 2, 0, 1, 2, 3, 0, 1, 2];
    let milliseconds = at.as_millisecond();
    let stepped = milliseconds - BEYOND_STEP[milliseconds.rem_euclid(10) as usize];
    Timestamp::from_millisecond(stepped).unwrap_or(at).to_string()
}
