//! Pairs: two routes that sync the same records in opposite directions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, Route};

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
        let others = || self.routes.iter().filter(|(other, route)| route.may_pair() && *other != name);
        let stated = others().filter(|(other, its)| route.names(other) || its.names(name));
        let stated: Vec<&str> = stated.map(|(other, _)| other.as_str()).collect();
        if !stated.is_empty() || route.pair != Pairing::Detected {
            return stated;
        }
        let (read, written) = (route.collections_read(), route.collections_written());
        // A copy within one system reads and writes one address. Only its connections tell which way it goes.
        let is_copy = self.overlap(&read, &written);
        let is_reversed = |other: &Route| {
            let (from, to) = (Some(&route.source.connection), route.target_connection());
            from != to && (other.target_connection(), Some(&other.source.connection)) == (from, to)
        };
        let detected = others().filter(|(name, other)| {
            other.pair == Pairing::Detected
                && (!is_copy || is_reversed(other))
                && self.overlap(&written, &other.collections_read())
                && self.overlap(&read, &other.collections_written())
                && !self.routes.values().any(|third| third.names(name))
        });
        detected.map(|(other, _)| other.as_str()).collect()
    }

    /// The side that wins the route's conflicts, by its own rule or its opposite's. `None` holds them.
    pub fn conflict_winner(&self, route: &str) -> Option<Side> {
        self.routes[route].conflicts.or_else(|| self.routes[self.opposite(route)?].conflicts.map(Side::mirrored))
    }
}

impl Route {
    /// Whether it reads records, delivers them one by one, and does not say `pair: none`.
    fn may_pair(&self) -> bool {
        self.target.is_some() && !self.is_ingested() && self.pair != Pairing::Denied
    }

    fn names(&self, other: &str) -> bool {
        matches!(&self.pair, Pairing::With(name) if name == other)
    }
}
