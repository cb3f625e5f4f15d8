//! Reads rows by key. It filters rather than addressing `Entity(key)`, so the route's scope applies.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;

use bytes::Bytes;
use serde_json::Value;
use url::Url;

use super::ODataSource;
use super::query::{LiteralTypes, any_of};
use crate::paging::{IdleGuard, LoopGuard};
use crate::{Fault, Key, RemoteError, Result, Source, json};

/// Common servers refuse a URL or query beyond 2,048 characters.
const MAX_URL_LENGTH: usize = 2_000;

enum KeyLookup {
    Rows(HashMap<Key, Bytes>),
    Refused(RemoteError),
    /// It holds rows that were not asked for.
    Unfiltered,
}

pub(super) async fn read(source: &ODataSource, keys: &[Key]) -> Result<Vec<Option<Bytes>>> {
    let literal_types = source.literal_types(None).await?;
    let mut found = HashMap::new();
    let mut open = source.possible(keys).await?;
    let mut most = source.keys_per_read();
    while !open.is_empty() {
        let (count, url) = request(source, &literal_types, &open[..most.min(open.len())]).await?;
        match ask(source, url, &open[..count]).await? {
            // Only an empty answer proves absence: any other may have been cut to the service's page size.
            KeyLookup::Rows(rows) if rows.is_empty() => drop(open.drain(..count)),
            KeyLookup::Rows(rows) => {
                open.retain(|key| !rows.contains_key(key));
                found.extend(rows);
            }
            KeyLookup::Refused(_) if count > 1 => most = count / 2,
            KeyLookup::Refused(refusal) => {
                let first_cause = |error: RemoteError| if error.fault == Fault::Refused { refusal } else { error };
                found.extend(scan(source, &open).await.map_err(first_cause)?);
                break;
            }
            KeyLookup::Unfiltered => {
                found.extend(scan(source, &open).await?);
                break;
            }
        }
    }
    source.cache.refuses_or.fetch_or(most == 1, Ordering::Relaxed);
    Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
}

/// A request for as many of `keys` as fit.
async fn request(source: &ODataSource, literal_types: &LiteralTypes, keys: &[&Key]) -> Result<(usize, Url)> {
    let mut count = keys.len();
    loop {
        let url = source.url(&[any_of(keys[..count].iter().map(|key| literal_types.key_is(key)).collect())]).await?;
        if count == 1 || url.as_str().len() <= MAX_URL_LENGTH {
            return Ok((count, url));
        }
        count = (count * MAX_URL_LENGTH / url.as_str().len()).max(1);
    }
}

async fn ask(source: &ODataSource, url: Url, keys: &[&Key]) -> Result<KeyLookup> {
    // A service may compare without regard to case or padding. Such a match counts only if none is exact.
    let loosely = |key: &Key| key.as_str().trim_end().to_lowercase();
    let mut reply = source.get(url).await?;
    if reply.is_not_understood() || reply.status == 414 {
        return Ok(KeyLookup::Refused(reply.failure()));
    }
    let (mut rows, mut similar) = (HashMap::new(), HashMap::new());
    let (mut links, mut idle) = (LoopGuard::default(), IdleGuard::default());
    loop {
        let (listing, next) = source.listing(reply)?;
        for row in &listing.rows {
            let (key, _) = json::key_of(&listing.reply, &source.key, row)?;
            if !keys.contains(&&key) {
                let alike = Vec::from_iter(keys.iter().filter(|asked| loosely(asked) == loosely(&key)));
                if alike.is_empty() {
                    return Ok(KeyLookup::Unfiltered);
                }
                similar.extend(alike.into_iter().map(|&asked| (asked.clone(), row.clone())));
            } else if rows.insert(key.clone(), row.clone()).is_some() {
                return Err(listing.reply.malformed(format!("two rows have the key `{key}`")));
            }
        }
        let Some(next) = next else { return Ok(KeyLookup::Rows(similar.into_iter().chain(rows).collect())) };
        links.visit_link(&listing, &next)?;
        idle.visit(&listing)?;
        reply = source.get(next).await?;
    }
}

/// Looks through the whole entity, for a service that cannot filter by key.
async fn scan(source: &ODataSource, keys: &[&Key]) -> Result<HashMap<Key, Bytes>> {
    let wanted: HashSet<&Key> = keys.iter().copied().collect();
    let mut found = HashMap::new();
    let mut cursor = None;
    loop {
        let page = source.read_page(None, cursor.as_ref()).await?;
        let mut on_page = HashMap::new();
        for row in &page.rows {
            let key = serde_json::from_slice::<Value>(row).ok().and_then(|row| Key::of_row(&source.key, &row).ok());
            let Some(key) = key.filter(|key| wanted.contains(key)) else { continue };
            // Copied, so that one row does not keep its whole page in memory.
            if on_page.insert(key.clone(), Bytes::copy_from_slice(row)).is_some() {
                let message = format!("{}: two rows have the key `{key}`", page.request);
                return Err(RemoteError::new(Fault::Malformed, message));
            }
        }
        found.extend(on_page);
        cursor = page.next;
        if cursor.is_none() || found.len() == wanted.len() {
            return Ok(found);
        }
    }
}
