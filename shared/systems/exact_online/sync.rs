//! A sync endpoint with its feed of deletes, as a source that carries its own position.
//!
//! Deletes are read first. Rows are then read from below the earliest of them, so that a record which was deleted and
//! made again stays. A copy reads the deletes only to learn where they end.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use erpsync_core::config;
use erpsync_http::odata::{self, Service};
use erpsync_http::paging::{self, IdleGuard, Links, LoopGuard};
use erpsync_http::{
    Call, Fault, Key, Listing, Masked, Page, Position, RemoteError, Result, Source, json, refused, urls,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::divisions::{MoveDates, check_rights};
use super::watermark::{VersionsRead, Watermark};
use super::{Division, entities};

/// The feed of deletes keeps two months, and does not say when a position is too old.
const LIFETIME: Duration = Duration::from_hours(55 * 24);

pub(crate) struct SyncSource {
    service: Arc<Service>,
    moves: Arc<MoveDates>,
    division: String,
    entity: String,
    entity_type: Option<u32>,
    key: String,
    select: String,
    overlap: Duration,
}

/// What is stored as the source's position.
#[derive(Clone, Default, Serialize, Deserialize)]
struct FeedPosition {
    rows: Watermark,
    deletes: Watermark,
    /// By Exact's clock.
    deletes_read_at: Option<Timestamp>,
    moves: String,
}

#[derive(Default, Serialize, Deserialize)]
struct SyncCursor {
    #[serde(rename = "place")]
    feed_position: FeedPosition,
    /// `None` while the deletes are read.
    rows_above: Option<i64>,
    link: Option<Masked>,
    #[serde(rename = "pass")]
    versions_read: VersionsRead,
    links: LoopGuard,
    idle: IdleGuard,
}

impl SyncCursor {
    fn new(feed_position: FeedPosition, rows_above: Option<i64>) -> Self {
        Self { feed_position, rows_above, ..Self::default() }
    }
}

impl SyncSource {
    pub(super) fn new(Division { service, moves }: &Division, source: &config::Source, code: &str) -> Result<Self> {
        let entity = source.entity.clone().unwrap_or_default();
        Ok(Self {
            service: service.clone(),
            moves: moves.clone(),
            division: code.to_owned(),
            entity_type: entities::entity_type(&entity),
            entity,
            key: source.key.concat(),
            select: odata::selected(source)?.join(","),
            overlap: source.overlap,
        })
    }

    /// It fails as a read would.
    pub(crate) async fn shows_a_row(&self) -> Result<bool> {
        let mut rows = 0;
        for rows_above in self.entity_type.map(|_| None).into_iter().chain([Some(Watermark::default().settled)]) {
            let mut url = self.first_url(&SyncCursor::new(FeedPosition::default(), rows_above));
            urls::set_param(&mut url, "$top", "1");
            rows = self.get(url).await?.0.rows.len();
        }
        Ok(rows > 0)
    }

    async fn begin(&self, since: Option<&Position>) -> Result<SyncCursor> {
        let moves = self.moves.latest(&self.service, &self.division).await?;
        let lost = |cause: &str| RemoteError::new(Fault::PositionLost, cause);
        let feed_position = match since {
            None => Some(FeedPosition { moves: moves.clone(), ..FeedPosition::default() }),
            Some(Position::Token(token)) => serde_json::from_str(token).ok(),
            Some(_) => None,
        };
        let feed_position = feed_position.ok_or_else(|| lost("the position is not one of a sync endpoint"))?;
        if feed_position.moves != moves {
            return Err(lost("the division has been moved or linked, which gives every row a new timestamp"));
        }
        let rows_above = self.entity_type.is_none().then_some(feed_position.rows.settled);
        Ok(SyncCursor::new(feed_position, rows_above))
    }

    fn first_url(&self, cursor: &SyncCursor) -> Url {
        let Some(above) = cursor.rows_above else {
            let (above, number) = (cursor.feed_position.deletes.settled, self.entity_type.unwrap_or_default());
            let filter = format!("Timestamp gt {above}L and EntityType eq {number}");
            let select = "Timestamp,EntityType,EntityKey,Division";
            return self.service.url("sync/Deleted", &[("$filter", &filter), ("$select", select)]);
        };
        self.service.url(&self.entity, &[("$filter", &format!("Timestamp gt {above}L")), ("$select", &self.select)])
    }

    async fn get(&self, url: Url) -> Result<(Listing, Option<Url>)> {
        self.service.listing(self.service.client.send(Call::get(url)).await?)
    }

    /// The keys in a page of deletes. If Exact ignores the filter, keys of other entity types match no row and do no
    /// harm.
    fn deleted_keys(&self, entries: Vec<(String, i64)>, cursor: &SyncCursor) -> Result<Vec<Key>> {
        let read_before = cursor.feed_position.deletes_read_at;
        if read_before.is_some_and(|at| Some(at + LIFETIME) < cursor.versions_read.began) {
            let cause = "the last read is more than 55 days ago, and Exact keeps deletes for only two months";
            return Err(RemoteError::new(Fault::PositionLost, cause));
        }
        Ok(entries.into_iter().map(|(key, _)| Key::new(key)).collect())
    }
}

/// Each row's value of `key`, and its version.
fn entries(listing: &Listing, key: &str) -> Result<Vec<(String, i64)>> {
    let entry = |row: &Bytes| {
        let members = json::members(row)?;
        let text = |name: &str| members.get(name).map(|raw| raw.get().trim_matches('"')).filter(|it| *it != "null");
        Some((text(key)?.to_owned(), text("Timestamp")?.parse().ok()?))
    };
    let entries: Option<_> = listing.rows.iter().map(entry).collect();
    entries.ok_or_else(|| listing.reply.malformed(format!("a row lacks its `{key}` or its `Timestamp`")))
}

/// A key can come twice in one answer.
fn latest_rows(rows: Vec<Bytes>, entries: &[(String, i64)]) -> Vec<Bytes> {
    let mut latest: HashMap<&str, (i64, usize)> = HashMap::new();
    for (index, (key, version)) in entries.iter().enumerate() {
        latest.entry(key).and_modify(|best| *best = (*version, index).max(*best)).or_insert((*version, index));
    }
    let is_latest = |index: usize| latest[&*entries[index].0].1 == index;
    rows.into_iter().enumerate().filter_map(|(index, row)| is_latest(index).then_some(row)).collect()
}

#[async_trait]
impl Source for SyncSource {
    fn reads_changes(&self) -> bool {
        true
    }

    fn position_lifetime(&self) -> Option<Duration> {
        self.entity_type.map(|_| LIFETIME)
    }

    fn keys_per_read(&self) -> usize {
        0
    }

    async fn read_page(&self, since: Option<&Position>, cursor: Option<&Value>) -> Result<Page> {
        let client = &self.service.client;
        let mut cursor = match paging::decode(cursor)? {
            Some(cursor) => cursor,
            None => self.begin(since).await?,
        };
        let url =
            cursor.link.as_ref().map_or_else(|| Ok(self.first_url(&cursor)), |link| Links::restore(client, link))?;
        let (mut listing, next) = self.get(url).await?;
        let reads_rows = cursor.rows_above.is_some();
        let entries = entries(&listing, if reads_rows { &self.key } else { "EntityKey" })?;
        let versions = Vec::from_iter(entries.iter().map(|(_, version)| *version));
        cursor.versions_read.see(&versions, listing.reply.time());
        if let Some(next) = &next {
            cursor.idle.visit(&listing)?;
            cursor.links.visit_link(&listing, next)?;
        }
        if reads_rows && since.is_none() && next.is_none() && cursor.versions_read.lowest.is_none() {
            check_rights(&self.service, &self.entity).await?;
        }
        cursor.link = next.map(|next| Links::store(client, &next));
        let (rows, may_skip) = (std::mem::take(&mut listing.rows), reads_rows && cursor.versions_read.may_skip());
        let mut deleted = Vec::new();
        if reads_rows {
            listing.rows = latest_rows(rows, &entries);
        } else if since.is_some() {
            deleted = self.deleted_keys(entries, &cursor)?;
        }
        let SyncCursor { feed_position, versions_read, .. } = &cursor;
        let (next, position) = if cursor.link.is_some() {
            (Some(cursor), None)
        } else if reads_rows {
            let feed_position =
                FeedPosition { rows: feed_position.rows.after(versions_read, self.overlap), ..feed_position.clone() };
            (None, Some(serde_json::to_string(&feed_position).expect("positions serialize to JSON")))
        } else {
            // Deletes from before a copy do not concern later reads, so no overlap is needed.
            let deletes =
                feed_position.deletes.after(versions_read, if since.is_some() { self.overlap } else { Duration::ZERO });
            let rows_above = feed_position.rows.settled.min(versions_read.lowest.unwrap_or(i64::MAX));
            let onward = FeedPosition { deletes, deletes_read_at: versions_read.began, ..feed_position.clone() };
            (Some(SyncCursor::new(onward, Some(rows_above))), None)
        };
        Ok(Page { deleted, position, ..paging::page(listing, next, may_skip) })
    }

    async fn read_keys(&self, _: &[Key]) -> Result<Vec<Option<Bytes>>> {
        Err(refused("a sync endpoint cannot be read by key"))
    }
}
