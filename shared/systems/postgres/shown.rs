//! A column's value, as `row_to_json` writes it, in the spelling of the value that was loaded.

use erpsync_core::fields::{FieldType, Typed};
use erpsync_core::source_time::SourceTime;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use serde_json::Value;

use super::types::ColumnType;
use super::values::{field_type, without_nul};

/// `sent` if the column holds what a load makes of that, and else what it holds.
pub(super) fn shown(kind: Option<ColumnType>, held: &Value, sent: &Value, zone: &TimeZone) -> Value {
    if !held.is_null() && !sent.is_null() && is_loaded_as(kind, held, sent, zone) {
        return sent.clone();
    }
    let time = |value: &Value| SourceTime::parse(value.as_str().filter(|_| kind == Some(ColumnType::Timestamptz))?);
    let is_local = time(sent).is_some_and(|sent| sent.offset.is_none());
    let moment = time(held).filter(|_| is_local).and_then(|held| held.moment(zone));
    moment.map_or_else(|| held.clone(), |moment| zone.to_datetime(moment).to_string().into())
}

fn is_loaded_as(kind: Option<ColumnType>, held: &Value, sent: &Value, zone: &TimeZone) -> bool {
    match (kind.map_or(FieldType::Text, field_type), held.as_str()) {
        // A text column takes any other value as its JSON.
        (FieldType::Text, Some(text)) if !sent.is_string() => text.parse::<Value>().is_ok_and(|held| held == *sent),
        (FieldType::Text | FieldType::Json, _) => *held == without_nul(sent.clone()),
        (FieldType::Float, Some("Infinity")) => sent == "INF",
        (FieldType::Float, Some("-Infinity")) => sent == "-INF",
        (field_type, _) => {
            let [held, sent] = [held, sent].map(Value::to_string);
            let typed = field_type.read(&held, zone).zip(field_type.read(&sent, zone));
            typed.is_some_and(|(held, sent)| is_same(&held, &sent, kind == Some(ColumnType::Double)))
        }
    }
}

/// A load cuts times to microseconds.
fn is_same(held: &Typed<'_>, sent: &Typed<'_>, is_double: bool) -> bool {
    let microseconds = |value: &Typed<'_>| match value {
        Typed::Time(time) => Some(time.duration_since(Time::MIN).as_micros()),
        Typed::DateTime(wall_clock) => Some(wall_clock.duration_since(DateTime::MIN).as_micros()),
        Typed::Timestamp(wall_clock, offset) => {
            Some(wall_clock.duration_since(DateTime::MIN).as_micros() - i128::from(offset.seconds()) * 1_000_000)
        }
        _ => None,
    };
    match (held, sent) {
        (Typed::Decimal(held), Typed::Decimal(sent)) if is_double => {
            held.as_str().parse::<f64>().is_ok_and(|held| sent.as_str().parse() == Ok(held))
        }
        (Typed::Decimal(held), Typed::Decimal(sent)) => {
            let [held, sent] = [held, sent].map(|number| number.as_str().parse::<bigdecimal::BigDecimal>().ok());
            held.is_some() && held == sent
        }
        _ => microseconds(held).map_or(held == sent, |held| Some(held) == microseconds(sent)),
    }
}
