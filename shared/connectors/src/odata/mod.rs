//! OData v2, v3 and v4 as a source and a target.

mod by_key;
mod edm;
mod envelope;
mod metadata;
mod pages;
mod query;
mod source;
mod target;
mod walk;

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use erpsync_core::connector::{Fault, RemoteError};
use erpsync_core::{Digest, config};
use reqwest::header::{ACCEPT, HeaderValue};
use tokio::sync::OnceCell;

pub(crate) use envelope::{ROWS, link_in, refuse_partial_rows};
pub(crate) use source::ODataSource;
pub(crate) use target::ODataTarget;

use self::metadata::Metadata;
use self::query::Shape;
use crate::http::{Call, Client, Reply, urls};
use crate::lock;

/// One partition's service, and what it has said about itself.
pub(crate) struct Service {
    client: Arc<Client>,
    metadata: OnceCell<Option<Metadata>>,
    entities: Mutex<HashMap<Digest, Arc<Learned>>>,
}

/// What requests have shown of an entity, kept for the next time that it is opened.
#[derive(Default)]
struct Learned {
    shape: OnceLock<Shape>,
    refuses_or: AtomicBool,
}

impl Service {
    pub(crate) fn new(client: Arc<Client>) -> Self {
        Self { client, metadata: OnceCell::new(), entities: Mutex::default() }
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

    /// `None` if the service has none to use. An outage is an error, and is not remembered.
    async fn metadata(&self) -> Result<Option<&Metadata>, RemoteError> {
        let fetch = || async {
            let reply = self.ask_for_metadata().await?;
            match reply.status.as_u16() {
                200..300 => Ok(str::from_utf8(&reply.body).ok().and_then(Metadata::parse)),
                401 | 408 | 429 | 500 | 502.. => Err(reply.failure()),
                _ => Ok(None),
            }
        };
        Ok(self.metadata.get_or_try_init(fetch).await?.as_ref())
    }

    async fn ask_for_metadata(&self) -> Result<Reply, RemoteError> {
        let mut call = Call::get(urls::below(&self.client.base, "$metadata"));
        call.headers.insert(ACCEPT, HeaderValue::from_static("application/xml"));
        self.client.send(call).await
    }
}
