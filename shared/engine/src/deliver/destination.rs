//! Where one partition of a route delivers to.

use erpsync_config::{Scope, Template};
use erpsync_core::Digest;
use erpsync_core::config::{Config, DEFAULT_PARTITION, Writes};
use erpsync_core::job::Lane;
use serde_json::Value;

use super::mirror::definition;
use crate::error::{Error, Result};
use crate::partition::{Place, QueuedFor};

pub(crate) struct Destination {
    pub lane: Lane,
    /// What links belong to.
    pub target: Digest,
    pub queued_for: QueuedFor,
    /// Equal for the partitions whose records share one set of target ids.
    pub ids: Digest,
}

impl Destination {
    /// `None` for a route without a target or a mirror.
    pub(crate) fn of(config: &Config, place: Place<'_>) -> Result<Option<Self>> {
        Ok(Self::of_records(config, place)?.or_else(|| Self::of_mirror(config, place.route)))
    }

    /// `None` unless the route's records are delivered one by one.
    pub(crate) fn of_records(config: &Config, place: Place<'_>) -> Result<Option<Self>> {
        let route = crate::configs::route(config, place.route)?;
        let Some(target) = &route.target else { return Ok(None) };
        let source_partition = Value::from(place.partition);
        let partition = Template::parse(&target.partition)
            .and_then(|template| template.text(&Scope::new().with("partition", &source_partition)))
            .map_err(|error| Error::Invalid(format!("{place}: `target.partition`: {error}")))?;
        // Mending `find`, `update` or a query must keep the links, or records would be made twice.
        let (collection, request) = match &target.writes {
            Writes::Upsert(request) | Writes::Create { create: request, .. } => (&request.path, Some(request)),
            Writes::Entity { entity, .. } => (entity, None),
        };
        let url = config.connections[&target.connection].url.trim_end_matches('/');
        let links =
            Digest::of_json(&(url, &partition, collection.split('?').next().map(|path| path.trim_end_matches('/'))));
        let texts = request.into_iter().flat_map(|request| {
            request.query.iter().map(|(_, text)| text).chain(request.headers.values()).chain([&request.path])
        });
        let apart =
            texts.filter_map(|text| Template::parse(text).ok()).any(|template| template.reads("partition").is_used());
        let lane = Lane { connection: target.connection.clone(), partition, name: route.lane.clone() };
        Ok(Some(Self {
            target: links,
            ids: Digest::of_json(&(links, apart.then_some(place.partition))),
            queued_for: QueuedFor {
                place: Digest::of_json(&(links, &lane)),
                mapping: Digest::of_json(&(&route.map, &route.required, &route.released, &route.skip, target)),
            },
            lane,
        }))
    }

    fn of_mirror(config: &Config, name: &str) -> Option<Self> {
        let (route, partition) = (&config.routes[name], DEFAULT_PARTITION.to_owned());
        let mirror = route.mirror.as_ref()?;
        let table = Digest::of_json(&(&config.connections[&mirror.connection].url, &mirror.schema, &mirror.table));
        let lane = Lane { connection: mirror.connection.clone(), partition, name: route.lane.clone() };
        let queued_for = QueuedFor { place: Digest::of_json(&(table, &lane)), mapping: definition(config, name) };
        Some(Self { lane, target: table, queued_for, ids: table })
    }
}
