//! When a schedule occurs.

use croner::Cron;
use erpsync_core::config::Timing;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

/// The first occurrence later than `after`.
///
/// A time that the clocks repeat occurs the first time. One that they skip occurs as they jump.
pub fn next_occurrence(timing: &Timing, after: Timestamp) -> Option<Timestamp> {
    match timing {
        Timing::Every(period) => {
            let period = i64::try_from(period.as_secs()).ok()?;
            Timestamp::from_second((after.as_second().checked_div_euclid(period)? + 1) * period).ok()
        }
        Timing::Cron { pattern, timezone } => {
            let (cron, zone) = (pattern.parse::<Cron>().ok()?, TimeZone::get(timezone).ok()?);
            // croner is given no zone: it would run a pattern with several times twice, or not at all.
            let mut time = zone.to_datetime(Timestamp::from_second(after.as_second()).ok()?);
            loop {
                time = cron.find_next_occurrence(&time, false).ok()?;
                let moment = first_moment(time, &zone)?;
                if moment > after {
                    return Some(moment);
                }
            }
        }
    }
}

/// When the zone's clocks first show this time or a later one.
fn first_moment(time: DateTime, zone: &TimeZone) -> Option<Timestamp> {
    let moments = zone.to_ambiguous_timestamp(time);
    let is_skipped = matches!(moments.offset(), AmbiguousOffset::Gap { .. });
    let earlier = moments.earlier().ok()?;
    if is_skipped { zone.following(earlier).next().map(|jump| jump.timestamp()) } else { Some(earlier) }
}
