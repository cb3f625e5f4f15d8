//! Where one partition of a route delivers to.

use erpsync_config::{Scope, Template};
use erpsync_core::Digest;
use erpsync_core::config::{Config, Writes};
use erpsync_core::job::Lane;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::partition::{Place, QueuedFor};

pub(crate) struct Destination {
    pub lane: Lane,
    pub queued_for: QueuedFor,
    /// Equal for the partitions whose records share one set of target ids.
    pub ids: Digest,
}

impl Destination {
    /// `None` for a route without a target.
    pub(crate) fn of(config: &Config, place: Place<'_>) -> Result<Option<Self>> {
        let route = crate::configs::route(config, place.route)?;
        let Some(target) = &route.target else { return Ok(None) };
        let source_partition = Value::from(place.partition);
        let partition = Template::parse(&target.partition)
            .and_then(|template| template.text(&Scope::new().with("partition", &source_partition)))
            .map_err(|error| Error::Invalid(format!("{place}: `target.partition`: {error}")))?;
        // Mending `find`, `update` or a query must keep the links, or records would be made twice.
        let (Writes::Upsert(request) | Writes::Create { create: request, .. }) = &target.writes;
        let url = config.connections[&target.connection].url.trim_end_matches('/');
        let collection = request.path.split('?').next().map(|path| path.trim_end_matches('/'));
        let links = Digest::of_json(&(url, &partition, collection));
        let texts = request.query.iter().map(|(_, text)| text).chain(request.headers.values()).chain([&request.path]);
        let mut templates = texts.filter_map(|text| Template::parse(text).ok());
        let apart = templates.any(|template| template.reads("partition").is_used());
        Ok(Some(Self {
            queued_for: QueuedFor {
                target: links,
                lane: Digest::of_json(&target.connection),
                mapping: Some(Digest::of_json(&(&route.map, target))),
            },
            ids: Digest::of_json(&(links, apart.then_some(place.partition))),
            lane: Lane { connection: target.connection.clone(), partition },
        }))
    }
}
