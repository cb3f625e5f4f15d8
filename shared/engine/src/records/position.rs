//! Where the next incremental read starts, worked out from the rows' change markers and the source's clock.

use std::time::Duration;

use erpsync_core::source_time::{SourceTime, TimeFormat};
use jiff::civil::{DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::base::{Deserialize, Position, Serialize, SignedDuration, Timestamp, Value};

/// So few rows fit in any page. Reading them again costs nothing, and covers a clock that is wrong.
const CHEAP_TO_READ_AGAIN: u64 = 20;
const SECOND: SignedDuration = SignedDuration::from_secs(1);
const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_DAY: SignedDuration = SignedDuration::from_hours(25);

/// A row's change marker: a timestamp or a row version, in a form that can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Marker {
    Counter(i64),
    Time(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    pub position: Position,
    pub newest: Option<Marker>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SeenMarkers {
    /// The source's time, or ours if it reports none, just before the first page was requested.
    pub began: Option<Timestamp>,
    /// The most that the source's clock can be ahead of ours. It may have been read at any time during the request.
    #[serde(default)]
    pub skew: SignedDuration,
    /// Markers from after `began` are left out: they are edits during the read, or wrongly dated.
    newest: Option<Marker>,
    newest_on_first_page: Option<Marker>,
    form: Option<TimeFormat>,
    /// The coarsest unit that all timestamps are multiples of. A timestamp may lie this far before its change.
    resolution: Option<SignedDuration>,
    #[serde(rename = "stamped_rows")]
    marked_rows: u64,
}

pub(crate) fn read_marker(value: &Value, zone: &TimeZone) -> Option<(Marker, Option<SourceTime>)> {
    match value {
        Value::Number(number) => Some((Marker::Counter(number.as_str().split('.').next()?.parse().ok()?), None)),
        Value::String(text) => read_text_marker(text, zone),
        _ => None,
    }
}

pub(crate) fn read_text_marker(text: &str, zone: &TimeZone) -> Option<(Marker, Option<SourceTime>)> {
    let whole = text.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|byte| byte.is_ascii_digit()));
    if let Ok(counter) = whole.map_or(text, |(whole, _)| whole).parse() {
        return Some((Marker::Counter(counter), None));
    }
    let timestamp = SourceTime::parse(text)?;
    // Systems write "never" as the year 1 and "for ever" as 9999, which some zones cannot hold.
    let beyond = if timestamp.wall_clock.year() > 1970 { Timestamp::MAX } else { Timestamp::MIN };
    Some((Marker::Time(timestamp.moment(zone).unwrap_or(beyond)), Some(timestamp)))
}

impl SeenMarkers {
    pub(crate) fn see(&mut self, marker: Marker, timestamp: Option<SourceTime>, on_first_page: bool) {
        if let Some(timestamp) = timestamp {
            let time = timestamp.wall_clock.time();
            let resolution = match (time.second(), time.subsec_nanosecond()) {
                _ if time == Time::midnight() => LONGEST_DAY,
                (0, 0) => MINUTE,
                _ => SECOND,
            };
            self.resolution = Some(self.resolution.map_or(resolution, |known| known.min(resolution)));
            self.form.get_or_insert(timestamp.form);
        }
        if self.is_ahead(marker) {
            return;
        }
        self.marked_rows += 1;
        self.newest = self.newest.max(Some(marker));
        if on_first_page {
            self.newest_on_first_page = self.newest;
        }
    }

    /// Whether the marker lies after the start of the read.
    pub(crate) fn is_ahead(&self, marker: Marker) -> bool {
        let at = match marker {
            Marker::Time(at) => Some(at),
            // Longer numbers are as likely to be growing ids, which must move the position whatever time they resemble.
            Marker::Counter(counter) => per_second(counter)
                .filter(|per_second| *per_second <= 1000)
                .and_then(|per_second| Timestamp::from_second(counter / per_second).ok()),
        };
        at.is_some() && at > self.began
    }

    /// Whether a row with this marker can have been edited since the read began.
    pub(crate) fn is_recent(&self, marker: Marker, overlap: Duration) -> bool {
        matches!(marker, Marker::Time(at) if self.began.is_some_and(|began| at >= earlier(began, overlap)))
    }

    /// The bookmark after this read. `continued` says whether the read started from `before`.
    pub(crate) fn bookmark(
        &self,
        before: Option<&Bookmark>,
        continued: bool,
        overlap: Duration,
        zone: &TimeZone,
    ) -> Option<Bookmark> {
        let newest_before = before.and_then(|bookmark| bookmark.newest);
        let start = before.filter(|_| continued).map(|bookmark| &bookmark.position);
        // This marker is no newer than any edit made to a page that was already read, whatever the clocks say.
        let fixed_beforehand = self.newest_on_first_page.max(newest_before.min(self.newest));
        let position = match (self.newest, fixed_beforehand) {
            (Some(Marker::Counter(_)), Some(Marker::Counter(known))) => {
                let next = counter_before(known, overlap);
                Position::Counter(if let Some(Position::Counter(start)) = start { next.max(*start) } else { next })
            }
            _ => match self.next_time(start, fixed_beforehand, overlap, zone) {
                Some(position) => position,
                None => start?.clone(),
            },
        };
        Some(Bookmark { position, newest: self.newest.or(newest_before) })
    }

    fn next_time(
        &self,
        start: Option<&Position>,
        fixed_beforehand: Option<Marker>,
        overlap: Duration,
        zone: &TimeZone,
    ) -> Option<Position> {
        let (form, resolution) = (self.form?, self.resolution?);
        let visible = earlier(self.began?, overlap);
        // Every row that will ever carry an earlier marker was there when the read began.
        let settled = earlier(visible, resolution.unsigned_abs());
        let by_markers = match (self.newest, fixed_beforehand) {
            (_, Some(Marker::Time(known))) if self.marked_rows <= CHEAP_TO_READ_AGAIN => earlier(known, overlap),
            (Some(Marker::Time(newest)), _) => newest.checked_add(resolution).ok()?,
            _ => settled,
        };
        // Servers refuse dates before their calendar starts, which blank markers would give.
        let mut at = by_markers.min(settled).max(Timestamp::UNIX_EPOCH);
        if let Some(Position::Time { at: start, .. }) = start {
            at = at.max(*start).min(visible);
        }
        Some(Position::Time { at: if form.has_zone() { at } else { before_repeated_hour(at, zone) }, form })
    }
}

fn earlier(at: Timestamp, by: Duration) -> Timestamp {
    at.checked_sub(by).unwrap_or(Timestamp::MIN)
}

/// A local time is ambiguous in the hour that repeats when daylight saving ends, so all of that hour is read.
fn before_repeated_hour(at: Timestamp, zone: &TimeZone) -> Timestamp {
    let wall_clock = zone.to_ambiguous_timestamp(zone.to_datetime(at));
    let AmbiguousOffset::Fold { before, after } = wall_clock.offset() else { return at };
    let change = wall_clock.earlier().ok().and_then(|first_pass| zone.following(first_pass).next());
    change.map_or(at, |change| earlier(change.timestamp(), before.duration_since(after).unsigned_abs()))
}

/// Subtracts the overlap from a counter that could be a Unix time, or the digits of a date and time. If it is neither,
/// that only reads a few more rows.
fn counter_before(counter: i64, overlap: Duration) -> i64 {
    const DIGITS: &str = "%Y%m%d%H%M%S";
    let as_digits = || {
        let time = DateTime::strptime(DIGITS, counter.to_string()).ok()?;
        time.checked_sub(overlap).ok()?.strftime(DIGITS).to_string().parse().ok()
    };
    let seconds = i64::try_from(overlap.as_secs()).unwrap_or(0);
    match per_second(counter) {
        Some(per_second) => counter - seconds.saturating_mul(per_second),
        None if (19_700_101_000_000..30_000_000_000_000).contains(&counter) => as_digits().unwrap_or(counter),
        None => counter,
    }
}

/// How much a counter grows in a second, if it could be a Unix time.
fn per_second(counter: i64) -> Option<i64> {
    match counter {
        1_000_000_000..4_000_000_000 => Some(1),
        1_000_000_000_000..4_000_000_000_000 => Some(1000),
        1_000_000_000_000_000..4_000_000_000_000_000 => Some(1_000_000),
        1_000_000_000_000_000_000..4_000_000_000_000_000_000 => Some(1_000_000_000),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OVERLAP: Duration = Duration::from_secs(300);

    /// The bookmark after a read that began at `began` and saw these pages of markers.
    fn after(before: Option<&Bookmark>, began: &str, pages: &[&[&str]]) -> Option<Bookmark> {
        let mut markers = SeenMarkers { began: began.parse().ok(), ..SeenMarkers::default() };
        for (index, page) in pages.iter().enumerate() {
            for text in *page {
                let (marker, timestamp) = read_text_marker(text, &amsterdam()).unwrap();
                markers.see(marker, timestamp, index == 0);
            }
        }
        markers.bookmark(before, true, OVERLAP, &amsterdam())
    }

    fn amsterdam() -> TimeZone {
        TimeZone::get("Europe/Amsterdam").unwrap()
    }

    fn since(began: &str, pages: &[&[&str]]) -> Value {
        after(None, began, pages).unwrap().position.since(&amsterdam())
    }

    #[test]
    fn the_overlap_is_read_again_until_the_clock_has_passed_it() {
        let import = ["2031-05-06T10:00:05Z"; 50];
        assert_eq!(since("2031-05-06T10:01:00Z", &[&import]), "2031-05-06T09:55:59Z");
        assert_eq!(since("2031-05-06T11:00:00Z", &[&import]), "2031-05-06T10:00:06Z");
    }

    #[test]
    fn a_few_rows_keep_their_overlap_whatever_the_clock_says() {
        assert_eq!(since("2032-01-01T00:00:00Z", &[&["2031-05-06T10:00:05Z"]]), "2031-05-06T09:55:05Z");
    }

    #[test]
    fn a_row_dated_in_the_future_moves_nothing() {
        let markers = ["2031-05-06T10:00:05Z", "2099-01-01T00:00:00Z", "9999-12-31T23:59:59Z"];
        assert_eq!(since("2031-05-06T11:00:00Z", &[&markers]), "2031-05-06T09:55:05Z");
    }

    #[test]
    fn a_date_is_read_again_until_the_day_is_over() {
        let today = ["2031-05-06"; 50];
        assert_eq!(since("2031-05-06T21:00:00Z", &[&today]), "2031-05-05");
        assert_eq!(since("2031-05-09T12:00:00Z", &[&today]), "2031-05-07");
    }

    #[test]
    fn a_repeated_hour_is_read_whole() {
        let first_pass = ["2026-10-25T02:50:01"; 50];
        assert_eq!(since("2026-10-25T00:59:00Z", &[&first_pass]), "2026-10-25T02:00:00");
    }

    #[test]
    fn a_counter_from_a_later_page_counts_only_in_the_next_read() {
        let first = after(None, "", &[&["3", "7"], &["12"]]).unwrap();
        assert_eq!(first.position, Position::Counter(7));
        assert_eq!(after(Some(&first), "", &[&["7"], &["12"]]).unwrap().position, Position::Counter(12));
    }

    #[test]
    fn a_read_without_markers_keeps_the_position() {
        assert_eq!(after(None, "2031-05-06T11:00:00Z", &[&[]]), None);
        let before = after(None, "2031-05-06T11:00:00Z", &[&["2031-05-06T10:00:05Z"]]);
        assert_eq!(after(before.as_ref(), "2031-05-07T11:00:00Z", &[&[]]), before);
    }
}
