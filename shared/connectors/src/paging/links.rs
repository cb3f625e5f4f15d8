//! Paging by next links.
//!
//! A link that is plainly an offset loses rows when earlier ones go. After following one, the page
//! before is read again; if rows shifted by more than that page, the read starts over.

use erpsync_core::connector::{Fault, RemoteError};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Fingerprint, LoopGuard, fingerprint, key_fingerprint};
use crate::http::{Client, Masked};
use crate::json::Listing;
use crate::refused;

const MAX_RESTARTS: u32 = 10;
const MARKS: usize = 8;
/// In lower case, without punctuation.
const OFFSET_NAMES: [&str; 10] =
    ["skip", "skiptoken", "offset", "start", "startat", "startindex", "page", "pageno", "pagenumber", "pageoffset"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Links {
    last: Option<Visited>,
    /// The page before `last`, while it is still to be read again.
    unchecked: Option<Visited>,
    next: Option<Masked>,
    guard: LoopGuard,
    restarts: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Visited {
    /// `None` for the first page.
    link: Option<Masked>,
    /// Some of its keys, the last one first.
    marks: Vec<Fingerprint>,
}

/// The name and value of the parameter by which a link counts rows or pages.
pub(crate) fn offset_in(link: &Url) -> Option<(String, u64)> {
    link.query_pairs().find_map(|(name, value)| {
        let name = name.to_ascii_lowercase().replace(|character: char| !character.is_ascii_alphabetic(), "");
        let value = value.parse().ok()?;
        OFFSET_NAMES.contains(&name.as_str()).then_some((name, value))
    })
}

impl Links {
    /// The link to ask for now; `None` means the first page.
    pub(crate) fn wanted(&self, client: &Client) -> Result<Option<Url>, RemoteError> {
        let link = self.unchecked.as_ref().map_or(&self.next, |page| &page.link);
        link.as_ref().map(|link| Self::restore(client, link)).transpose()
    }

    /// Only the path and query are kept, so a stored link cannot lead away from the system.
    pub(crate) fn store(client: &Client, link: &Url) -> Masked {
        client.scrubber.mask(&link[url::Position::BeforePath..url::Position::AfterQuery])
    }

    pub(crate) fn restore(client: &Client, link: &Masked) -> Result<Url, RemoteError> {
        let link = format!("{}{}", &client.base[..url::Position::BeforePath], client.scrubber.unmask(link));
        let url = Url::parse(&link).ok().filter(|url| url.origin() == client.base.origin());
        url.ok_or_else(|| refused("the read's checkpoint holds no usable next link"))
    }

    /// Takes the reply to [`Self::wanted`] and its next link, and empties it if it holds nothing new.
    /// Gives whether the read goes on.
    pub(crate) fn advance(
        &mut self,
        client: &Client,
        listing: &mut Listing,
        key: &[String],
        next: Option<Url>,
    ) -> Result<bool, RemoteError> {
        if let Some(before) = self.unchecked.take() {
            return self.check(&before, listing, key);
        }
        if next.as_ref().is_some_and(|next| self.guard.visit(fingerprint(next.as_str())) > 0) {
            return Err(listing.reply.malformed("its next link loops: it leads to a page that was read before"));
        }
        let counted = self.wanted(client)?.is_some_and(|link| offset_in(&link).is_some());
        let marks = if next.as_ref().and_then(offset_in).is_some() { marks(listing, key)? } else { Vec::new() };
        let link = std::mem::replace(&mut self.next, next.map(|next| Self::store(client, &next)));
        self.unchecked =
            self.last.replace(Visited { link, marks }).filter(|before| counted && !before.marks.is_empty());
        Ok(self.next.is_some() || self.unchecked.is_some())
    }

    fn check(&mut self, before: &Visited, listing: &mut Listing, key: &[String]) -> Result<bool, RemoteError> {
        let print = |row: &bytes::Bytes| key_fingerprint(listing, key, row);
        if listing.rows.last().map(print).transpose()? == before.marks.first().copied() {
            listing.rows.clear();
            return Ok(self.next.is_some());
        }
        let keys = listing.rows.iter().map(print).collect::<Result<Vec<_>, _>>()?;
        if before.link.is_none() || keys.iter().any(|key| before.marks.contains(key)) {
            return Ok(self.next.is_some());
        }
        if self.restarts == MAX_RESTARTS {
            return Err(listing.reply.error(Fault::Unclear, "rows keep shifting by more than a page during the read"));
        }
        *self = Self { restarts: self.restarts + 1, ..Self::default() };
        Ok(true)
    }
}

/// The last rows survive a shift back, and the first one a shift forward.
fn marks(listing: &Listing, key: &[String]) -> Result<Vec<Fingerprint>, RemoteError> {
    let rows = listing.rows.iter().rev().take(MARKS).chain(listing.rows.first());
    rows.map(|row| key_fingerprint(listing, key, row)).collect()
}
