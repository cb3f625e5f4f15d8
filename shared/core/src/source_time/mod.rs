//! Dates and times as sources write them, and the [`Position`] from which an incremental read continues. The engine
//! parses each row's change timestamp with this module, and sends the position back in the source's own format.

mod formats;

use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, fmt::temporal::Pieces};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The blank date 0001-01-01 in `/Date(ms)/`, from servers that count it in the Julian calendar.
const JULIAN_BLANK_DATE: i64 = -62_135_769_600_000;

/// A date or a time as a source wrote it, with or without a UTC offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceTime {
    pub wall_clock: DateTime,
    pub offset: Option<Offset>,
    pub form: TimeFormat,
}

/// How a source writes its timestamps. It gets `since` back in the same format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeFormat {
    /// `2031-05-06T12:00:00Z`
    Zoned,
    /// `2031-05-06T14:00:00`
    Local,
    /// `2031-05-06 14:00:00`
    LocalWithSpace,
    /// `2031-05-06`
    Date,
    /// `20310506T120000Z`
    BasicZoned,
    /// `20310506T140000`
    BasicLocal,
    /// `Tue, 06 May 2031 12:00:00 +0000`
    Rfc2822,
    /// `Tue, 06 May 2031 12:00:00 GMT`
    Http,
}

impl TimeFormat {
    pub fn has_zone(self) -> bool {
        matches!(self, Self::Zoned | Self::BasicZoned | Self::Rfc2822 | Self::Http)
    }
}

impl SourceTime {
    /// Reads ISO 8601, OData v2's `/Date(ms)/`, and the dates of mail and HTTP.
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(inner) = text.strip_prefix("/Date(").and_then(|rest| rest.strip_suffix(")/")) {
            return Self::parse_odata_v2(inner);
        }
        Self::parse_iso(text).or_else(|| formats::parse(text))
    }

    fn parse_iso(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        let is_basic = text.bytes().take(8).all(|byte| byte.is_ascii_digit());
        let offset = pieces.to_numeric_offset();
        let form = match (pieces.time(), offset) {
            (None, _) => TimeFormat::Date,
            (_, Some(_)) if is_basic => TimeFormat::BasicZoned,
            (_, Some(_)) => TimeFormat::Zoned,
            _ if is_basic => TimeFormat::BasicLocal,
            _ if text.contains(' ') => TimeFormat::LocalWithSpace,
            _ => TimeFormat::Local,
        };
        Some(Self { wall_clock: pieces.date().to_datetime(pieces.time().unwrap_or_default()), offset, form })
    }

    /// Without a suffix the milliseconds encode a wall clock; with one, as in `+0060`, they are UTC.
    fn parse_odata_v2(inner: &str) -> Option<Self> {
        let suffix_at = inner.rfind(['+', '-']).filter(|&at| at > 0);
        let milliseconds = inner[..suffix_at.unwrap_or(inner.len())].parse().ok()?;
        let epoch = Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH);
        let wall_clock = match milliseconds {
            JULIAN_BLANK_DATE => DateTime::constant(1, 1, 1, 0, 0, 0, 0),
            _ => epoch.checked_add(SignedDuration::from_millis(milliseconds)).ok()?,
        };
        Some(match suffix_at {
            Some(_) => Self { wall_clock, offset: Some(Offset::UTC), form: TimeFormat::Zoned },
            None => Self { wall_clock, offset: None, form: TimeFormat::Local },
        })
    }

    /// The earliest instant that this can mean. `zone` applies if it has no offset.
    pub fn moment(&self, zone: &TimeZone) -> Option<Timestamp> {
        self.offset_in(zone).to_timestamp(self.wall_clock).ok()
    }

    /// What a clock with this offset shows. Unlike a [`Timestamp`], it reaches to the end of 9999-12-31, which many
    /// systems write for "for ever". A time without an offset, or one that would overflow, stays as written.
    pub fn wall_clock_at(&self, offset: Offset) -> DateTime {
        let shifted = self.offset.and_then(|own| self.wall_clock.checked_add(offset.duration_since(own)).ok());
        shifted.unwrap_or(self.wall_clock)
    }

    pub fn offset_in(&self, zone: &TimeZone) -> Offset {
        self.offset.unwrap_or_else(|| match zone.to_ambiguous_timestamp(self.wall_clock).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Gap { before, after } | AmbiguousOffset::Fold { before, after } => before.max(after),
        })
    }
}

/// Where an incremental read starts. Rows that changed exactly at the position are included.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    Time {
        at: Timestamp,
        form: TimeFormat,
    },
    /// A number that grows with each change, such as a row version.
    Counter(i64),
    /// An opaque continuation token from the source.
    Token(String),
}

impl Position {
    /// The value of `since` in a source's requests.
    pub fn since(&self, zone: &TimeZone) -> Value {
        match self {
            Self::Time { at, form } => {
                let local = zone.to_datetime(*at);
                Value::String(match form {
                    TimeFormat::Zoned => at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
                    TimeFormat::Local => local.strftime("%Y-%m-%dT%H:%M:%S").to_string(),
                    TimeFormat::LocalWithSpace => local.strftime("%Y-%m-%d %H:%M:%S").to_string(),
                    TimeFormat::Date => Date::from(local).to_string(),
                    TimeFormat::BasicZoned => at.strftime("%Y%m%dT%H%M%SZ").to_string(),
                    TimeFormat::BasicLocal => local.strftime("%Y%m%dT%H%M%S").to_string(),
                    TimeFormat::Rfc2822 => at.strftime("%a, %d %b %Y %H:%M:%S +0000").to_string(),
                    TimeFormat::Http => at.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string(),
                })
            }
            Self::Counter(counter) => Value::from(*counter),
            Self::Token(token) => Value::from(token.as_str()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn since_takes_the_format_of_the_timestamps() {
        let zone = TimeZone::get("Europe/Amsterdam").unwrap();
        for (written, moment, since) in [
            ("2031-05-06T14:00:00.9+02:00", "2031-05-06T12:00:00.9Z", "2031-05-06T12:00:00Z"),
            ("2031-05-06T14:00:00", "2031-05-06T12:00:00Z", "2031-05-06T14:00:00"),
            ("2031-05-06 14:00:00", "2031-05-06T12:00:00Z", "2031-05-06 14:00:00"),
            ("2031-05-06", "2031-05-05T22:00:00Z", "2031-05-06"),
            ("/Date(1751380200000)/", "2025-07-01T12:30:00Z", "2025-07-01T14:30:00"),
            ("/Date(1751380200000+0120)/", "2025-07-01T14:30:00Z", "2025-07-01T14:30:00Z"),
            ("2026-10-25T02:30:00", "2026-10-25T00:30:00Z", "2026-10-25T02:30:00"),
        ] {
            let time = SourceTime::parse(written).unwrap();
            let at = time.moment(&zone).unwrap();
            assert_eq!(at.to_string(), moment);
            assert_eq!(Position::Time { at, form: time.form }.since(&zone), since);
        }
    }

    #[test]
    fn text_that_is_not_a_date_is_refused() {
        for text in ["", "yesterday", "01/02/2031", "/Date()/", "/Date(x)/"] {
            assert_eq!(SourceTime::parse(text), None, "{text}");
        }
    }
}
