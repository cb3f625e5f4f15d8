//! Values in the text format of COPY, checked first, since PostgreSQL would round and guess.

use std::borrow::Cow;
use std::fmt::Write;

use erpsync_core::fields::{FieldType, Typed, text_of};
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use serde_json::Value;

use super::columns::Column;
use super::types::ColumnType;

/// PostgreSQL stores no NUL in text. This is Unicode's picture of one.
const NUL_SYMBOL: &str = "␀";
/// What a `numeric` holds before and after the point.
const NUMERIC_DIGITS: (u64, u64) = (131_072, 16_383);

/// Keys that differ stay different.
pub(super) fn stored_key(key: &str) -> Cow<'_, str> {
    match key.contains('\0') || key.contains(NUL_SYMBOL) {
        true => key.replace(NUL_SYMBOL, "␀1").replace('\0', "␀0").into(),
        false => key.into(),
    }
}

/// The reverse of [`stored_key`].
pub(super) fn key_in(stored: &str) -> Cow<'_, str> {
    match stored.contains(NUL_SYMBOL) {
        true => stored.replace("␀0", "\0").replace("␀1", NUL_SYMBOL).into(),
        false => stored.into(),
    }
}

pub(super) fn push_text(line: &mut String, mut text: &str) {
    while let Some(at) = text.bytes().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r' | 0)) {
        line.push_str(&text[..at]);
        line.push_str(match text.as_bytes()[at] {
            b'\\' => "\\\\",
            b'\t' => "\\t",
            b'\n' => "\\n",
            b'\r' => "\\r",
            _ => NUL_SYMBOL,
        });
        text = &text[at + 1..];
    }
    line.push_str(text);
}

/// `None` if the column cannot hold the value, which is not null.
pub(super) fn push_value(line: &mut String, column: &Column, json: &str, zone: &TimeZone) -> Option<()> {
    let is_text = column.kind.is_none_or(|kind| field_type(kind) == FieldType::Text);
    // Whoever has chosen text for a column wants any value in it, as it is written.
    let value = match column.kind {
        _ if is_text && (column.is_stated || column.kind.is_none()) && !json.starts_with('"') => {
            Typed::Text(json.into())
        }
        kind => kind.map_or(FieldType::Text, field_type).read(json, zone)?,
    };
    // Such text is a code, and would lose its zeros.
    let is_code = matches!(value, Typed::Integer(_) | Typed::Decimal(_))
        && matches!(json.as_bytes(), [b'"', b'0', b'0'..=b'9', ..]);
    if (is_code && !column.is_stated) || !column.kind.is_none_or(|kind| is_within(kind, &value)) {
        return None;
    }
    match value {
        Typed::Null => line.push_str("\\N"),
        Typed::Text(text) => push_text(line, &text),
        Typed::Boolean(truth) => line.push(if truth { 't' } else { 'f' }),
        Typed::Integer(number) => write!(line, "{number}").ok()?,
        Typed::Decimal(number) => line.push_str(number.as_str()),
        Typed::NotFinite(number) => write!(line, "{number}").ok()?,
        Typed::Date(date) => write!(line, "{}", Some(date).filter(|date| is_ad(*date))?).ok()?,
        Typed::Time(time) => write!(line, "{time:.6}").ok()?,
        Typed::DateTime(wall_clock) => push_wall_clock(line, wall_clock)?,
        Typed::Timestamp(wall_clock, offset) => {
            push_wall_clock(line, wall_clock)?;
            write!(line, "{offset}").ok()?;
        }
        Typed::Uuid(bits) => write!(line, "{bits:032x}").ok()?,
        Typed::Json(json) if json.contains("\\u") => {
            push_text(line, &without_nul(serde_json::from_str(json).ok()?).to_string())
        }
        Typed::Json(json) => push_text(line, json),
    }
    Some(())
}

fn is_ad(date: Date) -> bool {
    date.year() > 0
}

/// Cut to microseconds here: PostgreSQL would round 23:59:59.9999999 into the next day.
fn push_wall_clock(line: &mut String, wall_clock: DateTime) -> Option<()> {
    is_ad(wall_clock.date()).then(|| write!(line, "{wall_clock:.6}").ok())?
}

pub(super) fn field_type(kind: ColumnType) -> FieldType {
    match kind {
        ColumnType::Text | ColumnType::Varchar(_) => FieldType::Text,
        ColumnType::Boolean => FieldType::Boolean,
        ColumnType::Smallint | ColumnType::Integer | ColumnType::Bigint => FieldType::Integer,
        ColumnType::FixedNumeric { .. } => FieldType::Decimal,
        ColumnType::Numeric | ColumnType::Double => FieldType::Float,
        ColumnType::Date => FieldType::Date,
        ColumnType::Time => FieldType::Time,
        ColumnType::Timestamp => FieldType::DateTime,
        ColumnType::Timestamptz => FieldType::Timestamp,
        ColumnType::Uuid => FieldType::Uuid,
        ColumnType::Json | ColumnType::Jsonb => FieldType::Json,
    }
}

fn is_within(kind: ColumnType, value: &Typed<'_>) -> bool {
    let has_room = |(before, after): (u64, u64), room: (u64, u64)| before <= room.0 && after <= room.1;
    match (kind, value) {
        (ColumnType::Varchar(length), Typed::Text(text)) => text.chars().count() <= length as usize,
        (ColumnType::Smallint, Typed::Integer(number)) => i16::try_from(*number).is_ok(),
        (ColumnType::Integer, Typed::Integer(number)) => i32::try_from(*number).is_ok(),
        (ColumnType::Numeric, Typed::Decimal(number)) => has_room(number.size(), NUMERIC_DIGITS),
        (ColumnType::FixedNumeric { precision, scale }, Typed::Decimal(number)) => {
            has_room(number.size(), ((precision - scale).into(), scale.into()))
        }
        (ColumnType::Double, Typed::Decimal(number)) => number.survives_as_double(),
        _ => true,
    }
}

pub(super) fn without_nul(value: Value) -> Value {
    match value {
        Value::String(text) => text.replace('\0', NUL_SYMBOL).into(),
        Value::Array(items) => items.into_iter().map(without_nul).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, value)| (name.replace('\0', NUL_SYMBOL), without_nul(value))).collect()
        }
        other => other,
    }
}

/// Whether the value is the partition's name, as text or as a number.
pub(super) fn names(json: &str, partition: &str) -> bool {
    text_of(json).as_deref().unwrap_or(json) == partition
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(kind: &str, is_stated: bool, json: &str) -> Option<String> {
        let (column, mut line) =
            (Column { is_stated, ..Column::new("a", ColumnType::parse(kind).unwrap()) }, String::new());
        push_value(&mut line, &column, json, &TimeZone::get("Europe/Amsterdam").unwrap()).map(|()| line)
    }

    #[test]
    fn a_value_is_written_exactly_or_not_at_all() {
        for (kind, json, line) in [
            ("text", r#""a\tb\\N\u0000""#, Some(r"a\tb\\N␀")),
            ("text", "7", None),
            ("varchar(2)", r#""ab ""#, None),
            ("smallint", "32768", None),
            ("numeric(4,2)", "19.900", Some("19.900")),
            ("numeric(4,2)", "19.901", None),
            ("numeric(4,2)", "100", None),
            ("numeric", r#""007""#, None),
            ("numeric", r#""0.70""#, Some("0.70")),
            ("double precision", "1e999", None),
            ("double precision", "1e-999", None),
            ("double precision", "12345678901234567.89", None),
            ("double precision", "9007199254740993", None),
            ("double precision", "-0.0", Some("-0.0")),
            ("double precision", "-19.9000", Some("-19.9000")),
            ("double precision", "0.10000000000000001", Some("0.10000000000000001")),
            ("timestamptz", r#""2031-05-06T14:00:00""#, Some("2031-05-06T14:00:00.000000+02")),
            ("timestamptz", r#""9999-12-31T23:59:59.9999999Z""#, Some("9999-12-31T23:59:59.999999+00")),
            ("date", r#""0000-01-01""#, None),
            ("jsonb", r#"{"a":["\u0000","\\u0000",1.50]}"#, Some(r#"{"a":["␀","\\\\u0000",1.50]}"#)),
        ] {
            assert_eq!(written(kind, false, json).as_deref(), line, "{json} as {kind}");
        }
        assert_eq!(written("text", true, "7.50").as_deref(), Some("7.50"));
    }
}
