//! The types of a row's top-level fields, and their JSON values read as those types. Exports and mirrored tables use
//! this to fill typed columns.

mod decimal;
mod row;

use std::borrow::Cow;
use std::fmt;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::decimal::Decimal;
pub use self::row::{Field, fields_of, text_of};
use crate::source_time::SourceTime;

/// In the source's order.
pub type FieldTypes = Vec<(String, FieldType)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FieldType {
    Text,
    Boolean,
    /// Of at most 64 bits.
    Integer,
    Decimal,
    /// A number that may also be `NaN`, `INF` or `-INF`. Sources declare amounts as floats, so the digits are kept.
    Float,
    Date,
    Time,
    /// A wall clock, without a zone.
    DateTime,
    /// An instant.
    Timestamp,
    Uuid,
    Json,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Typed<'a> {
    Null,
    Text(Cow<'a, str>),
    Boolean(bool),
    Integer(i64),
    Decimal(Decimal<'a>),
    NotFinite(f64),
    Date(Date),
    Time(Time),
    DateTime(DateTime),
    /// Not a `Timestamp`, whose range ends before 9999-12-31, which is how many systems write "for ever".
    Timestamp(DateTime, Offset),
    Uuid(u128),
    Json(&'a str),
}

impl FieldType {
    /// The type that a JSON value shows by itself; `None` for null. Text that only looks like a date stays text.
    pub fn of_value(json: &str) -> Option<Self> {
        Some(match json.as_bytes().first()? {
            b'n' => return None,
            b't' | b'f' => Self::Boolean,
            b'[' | b'{' => Self::Json,
            b'"' if json.starts_with("\"/Date(") || json.starts_with("\"\\/Date(") => {
                match text_of(json).and_then(|text| SourceTime::parse(&text)) {
                    Some(SourceTime { offset: Some(_), .. }) => Self::Timestamp,
                    Some(_) => Self::DateTime,
                    None => Self::Text,
                }
            }
            b'"' => Self::Text,
            _ => Self::Decimal,
        })
    }

    /// `None` if the JSON value does not fit without a loss or a guess. `zone` is for times without an offset.
    pub fn read<'a>(self, json: &'a str, zone: &TimeZone) -> Option<Typed<'a>> {
        if json == "null" {
            return Some(Typed::Null);
        }
        let time = || SourceTime::parse(&text_of(json)?);
        // OData writes 64-bit and decimal numbers as text, so that JavaScript does not round them.
        let number = || Decimal::parse(json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(json));
        Some(match self {
            Self::Text => Typed::Text(text_of(json)?),
            Self::Boolean => Typed::Boolean(json.parse().ok()?),
            Self::Integer => Typed::Integer(number()?.scaled(0)?.try_into().ok()?),
            Self::Decimal => Typed::Decimal(number()?),
            Self::Float => match json {
                "\"NaN\"" => Typed::NotFinite(f64::NAN),
                "\"INF\"" => Typed::NotFinite(f64::INFINITY),
                "\"-INF\"" => Typed::NotFinite(f64::NEG_INFINITY),
                _ => Typed::Decimal(number()?),
            },
            Self::Date => Typed::Date(time().filter(|it| it.wall_clock.time() == Time::midnight())?.wall_clock.date()),
            Self::Time => Typed::Time(time_of_day(&text_of(json)?)?),
            Self::DateTime => {
                Typed::DateTime(time().filter(|it| it.offset.is_none_or(|offset| offset == Offset::UTC))?.wall_clock)
            }
            Self::Timestamp => time().map(|time| Typed::Timestamp(time.wall_clock, time.offset_in(zone)))?,
            Self::Uuid => Typed::Uuid(uuid(&text_of(json)?)?),
            Self::Json => Typed::Json(json),
        })
    }
}

/// Reads `13:20:00`, and OData v2's `PT13H20M`.
fn time_of_day(text: &str) -> Option<Time> {
    match text.starts_with('P') {
        true => Time::midnight().checked_add(text.parse::<jiff::SignedDuration>().ok()?).ok(),
        false => text.parse().ok().filter(|_| text.as_bytes().get(2) == Some(&b':') && !text.contains(['+', '-'])),
    }
}

fn uuid(text: &str) -> Option<u128> {
    let groups = text.split('-');
    let is_uuid = groups.clone().map(str::len).eq([8, 4, 4, 4, 12]);
    let mut digits = groups.filter(|_| is_uuid).flat_map(str::chars).peekable();
    digits.peek()?;
    digits.try_fold(0, |bits, digit| Some(bits << 4 | u128::from(digit.to_digit(16)?)))
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::Boolean => "boolean",
            Self::Integer => "integer",
            Self::Decimal => "decimal",
            Self::Float => "float",
            Self::Date => "date",
            Self::Time => "time",
            Self::DateTime => "date and time",
            Self::Timestamp => "timestamp",
            Self::Uuid => "UUID",
            Self::Json => "JSON",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_in_each_form_that_sources_write() {
        let zone = TimeZone::get("Europe/Amsterdam").unwrap();
        for (kind, json, value) in [
            (FieldType::Text, r#""a\tb""#, Typed::Text("a\tb".into())),
            (FieldType::Integer, r#""9007199254740993""#, Typed::Integer(9_007_199_254_740_993)),
            (FieldType::Integer, "-1.20e2", Typed::Integer(-120)),
            (FieldType::Float, r#""-INF""#, Typed::NotFinite(f64::NEG_INFINITY)),
            (FieldType::Date, r#""2031-05-06T00:00:00Z""#, Typed::Date("2031-05-06".parse().unwrap())),
            (FieldType::Time, r#""PT13H20M""#, Typed::Time("13:20".parse().unwrap())),
            (FieldType::DateTime, r#""\/Date(86400000)\/""#, Typed::DateTime("1970-01-02".parse().unwrap())),
            (
                FieldType::Timestamp,
                r#""2031-05-06T14:00""#,
                Typed::Timestamp("2031-05-06T14:00".parse().unwrap(), Offset::constant(2)),
            ),
            (FieldType::Date, r#""/Date(253402214400000)/""#, Typed::Date(Date::MAX)),
            (FieldType::Uuid, r#""00000000-0000-0000-0000-0000000000fF""#, Typed::Uuid(255)),
            (FieldType::Boolean, "null", Typed::Null),
        ] {
            assert_eq!(kind.read(json, &zone), Some(value), "{json}");
        }
    }

    #[test]
    fn a_value_that_would_lose_something_does_not_fit() {
        for (kind, json) in [
            (FieldType::Text, "7"),
            (FieldType::Integer, "1.5"),
            (FieldType::Integer, "9223372036854775808"),
            (FieldType::Decimal, r#""""#),
            (FieldType::Decimal, r#""NaN""#),
            (FieldType::Boolean, r#""true""#),
            (FieldType::Date, r#""2031-05-06T10:00:00""#),
            (FieldType::Time, r#""2031-05-06T10:00:00""#),
            (FieldType::Time, r#""PT25H""#),
            (FieldType::DateTime, r#""2031-05-06T10:00:00+02:00""#),
            (FieldType::Uuid, r#""0000""#),
        ] {
            assert_eq!(kind.read(json, &TimeZone::UTC), None, "{json} as {kind}");
        }
    }
}
