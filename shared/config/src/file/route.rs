use std::collections::BTreeMap;

use erpsync_core::config::{Auth, Connection, Feed, Keep, Route, Source};
use erpsync_core::job::RunType;

use super::mirror::names_database;
use super::partitions::has_several;
use super::reader::{Reader, Section};
use super::related::named_routes;
use super::templates::{Sees, reads};
use super::yaml::Node;
use crate::suggest;

const KEYS: &[&str] = &[
    "source", "map", "required", "released", "skip", "target", "priority", "lane", "triggers", "dispatch", "refresh",
    "keep",
];
const DEFAULT_PRIORITY: i32 = 100;
const MOST_VERSIONS_KEPT: u64 = 1_000_000;
const MOST_DAYS_KEPT: u32 = 36_500;

pub(super) struct Connections<'a> {
    /// All that the file declares.
    pub names: &'a [&'a str],
    /// Those that could be read far enough to check routes against them.
    pub sound: &'a BTreeMap<String, Connection>,
}

impl Connections<'_> {
    /// The sound connection that a source or a target names. Unlike [`Reader::connection_of`], it reports nothing.
    pub(super) fn named_by(&self, node: &Node) -> Option<&Connection> {
        self.sound.get(node.get("connection")?.scalar()?)
    }
}

/// Whether the connection alone sends each partition's requests to its own company.
pub(super) fn tells_partitions_apart(connection: &Connection) -> bool {
    let credentials = connection.auth.iter().flat_map(Auth::templates);
    let mut texts = connection.headers.values().chain([&connection.url]).chain(credentials);
    connection.kind.is_erp() || !has_several(connection) || texts.any(|text| reads(text, "partition"))
}

impl Reader<'_> {
    pub(super) fn route_section<'n>(&mut self, node: &'n Node) -> Option<Section<'n>> {
        self.section(node, "a route", KEYS)
    }

    pub(super) fn route(
        &mut self,
        section: &Section,
        source: Option<Source>,
        connections: &Connections,
        routes: &[&str],
    ) -> Option<Route> {
        let from = source.as_ref().and_then(|source| connections.sound.get(&source.connection));
        let map = self.optional(section, "map", |this, map| this.mapping(map, &Sees::Related));
        let map = self.map_with_stores(section, map);
        let required = self.optional(section, "required", |this, node| this.required_paths(node, map.as_ref()));
        let [released, skip] =
            [("released", "${Status == \"Released\"}"), ("skip", "${Price == 0}")].map(|(key, example)| {
                self.optional(section, key, |this, node| this.condition(node, &Sees::Related, example))
            });
        let [links_to, looks_up] = named_routes(&self.mentions);
        let lane = self.optional(section, "lane", Self::lane);
        self.warn_of_idle_keys(section);
        let (target, mirror) = match section.get("target") {
            Some(node) if names_database(node, connections) => (None, self.mirror(section, connections, map.as_ref())),
            node => (node.and_then(|node| self.target(node, connections, from, map.as_ref())), None),
        };
        let priority = self.optional(section, "priority", |this, node| this.whole(node, i32::MIN..=i32::MAX));
        let is_drained = source.as_ref().is_some_and(|source| matches!(source.feed, Feed::Queue { .. } | Feed::Sqs));
        let usual_run = if is_drained { RunType::Drain } else { RunType::Incremental };
        let triggers =
            self.optional(section, "triggers", |this, node| this.triggers(node, usual_run)).unwrap_or_default();
        let dispatch = self.optional(section, "dispatch", Self::dispatch).unwrap_or_default();
        let refresh = self.optional(section, "refresh", |this, node| this.refresh(node, routes)).unwrap_or_default();
        let keep = self.optional(section, "keep", Self::keep).unwrap_or_default();
        Some(Route {
            source: source?,
            map,
            target,
            mirror,
            priority: priority.unwrap_or(DEFAULT_PRIORITY),
            required: required.unwrap_or_default(),
            released,
            skip,
            links_to,
            looks_up,
            lane,
            schedules: triggers.schedules,
            event_triggers: triggers.events,
            dispatch,
            refresh,
            keep,
        })
    }

    fn keep(&mut self, node: &Node) -> Option<Keep> {
        if node.scalar().is_some() {
            return self.refuse(
                node,
                "`keep` takes a number of versions and of days",
                "write `{versions: 10, days: 7}`",
            );
        }
        let (section, usual) = (self.section(node, "`keep`", &["versions", "days"])?, Keep::default());
        let versions = self.optional(&section, "versions", |this, node| this.whole(node, 1..=MOST_VERSIONS_KEPT));
        let days = self.optional(&section, "days", |this, node| this.whole(node, 0..=MOST_DAYS_KEPT));
        Some(Keep { versions: versions.unwrap_or(usual.versions), days: days.unwrap_or(usual.days) })
    }

    fn lane(&mut self, node: &Node) -> Option<String> {
        self.text(node).inspect(|name| self.check_name(node.at, name, "lane"))
    }

    fn warn_of_idle_keys(&mut self, section: &Section) {
        let keys = ["required", "released", "skip"].into_iter().filter(|_| !section.may_have("target"));
        for entry in keys.filter_map(|key| section.node.entry(key)) {
            let message = format!("`{}` keeps records from a target, and this route has none", entry.key);
            self.warn(entry.key_at, message, "remove it; the source decides which rows a version holds");
        }
    }

    pub(super) fn connection_of<'c>(
        &mut self,
        section: &Section,
        connections: &Connections<'c>,
    ) -> Option<(&'c String, &'c Connection)> {
        self.required(section, "connection", connections.names.first().unwrap_or(&"NAME"), |this, node| {
            let name = this.literal(node)?;
            if connections.names.contains(&name.as_str()) {
                return connections.sound.get_key_value(&name);
            }
            let mend = match connections.names {
                [] => "add it under `connections`".into(),
                names => suggest::choose_from(&name, names),
            };
            this.refuse(node, format!("there is no connection `{name}`"), mend)
        })
    }

    pub(super) fn warn_of_like_partitions(&mut self, section: &Section, consequence: &str) {
        let message = format!("the connection has several partitions, but nothing reads `partition`: {consequence}");
        let mend = "use `${partition}` in the connection's `url` or `headers`, or in the requests";
        self.warn(section.get("connection").unwrap_or(section.node), message, mend);
    }
}
