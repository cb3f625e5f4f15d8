use std::time::Duration;

use erpsync_config::next_occurrence;
use erpsync_core::config::Timing;
use jiff::Timestamp;

fn at(text: &str) -> Timestamp {
    format!("2026-{text}Z").parse().unwrap()
}

fn cron(pattern: &str, timezone: &str) -> Timing {
    Timing::Cron { pattern: pattern.into(), timezone: timezone.into() }
}

/// From any moment between the first and the last of these, the next of them comes next.
fn assert_occurs_only_at(timing: &Timing, moments: &str) {
    let moments: Vec<Timestamp> = moments.split_whitespace().map(at).collect();
    for pair in moments.windows(2) {
        let (from, next) = (pair[0], pair[1]);
        let steps = (0..).map(|step| from + Duration::from_millis(step * 300_001)).take_while(|after| *after < next);
        for after in steps.chain([next - Duration::from_nanos(1), next - Duration::from_secs(1)]) {
            assert_eq!(next_occurrence(timing, after), Some(next), "{timing:?} after {after}");
        }
    }
}

#[test]
fn a_skipped_time_occurs_once_as_the_clocks_jump() {
    let amsterdam = |pattern| cron(pattern, "Europe/Amsterdam");
    assert_occurs_only_at(&amsterdam("30 2 * * *"), "03-28T01:30 03-29T01:00 03-30T00:30");
    assert_occurs_only_at(&amsterdam("0 2,3 * * *"), "03-28T02:00 03-29T01:00 03-30T00:00");
    assert_occurs_only_at(&amsterdam("*/20 2 * * *"), "03-28T01:40 03-29T01:00 03-30T00:00");
    assert_occurs_only_at(&amsterdam("*/30 * * * *"), "03-29T00:30 03-29T01:00 03-29T01:30");
    // These clocks skip midnight, and half an hour.
    assert_occurs_only_at(&cron("0 0 * * *", "America/Havana"), "03-07T05:00 03-08T05:00 03-09T04:00");
    assert_occurs_only_at(&cron("15 2 * * *", "Australia/Lord_Howe"), "10-02T15:45 10-03T15:30 10-04T15:15");
}

#[test]
fn a_fixed_time_that_repeats_occurs_only_the_first_time() {
    let amsterdam = |pattern| cron(pattern, "Europe/Amsterdam");
    assert_occurs_only_at(&amsterdam("30 2 * * *"), "10-24T00:30 10-25T00:30 10-26T01:30");
    assert_occurs_only_at(&amsterdam("0 2,3 * * *"), "10-24T01:00 10-25T00:00 10-25T02:00 10-26T01:00");
    assert_occurs_only_at(&amsterdam("*/30 2 * * *"), "10-24T00:30 10-25T00:00 10-25T00:30 10-26T01:00");
    assert_occurs_only_at(&amsterdam("0 */2 * * *"), "10-24T22:00 10-25T00:00 10-25T03:00");
}

#[test]
fn a_pattern_that_runs_hour_after_hour_keeps_its_pace_in_the_repeated_hour() {
    let amsterdam = |pattern| cron(pattern, "Europe/Amsterdam");
    let halves = "10-25T00:00 10-25T00:30 10-25T01:00 10-25T01:30 10-25T02:00 10-25T02:30";
    assert_occurs_only_at(&amsterdam("*/30 * * * *"), halves);
    assert_occurs_only_at(&amsterdam("0,30 0-6 * * sun"), halves);
    assert_occurs_only_at(&amsterdam("15 * * * *"), "10-24T23:15 10-25T00:15 10-25T01:15 10-25T02:15");
    assert_occurs_only_at(&amsterdam("0 8-18 * * *"), "10-24T16:00 10-25T07:00");
    assert_occurs_only_at(&cron("0 * * * *", "America/New_York"), "11-01T04:00 11-01T05:00 11-01T06:00 11-01T07:00");
    // These clocks go back by half an hour.
    let lord_howe = cron("*/15 * * * *", "Australia/Lord_Howe");
    assert_occurs_only_at(&lord_howe, "04-04T14:45 04-04T15:00 04-04T15:15 04-04T15:30");
}

#[test]
fn a_period_keeps_its_pace_whatever_the_clocks_do() {
    assert_occurs_only_at(&Timing::Every(Duration::from_mins(30)), "10-25T00:30 10-25T01:00 10-25T01:30 10-25T02:00");
}

#[test]
fn days_and_weekdays_are_read_as_in_crontab() {
    for (pattern, next) in [
        ("0 0 * * 0", "02-08"),
        ("0 0 * * 7", "02-08"),
        ("0 0 * * mon-fri", "02-03"),
        ("0 0 L * *", "02-28"),
        ("0 0 20 * 3", "02-04"),
    ] {
        assert_eq!(next_occurrence(&cron(pattern, "UTC"), at("02-02T12:00")), Some(at(&format!("{next}T00:00"))));
    }
}
