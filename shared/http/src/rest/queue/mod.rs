//! A queue or outbox behind two configured requests, on a `rest` or an `odata` connection.

mod head;
mod items;
mod named;

use std::sync::Arc;

use erpsync_config::Scope;
use erpsync_core::config::{self, Feed};
use erpsync_core::store::ItemKey;
use reqwest::Method;
use reqwest::header::{CACHE_CONTROL, CONTENT_LENGTH, HeaderValue};
use serde_json::Value;

use self::head::HeadQueue;
use self::items::{Fetched, ItemLayout};
use self::named::NamedQueue;
use super::request::Request;
use crate::{Call, Client, Opening, Queue, QueueItem, Reply, Result, body_errors, json, refused};

struct Requests {
    client: Arc<Client>,
    next: Request,
    ack: Request,
    layout: ItemLayout,
    partition: Value,
}

/// The queue behind the route's `next` and `ack`. With `is_odata`, replies may have OData's envelope.
pub fn queue(client: Arc<Client>, opening: Opening, is_odata: bool) -> Result<Arc<dyn Queue>> {
    let Opening { context, route_name: route, partition, .. } = opening;
    client.hide_credentials_of(opening.route);
    let source = &opening.route.source;
    let Feed::Queue { next, ack } = &source.feed else {
        return Err(refused(format!("route `{route}` has no `next` and `ack` to drain a queue with")));
    };
    let (next, ack) = (Request::parse(next)?, Request::parse(ack)?);
    let layout = ItemLayout::new(source, is_odata, &ack);
    let requests = Requests { client, next, ack, layout, partition: partition.into() };
    if requests.ack.names_item() {
        return Ok(Arc::new(NamedQueue::new(requests)));
    }
    let record = ItemKey::new(format!("acks#{route}"), partition);
    Ok(Arc::new(HeadQueue::new(requests, context.db.clone(), record, context.connection.settle)))
}

/// Whether a GET of the connection's own address would take an item.
pub(crate) fn is_at_root(source: &config::Source) -> bool {
    matches!(&source.feed, Feed::Queue { next, .. } if matches!(next.path.split('?').next(), Some("" | "/")))
}

impl Requests {
    fn scope(&self) -> Scope<'_> {
        Scope::new().with("partition", &self.partition)
    }

    async fn fetch(&self) -> Result<Fetched> {
        let mut call = self.call(&self.next, &self.scope())?;
        // A cached answer would be acknowledged in the place of a later item.
        call.headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
        let reply = self.client.send(call).await?.success()?;
        if reply.status == 204 || reply.body.trim_ascii().is_empty() {
            return Ok(Fetched::Items(Vec::new()));
        }
        let passed_ok = self.next.check_ok(&reply, &self.scope())?;
        self.layout.read(reply, passed_ok)
    }

    fn call(&self, request: &Request, scope: &Scope) -> Result<Call> {
        let mut call = request.call(&self.client, scope, None)?;
        // Some servers answer 411 otherwise.
        if call.body.is_none() && [Method::POST, Method::PUT, Method::PATCH].contains(&call.method) {
            call.headers.insert(CONTENT_LENGTH, HeaderValue::from(0));
        }
        Ok(call)
    }

    /// Judges the answer to the `ack` of `items`, which it may repeat.
    fn require_removal(&self, reply: Reply, scope: &Scope, items: &[QueueItem]) -> Result<()> {
        if reply.is_gone() {
            return Ok(());
        }
        let reply = reply.success()?;
        if self.ack.check_ok(&reply, scope)? {
            return Ok(());
        }
        body_errors::check_write(&reply, &items.iter().map(|item| json::fields(&item.content)).collect())
    }
}
