//! Products, which one request creates or updates by SKU.

use std::collections::HashMap;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use erpsync_config::{Scope, Template};
use erpsync_http::batcher::Batcher;
use erpsync_http::{Digest, Key, Outgoing, RemoteError, Result, json, refused};
use reqwest::Method;
use serde_json::{Value, json};

use super::draft::{Draft, values};
use super::writer::{Write, Written};
use super::{MagentoTarget, gone};
use crate::magento::lists::List;
use crate::magento::search::Search;
use crate::magento::{ALL, Entity, Shop, errors, folded, is_blank, list, value_of, whole};

/// Magento's own and ours. Any other top-level field is a custom attribute.
const FIELDS: &str = "sku name attribute_set_id price status visibility type_id weight created_at updated_at \
                      extension_attributes product_links options media_gallery_entries tier_prices \
                      attribute_set website_ids category_ids stock_item children configurable_attributes stores";
const LOOKED_UP: &str =
    "id,sku,type_id,attribute_set_id,extension_attributes[website_ids,category_links],custom_attributes";
const URL_KEY: &str = "url_key";
const LONGEST_NAME_IN_URL: usize = 120;

pub(super) fn is_attribute(name: &str) -> bool {
    FIELDS.split(' ').all(|field| field != name)
}

/// Magento drops the spaces around a product's SKU, and refuses them in stock.
pub(super) fn sku(given: &Value) -> Result<String> {
    match given {
        _ if is_blank(given) => Err(errors::lacks("sku")),
        Value::String(_) | Value::Number(_) => Ok(json::plain(given).trim().into()),
        _ => Err(refused(format!("a SKU is text, and this is {given}"))),
    }
}

/// What the shop has under each of these SKUs.
pub(super) async fn look_up(shop: &Shop, skus: &[String]) -> Result<Vec<Option<Value>>> {
    let rows = Search::of(Entity::Products).showing(LOOKED_UP).among(shop, "sku", skus).await?;
    let found: HashMap<_, _> = rows.iter().map(|row| json::fields(row)).map(|it| (folded(&it["sku"]), it)).collect();
    Ok(skus.iter().map(|sku| found.get(&sku.to_lowercase()).cloned()).collect())
}

pub(super) fn look_ups(shop: Arc<Shop>, size: usize) -> Batcher<String, Option<Value>> {
    Batcher::of(size, move |skus: Vec<String>| {
        let shop = shop.clone();
        async move { Ok(look_up(&shop, &skus).await?.into_iter().map(Ok).collect()) }
    })
}

impl MagentoTarget {
    /// `None` if the product exists and is never updated.
    pub(super) async fn save_product(
        &self,
        record: Outgoing<'_>,
        sku: &Value,
        may_create: bool,
    ) -> Result<Option<Written>> {
        let mut payload = record.payload.clone();
        let stored = match self.products.join(record.key, json::plain(sku)).await? {
            None if !may_create || self.only_sets(&payload) => return Err(gone(sku)),
            Some(_) if !self.capabilities.updates => return Ok(None),
            stored => stored.unwrap_or_default(),
        };
        let is_new = stored.is_null();
        if let Some(fields) = payload.as_object_mut().filter(|_| !is_new && !self.only_sets(record.payload)) {
            fields.retain(|name, _| !self.create_only.contains(name));
        }
        let mut draft = Draft::of(&payload, is_attribute)?;
        draft.fields.insert("sku".into(), sku.clone());
        if is_new && draft.fields.get("name").is_none_or(is_blank) {
            let lack = errors::lacks("name");
            let message = format!("the shop has no product {sku}; to create it, {lack}");
            return Err(RemoteError { message, ..lack });
        }
        let mut views = self.views(&mut draft, is_attribute).await?;
        let set = self.place_in_set(&mut draft, &stored).await?;
        self.place_in_shop(&mut draft, &stored).await?;
        self.configure(&mut draft, &stored, set).await?;
        self.resolve(&mut draft, set).await?;
        replace_categories(&mut draft);
        for (_, view) in &mut views {
            self.resolve(view, set).await?;
        }
        let written = self.send_product(record.key, draft, &stored).await?;
        self.save_views(record.key, sku, views, is_new).await.map_err(errors::after_a_write)?;
        Ok(Some(written))
    }

    async fn place_in_set(&self, draft: &mut Draft, stored: &Value) -> Result<u64> {
        let set =
            match (draft.take("attribute_set_id"), draft.take("attribute_set"), whole(&stored["attribute_set_id"])) {
                (Some(id), ..) => self.shop.set_id(&id, true).await?,
                (None, Some(name), _) => self.shop.set_id(&name, false).await?,
                (None, None, Some(present)) => return Ok(present),
                (None, None, None) => self.shop.default_set().await?,
            };
        draft.supply("attribute_set_id", set);
        Ok(set)
    }

    /// Websites are always named, since some releases put a product saved under `all` in every one.
    async fn place_in_shop(&self, draft: &mut Draft, stored: &Value) -> Result<()> {
        let present = &stored["extension_attributes"];
        if let Some(websites) = draft.take("website_ids") {
            *draft.extension("website_ids") = values(&websites).into();
        } else if draft.extension("website_ids").is_null() {
            let usual = match stored {
                Value::Null => self.shop.websites(&self.store).await?.into_iter().collect(),
                _ => present["website_ids"].clone(),
            };
            *draft.extension("website_ids") = usual;
        }
        let as_attribute = draft.attributes.shift_remove("category_ids");
        if let Some(categories) = draft.fields.shift_remove("category_ids").or(as_attribute) {
            let mut ids: Vec<_> = values(&categories).iter().map(json::plain).collect();
            ids.sort();
            ids.dedup();
            let link = |id: String| {
                let kept = list(&present["category_links"]).iter().find(|link| folded(&link["category_id"]) == id);
                kept.cloned().unwrap_or_else(|| json!({"category_id": id, "position": 0}))
            };
            *draft.extension("category_links") = ids.into_iter().map(link).collect();
        }
        if let Some(stock) = draft.take("stock_item") {
            *draft.extension("stock_item") = stock;
        }
        Ok(())
    }

    /// Turns labels into option ids, and refuses what the product's set would drop.
    async fn resolve(&self, draft: &mut Draft, set: u64) -> Result<()> {
        if let Some(status) = draft.fields.get_mut("status").filter(|status| status.is_boolean()) {
            *status = if *status == true { 1 } else { 2 }.into();
        }
        for (code, given) in std::mem::take(&mut draft.attributes) {
            let mut parts = values(&given);
            if parts.is_empty() {
                let members = self.shop.list(&List::Attributes { set }, None).await?;
                if members.iter().any(|member| member["attribute_code"] == code) {
                    draft.attributes.insert(code, Value::Null);
                }
                continue;
            }
            let (attribute, prefers_id) = (self.shop.attribute(set, &code).await?, draft.listed.contains(&code));
            let value = match (attribute["frontend_input"].as_str(), &given) {
                (Some("select"), Value::Array(_) | Value::Object(_)) => {
                    return Err(refused(format!("the dropdown `{code}` takes one value, and this is {given}")));
                }
                (Some("select"), _) => self.shop.option(&attribute, &given, prefers_id).await?,
                (Some("multiselect"), _) => {
                    if let Some(text) = given.as_str().filter(|_| prefers_id) {
                        parts = values(&text.split(',').collect());
                    }
                    let mut ids = Vec::new();
                    for part in &parts {
                        ids.push(json::plain(&self.shop.option(&attribute, part, prefers_id).await?));
                    }
                    ids.join(",").into()
                }
                (_, Value::Bool(flag)) => u8::from(*flag).into(),
                // Magento would silently store these as some number.
                (Some("boolean"), _) if whole(&given).is_none() => {
                    return Err(refused(format!("`{code}` takes true or false, and this is {given}")));
                }
                (Some("price" | "weight"), _) if json::plain(&given).trim().parse::<BigDecimal>().is_err() => {
                    return Err(refused(format!("`{code}` must be a number, and is {given}")));
                }
                _ => given.clone(),
            };
            draft.attributes.insert(code, value);
        }
        Ok(())
    }

    /// Left to itself, Magento makes a URL key from the name alone, and refuses the second product of that name.
    async fn send_product(&self, key: &Key, mut draft: Draft, stored: &Value) -> Result<Written> {
        let post =
            |draft: &Draft| Write::new(Method::POST, &self.store, "products", json!({"product": draft.record()}));
        if draft.attributes.get(URL_KEY).is_some_and(|given| !given.is_null()) {
            return self.writer.send(key, post(&draft)).await;
        }
        draft.attributes.shift_remove(URL_KEY);
        if !stored.is_null() {
            let present = value_of(stored, URL_KEY);
            if self.store == ALL && draft.fields.contains_key("name") && !is_blank(present) {
                draft.attributes.insert(URL_KEY.into(), present.clone());
            }
            return self.writer.send(key, post(&draft)).await;
        }
        let [plain, distinct] = url_keys(&draft.fields["name"], &draft.fields["sku"])?;
        draft.attributes.insert(URL_KEY.into(), plain.into());
        match self.writer.send(key, post(&draft)).await {
            Err(error) if error.message.contains("URL key") && !error.may_have_applied => {
                draft.attributes.insert(URL_KEY.into(), distinct.into());
                self.writer.send(key, post(&draft)).await
            }
            outcome => outcome,
        }
    }
}

/// Magento adds `category_links` to the present ones, unless the attribute `category_ids` names the same categories.
fn replace_categories(draft: &mut Draft) {
    if let Value::Array(links) = draft.extension("category_links") {
        let ids = links.iter().map(|link| link["category_id"].clone()).collect();
        draft.attributes.insert("category_ids".into(), ids);
    }
}

/// The usual key, and one for when that is taken, as with SKUs that differ only in punctuation.
fn url_keys(name: &Value, sku: &Value) -> Result<[String; 2]> {
    let name: String = json::plain(name).chars().take(LONGEST_NAME_IN_URL).collect();
    let words = Value::from(format!("{name} {}", json::plain(sku)));
    let slug = Template::parse("${slug(words)}").and_then(|slug| slug.text(&Scope::new().with("words", &words)));
    let (slug, digest) = (slug.map_err(refused)?, Digest::of(folded(sku).as_bytes()).0 as u32);
    let distinct = format!("{slug}-{digest:08x}").trim_start_matches('-').to_owned();
    Ok([if slug.is_empty() { distinct.clone() } else { slug }, distinct])
}
