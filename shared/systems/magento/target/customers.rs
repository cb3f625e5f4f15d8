//! Customers and their addresses.

use erpsync_http::{Outgoing, Result};
use reqwest::Method;
use serde_json::{Value, json};

use super::MagentoTarget;
use super::draft::{Draft, values};
use super::writer::{Write, Written};
use crate::magento::{errors, folded, is_blank, list};

/// An update needs these, or resets them.
const ALWAYS_SENT: [&str; 5] = ["email", "firstname", "lastname", "website_id", "group_id"];

impl MagentoTarget {
    pub(super) async fn save_customer(&self, record: Outgoing<'_>) -> Result<Written> {
        let mut draft = Draft::of(record.payload, |_| false)?;
        let stored = match record.id {
            Some(id) => self.stored(id).await?,
            None => Value::Null,
        };
        for field in ALWAYS_SENT {
            draft.supply(field, stored[field].clone());
        }
        if let Some(Value::String(email)) = draft.fields.get_mut("email") {
            *email = email.trim().into();
        }
        let website = self.website(&draft.take("website_id").unwrap_or_default()).await?;
        if folded(&website) == folded(&stored["website_id"]) {
            draft.supply("store_id", stored["store_id"].clone());
        }
        draft.supply("website_id", website);
        if let Some(given) = draft.take("addresses") {
            draft.supply("addresses", addresses(&given, list(&stored["addresses"]))?);
        }
        let Some(id) = record.id else {
            let create = Write::new(Method::POST, &self.store, "customers", json!({"customer": draft.record()}));
            return self.writer.send(record.key, create).await;
        };
        draft.supply("id", id.clone());
        let update = Write::new(Method::PUT, &self.store, "customers/:customerId", json!({"customer": draft.record()}));
        self.writer.send(record.key, update.on(id)).await
    }

    /// No website means that of `store`, or the shop's only one.
    pub(super) async fn website(&self, given: &Value) -> Result<Value> {
        if !is_blank(given) {
            return Ok(given.clone());
        }
        let websites = self.shop.websites(&self.store).await?;
        let only = websites.first().filter(|_| websites.len() == 1);
        only.map(|id| Value::from(*id)).ok_or_else(|| errors::lacks("website_id"))
    }
}

/// Magento deletes each address that is not listed by its id, so an unchanged one gets the id that it has.
fn addresses(given: &Value, stored: &[Value]) -> Result<Vec<Value>> {
    let (mut addresses, mut unclaimed) = (Vec::new(), stored.to_vec());
    for address in values(given) {
        let mut draft = address_draft(&address)?;
        let is_same = |stored: &Value| is_stored_as(&draft, stored);
        // An id that is not among this customer's may belong to another customer's address.
        let is_named = |stored: &Value| folded(&stored["id"]) == folded(&address["id"]);
        if let Some(at) = unclaimed.iter().position(is_named).or_else(|| unclaimed.iter().position(is_same)) {
            draft.supply("id", unclaimed.remove(at)["id"].take());
        }
        addresses.push(draft.record());
    }
    Ok(addresses)
}

/// The stored addresses, with each that is one of the `given` as it was given.
pub(super) fn shown_addresses(stored: &[Value], given: &Value) -> Value {
    let (mut shown, mut unclaimed) = (Vec::new(), stored.to_vec());
    for address in values(given) {
        let Ok(draft) = address_draft(&address) else { continue };
        if let Some(at) = unclaimed.iter().position(|stored| is_stored_as(&draft, stored)) {
            unclaimed.remove(at);
            shown.push(address);
        }
    }
    if unclaimed.is_empty() && shown == values(given) { given.clone() } else { [shown, unclaimed].concat().into() }
}

fn address_draft(address: &Value) -> Result<Draft> {
    let mut draft = Draft::of(address, |_| false)?;
    if let Some(street) = draft.take("street") {
        draft.supply("street", values(&street));
    }
    Ok(draft)
}

fn is_stored_as(address: &Draft, stored: &Value) -> bool {
    address.fields.iter().all(|(name, value)| says_the_same(value, &stored[name]))
}

/// Magento leaves out what is empty or false.
fn says_the_same(given: &Value, stored: &Value) -> bool {
    match given {
        Value::Object(members) => members.iter().all(|(name, value)| says_the_same(value, &stored[name])),
        _ if is_blank(stored) => is_blank(given) || *given == false,
        _ => erpsync_http::json::plain(given) == erpsync_http::json::plain(stored),
    }
}
