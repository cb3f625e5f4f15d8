//! An entity as a source. Each request asks for the rows after the last one seen, so no edit shifts a page.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use erpsync_config::{Scope, Template};
use erpsync_core::config::{self, RowValue};
use erpsync_core::source_time::TimeFormat;
use erpsync_http::odata::selected;
use erpsync_http::paging::{self, LoopGuard};
use erpsync_http::{Fault, Key, Listing, Page, Position, RemoteError, Result, Source, json, refused};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::filter::parse_filter;
use super::search::{Found, PAGE_SIZE, Search};
use super::{Entity, Shop, folded, whole};

const KEYS_PER_READ: usize = 50;

pub(crate) struct MagentoSource {
    shop: Arc<Shop>,
    entity: Entity,
    /// The route's `filter` and `fields`.
    scope: Search,
    key: Vec<String>,
    timestamp: Option<String>,
    page_size: u64,
}

#[derive(Serialize, Deserialize)]
struct Window {
    /// The last id seen or, for stock, the last SKU.
    last: Value,
    /// Above 1 only while one SKU's sources fill whole pages.
    page: u64,
    guard: LoopGuard,
}

impl MagentoSource {
    pub(crate) fn new(shop: Arc<Shop>, source: &config::Source, partition: &str) -> Result<Self> {
        let entity = Entity::named(source.entity.as_deref().unwrap_or_default())?;
        let mut fields = selected(source)?;
        let ordering = entity.order()[0].to_owned();
        if !fields.is_empty() && !fields.contains(&ordering) {
            fields.push(ordering);
        }
        let partition = Value::from(partition);
        let filter = Template::parse(source.filter.as_deref().unwrap_or_default())
            .and_then(|filter| filter.text(&Scope::new().with("partition", &partition)))
            .map_err(|error| error.to_string())
            .and_then(|filter| parse_filter(&filter))
            .map_err(|cause| refused(format!("`filter`: {cause}")))?;
        Ok(Self {
            shop,
            entity,
            scope: filter.into_iter().fold(Search::of(entity).showing(&fields.join(",")), Search::and_any),
            key: source.key.clone(),
            timestamp: if let Some(RowValue::Field(field)) = &source.changed { Some(field.clone()) } else { None },
            page_size: source.page_size.map_or(PAGE_SIZE, u64::from),
        })
    }

    pub(super) fn in_store(self, store: &str) -> Self {
        Self { scope: self.scope.in_store(store), ..self }
    }

    /// Fails as a read would.
    pub(super) async fn check(&self) -> Result<()> {
        self.scope.page(&self.shop, 1, 1).await.map(drop)
    }

    fn changed_since(&self, since: &Position) -> Result<Search> {
        let (field, from) = match (&self.timestamp, since) {
            (Some(field), Position::Time { at, .. }) => {
                (field, Position::Time { at: *at, form: TimeFormat::LocalWithSpace })
            }
            (Some(field), Position::Counter(_)) => (field, since.clone()),
            _ => return Err(RemoteError::new(Fault::PositionLost, "the position is not a value of `changed`")),
        };
        Ok(self.scope.clone().and(field, "gteq", &from.since(&TimeZone::UTC)))
    }

    fn after_ids(&self, window: Option<&Window>, found: &Found) -> Result<Option<Window>> {
        let Listing { reply, rows, .. } = &found.listing;
        let (field, mut last) = (self.entity.order()[0], window.and_then(|window| whole(&window.last)));
        for row in rows {
            let id = whole(&json::key_of(reply, &[field.to_owned()], row)?.1[field]);
            if id <= last {
                return Err(reply.malformed(format!("the rows do not ascend by `{field}`, as they were asked to")));
            }
            last = id;
        }
        let count = rows.len() as u64;
        let has_more = count >= self.page_size || count < found.total;
        Ok(has_more.then(|| Window { last: last.into(), page: 1, guard: LoopGuard::default() }))
    }
}

/// Stock has no id, so the next window starts at the last SKU again, whose sources may go on.
fn after_skus(window: Option<&Window>, found: &Found, page_size: u64) -> Option<Window> {
    let (rows, page) = (&found.listing.rows, window.map_or(1, |window| window.page));
    let last = json::fields(rows.last()?)["sku"].clone();
    let is_same_sku = window.is_some_and(|window| folded(&window.last) == folded(&last));
    let has_more = (page - 1) * page_size + (rows.len() as u64) < found.total;
    let guard = window.map(|window| window.guard.clone()).unwrap_or_default();
    has_more.then_some(Window { last, page: if is_same_sku { page + 1 } else { 1 }, guard })
}

#[async_trait]
impl Source for MagentoSource {
    fn reads_changes(&self) -> bool {
        self.timestamp.is_some()
    }

    fn keys_per_read(&self) -> usize {
        KEYS_PER_READ
    }

    async fn read_page(&self, since: Option<&Position>, cursor: Option<&Value>) -> Result<Page> {
        let (window, is_stock) = (paging::decode::<Window>(cursor)?, self.entity == Entity::Stock);
        let mut search = since.map_or_else(|| Ok(self.scope.clone()), |since| self.changed_since(since))?;
        if let Some(Window { last, .. }) = &window {
            search = search.and(self.entity.order()[0], if is_stock { "gteq" } else { "gt" }, last);
        }
        let page = window.as_ref().map_or(1, |window| window.page);
        let found = search.page(&self.shop, self.page_size, page).await?;
        let mut next = if is_stock {
            after_skus(window.as_ref(), &found, self.page_size)
        } else {
            self.after_ids(window.as_ref(), &found)?
        };
        if let Some(Window { last, page, guard }) = next.as_mut().filter(|_| is_stock)
            && guard.visit(paging::fingerprint(format!("{page} {last}"))) > 0
        {
            return Err(found.listing.reply.malformed("the paging does not end: the shop repeats the same rows"));
        }
        Ok(paging::page(found.listing, next, page > 1))
    }

    async fn read_keys(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>> {
        let firsts: Vec<_> = keys.iter().map(|key| key.parts(self.key.len()).swap_remove(0)).collect();
        let rows = self.scope.among(&self.shop, &self.key[0], &firsts).await?;
        let keyed = |row: Bytes| match Key::of_row(&self.key, &json::fields(&row)) {
            Ok(key) => Ok((key.as_str().to_lowercase(), row)),
            Err(error) => Err(RemoteError::new(Fault::Malformed, format!("a row has no usable key: {error}"))),
        };
        let rows = rows.into_iter().map(keyed).collect::<Result<Vec<_>, _>>()?;
        let row_of = |key: &Key| {
            let wanted = key.as_str().to_lowercase();
            let mut matching = rows.iter().filter(|(key, _)| *key == wanted).map(|(_, row)| row);
            let first = matching.next();
            if matching.any(|other| Some(other) != first) {
                return Err(RemoteError::new(Fault::Malformed, format!("several rows have the key `{key}`")));
            }
            Ok(first.cloned())
        };
        keys.iter().map(row_of).collect()
    }
}
