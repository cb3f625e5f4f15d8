//! A target's `read` and `on_mismatch`.

use erpsync_core::config::{Route, TargetRead, TemplateText, Verification, Writes};
use serde_json::Value;

use super::paging::PagingSettings;
use super::request::{READS, RequestSettings};
use crate::system::{Choices, Field, FieldPath, Node, Reader, Settings, TargetSettings, Text, Tree, Visible};
use crate::{Template, suggest};

pub(super) const NEEDS_NO_READ: &str = "remove it: erpsync knows how to read this target";

crate::settings! {
    pub struct TargetReadSettings {
        /// The request for all records.
        list: Field<RequestSettings>,
        /// The request for one record. It sees `id`, `key`, `partition` and `payload`.
        get: Field<RequestSettings>,
        /// Where a reply has its records: a.b or /a/b. The default is the whole body.
        rows: Field<FieldPath>,
        /// How `list` is read in pages.
        paging: Field<PagingSettings>,
        /// A record's id as links have it, from the record's fields, as in ${sku}. The default follows the target's
        /// `id`, and is else the field `id`.
        id: Field<Text>,
        /// The payload's fields that a record has elsewhere or in another form, from the record's fields.
        map: Field<Tree>,
    } + {"anyOf": [{"required": ["list"]}, {"required": ["get"]}]}
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnMismatch {
    Report,
    Repair,
}

impl Choices for OnMismatch {
    const CHOICES: &[(&str, Self)] = &[("report", Self::Report), ("repair", Self::Repair)];
}

impl Reader<'_> {
    /// `target` may be a table, whose `read` is refused with its other keys.
    pub(super) fn verification(&mut self, target: &Node, is_table: bool, map: Option<&Value>) -> Verification {
        let TargetSettings { sink, read, entity, .. } = TargetSettings::of(target);
        let repairs = self.read(&sink.on_mismatch) == Some(OnMismatch::Repair);
        if entity.is_set() && !is_table {
            self.forbid(&[&read], "a target with `entity`", NEEDS_NO_READ);
        }
        let node = read.node().filter(|_| !is_table && !entity.is_set());
        Verification { read: node.and_then(|node| self.target_read(node, map)).map(Box::new), repairs }
    }

    fn target_read(&mut self, node: &Node, map: Option<&Value>) -> Option<TargetRead> {
        let help = "write it as in `read: {list: GET /items, get: \"GET /items/${id}\"}`";
        if node.scalar().is_some() {
            return self.refuse(node, "`read` has keys of its own", help);
        }
        let settings: TargetReadSettings = self.settings(node, "`read`")?;
        if !settings.list.may_be_set() && !settings.get.may_be_set() {
            self.error(node, "`read` needs `list` or `get`", help);
        } else if !settings.list.may_be_set() {
            self.forbid(&[&settings.paging], "a `read` without `list`", "remove it, or add `list`");
        }
        let id = self.read_with(&settings.id, Self::id_in_record);
        let is_one_field = |id: &TemplateText| Template::parse(id).is_ok_and(|id| id.plain_field().is_some());
        let by_key = settings.paging.node().and_then(|paging| paging.get("type")).filter(|kind| kind.is_word("key"));
        if let Some(kind) = by_key.filter(|_| !id.as_ref().is_none_or(is_one_field)) {
            let help = "use another type of paging, or write `id` as in `${sku}`";
            self.error(kind, "paging by key needs an `id` that is one field", help);
        }
        let visible = Visible::only(&["partition"]);
        Some(TargetRead {
            list: self.read_with(&settings.list, |this, node| this.request(node, READS, &visible)),
            get: self.record_request(&settings.get, READS),
            rows: self.read_or_empty(&settings.rows),
            paging: self.read_with(&settings.paging, |this, node| this.paging(node, 1)),
            id,
            map: self.read_with(&settings.map, |this, node| this.fields_in_record(node, map)),
        })
    }

    fn id_in_record(&mut self, node: &Node) -> Option<TemplateText> {
        let text = self.text(node)?;
        let template = self.check_template(node, &text, &Visible::Row)?;
        if template.uses().is_empty() {
            return self.refuse(node, "every record would have the same id", "write it as in `${sku}`");
        }
        Some(text)
    }

    /// A field that the payload never has would be compared with nothing.
    fn fields_in_record(&mut self, node: &Node, map: Option<&Value>) -> Option<Value> {
        let written = self.mapping(node, &Visible::Row)?;
        let Some(fields) = written.as_object().filter(|fields| !fields.contains_key("$each")) else {
            let help = "write it as in `price: ${cents / 100}`";
            return self.refuse(node, "this `map` needs the payload's fields", help);
        };
        if let Some(mapped) = map.and_then(Value::as_object).filter(|it| !it.is_empty() && !it.contains_key("$each"))
            && let Some(field) = fields.keys().find(|field| !mapped.contains_key(*field))
        {
            let message = format!("`{field}` is not a top-level field of the route's `map`");
            return self.refuse(node.entry(field)?.key_at, message, suggest::choose_among(field, mapped.keys()));
        }
        Some(written)
    }

    /// Reports at `node` if the route's target cannot be verified. `asker` is the setting that wants it to be.
    pub(super) fn require_readable_target(&mut self, route: &Route, node: &Node, asker: &str) {
        let is_written_out = |writes: &Writes| matches!(writes, Writes::Upsert(_) | Writes::Create { find: None, .. });
        if route.target_connection().is_none() {
            self.error(
                node,
                format!("`{asker}` needs a target, and this route has none"),
                "remove it, or add `target`",
            );
        } else if route.verification.read.is_none() && route.target.iter().any(|it| is_written_out(&it.writes)) {
            let help = "add `read` to the target, as in `read: {list: GET /items, get: \"GET /items/${id}\"}`";
            self.error(node, format!("`{asker}` reads the target, which has neither `read` nor `find`"), help);
        }
    }
}
