//! OData v2, v3 and v4 as a source and a target.
//!
//! A system builds a [`Service`] for each partition, from a client and a [`Dialect`], and opens sources and targets on
//! it.

mod by_key;
mod dialect;
mod edm;
mod envelope;
mod keyset;
mod metadata;
mod metadata_cache;
mod outline;
mod pages;
mod query;
mod source;
mod split_timestamp;
mod target;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use erpsync_core::config::{self, Config, Writes};
use jiff::Timestamp;
use serde_json::Value;
use url::Url;

pub use dialect::{AlternateEntity, BatchForm, Capabilities, Dialect, Plain};
pub use edm::{EdmType, Version};
pub(crate) use envelope::{ROWS, link_in, on_own_origin, refuse_partial_rows, tag_in};
pub use metadata_cache::MetadataCache;
pub use outline::{EntitySet, Outline, SetField, TimeKind};
pub use source::{ODataSource, selected};

use self::metadata::Metadata;
use self::query::LiteralTypes;
use self::target::{ODataReader, ODataTarget};
use crate::paging::{Completeness, Coverage, End, IdleGuard, LoopGuard};
use crate::{
    Call, Client, Context, Digest, Fault, Listing, Opening, RemoteError, Reply, Result, Source, Target, TargetReader,
    json, lock, rest, urls,
};

/// One partition's OData service, with its cached metadata.
pub struct Service {
    pub client: Arc<Client>,
    dialect: Arc<dyn Dialect>,
    capabilities: Capabilities,
    metadata: MetadataCache,
    entities: Mutex<HashMap<Digest, Arc<EntityCache>>>,
}

/// What requests have shown of an entity, kept for the next time that it is opened.
#[derive(Default)]
struct EntityCache {
    literal_types: OnceLock<LiteralTypes>,
    refuses_or: AtomicBool,
}

impl Service {
    pub fn new(client: Client, dialect: Arc<dyn Dialect>, metadata: MetadataCache) -> Self {
        let capabilities = dialect.capabilities();
        Self { client: Arc::new(client), dialect, capabilities, metadata, entities: Mutex::default() }
    }

    pub fn source(self: Arc<Self>, opening: Opening) -> Result<Arc<dyn Source>> {
        self.client.hide_credentials_of(opening.route);
        let zone = opening.context.connection.zone();
        Ok(Arc::new(ODataSource::new(self, &opening.route.source, opening.partition, zone)?))
    }

    /// Writes the route's `entity`, or else sends the requests that the route writes out.
    pub fn target(self: Arc<Self>, opening: Opening) -> Result<Arc<dyn Target>> {
        let Writes::Entity { entity, matches, .. } = &opening.target()?.writes else {
            return rest::target(self.client.clone(), opening);
        };
        self.client.hide_credentials_of(opening.route);
        Ok(Arc::new(ODataTarget::new(self, opening, entity, matches)?))
    }

    /// Reads back what [`Self::target`] writes.
    pub async fn reader(self: Arc<Self>, opening: Opening<'_>) -> Result<Arc<dyn TargetReader>> {
        let Writes::Entity { entity, matches, .. } = &opening.target()?.writes else {
            return rest::reader(self.client.clone(), opening);
        };
        self.client.hide_credentials_of(opening.route);
        Ok(Arc::new(ODataReader::open(ODataTarget::new(self, opening, entity, matches)?, opening).await?))
    }

    /// Reads one row of each entity that a route reads or writes, to see that the user may.
    pub async fn check_routes(self: &Arc<Self>, context: &Context, config: &Config, partition: &str) -> Result<()> {
        for (name, route) in &config.routes {
            let check = async {
                if let Some(source) = context.source_of(route) {
                    ODataSource::new(self.clone(), source, partition, context.connection.zone())?.shows_a_row().await?;
                }
                if let Some(entity) = context.entity_written_by(route) {
                    self.shows_a_row(entity).await?;
                }
                Ok(())
            };
            check.await.map_err(|error: RemoteError| error.in_route(name))?;
        }
        Ok(())
    }

    /// The address of an entity of the partition. Options without a value are left out.
    pub fn url(&self, entity: &str, options: &[(&str, &str)]) -> Url {
        let mut url = urls::below(&self.client.base, &urls::encode_path(&self.dialect.path(entity)));
        for (option, value) in options.iter().filter(|(_, value)| !value.is_empty()) {
            urls::set_param(&mut url, option, value);
        }
        url
    }

    /// The `$filter` for the rows of an entity that meet all `conditions`.
    fn filter(&self, entity: &str, mut conditions: Vec<String>) -> String {
        conditions.extend(self.dialect.demanded_condition(entity, &conditions));
        conditions.join(" and ")
    }

    pub fn listing(&self, reply: Reply) -> Result<(Listing, Option<Url>)> {
        let listing = self.dialect.check_page(envelope::listing(reply))?;
        let next = envelope::next_link(&self.client, &listing)?;
        Ok((listing, next))
    }

    /// Every row of a short list, and the service's time.
    pub async fn list(&self, first: Url) -> Result<(Vec<Value>, Timestamp)> {
        let mut completeness = Completeness::default();
        loop {
            let (rows, last) = self.follow_links(first.clone(), &mut completeness).await?;
            let coverage = completeness.finish(End::Exhausted);
            if coverage.map_err(|truncated| truncated.error(&last, "no next link leads to the rest"))?
                != Coverage::Short
            {
                return Ok((rows, last.reply.time()));
            }
        }
    }

    /// Returns the last reply too.
    async fn follow_links(&self, mut url: Url, completeness: &mut Completeness) -> Result<(Vec<Value>, Listing)> {
        let (mut rows, mut links, mut idle) = (Vec::new(), LoopGuard::default(), IdleGuard::default());
        loop {
            let listing = envelope::listing(self.client.send(Call::get(url)).await?)?;
            completeness.record_hints(envelope::hints(&listing));
            completeness.record_rows(&listing, &[]);
            rows.extend(listing.rows.iter().map(|row| json::fields(row)));
            let Some(next) = envelope::next_link(&self.client, &listing)? else { return Ok((rows, listing)) };
            idle.visit(&listing)?;
            links.visit_link(&listing, &next)?;
            url = next;
        }
    }

    /// Whether an entity shows any row. It fails as a look-up would.
    pub async fn shows_a_row(&self, entity: &str) -> Result<bool> {
        let key = self.dialect.key(entity).filter(|_| self.dialect.is_key_name_certain(entity));
        let key = key.map(|(key, _)| key.join(",")).unwrap_or_default();
        let url = self.url(entity, &[("$select", &key), ("$filter", &self.filter(entity, Vec::new())), ("$top", "1")]);
        Ok(!self.listing(self.client.send(Call::get(url)).await?)?.0.rows.is_empty())
    }

    /// A field's type and whether it may be null, if the system's standard or `metadata` tells.
    fn declared(&self, metadata: Option<&Metadata>, entity: &str, field: &str) -> Option<(EdmType, bool)> {
        let in_key = || self.dialect.key(entity).filter(|(key, _)| key.contains(&field)).map(|(_, it)| (it, false));
        let as_text = || self.dialect.is_text(entity, field).then_some((EdmType::Text, true));
        let (edm_type, nullable) = metadata.and_then(|it| it.field(entity, field)).or_else(in_key).or_else(as_text)?;
        Some((self.dialect.literal_type(edm_type), nullable))
    }

    fn cache(&self, source: &config::Source) -> Arc<EntityCache> {
        let id = Digest::of_json(&(&source.entity, &source.key, &source.changed));
        lock(&self.entities).entry(id).or_default().clone()
    }

    /// Services differ in whether they serve their root, their `$metadata` or both.
    pub async fn probe(&self) -> Result<()> {
        let is_service = |reply: &Reply| reply.status.is_success() && !reply.is_html();
        let mut reply = self.client.send(Call::get(urls::below(&self.client.base, "/"))).await?;
        if !is_service(&reply) && reply.status != 401 {
            reply = self.ask_for_metadata().await?;
        }
        match reply.success()? {
            reply if is_service(&reply) => Ok(()),
            reply => Err(reply.error_with_body(Fault::Malformed, "this is no OData service")),
        }
    }

    async fn ask_for_metadata(&self) -> Result<Reply> {
        self.client.send(Call::get(urls::below(&self.client.base, "$metadata")).with("accept", "application/xml")).await
    }
}
