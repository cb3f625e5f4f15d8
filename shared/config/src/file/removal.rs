//! `on_delete` and `on_unreleased`.

use erpsync_core::config::Removal;
use serde_json::Value;

use super::entity::is_never;
use super::reader::{Reader, Section};
use super::templates::Sees;
use super::yaml::{Content, Node};
use crate::{Mapping, Scope};

const CHOICES: &str = "write `delete`, `keep`, or fields to set, as in `{set: {status: 2}}`";

impl Reader<'_> {
    /// Goes by the target's keys, so that a request that is wrong is not reported as missing too.
    pub(super) fn removal(&mut self, target: &Section, key: &str) -> Option<Removal> {
        let (node, has_entity) = (target.get(key)?, target.may_have("entity"));
        if matches!(node.content, Content::Map(_)) {
            let section = self.section(node, "a removal", &["set"])?;
            let fields = self.required(&section, "set", "{status: 2}", Self::fixed_fields)?;
            let mend = if has_entity && target.get("update").is_some_and(is_never) {
                "remove `update: never`, or write `keep`"
            } else if !has_entity && !target.may_have("upsert") && !target.may_have("update") {
                "add a request such as `update: PATCH /items/${id}`, or write `keep`"
            } else {
                return Some(fields);
            };
            return self.refuse(node, format!("`{key}` sets fields, but the target never updates a record"), mend);
        }
        match node.scalar().unwrap_or_default().trim().to_lowercase().as_str() {
            "keep" => Some(Removal::Keep),
            "delete" if has_entity || target.may_have("delete") => Some(Removal::Delete),
            "delete" => {
                let mend = "add a request such as `delete: DELETE /items/${id}`, or write `keep`";
                self.refuse(node, format!("`{key}` deletes, but the target has no `delete`"), mend)
            }
            _ => self.refuse(node, "this is not one of the choices", CHOICES),
        }
    }

    /// The row may be gone when these are sent, so they are computed here.
    fn fixed_fields(&mut self, node: &Node) -> Option<Removal> {
        if !matches!(&node.content, Content::Map(entries) if !entries.is_empty()) || node.get("$each").is_some() {
            return self.refuse(node, "`set` needs fields with their values", "write it as in `set: {status: 2}`");
        }
        let shape = self.mapping(node, &Sees::only(&[]))?;
        let fields = Mapping::parse(&shape).and_then(|mapping| mapping.apply(&Scope::new()));
        let fields = fields.map_err(|error| self.expression_error(node, &error)).ok()?;
        let Value::Object(fields) = fields else { unreachable!("a mapping with fields gives an object") };
        Some(Removal::Set(fields))
    }
}
