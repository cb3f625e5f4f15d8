//! An entity set as a source.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use bytes::Bytes;
use erpsync_config::{Scope, Template};
use erpsync_core::config::{self, RowValue, SplitTimestamp};
use erpsync_core::fields::{FieldType, FieldTypes};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;
use url::Url;

use super::edm::{EdmType, Version};
use super::metadata::Metadata;
use super::query::{LiteralTypes, any_of};
use super::{EntityCache, Service, by_key, envelope, pages, split_timestamp};
use crate::{
    Call, Client, Fault, Key, Listing, Page, Position, RemoteError, Reply, Result, Source, header, json, refused, urls,
};

const DEFAULT_PAGE_SIZE: u32 = 5_000;
const KEYS_PER_READ: usize = 40;

pub struct ODataSource {
    pub(super) service: Arc<Service>,
    entity: String,
    pub(super) key: Vec<String>,
    timestamp: Option<String>,
    split_stamp: Option<SplitTimestamp>,
    select: Vec<String>,
    expand: Vec<String>,
    scope: Option<String>,
    pub(super) page_size: u32,
    zone: TimeZone,
    pub(super) cache: Arc<EntityCache>,
}

impl ODataSource {
    pub fn new(service: Arc<Service>, source: &config::Source, partition: &str, zone: TimeZone) -> Result<Self> {
        let partition = Value::from(partition);
        let fill = |filter: &String| Template::parse(filter)?.text(&Scope::new().with("partition", &partition));
        let scope = source.filter.as_ref().map(fill).transpose();
        let usual_page_size = service.capabilities.preferred_page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        Ok(Self {
            cache: service.cache(source),
            split_stamp: source.split_stamp.clone(),
            service,
            entity: source.entity.clone().ok_or_else(|| refused("an `odata` source needs `entity`"))?,
            key: source.key.clone(),
            timestamp: if let Some(RowValue::Field(field)) = &source.changed { Some(field.clone()) } else { None },
            select: selected(source)?,
            expand: source.expand.clone(),
            scope: scope.map_err(|error| refused(format!("`filter`: {error}")))?,
            page_size: source.page_size.unwrap_or(usual_page_size).max(1),
            zone,
        })
    }

    /// Selects just these fields, or all if there are none.
    pub(super) fn selecting(self, select: Vec<String>) -> Self {
        Self { select, ..self }
    }

    pub(super) fn client(&self) -> &Client {
        &self.service.client
    }

    /// Whether the route's scope shows any row. It fails as a read would.
    pub async fn shows_a_row(&self) -> Result<bool> {
        Ok(!self.first_row().await?.rows.is_empty())
    }

    /// Those of `keys` that fit the key's type, since some systems refuse a filter with any other and count that
    /// against a quota. A key that is left out counts as absent, so a real row must first confirm the type.
    pub(super) async fn possible<'a>(&self, keys: &'a [Key]) -> Result<Vec<&'a Key>> {
        let types: Vec<_> = self.key.iter().map(|field| self.service.declared(None, &self.entity, field)).collect();
        let fits = |key: &Key| {
            let mut parts = types.iter().zip(key.parts(types.len()));
            parts.all(|(declared, part)| declared.as_ref().is_none_or(|(edm_type, _)| edm_type.admits(&part)))
        };
        let mut is_standard = true;
        if !keys.iter().all(fits) {
            let sample = self.first_row().await?;
            for row in &sample.rows {
                is_standard &= fits(&json::key_of(&sample.reply, &self.key, row)?.0);
            }
        }
        Ok(keys.iter().filter(|key| !is_standard || fits(key)).collect())
    }

    async fn first_row(&self) -> Result<Listing> {
        let mut url = self.url(&[]).await?;
        urls::set_param(&mut url, "$top", "1");
        envelope::listing(self.get(url).await?)
    }

    async fn version(&self) -> Result<Option<Version>> {
        match self.service.capabilities.version {
            None => Ok(self.service.metadata().await?.map(|metadata| metadata.version)),
            known => Ok(known),
        }
    }

    /// The request for the rows in the route's scope that meet all `conditions`.
    pub(super) async fn url(&self, conditions: &[String]) -> Result<Url> {
        let mut select = self.select.clone();
        let version = self.version().await?;
        // Before v4, what is expanded must be selected too. In v4 it may be.
        if !select.is_empty() && select != ["*"] && version != Some(Version::V4) {
            for expanded in self.expand.iter().map(|expand| top_level(expand)) {
                if select.iter().all(|field| field.split('/').next() != Some(expanded)) {
                    select.push(expanded.to_owned());
                }
            }
        }
        let scope = self.scope.iter().filter(|scope| !scope.trim().is_empty()).map(|scope| format!("({scope})"));
        let filter = self.service.filter(&self.entity, scope.chain(conditions.iter().cloned()).collect());
        let options = [("$select", &*select.join(",")), ("$expand", &self.expand.join(",")), ("$filter", &filter)];
        Ok(self.service.url(&self.entity, &options))
    }

    pub(super) async fn get(&self, url: Url) -> Result<Reply> {
        let mut call = Call::get(url);
        if self.service.capabilities.preferred_page_size.is_some() {
            call.headers.extend([header("prefer", &format!("odata.maxpagesize={}", self.page_size)).map_err(refused)?]);
        }
        self.client().send(call).await
    }

    pub(super) fn listing(&self, reply: Reply) -> Result<(Listing, Option<Url>)> {
        let (listing, next) = self.service.listing(reply)?;
        if !self.expand.is_empty() {
            envelope::refuse_partial_rows(&listing)?;
        }
        Ok((listing, next))
    }

    /// Takes the types from the dialect, else from the metadata, else from a sample row of `fetched` or of a new
    /// request.
    pub(super) async fn literal_types(&self, fetched: Option<&Listing>) -> Result<LiteralTypes> {
        if let Some(known) = self.cache.literal_types.get() {
            return Ok(known.clone());
        }
        let is_standard = self.service.dialect.is_key_type_certain(&self.entity)
            && self.key.iter().all(|field| self.service.declared(None, &self.entity, field).is_some());
        let metadata = if is_standard { None } else { self.service.metadata().await? };
        let declared = |field: &String| self.service.declared(metadata, &self.entity, field);
        let version = self.version().await?;
        let timestamp = self.timestamp.as_ref().and_then(declared);
        let key = self.key.iter().map(|field| Some((field.clone(), declared(field)?.0))).collect();
        if let (Some(version), Some(key)) = (version, key) {
            return Ok(self.cache.literal_types.get_or_init(|| LiteralTypes { version, key, timestamp }).clone());
        }
        let asked;
        let sample = match fetched {
            Some(listing) => listing,
            None => {
                asked = self.first_row().await?;
                &asked
            }
        };
        let version = version.unwrap_or_else(|| envelope::version(sample));
        let row = sample.rows.first().map(|row| json::key_of(&sample.reply, &self.key, row)).transpose()?;
        let guess = |field: &String| row.as_ref().map_or(EdmType::Text, |(_, row)| self.guess(&row[field], version));
        let key = self.key.iter().map(|field| (field.clone(), guess(field))).collect();
        let literal_types = LiteralTypes { version, key, timestamp };
        Ok(if row.is_some() { self.cache.literal_types.get_or_init(|| literal_types).clone() } else { literal_types })
    }

    fn declared_types(&self, metadata: &Metadata) -> FieldTypes {
        let mut fields = metadata.field_types(&self.entity);
        if fields.is_empty() {
            return FieldTypes::new();
        }
        let is_selected = |name: &str| self.select.iter().any(|field| field == "*" || top_level(field) == name);
        fields.retain(|(name, _)| self.select.is_empty() || is_selected(name));
        for expanded in self.expand.iter().map(|expand| top_level(expand)) {
            if !expanded.contains(['*', ',']) && fields.iter().all(|(name, _)| *name != expanded) {
                fields.push((expanded, FieldType::Json));
            }
        }
        fields.into_iter().map(|(name, kind)| (name.to_owned(), self.service.dialect.value_type(kind))).collect()
    }

    fn guess(&self, value: &Value, version: Version) -> EdmType {
        self.service.dialect.literal_type(EdmType::of_value(value, version))
    }

    /// The conditions that ask for changes, best first: a row without a timestamp may have changed too.
    pub(super) async fn changed_since(&self, since: &Position) -> Result<Vec<String>> {
        if let (Some(timestamp), Position::Time { at, .. }) = (&self.split_stamp, since) {
            return Ok(split_timestamp::conditions(timestamp, self.zone.to_datetime(*at)));
        }
        let (Some(field), Position::Time { .. } | Position::Counter(_)) = (&self.timestamp, since) else {
            let message = "the position is not a value of the source's `changed` field";
            return Err(RemoteError::new(Fault::PositionLost, message));
        };
        let LiteralTypes { version, timestamp, .. } = self.literal_types(None).await?;
        let (edm_type, nullable) = timestamp.unwrap_or_else(|| (self.guess(&since.since(&self.zone), version), true));
        let nullable = nullable && !self.service.capabilities.has_no_null_timestamps;
        let mut since = since.clone();
        if let (Position::Time { at, .. }, true) = (&mut since, self.service.capabilities.has_blank_timestamps) {
            *at = Timestamp::UNIX_EPOCH.max(*at);
        }
        let changed = format!("{field} ge {}", edm_type.since_literal(&since, &self.zone, version));
        let or_null = nullable.then(|| any_of(vec![changed.clone(), format!("{field} eq null")]));
        Ok(or_null.into_iter().chain([changed]).collect())
    }
}

#[async_trait]
impl Source for ODataSource {
    fn reads_changes(&self) -> bool {
        self.timestamp.is_some() || self.split_stamp.is_some()
    }

    async fn field_types(&self, since: Timestamp) -> Result<FieldTypes> {
        Ok(self.service.with_metadata_since(since, |metadata| self.declared_types(metadata)).await?.unwrap_or_default())
    }

    fn keys_per_read(&self) -> usize {
        let is_known_to_refuse = self.key.len() > 1 && self.service.capabilities.refuses_or_across_fields;
        if is_known_to_refuse || self.cache.refuses_or.load(Ordering::Relaxed) { 1 } else { KEYS_PER_READ }
    }

    async fn read_page(&self, since: Option<&Position>, cursor: Option<&Value>) -> Result<Page> {
        pages::read(self, since, cursor).await
    }

    async fn read_keys(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>> {
        by_key::read(self, keys).await
    }
}

/// The field of the row that an item of `$select` or `$expand` is in.
fn top_level(path: &str) -> &str {
    path.split(['/', '(']).next().unwrap_or(path)
}

/// The route's `fields`, and those that its key, timestamp and label need. Empty means all.
pub fn selected(source: &config::Source) -> Result<Vec<String>> {
    let mut select = source.fields.clone();
    let mut needed = source.key.clone();
    for value in source.changed.iter().chain(&source.label) {
        match value {
            RowValue::Field(field) => needed.push(field.clone()),
            RowValue::Expression(text) => {
                let fields = Template::parse(text).map_err(refused)?.row_fields();
                needed.extend(fields.into_iter().map(|field| field.name).collect::<BTreeSet<_>>());
            }
        }
    }
    for field in needed {
        if !select.is_empty() && !select.contains(&field) {
            select.push(field);
        }
    }
    Ok(select)
}
