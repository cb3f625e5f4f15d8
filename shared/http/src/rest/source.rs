//! A source that sends a route's `list` and `get` requests.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use erpsync_config::Scope;
use erpsync_core::config;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::list::{self, FindingStore};
use super::request::Request;
use crate::{Client, Fault, Key, Listing, Opening, Page, Position, Result, Source, body_errors, json, refused};

pub(crate) struct RestSource {
    pub(super) client: Arc<Client>,
    pub(super) definition: config::Source,
    pub(super) list: Request,
    get: Option<Request>,
    pub(super) partition: Value,
    pub(super) finding_store: FindingStore,
    zone: TimeZone,
}

/// A source that sends the route's `list` and `get` requests.
pub fn source(client: Arc<Client>, opening: Opening) -> Result<Arc<dyn Source>> {
    RestSource::open(client, opening, &opening.route.source)
}

impl RestSource {
    pub(super) fn open(client: Arc<Client>, opening: Opening, source: &config::Source) -> Result<Arc<dyn Source>> {
        client.hide_credentials_of(opening.route);
        let context = opening.context;
        Ok(Arc::new(Self {
            client,
            definition: source.clone(),
            list: Request::parse(source.list.as_ref().ok_or_else(|| refused("a `rest` source needs `list`"))?)?,
            get: source.get.as_ref().map(Request::parse).transpose()?,
            partition: opening.partition.into(),
            finding_store: FindingStore::new(context.db.clone(), &context.connection, source),
            zone: context.connection.zone(),
        }))
    }

    async fn read_key(&self, get: &Request, key: &Key) -> Result<Option<Bytes>> {
        let (text, since) = (Value::from(key.as_str()), Value::Null);
        let scope = Scope::new().with("key", &text).with("since", &since).with("partition", &self.partition);
        let reply = self.client.send(get.call(&self.client, &scope, None)?).await?;
        if reply.is_gone() || reply.status == 204 {
            return Ok(None);
        }
        let reply = reply.success()?;
        let passed_ok = get.check_ok(&reply, &scope)?;
        let (fields, path) = (&self.definition.key, &self.definition.rows);
        let document = json::document(&reply)?;
        let is_exact = |row: &Value| Key::of_row(fields, row).is_ok_and(|own| own == *key);
        // A source that ignores letter case gives a renamed row for its old key too.
        let folded = key.as_str().to_lowercase();
        let is_wanted = |row: &Value| Key::of_row(fields, row).is_ok_and(|own| own.as_str().to_lowercase() == folded);
        let wrapped = json::at(&document, path).filter(|inner| is_wanted(inner) || !is_wanted(&document));
        let (found, path) = wrapped.map_or((&document, &[][..]), |inner| (inner, path));
        // A row may have a field called `error`.
        let is_the_row = path.is_empty() && is_wanted(found);
        if !passed_ok && !is_the_row {
            let rows: Vec<_> = path.iter().map(String::as_str).collect();
            body_errors::check_read(&reply, &document, &[&rows])?;
        }
        let other_row =
            || reply.error_with_body(Fault::Malformed, format!("the reply is not the row with the key `{key}`"));
        match found {
            Value::Null => Ok(None),
            Value::Array(rows) if rows.is_empty() => Ok(None),
            Value::Array(rows) => {
                let has_exact = rows.iter().any(is_exact);
                let is_match = |row: &Value| if has_exact { is_exact(row) } else { is_wanted(row) };
                let mut matches = (0..rows.len()).filter(|&index| is_match(&rows[index]));
                let index = matches.next().ok_or_else(other_row)?;
                if matches.next().is_some() {
                    return Err(reply.malformed(format!("two rows have the key `{key}`")));
                }
                let path: Vec<_> = path.iter().map(String::as_str).collect();
                Ok(Some(Listing::of(reply, &[&path], true)?.rows.swap_remove(index)))
            }
            row if is_wanted(row) => json::slice_at(&reply.body, path).map(Some).ok_or_else(other_row),
            _ => Err(other_row()),
        }
    }
}

#[async_trait]
impl Source for RestSource {
    fn reads_changes(&self) -> bool {
        self.definition.changed.is_some() && self.list.reads("since").is_used()
    }

    fn keys_per_read(&self) -> usize {
        self.get.iter().len()
    }

    async fn read_page(&self, since: Option<&Position>, cursor: Option<&Value>) -> Result<Page> {
        let since = since.map_or(Value::Null, |position| position.since(&self.zone));
        list::read_page(self, &since, cursor).await
    }

    async fn read_keys(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>> {
        let get = self.get.as_ref().ok_or_else(|| refused("the source has no `get` to read a row by its key"))?;
        let mut rows = Vec::new();
        for key in keys {
            rows.push(self.read_key(get, key).await?);
        }
        Ok(rows)
    }
}
