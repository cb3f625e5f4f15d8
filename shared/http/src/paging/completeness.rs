//! Decides whether a finished read has got the whole list, for every method of paging.
//!
//! It compares the rows received with the totals, page counts and "more follows" hints in the replies.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::amounts::Sums;
use super::hints::{Count, Flag, PageHints};
use super::names::fold;
use super::positions::MAX_OVERLAP;
use super::{Fingerprint, fingerprint, key_fingerprint};
use crate::{Listing, RemoteError};

/// So many rows, or one in a hundred, may be edited and move behind the reader during a read of a busy source.
const MOVED_ROWS_ALLOWED: u64 = 10;
/// A source may count before or after it selects, so even a single reply can be off by this many.
const MISCOUNT_ALLOWED: u64 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Completeness {
    /// A row that came again after a shift counts twice, so a shortfall is certain.
    rows: u64,
    /// Up to the last one with new rows.
    pages: u64,
    /// Those after it.
    empty_pages: u64,
    last_key: Option<Fingerprint>,
    /// The least that a reply stated, since rows come and go meanwhile.
    total: Option<Count>,
    highest_total: u64,
    page_count: Option<Count>,
    sums: Sums,
    total_is_amount: bool,
    /// This field and the next four are from the furthest reply.
    more: Option<Flag>,
    has_link: bool,
    cursor: Option<String>,
    points_nowhere: bool,
    filled_limit: Option<String>,
    /// A hash of the pages so far, which is equal for two reads of a source that has not changed.
    trail: Fingerprint,
    earlier_trail: Option<Fingerprint>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Coverage {
    Whole,
    /// A few rows are lacking from a source that keeps changing, so absence proves nothing.
    Unsure,
    /// Rows are lacking, perhaps because they were edited meanwhile. The list must be read again from its start.
    Short,
}

/// How a read has come to its end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum End {
    /// It asks for one reply only.
    Unpaged,
    /// The configured paging found no next page, so any other link or cursor in the reply shows that more follows.
    NoNextPage,
    /// It asked for more and got nothing, so a link that is left over leads nowhere.
    Exhausted,
}

/// The evidence that a read has missed rows.
pub(crate) struct Truncated {
    evidence: String,
    /// Whether a total or a page count shows it.
    pub(crate) by_count: bool,
}

impl Truncated {
    pub(crate) fn error(&self, last: &Listing, fix: &str) -> RemoteError {
        last.reply.malformed(format!("what was read is only a part of the list: {}; {fix}", self.evidence))
    }
}

impl Completeness {
    /// Records a reply's hints. Call it before [`Self::record_rows`], and not for a page that is read again.
    pub(crate) fn record_hints(&mut self, hints: PageHints) {
        // Past the end, many sources count nothing.
        let is_past_end = hints.rows == 0 && self.rows > 0;
        if let Some(total) = hints.total.filter(|_| !is_past_end || self.total.is_none()) {
            let counts_the_rest = |least: &Count| self.rows > 1 && (total.value + self.rows).abs_diff(least.value) <= 1;
            if !self.total.as_ref().is_some_and(counts_the_rest) {
                self.highest_total = self.highest_total.max(total.value);
                self.total = least(self.total.take(), total);
            }
        }
        if let Some(pages) = hints.pages.filter(|_| !is_past_end || self.page_count.is_none()) {
            self.page_count = least(self.page_count.take(), pages);
        }
        self.empty_pages += u64::from(hints.rows == 0);
        (self.has_link, self.filled_limit) = (hints.link.is_some(), hints.filled_limit);
        (self.more, self.cursor, self.points_nowhere) = (hints.more, hints.cursor, hints.points_nowhere);
    }

    /// Records the rows that the read keeps of a reply. Those that overlap with the previous page count once.
    pub(crate) fn record_rows(&mut self, listing: &Listing, key: &[String]) {
        let Some(last) = listing.rows.last() else { return };
        let identity = |row: &Bytes| match key {
            [] => fingerprint(row),
            key => key_fingerprint(listing, key, row),
        };
        let mut overlap = (0..listing.rows.len()).take(MAX_OVERLAP as usize + 1).chain([listing.rows.len() - 1]);
        let seen = self.last_key.and_then(|known| overlap.find(|index| identity(&listing.rows[*index]) == known));
        let new = &listing.rows[seen.map_or(0, |index| index + 1)..];
        if new.is_empty() {
            return;
        }
        self.rows += new.len() as u64;
        self.pages += 1 + std::mem::take(&mut self.empty_pages);
        self.last_key = Some(identity(last));
        self.trail = fingerprint(format!("{} {} {}", self.trail, self.rows, fingerprint(last)));
        if let Some(total) = self.total.as_ref().filter(|total| total.may_be_amount && !self.total_is_amount) {
            // A full page of like prices can add up to the count of rows by chance.
            let may_be_chance = self.rows.is_multiple_of(10) && total.value.is_multiple_of(self.rows);
            self.total_is_amount = self.sums.reach(new, total.value) && !may_be_chance;
        }
    }

    fn total(&self) -> Option<&Count> {
        self.total.as_ref().filter(|_| !self.total_is_amount)
    }

    /// Whether the furthest reply has a flag that says so.
    pub(crate) fn flags_more(&self) -> bool {
        self.more.as_ref().is_some_and(|flag| flag.more_follows)
    }

    /// Whether the furthest reply has a next link, and no flag.
    pub(crate) fn links_on(&self) -> bool {
        self.has_link && self.more.is_none()
    }

    /// Whether the source counts more than lies in the pages that were asked for, which have room for so many `rows`.
    pub(crate) fn counts_beyond(&self, rows: u64) -> bool {
        self.total().is_some_and(|total| total.value > rows.max(self.rows))
            || self.page_count.as_ref().is_some_and(|count| count.value > self.pages + self.empty_pages)
    }

    /// Whether the source has said, in some way, that the rows so far are all.
    pub(crate) fn has_all(&self) -> bool {
        let by_flag = self.more.as_ref().map_or(self.points_nowhere, |flag| !flag.more_follows);
        let by_pages = self.page_count.as_ref().is_some_and(|count| count.value <= self.pages);
        !self.flags_more() && (by_flag || by_pages || self.meets_total())
    }

    /// A `count` may be the page's own, which the rows of one page always meet.
    fn meets_total(&self) -> bool {
        let is_of_list = |total: &&Count| self.pages > 1 || fold(&total.name).contains("total");
        self.total().filter(is_of_list).is_some_and(|total| total.value == self.rows)
    }

    /// Call it when the paging has ended.
    pub(crate) fn finish(&mut self, end: End) -> Result<Coverage, Truncated> {
        let heeds_links = end != End::Exhausted;
        let truncated = |evidence: String| Err(Truncated { evidence, by_count: false });
        let is_one_reply = self.pages + self.empty_pages <= 1;
        let lacking = self.lacking();
        let counted = lacking.as_ref().map(|(_, evidence)| format!(" ({evidence})")).unwrap_or_default();
        match (&self.more, &self.cursor) {
            (Some(Flag { name, more_follows: true }), _) => {
                return truncated(format!("`{name}` says that more follows{counted}"));
            }
            (None, _) if heeds_links && self.has_link => {
                return truncated(format!("the reply points to a next page{counted}"));
            }
            (None, Some(name)) if heeds_links && is_one_reply && !self.meets_total() => {
                return truncated(format!("`{name}` is set{counted}"));
            }
            _ => {}
        }
        let Some((lacking, evidence)) = lacking else {
            return match &self.filled_limit {
                Some(name) if end == End::Unpaged && !self.has_all() => {
                    truncated(format!("it has just as many rows as `{name}` allows"))
                }
                _ => Ok(Coverage::Whole),
            };
        };
        let moved = self.total().map_or(0, |total| self.highest_total - total.value);
        match self.earlier_trail {
            None if !is_one_reply || lacking <= MISCOUNT_ALLOWED => {
                *self = Self { earlier_trail: Some(self.trail), ..Self::default() };
                Ok(Coverage::Short)
            }
            Some(earlier) if earlier != self.trail && lacking <= moved.max(MOVED_ROWS_ALLOWED).max(self.rows / 100) => {
                Ok(Coverage::Unsure)
            }
            _ => Err(Truncated { evidence, by_count: true }),
        }
    }

    /// Forgets the rows so far, for a read that starts again in another way.
    pub(crate) fn start_over(&mut self) {
        *self = Self { earlier_trail: self.earlier_trail, ..Self::default() };
    }

    /// How many rows are missing according to the source's counts, and a description of the count that says so.
    fn lacking(&self) -> Option<(u64, String)> {
        if let Some(Count { name, value, .. }) = self.total().filter(|total| total.value > self.rows) {
            return Some((value - self.rows, format!("`{name}` is {value}, but {} rows came", self.rows)));
        }
        // Some sources count one page more when the last one is full, or when there is no row.
        let pages = self.pages + self.empty_pages.min(1);
        let Count { name, value, .. } = self.page_count.as_ref().filter(|count| count.value > pages)?;
        Some((u64::MAX, format!("`{name}` is {value}, but the rows end with page {}", self.pages)))
    }
}

fn least(before: Option<Count>, now: Count) -> Option<Count> {
    before.into_iter().chain([now]).min_by_key(|count| count.value)
}
