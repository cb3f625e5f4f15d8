//! Where replies commonly say that more follows.

use erpsync_core::connector::RemoteError;
use serde_json::Value;

use crate::http::Reply;
use crate::json;

const LINK_PLACES: [&[&str]; 9] = [
    &["@odata.nextLink"],
    &["odata.nextLink"],
    &["d", "__next"],
    &["next"],
    &["nextLink"],
    &["next_page_url"],
    &["links", "next"],
    &["_links", "next"],
    &["paging", "next"],
];

/// The members that describe a list, beside those at the top of the reply.
const META_PLACES: [&[&str]; 4] = [&[], &["meta"], &["pagination"], &["meta", "pagination"]];
const MORE_FLAGS: &[&str] = &["has_more", "hasMore"];

/// The next link at `path`, or else in a usual place.
pub(super) fn link<'a>(
    reply: &'a Reply,
    envelope: &'a Value,
    path: Option<&[String]>,
) -> Result<Option<&'a str>, RemoteError> {
    let found = match path {
        _ if says_no_more(envelope) => None,
        Some(path) => json::at(envelope, path).filter(|value| !is_end(value)),
        None if reply.next_in_header().is_some() => return Ok(reply.next_in_header()),
        None => in_usual_places(envelope).next(),
    };
    let no_url = |value| reply.malformed(format!("its next link is no URL but {value}; use paging of type `cursor`"));
    found.map(|value| href(value).ok_or_else(|| no_url(value))).transpose()
}

/// Whether the reply plainly is only a part of the list.
pub(super) fn more_follows(reply: &Reply, envelope: &Value) -> bool {
    let is_url = |text: &str| text.starts_with("http") || text.contains(['/', '?']);
    let has_link = reply.next_in_header().is_some() || in_usual_places(envelope).filter_map(href).any(is_url);
    has_more(envelope).unwrap_or(has_link)
}

/// Some sources give a link or a cursor even on their last page.
pub(super) fn says_no_more(envelope: &Value) -> bool {
    has_more(envelope) == Some(false)
}

/// The members with one of these names that describe the list.
pub(super) fn about_list<'a>(
    envelope: &'a Value,
    names: &'static [&'static str],
) -> impl Iterator<Item = (&'static str, &'a Value)> {
    let places = META_PLACES.iter().filter_map(|place| json::at(envelope, place));
    places.flat_map(move |place| names.iter().filter_map(move |name| Some((*name, place.get(name)?))))
}

fn has_more(envelope: &Value) -> Option<bool> {
    about_list(envelope, MORE_FLAGS).find_map(|(_, flag)| flag.as_bool())
}

pub(super) fn is_end(next: &Value) -> bool {
    next.is_null() || *next == false || *next == ""
}

fn in_usual_places(envelope: &Value) -> impl Iterator<Item = &Value> {
    let found = LINK_PLACES.iter().filter_map(|place| json::at(envelope, place));
    found.map(|link| link.get("href").unwrap_or(link)).filter(|link| !is_end(link))
}

fn href(link: &Value) -> Option<&str> {
    link.get("href").unwrap_or(link).as_str()
}
