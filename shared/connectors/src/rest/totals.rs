//! Holds what was read against what the replies say of the whole list.

use erpsync_core::connector::RemoteError;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::next;
use crate::json::{self, Listing};

const ROW_TOTALS: &[&str] = &["total", "total_count", "totalCount", "@odata.count"];
const PAGE_TOTALS: &[&str] = &["total_pages", "totalPages"];
const CURSORS: &[&str] = &["next_cursor", "nextCursor"];

/// What shows that the only reply of a read is not the whole list.
pub(super) fn sign_of_more(listing: &Listing) -> Option<String> {
    let (envelope, rows) = (&listing.envelope, listing.rows.len() as u64);
    if next::says_no_more(envelope) {
        return None;
    }
    let exceeds = |names, read| count(envelope, names).filter(|(_, total)| *total > read);
    if let Some((name, total)) = exceeds(ROW_TOTALS, rows).or_else(|| exceeds(PAGE_TOTALS, 1)) {
        return Some(format!("`{name}` is {total}, and it holds {rows} rows"));
    }
    let is_set = |cursor: &Value| !next::is_end(cursor) && json::plain(cursor) != "0";
    next::about_list(envelope, CURSORS).find(|(_, cursor)| is_set(cursor)).map(|(name, _)| format!("`{name}` is set"))
}

fn count(envelope: &Value, names: &'static [&'static str]) -> Option<(&'static str, u64)> {
    next::about_list(envelope, names).find_map(|(name, count)| Some((name, json::plain(count).parse().ok()?)))
}

/// The rows of a read so far. One that came twice counts twice, so a shortfall is certain.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Tally {
    rows: u64,
    total: Option<u64>,
    /// A total that changes says nothing of the list as it was read.
    varies: bool,
}

impl Tally {
    pub(super) fn add(&mut self, listing: &Listing) {
        self.rows += listing.rows.len() as u64;
        if let Some((_, total)) = count(&listing.envelope, ROW_TOTALS) {
            self.varies |= self.total.replace(total).is_some_and(|before| before != total);
        }
    }

    pub(super) fn require_all(&self, last: &Listing, mend: &str) -> Result<(), RemoteError> {
        let Some(total) = self.total.filter(|total| !self.varies && *total > self.rows) else { return Ok(()) };
        Err(last.reply.malformed(format!("the source counts {total} rows, but its pages gave {}; {mend}", self.rows)))
    }
}
