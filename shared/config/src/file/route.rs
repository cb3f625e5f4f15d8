use std::collections::BTreeMap;

use erpsync_core::config::{Connection, Route};

use super::reader::{Reader, Section};
use super::templates::{Sees, reads};
use super::yaml::Node;
use crate::{suggest, unavailable};

const KEYS: &[&str] = &["source", "map", "target", "priority", "triggers"];
const DEFAULT_PRIORITY: i32 = 100;

pub(super) struct Connections<'a> {
    /// All that the file declares.
    pub names: &'a [&'a str],
    /// Those that could be read far enough to check routes against them.
    pub sound: &'a BTreeMap<String, Connection>,
}

/// Whether the connection alone sends each partition's requests to its own company.
pub(super) fn tells_partitions_apart(connection: &Connection) -> bool {
    let credentials = connection.auth.iter().flat_map(crate::secrets::templates_of);
    let mut texts = connection.headers.values().chain([&connection.url]).chain(credentials);
    connection.partitions.len() == 1 || texts.any(|text| reads(text, "partition"))
}

impl Reader<'_> {
    pub(super) fn route(&mut self, node: &Node, connections: &Connections) -> Option<Route> {
        let section = self.section(node, "a route", KEYS, unavailable::ROUTE_KEYS)?;
        let example = "{connection: erp, entity: Items, key: Code}";
        let source = self.required(&section, "source", example, |this, source| this.source(source, connections));
        let from = source.as_ref().and_then(|source| connections.sound.get(&source.connection));
        let map = self.optional(&section, "map", |this, map| this.mapping(map, &Sees::Row));
        let target = self.optional(&section, "target", |this, target| {
            this.target(target, connections, from.map_or(&[], |connection| &connection.partitions), map.as_ref())
        });
        let priority = self.optional(&section, "priority", |this, node| this.whole(node, i32::MIN..=i32::MAX));
        let triggers = self.optional(&section, "triggers", Self::triggers).unwrap_or_default();
        Some(Route {
            source: source?,
            map,
            target,
            priority: priority.unwrap_or(DEFAULT_PRIORITY),
            required: Vec::new(),
            released: None,
            skip: None,
            links_to: Default::default(),
            looks_up: Default::default(),
            lane: None,
            schedules: triggers.schedules,
            event_triggers: triggers.events,
        })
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
