//! Typed literals, as each OData version spells them in a URL.

use jiff::SignedDuration;
use jiff::civil::Time;
use jiff::tz::TimeZone;

use super::Version;
use crate::{Scalar, Type, encode};

pub(super) fn parse(text: &str, kind: Type, version: Version, zone: &TimeZone) -> Result<Scalar, String> {
    let plain = |text: &str| Scalar::parse(text, kind, zone);
    let scalar = match (kind, version) {
        _ if text == "null" => Some(Scalar::Null),
        (Type::String, _) => quoted(text, "")
            .filter(|inner| !inner.replace("''", "").contains('\''))
            .map(|inner| Scalar::Text(inner.replace("''", "'"))),
        (Type::Int32 | Type::Int64 | Type::Decimal, _) => number(text, version).and_then(plain),
        (Type::Boolean, _) | (Type::Guid, Version::V4) => plain(text),
        (Type::Guid, Version::V2) => quoted(text, "guid").and_then(plain),
        (Type::DateTimeOffset | Type::DateTime, Version::V4) => Some(text).filter(|it| is_zoned(it)).and_then(plain),
        (Type::DateTimeOffset, Version::V2) => quoted(text, "datetimeoffset").filter(|it| is_zoned(it)).and_then(plain),
        (Type::DateTime | Type::Date, Version::V2) => {
            quoted(text, "datetime").filter(|it| is_local(it)).and_then(plain)
        }
        (Type::Date, Version::V4) => Some(text).filter(|it| shape(it) == "0000-00-00").and_then(plain),
        (Type::TimeOfDay, Version::V4) => Some(text).filter(|it| is_time(&shape(it))).and_then(plain),
        (Type::TimeOfDay, Version::V2) => quoted(text, "time").and_then(time_of_day).map(Scalar::Time),
    };
    scalar.ok_or_else(|| format!("{text} is neither a property nor a literal of type {}", version.type_name(kind)))
}

/// Percent-encoded, for a key in a URL.
pub(super) fn write(value: &Scalar, kind: Type, version: Version) -> String {
    match (value, kind, version) {
        (Scalar::Null, ..) => "null".into(),
        (Scalar::Boolean(flag), ..) => flag.to_string(),
        (Scalar::Number(number), Type::Int64, Version::V2) => number.to_plain_string() + "L",
        (Scalar::Number(number), Type::Decimal, Version::V2) => number.to_plain_string() + "M",
        (Scalar::Number(number), ..) => number.to_plain_string(),
        (Scalar::Text(guid), Type::Guid, Version::V2) => format!("guid'{guid}'"),
        (Scalar::Text(guid), Type::Guid, Version::V4) => guid.clone(),
        (Scalar::Text(text), ..) => format!("'{}'", encode(&text.replace('\'', "''"))),
        (Scalar::Moment(at), Type::DateTimeOffset, Version::V2) => {
            format!("datetimeoffset'{}'", encode(&format!("{at}Z")))
        }
        (Scalar::Moment(at), _, Version::V2) => format!("datetime'{}'", encode(&at.to_string())),
        (Scalar::Moment(day), Type::Date, Version::V4) => day.date().to_string(),
        (Scalar::Moment(at), _, Version::V4) => encode(&format!("{at}Z")),
        (Scalar::Time(time), _, Version::V2) => time.strftime("time'PT%HH%MM%SS'").to_string(),
        (Scalar::Time(time), _, Version::V4) => encode(&time.to_string()),
    }
}

fn quoted<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.strip_prefix(prefix)?.strip_prefix('\'')?.strip_suffix('\'')
}

/// Only v2 has suffixes. There, a whole number without one is an Int32 and must fit.
fn number(text: &str, version: Version) -> Option<&str> {
    let digits = text.strip_suffix(['L', 'l', 'M', 'm', 'D', 'd', 'F', 'f']).unwrap_or(text);
    let mut parts = digits.strip_prefix(['-', '+']).unwrap_or(digits).splitn(2, '.');
    let well_formed = parts.all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()));
    let fits = match (version, &text[digits.len()..]) {
        (Version::V4, suffix) => suffix.is_empty(),
        (Version::V2, "") => digits.contains('.') || digits.parse::<i32>().is_ok(),
        (Version::V2, "L" | "l") => digits.parse::<i64>().is_ok(),
        (Version::V2, _) => true,
    };
    (well_formed && fits).then_some(digits)
}

pub(super) fn time_of_day(duration: &str) -> Option<Time> {
    let duration: SignedDuration = duration.starts_with("PT").then(|| duration.parse().ok())??;
    Time::midnight().checked_add(duration).ok()
}

/// The text with every digit as `0`. The date library alone would accept far more than OData does.
fn shape(text: &str) -> String {
    text.replace(|c: char| c.is_ascii_digit(), "0")
}

fn is_time(shape: &str) -> bool {
    matches!(shape, "00:00" | "00:00:00")
        || shape.strip_prefix("00:00:00.0").is_some_and(|fraction| fraction.bytes().all(|byte| byte == b'0'))
}

fn is_local(text: &str) -> bool {
    shape(text).strip_prefix("0000-00-00T").is_some_and(is_time)
}

fn is_zoned(text: &str) -> bool {
    ["Z", "+00:00", "-00:00"].iter().any(|offset| shape(text).strip_suffix(offset).is_some_and(is_local))
}
