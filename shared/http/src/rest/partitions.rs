//! Reads a system's list of companies, all of it or nothing.

use std::collections::{BTreeSet, HashSet};

use erpsync_core::config::{self, ListingRequest};
use serde_json::Value;
use url::Url;

use crate::paging::{Completeness, Coverage, End, MAX_IDLE_PAGES, PageHints, offset_in};
use crate::{Call, Client, Fault, Listing, RemoteError, Result, json, odata};

const MOST_READS: usize = 4;
/// Far above what a connection may have, since `except` applies later. It only ends a list without end.
const MOST_NAMES: usize = 10 * config::Listing::MOST_PARTITIONS;
const FIX: &str = "only next links are followed, so ask for one large page";

#[derive(Default, PartialEq)]
struct Read {
    names: BTreeSet<String>,
    /// Whether a link counted rows, so that a company that went meanwhile can have hidden another.
    may_skip: bool,
}

pub(crate) async fn names(client: &Client, url: &Url, request: &ListingRequest) -> Result<Vec<String>> {
    let (mut before, mut completeness) = (None, Completeness::default());
    for _ in 0..MOST_READS {
        completeness.start_over();
        let (read, last) = read(client, url, request, &mut completeness).await?;
        if completeness.finish(End::NoNextPage).map_err(|truncated| truncated.error(&last, FIX))? != Coverage::Whole {
            continue;
        }
        if !read.may_skip || before.as_ref() == Some(&read) {
            return Ok(read.names.into_iter().collect());
        }
        before = Some(read);
    }
    Err(RemoteError::new(Fault::Unclear, format!("the list changed during each of {MOST_READS} reads")))
}

/// Follows the links, and gives the last reply too.
async fn read(
    client: &Client,
    first: &Url,
    request: &ListingRequest,
    completeness: &mut Completeness,
) -> Result<(Read, Listing)> {
    let rows: Vec<&str> = request.rows.iter().map(String::as_str).collect();
    let mut places = vec![&rows[..]];
    if matches!(rows[..], [] | ["value"]) {
        places.extend(odata::ROWS.into_iter().filter(|place| **place != rows));
    }
    let (mut read, mut url) = (Read::default(), first.clone());
    let (mut followed, mut idle_pages) = (HashSet::new(), 0);
    loop {
        let listing = Listing::of(client.send(Call::get(url)).await?.success()?, &places, false)?;
        let (reply, known) = (&listing.reply, read.names.len());
        for row in &listing.rows {
            read.names.insert(name_in(&listing, row, &request.name)?);
        }
        let hints = PageHints::of(reply, &listing.envelope, &places, listing.rows.len());
        let link = match odata::link_in(&listing)? {
            Some(link) => Some(odata::on_own_origin(client, reply, link)),
            None => hints.next_link(&listing, None)?,
        };
        completeness.record_hints(hints);
        completeness.record_rows(&listing, &[]);
        let Some(link) = link else { return Ok((read, listing)) };
        url = client.resolve(reply, &reply.url, &link)?;
        read.may_skip |= offset_in(&url).is_some();
        idle_pages = if read.names.len() == known { idle_pages + 1 } else { 0 };
        if !followed.insert(url.clone()) {
            return Err(reply.malformed("its next link loops: it leads to a page that was read before"));
        }
        if idle_pages == MAX_IDLE_PAGES || read.names.len() > MOST_NAMES {
            let (pages, names) = (followed.len(), read.names.len());
            return Err(reply.malformed(format!("the list does not end, after {pages} pages with {names} names")));
        }
    }
}

fn name_in(listing: &Listing, row: &[u8], path: &[String]) -> Result<String> {
    let row: Value = serde_json::from_slice(row).unwrap_or_default();
    match json::at(&row, path) {
        Some(name @ (Value::String(_) | Value::Number(_))) => Ok(json::plain(name)),
        _ if path.is_empty() => Err(listing.reply.malformed(format!("a row is no name; set `field`: {row}"))),
        _ => Err(listing.reply.malformed(format!("a row has no text or number at `{}`: {row}", path.join(".")))),
    }
}
