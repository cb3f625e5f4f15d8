//! A route's `source`. What only one type of connection takes is checked by its [`System`].

use std::time::Duration;

use erpsync_core::config::{Approach, Feed, RowValue, Source, TemplateText};
use schemars::json_schema;
use url::Url;

use super::paging::PagingSettings;
use super::request::{READS, RequestSettings, sends};
use super::types::inline_schema;
use crate::system::{
    Choices, Field, FieldPath, Flag, KeySpec, Literal, Name, Names, Node, OneOf, Percentage, Period, Reader, Role,
    Settings, System, Text, Visible, in_minutes, reads,
};

crate::settings! {
    pub struct SourceSettings {
        row: RowSettings,
        read: ReadSettings,
        /// For a queue: the request for the next item or items.
        next: Field<RequestSettings>,
        /// For a queue: the request that removes one item, as in DELETE /queue/${row.receipt}.
        ack: Field<RequestSettings>,
        /// Where a reply has its rows: a.b or /a/b. The default is the whole body.
        rows: Field<FieldPath>,
    }

    /// The keys that every source takes, however its records arrive.
    pub struct RowSettings {
        /// The connection that is read.
        connection: Field<Name>,
        /// The top-level field or fields that identify a row. Named systems know those of their standard entities.
        key: Field<Names>,
        /// What lists call a record: a field or an expression.
        label: Field<Text>,
        /// Top-level fields whose changes do not count.
        ignore: Field<Names>,
        /// The change timestamp: a field or, unless OData is read, an expression. Never a creation date or a business
        /// date. Named systems also take `none`, and some a date field and a time field. Without one, each run reads
        /// everything.
        changed: Field<OneOrTwoFields>,
        /// Where a person opens the record, as in `https://erp.example.com/items/${key}`.
        record_url: Field<Text>,
        /// Records are sent in with `erpsync push` and the API.
        push: Field<Flag>,
    }

    /// The keys of a source that erpsync reads.
    pub struct ReadSettings {
        /// The entity set. For a `rest` source, what events call these records.
        entity: Field<Literal>,
        /// The fields to select. The default is all.
        fields: Field<Names>,
        /// The navigation properties to expand.
        expand: Field<Names>,
        /// The scope, in the source's own syntax. A row that leaves it counts as deleted.
        filter: Field<Text>,
        /// How late a change may become visible.
        overlap: Field<Period> = default(in_minutes(DEFAULT_OVERLAP)),
        /// What incremental runs request. The default is the cheapest that needs no webhook.
        approach: Field<OneOf<Approach>>,
        /// The share of records above which the damage of missing rows, lost fields or an edit to the configuration is
        /// held. 100% never holds.
        max_deletes: Field<Percentage> = default(format!("{}%", DEFAULT_MAX_DELETES / 100)),
        /// For `rest`: the request for all rows, or for those changed since ${since}.
        list: Field<RequestSettings>,
        /// For `rest`: the request for the row with ${key}.
        get: Field<RequestSettings>,
        /// How a list is read in pages. A `rest` source needs `type`; others take only `size`.
        paging: Field<PagingSettings>,
    }
}

pub enum OneOrTwoFields {}

inline_schema!([] OneOrTwoFields, |_| {
    json_schema!({"type": ["string", "array"], "items": {"type": "string"}, "minItems": 1, "maxItems": 2})
});

impl Choices for Approach {
    const CHOICES: &[(&str, Self)] =
        &[("incremental", Self::Incremental), ("trickle", Self::Trickle), ("copy", Self::Copy)];
}

/// The keys that say how records are fetched: all but those of [`RowSettings`].
pub(super) fn fetching_keys() -> Vec<KeySpec> {
    SourceSettings::keys().split_off(RowSettings::keys().len())
}

const DEFAULT_OVERLAP: Duration = Duration::from_mins(5);
const DEFAULT_MAX_DELETES: u32 = Source::ALL_DELETES / 5;

/// A source with the default of every key.
pub(super) fn default_source(feed: Feed) -> Source {
    Source { feed, overlap: DEFAULT_OVERLAP, max_deletes: DEFAULT_MAX_DELETES, ..Source::default() }
}

impl Reader<'_> {
    pub(super) fn source(&mut self, node: &Node) -> Option<Source> {
        let errors_before = self.errors.len();
        let settings: SourceSettings = self.settings(node, "a source")?;
        let SourceSettings { row, next, ack, .. } = &settings;
        let system = self.system_named_by(&row.connection);
        let capabilities = system.map(System::capabilities).unwrap_or_default();
        if capabilities.role == Role::Tables {
            let message = format!("{} connection can only be a target", system?.a_name());
            return self.refuse(row.connection.node()?, message, "name a connection of another type");
        }
        let is_read = !next.may_be_set() && !ack.may_be_set() && !row.push.may_be_set();
        let knows_entities = is_read && capabilities.knows_entities;
        // If the connection has errors, its type is not known, and so neither is whether its sources need `key`.
        let is_invalid = |name: &str| system.is_none() && self.connection_names.iter().any(|known| known == name);
        if !knows_entities && !row.connection.node().and_then(Node::scalar).is_some_and(is_invalid) {
            self.require(&row.key, "Code");
        }
        let key = self.read_with(&row.key, Self::key_fields).unwrap_or_default();
        let mut source = self.row_values(row, Source { key, ..default_source(Feed::Read) });
        if !knows_entities {
            source.changed = self.read_with(&row.changed, Self::row_value);
        }
        // A misspelt or wrong `push` is reported already, and most likely means `true`.
        if self.read(&row.push).unwrap_or(row.push.may_be_set()) {
            return self.pushed_source(&settings, source);
        }
        let named = self.connection_of(&row.connection);
        let source = match named.as_ref().map(|(_, connection)| self.systems.of(connection)) {
            Some(system) if system.capabilities().role == Role::Queue => self.message_source(&settings, system, source),
            _ if next.is_set() || ack.is_set() => self.queue_source(&settings, source)?,
            system => self.read_source(&settings, system, source),
        };
        let (name, connection) = named?;
        if self.errors.len() == errors_before && !asks_by_partition(&source) {
            let is_read = source.feed == Feed::Read;
            let consequence = if is_read { "each will hold the same rows" } else { "all will drain the same queue" };
            self.warn_of_identical_partitions(&row.connection, &connection, consequence);
        }
        Some(Source { connection: name, ..source })
    }

    /// Adds what the file says of a row's fields.
    pub(super) fn row_values(&mut self, settings: &RowSettings, source: Source) -> Source {
        let ignore = self.read_or_empty(&settings.ignore);
        if let Some(node) = settings.ignore.node()
            && let Some(field) = source.key.iter().find(|field| ignore.contains(field))
        {
            self.error(node, format!("`{field}` is a key field, and cannot be ignored"), "remove it from `ignore`");
        }
        Source {
            label: self.read_with(&settings.label, Self::row_value).or(source.label),
            ignore,
            record_url: self.read_with(&settings.record_url, Self::record_url).or(source.record_url),
            ..source
        }
    }

    fn read_source(&mut self, settings: &SourceSettings, system: Option<&dyn System>, source: Source) -> Source {
        let read = &settings.read;
        let visible = Visible::only(&["since", "key", "partition"]);
        let mut source = Source {
            entity: self.read(&read.entity),
            fields: self.read_or_empty(&read.fields),
            expand: self.read_or_empty(&read.expand),
            filter: self.read_with(&read.filter, |this, node| this.template(node, &Visible::only(&["partition"]))),
            overlap: self.read(&read.overlap).unwrap_or(DEFAULT_OVERLAP),
            approach: self.read(&read.approach),
            max_deletes: self.read(&read.max_deletes).unwrap_or(DEFAULT_MAX_DELETES),
            list: self.read_with(&read.list, |this, node| this.request(node, READS, &visible)),
            get: self.read_with(&read.get, |this, node| this.request(node, READS, &visible)),
            rows: self.read_or_empty(&settings.rows),
            ..source
        };
        if let Some(system) = system {
            system.source(self, settings, &mut source);
        }
        if let (Some(node), Some(Approach::Incremental)) = (read.approach.node(), source.approach)
            && source.changed.is_none()
            && !settings.row.changed.may_be_set()
        {
            let help = "add `changed:` with the field that holds each row's change timestamp, or use `copy`";
            self.error(node, "`approach: incremental` needs `changed`", help);
        }
        source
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
        let text = self.template(node, &Visible::Row)?.trim().to_owned();
        let sample = text.replace("${partition}", "1");
        let (fixed, is_whole) = sample.split_once("${").map_or((&*sample, true), |(fixed, _)| (fixed, false));
        let is_fixed = fixed.split_once("://").is_some_and(|(scheme, rest)| {
            ["http", "https"].contains(&&*scheme.to_lowercase())
                && !rest.starts_with('/')
                && (is_whole || rest.contains(['/', '?', '#']))
        });
        match Url::parse(fixed).ok().filter(|_| is_fixed) {
            Some(url) if url.username().is_empty() && url.password().is_none() => Some(text),
            Some(_) => self.refuse(node, "the address holds a user name or a password", "remove them"),
            None => {
                let help =
                    "write it as in `https://erp.example.com/items/${key}`; only `${partition}` can be in the host";
                self.refuse(node, "this is not an http or https address for every row", help)
            }
        }
    }

    pub(super) fn row_value(&mut self, node: &Node) -> Option<RowValue> {
        let text = self.text(node)?;
        if !text.contains("${") {
            return self.literal(node).map(RowValue::Field);
        }
        let template = self.check_template(node, &text, &Visible::Row)?;
        Some(template.plain_field().map_or(RowValue::Expression(text), |field| RowValue::Field(field.into())))
    }
}

fn asks_by_partition(source: &Source) -> bool {
    let request = if let Feed::Queue { next, .. } = &source.feed { Some(&**next) } else { source.list.as_ref() };
    request.is_some_and(|request| sends(request, "partition"))
        || source.filter.iter().chain(&source.entity).any(|text| reads(text, "partition"))
}
