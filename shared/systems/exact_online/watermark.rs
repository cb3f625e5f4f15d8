//! How far a feed of row versions has been read.
//!
//! A slow transaction may commit below a version that was read already. So the last page is read again until the
//! route's `overlap` has passed, which mostly costs no further request.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Where Exact has a feed begin.
const START: i64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Watermark {
    /// The next read asks for what is above this.
    pub(super) settled: i64,
    /// What will be settled by a read that begins `overlap` after `seen_at`.
    seen: i64,
    seen_at: Timestamp,
}

/// The versions on the pages of one read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct VersionsRead {
    pub(super) began: Option<Timestamp>,
    ended: Timestamp,
    pub(super) lowest: Option<i64>,
    highest: Option<i64>,
    highest_on_first_page: Option<i64>,
    highest_before_last_page: Option<i64>,
    is_unordered: bool,
}

impl VersionsRead {
    /// `at` is by Exact's clock.
    pub(super) fn see(&mut self, versions: &[i64], at: Timestamp) {
        (self.began, self.ended) = (self.began.or(Some(at)), at);
        let (Some(&low), Some(&high)) = (versions.iter().min(), versions.iter().max()) else { return };
        self.is_unordered |= self.highest > Some(low) || !versions.is_sorted();
        self.highest_on_first_page.get_or_insert(high);
        self.highest_before_last_page = self.highest;
        self.highest = self.highest.max(Some(high));
        self.lowest = Some(self.lowest.map_or(low, |lowest| lowest.min(low)));
    }

    /// In any order but the rising one, an edit can land on a page that was read already.
    pub(super) fn may_skip(&self) -> bool {
        self.is_unordered && self.highest_before_last_page.is_some()
    }
}

impl Default for Watermark {
    fn default() -> Self {
        Self { settled: START, seen: START, seen_at: Timestamp::UNIX_EPOCH }
    }
}

impl Watermark {
    pub(super) fn after(self, versions_read: &VersionsRead, overlap: Duration) -> Self {
        // Every edit since the first page has a higher version than all on it.
        let (top, floor) = match versions_read.may_skip() {
            true => (versions_read.highest_on_first_page, versions_read.highest_on_first_page),
            false if overlap.is_zero() => (versions_read.highest, versions_read.highest),
            false => (versions_read.highest, versions_read.highest_before_last_page),
        };
        let overlap_has_passed = versions_read.began >= self.seen_at.checked_add(overlap).ok().or(Some(Timestamp::MAX));
        let settled = self.settled.max(floor.unwrap_or(START)).max(if overlap_has_passed { self.seen } else { START });
        match top {
            Some(seen) if seen > self.seen && self.seen <= settled => {
                Self { settled, seen, seen_at: versions_read.ended }
            }
            _ => Self { settled, ..self },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(before: Watermark, minute: i64, pages: &[&[i64]]) -> Watermark {
        let mut versions_read = VersionsRead::default();
        pages
            .iter()
            .for_each(|page| versions_read.see(page, Timestamp::from_second(1_900_000_000 + minute * 60).unwrap()));
        before.after(&versions_read, Duration::from_secs(300))
    }

    #[test]
    fn the_last_page_is_read_again_until_the_overlap_has_passed() {
        let loaded = read(Watermark::default(), 0, &[&[10, 20], &[30, 40]]);
        let soon = read(loaded, 4, &[&[30, 40, 50]]);
        let later = read(soon, 5, &[&[30, 35, 40, 50]]);
        let last = read(later, 10, &[&[50]]);
        assert_eq!([loaded, soon, later, last].map(|it| it.settled), [20, 20, 40, 50]);
        assert_eq!(read(last, 99, &[&[]]), last);
    }

    #[test]
    fn pages_in_another_order_settle_only_what_the_first_held() {
        assert_eq!(read(Watermark::default(), 0, &[&[30, 10], &[90, 20]]).settled, 30);
    }
}
