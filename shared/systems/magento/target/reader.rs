//! Reads an entity back. A search shows only part of what a payload can set, so the rest is fetched and added to the row.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use erpsync_core::config::{self, JsonPath};
use erpsync_http::{
    Call, Fault, HeldRecord, Key, Opening, Outgoing, Page, Position, Result, Source, Target, TargetReader, json, lock,
    refused,
};
use serde_json::Value;
use tokio::time::Instant;

use super::configurable::{LINKS, OPTIONS};
use super::shown::{self, Names};
use super::writer::is_safe_in_path;
use super::{MagentoTarget, products, stock};
use crate::magento::config::STORES;
use crate::magento::lists::List;
use crate::magento::search::Search;
use crate::magento::{Entity, MagentoSource, errors, folded, list, value_of, whole};

#[derive(Clone)]
pub(crate) struct MagentoReader(Arc<Reading>);

struct Reading {
    target: MagentoTarget,
    source: MagentoSource,
    /// The route's `map`, if it names the payload's fields.
    map: Option<Value>,
    names: Mutex<Names>,
}

impl MagentoReader {
    pub(crate) async fn open(target: MagentoTarget, opening: Opening<'_>, entity: &str) -> Result<Self> {
        let source = config::Source { entity: Some(entity.into()), ..config::Source::default() };
        let source = MagentoSource::new(target.shop.clone(), &source, opening.partition)?.in_store(&target.store);
        let map = opening.route.map.clone().filter(Value::is_object);
        let reading = Reading { target, source, map, names: Mutex::default() };
        reading.learn_names(&[]).await?;
        Ok(Self(Arc::new(reading)))
    }
}

impl Reading {
    fn maps(&self, field: &str) -> bool {
        self.map.as_ref().is_some_and(|map| map.get(field).is_some())
    }

    /// The custom attributes that payloads may have: those that the `map` names, or else all that these rows have.
    fn attribute_codes(&self, rows: &[Value]) -> BTreeSet<String> {
        let code = |entry: &Value| entry["attribute_code"].as_str().filter(|it| !it.contains("${")).map(str::to_owned);
        let views = self.map.iter().filter_map(|map| map[STORES].as_object()).flat_map(|views| views.values());
        let (mut codes, mut is_open) = (BTreeSet::new(), self.map.is_none());
        for (name, shape) in self.map.iter().chain(views).filter_map(Value::as_object).flatten() {
            match (name.as_str(), shape) {
                ("custom_attributes", Value::Object(given)) if !given.contains_key("$each") => {
                    codes.extend(given.keys().cloned());
                }
                ("custom_attributes", Value::Array(given)) if given.iter().all(|it| code(it).is_some()) => {
                    codes.extend(given.iter().filter_map(code));
                }
                ("custom_attributes", _) => is_open = true,
                ("id", _) => {}
                _ => codes.extend(products::is_attribute(name).then(|| name.clone())),
            }
        }
        codes.extend(rows.iter().filter(|_| is_open).flat_map(|row| list(&row["custom_attributes"])).filter_map(code));
        codes
    }

    /// Fetches the lists that turn these rows' ids into the names that a payload has.
    async fn learn_names(&self, rows: &[Value]) -> Result<()> {
        let (MagentoTarget { shop, entity, .. }, began) = (&self.target, Instant::now());
        if *entity == Entity::Categories && self.maps("parent_id") {
            let root = self.target.parent(&Value::Null).await?;
            lock(&self.names).root = Some(root);
        }
        if *entity != Entity::Products {
            return Ok(());
        }
        let mut sets = shop.list(&List::Sets, None).await?;
        if rows.iter().any(|row| shown::set_of(&sets, row).is_none()) {
            sets = shop.list(&List::Sets, Some(began)).await?;
        }
        lock(&self.names).sets = sets;
        for code in self.attribute_codes(rows) {
            let options = List::Options { attribute: code.clone() };
            let mut known = match shop.list(&options, None).await {
                Err(error) if error.fault == Fault::Refused => continue,
                known => known?,
            };
            let is_new = |id: &String| known.iter().all(|option| json::plain(&option["value"]) != *id);
            if !known.is_empty() && rows.iter().any(|row| shown::ids_in(value_of(row, &code)).iter().any(is_new)) {
                known = shop.list(&options, Some(began)).await?;
            }
            lock(&self.names).options.insert(code, known);
        }
        Ok(())
    }

    async fn complete(&self, rows: &mut [Value]) -> Result<()> {
        self.learn_names(rows).await?;
        self.add_views(rows).await?;
        match self.target.entity {
            Entity::Products => {
                self.add_children(rows).await?;
                self.add_stock_items(rows).await
            }
            Entity::AttributeSets if self.maps("attributes") => self.add_attributes(rows).await,
            _ => Ok(()),
        }
    }

    async fn add_views(&self, rows: &mut [Value]) -> Result<()> {
        let ids = Vec::from_iter(rows.iter().map(|row| json::plain(&row["id"])));
        for code in self.map.iter().filter_map(|map| map[STORES].as_object()).flat_map(|views| views.keys()) {
            let mut in_view = self.by_id(Search::of(self.target.entity).in_store(code), &ids).await?;
            rows.iter_mut().zip(&ids).for_each(|(row, id)| row[STORES][code] = in_view.remove(id).unwrap_or_default());
        }
        Ok(())
    }

    async fn by_id(&self, search: Search, ids: &[String]) -> Result<HashMap<String, Value>> {
        let rows = search.among(&self.target.shop, "id", ids).await?;
        Ok(rows.iter().map(|row| json::fields(row)).map(|row| (json::plain(&row["id"]), row)).collect())
    }

    async fn add_children(&self, rows: &mut [Value]) -> Result<()> {
        if !self.maps("children") {
            return Ok(());
        }
        let links = |row: &Value| Vec::from_iter(list(&row["extension_attributes"][LINKS]).iter().map(json::plain));
        let ids = Vec::from_iter(rows.iter().flat_map(links));
        let children = self.by_id(Search::of(Entity::Products).showing("id,sku"), &ids).await?;
        for row in rows {
            row["children"] = links(row).iter().filter_map(|id| Some(children.get(id)?["sku"].clone())).collect();
            let used =
                Vec::from_iter(list(&row["extension_attributes"][OPTIONS]).iter().map(|it| whole(&it["attribute_id"])));
            if let Some(set) = whole(&row["attribute_set_id"]).filter(|_| !used.is_empty()) {
                let members = self.target.shop.list(&List::Attributes { set }, None).await?;
                let members = members.iter().filter(|member| used.contains(&whole(&member["attribute_id"])));
                row["configurable_attributes"] = members.map(|member| member["attribute_code"].clone()).collect();
            }
        }
        Ok(())
    }

    /// Only a product's own address shows it.
    async fn add_stock_items(&self, rows: &mut [Value]) -> Result<()> {
        let MagentoTarget { shop, store, .. } = &self.target;
        let is_mapped =
            self.maps("stock_item") || self.map.iter().any(|map| !map["extension_attributes"]["stock_item"].is_null());
        for row in rows.iter_mut().filter(|row| is_mapped && is_safe_in_path(&json::plain(&row["sku"]))) {
            let route = format!("products/{}", json::plain(&row["sku"]));
            match shop.document(Call::get(shop.url(store, &route))).await {
                Err(error) if errors::is_absence(&error) => {}
                product => row["stock_item"] = product?.1["extension_attributes"]["stock_item"].clone(),
            }
        }
        Ok(())
    }

    async fn add_attributes(&self, rows: &mut [Value]) -> Result<()> {
        for row in rows {
            let Some(set) = whole(&row["attribute_set_id"]) else { continue };
            let members = self.target.shop.list(&List::Attributes { set }, Some(Instant::now())).await?;
            row["attributes"] = members.iter().map(|member| member["attribute_code"].clone()).collect();
        }
        Ok(())
    }

    async fn record(&self, record: Outgoing<'_>) -> Result<Option<HeldRecord>> {
        let (target, search) = (&self.target, Search::of(self.target.entity).in_store(&self.target.store));
        let id = match record.id {
            Some(id) => Some(id.clone()),
            None if target.capabilities.finds => match &target.matching(record).await?[..] {
                [] => None,
                [only] => only.id.clone(),
                _ => return Err(refused(format!("several records have this `match` ({})", target.matches.join(", ")))),
            },
            None => target.own_id(record.key, record.payload)?,
        };
        let Some(id) = id else { return Ok(None) };
        let found = match target.entity {
            Entity::Products => search.one(&target.shop, "sku", &id).await?,
            Entity::Stock => {
                let [sku, source] = stock::parts(&id)?;
                search.and("source_code", "eq", &source.into()).one(&target.shop, "sku", &sku.into()).await?
            }
            entity => search.one(&target.shop, entity.order()[0], &folded(&id).into()).await?,
        };
        let Some(mut row) = found else { return Ok(None) };
        self.complete(std::slice::from_mut(&mut row)).await?;
        Ok(Some(HeldRecord { row: row.to_string().into(), etag: None }))
    }
}

#[async_trait]
impl Source for Reading {
    fn reads_changes(&self) -> bool {
        false
    }

    fn keys_per_read(&self) -> usize {
        0
    }

    async fn read_page(&self, _: Option<&Position>, cursor: Option<&Value>) -> Result<Page> {
        let page = self.source.read_page(None, cursor).await?;
        if matches!(self.target.entity, Entity::Customers | Entity::Stock) {
            return Ok(page);
        }
        // The source has found an id in each, so they are objects.
        let mut rows = Vec::from_iter(page.rows.iter().map(|row| json::fields(row)));
        self.complete(&mut rows).await?;
        Ok(Page { rows: rows.iter().map(|row| row.to_string().into()).collect(), ..page })
    }

    async fn read_keys(&self, _: &[Key]) -> Result<Vec<Option<Bytes>>> {
        Err(refused("a target's listing is not read by key"))
    }
}

#[async_trait]
impl TargetReader for MagentoReader {
    fn listing(&self) -> Option<Arc<dyn Source>> {
        Some(self.0.clone())
    }

    fn gets(&self) -> bool {
        true
    }

    async fn get(&self, record: Outgoing<'_>) -> Result<Option<HeldRecord>> {
        self.0.record(record).await.map_err(errors::of_one_entity)
    }

    fn id_of(&self, row: &Value) -> Result<Value, String> {
        let (field, id) = match self.0.target.entity {
            Entity::Products => ("sku", products::sku(&row["sku"]).ok().map(Value::from)),
            Entity::Stock => ("sku", stock::id(row).ok()),
            entity => (entity.order()[0], whole(&row[entity.order()[0]]).map(Value::from)),
        };
        id.ok_or_else(|| format!("a record has no `{field}`; select it in `fields`"))
    }

    fn as_payload(&self, row: &Value, payload: &Value) -> Result<Value, String> {
        Ok(lock(&self.0.names).record(self.0.target.entity, row, payload))
    }

    fn stored_in(&self, field: &[String]) -> Vec<JsonPath> {
        shown::stored_in(self.0.target.entity, field)
    }
}
