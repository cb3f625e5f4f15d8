//! Where one partition of a route delivers to.

use erpsync_config::{Scope, Template};
use erpsync_core::Digest;
use erpsync_core::config::{Config, DEFAULT_PARTITION, Route, Target, Writes};
use erpsync_core::job::Lane;
use serde_json::Value;

use super::mirror::definition;
use super::standing::{Standing, Survey};
use crate::Engine;
use crate::error::{Error, Result};
use crate::partition::{Place, QueuedFor};

/// What the configuration alone tells.
pub(crate) struct Destination {
    pub lane: Lane,
}

/// With the links that count there, which only the store can tell.
pub(crate) struct Bound {
    pub lane: Lane,
    /// What links belong to.
    pub target: Digest,
    pub queued_for: QueuedFor,
    /// Equal for the partitions whose records share one set of target ids.
    pub ids: Digest,
    /// Whether the links came from another route or address, and so can be older than any version.
    pub is_inherited: bool,
}

impl Destination {
    /// `None` for a route without a target or a mirror.
    pub(crate) fn of(config: &Config, place: Place<'_>) -> Result<Option<Self>> {
        let route = crate::configs::route(config, place.route)?;
        let Some(connection) = route.target_connection().cloned() else { return Ok(None) };
        let source_partition = Value::from(place.partition);
        let partition = match &route.target {
            None => DEFAULT_PARTITION.to_owned(),
            Some(target) => Template::parse(&target.partition)
                .and_then(|template| template.text(&Scope::new().with("partition", &source_partition)))
                .map_err(|error| Error::Invalid(format!("{place}: `target.partition`: {error}")))?,
        };
        Ok(Some(Self { lane: Lane { connection, partition, name: route.lane.clone() } }))
    }

    /// `None` unless the route's records are delivered one by one.
    pub(crate) fn of_records(config: &Config, place: Place<'_>) -> Result<Option<Self>> {
        Ok(Self::of(config, place)?.filter(|_| config.routes[place.route].target.is_some()))
    }

    /// `None` for a route without a target or a mirror.
    pub(crate) async fn bound(engine: &Engine, config: &Config, place: Place<'_>) -> Result<Option<Bound>> {
        let standing = Survey::new(engine, config, place.route).await?.one(place.partition).await?;
        Ok(standing.map(|standing| Bound::new(config, place, &standing)))
    }

    /// What the links of a route's first target are called. Stored data depends on every part of it.
    pub(super) fn first_links(&self, config: &Config, route: &Route) -> Digest {
        let url = &config.connections[&self.lane.connection].url;
        match (&route.target, &route.mirror) {
            (None, Some(mirror)) => Digest::of_json(&(url, &mirror.schema, &mirror.table)),
            (target, _) => {
                Digest::of_json(&(url.trim_end_matches('/'), &self.lane.partition, target.as_ref().map(path)))
            }
        }
    }
}

impl Bound {
    pub(crate) fn new(config: &Config, place: Place<'_>, standing: &Standing) -> Self {
        let mut to = Self::with_links(config, place, standing.to.lane.clone(), standing.links());
        to.is_inherited = standing.is_inherited();
        // Links that were added have to be joined with the rows, like those of a new target.
        if let Some(adopted) = standing.binding().adopted {
            to.queued_for.place = Digest::of_json(&(to.queued_for.place, adopted));
        }
        to
    }

    pub(crate) fn with_links(config: &Config, place: Place<'_>, lane: Lane, links: Digest) -> Self {
        let route = &config.routes[place.route];
        let mapping = match &route.target {
            Some(target) => Digest::of_json(&(&route.map, &route.required, &route.released, &route.skip, target)),
            None => definition(config, place.route),
        };
        Self {
            target: links,
            ids: ids(links, route.target.as_ref().is_some_and(keeps_partitions_apart).then_some(place.partition)),
            queued_for: QueuedFor { place: Digest::of_json(&(links, &lane)), mapping },
            lane,
            is_inherited: false,
        }
    }
}

/// `partition` is given if its records have ids of their own.
pub(super) fn ids(links: Digest, partition: Option<&str>) -> Digest {
    Digest::of_json(&(links, partition))
}

/// The entity, or the path that records are first written to. Mending `find`, `update` or a query must keep the
/// links, or records would be made twice.
pub(super) fn path(target: &Target) -> &str {
    let written = match &target.writes {
        Writes::Upsert(request) | Writes::Create { create: request, .. } => &request.path,
        Writes::Entity { entity, .. } => entity,
    };
    written.split('?').next().unwrap_or_default().trim_end_matches('/')
}

fn keeps_partitions_apart(target: &Target) -> bool {
    let (Writes::Upsert(request) | Writes::Create { create: request, .. }) = &target.writes else { return false };
    let texts = request.query.iter().map(|(_, text)| text).chain(request.headers.values()).chain([&request.path]);
    texts.filter_map(|text| Template::parse(text).ok()).any(|template| template.reads("partition").is_used())
}
