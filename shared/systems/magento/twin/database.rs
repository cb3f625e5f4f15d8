//! The shop's data, and the scope that a call works in.

use std::collections::{BTreeMap, HashMap, VecDeque};

use serde_json::{Value, json};

use super::attributes::AttributeSet;
use super::bulk::Bulks;
use super::products::Product;
use super::{Error, MagentoOptions, Outcome, id};

pub(super) const GLOBAL: u64 = 0;
pub(super) const DEFAULT_VIEW: u64 = 1;

pub(super) struct Call {
    /// The store in the URL, if there was one.
    pub scope: Option<u64>,
    pub arguments: Value,
    pub query: Vec<(String, String)>,
    pub options: MagentoOptions,
    pub now: String,
}

impl Call {
    pub(super) fn store(&self) -> u64 {
        self.scope.unwrap_or(DEFAULT_VIEW)
    }
}

/// Global values, and the overrides of store views.
#[derive(Clone, Default)]
pub(super) struct Scoped(BTreeMap<u64, Value>);

impl Scoped {
    pub(super) fn get(&self, store: u64, name: &str) -> &Value {
        [store, GLOBAL].iter().find_map(|store| self.0.get(store)?.get(name)).unwrap_or(&Value::Null)
    }

    pub(super) fn set(&mut self, store: u64, name: &str, value: Value) {
        self.0.entry(store).or_default()[name] = value;
    }

    /// What a store view sees, without nulls.
    pub(super) fn view(&self, store: u64) -> Value {
        let mut view = json!({});
        [GLOBAL, store].iter().filter_map(|store| self.0.get(store)).for_each(|it| super::input::merge(&mut view, it));
        view
    }
}

#[derive(Default)]
pub(super) struct Database {
    /// Websites and store views are numbered by their position.
    pub websites: Vec<Value>,
    pub views: Vec<Value>,
    pub products: BTreeMap<u64, Product>,
    /// By SKU in lower case.
    pub product_ids: HashMap<String, u64>,
    /// By store view and URL key.
    pub product_urls: HashMap<(u64, String), u64>,
    pub attributes: BTreeMap<String, Value>,
    pub sets: BTreeMap<u64, AttributeSet>,
    pub categories: BTreeMap<u64, Scoped>,
    pub customers: BTreeMap<u64, Value>,
    pub customer_groups: Vec<u64>,
    pub sources: Vec<String>,
    /// By SKU in lower case and source.
    pub source_items: BTreeMap<(String, String), Value>,
    pub orders: BTreeMap<u64, Value>,
    pub bulks: Bulks,
    /// What the next writes fail with.
    pub pending_failures: VecDeque<Error>,
    pub violations: Vec<String>,
    last_ids: HashMap<String, u64>,
}

impl Database {
    pub(super) fn installed() -> Self {
        let mut database = Self { customer_groups: vec![1, 2, 3], sources: vec!["default".into()], ..Self::default() };
        for (website, view) in [("admin", "admin"), ("base", "default")] {
            let website = database.add_website(website);
            database.add_view(view, website);
        }
        let taken = [("attribute", 70), ("option", 10), ("set", 3), ("category", 0), ("operation", 100)];
        database.last_ids.extend(taken.map(|(kind, last)| (kind.to_owned(), last)));
        database.install_attributes();
        database.install_categories();
        database
    }

    pub(super) fn next_id(&mut self, kind: &str) -> u64 {
        let last = self.last_ids.entry(kind.into()).or_default();
        *last += 1;
        *last
    }

    pub(super) fn add_website(&mut self, code: &str) -> u64 {
        let id = self.websites.len() as u64;
        self.websites.push(json!({"id": id, "code": code, "name": code, "default_group_id": id}));
        id
    }

    pub(super) fn add_view(&mut self, code: &str, website: u64) -> u64 {
        let id = self.views.len() as u64;
        self.views.push(json!({"id": id, "code": code, "name": code, "website_id": website, "store_group_id": website,
            "is_active": 1}));
        id
    }

    pub(super) fn store_named(&self, code: &str) -> Option<u64> {
        if code == "all" { Some(GLOBAL) } else { id(&self.views.iter().find(|view| view["code"] == code)?["id"]) }
    }

    pub(super) fn website_of(&self, store: u64) -> Option<u64> {
        id(&self.views.get(usize::try_from(store).ok()?)?["website_id"])
    }

    pub(super) fn check_website(&self, website: &Value) -> Outcome<()> {
        if self.websites.iter().any(|known| known["id"] == *website) {
            return Ok(());
        }
        Err(Error::new(404, "The website with id %1 that was requested wasn't found.").with(json!([website])))
    }
}

/// The id of the record that `key` names, or Magento's 404.
pub(super) fn existing<T>(records: &BTreeMap<u64, T>, field: &str, key: &Value) -> Outcome<u64> {
    id(key).filter(|id| records.contains_key(id)).ok_or_else(|| Error::no_entity(field, key))
}

/// Shows the members of `values` that are not `standard` as `custom_attributes`.
pub(super) fn with_custom_attributes(values: &Value, standard: &[&str]) -> Value {
    let custom = values.as_object().into_iter().flatten().filter(|(code, _)| !standard.contains(&code.as_str()));
    let mut record = super::input::pick(values, standard);
    record["custom_attributes"] = custom.map(|(code, value)| json!({"attribute_code": code, "value": value})).collect();
    record
}
