//! `searchCriteria`, which is also how a record is read without its SKU in the path.

use bytes::Bytes;
use erpsync_http::{Call, Fault, Listing, Result, json, urls};
use serde_json::Value;
use url::Url;

use super::filter::{Condition, MOST_ALTERNATIVES};
use super::{ALL, Entity, Shop, folded, value_of, whole};

pub(super) const PAGE_SIZE: u64 = 100;
/// Keeps an address well below the 8 KiB that web servers take.
const LISTED_BYTES: usize = 1500;

#[derive(Clone)]
pub(super) struct Search {
    entity: Entity,
    store: String,
    /// All groups must hold, each by any of its conditions.
    groups: Vec<Vec<Condition>>,
    /// Empty means all.
    fields: String,
}

pub(super) struct Found {
    pub listing: Listing,
    pub total: u64,
}

impl Search {
    pub(super) fn of(entity: Entity) -> Self {
        Self { entity, store: ALL.into(), groups: Vec::new(), fields: String::new() }
    }

    pub(super) fn in_store(self, store: &str) -> Self {
        Self { store: store.into(), ..self }
    }

    pub(super) fn showing(self, fields: &str) -> Self {
        Self { fields: fields.into(), ..self }
    }

    pub(super) fn and_any(mut self, group: Vec<Condition>) -> Self {
        self.groups.push(group);
        self
    }

    pub(super) fn and(self, field: &str, kind: &'static str, value: &Value) -> Self {
        self.and_any(vec![Condition { field: field.into(), kind, value: json::plain(value) }])
    }

    fn url(&self, shop: &Shop, size: u64, page: u64) -> Url {
        let mut url = shop.url(&self.store, self.entity.search_route());
        let mut add = |name: &str, value: &str| urls::add_param(&mut url, &format!("searchCriteria{name}"), value);
        for (group, conditions) in self.groups.iter().enumerate() {
            for (index, Condition { field, kind, value }) in conditions.iter().enumerate() {
                for (part, text) in [("field", column(field)), ("condition_type", kind), ("value", value)] {
                    add(&format!("[filter_groups][{group}][filters][{index}][{part}]"), text);
                }
            }
        }
        for (index, field) in self.entity.order().iter().enumerate() {
            add(&format!("[sortOrders][{index}][field]"), column(field));
            add(&format!("[sortOrders][{index}][direction]"), "ASC");
        }
        add("[pageSize]", &size.to_string());
        add("[currentPage]", &page.to_string());
        if !self.fields.is_empty() {
            urls::add_param(&mut url, "fields", &format!("items[{}],total_count", self.fields));
        }
        url
    }

    pub(super) async fn page(&self, shop: &Shop, size: u64, page: u64) -> Result<Found> {
        let reply = shop.send(Call::get(self.url(shop, size, page))).await?;
        let members = json::members(&reply.body).unwrap_or_default();
        let total = members.get("total_count").and_then(|raw| whole(&serde_json::from_str(raw.get()).ok()?));
        // With `fields`, an empty list turns into null.
        let is_empty = total.is_some() && members.get("items").is_some_and(|raw| raw.get() == "null");
        let listing = if is_empty { Listing::empty(reply) } else { Listing::of(reply, &[&["items"]], false)? };
        match total {
            None => Err(listing.reply.error_with_body(Fault::Malformed, "the reply has no `total_count`")),
            Some(total) if listing.rows.is_empty() && total > (page - 1) * size => {
                Err(listing.reply.malformed(format!("the reply counts {total} rows, but holds none")))
            }
            Some(total) => Ok(Found { listing, total }),
        }
    }

    /// Stops by the count, since older releases answer a page past the end with the last one.
    pub(super) async fn all(&self, shop: &Shop) -> Result<Vec<Bytes>> {
        let mut rows = Vec::new();
        for page in 1.. {
            let Found { listing, total } = self.page(shop, PAGE_SIZE, page).await?;
            rows.extend(listing.rows);
            if page * PAGE_SIZE >= total {
                break;
            }
        }
        Ok(rows)
    }

    pub(super) async fn records(&self, shop: &Shop) -> Result<Vec<Value>> {
        Ok(self.all(shop).await?.iter().map(|row| json::fields(row)).collect())
    }

    pub(super) async fn one(self, shop: &Shop, field: &str, value: &Value) -> Result<Option<Value>> {
        let records = self.and(field, "eq", value).records(shop).await?;
        Ok(records.into_iter().find(|record| folded(value_of(record, field)) == folded(value)))
    }

    /// The rows that have any of these values, some perhaps twice.
    pub(super) async fn among(&self, shop: &Shop, field: &str, values: &[String]) -> Result<Vec<Bytes>> {
        let mut rows = Vec::new();
        for group in any_of(field, values) {
            rows.extend(self.clone().and_any(group).all(shop).await?);
        }
        Ok(rows)
    }
}

fn column(field: &str) -> &str {
    if field == "id" { "entity_id" } else { field }
}

/// A group for each request. `in` splits its value at commas, so values that have one are compared singly.
fn any_of(field: &str, values: &[String]) -> Vec<Vec<Condition>> {
    let condition = |kind, value: &String| Condition { field: field.into(), kind, value: value.clone() };
    let (mut lists, mut single) = (Vec::<String>::new(), Vec::new());
    for value in values {
        match lists.last_mut() {
            _ if value.contains(',') => single.push(condition("eq", value)),
            Some(list) if list.len() + value.len() < LISTED_BYTES => list.extend([",", value]),
            _ => lists.push(value.clone()),
        }
    }
    let listed = lists.iter().map(|list| vec![condition("in", list)]);
    listed.chain(single.chunks(MOST_ALTERNATIVES).map(<[_]>::to_vec)).collect()
}
