//! Pagination that is independent of the protocol, and the check that a read has got every row.
//!
//! Each method of paging is a state machine that is stored as the read's cursor. It makes one request per step, so a
//! read makes progress under any rate limit.

mod amounts;
mod completeness;
mod hints;
mod links;
mod names;
mod order;
mod positions;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

pub(crate) use completeness::{Completeness, Coverage, End};
pub use hints::PageHints;
pub(crate) use hints::{Count, is_end};
pub use links::Links;
pub(crate) use links::offset_in;
pub(crate) use names::fold;
pub(crate) use order::Order;
pub(crate) use positions::{Positions, Progress};

use crate::{Digest, Listing, Page, Result, json, refused};

/// Some services send long runs of empty pages before the next row.
pub(crate) const MAX_IDLE_PAGES: u32 = 200;

/// Short enough to pass through any JSON store as a number.
pub(crate) type Fingerprint = u64;

pub fn fingerprint(bytes: impl AsRef<[u8]>) -> Fingerprint {
    (Digest::of(bytes.as_ref()).0 >> 76) as u64
}

/// A row without a key is told from others by its content. Whoever takes the row decides whether that is an error.
pub(crate) fn key_fingerprint(listing: &Listing, key: &[String], row: &[u8]) -> Fingerprint {
    json::key_of(&listing.reply, key, row).map_or_else(|_| fingerprint(row), |(key, _)| fingerprint(key.as_str()))
}

pub fn decode<T: DeserializeOwned>(cursor: Option<&Value>) -> Result<Option<T>> {
    let decoded = cursor.map(T::deserialize).transpose();
    decoded.map_err(|error| refused(format!("the read's checkpoint does not fit the source's paging: {error}")))
}

pub fn encode(cursor: impl Serialize) -> Value {
    serde_json::to_value(cursor).expect("cursors serialize to JSON")
}

pub fn page(listing: Listing, next: Option<impl Serialize>, may_skip: bool) -> Page {
    Page { next: next.map(encode), may_skip, ..listing.reply.page(listing.rows) }
}

/// The indexes of the rows whose order is checked: all of a short page, or a sample and the end of a long one.
pub(crate) fn sample(rows: usize) -> impl Iterator<Item = usize> {
    let stride = rows.div_ceil(32).max(1);
    (0..rows).filter(move |index| index % stride == 0 || *index == 1 || index + 4 >= rows)
}

/// Detects a cycle of any length while remembering one step (Brent's algorithm).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LoopGuard {
    remembered: Fingerprint,
    steps: u64,
    returns: u32,
}

impl LoopGuard {
    /// How often the read has now come back to the remembered step.
    pub fn visit(&mut self, step: Fingerprint) -> u32 {
        let returns = if step == self.remembered { self.returns + 1 } else { 0 };
        self.returns = self.returns.max(returns);
        self.steps += 1;
        if self.steps.is_power_of_two() && returns == 0 {
            (self.remembered, self.returns) = (step, 0);
        }
        returns
    }

    /// Takes a page and its next link, and fails once the links are seen to loop.
    pub fn visit_link(&mut self, listing: &Listing, next: &Url) -> Result<()> {
        if self.visit(fingerprint(next.as_str())) > 0 {
            return Err(listing.reply.malformed("its next link loops: it leads to a page that was read before"));
        }
        Ok(())
    }
}

/// Detects a source that always names a new next page, but has no more rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IdleGuard {
    last_row: Option<Fingerprint>,
    pages: u32,
}

impl IdleGuard {
    /// Takes a page that points to another.
    pub fn visit(&mut self, listing: &Listing) -> Result<()> {
        let last_row = listing.rows.last().map(fingerprint).or(self.last_row);
        self.pages = if last_row == self.last_row { self.pages + 1 } else { 0 };
        self.last_row = last_row;
        if self.pages < MAX_IDLE_PAGES {
            return Ok(());
        }
        Err(listing.reply.malformed(format!(
            "the paging does not end: {MAX_IDLE_PAGES} pages in a row held no new row, and each pointed to another; \
             check `paging`"
        )))
    }
}
