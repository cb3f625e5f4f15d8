//! Paging by offset or page number that loses no untouched row when rows shift.
//!
//! A page is *anchored* if it is the first, or holds a row that an anchored page held: then nothing
//! lies unread before it. Offsets overlap to that end. Numbered pages cannot, so the page before is
//! read again to see that it still ends on the same row. Failing both, the read steps back.

use serde::{Deserialize, Serialize};

use super::{Fingerprint, LoopGuard, fingerprint, key_fingerprint};
use crate::{Listing, Result};

pub(super) const MAX_OVERLAP: u64 = 8;
const MAX_ANCHORS: usize = 24;
/// How often rows may shift without the read getting any further.
const MAX_SETBACKS: u32 = 200;
const MAX_RETURNS: u32 = 10;
/// After this many changes to one row, rows are assumed to differ in every reply, and are compared by key.
const VOLATILE_AFTER: u32 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Positions {
    unit: Unit,
    step: NextRequest,
    /// The last anchored page, counted from zero.
    at: u64,
    length: u64,
    widest: u64,
    /// Rows of anchored pages, ending with the last row of the page `at`.
    marks: Vec<Anchor>,
    furthest: u64,
    setbacks: u32,
    /// How often the last mark's row came again with other content.
    changes: u32,
    seen_unchanged: bool,
    guard: LoopGuard,
    /// Where the latest new page was asked for.
    #[serde(default)]
    reach: u64,
    /// How many pages in a row were asked for past one that brought nothing.
    #[serde(default)]
    idle: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Unit {
    #[default]
    Rows,
    /// Offsets that cannot overlap, since the source rounds them to its pages or refuses others.
    RowsByPage,
    Pages,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
enum NextRequest {
    #[default]
    First,
    Ahead,
    /// Reads the page `at` again, to verify the one that came after it.
    Again(Candidate),
    Back(u64),
    /// Reads on beyond an empty page. No row can anchor what it finds.
    Past(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Candidate {
    at: u64,
    length: u64,
    first: Option<Anchor>,
    tail: Vec<Anchor>,
    /// It ends on the same row as the page before it.
    repeats: bool,
}

/// Hashes of a row's key and content. An edited row may have moved, so it anchors nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Anchor(Fingerprint, Fingerprint);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Progress {
    More,
    End,
    /// The source gave its first page, which may be full, for every position.
    Ignored,
}

impl Positions {
    pub(crate) fn offsets() -> Self {
        Self::default()
    }

    pub(crate) fn pages() -> Self {
        Self { unit: Unit::Pages, ..Self::default() }
    }

    /// The offset, or the page counted from zero, to ask for now.
    pub(crate) fn wanted(&self) -> u64 {
        match &self.step {
            NextRequest::First => 0,
            NextRequest::Ahead if self.unit == Unit::Pages => self.at + 1,
            NextRequest::Ahead => self.at + self.length.saturating_sub(self.overlap()),
            NextRequest::Again(_) => self.at,
            NextRequest::Back(to) | NextRequest::Past(to) => *to,
        }
    }

    /// Whether [`Self::wanted`] leads on, rather than back to rows that were read.
    pub(crate) fn wants_new_page(&self) -> bool {
        matches!(self.step, NextRequest::First | NextRequest::Ahead | NextRequest::Past(_))
    }

    /// Whether the wanted page should hold rows of the page before.
    pub(crate) fn overlaps(&self) -> bool {
        self.overlap() > 0 && !matches!(self.step, NextRequest::Past(_))
    }

    /// Whether the wanted page is the first that overlaps.
    pub(crate) fn tries_overlap(&self) -> bool {
        self.at == 0 && self.overlap() > 0 && matches!(self.step, NextRequest::Ahead)
    }

    /// For a source that takes only offsets at which one of its pages begins.
    pub(crate) fn stop_overlapping(&mut self) {
        self.unit = Unit::RowsByPage;
    }

    /// How many rows would fit in the list up to the end of the furthest page.
    pub(crate) fn room(&self) -> u64 {
        let width = self.widest.max(1);
        if self.unit == Unit::Pages { (self.reach + 1) * width } else { self.reach + width }
    }

    pub(crate) fn idle_pages(&self) -> u32 {
        self.idle
    }

    /// After [`Progress::End`], goes on behind the furthest page.
    pub(crate) fn pass_over(&mut self) {
        self.idle += 1;
        self.step = NextRequest::Past(match self.unit {
            Unit::Pages => self.reach + 1,
            _ if self.at + self.length > self.reach => self.at + self.length,
            _ => self.room(),
        });
    }

    /// After [`Progress::End`], asks for the furthest page once more.
    pub(crate) fn ask_again(&mut self) {
        (self.idle, self.step) = (self.idle + 1, NextRequest::Past(self.reach));
    }

    /// Whether the wanted page may well not exist: it follows a short one, or rows have gone.
    /// A source may give fewer rows than `size` on every page, so only the first page is held against that.
    pub(crate) fn may_be_past_end(&self, size: Option<u32>) -> bool {
        let after_short_page = self.length < if self.at == 0 { size.unwrap_or(0).into() } else { self.widest };
        self.wanted() > 0 && (after_short_page || !matches!(self.step, NextRequest::Ahead))
    }

    /// Takes the reply to [`Self::wanted`], and empties it if it holds nothing new. `may_be_full`
    /// says whether a first page of its length may have been cut to size.
    pub(crate) fn advance(&mut self, listing: &mut Listing, key: &[String], may_be_full: bool) -> Result<Progress> {
        let page = Candidate::of(self.wanted(), listing, key);
        self.widest = self.widest.max(page.length);
        if self.wants_new_page() {
            self.reach = page.at;
        }
        let progress = match std::mem::replace(&mut self.step, NextRequest::Ahead) {
            NextRequest::First | NextRequest::Back(_) => self.anchor_or_step_back(page, listing, key),
            NextRequest::Past(_) if page.length == 0 || self.ends_as_before(&page) => {
                listing.rows.clear();
                Progress::End
            }
            NextRequest::Past(_) => {
                self.idle = 0;
                self.accept(page)
            }
            NextRequest::Ahead => self.after_ahead(page, listing, key),
            NextRequest::Again(next) => self.after_again(page, next, listing, key, may_be_full),
        };
        if self.at > self.furthest {
            (self.furthest, self.setbacks) = (self.at, 0);
            self.changes = if self.seen_unchanged { 0 } else { self.changes };
            if self.marks.last().is_some_and(|last| self.guard.visit(last.0) > MAX_RETURNS) {
                return Err(listing.reply.malformed("the pages loop: later ones repeat earlier ones without end"));
            }
        }
        if self.setbacks > MAX_SETBACKS {
            return Err(listing.reply.malformed(
                "the pages do not join up; check the type of paging, and have the source sort by a field that stays",
            ));
        }
        Ok(progress)
    }

    fn after_ahead(&mut self, page: Candidate, listing: &mut Listing, key: &[String]) -> Progress {
        if self.ends_as_before(&page) {
            listing.rows.clear();
            if self.overlap() > 0 && page.length < self.widest {
                return Progress::End;
            }
            self.step = NextRequest::Again(Candidate { repeats: true, ..page });
        } else if self.holds_any(&self.marks, listing, key) {
            self.accept(page);
        } else {
            self.step = NextRequest::Again(page);
        }
        Progress::More
    }

    fn after_again(
        &mut self,
        page: Candidate,
        next: Candidate,
        listing: &mut Listing,
        key: &[String],
        may_be_full: bool,
    ) -> Progress {
        let unmoved = self.ends_as_before(&page);
        if unmoved && next.repeats {
            listing.rows.clear();
            return self.after_repeat(may_be_full);
        }
        // Of offsets, only those that follow a page of one row have not overlapped.
        if unmoved && (self.unit != Unit::Rows || next.at == self.at + self.length) {
            listing.rows.clear();
            return self.accept(next);
        }
        self.setbacks += 1;
        if next.repeats {
            return self.accept(next);
        }
        let same_key = page.tail.last().map(|last| last.0) == self.marks.last().map(|last| last.0);
        self.changes += u32::from(same_key && !unmoved);
        let progress = self.anchor_or_step_back(page, listing, key);
        if matches!(self.step, NextRequest::Ahead) && self.holds_any(next.first.as_slice(), listing, key) {
            self.accept(next);
        }
        progress
    }

    /// Two positions give the same page, and not because rows shifted.
    fn after_repeat(&mut self, may_be_full: bool) -> Progress {
        if self.at > 0 || !may_be_full {
            Progress::End
        } else if self.overlap() > 0 {
            self.unit = Unit::RowsByPage;
            Progress::More
        } else {
            Progress::Ignored
        }
    }

    fn anchor_or_step_back(&mut self, page: Candidate, listing: &Listing, key: &[String]) -> Progress {
        if page.at == 0 || self.holds_any(&self.marks, listing, key) {
            return self.accept(page);
        }
        self.step = NextRequest::Back(page.at.saturating_sub(if self.unit == Unit::Pages { 1 } else { self.widest }));
        Progress::More
    }

    fn accept(&mut self, page: Candidate) -> Progress {
        (self.at, self.length) = (page.at, page.length);
        self.marks.retain(|anchor| page.tail.iter().all(|new| new.0 != anchor.0));
        if self.marks.len() + page.tail.len() > MAX_ANCHORS {
            // Thinning keeps a few old marks, for when all recent rows are gone.
            self.marks = self.marks.iter().copied().step_by(2).collect();
        }
        self.marks.extend(page.tail);
        if page.length == 0 { Progress::End } else { Progress::More }
    }

    fn overlap(&self) -> u64 {
        if self.unit == Unit::Rows && self.widest > 1 { (self.widest / 10).clamp(1, MAX_OVERLAP) } else { 0 }
    }

    fn ends_as_before(&mut self, page: &Candidate) -> bool {
        let (Some(last), Some(before)) = (page.tail.last(), self.marks.last()) else { return false };
        self.seen_unchanged |= last == before;
        last == before || (self.changes >= VOLATILE_AFTER && last.0 == before.0)
    }

    fn holds_any(&self, marks: &[Anchor], listing: &Listing, key: &[String]) -> bool {
        let by_key = self.changes >= VOLATILE_AFTER;
        listing.rows.iter().any(|row| {
            let identity = if by_key { key_fingerprint(listing, key, row) } else { fingerprint(row) };
            marks.iter().any(|anchor| identity == if by_key { anchor.0 } else { anchor.1 })
        })
    }
}

impl Candidate {
    fn of(at: u64, listing: &Listing, key: &[String]) -> Self {
        let rows = &listing.rows;
        let anchor = |row: &bytes::Bytes| Anchor(key_fingerprint(listing, key, row), fingerprint(row));
        let tail = rows[rows.len().saturating_sub(MAX_OVERLAP as usize)..].iter().map(anchor).collect();
        Self { at, length: rows.len() as u64, first: rows.first().map(anchor), tail, repeats: false }
    }
}
