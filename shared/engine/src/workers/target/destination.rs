//! Where one partition of a route delivers to.

use erpsync_core::config::{DEFAULT_PARTITION, Target};

use super::{BindingStatus, Bindings};
use crate::base::{Config, Digest, Error, JobId, Lane, Result, Route, Scope, Template, Value, Writes};
use crate::records::{Brake, PartitionRef, QueuedFor, configs, written_path};
use crate::runtime::Runtime;

/// The lane, which follows from the configuration alone.
pub(crate) struct Destination {
    pub lane: Lane,
}

/// A destination together with the set of links that applies there, which takes a read of the store.
pub(crate) struct BoundTarget {
    pub lane: Lane,
    /// The name of the set of links.
    pub target: Digest,
    pub queued_for: QueuedFor,
    /// Equal for the partitions whose records share one set of target ids.
    pub ids: Digest,
    /// Whether the links came from another route or address, and so can be older than any version.
    pub is_inherited: bool,
}

impl Destination {
    /// `None` for a route without a target or a mirror.
    pub(crate) fn of(config: &Config, place: PartitionRef<'_>) -> Result<Option<Self>> {
        let route = configs::route(config, place.route)?;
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
    pub(crate) fn of_records(config: &Config, place: PartitionRef<'_>) -> Result<Option<Self>> {
        Ok(Self::of(config, place)?.filter(|_| config.routes[place.route].target.is_some()))
    }

    /// `None` for a route without a target or a mirror.
    pub(crate) async fn bound(
        runtime: &Runtime,
        config: &Config,
        place: PartitionRef<'_>,
    ) -> Result<Option<BoundTarget>> {
        let status = Bindings::new(runtime, config, place.route).await?.one(place.partition).await?;
        Ok(status.map(|status| BoundTarget::new(config, place, &status)))
    }

    /// The name of the links of a route's first target. Stored keys depend on it, so it must never change.
    pub(super) fn first_links(&self, config: &Config, route: &Route) -> Digest {
        let url = &config.connections[&self.lane.connection].url;
        match (&route.target, &route.mirror) {
            (None, Some(mirror)) => Digest::of_json(&(url, &mirror.schema, &mirror.table)),
            (target, _) => {
                Digest::of_json(&(url.trim_end_matches('/'), &self.lane.partition, target.as_ref().map(written_path)))
            }
        }
    }
}

impl BoundTarget {
    pub(crate) fn new(config: &Config, place: PartitionRef<'_>, status: &BindingStatus) -> Self {
        let mut to = Self::with_links(config, place, status.to.lane.clone(), status.links());
        to.is_inherited = status.binding().is_inherited;
        // Adopted links must be joined with the rows, like those of a new target.
        if let Some(adopted) = status.binding().adopted {
            to.queued_for.destination = Digest::of_json(&(to.queued_for.destination, adopted));
        }
        to
    }

    pub(crate) fn with_links(config: &Config, place: PartitionRef<'_>, lane: Lane, links: Digest) -> Self {
        let route = &config.routes[place.route];
        let mapping = match &route.target {
            Some(target) => Digest::of_json(&(&route.map, &route.required, &route.released, &route.skip, target)),
            None => table_definition(config, place.route),
        };
        Self {
            target: links,
            ids: ids(links, route.target.as_ref().is_some_and(keeps_partitions_apart).then_some(place.partition)),
            queued_for: QueuedFor { destination: Digest::of_json(&(links, &lane)), mapping },
            lane,
            is_inherited: false,
        }
    }

    /// Whether the links were taken over, and have yet to pass the brake.
    pub(crate) fn awaits_brake(&self, brake: &Brake) -> bool {
        self.is_inherited && brake.inherited != Some(self.queued_for.destination)
    }
}

/// The name of a set of target ids. `partition` is given if each partition has its own set.
pub(super) fn ids(links: Digest, partition: Option<&str>) -> Digest {
    Digest::of_json(&(links, partition))
}

fn keeps_partitions_apart(target: &Target) -> bool {
    let (Writes::Upsert(request) | Writes::Create { create: request, .. }) = &target.writes else { return false };
    let texts = request.query.iter().map(|(_, text)| text).chain(request.headers.values()).chain([&request.path]);
    texts.filter_map(|text| Template::parse(text).ok()).any(|template| template.reads("partition").is_used())
}

/// A digest of all the settings that could give a row other values in the table.
pub(crate) fn table_definition(config: &Config, route: &str) -> Digest {
    let route = &config.routes[route];
    let columns = route.mirror.as_ref().map(|mirror| (&mirror.columns, &mirror.partition_column));
    Digest::of_json(&(&route.map, columns, &config.connections[&route.source.connection].timezone))
}

/// Why the lane that a partition delivers through is paused, if it is.
pub(crate) async fn lane_trouble(
    runtime: &Runtime,
    config: &Config,
    place: PartitionRef<'_>,
) -> Result<Option<String>> {
    let Some(to) = Destination::of(config, place)? else { return Ok(None) };
    Ok(runtime.job(&JobId::Deliver(to.lane)).await?.back_off.and_then(|back_off| back_off.trouble))
}
