//! A catalog whose records refer to each other, and which enforces referential integrity.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::{Collection, Reply, Request, Shop, lock, plain_text};

/// A collection, its field, and the collection whose ids that field holds.
const REFERENCES: [(&str, &str, &str); 4] = [
    ("categories", "parent_id", "categories"),
    ("products", "category_id", "categories"),
    ("variants", "product_sku", "products"),
    ("bundles", "children", "variants"),
];

/// Four collections of a [`Shop`]. A write that refers to a record that does not exist gets 422, and the
/// delete of a record that another refers to gets 409. Null refers to nothing.
pub struct Catalog {
    /// The shop assigns ids, and a `url` that follows the `name`. `parent_id` refers to a category.
    pub categories: Collection,
    /// The client brings the ids of this and the rest. `category_id` refers to a category.
    pub products: Collection,
    /// `product_sku` refers to a product.
    pub variants: Collection,
    /// `children` is a list that refers to variants.
    pub bundles: Collection,
    integrity: Integrity,
}

impl Catalog {
    /// The requests that were refused for a reference, each with its reason, in order of arrival.
    pub fn refusals(&self) -> Vec<String> {
        lock(&self.integrity.refusals).clone()
    }
}

impl Shop {
    pub fn with_catalog(&self) -> Catalog {
        let categories = self.with_assigned_ids("categories");
        categories.derive(|category| {
            let name = category["name"].as_str().unwrap_or_default().to_lowercase().replace(' ', "-");
            category["url"] = format!("/c/{}/{name}", category["id"]).into();
        });
        let [products, variants, bundles] = ["products", "variants", "bundles"].map(|name| self.with_client_ids(name));
        let integrity = Integrity::default();
        self.enforce(integrity.clone());
        Catalog { categories, products, variants, bundles, integrity }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Integrity {
    refusals: Arc<Mutex<Vec<String>>>,
}

type Collections = BTreeMap<String, Collection>;

impl Integrity {
    pub(crate) fn refusal(&self, all: &Collections, name: &str, id: Option<&str>, request: &Request) -> Option<Reply> {
        let (status, reason) = match request.method.as_str() {
            "POST" | "PUT" | "PATCH" => (422, missing_record(all, name, &request.json()?)?),
            "DELETE" => (409, user_of(all, name, id?)?),
            _ => return None,
        };
        lock(&self.refusals).push(format!("{} {}: {reason}", request.method, request.path));
        Some(Reply::error(status, reason))
    }
}

fn missing_record(all: &Collections, name: &str, sent: &Value) -> Option<String> {
    REFERENCES.iter().filter(|(from, ..)| *from == name).find_map(|(_, field, to)| {
        let missing = ids(&sent[field]).find(|id| all[*to].get(id).is_none())?;
        Some(format!("{field} refers to {to}/{missing}, which does not exist"))
    })
}

fn user_of(all: &Collections, name: &str, id: &str) -> Option<String> {
    REFERENCES.iter().filter(|(.., to)| *to == name).find_map(|(from, field, _)| {
        let mut others = all[*from].records().into_iter().filter(|(other, _)| *from != name || other != id);
        let (user, _) = others.find(|(_, record)| ids(&record[field]).any(|used| used == id))?;
        Some(format!("{from}/{user} still refers to it"))
    })
}

/// A null inside a list is an id that no record has.
fn ids(value: &Value) -> impl Iterator<Item = String> {
    let values = match value {
        Value::Null => &[],
        Value::Array(values) => values.as_slice(),
        one => std::slice::from_ref(one),
    };
    values.iter().map(plain_text)
}
