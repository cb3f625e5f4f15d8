use std::collections::BTreeMap;

use erpsync_core::config::{Connection, ConnectionKind, Removal, Request, Target, TemplateText, Writes};
use serde_json::Value;

use super::entity::is_never;
use super::partitions::{known_to, mend_for};
use super::reader::{Reader, Section};
use super::request::{READS, WRITES, sends};
use super::route::{Connections, tells_partitions_apart};
use super::templates::{Sees, reads};
use super::yaml::{Entry, Node};
use crate::Scope;

const KEYS: &[&str] = &[
    "connection",
    "partition",
    "upsert",
    "find",
    "create",
    "update",
    "rows",
    "delete",
    "id",
    "entity",
    "match",
    "create_only",
    "on_delete",
    "on_unreleased",
    "remember",
    "batch",
    "store",
    "stores",
];
pub(super) const TABLE_KEYS: &[&str] = &["table", "columns", "partition_column"];
/// Stands for the partitions that a system may list.
const UNFORESEEN_PARTITION: &str = "987654321";
const RECORD: &[&str] = &["payload", "id", "key"];

impl Reader<'_> {
    pub(super) fn target(
        &mut self,
        node: &Node,
        connections: &Connections,
        from: Option<&Connection>,
        map: Option<&Value>,
    ) -> Option<Target> {
        let section = self.section(node, "a target", &[KEYS, TABLE_KEYS].concat())?;
        if TABLE_KEYS.iter().any(|key| section.get(key).is_some()) {
            let (name, _) = self.connection_of(&section, connections)?;
            self.forbid(&section, TABLE_KEYS, &format!("a target in `{name}`"), "name a postgres connection");
            return None;
        }
        let kind = connections.named_by(node).map(|connection| connection.kind);
        let (id, writes, delete) = if section.may_have("entity") {
            (None, self.entity_writes(&section, kind, map), None)
        } else {
            let id = self.optional(&section, "id", Self::id);
            let writes = self.writes(&section, id.as_deref());
            (id, writes, self.record_request(&section, "delete", WRITES))
        };
        let [on_delete, on_unreleased] = ["on_delete", "on_unreleased"].map(|key| self.removal(&section, key));
        let (remember, batch) = (self.optional(&section, "remember", Self::remember), self.batch(&section));
        let create_only = self.optional(&section, "create_only", |this, node| this.top_level_fields(node, map));
        let (name, connection) = self.connection_of(&section, connections)?;
        if connection.kind == ConnectionKind::Sqs {
            let message = format!("`{name}` is an sqs connection, which can only be a source");
            return self.refuse(section.get("connection")?, message, "name a connection of another type");
        }
        self.check_entity_connection(&section, connection);
        let partition = self.target_partition(&section, connection, from)?;
        let writes = writes?;
        if let (Writes::Upsert(upsert), None) = (&writes, section.get("id")) {
            self.check_address_is_id(&section, upsert, delete.as_ref());
        }
        let names_partition = matches!(&writes, Writes::Upsert(write) | Writes::Create { create: write, .. } if sends(write, "partition"));
        if !tells_partitions_apart(connection) && !names_partition {
            self.warn_of_like_partitions(&section, "all will receive the same requests");
        }
        let target = Target {
            connection: name.clone(),
            partition,
            writes,
            on_delete: on_delete.unwrap_or(if delete.is_some() { Removal::Delete } else { Removal::Keep }),
            on_unreleased: on_unreleased.unwrap_or(Removal::Keep),
            remember: remember.unwrap_or_default(),
            batch,
            delete,
            id,
            create_only: create_only.unwrap_or_default(),
            bulk_deadline: None,
            store: None,
        };
        self.check_writes_read_map(&section, &target, map);
        Some(self.magento_target(&section, connection.kind, map, target))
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
        self.forbid(section, &["match"], "a target without `entity`", "look records up with `find`");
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
            self.error(section.node, "a target needs `upsert` or `create`, or an odata `entity`", mend);
        }
        self.create_writes(section, id_is_answered || section.get("id").is_none())
    }

    fn create_writes(&mut self, section: &Section, id_is_answered: bool) -> Option<Writes> {
        let find = self.record_request(section, "find", READS);
        let create = self.target_request(section, "create", WRITES);
        let update = match section.get("update").filter(|node| is_never(node)) {
            Some(node) => {
                let mend = "leave `update` out, and a record is written once";
                self.refuse(node, "`update: never` is for a target with `entity`", mend)
            }
            None => self.target_request(section, "update", WRITES),
        };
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
    fn check_address_is_id(&mut self, section: &Section, upsert: &Request, delete: Option<&Request>) {
        let in_url = |name| reads(&upsert.path, name) || upsert.query.iter().any(|(_, value)| reads(value, name));
        let by_payload = in_url("payload") && !in_url("id") && !in_url("key");
        let mend = "set `id` to what `upsert` uses, as in `id: ${payload.code}`";
        if let Some(node) = section.get("delete").filter(|_| by_payload && delete.is_some_and(|it| sends(it, "id"))) {
            let message = "`delete` reads `id`, which is the source's key, but `upsert` names the record by `payload`";
            self.error(node, message, mend);
        } else if let Some(node) = section.get("upsert").filter(|_| by_payload) {
            let message = "`upsert` names the record by `payload`, so renamed and clashing records go unnoticed";
            self.warn(node, message, mend);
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

    fn remember(&mut self, node: &Node) -> Option<BTreeMap<String, TemplateText>> {
        let sees = Sees::only(RECORD).and(&["partition", "status", "response"]);
        let entries = self.entries(node)?;
        let value = |entry: &Entry| {
            let text = self.template(&entry.value, &sees)?;
            if text.contains("${") {
                return Some((entry.key.to_string(), text));
            }
            self.refuse(&entry.value, "every record would remember the same text", "write it as in `${response.url}`")
        };
        Some(entries.into_iter().filter_map(value).collect())
    }

    fn target_partition(
        &mut self,
        section: &Section,
        to: &Connection,
        from: Option<&Connection>,
    ) -> Option<TemplateText> {
        let node = match (section.get("partition"), &to.partitions[..]) {
            (None, [only]) => return Some(only.clone()),
            _ => self.require(section, "partition", "${partition}")?,
        };
        let text = self.text(node)?;
        let template = self.check_template(node, &text, &Sees::only(&["partition"]))?;
        let Some(from) = from else { return Some(text) };
        let goes_to = |source: &str| template.text(&Scope::new().with("partition", &source.into()));
        let is_known = known_to(to);
        if from.listing.is_some() && reads(&text, "partition") {
            if to.listing.is_some() || goes_to(UNFORESEEN_PARTITION).is_ok_and(|name| is_known(&name)) {
                return Some(text);
            }
            let message =
                "the source has `all` its partitions, and a new one would go to a partition that the target lacks";
            return self.refuse(
                node,
                message,
                "give the target's connection `all` its partitions too, or list the source's",
            );
        }
        let any = from.listing.as_ref().map(|_| UNFORESEEN_PARTITION);
        for source in from.partitions.iter().map(String::as_str).chain(any) {
            let computed = goes_to(source).map_err(|error| self.expression_error(node, &error)).ok()?;
            if !is_known(&computed) {
                let subject =
                    if any.is_some() { "records".into() } else { format!("the source's partition `{source}`") };
                let message = format!("{subject} would go to `{computed}`, which the target lacks");
                return self.refuse(node, message, mend_for(&to.partitions, to.listing.as_ref(), &computed));
            }
        }
        Some(text)
    }
}
