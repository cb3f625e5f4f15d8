//! Slows down a job that keeps requesting its own continuation. On AWS nothing else would stop it.

use std::time::Duration;

use crate::base::{BackOff, Digest, Job, Timestamp};

const MOST_REPEATS: u32 = 5;
const MOST_CONTINUATIONS: u32 = 5000;
const PAUSE: Duration = Duration::from_secs(900);

/// Counts a slice that ran out of time, and returns the back-off that is due, if any. `written` hashes its commits.
pub(super) fn count_slice(job: &mut Job, written: Digest, now: Timestamp) -> Option<BackOff> {
    let repeats = job.repeated.filter(|(before, _)| *before == written).map_or(1, |(_, repeats)| repeats + 1);
    (job.repeated, job.continuations) = (Some((written, repeats)), job.continuations.saturating_add(1));
    let trouble = if repeats >= MOST_REPEATS {
        format!("the work has made no progress in {repeats} turns")
    } else if job.continuations >= MOST_CONTINUATIONS {
        format!("the work has not ended after {} turns, and now gets one in 15 minutes", job.continuations)
    } else {
        return None;
    };
    Some(BackOff { until: now + PAUSE, not_before: None, trouble: Some(trouble) })
}

pub(super) fn reset(job: &mut Job) {
    (job.continuations, job.repeated) = (0, None);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_rests_once_its_slices_stop_differing_or_never_end() {
        let first_back_off = |written: fn(u32) -> u128| {
            let mut job = Job::default();
            (1..10_000).find(|&turn| count_slice(&mut job, Digest(written(turn)), Timestamp::UNIX_EPOCH).is_some())
        };
        assert_eq!(first_back_off(|turn| turn.min(30).into()), Some(34));
        assert_eq!(first_back_off(|turn| turn.into()), Some(5000));
    }
}
