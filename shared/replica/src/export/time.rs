//! Dates and times as the counts that Parquet stores.

use erpsync_core::fields::{FieldType, Typed};
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    Micros,
    Nanos,
}

impl Unit {
    pub(super) fn digits(self) -> u32 {
        match self {
            Self::Micros => 6,
            Self::Nanos => 9,
        }
    }

    /// `None` if that would drop digits, or does not fit.
    pub(super) fn count(self, nanoseconds: i128) -> Option<i64> {
        let size = 10_i128.pow(9 - self.digits());
        i64::try_from(nanoseconds / size).ok().filter(|_| nanoseconds % size == 0)
    }
}

pub(super) fn days(date: Date) -> i32 {
    (date.duration_since(EPOCH.date()).as_hours() / 24) as i32
}

/// Since midnight for a time, and otherwise since 1970.
pub(super) fn nanoseconds(kind: FieldType, json: &str, zone: &TimeZone) -> Option<i128> {
    let duration = match kind.read(json, zone)? {
        Typed::Time(time) => time.duration_since(Time::midnight()),
        Typed::DateTime(wall_clock) => wall_clock.duration_since(EPOCH),
        Typed::Timestamp(wall_clock, offset) => wall_clock.duration_since(EPOCH) - offset.duration_since(Offset::UTC),
        _ => return None,
    };
    Some(duration.as_nanos())
}
