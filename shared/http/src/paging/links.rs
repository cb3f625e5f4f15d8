//! Paging by next links.
//!
//! A link that is plainly an offset loses rows when earlier ones go. After following one, the page
//! before is read again; if rows shifted by more than that page, the read starts over.

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Fingerprint, IdleGuard, LoopGuard, fingerprint, key_fingerprint};
use crate::{Client, Fault, Listing, Masked, Result, refused};

const MAX_RESTARTS: u32 = 10;
const MARKS: usize = 8;
/// In lower case, without punctuation.
const OFFSET_NAMES: [&str; 10] =
    ["skip", "skiptoken", "offset", "start", "startat", "startindex", "page", "pageno", "pagenumber", "pageoffset"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Links {
    last: Option<Visited>,
    /// The page before `last`, while it is still to be read again.
    unchecked: Option<Visited>,
    next: Option<Masked>,
    guard: LoopGuard,
    idle: IdleGuard,
    restarts: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Visited {
    /// `None` for the first page.
    link: Option<Masked>,
    /// Its first and last key, if the link after it is an offset.
    ends: Option<[Fingerprint; 2]>,
    /// The content of its first and last rows. An edited row may have moved, so keys would not do.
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
    pub fn wanted(&self, client: &Client) -> Result<Option<Url>> {
        let link = self.unchecked.as_ref().map_or(&self.next, |page| &page.link);
        link.as_ref().map(|link| Self::restore(client, link)).transpose()
    }

    /// Whether [`Self::wanted`] is further than any page so far.
    pub(crate) fn wants_new_page(&self) -> bool {
        self.unchecked.is_none()
    }

    /// Only the path and query are kept, so a stored link cannot lead away from the system.
    pub fn store(client: &Client, link: &Url) -> Masked {
        client.scrubber.mask(&link[url::Position::BeforePath..url::Position::AfterQuery])
    }

    pub fn restore(client: &Client, link: &Masked) -> Result<Url> {
        let link = format!("{}{}", &client.base[..url::Position::BeforePath], client.scrubber.unmask(link));
        let url = Url::parse(&link).ok().filter(|url| url.origin() == client.base.origin());
        url.ok_or_else(|| refused("the read's checkpoint holds no usable next link"))
    }

    /// Takes the reply to [`Self::wanted`] and its next link, and empties it if it holds nothing new. Returns whether
    /// the read goes on.
    pub(crate) fn advance(
        &mut self,
        client: &Client,
        listing: &mut Listing,
        key: &[String],
        next: Option<Url>,
    ) -> Result<bool> {
        if let Some(before) = self.unchecked.take() {
            return self.check(&before, listing, key);
        }
        if let Some(next) = &next {
            self.guard.visit_link(listing, next)?;
            self.idle.visit(listing)?;
        }
        let counted = self.wanted(client)?.is_some_and(|link| offset_in(&link).is_some());
        let (ends, marks) = match next.as_ref().and_then(offset_in) {
            Some(_) => (ends(listing, key), marks(listing)),
            None => Default::default(),
        };
        let link = std::mem::replace(&mut self.next, next.map(|next| Self::store(client, &next)));
        self.unchecked =
            self.last.replace(Visited { link, ends, marks }).filter(|before| counted && before.ends.is_some());
        Ok(self.next.is_some() || self.unchecked.is_some())
    }

    fn check(&mut self, before: &Visited, listing: &mut Listing, key: &[String]) -> Result<bool> {
        if ends(listing, key) == before.ends {
            listing.rows.clear();
            return Ok(self.next.is_some());
        }
        if before.link.is_none() || listing.rows.iter().any(|row| before.marks.contains(&fingerprint(row))) {
            return Ok(self.next.is_some());
        }
        if self.restarts == MAX_RESTARTS {
            return Err(listing.reply.error(Fault::Unclear, "rows keep shifting by more than a page during the read"));
        }
        *self = Self { restarts: self.restarts + 1, ..Self::default() };
        Ok(true)
    }
}

fn ends(listing: &Listing, key: &[String]) -> Option<[Fingerprint; 2]> {
    Some([listing.rows.first()?, listing.rows.last()?].map(|row| key_fingerprint(listing, key, row)))
}

/// The last rows survive a shift back, and the first one a shift forward.
fn marks(listing: &Listing) -> Vec<Fingerprint> {
    listing.rows.iter().rev().take(MARKS).chain(listing.rows.first()).map(fingerprint).collect()
}
