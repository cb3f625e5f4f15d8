use std::time::Duration;

use erpsync_core::config::{Approach, ConnectionKind, Feed, RowValue, Source, TemplateText};
use url::Url;

use super::reader::{Reader, Section};
use super::request::{READS, sends};
use super::route::{Connections, tells_partitions_apart};
use super::templates::{Sees, reads};
use super::yaml::Node;
use crate::unavailable;

const KEYS: &[&str] = &[
    "connection",
    "entity",
    "key",
    "label",
    "fields",
    "expand",
    "filter",
    "ignore",
    "changed",
    "overlap",
    "approach",
    "max_deletes",
    "list",
    "get",
    "rows",
    "paging",
    "record_url",
];
pub(super) const APPROACHES: &[(&str, Approach)] = &[("incremental", Approach::Incremental), ("copy", Approach::Copy)];
const DEFAULT_OVERLAP: Duration = Duration::from_mins(5);
const DEFAULT_MAX_DELETES: u32 = Source::ALL_DELETES / 5;

impl Reader<'_> {
    pub(super) fn source(&mut self, node: &Node, connections: &Connections) -> Option<Source> {
        let errors_before = self.errors.len();
        let section = self.section(node, "a source", KEYS, unavailable::SOURCE_KEYS)?;
        let mut source = self.source_values(&section);
        self.check_source_values(&section, &source);
        let (name, connection) = self.connection_of(&section, connections)?;
        source.connection = name.clone();
        match connection.kind {
            ConnectionKind::Odata => self.odata_source(&section, &mut source),
            ConnectionKind::Rest => self.rest_source(&section, &mut source),
            ConnectionKind::Sqs => source.feed = Feed::Sqs,
        }
        let asks_by_partition = source.list.as_ref().is_some_and(|list| sends(list, "partition"))
            || source.filter.iter().chain(&source.entity).any(|text| reads(text, "partition"));
        if self.errors.len() == errors_before && !asks_by_partition && !tells_partitions_apart(connection) {
            self.warn_of_like_partitions(&section, "each will hold the same rows");
        }
        Some(source)
    }

    /// Reads the keys whose form does not depend on the connection's type.
    fn source_values(&mut self, section: &Section) -> Source {
        let sees = Sees::only(&["since", "key", "partition"]);
        let approach = |this: &mut Self, node: &Node| this.choice(node, APPROACHES, unavailable::APPROACHES);
        Source {
            connection: String::new(),
            feed: Feed::Read,
            entity: self.optional(section, "entity", Self::literal),
            key: self.required(section, "key", "Code", Self::key_fields).unwrap_or_default(),
            label: self.optional(section, "label", Self::row_value),
            fields: self.optional(section, "fields", Self::fields).unwrap_or_default(),
            expand: self.optional(section, "expand", Self::fields).unwrap_or_default(),
            filter: self.optional(section, "filter", |this, node| this.template(node, &Sees::only(&["partition"]))),
            ignore: self.optional(section, "ignore", Self::fields).unwrap_or_default(),
            changed: self.optional(section, "changed", Self::row_value),
            overlap: self.optional(section, "overlap", Self::duration).unwrap_or(DEFAULT_OVERLAP),
            approach: self.optional(section, "approach", approach),
            max_deletes: self.optional(section, "max_deletes", Self::share).unwrap_or(DEFAULT_MAX_DELETES),
            list: self.optional(section, "list", |this, node| this.request(node, READS, &sees)),
            get: self.optional(section, "get", |this, node| this.request(node, READS, &sees)),
            rows: self.optional(section, "rows", Self::json_path).unwrap_or_default(),
            paging: None,
            page_size: None,
            record_url: self.optional(section, "record_url", Self::record_url),
        }
    }

    fn check_source_values(&mut self, section: &Section, source: &Source) {
        if let Some(node) = section.get("ignore")
            && let Some(field) = source.key.iter().find(|field| source.ignore.contains(field))
        {
            self.error(node, format!("`{field}` is a key field, and cannot be ignored"), "remove it from `ignore`");
        }
        if let (Some(node), Some(Approach::Incremental)) = (section.get("approach"), source.approach)
            && !section.may_have("changed")
        {
            let mend = "add `changed:` with the field that holds each row's change stamp, or use `copy`";
            self.error(node, "`approach: incremental` needs `changed`", mend);
        }
    }

    fn odata_source(&mut self, section: &Section, source: &mut Source) {
        self.require(section, "entity", "Items");
        let mend = "remove it, or make the connection's type `rest`";
        self.forbid(section, &["list", "get", "rows"], "an odata source", mend);
        if let (Some(node), Some(RowValue::Expression(_))) = (section.get("changed"), &source.changed) {
            let message = "an odata source's `changed` must be a plain field, because the server filters by it";
            self.error(node, message, "write the field's name, as in `changed: ModifiedAt`");
        }
        source.page_size = self.optional(section, "paging", Self::odata_page_size);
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

    fn row_value(&mut self, node: &Node) -> Option<RowValue> {
        let text = self.text(node)?;
        if !text.contains("${") {
            return self.literal(node).map(RowValue::Field);
        }
        let template = self.check_template(node, &text, &Sees::Row)?;
        Some(template.plain_field().map_or(RowValue::Expression(text), |field| RowValue::Field(field.into())))
    }
}
