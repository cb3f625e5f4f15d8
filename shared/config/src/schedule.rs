//! When a schedule occurs.

use croner::Cron;
use erpsync_core::config::Timing;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

/// No time zone sets its clocks back by more than this.
const LONGEST_REPEAT: SignedDuration = SignedDuration::from_hours(3);

/// The first occurrence later than `after`.
///
/// A time that the clocks skip occurs as they jump. One that they repeat occurs the first time, and again if the
/// pattern runs hour after hour.
pub fn next_occurrence(timing: &Timing, after: Timestamp) -> Option<Timestamp> {
    match timing {
        Timing::Every(period) => {
            let period = i64::try_from(period.as_secs()).ok()?;
            Timestamp::from_second((after.as_second().checked_div_euclid(period)? + 1) * period).ok()
        }
        Timing::Cron { pattern, timezone } => {
            let cron = pattern.parse::<Cron>().ok()?;
            let zone = TimeZone::get(timezone).ok()?;
            let first = next_by_the_clock(&cron, &zone, after)?;
            let again = runs_hour_after_hour(pattern).then(|| next_in_repeated_hour(&cron, &zone, after)).flatten();
            Some(again.map_or(first, |again| again.min(first)))
        }
    }
}

/// croner is given no zone: it would run a pattern with several times twice, or not at all.
fn next_by_the_clock(cron: &Cron, zone: &TimeZone, after: Timestamp) -> Option<Timestamp> {
    let mut time = zone.to_datetime(Timestamp::from_second(after.as_second()).ok()?);
    loop {
        time = cron.find_next_occurrence(&time, false).ok()?;
        let moment = first_moment(time, zone)?;
        if moment > after {
            return Some(moment);
        }
    }
}

/// Whether the hours are `*` or a range, rather than fixed ones.
fn runs_hour_after_hour(pattern: &str) -> bool {
    let mut hours = pattern.split_whitespace().nth(1).unwrap_or_default().split(',');
    hours.any(|span| span.contains(['*', '-']) && span.split_once('/').is_none_or(|(_, step)| step == "1"))
}

/// The next occurrence while the clocks, at their next or latest change, show a time for the second time.
fn next_in_repeated_hour(cron: &Cron, zone: &TimeZone, after: Timestamp) -> Option<Timestamp> {
    let change = zone.following(after.checked_sub(LONGEST_REPEAT).ok()?).next()?;
    let just_before = change.timestamp().checked_sub(SignedDuration::from_secs(1)).ok()?;
    let repeated = zone.to_offset(just_before).duration_since(change.offset());
    let from = Timestamp::from_second(after.max(just_before).as_second()).ok()?;
    let time = cron.find_next_occurrence(&change.offset().to_datetime(from), false).ok()?;
    let moment = change.offset().to_timestamp(time).ok()?;
    (moment.duration_since(change.timestamp()) < repeated).then_some(moment)
}

/// When the zone's clocks first show this time or a later one.
fn first_moment(time: DateTime, zone: &TimeZone) -> Option<Timestamp> {
    let moments = zone.to_ambiguous_timestamp(time);
    let is_skipped = matches!(moments.offset(), AmbiguousOffset::Gap { .. });
    let earlier = moments.earlier().ok()?;
    if is_skipped { zone.following(earlier).next().map(|jump| jump.timestamp()) } else { Some(earlier) }
}
