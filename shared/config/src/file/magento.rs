//! What only Magento's sources and targets take: store views, the bulk API and a filter's syntax.

use std::time::Duration;

use erpsync_core::config::{ConnectionKind, Source, Target, Writes};
use serde_json::{Map, Value};

use super::entity::is_never;
use super::reader::{Reader, Section};
use super::templates::Sees;
use super::yaml::{Content, Node};
use crate::systems::magento::{BULK_DEADLINE, STORES, parse_filter};
use crate::{Scope, Template};

/// The most that a shop with input limits takes.
const STOCK_BATCH: u32 = 20;
const CODE_MEND: &str = "write the code as the shop has it under Stores > All Stores, as in `en`";

impl Reader<'_> {
    pub(super) fn magento_source(&mut self, section: &Section, source: &Source) {
        self.forbid(section, &["expand"], "a magento source", "remove it");
        // Magento answers any other character with an empty document.
        let is_plain = |field: &String| field.chars().all(|it| it.is_ascii_alphanumeric() || "_[],".contains(it));
        if let Some(node) = section.get("fields").filter(|_| !source.fields.iter().all(is_plain)) {
            self.error(node, "Magento takes only names and brackets here", "write a part as in `\"items[sku,price]\"`");
        }
        let sample = |text: &String| Template::parse(text)?.text(&Scope::new().with("partition", &"1".into()));
        if let (Some(node), Some(Ok(filter))) = (section.get("filter"), source.filter.as_ref().map(sample))
            && let Err(cause) = parse_filter(&filter)
        {
            self.error(
                node,
                cause,
                "write it as in `status in (pending, processing) and (store_id = 1 or store_id = 2)`",
            );
        }
    }

    /// Adds Magento's own keys to a target, or refuses them if it is another system's.
    pub(super) fn magento_target(
        &mut self,
        section: &Section,
        kind: ConnectionKind,
        map: Option<&Value>,
        mut target: Target,
    ) -> Target {
        let batch = section.get("batch");
        let (Writes::Entity { entity, .. }, ConnectionKind::Magento) = (&target.writes, kind) else {
            let own = [section.node.entry("store"), section.node.entry(STORES)];
            let of_batch = ["async", "deadline"].map(|key| batch.and_then(|batch| batch.entry(key)));
            for entry in own.into_iter().chain(of_batch).flatten() {
                self.error(
                    entry.key_at,
                    format!("`{}` is only for a magento target with `entity`", entry.key),
                    "remove it",
                );
            }
            return target;
        };
        let (owner, is_stock) = (format!("a target of `{entity}`"), entity == "stock");
        match entity.as_str() {
            "attribute_sets" => self.forbid(section, &["store", STORES, "batch"], &owner, "remove it"),
            "stock" => self.forbid(section, &["store", STORES], &owner, "remove it: stock is kept by `source_code`"),
            "customers" => self.forbid(section, &[STORES], &owner, "remove it: a customer is the same in all views"),
            _ => {}
        }
        if is_stock || entity == "products" {
            self.check_sku(section, map, is_stock);
        }
        let has_steps = section.get(STORES).is_some()
            || (entity == "attribute_sets" && map.is_some_and(|map| map.get("attributes").is_some()));
        if let Some(node) = section.get("update").filter(|node| has_steps && is_never(node)) {
            let cause = "such a record takes several requests, and only an update finishes one that was broken off";
            self.error(node, cause, "remove `update`, and list what must not change in `create_only`");
        }
        let is_batched_anyway = is_stock || entity == "attribute_sets";
        target.bulk_deadline = batch.and_then(|batch| self.bulk_deadline(batch, is_batched_anyway));
        target.batch = target.batch.or(is_stock.then_some(STOCK_BATCH));
        target.store = self.optional(section, "store", Self::store_code).filter(|code| code != "all");
        target
    }

    fn check_sku(&mut self, section: &Section, map: Option<&Value>, is_stock: bool) {
        if map.and_then(Value::as_object).is_some_and(|fields| !fields.contains_key("sku")) {
            self.error(section.node, "the shop knows these records by SKU", "add `sku` to `map`");
        }
        let is_usual =
            |field: &Node| field.scalar() == Some("sku") || (is_stock && field.scalar() == Some("source_code"));
        if let Some(node) = section.get("match").filter(|node| !node.items().iter().all(is_usual)) {
            self.error(node, "the shop finds these records only by SKU", "remove `match`");
        }
        if let Some(node) = section.get("update").filter(|node| is_stock && is_never(node)) {
            self.error(node, "stock is always updated", "remove `update`");
        }
    }

    fn bulk_deadline(&mut self, batch: &Node, is_batched_anyway: bool) -> Option<Duration> {
        let deadline = batch.get("deadline");
        if batch.get("async").map_or(Some(false), |node| self.truth(node))? {
            let Some(node) = deadline else { return Some(BULK_DEADLINE) };
            let stated = self.duration(node)?;
            return if stated.is_zero() {
                self.refuse(node, "the deadline is zero", "write `2m`")
            } else {
                Some(stated)
            };
        }
        if let Some(node) = deadline {
            self.error(node, "`deadline` is for the bulk API", "add `async: true`, or remove it");
        } else if !is_batched_anyway {
            self.error(batch, "Magento takes several of these at once only through its bulk API", "add `async: true`");
        }
        None
    }

    fn store_code(&mut self, node: &Node) -> Option<String> {
        let code = self.literal(node)?;
        if is_store_code(&code) { Some(code) } else { self.refuse(node, "this is no store view's code", CODE_MEND) }
    }

    /// The views' fields become a part of the payload, so that a change in one is a change of the record.
    pub(super) fn map_with_stores(&mut self, route: &Section, map: Option<Value>) -> Option<Value> {
        let Some(node) = route.get("target").and_then(|target| target.get(STORES)) else { return map };
        let mut views = Map::new();
        for entry in self.entries(node).unwrap_or_default() {
            let has_fields = matches!(entry.value.content, Content::Map(_)) && entry.value.get("$each").is_none();
            if &*entry.key == "all" {
                self.error(entry.key_at, "`all` is no store view", "move these fields to `map`");
            } else if !is_store_code(&entry.key) {
                self.error(entry.key_at, "this is no store view's code", CODE_MEND);
            } else if !has_fields {
                self.error(&entry.value, "a store view needs fields", "write it as in `{name: \"${ForeignName}\"}`");
            } else if let Some(fields) = self.mapping(&entry.value, &Sees::Related) {
                views.insert(entry.key.to_string(), fields);
            }
        }
        match map {
            Some(Value::Object(mut fields)) if !fields.contains_key(STORES) && !fields.contains_key("$each") => {
                fields.insert(STORES.into(), views.into());
                Some(fields.into())
            }
            None if route.may_have("map") => None,
            _ => {
                self.refuse(node, "`stores` needs a `map` of fields, with no `stores` of its own", "add or mend `map`")
            }
        }
    }
}

fn is_store_code(code: &str) -> bool {
    code.starts_with(|first: char| first.is_ascii_alphabetic())
        && code.chars().all(|character| character.is_ascii_alphanumeric() || matches!(character, '_' | '-'))
}
