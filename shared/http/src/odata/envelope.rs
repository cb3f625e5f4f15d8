//! The forms in which services wrap a collection.

use serde_json::Value;
use url::Url;

use super::edm::Version;
use crate::paging::PageHints;
use crate::{Client, Fault, Listing, Reply, Result, json, urls};

pub(crate) const ROWS: [&[&str]; 3] = [&["value"], &["d", "results"], &["d"]];
const NEXT_LINKS: [&[&str]; 5] =
    [&["@odata.nextLink"], &["@nextLink"], &["odata.nextLink"], &["d", "__next"], &["__next"]];

pub(super) fn listing(reply: Reply) -> Result<Listing> {
    Listing::of(reply.success()?, &ROWS, false)
}

/// The next link as it was written.
pub(crate) fn link_in(listing: &Listing) -> Result<Option<&str>> {
    let mut found = NEXT_LINKS.iter().filter_map(|place| json::at(&listing.envelope, place));
    let Some(link) = found.find(|link| !link.is_null() && *link != "") else { return Ok(None) };
    link.as_str().map(Some).ok_or_else(|| listing.reply.malformed(format!("its next link is no URL but {link}")))
}

pub(super) fn next_link(client: &Client, listing: &Listing) -> Result<Option<Url>> {
    let Some(link) = link_in(listing)? else { return Ok(None) };
    let reply = &listing.reply;
    // For an entity such as `companies(1)/items`, a link may name just the last part, or none.
    let path = link.split('?').next().unwrap_or_default();
    let beside_request = path.is_empty() || reply.url.path().rsplit('/').next() == Some(path);
    let against = if beside_request { reply.url.clone() } else { urls::below(&client.base, "/") };
    client.resolve(reply, &against, &on_own_origin(client, reply, link)).map(Some)
}

/// Behind a proxy, a service names itself by an inner address, which must not get the credentials.
pub(crate) fn on_own_origin(client: &Client, reply: &Reply, link: &str) -> String {
    let inner = reply.url.join(link).ok().filter(|url| url.has_host() && url.origin() != client.base.origin());
    let Some(inner) = inner else { return link.to_owned() };
    let mut own = reply.url.clone();
    // A proxy that also changes the path has the same entity where it was asked for.
    let is_same_entity = inner.path().rsplit('/').next() == own.path().rsplit('/').next();
    if !is_same_entity || inner.path().starts_with(client.base.path()) && client.base.path() != "/" {
        own.set_path(inner.path());
    }
    own.set_query(inner.query());
    own.into()
}

/// The ETag among a record's annotations.
pub(crate) fn tag_in(record: &Value) -> Option<&str> {
    let places = [&record["@odata.etag"], &record["@etag"], &record["odata.etag"], &record["__metadata"]["etag"]];
    places.into_iter().find_map(Value::as_str)
}

pub(super) fn hints(listing: &Listing) -> PageHints {
    PageHints::of(&listing.reply, &listing.envelope, &ROWS, listing.rows.len())
}

pub(super) fn version(listing: &Listing) -> Version {
    let wrapped_as_before_v4 =
        ["d", "odata.metadata", "odata.nextLink"].iter().any(|name| listing.envelope.get(name).is_some());
    if wrapped_as_before_v4 || listing.reply.header("dataserviceversion").is_some() { Version::V2 } else { Version::V4 }
}

/// A row whose expanded collection is only a first page must not pass for the whole row.
pub(crate) fn refuse_partial_rows(listing: &Listing) -> Result<()> {
    let suspect = |row: &&str| row.contains("nextLink\"") || row.contains("\"__next\"");
    let suspects = listing.rows.iter().filter_map(|row| str::from_utf8(row).ok()).filter(suspect);
    let Some(name) = suspects.filter_map(|row| serde_json::from_str(row).ok()).find_map(|row| partial_collection(&row))
    else {
        return Ok(());
    };
    let fix = "take it out of `expand` and read it in a route of its own";
    Err(listing.reply.error(Fault::Malformed, format!("the service cut the expanded collection `{name}` short; {fix}")))
}

fn partial_collection(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => items.iter().find_map(partial_collection),
        Value::Object(members) => members.iter().find_map(|(name, member)| match name.split_once('@') {
            Some((collection, "odata.nextLink" | "nextLink")) if member.is_string() => Some(collection.to_owned()),
            _ if member["__next"].is_string() => Some(name.clone()),
            _ => partial_collection(member),
        }),
        _ => None,
    }
}
