//! When a schedule occurs.

use croner::Cron;
use erpsync_core::config::Timing;
use jiff::Timestamp;

/// The first occurrence later than `after`.
pub fn next_occurrence(timing: &Timing, after: Timestamp) -> Option<Timestamp> {
    match timing {
        Timing::Every(period) => {
            let period = i64::try_from(period.as_secs()).ok()?;
            Timestamp::from_second((after.as_second().checked_div_euclid(period)? + 1) * period).ok()
        }
        Timing::Cron { pattern, timezone } => {
            let next = pattern.parse::<Cron>().ok()?.find_next_occurrence(&after.in_tz(timezone).ok()?, false);
            Some(next.ok()?.timestamp())
        }
    }
}
