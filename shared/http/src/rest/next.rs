//! The next link of a reply.

use serde_json::Value;

use crate::paging::{PageHints, href, is_end};
use crate::{Listing, Reply, Result, json};

/// The link at `path`, or else in a usual place.
pub(super) fn link(listing: &Listing, hints: &PageHints, path: Option<&[String]>) -> Result<Option<String>> {
    if hints.says_no_more() {
        return Ok(None);
    }
    let Some(path) = path else { return Ok(hints.link.clone()) };
    let Some(found) = json::at(&listing.envelope, path).filter(|value| !is_end(value)) else { return Ok(None) };
    let no_url =
        || listing.reply.malformed(format!("its next link is no URL but {found}; use paging of type `cursor`"));
    href(found).map(|link| Some(link.to_owned())).ok_or_else(no_url)
}

/// Whether the reply plainly is only a part of the list.
pub(super) fn more_follows(reply: &Reply, document: &Value) -> bool {
    PageHints::of(reply, document, &[&[]], 0).says_more()
}
