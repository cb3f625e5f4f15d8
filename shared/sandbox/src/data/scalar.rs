use bigdecimal::BigDecimal;
use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use serde_json::Value;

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
    /// A wall clock. OData v4 lacks the type: there it is a `DateTimeOffset` in the stamp's zone.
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
            Type::DateTimeOffset => Self::Moment(Offset::UTC.to_datetime(epoch(text).or_else(|| text.parse().ok())?)),
            Type::DateTime | Type::Date => Self::Moment(match (epoch(text), text.parse()) {
                (Some(wall_clock), _) => Offset::UTC.to_datetime(wall_clock),
                (None, Ok(moment)) => zone.to_datetime(moment),
                (None, Err(_)) => text.parse().ok()?,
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
    format!("/Date({})/", wall_clock.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_millis())
}

fn epoch(text: &str) -> Option<Timestamp> {
    let inner = text.strip_prefix("/Date(")?.strip_suffix(")/")?;
    Timestamp::from_millisecond(inner.split('+').next()?.parse().ok()?).ok()
}

fn is_guid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}
