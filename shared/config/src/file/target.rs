use std::collections::HashSet;

use erpsync_core::config::{Connection, Removal, Request, Target, TemplateText, Writes};
use serde_json::Value;

use super::reader::{Reader, Section};
use super::request::{READS, WRITES, sends};
use super::route::{Connections, tells_partitions_apart};
use super::templates::{Sees, reads};
use super::yaml::Node;
use crate::{Scope, suggest, unavailable};

const KEYS: &[&str] =
    &["connection", "partition", "upsert", "find", "create", "update", "rows", "delete", "id", "create_only"];
const RECORD: &[&str] = &["payload", "id", "key"];

impl Reader<'_> {
    pub(super) fn target(
        &mut self,
        node: &Node,
        connections: &Connections,
        source_partitions: &[String],
        map: Option<&Value>,
    ) -> Option<Target> {
        let section = self.section(node, "a target", KEYS, unavailable::TARGET_KEYS)?;
        let id = self.optional(&section, "id", Self::id);
        let writes = self.writes(&section, id.as_deref());
        let delete = self.record_request(&section, "delete", WRITES);
        let create_only = self.optional(&section, "create_only", |this, node| this.create_only(node, map));
        let (name, connection) = self.connection_of(&section, connections)?;
        let partition = self.target_partition(&section, connection, source_partitions)?;
        let writes = writes?;
        if let (Writes::Upsert(upsert), Some(delete), None) = (&writes, &delete, section.get("id")) {
            self.refuse_other_address(&section, upsert, delete);
        }
        let (Writes::Upsert(write) | Writes::Create { create: write, .. }) = &writes else { return None };
        if !tells_partitions_apart(connection) && !sends(write, "partition") {
            self.warn_of_like_partitions(&section, "all will receive the same requests");
        }
        Some(Target {
            connection: name.clone(),
            partition,
            writes,
            on_delete: if delete.is_some() { Removal::Delete } else { Removal::Keep },
            on_unreleased: Removal::Keep,
            remember: Default::default(),
            batch: None,
            delete,
            id,
            create_only: create_only.unwrap_or_default(),
        })
    }

    fn id(&mut self, node: &Node) -> Option<TemplateText> {
        let id = self.template(node, &Sees::only(&["payload", "key", "partition", "status", "response"]))?;
        if ["payload", "key", "response"].iter().any(|name| reads(&id, name)) {
            return Some(id);
        }
        self.refuse(node, "every record would get the same id", "write it as in `${payload.sku}` or `${response.id}`")
    }

    fn writes(&mut self, section: &Section, id: Option<&str>) -> Option<Writes> {
        let id_is_answered = id.is_some_and(|id| reads(id, "response") || reads(id, "status"));
        if section.get("upsert").is_some() {
            let mend = "use either `upsert`, or `find`, `create` and `update`";
            self.forbid(section, &["find", "create", "update", "rows"], "a target with `upsert`", mend);
            let upsert = self.target_request(section, "upsert", WRITES)?;
            if id_is_answered {
                self.refuse_early_id(section, "upsert", &upsert);
            }
            return Some(Writes::Upsert(upsert));
        }
        if !section.may_have("create") && !section.may_have("upsert") {
            let mend = "add `upsert: PUT /items/${id}`, or `create: POST /items` if the target assigns ids";
            self.error(section.node, "a target needs `upsert` or `create`", mend);
        }
        self.create_writes(section, id_is_answered || section.get("id").is_none())
    }

    fn create_writes(&mut self, section: &Section, id_is_answered: bool) -> Option<Writes> {
        let find = self.record_request(section, "find", READS);
        let create = self.target_request(section, "create", WRITES);
        let update = self.target_request(section, "update", WRITES);
        let rows = self.optional(section, "rows", Self::json_path).unwrap_or_default();
        for (key, request) in [("find", &find), ("create", &create)] {
            if let Some(request) = request.as_ref().filter(|_| id_is_answered) {
                self.refuse_early_id(section, key, request);
            }
        }
        if let Some(node) = section.get("create").filter(|_| !section.may_have("find")) {
            self.forbid(section, &["rows"], "a target without `find`", "remove it, or add `find`");
            let message = "there is no `find`, so a create whose answer is lost cannot be looked up";
            self.warn(node, message, "add a request such as `find: GET /items?code=${payload.code}`");
        }
        Some(Writes::Create { find: find.map(Box::new), rows, create: create?, update: update.map(Box::new) })
    }

    fn refuse_early_id(&mut self, section: &Section, key: &str, request: &Request) {
        if let Some(node) = section.get(key).filter(|_| sends(request, "id")) {
            let message = format!("`{key}` reads `id`, which is not known until the target answers");
            self.error(node, message, "read `payload` or `key` here, or compute `id` from them");
        }
    }

    /// The default `id` is the source's key, which may be the address of another record.
    fn refuse_other_address(&mut self, section: &Section, upsert: &Request, delete: &Request) {
        let in_url = |name| reads(&upsert.path, name) || upsert.query.iter().any(|(_, value)| reads(value, name));
        let by_payload = in_url("payload") && !in_url("id") && !in_url("key");
        if let Some(node) = section.get("delete").filter(|_| by_payload && sends(delete, "id")) {
            let message = "`delete` reads `id`, which is the source's key, but `upsert` names the record by `payload`";
            self.error(node, message, "set `id` to what `upsert` uses, as in `id: ${payload.code}`");
        }
    }

    fn target_request(&mut self, section: &Section, key: &str, methods: &[&str]) -> Option<Request> {
        self.request(section.get(key)?, methods, &Sees::only(RECORD).and(&["partition"]))
    }

    /// A request that carries no payload, and so would address all records unless it names one.
    fn record_request(&mut self, section: &Section, key: &str, methods: &[&str]) -> Option<Request> {
        let request = self.target_request(section, key, methods)?;
        if RECORD.iter().any(|name| sends(&request, name)) {
            return Some(request);
        }
        let mend = "read `id`, `key` or a field of `payload` in its path, query or body";
        self.refuse(section.get(key)?, format!("`{key}` does not say which record it means"), mend)
    }

    fn create_only(&mut self, node: &Node, map: Option<&Value>) -> Option<Vec<String>> {
        let fields = self.fields(node)?;
        if let Some(mapped) = map.and_then(Value::as_object).filter(|mapped| !mapped.is_empty())
            && let Some(field) = fields.iter().find(|field| !mapped.contains_key(*field))
        {
            let mend = suggest::choose_from(field, &mapped.keys().map(String::as_str).collect::<Vec<_>>());
            return self.refuse(node, format!("`{field}` is not a top-level field of `map`"), mend);
        }
        Some(fields)
    }

    fn target_partition(&mut self, section: &Section, to: &Connection, from: &[String]) -> Option<TemplateText> {
        let node = match (section.get("partition"), &to.partitions[..]) {
            (None, [only]) => return Some(only.clone()),
            _ => self.require(section, "partition", "${partition}")?,
        };
        let text = self.text(node)?;
        let template = self.check_template(node, &text, &Sees::only(&["partition"]))?;
        let known: HashSet<_> = to.partitions.iter().collect();
        for source in from {
            let computed = template.text(&Scope::new().with("partition", &source.as_str().into()));
            let computed = computed.map_err(|error| self.expression_error(node, &error)).ok()?;
            if !known.contains(&computed) {
                let message =
                    format!("the source's partition `{source}` would go to `{computed}`, which the target lacks");
                let names: Vec<_> = to.partitions.iter().map(String::as_str).collect();
                return self.refuse(node, message, suggest::choose_from(&computed, &names));
            }
        }
        Some(text)
    }
}
