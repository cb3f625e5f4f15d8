//! OData v2, v3 and v4 as a source and a target.

mod by_key;
mod documents;
mod edm;
mod envelope;
mod flavor;
mod metadata;
mod outline;
mod pages;
mod query;
mod source;
mod split_stamp;
mod target;
mod walk;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use erpsync_core::connector::{Fault, RemoteError};
use erpsync_core::{Digest, config};
use jiff::Timestamp;
use reqwest::header::{ACCEPT, HeaderValue};
use serde_json::Value;
use url::Url;

pub(crate) use documents::KnownMetadata;
pub(crate) use edm::{Dialect, EdmType};
pub(crate) use envelope::{ROWS, link_in, on_own_origin, refuse_partial_rows};
pub(crate) use flavor::{BatchForm, Elsewhere, Flavor, Habits, Plain};
pub use outline::{EntitySet, Outline, SetField, TimeKind};
pub(crate) use source::{ODataSource, selected};
pub(crate) use target::ODataTarget;

use self::metadata::Metadata;
use self::query::Shape;
use crate::http::{Call, Client, Reply, urls};
use crate::json::{self, Listing};
use crate::lock;
use crate::paging::{Coverage, End, IdleGuard, LoopGuard, Tally};

/// One partition's service, and what it has said about itself.
pub(crate) struct Service {
    pub(crate) client: Arc<Client>,
    flavor: Arc<dyn Flavor>,
    metadata: KnownMetadata,
    entities: Mutex<HashMap<Digest, Arc<Learned>>>,
}

/// What requests have shown of an entity, kept for the next time that it is opened.
#[derive(Default)]
struct Learned {
    shape: OnceLock<Shape>,
    refuses_or: AtomicBool,
}

impl Service {
    pub(crate) fn new(client: Arc<Client>, flavor: Arc<dyn Flavor>, metadata: KnownMetadata) -> Self {
        Self { client, flavor, metadata, entities: Mutex::default() }
    }

    /// The address of an entity of the partition. Options without a value are left out.
    pub(crate) fn url(&self, entity: &str, options: &[(&str, &str)]) -> Url {
        let mut url = urls::below(&self.client.base, &urls::encode_path(&self.flavor.path(entity)));
        for (option, value) in options.iter().filter(|(_, value)| !value.is_empty()) {
            urls::set_param(&mut url, option, value);
        }
        url
    }

    /// The `$filter` for the rows of an entity that meet all `conditions`.
    fn filter(&self, entity: &str, mut conditions: Vec<String>) -> String {
        conditions.extend(self.flavor.demanded_condition(entity, &conditions));
        conditions.join(" and ")
    }

    pub(crate) fn listing(&self, reply: Reply) -> Result<(Listing, Option<Url>), RemoteError> {
        let listing = self.flavor.judge(envelope::listing(reply))?;
        let next = envelope::next_link(&self.client, &listing)?;
        Ok((listing, next))
    }

    /// Every row of a short list, and the service's time.
    pub(crate) async fn list(&self, first: Url) -> Result<(Vec<Value>, Timestamp), RemoteError> {
        let mut tally = Tally::default();
        loop {
            let (rows, last) = self.follow_links(first.clone(), &mut tally).await?;
            if tally.close(End::Exhausted).map_err(|cut| cut.error(&last, "no next link leads to the rest"))?
                != Coverage::Short
            {
                return Ok((rows, last.reply.time()));
            }
        }
    }

    /// Gives the last reply too.
    async fn follow_links(&self, mut url: Url, tally: &mut Tally) -> Result<(Vec<Value>, Listing), RemoteError> {
        let (mut rows, mut links, mut idle) = (Vec::new(), LoopGuard::default(), IdleGuard::default());
        loop {
            let listing = envelope::listing(self.client.send(Call::get(url)).await?)?;
            tally.hear(envelope::signs(&listing));
            tally.count(&listing, &[]);
            rows.extend(listing.rows.iter().map(|row| json::fields(row)));
            let Some(next) = envelope::next_link(&self.client, &listing)? else { return Ok((rows, listing)) };
            idle.visit(&listing)?;
            links.visit_link(&listing, &next)?;
            url = next;
        }
    }

    /// Whether an entity shows any row. It fails as a look-up would.
    pub(crate) async fn shows_a_row(&self, entity: &str) -> Result<bool, RemoteError> {
        let key = self.flavor.key(entity).filter(|_| self.flavor.is_key_name_certain(entity));
        let key = key.map(|(key, _)| key.join(",")).unwrap_or_default();
        let url = self.url(entity, &[("$select", &key), ("$filter", &self.filter(entity, Vec::new())), ("$top", "1")]);
        Ok(!self.listing(self.client.send(Call::get(url)).await?)?.0.rows.is_empty())
    }

    /// A field's type and whether it may be null, if the system's standard or `metadata` tells.
    fn declared(&self, metadata: Option<&Metadata>, entity: &str, field: &str) -> Option<(EdmType, bool)> {
        let in_key = || self.flavor.key(entity).filter(|(key, _)| key.contains(&field)).map(|(_, it)| (it, false));
        let as_text = || self.flavor.is_text(entity, field).then_some((EdmType::Text, true));
        let (edm_type, nullable) = metadata.and_then(|it| it.field(entity, field)).or_else(in_key).or_else(as_text)?;
        Some((self.flavor.literal_type(edm_type), nullable))
    }

    fn learned(&self, source: &config::Source) -> Arc<Learned> {
        lock(&self.entities)
            .entry(Digest::of_json(&(&source.entity, &source.key, &source.changed)))
            .or_default()
            .clone()
    }

    /// Services differ in whether they serve their root, their `$metadata` or both.
    pub(crate) async fn probe(&self) -> Result<(), RemoteError> {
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

    async fn ask_for_metadata(&self) -> Result<Reply, RemoteError> {
        let mut call = Call::get(urls::below(&self.client.base, "$metadata"));
        call.headers.insert(ACCEPT, HeaderValue::from_static("application/xml"));
        self.client.send(call).await
    }
}
