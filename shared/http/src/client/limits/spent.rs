//! The requests that still count against a `per_minute` or `per_day` limit.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// A window is divided into this many buckets, each with one entry.
const PARTS: i64 = 60;

/// A request counts from its start until `length` after its end. The system saw it somewhere
/// between the two, so no window of the system's can hold more than `limit`.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub limit: Option<u32>,
    pub length: SignedDuration,
    pub reason: &'static str,
}

/// When requests stop counting, and how many do; earliest first.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Spent(Vec<(Timestamp, u32)>);

impl Spent {
    pub(super) fn add(&mut self, window: Window, ended: Timestamp, requests: u32) {
        if window.limit.is_none() || requests == 0 {
            return;
        }
        let until = ended + window.length;
        let part = |at: Timestamp| at.as_second() / (window.length.as_secs() / PARTS);
        match self.0.binary_search_by_key(&part(until), |&(at, _)| part(at)) {
            Ok(index) => self.0[index] = (self.0[index].0.max(until), self.0[index].1.saturating_add(requests)),
            Err(index) => self.0.insert(index, (until, requests)),
        }
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        self.0.retain(|&(until, _)| until > now);
    }

    pub(super) fn total(&self) -> u32 {
        self.0.iter().fold(0, |total, &(_, requests)| total.saturating_add(requests))
    }

    /// When fewer than `room` requests will count. `None` if there is no room.
    pub(super) fn falls_below(&self, room: u32) -> Option<Timestamp> {
        let mut left = self.total();
        self.0.iter().find_map(|&(until, requests)| {
            left = left.saturating_sub(requests);
            (left < room).then_some(until)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_requests_takes_few_entries_and_none_stops_counting_early() {
        let window = Window { limit: Some(u32::MAX), length: SignedDuration::from_hours(24), reason: "" };
        let mut spent = Spent::default();
        for second in (0..200_000).step_by(10) {
            let now = Timestamp::from_second(second).unwrap();
            spent.add(window, now, 1);
            spent.expire(now);
            let within_a_day = (second as u32 / 10 + 1).min(8_640);
            assert!((within_a_day..=within_a_day + 144).contains(&spent.total()));
            assert!(spent.0.len() <= 61);
        }
    }
}
