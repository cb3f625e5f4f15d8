//! `on_delete` and `on_unreleased`.

use erpsync_core::config::Removal;
use schemars::json_schema;
use serde_json::Value;

use super::types::inline_schema;
use crate::system::{Content, Field, Node, Reader, Setting, TargetSettings, Visible};
use crate::{Mapping, Scope};

/// `delete`, `keep`, or fields to set.
pub enum RemovalSettings {}

inline_schema!([] RemovalSettings, |generator| {
    let set = generator.subschema_for::<SetFields>();
    json_schema!({"if": {"type": "object"}, "then": set, "else": {"enum": ["delete", "keep"]}})
});

enum SomeFields {}

inline_schema!([] SomeFields, |_| json_schema!({"type": "object", "minProperties": 1}));

crate::settings! {
    struct SetFields {
        /// Fixed values to write, in place of a delete.
        set: Field<SomeFields> = required("{status: 2}"),
    }
}

const CHOICES: &str = "write `delete`, `keep`, or fields to set, as in `{set: {status: 2}}`";

impl Reader<'_> {
    /// It looks at the target's keys and not at its requests, so that a wrong request is not reported as missing too.
    pub(super) fn removal(&mut self, target: &TargetSettings, setting: &Setting) -> Option<Removal> {
        let node = setting.node()?;
        let key = setting.name;
        let has_entity = target.entity.may_be_set();
        if matches!(node.content, Content::Map(_)) {
            let settings: SetFields = self.settings(node, "a removal")?;
            let fields = self.read_with(&settings.set, Self::fixed_fields)?;
            let help = if has_entity && target.update.is_word("never") {
                "remove `update: never`, or write `keep`"
            } else if !has_entity && !target.upsert.may_be_set() && !target.update.may_be_set() {
                "add a request such as `update: PATCH /items/${id}`, or write `keep`"
            } else {
                return Some(fields);
            };
            return self.refuse(node, format!("`{key}` sets fields, but the target never updates a record"), help);
        }
        match node.scalar().unwrap_or_default().trim().to_lowercase().as_str() {
            "keep" => Some(Removal::Keep),
            "delete" if has_entity || target.delete.may_be_set() => Some(Removal::Delete),
            "delete" => {
                let help = "add a request such as `delete: DELETE /items/${id}`, or write `keep`";
                self.refuse(node, format!("`{key}` deletes, but the target has no `delete`"), help)
            }
            _ => self.refuse(node, "this is not one of the choices", CHOICES),
        }
    }

    /// The row may be gone when these are sent, so they are computed here.
    fn fixed_fields(&mut self, node: &Node) -> Option<Removal> {
        if !matches!(&node.content, Content::Map(entries) if !entries.is_empty()) || node.get("$each").is_some() {
            return self.refuse(node, "`set` needs fields with their values", "write it as in `set: {status: 2}`");
        }
        let written = self.mapping(node, &Visible::only(&[]))?;
        let fields = Mapping::parse(&written).and_then(|mapping| mapping.apply(&Scope::new()));
        let fields = fields.map_err(|error| self.expression_error(node, &error)).ok()?;
        let Value::Object(fields) = fields else { unreachable!("a mapping with fields gives an object") };
        Some(Removal::Set(fields))
    }
}
