//! Sends a write in one of three ways: by itself, in a list of stock rows, or through the shop's bulk queue.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use erpsync_http::batcher::Batcher;
use erpsync_http::{Call, Fault, Key, Reply, Result, json, lock, urls};
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::bulk::Bulk;
use crate::magento::{ALL, Shop};

pub(super) type Outcomes = Result<Vec<Result<Written>>>;
type Writes = Vec<(Key, Value)>;
type WriteBatcher = Batcher<(Key, Value), Written>;

pub(super) struct Write<'a> {
    method: Method,
    store: &'a str,
    /// A segment such as `:sku` stands for `id`.
    route: &'static str,
    id: Option<&'a Value>,
    body: Value,
}

#[derive(Clone)]
pub(super) struct Written {
    pub reply: Arc<Reply>,
    /// What the shop says of this record.
    pub response: Value,
}

impl<'a> Write<'a> {
    pub(super) fn new(method: Method, store: &'a str, route: &'static str, body: Value) -> Self {
        Self { method, store, route, id: None, body }
    }

    pub(super) fn on(self, id: &'a Value) -> Self {
        Self { id: Some(id), ..self }
    }

    fn path(&self, mut variable: impl FnMut(&str) -> String) -> String {
        let segments = self.route.split('/').map(|part| part.strip_prefix(':').map_or(part.into(), &mut variable));
        segments.collect::<Vec<_>>().join("/")
    }
}

pub(super) struct Writer {
    shop: Arc<Shop>,
    size: usize,
    queues_all: bool,
    pub bulk: Arc<Bulk>,
    /// The writes that can share a request.
    batchers: Mutex<HashMap<(Method, Url), Arc<WriteBatcher>>>,
}

impl Writer {
    pub(super) fn new(shop: Arc<Shop>, size: usize, bulk_deadline: Option<Duration>) -> Self {
        let bulk = Arc::new(Bulk::new(shop.clone(), bulk_deadline));
        Self { shop, size, queues_all: bulk_deadline.is_some(), bulk, batchers: Mutex::default() }
    }

    /// Whether a write to the record with this id goes through the shop's queue.
    pub(super) fn queues(&self, id: Option<&Value>) -> bool {
        self.queues_all || id.is_some_and(|id| !is_safe_in_path(&json::plain(id)))
    }

    pub(super) async fn send(&self, key: &Key, write: Write<'_>) -> Result<Written> {
        if self.queues(write.id) {
            return self.queue(key, write).await;
        }
        let url = self.shop.url(write.store, &write.path(|_| write.id.map(json::plain).unwrap_or_default()));
        let body = Some(&write.body).filter(|_| write.method != Method::DELETE);
        let (reply, response) = self.shop.document(Call::write(write.method.clone(), url, body)).await?;
        Ok(Written { reply: Arc::new(reply), response })
    }

    pub(super) async fn send_stock(&self, key: &Key, route: &'static str, row: Value) -> Result<Written> {
        if self.queues_all {
            let written = self.queue(key, Write::new(Method::POST, ALL, route, json!({"sourceItems": [row]}))).await?;
            return Ok(Written { response: row, ..written });
        }
        let (shop, url) = (self.shop.clone(), self.shop.url(ALL, route));
        let address = (Method::POST, url.clone());
        let work =
            move |writes: Writes| send_rows(shop.clone(), url.clone(), writes.into_iter().map(|it| it.1).collect());
        self.batcher(address, work).join(key, (key.clone(), row)).await
    }

    async fn queue(&self, key: &Key, write: Write<'_>) -> Result<Written> {
        let mut body = write.body.clone();
        let path = write.path(|name| {
            body[name] = write.id.cloned().unwrap_or_default();
            format!("by{}{}", name[..1].to_uppercase(), &name[1..])
        });
        let url =
            urls::below(&self.shop.client.base, &format!("rest/{}/async/bulk/V1/{path}", urls::encode(write.store)));
        let (bulk, method) = (self.bulk.clone(), write.method);
        let address = (method.clone(), url.clone());
        let work = move |writes| bulk.clone().run(method.clone(), url.clone(), writes);
        self.batcher(address, work).join(key, (key.clone(), body)).await
    }

    fn batcher<F>(&self, to: (Method, Url), work: impl Fn(Writes) -> F + Send + Sync + 'static) -> Arc<WriteBatcher>
    where
        F: Future<Output = Outcomes> + Send + 'static,
    {
        lock(&self.batchers).entry(to).or_insert_with(|| Arc::new(Batcher::of(self.size, work))).clone()
    }
}

/// Web servers, the router and the signature check each mistreat some escaped characters.
pub(super) fn is_safe_in_path(id: &str) -> bool {
    urls::encode(id) == id && !id.starts_with('.')
}

/// One bad row has its whole list refused, so a refused list is halved until that row is alone.
async fn send_rows(shop: Arc<Shop>, url: Url, rows: Vec<Value>) -> Outcomes {
    let (mut outcomes, mut parts) = (Vec::new(), vec![&rows[..]]);
    while let Some(part) = parts.pop() {
        match shop.document(Call::write(Method::POST, url.clone(), Some(&json!({"sourceItems": part})))).await {
            Ok((reply, _)) => {
                let reply = Arc::new(reply);
                outcomes.extend(part.iter().map(|row| Ok(Written { reply: reply.clone(), response: row.clone() })));
            }
            Err(error) if error.fault == Fault::Refused && part.len() > 1 => {
                let (first, second) = part.split_at(part.len() / 2);
                parts.extend([second, first]);
            }
            Err(error) => outcomes.extend(part.iter().map(|_| Err(error.clone()))),
        }
    }
    Ok(outcomes)
}
