//! A record in the terms of the payload that it is compared with: the reverse of what a save makes of a payload.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use erpsync_core::config::JsonPath;
use erpsync_http::json;
use serde_json::{Map, Value, json};

use super::configurable::{LINKS, OPTIONS};
use super::draft::values;
use super::{categories, customers, products};
use crate::magento::config::STORES;
use crate::magento::lists::id_among;
use crate::magento::{Entity, folded, is_blank, list, value_of, whole};

/// Without a value, these get one from the shop or from erpsync.
const DEFAULTED: &str = "status visibility type_id attribute_set attribute_set_id website_id website_ids store_id \
                         group_id is_active include_in_menu position sort_order source_code url_key stock_item addresses";
/// The reader adds these to a row. In a row that lacks them, nothing speaks against the payload.
const FETCHED_APART: [&str; 5] = [STORES, "children", "configurable_attributes", "stock_item", "attributes"];

/// The shop's lists, as they were last read.
#[derive(Default)]
pub(super) struct Names {
    pub sets: Arc<Vec<Value>>,
    /// By attribute.
    pub options: HashMap<String, Arc<Vec<Value>>>,
    /// The parent of categories that name none.
    pub root: Option<u64>,
}

impl Names {
    /// Only the fields of `sent`, or all of them if that is no object.
    pub(super) fn record(&self, entity: Entity, row: &Value, sent: &Value) -> Value {
        let Some(fields) = sent.as_object() else { return row.clone() };
        fields.iter().map(|(name, sent)| (name.clone(), self.field(entity, row, name, sent))).collect()
    }

    fn field(&self, entity: Entity, row: &Value, name: &str, sent: &Value) -> Value {
        let (held, extension) = (&row[name], &row["extension_attributes"]);
        let unless_same = |is_same: bool, held: &Value| if is_same { sent.clone() } else { held.clone() };
        match (entity, name) {
            (_, "id") | (Entity::AttributeSets, "based_on" | "group" | "attribute_set_id") => sent.clone(),
            _ if is_blank(sent) && DEFAULTED.split_whitespace().any(|field| field == name) => sent.clone(),
            (_, "custom_attributes") => self.attributes(row, sent),
            _ if is_attribute(entity, name) => self.attribute(name, value_of(row, name), sent, false),
            _ if FETCHED_APART.contains(&name) && held.is_null() => sent.clone(),
            (Entity::Products | Entity::Categories, STORES) => self.views(entity, row, sent),
            (Entity::Products, "sku") | (Entity::Stock, "sku" | "source_code") => {
                unless_same(folded(held) == folded(sent), held)
            }
            (Entity::Products, "status") if sent.is_boolean() => (whole(held) == Some(1)).into(),
            (Entity::Products, "attribute_set" | "attribute_set_id") => {
                let id = &row["attribute_set_id"];
                let set_name = set_of(&self.sets, row).map_or(id, |set| &set["attribute_set_name"]);
                let is_same = [id, set_name].iter().any(|held| folded(held) == folded(sent));
                unless_same(is_same, if name == "attribute_set" { set_name } else { id })
            }
            (Entity::Products, "website_ids") => same_set(&extension["website_ids"], sent),
            (Entity::Products, "category_ids") => same_set(&categories_of(row), sent),
            (Entity::Products, "children" | "configurable_attributes") => same_set(held, sent),
            (Entity::Products, "extension_attributes") => {
                let mut shown = held.as_object().cloned().unwrap_or_default();
                if let Some(stock) = sent.get("stock_item") {
                    shown.entry("stock_item").or_insert_with(|| row.get("stock_item").unwrap_or(stock).clone());
                }
                shown.into()
            }
            (Entity::Products, "media_gallery_entries") => with_content(held, sent),
            (Entity::Categories, "parent_id") if is_blank(sent) || whole(sent) == Some(0) => {
                unless_same(self.root.is_none_or(|root| whole(held) == Some(root)), held)
            }
            (Entity::Customers, "addresses") => customers::shown_addresses(list(held), sent),
            // A save only adds attributes, so the set's others do not count.
            (Entity::AttributeSets, "attributes") => {
                same_set(&values(sent).into_iter().filter(|code| list(held).contains(code)).collect(), sent)
            }
            _ => scalar(held, sent),
        }
    }

    /// A view that was given no value shows the general one.
    fn views(&self, entity: Entity, row: &Value, sent: &Value) -> Value {
        let view = |(code, fields): (&String, &Value)| {
            let in_view = &row[STORES][code];
            let mut shown = self.record(entity, in_view, fields);
            for (name, value) in fields.as_object().into_iter().flatten().filter(|(_, value)| is_blank(value)) {
                if value_of(in_view, name) == value_of(row, name) {
                    shown[name] = value.clone();
                }
            }
            (code.clone(), shown)
        };
        sent.as_object().map_or_else(|| sent.clone(), |views| views.iter().map(view).collect())
    }

    fn attributes(&self, row: &Value, sent: &Value) -> Value {
        let shown = |code: &str, sent: &Value, is_listed: bool| match code {
            "category_ids" => same_set(&categories_of(row), sent),
            "url_key" if is_blank(sent) => sent.clone(),
            _ => self.attribute(code, value_of(row, code), sent, is_listed),
        };
        let entry = |entry: &Value| {
            let code = json::plain(&entry["attribute_code"]);
            json!({"attribute_code": code, "value": shown(&code, &entry["value"], true)})
        };
        match sent {
            Value::Object(given) => given.iter().map(|(code, sent)| (code.clone(), shown(code, sent, false))).collect(),
            Value::Array(given) => given.iter().map(entry).collect(),
            other => other.clone(),
        }
    }

    /// `is_listed` says that the payload has it in Magento's own list, where a dropdown's value is an id.
    fn attribute(&self, code: &str, held: &Value, sent: &Value, is_listed: bool) -> Value {
        let letters = |text: &Value| folded(text).replace(|sign: char| !sign.is_alphanumeric(), "");
        if code == "url_key" && letters(held) == letters(sent) {
            return sent.clone();
        }
        let options = self.options.get(code).filter(|options| !options.is_empty() && !sent.is_boolean());
        let Some(options) = options else {
            let is_joined = sent.is_array() && held.is_string();
            return if is_joined { same_set(&ids_in(held).into(), sent) } else { scalar(held, sent) };
        };
        let fields = if is_listed { ["value", "label"] } else { ["label", "value"] };
        let given = if is_listed && sent.is_string() { values(&ids_in(sent).into()) } else { values(sent) };
        let id = |given: &Value| id_among(options, "value", &fields, given).map(|id| json::plain(&id));
        let ids = ids_in(held);
        if given.iter().map(id).collect::<Option<BTreeSet<_>>>() == Some(ids.iter().cloned().collect()) {
            return sent.clone();
        }
        let label = |id: &String| {
            let option = options.iter().find(|option| json::plain(&option["value"]) == *id);
            option.map_or_else(|| id.as_str().into(), |option| option["label"].clone())
        };
        match &ids[..] {
            _ if is_listed || ids.is_empty() => held.clone(),
            [only] if !sent.is_array() => label(only),
            several => several.iter().map(label).collect(),
        }
    }
}

fn is_attribute(entity: Entity, name: &str) -> bool {
    match entity {
        Entity::Products => products::is_attribute(name),
        Entity::Categories => categories::is_attribute(name),
        _ => false,
    }
}

pub(super) fn set_of<'a>(sets: &'a [Value], product: &Value) -> Option<&'a Value> {
    sets.iter().find(|set| whole(&set["attribute_set_id"]) == whole(&product["attribute_set_id"]))
}

/// The options that an attribute's value names.
pub(super) fn ids_in(value: &Value) -> Vec<String> {
    let joined = Vec::from_iter(values(value).iter().map(json::plain)).join(",");
    joined.split(',').map(str::trim).filter(|id| !id.is_empty()).map(str::to_owned).collect()
}

fn categories_of(product: &Value) -> Value {
    match &product["extension_attributes"]["category_links"] {
        Value::Array(links) => links.iter().map(|link| link["category_id"].clone()).collect(),
        _ => value_of(product, "category_ids").clone(),
    }
}

/// A payload may have one value without a list, a value twice, or blanks.
fn same_set(held: &Value, sent: &Value) -> Value {
    let [a, b] = [held, sent].map(|given| BTreeSet::from_iter(values(given).iter().map(folded)));
    if a == b { sent.clone() } else { held.clone() }
}

/// Magento stores a flag as 0 or 1, and leaves out some that are false.
fn scalar(held: &Value, sent: &Value) -> Value {
    match (sent, whole(held)) {
        (Value::Bool(_), Some(flag @ (0 | 1))) => (flag == 1).into(),
        (Value::Bool(false), _) if held.is_null() => false.into(),
        _ => held.clone(),
    }
}

/// An image's bytes are never shown again.
fn with_content(held: &Value, sent: &Value) -> Value {
    let entry = |(at, entry): (usize, &Value)| {
        let mut entry: Map<String, Value> = entry.as_object().cloned().unwrap_or_default();
        entry.extend(sent[at].get("content").map(|content| ("content".to_owned(), content.clone())));
        Value::from(entry)
    };
    list(held).iter().enumerate().map(entry).collect()
}

pub(super) fn stored_in(entity: Entity, field: &[String]) -> Vec<JsonPath> {
    let Some((name, rest)) = field.split_first() else { return vec![JsonPath::new()] };
    let below = |steps: &[&str]| steps.iter().map(|step| (*step).to_owned()).chain(rest.iter().cloned()).collect();
    let extension = |name: &str| below(&["extension_attributes", name]);
    match (entity, name.as_str()) {
        (_, "id" | STORES) | (Entity::AttributeSets, "based_on" | "group" | "attributes") => Vec::new(),
        (_, "custom_attributes") => vec![field.to_vec()],
        (Entity::Products, "attribute_set") => vec![below(&["attribute_set_id"])],
        (Entity::Products, "website_ids" | "stock_item") => vec![extension(name)],
        (Entity::Products, "category_ids") => vec![extension("category_links"), below(&["custom_attributes", name])],
        (Entity::Products, "children") => vec![extension(LINKS)],
        (Entity::Products, "configurable_attributes") => vec![extension(OPTIONS)],
        _ if is_attribute(entity, name) => vec![below(&["custom_attributes", name])],
        _ => vec![field.to_vec()],
    }
}
