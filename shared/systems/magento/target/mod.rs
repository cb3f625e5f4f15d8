//! An entity as a target. The ids of products and stock come from the payload; the shop assigns all others.

mod backlog;
mod bulk;
mod categories;
mod configurable;
mod customers;
mod draft;
mod products;
mod reader;
mod sets;
mod shown;
mod stock;
mod views;
mod writer;

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_config::Reads;
use erpsync_core::config::Removal;
use erpsync_http::batcher::Batcher;
use erpsync_http::rest::Remember;
use erpsync_http::{
    Fault, Key, Opening, Operation, Outgoing, RemoteError, Reply, Result, Target, TargetCapabilities, TargetRecord,
    json, refused,
};
use reqwest::Method;
use serde_json::{Map, Value, json};
use tokio::sync::{Mutex, OnceCell};

use self::backlog::Backlog;
use self::draft::{Draft, values};
pub(crate) use self::reader::MagentoReader;
use self::writer::{Write, Writer, Written};
use super::search::{PAGE_SIZE, Search};
use super::{ALL, Entity, Shop, errors, folded, is_blank, value_of, whole};

pub(crate) struct MagentoTarget {
    shop: Arc<Shop>,
    entity: Entity,
    store: String,
    matches: Vec<String>,
    create_only: Vec<String>,
    /// `on_delete` and `on_unreleased`.
    removals: [Removal; 2],
    remember: Remember,
    partition: Value,
    capabilities: TargetCapabilities,
    /// Whether no field needs another beside it, as `children` does `configurable_attributes`.
    has_independent_fields: bool,
    writer: Writer,
    backlog: Backlog,
    /// Returns what the shop has under a SKU.
    products: Batcher<String, Option<Value>>,
    /// The category that those without a parent go under.
    root: OnceCell<u64>,
    /// Held while a category is deleted, so that no other delete moves subcategories into it.
    pruning: Mutex<()>,
}

impl MagentoTarget {
    pub(crate) fn new(shop: Arc<Shop>, opening: Opening, entity: &str, matches: &[String]) -> Result<Self> {
        let target = opening.target()?;
        let (entity, size) = (Entity::named(entity)?, target.batch.map_or(1, |size| size.max(1) as usize));
        let upserts = matches!(entity, Entity::Products | Entity::Stock);
        let writer = Writer::new(shop.clone(), size, target.bulk_deadline);
        Ok(Self {
            entity,
            store: target.store.clone().unwrap_or_else(|| ALL.into()),
            matches: matches.to_vec(),
            create_only: target.create_only.clone(),
            removals: [target.on_delete.clone(), target.on_unreleased.clone()],
            remember: Remember::parse(opening)?,
            partition: opening.partition.into(),
            capabilities: TargetCapabilities {
                upserts,
                finds: !upserts && !matches.is_empty(),
                updates: target.writes.updates(),
                deletes: target.on_delete != Removal::Keep || target.on_unreleased == Removal::Delete,
                concurrency: opening.context.connection.concurrency() * size,
            },
            has_independent_fields: match entity {
                Entity::Products => {
                    opening.route.map.as_ref().is_some_and(|it| it.is_object() && it.get("children").is_none())
                }
                _ => entity == Entity::Customers,
            },
            backlog: Backlog::new(opening.context.db.clone(), shop.clone(), entity, writer.bulk.clone()),
            writer,
            products: products::look_ups(shop.clone(), size),
            root: OnceCell::new(),
            pruning: Mutex::default(),
            shop,
        })
    }

    fn held(&self, record: Outgoing<'_>, id: Value, reply: &Reply, response: Value) -> TargetRecord {
        self.remember.record(record, Some(id), reply, Some(response).filter(|it| !it.is_null()).as_slice())
    }

    /// The record's key in the backlog. An id that the shop assigns is unknown while the create is queued.
    fn subject(&self, record: Outgoing<'_>) -> Value {
        match record.id.filter(|_| self.capabilities.upserts) {
            Some(id) => self.canonical_id(id),
            None => json!([self.partition, record.key.as_str()]),
        }
    }

    /// Whether the payload is a removal's `set`, which must not create what the shop no longer has.
    fn only_sets(&self, payload: &Value) -> bool {
        let (recalled, none) = (self.recall(payload), Map::new());
        let is_of = |fields: &Map<String, Value>| {
            let is_known = |name: &String| fields.contains_key(name) || recalled.get(name).is_some();
            fields.iter().all(|(name, value)| payload[name] == *value)
                && payload.as_object().unwrap_or(&none).keys().all(is_known)
        };
        self.removals.iter().any(|removal| matches!(removal, Removal::Set(fields) if is_of(fields)))
    }

    /// The value that a record is found by.
    async fn matched(&self, payload: &Value, field: &str) -> Result<Value> {
        match (self.entity, field, value_of(payload, field)) {
            (Entity::Categories, "parent_id", given) => self.parent(given).await.map(Value::from),
            (Entity::Customers, "website_id", given) => self.website(given).await,
            (_, _, given) if is_blank(given) => Err(errors::lacks(field)),
            (_, _, Value::String(text)) => Ok(text.trim().into()),
            (_, _, given) => Ok(given.clone()),
        }
    }

    async fn matching(&self, record: Outgoing<'_>) -> Result<Vec<TargetRecord>> {
        if !self.capabilities.finds {
            return Err(refused("not looked up, since the records bring their ids or the target has no `match`"));
        }
        let (mut search, mut wanted) = (Search::of(self.entity).in_store(&self.store), Vec::new());
        if self.store != ALL {
            self.shop.view(&self.store).await?;
        }
        for field in &self.matches {
            let value = self.matched(record.payload, field).await?;
            search = search.and(field, "eq", &value);
            wanted.push((field, folded(&value)));
        }
        if self.entity == Entity::Customers && self.store != ALL && !self.matches.iter().any(|it| it == "website_id") {
            search = search.and("website_id", "eq", &self.matched(record.payload, "website_id").await?);
        }
        let listing = search.page(&self.shop, PAGE_SIZE, 1).await?.listing;
        let mut matches = Vec::new();
        for found in listing.rows.iter().map(|row| json::fields(row)) {
            if wanted.iter().all(|(field, value)| folded(value_of(&found, field)) == *value) {
                let id = whole(&found[self.entity.order()[0]])
                    .ok_or_else(|| listing.reply.malformed("a match has no id"))?;
                matches.push(self.held(record, id.into(), &listing.reply, found));
            }
        }
        Ok(matches)
    }

    async fn apply(&self, operation: Operation, record: Outgoing<'_>) -> Result<TargetRecord> {
        if operation == Operation::Create {
            return self.save(Outgoing { id: None, ..record }, true).await;
        }
        let id = record.id.ok_or_else(|| refused("not sent, since the record's id in the target is unknown"))?;
        match (operation, &self.removals) {
            // Only a changed id asks for this delete, and the old record ends as a deleted one would.
            (Operation::Delete, [Removal::Set(fields), Removal::Keep | Removal::Set(_)]) => self
                .save(Outgoing { payload: &fields.clone().into(), ..record }, false)
                .await
                .map(|_| TargetRecord::default()),
            (Operation::Delete, _) => self.delete(record.key, id).await.map(|()| TargetRecord::default()),
            _ => self.save(record, operation == Operation::Upsert).await,
        }
    }

    async fn stored(&self, id: &Value) -> Result<Value> {
        let found = Search::of(self.entity).one(&self.shop, self.entity.order()[0], id).await?;
        found.ok_or_else(|| gone(id))
    }

    async fn delete(&self, key: &Key, id: &Value) -> Result<()> {
        let mut _turn = None;
        let (route, field) = match self.entity {
            Entity::Stock => return self.delete_stock(key, id).await,
            Entity::Products => ("products/:sku", "sku"),
            Entity::Categories => {
                _turn = Some(self.pruning.lock().await);
                self.move_subcategories_up(key, id).await?;
                ("categories/:categoryId", "id")
            }
            Entity::Customers => ("customers/:customerId", "id"),
            Entity::AttributeSets => {
                self.require_no_products(id).await?;
                ("products/attribute-sets/:attributeSetId", "attribute_set_id")
            }
            Entity::Orders => return Err(read_only()),
        };
        match self.writer.send(key, Write::new(Method::DELETE, ALL, route, json!({})).on(id)).await {
            // A missing route and a web server answer 404 too, and a bulk result has only its wording.
            Err(error) if error.fault == Fault::Refused => {
                let left = Search::of(self.entity).showing(field).one(&self.shop, field, id).await?;
                Err(if left.is_some() { error } else { gone(id) })
            }
            Ok(Written { reply, response }) if response == false => Err(reply.malformed("the shop answers `false`")),
            outcome => outcome.map(drop),
        }
    }

    async fn save(&self, record: Outgoing<'_>, may_create: bool) -> Result<TargetRecord> {
        if self.store != ALL {
            self.shop.view(&self.store).await?;
        }
        let own_id = || record.id.ok_or_else(|| errors::lacks("sku"));
        let Written { reply, response } = match self.entity {
            Entity::Products => match self.save_product(record, own_id()?, may_create).await? {
                Some(written) => written,
                None => return Ok(TargetRecord::default()),
            },
            Entity::Stock => self.save_stock(record, own_id()?, may_create).await?,
            Entity::Categories => self.save_category(record).await?,
            Entity::Customers => self.save_customer(record).await?,
            Entity::AttributeSets => self.save_set(record).await?,
            Entity::Orders => return Err(read_only()),
        };
        if matches!(self.entity, Entity::Categories | Entity::Customers) && response.is_object() {
            require_attributes(record.payload, &response)?;
        }
        let id = record.id.map_or_else(|| self.id_in(&reply, &response), |id| Ok(id.clone()))?;
        Ok(self.held(record, id, &reply, response))
    }

    /// The id of what a create has made.
    fn id_in(&self, reply: &Reply, response: &Value) -> Result<Value> {
        let id = whole(&response[self.entity.order()[0]]).map(Value::from);
        id.ok_or_else(|| errors::after_a_write(reply.error_with_body(Fault::Malformed, "the answer names no id")))
    }
}

#[async_trait]
impl Target for MagentoTarget {
    fn capabilities(&self) -> TargetCapabilities {
        self.capabilities
    }

    fn creates_in_steps(&self) -> bool {
        matches!(self.entity, Entity::Categories | Entity::Customers | Entity::AttributeSets)
    }

    fn takes_partial_updates(&self) -> bool {
        self.has_independent_fields
    }

    fn canonical_id(&self, id: &Value) -> Value {
        folded(id).into()
    }

    fn own_id(&self, _: &Key, payload: &Value) -> Result<Option<Value>> {
        match self.entity {
            Entity::Products => Ok(Some(products::sku(&payload["sku"])?.into())),
            Entity::Stock => stock::id(payload).map(Some),
            _ => Ok(None),
        }
    }

    /// A write leaves alone what it does not name, so a `set` needs nothing more.
    fn recall(&self, payload: &Value) -> Value {
        let Reads::Fields(read) = self.remember.reads("payload") else { return payload.clone() };
        let kept =
            |field: &String| Some((field.clone(), value_of(payload, field).clone())).filter(|it| !it.1.is_null());
        self.matches.iter().chain(&read).filter_map(kept).collect()
    }

    async fn find(&self, record: Outgoing<'_>) -> Result<Vec<TargetRecord>> {
        self.backlog.require_none(&self.subject(record)).await.map_err(errors::of_one_entity)?;
        self.matching(record).await.map_err(errors::of_one_entity)
    }

    fn proves_absence(&self) -> bool {
        true
    }

    async fn is_working(&self, _: Outgoing<'_>, _: &[Outgoing<'_>]) -> Result<bool> {
        let any = Search::of(self.entity).showing(self.entity.order()[0]);
        Ok(any.page(&self.shop, 1, 1).await.is_ok())
    }

    async fn write(&self, operation: Operation, record: Outgoing<'_>) -> Result<TargetRecord> {
        let subject = self.subject(record);
        self.backlog.require_none(&subject).await.map_err(errors::of_one_entity)?;
        let write = async { self.apply(operation, record).await.map_err(errors::of_one_entity) };
        if self.writer.queues(record.id) { self.backlog.watch(&subject, record.key, write).await } else { write.await }
    }
}

/// Magento drops a custom attribute that it does not know, which only the saved record shows.
fn require_attributes(payload: &Value, saved: &Value) -> Result<()> {
    let sent = Draft::of(payload, |_| false)?.attributes;
    let dropped = sent.iter().find(|(code, value)| !values(value).is_empty() && value_of(saved, code).is_null());
    dropped.map_or(Ok(()), |(code, _)| {
        let fix = "define it in the shop, or take it out of the `map`";
        Err(errors::after_a_write(refused(format!("the shop has dropped the custom attribute `{code}`; {fix}"))))
    })
}

fn gone(id: &Value) -> RemoteError {
    RemoteError::new(Fault::NotFound, format!("the shop has no record {id}"))
}

fn read_only() -> RemoteError {
    refused("`orders` can only be read")
}
