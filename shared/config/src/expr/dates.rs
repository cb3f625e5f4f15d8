//! `datetime` and `format_date`.

use bigdecimal::{BigDecimal, ToPrimitive};
use erpsync_core::source_time::{SourceTime, TimeFormat};
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::budget::Budget;
use super::functions::Arguments;
use super::{ExprError, Result, number, value};

const PARTS: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "microsecond"];
const MAX_FORMAT_BYTES: usize = 256;

pub(super) fn datetime(args: &Arguments, budget: &mut Budget) -> Result<Value> {
    let written = match args {
        [only, ..] if is_blank(only) => return Ok(Value::Null),
        [only] => read(only)?,
        [date, time] => from_date_and_time(date, time)?,
        parts => from_parts(std::array::from_fn(|index| parts.get(index).map_or(&Value::Null, |part| &**part)))?,
    };
    budget.text(match (written.form, written.offset) {
        (TimeFormat::Date, _) => written.wall_clock.date().to_string(),
        (_, None) => written.wall_clock.to_string(),
        (_, Some(Offset::UTC)) => format!("{}Z", written.wall_clock),
        (_, Some(_)) => format!("{}{}", written.wall_clock, format(&written, "%:z", None)?),
    })
}

pub(super) fn format_date(args: &Arguments, budget: &mut Budget) -> Result<Value> {
    if is_blank(&args[0]) {
        return Ok(Value::Null);
    }
    let pattern = value::text(&args[1])?;
    if pattern.len() > MAX_FORMAT_BYTES {
        return Err(ExprError::new(format!("the format is longer than {MAX_FORMAT_BYTES} bytes")));
    }
    let zone = args.get(2).map(|name| {
        TimeZone::get(&value::text(name)?).map_err(|_| ExprError::expected("a zone such as Europe/Amsterdam", name))
    });
    budget.text(format(&read(&args[0])?, &pattern, zone.transpose()?)?)
}

fn format(written: &SourceTime, pattern: &str, zone: Option<TimeZone>) -> Result<String> {
    let time = match zone.or(written.offset.map(TimeZone::fixed)) {
        Some(zone) => match written.moment(&zone) {
            Some(moment) => BrokenDownTime::from(&moment.to_zoned_datetime(zone)),
            // 9999-12-31, which many systems write for "for ever", is past the last `Timestamp`.
            None => {
                let offset = zone.to_offset(Timestamp::MAX);
                let mut time = BrokenDownTime::from(written.wall_clock_at(offset));
                time.set_offset(Some(offset));
                time
            }
        },
        None => BrokenDownTime::from(written.wall_clock),
    };
    time.to_string(pattern).map_err(|_| {
        ExprError::expected("a strftime format that suits the date", &pattern.into())
            .with_help("use codes such as %Y-%m-%d %H:%M:%S; %z and %s need a zone")
    })
}

fn is_blank(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.trim().is_empty())
}

fn no_such_date() -> ExprError {
    ExprError::new("there is no such date or time")
}

fn read(value: &Value) -> Result<SourceTime> {
    match value {
        Value::String(text) => {
            SourceTime::parse(text.trim()).ok_or_else(|| ExprError::expected("an ISO 8601 date", value))
        }
        Value::Number(_) => from_epoch(value),
        Value::Object(_) => from_parts(PARTS.map(|part| &value[part])),
        other => Err(ExprError::expected("a date", other)),
    }
}

fn from_epoch(seconds: &Value) -> Result<SourceTime> {
    let nanoseconds = (number::read(seconds)? * BigDecimal::from(1_000_000_000)).to_i128();
    let elapsed = nanoseconds.and_then(SignedDuration::try_from_nanos_i128);
    let wall_clock =
        elapsed.and_then(|elapsed| Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH).checked_add(elapsed).ok());
    let wall_clock = wall_clock.ok_or_else(|| {
        ExprError::expected("seconds since 1970", seconds).with_help("if they are milliseconds, divide by 1000")
    })?;
    Ok(SourceTime { wall_clock, offset: Some(Offset::UTC), form: TimeFormat::Zoned })
}

fn local(wall_clock: DateTime) -> SourceTime {
    SourceTime { wall_clock, offset: None, form: TimeFormat::Local }
}

fn from_date_and_time(date: &Value, time: &Value) -> Result<SourceTime> {
    let day = date.as_str().and_then(|text| text.get(..10)?.parse::<Date>().ok());
    let day = day.ok_or_else(|| ExprError::expected("a date such as 2031-05-06", date))?;
    if time.is_null() || is_blank(time) {
        return Ok(local(day.into()));
    }
    let clock = time.as_str().and_then(|text| text.trim().parse::<Time>().ok());
    Ok(local(day.to_datetime(clock.ok_or_else(|| ExprError::expected("a time such as \"14:05:00\"", time))?)))
}

fn from_parts(parts: [&Value; 7]) -> Result<SourceTime> {
    let [year, month, day, hour, minute, second, microsecond] = parts;
    if let Some(missing) = parts[..3].iter().position(|part| part.is_null()) {
        return Err(ExprError::new(format!("the date has no {}", PARTS[missing])));
    }
    let date = Date::new(number::whole(year)?, number::whole(month)?, number::whole(day)?);
    let date = date.map_err(|_| no_such_date())?;
    if parts[3..].iter().all(|part| part.is_null()) {
        return Ok(SourceTime { form: TimeFormat::Date, ..local(date.into()) });
    }
    let nanosecond = or_zero::<i32>(microsecond)?.saturating_mul(1000);
    let time = Time::new(or_zero(hour)?, or_zero(minute)?, or_zero(second)?, nanosecond);
    Ok(local(date.to_datetime(time.map_err(|_| no_such_date())?)))
}

fn or_zero<T: TryFrom<i64> + Default>(part: &Value) -> Result<T> {
    if part.is_null() { Ok(T::default()) } else { number::whole(part) }
}
