//! Pairs: two routes that sync the same records in opposite directions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, Route, Writes};

/// A route's `pair`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pairing {
    /// With the route that reads what this one writes, and writes what this one reads.
    #[default]
    Detected,
    With(String),
    Denied,
}

/// One of the two systems of a conflict, as one route of the pair sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Source,
    Target,
}

impl Side {
    /// The same system, as the opposite route sees it.
    #[must_use]
    pub fn mirrored(self) -> Self {
        if self == Self::Source { Self::Target } else { Self::Source }
    }
}

impl Config {
    /// The route that forms a pair with this one. Each must be the other's only candidate.
    pub fn opposite(&self, route: &str) -> Option<&str> {
        let [other] = self.opposite_candidates(route)[..] else { return None };
        (self.opposite_candidates(other) == [route]).then_some(other)
    }

    /// The routes that could form a pair with this one. A stated `pair`, of either route, rules out the others.
    pub fn opposite_candidates(&self, name: &str) -> Vec<&str> {
        let Some(route) = self.routes.get(name).filter(|route| route.may_pair()) else { return Vec::new() };
        let others = || self.routes.iter().filter(|(other, route)| *other != name && route.may_pair());
        let is_stated = |one: &str, other: &str| matches!(&self.routes[one].pair, Pairing::With(it) if it == other);
        let stated = others().filter(|(other, _)| is_stated(name, other) || is_stated(other, name));
        let stated: Vec<&str> = stated.map(|(other, _)| other.as_str()).collect();
        if !stated.is_empty() || route.pair != Pairing::Detected {
            return stated;
        }
        let detected = others().filter(|(name, other)| {
            other.pair == Pairing::Detected
                && self.writes_what_is_read(route, other)
                && self.writes_what_is_read(other, route)
                && !self.routes.keys().any(|third| is_stated(third, name))
        });
        detected.map(|(other, _)| other.as_str()).collect()
    }

    /// The side that wins the route's conflicts, by its own rule or its opposite's. `None` holds them.
    pub fn conflict_winner(&self, route: &str) -> Option<Side> {
        self.routes[route].conflicts.or_else(|| self.routes[self.opposite(route)?].conflicts.map(Side::mirrored))
    }

    fn writes_what_is_read(&self, writer: &Route, reader: &Route) -> bool {
        let Some(target) = &writer.target else { return false };
        let written = match &target.writes {
            Writes::Entity { entity, .. } => vec![entity],
            Writes::Upsert(upsert) => vec![&upsert.path],
            Writes::Create { create, update, .. } => update.iter().map(|it| &it.path).chain([&create.path]).collect(),
        };
        let source = &reader.source;
        let Some(read) = source.list.as_ref().map(|list| &list.path).or(source.entity.as_ref()) else { return false };
        let read = self.collection(&source.connection, read);
        written.into_iter().any(|written| self.collection(&target.connection, written) == read)
    }

    /// The segments of a collection's address, without the query, the part that names a record, and `.json`.
    fn collection(&self, connection: &str, path: &str) -> Vec<String> {
        let without_query = |text: &str| text.split('?').next().unwrap_or_default().to_lowercase();
        let url = without_query(&self.connections[connection].url).replace("${partition}", "*");
        let path = without_query(path).replace("${partition}", "*");
        let path = path.split("${").next().unwrap_or_default().trim_end_matches(['(', '\'']).trim_end_matches(".json");
        url.split('/').chain(path.split('/')).filter(|segment| !segment.is_empty()).map(str::to_owned).collect()
    }
}

impl Route {
    /// Whether it reads records, delivers them one by one, and does not say `pair: none`.
    fn may_pair(&self) -> bool {
        self.target.is_some() && !self.is_ingested() && self.pair != Pairing::Denied
    }
}
