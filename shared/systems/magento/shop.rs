//! One installation, its entities, and how Magento spells values.

use std::sync::Arc;

use erpsync_http::{Call, Client, Reply, Result, body_errors, json, refused, urls};
use serde_json::Value;
use url::Url;

use super::{errors, lists};

/// The scope of the values that all store views share.
pub(super) const ALL: &str = "all";

/// One installation, and what it has said about itself.
pub(crate) struct Shop {
    pub(super) client: Arc<Client>,
    pub(super) lists: lists::Lists,
}

impl Shop {
    pub(super) fn url(&self, store: &str, route: &str) -> Url {
        urls::below(&self.client.base, &format!("rest/{}/V1/{route}", urls::encode(store)))
    }

    pub(super) async fn send(&self, call: Call) -> Result<Reply> {
        self.client.send(call).await?.success().map_err(errors::with_refusal)
    }

    pub(super) async fn document(&self, call: Call) -> Result<(Reply, Value)> {
        let reply = self.send(call).await?;
        let document = json::document(&reply)?;
        match errors::said(&document) {
            Some(said) => Err(reply.malformed(format!("the reply is a {} but holds an error: {said}", reply.status))),
            // The `errors` of a queued bulk concern single items.
            None if reply.status == 202 => Ok((reply, document)),
            None => body_errors::check_read(&reply, &document, &[]).map(|()| (reply, document)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entity {
    Products,
    Categories,
    AttributeSets,
    Customers,
    Stock,
    Orders,
}

impl Entity {
    pub(super) fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "products" => Self::Products,
            "categories" => Self::Categories,
            "attribute_sets" => Self::AttributeSets,
            "customers" => Self::Customers,
            "stock" => Self::Stock,
            "orders" => Self::Orders,
            _ => return Err(refused(format!("a magento connection has no entity `{name}`"))),
        })
    }

    pub(super) fn search_route(self) -> &'static str {
        match self {
            Self::Products => "products",
            Self::Categories => "categories/list",
            Self::AttributeSets => "products/attribute-sets/sets/list",
            Self::Customers => "customers/search",
            Self::Stock => "inventory/source-items",
            Self::Orders => "orders",
        }
    }

    /// The fields that order its records and tell them apart.
    pub(super) fn order(self) -> &'static [&'static str] {
        match self {
            Self::Products | Self::Categories | Self::Customers => &["id"],
            Self::AttributeSets => &["attribute_set_id"],
            Self::Stock => &["sku", "source_code"],
            Self::Orders => &["entity_id"],
        }
    }
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Magento gives ids as numbers or as text.
pub(super) fn whole(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.trim().parse().ok())
}

/// The form in which Magento compares names and SKUs.
pub(super) fn folded(value: &Value) -> String {
    json::plain(value).trim().to_lowercase()
}

pub(super) fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}

/// A record's own field, or else its custom attribute.
pub(super) fn value_of<'a>(record: &'a Value, name: &str) -> &'a Value {
    let custom = || list(&record["custom_attributes"]).iter().find(|it| it["attribute_code"] == name)?.get("value");
    record.get(name).or_else(custom).unwrap_or(&Value::Null)
}
