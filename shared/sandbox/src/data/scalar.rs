//! Field types, and values as they are compared.

use bigdecimal::BigDecimal;
use jiff::SignedDuration;
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use serde_json::Value;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// 0001-01-01 as S/4HANA counts it, in the Julian calendar.
const SAP_BLANK_DATE: i64 = -62_135_769_600_000;

/// A field's EDM type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    String,
    Int32,
    Int64,
    Decimal,
    Boolean,
    Guid,
    DateTimeOffset,
    /// A wall clock. OData v4 lacks the type: there it is a `DateTimeOffset` in the timestamp's zone.
    DateTime,
    /// A `DateTime` in OData v2.
    Date,
    /// A `Time` in OData v2.
    TimeOfDay,
}

/// A value as it is compared. Null sorts first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scalar {
    Null,
    Boolean(bool),
    Number(BigDecimal),
    Text(String),
    /// In UTC for a `DateTimeOffset`, and otherwise on the wall clock.
    Moment(DateTime),
    Time(Time),
}

impl Scalar {
    /// Reads undecorated text. `zone` turns a moment with an offset into a wall clock.
    pub(crate) fn parse(text: &str, kind: Type, zone: &TimeZone) -> Option<Self> {
        Some(match kind {
            Type::String => Self::Text(text.to_owned()),
            Type::Guid => Self::Text(is_guid(text).then(|| text.to_ascii_lowercase())?),
            Type::Int32 | Type::Int64 | Type::Decimal => Self::Number(text.parse().ok()?),
            Type::Boolean => Self::Boolean(text.parse().ok()?),
            Type::TimeOfDay => Self::Time(text.parse().ok()?),
            Type::DateTimeOffset => Self::Moment(epoch(text).or_else(|| in_utc(text))?),
            Type::DateTime | Type::Date => Self::Moment(match (epoch(text), text.parse()) {
                (Some(wall_clock), _) => wall_clock,
                (None, Ok(moment)) => zone.to_datetime(moment),
                (None, Err(_)) => text.parse().ok().or_else(|| in_utc(text))?,
            }),
        })
    }

    /// A value that does not fit its type counts as null, so that tests can store bad rows.
    pub(crate) fn of_json(value: &Value, kind: Type, zone: &TimeZone) -> Self {
        if value.is_null() { Self::Null } else { Self::parse(&plain_text(value), kind, zone).unwrap_or(Self::Null) }
    }
}

/// Text without its quotes, and anything else as JSON.
pub(crate) fn plain_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(crate) fn epoch_text(wall_clock: DateTime) -> String {
    format!("/Date({})/", wall_clock.duration_since(EPOCH).as_millis())
}

fn epoch(text: &str) -> Option<DateTime> {
    let inner = text.strip_prefix("/Date(")?.strip_suffix(")/")?;
    match inner.split('+').next()?.parse().ok()? {
        SAP_BLANK_DATE => Some(DateTime::constant(1, 1, 1, 0, 0, 0, 0)),
        milliseconds => EPOCH.checked_add(SignedDuration::from_millis(milliseconds)).ok(),
    }
}

/// Also on 9999-12-31, which a `Timestamp` cannot hold.
fn in_utc(text: &str) -> Option<DateTime> {
    let pieces = Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset()?.duration_since(Offset::UTC);
    pieces.date().to_datetime(pieces.time()?).checked_sub(offset).ok()
}

fn is_guid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}
