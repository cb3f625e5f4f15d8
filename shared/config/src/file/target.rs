//! A route's `target`, when its records are written one by one.

use std::collections::BTreeMap;

use erpsync_core::config::{Connection, Removal, Request, Target, TemplateText, Writes};
use serde_json::Value;

use super::partitions::{help_for, known_to};
use super::removal::RemovalSettings;
use super::request::{READS, RequestSettings, WRITES, sends};
use super::settings::merged;
use super::verification::{OnMismatch, TargetReadSettings};
use crate::system::{
    BatchSettings, Entry, Field, FieldPath, KeySpec, Literal, MapOf, Name, Names, Node, OneOf, Reader, Role, Setting,
    Settings, System, Text, TextOrNumber, Visible, reads,
};
use crate::{Scope, Systems};

/// Stands for the partitions that a system may list.
const UNFORESEEN_PARTITION: &str = "987654321";
/// The variables by which a request can name a record.
const RECORD: &[&str] = &["payload", "id", "key"];

crate::settings! {
    /// What a target of records and a table have in common.
    pub struct SinkSettings {
        /// The connection that is written.
        connection: Field<Name> = required("NAME"),
        /// Whether a scheduled `verify` only reports what differs or is missing, or also sends it again.
        on_mismatch: Field<OneOf<OnMismatch>> = default("report"),
    }

    pub struct TargetSettings {
        sink: SinkSettings,
        /// The company that receives the records. Required if the connection has several.
        partition: Field<TextOrNumber>,
        /// One request that creates or replaces, and is safe to repeat.
        upsert: Field<RequestSettings>,
        /// The request that looks a record up before it is created.
        find: Field<RequestSettings>,
        /// The request for a new record.
        create: Field<RequestSettings>,
        /// The request for a changed record; without it, a record is written once. With `entity`: `never` or `always`.
        update: Field<RequestSettings>,
        /// Where the answer to `find` has its matches: a.b or /a/b.
        rows: Field<FieldPath>,
        /// The request for a deleted record.
        delete: Field<RequestSettings>,
        /// The record's id in the target. The default is the key with `upsert`, and ${response.id} with `create`.
        id: Field<Text>,
        /// For OData and named systems: the entity set that is written, in place of requests.
        entity: Field<Literal>,
        /// With `entity`: the top-level payload fields that find a record again.
        r#match: Field<Names>,
        /// Top-level payload fields that are sent only on create.
        create_only: Field<Names>,
        /// What happens to a record whose row is deleted: `delete`, `keep` or {set: {…}}. Required with `entity`.
        on_delete: Field<RemovalSettings>,
        /// What happens to a record that is no longer released: `delete`, `keep` or {set: {…}}.
        on_unreleased: Field<RemovalSettings> = default("keep"),
        /// Values to keep from the target's answers, for the third argument of `link`.
        remember: Field<MapOf<Text>>,
        /// With `entity`: sends several records at once. Results stay per record.
        batch: Field<BatchSettings>,
        /// For a target with requests of its own: how its records are read back. Without it, `find` serves.
        read: Field<TargetReadSettings>,
    }
}

/// With every system's keys, so that one in the wrong place gets a better message than an unknown key.
pub(super) fn target_keys(systems: Systems) -> Vec<KeySpec> {
    merged([TargetSettings::keys()].into_iter().chain(systems.all().map(System::target_keys)))
}

impl Reader<'_> {
    pub(super) fn target(&mut self, node: &Node, from: Option<&Connection>, map: Option<&Value>) -> Option<Target> {
        let settings = TargetSettings::bind(&self.section(node, "a target", target_keys(self.systems))?);
        let named = &settings.sink.connection;
        if let Some(database) = self.systems.with_role(Role::Tables).find(|it| node.has_any(&it.target_keys())) {
            let (name, _) = self.connection_of(named)?;
            let help = format!("name {} connection", database.a_name());
            self.forbid_keys(&settings.section, &database.target_keys(), &format!("a target in `{name}`"), &help);
            return None;
        }
        let (id, writes, delete) = if settings.entity.may_be_set() {
            (None, self.entity_writes(&settings, self.system_named_by(named), map), None)
        } else {
            let id = self.read_with(&settings.id, Self::id);
            let writes = self.writes(&settings, id.as_deref());
            (id, writes, self.record_request(&settings.delete, WRITES))
        };
        let on_delete = self.removal(&settings, &settings.on_delete);
        let on_unreleased = self.removal(&settings, &settings.on_unreleased);
        let remember = self.read_with(&settings.remember, Self::remember);
        let batch = self.batch(&settings);
        let create_only = self.read_with(&settings.create_only, |this, node| this.top_level_fields(node, map));
        let (name, connection) = self.connection_of(named)?;
        let system = self.systems.of(&connection);
        if system.capabilities().role == Role::Queue {
            let message = format!("`{name}` is {} connection, which can only be a source", system.a_name());
            return self.refuse(named.node()?, message, "name a connection of another type");
        }
        system.check_target(self, &settings);
        let partition = self.target_partition(&settings, &connection, from)?;
        let writes = writes?;
        if let (Writes::Upsert(upsert), None) = (&writes, settings.id.node()) {
            self.check_address_is_id(&settings, upsert, delete.as_ref());
        }
        if !matches!(&writes, Writes::Upsert(write) | Writes::Create { create: write, .. } if sends(write, "partition"))
        {
            self.warn_of_identical_partitions(named, &connection, "all will receive the same requests");
        }
        let mut target = Target {
            connection: name,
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
        self.check_writes_read_map(node, &target, map);
        let has_entity = matches!(target.writes, Writes::Entity { .. });
        self.refuse_keys_of_others(&settings, has_entity.then_some(system));
        if has_entity {
            system.entity_target(self, &settings, map, &mut target);
        }
        Some(target)
    }

    /// Refuses the keys that systems add to a target and its `batch`, except those of `own`.
    fn refuse_keys_of_others(&mut self, settings: &TargetSettings, own: Option<&dyn System>) {
        let written = |system: &dyn System| {
            let mut entries = settings.section.node.entries_among(&system.target_keys());
            entries.extend(settings.batch.node().iter().flat_map(|batch| batch.entries_among(&system.batch_keys())));
            entries
        };
        let allowed = own.map(written).unwrap_or_default();
        for other in self.systems.all() {
            for entry in written(other).into_iter().filter(|entry| allowed.iter().all(|it| it.key != entry.key)) {
                let message = format!("`{}` is only for {} target with `entity`", entry.key, other.a_name());
                self.error(entry.key_at, message, "remove it");
            }
        }
    }

    fn id(&mut self, node: &Node) -> Option<TemplateText> {
        let id = self.template(node, &Visible::only(&["payload", "key", "partition", "status", "response"]))?;
        if ["payload", "key", "response"].iter().any(|name| reads(&id, name)) {
            return Some(id);
        }
        self.refuse(node, "every record would get the same id", "write it as in `${payload.sku}` or `${response.id}`")
    }

    fn writes(&mut self, settings: &TargetSettings, id: Option<&str>) -> Option<Writes> {
        let id_is_in_response = id.is_some_and(|id| reads(id, "response") || reads(id, "status"));
        self.forbid(&[&settings.r#match], "a target without `entity`", "look records up with `find`");
        if settings.upsert.is_set() {
            let help = "use either `upsert`, or `find`, `create` and `update`";
            self.forbid(
                &[&settings.find, &settings.create, &settings.update, &settings.rows],
                "a target with `upsert`",
                help,
            );
            let upsert = self.target_request(&settings.upsert, WRITES)?;
            if id_is_in_response {
                self.refuse_early_id(&settings.upsert, &upsert);
            }
            return Some(Writes::Upsert(upsert));
        }
        if !settings.create.may_be_set() && !settings.upsert.may_be_set() {
            let help = "add `upsert: PUT /items/${id}`, or `create: POST /items` if the target assigns ids";
            self.error(&settings.section.node, "a target needs `upsert` or `create`, or an odata `entity`", help);
        }
        self.create_writes(settings, id_is_in_response || !settings.id.is_set())
    }

    fn create_writes(&mut self, settings: &TargetSettings, id_is_in_response: bool) -> Option<Writes> {
        let find = self.record_request(&settings.find, READS);
        let create = self.target_request(&settings.create, WRITES);
        let update = match settings.update.node().filter(|node| node.is_word("never")) {
            Some(node) => {
                let help = "leave `update` out, and a record is written once";
                self.refuse(node, "`update: never` is for a target with `entity`", help)
            }
            None => self.target_request(&settings.update, WRITES),
        };
        let rows = self.read(&settings.rows).unwrap_or_default();
        for (setting, request) in [(&settings.find, &find), (&settings.create, &create)] {
            if let Some(request) = request.as_ref().filter(|_| id_is_in_response) {
                self.refuse_early_id(setting, request);
            }
        }
        if let Some(node) = settings.create.node().filter(|_| !settings.find.may_be_set()) {
            self.forbid(&[&settings.rows], "a target without `find`", "remove it, or add `find`");
            let message = "there is no `find`, so a create whose answer is lost cannot be looked up";
            self.warn(node, message, "add a request such as `find: GET /items?code=${payload.code}`");
        }
        Some(Writes::Create { find: find.map(Box::new), rows, create: create?, update: update.map(Box::new) })
    }

    fn refuse_early_id(&mut self, setting: &Setting, request: &Request) {
        if let Some(node) = setting.node().filter(|_| sends(request, "id")) {
            let message = format!("`{}` reads `id`, which is not known until the target answers", setting.name);
            self.error(node, message, "read `payload` or `key` here, or compute `id` from them");
        }
    }

    /// The default `id` is the source's key, which may be the address of another record.
    fn check_address_is_id(&mut self, settings: &TargetSettings, upsert: &Request, delete: Option<&Request>) {
        let in_url = |name| reads(&upsert.path, name) || upsert.query.iter().any(|(_, value)| reads(value, name));
        let by_payload = in_url("payload") && !in_url("id") && !in_url("key");
        let help = "set `id` to what `upsert` uses, as in `id: ${payload.code}`";
        if let Some(node) = settings.delete.node().filter(|_| by_payload && delete.is_some_and(|it| sends(it, "id"))) {
            let message = "`delete` reads `id`, which is the source's key, but `upsert` names the record by `payload`";
            self.error(node, message, help);
        } else if let Some(node) = settings.upsert.node().filter(|_| by_payload) {
            let message = "`upsert` names the record by `payload`, so renamed and clashing records go unnoticed";
            self.warn(node, message, help);
        }
    }

    fn target_request(&mut self, setting: &Setting, methods: &[&str]) -> Option<Request> {
        self.request(setting.node()?, methods, &Visible::only(RECORD).and(&["partition"]))
    }

    /// A request that carries no payload, and so would address all records unless it names one.
    pub(super) fn record_request(&mut self, setting: &Setting, methods: &[&str]) -> Option<Request> {
        let request = self.target_request(setting, methods)?;
        if RECORD.iter().any(|name| sends(&request, name)) {
            return Some(request);
        }
        let help = "read `id`, `key` or a field of `payload` in its path, query or body";
        self.refuse(setting.node()?, format!("`{}` does not say which record it means", setting.name), help)
    }

    fn remember(&mut self, node: &Node) -> Option<BTreeMap<String, TemplateText>> {
        let visible = Visible::only(RECORD).and(&["partition", "status", "response"]);
        let entries = self.entries(node)?;
        let value = |entry: &Entry| {
            let text = self.template(&entry.value, &visible)?;
            if text.contains("${") {
                return Some((entry.key.to_string(), text));
            }
            self.refuse(&entry.value, "every record would remember the same text", "write it as in `${response.url}`")
        };
        Some(entries.into_iter().filter_map(value).collect())
    }

    fn target_partition(
        &mut self,
        settings: &TargetSettings,
        to: &Connection,
        from: Option<&Connection>,
    ) -> Option<TemplateText> {
        let node = match (settings.partition.node(), &to.partitions[..]) {
            (None, [only]) => return Some(only.clone()),
            _ => self.require(&settings.partition, "${partition}")?,
        };
        let text = self.text(node)?;
        let template = self.check_template(node, &text, &Visible::only(&["partition"]))?;
        let Some(from) = from else { return Some(text) };
        let goes_to = |source: &str| template.text(&Scope::new().with("partition", &source.into()));
        let is_known = known_to(to);
        if from.listing.is_some() && reads(&text, "partition") {
            if to.listing.is_some() || goes_to(UNFORESEEN_PARTITION).is_ok_and(|name| is_known(&name)) {
                return Some(text);
            }
            let message =
                "the source has `all` its partitions, and a new one would go to a partition that the target lacks";
            let help = "give the target's connection `all` its partitions too, or list the source's";
            return self.refuse(node, message, help);
        }
        let any = from.listing.as_ref().map(|_| UNFORESEEN_PARTITION);
        for source in from.partitions.iter().map(String::as_str).chain(any) {
            let computed = goes_to(source).map_err(|error| self.expression_error(node, &error)).ok()?;
            if !is_known(&computed) {
                let subject =
                    if any.is_some() { "records".into() } else { format!("the source's partition `{source}`") };
                let message = format!("{subject} would go to `{computed}`, which the target lacks");
                return self.refuse(node, message, help_for(&to.partitions, to.listing.as_ref(), &computed));
            }
        }
        Some(text)
    }
}
