use std::time::Duration;

use erpsync_core::config::{Approach, ConnectionKind, Feed, RowValue, Source, TemplateText};
use url::Url;

use super::mirror::names_database;
use super::reader::{Reader, Section};
use super::request::{READS, sends};
use super::route::{Connections, tells_partitions_apart};
use super::templates::{Sees, reads};
use super::yaml::Node;

/// The keys that every source takes, however its records come.
pub(super) const ROW_KEYS: &[&str] = &["connection", "key", "label", "ignore", "changed", "record_url", "push"];
pub(super) const READ_KEYS: &[&str] =
    &["entity", "fields", "expand", "filter", "overlap", "approach", "max_deletes", "list", "get", "paging"];
pub(super) const QUEUE_KEYS: &[&str] = &["next", "ack"];
pub(super) const APPROACHES: &[(&str, Approach)] =
    &[("incremental", Approach::Incremental), ("trickle", Approach::Trickle), ("copy", Approach::Copy)];
const DEFAULT_OVERLAP: Duration = Duration::from_mins(5);
const DEFAULT_MAX_DELETES: u32 = Source::ALL_DELETES / 5;

/// A source with the default of every key.
pub(super) fn fed_by(feed: Feed) -> Source {
    Source {
        connection: String::new(),
        feed,
        entity: None,
        key: Vec::new(),
        label: None,
        fields: Vec::new(),
        expand: Vec::new(),
        filter: None,
        ignore: Vec::new(),
        changed: None,
        split_stamp: None,
        has_change_feed: false,
        topics: Vec::new(),
        widens_events: false,
        overlap: DEFAULT_OVERLAP,
        approach: None,
        max_deletes: DEFAULT_MAX_DELETES,
        list: None,
        get: None,
        rows: Vec::new(),
        paging: None,
        page_size: None,
        record_url: None,
    }
}

impl Reader<'_> {
    pub(super) fn source(&mut self, node: &Node, connections: &Connections) -> Option<Source> {
        let errors_before = self.errors.len();
        let section = self.section(node, "a source", &[ROW_KEYS, READ_KEYS, QUEUE_KEYS, &["rows"]].concat())?;
        if names_database(node, connections) {
            let message = "a postgres connection can only be a target";
            return self.refuse(section.get("connection")?, message, "name a connection of another type");
        }
        let connection = connections.named_by(node);
        let is_handed_in = [QUEUE_KEYS, &["push"]].concat().iter().any(|key| section.may_have(key));
        // The type of a connection that is wrong is not known, and neither is what its sources need.
        let is_unsound = |name: &str| connection.is_none() && connections.names.contains(&name);
        let knows_entities = !is_handed_in && connection.is_some_and(|connection| connection.kind.is_named());
        if !knows_entities && !section.get("connection").and_then(Node::scalar).is_some_and(is_unsound) {
            self.require(&section, "key", "Code");
        }
        let key = self.optional(&section, "key", Self::key_fields).unwrap_or_default();
        let mut source = self.row_values(&section, Source { key, ..fed_by(Feed::Read) });
        if !knows_entities {
            source.changed = self.optional(&section, "changed", Self::row_value);
        }
        // A misspelt or wrong `push` is reported already, and most likely means `true`.
        if self.optional(&section, "push", Self::truth).unwrap_or(section.may_have("push")) {
            return self.pushed_source(&section, connections, source);
        }
        let named = self.connection_of(&section, connections);
        let kind = named.map(|(_, connection)| connection.kind);
        let source = if kind == Some(ConnectionKind::Sqs) || QUEUE_KEYS.iter().any(|key| section.get(key).is_some()) {
            self.drained_source(&section, kind, source)?
        } else {
            self.read_source(&section, kind, source)
        };
        let (name, connection) = named?;
        if self.errors.len() == errors_before && !asks_by_partition(&source) && !tells_partitions_apart(connection) {
            let is_read = source.feed == Feed::Read;
            let consequence = if is_read { "each will hold the same rows" } else { "all will drain the same queue" };
            self.warn_of_like_partitions(&section, consequence);
        }
        Some(Source { connection: name.clone(), ..source })
    }

    /// Adds what the section says of a row's fields.
    pub(super) fn row_values(&mut self, section: &Section, source: Source) -> Source {
        let ignore = self.optional(section, "ignore", Self::fields).unwrap_or_default();
        if let Some(node) = section.get("ignore")
            && let Some(field) = source.key.iter().find(|field| ignore.contains(field))
        {
            self.error(node, format!("`{field}` is a key field, and cannot be ignored"), "remove it from `ignore`");
        }
        Source {
            label: self.optional(section, "label", Self::row_value).or(source.label),
            ignore,
            record_url: self.optional(section, "record_url", Self::record_url).or(source.record_url),
            ..source
        }
    }

    fn read_source(&mut self, section: &Section, kind: Option<ConnectionKind>, source: Source) -> Source {
        let sees = Sees::only(&["since", "key", "partition"]);
        let mut source = Source {
            entity: self.optional(section, "entity", Self::literal),
            fields: self.optional(section, "fields", Self::fields).unwrap_or_default(),
            expand: self.optional(section, "expand", Self::fields).unwrap_or_default(),
            filter: self.optional(section, "filter", |this, node| this.template(node, &Sees::only(&["partition"]))),
            overlap: self.optional(section, "overlap", Self::duration).unwrap_or(DEFAULT_OVERLAP),
            approach: self.optional(section, "approach", |this, node| this.choice(node, APPROACHES)),
            max_deletes: self.optional(section, "max_deletes", Self::share).unwrap_or(DEFAULT_MAX_DELETES),
            list: self.optional(section, "list", |this, node| this.request(node, READS, &sees)),
            get: self.optional(section, "get", |this, node| this.request(node, READS, &sees)),
            rows: self.optional(section, "rows", Self::json_path).unwrap_or_default(),
            ..source
        };
        match kind {
            Some(ConnectionKind::Odata) => self.odata_source(section, &mut source),
            Some(ConnectionKind::Rest) => self.rest_source(section, &mut source),
            Some(ConnectionKind::Sqs | ConnectionKind::Postgres) | None => {}
            Some(named) => self.named_source(section, named, &mut source),
        }
        if let (Some(node), Some(Approach::Incremental)) = (section.get("approach"), source.approach)
            && source.changed.is_none()
            && !section.may_have("changed")
        {
            let mend = "add `changed:` with the field that holds each row's change stamp, or use `copy`";
            self.error(node, "`approach: incremental` needs `changed`", mend);
        }
        source
    }

    fn odata_source(&mut self, section: &Section, source: &mut Source) {
        self.require(section, "entity", "Items");
        let mend = "remove it, or make the connection's type `rest`";
        self.forbid(section, &["list", "get", "rows"], "an odata source", mend);
        self.refuse_computed_stamp(section, source);
        source.page_size = self.optional(section, "paging", Self::odata_page_size);
    }

    pub(super) fn refuse_computed_stamp(&mut self, section: &Section, source: &Source) {
        if let (Some(node), Some(RowValue::Expression(_))) = (section.get("changed"), &source.changed) {
            let message = "this source's `changed` must be a plain field, because the server filters by it";
            self.error(node, message, "write the field's name, as in `changed: ModifiedAt`");
        }
    }

    fn rest_source(&mut self, section: &Section, source: &mut Source) {
        self.require(section, "list", "GET /items");
        let mend = "ask for it in the query of `list` and `get`";
        self.forbid(section, &["fields", "expand", "filter"], "a rest source", mend);
        if let (Some(node), Some(get)) = (section.get("get"), &source.get)
            && !sends(get, "key")
        {
            self.error(node, "`get` never reads `key`", "write it as in `GET /items/${key}`");
        }
        if let (Some(node), Some(list)) = (section.get("changed"), &source.list)
            && !sends(list, "since")
            && source.approach != Some(Approach::Copy)
        {
            let message = "`list` never reads `since`, so every run will copy the whole source";
            self.warn(node, message, "ask for the changes, as in `GET /items?changed_after=${since}`");
        }
        source.paging = self.optional(section, "paging", |this, paging| this.paging(paging, source.key.len()));
    }

    fn key_fields(&mut self, node: &Node) -> Option<Vec<String>> {
        let fields = self.fields(node)?;
        if fields.is_empty() {
            return self.refuse(node, "the key has no fields", "name the field that identifies a row");
        }
        Some(fields)
    }

    /// People click on it, so no row may choose its scheme or its host.
    fn record_url(&mut self, node: &Node) -> Option<TemplateText> {
        let text = self.template(node, &Sees::Row)?.trim().to_owned();
        let sample = text.replace("${partition}", "1");
        let (fixed, is_whole) = sample.split_once("${").map_or((&*sample, true), |(fixed, _)| (fixed, false));
        let is_sound = fixed.split_once("://").is_some_and(|(scheme, rest)| {
            ["http", "https"].contains(&&*scheme.to_lowercase())
                && !rest.starts_with('/')
                && (is_whole || rest.contains(['/', '?', '#']))
        });
        match Url::parse(fixed).ok().filter(|_| is_sound) {
            Some(url) if url.username().is_empty() && url.password().is_none() => Some(text),
            Some(_) => self.refuse(node, "the address holds a user name or a password", "remove them"),
            None => {
                let mend =
                    "write it as in `https://erp.example.com/items/${key}`; only `${partition}` can be in the host";
                self.refuse(node, "this is not an http or https address for every row", mend)
            }
        }
    }

    pub(super) fn row_value(&mut self, node: &Node) -> Option<RowValue> {
        let text = self.text(node)?;
        if !text.contains("${") {
            return self.literal(node).map(RowValue::Field);
        }
        let template = self.check_template(node, &text, &Sees::Row)?;
        Some(template.plain_field().map_or(RowValue::Expression(text), |field| RowValue::Field(field.into())))
    }
}

fn asks_by_partition(source: &Source) -> bool {
    let request = if let Feed::Queue { next, .. } = &source.feed { Some(&**next) } else { source.list.as_ref() };
    request.is_some_and(|request| sends(request, "partition"))
        || source.filter.iter().chain(&source.entity).any(|text| reads(text, "partition"))
}
