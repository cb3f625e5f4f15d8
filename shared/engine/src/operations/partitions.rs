//! The state of a route's partitions.

use crate::base::{Config, Deserialize, Job, JsonSchema, Result, Rfc3339, Serialize, Timestamp, Value, json};
use crate::dispatcher::Engine;
use crate::records::{Drift, Listing, LoopState, MirrorLag, Partition, PartitionRef, ReadResult, configs};
use crate::workers::run::{PartitionResult, waiting_error};

const PARTITIONS_PER_READ: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartitionState {
    New,
    Ready,
    Running,
    Waiting,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Partition")]
pub struct PartitionView {
    pub partition: String,
    pub state: PartitionState,
    pub version: Option<u64>,
    #[schemars(with = "Option<Rfc3339>")]
    pub checked_at: Option<Timestamp>,
    pub error: Option<String>,
    pub rows: u64,
    pub held_deletes: u64,
    /// Identifies the rows whose deletes are held, for `approved_set`.
    #[serde(default)]
    pub held_set: Option<String>,
    #[serde(default)]
    pub held_reasons: Vec<String>,
    /// Pushed, drained or dispatched records that are in no version yet.
    pub handed_in: u64,
    /// False once the system no longer lists it.
    pub listed: bool,
    /// Null if the route collects no events.
    #[serde(rename = "loop")]
    pub loop_state: Option<LoopState>,
    /// What the last wider read found to have been missed.
    #[serde(flatten)]
    pub drift: Drift,
    /// Where the next incremental read starts.
    pub position: Option<Value>,
    #[schemars(with = "Option<Rfc3339>")]
    pub waiting_until: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PartitionDetail {
    #[serde(flatten)]
    pub view: PartitionView,
    pub last_read: Option<PartitionResult>,
}

#[derive(Clone, Debug, Default)]
pub struct PartitionFilter {
    pub only: Option<String>,
    /// A part of it, in any letter case.
    pub name: Option<String>,
    /// A state, a loop's state, or `held`.
    pub showing: Option<String>,
    pub after: Option<String>,
}

impl PartitionFilter {
    fn takes(&self, view: &PartitionView) -> bool {
        let shows = [json!(view.state), json!(view.loop_state), json!((view.held_deletes > 0).then_some("held"))];
        self.showing.as_ref().is_none_or(|wanted| shows.iter().any(|shown| shown == wanted))
    }
}

impl Engine {
    /// A route's partitions, by name.
    #[crate::boxed]
    pub async fn partitions(
        &self,
        route: &str,
        only: Option<&str>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Listing<PartitionView>> {
        let (_, config) = self.active_config().await?;
        let (places, next) = partitions_after(&config, route, only, after, limit)?;
        let items = self.partition_views(&config, route, &places).await?.into_iter().map(|(view, _)| view).collect();
        Ok(Listing { items, next })
    }

    /// Up to `limit` that meet the filter, each with its last read.
    #[crate::boxed]
    pub async fn find_partitions(
        &self,
        route: &str,
        filter: &PartitionFilter,
        limit: usize,
    ) -> Result<Listing<PartitionDetail>> {
        let (_, config) = self.active_config().await?;
        let text = filter.name.as_deref().unwrap_or_default().trim().to_lowercase();
        let names = configs::partitions(&config, route, filter.only.as_deref())?.into_iter();
        let names = names.filter(|name| Some(*name) > filter.after.as_deref() && name.to_lowercase().contains(&text));
        let places: Vec<PartitionRef<'_>> = names.map(|partition| PartitionRef { route, partition }).collect();
        let mut found = Vec::new();
        for places in places.chunks(if filter.showing.is_some() { PARTITIONS_PER_READ } else { limit + 1 }) {
            let views = self.partition_views(&config, route, places).await?;
            found.extend(views.into_iter().filter(|(view, _)| filter.takes(view)));
            if found.len() > limit {
                break;
            }
        }
        let next = (found.len() > limit).then(|| found[limit - 1].0.partition.clone());
        found.truncate(limit);
        let keys =
            found.iter().map(|(view, served)| PartitionRef { route, partition: &view.partition }.result_key(*served));
        let results = self.db.get_many::<ReadResult>(&keys.collect::<Vec<_>>()).await?;
        let items = found.into_iter().zip(results).map(|((view, _), result)| {
            let place = PartitionRef { route, partition: &view.partition };
            PartitionDetail { last_read: result.map(|it| PartitionResult::new(place, it.record, true)), view }
        });
        Ok(Listing { items: items.collect(), next })
    }

    /// The views, each with the sequence number of the last request that its read job has served.
    pub(super) async fn partition_views(
        &self,
        config: &Config,
        route: &str,
        places: &[PartitionRef<'_>],
    ) -> Result<Vec<(PartitionView, u64)>> {
        let connection = &config.connections[&configs::route(config, route)?.source.connection];
        let zone = self.systems.zone(connection);
        let jobs: Vec<Job> = self.per_partition(places, PartitionRef::job_key).await?;
        let states: Vec<Partition> = self.per_partition(places, PartitionRef::state_key).await?;
        let mut loops = if config.has_loop(route) { self.loops(places).await? } else { Vec::new() }.into_iter();
        let mirrored = if config.routes[route].mirror.is_some() { places } else { &[] };
        let mut mirrors = self.per_partition::<MirrorLag>(mirrored, MirrorLag::item_key).await?.into_iter();
        let items = places.iter().zip(states).zip(jobs).map(|((place, state), job)| {
            let failure = state.error().cloned().or(mirrors.next().and_then(|lag| lag.error));
            let view = PartitionView {
                partition: place.partition.to_owned(),
                state: match (&job.back_off, job.is_open(), &failure, state.version) {
                    (Some(_), ..) => PartitionState::Waiting,
                    (_, true, ..) => PartitionState::Running,
                    (.., Some(_), _) => PartitionState::Failed,
                    (.., Some(_)) => PartitionState::Ready,
                    _ => PartitionState::New,
                },
                version: state.version,
                checked_at: state.checked_at,
                error: waiting_error(*place, &job).or(failure),
                rows: state.rows,
                held_deletes: state.held_deletes(),
                held_set: (state.held_deletes() > 0).then(|| state.held_set().name()),
                held_reasons: state.held_reasons().cloned().collect(),
                handed_in: job.ingested.saturating_sub(state.ingested_taken),
                listed: connection.is_listed(place.partition),
                loop_state: loops.next().map(|webhook_loop| webhook_loop.state),
                drift: state.drift,
                position: state.bookmark.map(|bookmark| bookmark.position.since(&zone)),
                waiting_until: job.back_off.map(|back_off| back_off.until),
            };
            (view, job.served)
        });
        Ok(items.collect())
    }
}

/// Part of a route's partitions by name, and the `next` that follows it.
pub(super) fn partitions_after<'a>(
    config: &'a Config,
    route: &'a str,
    only: Option<&str>,
    after: Option<&str>,
    limit: usize,
) -> Result<(Vec<PartitionRef<'a>>, Option<String>)> {
    let names = configs::partitions(config, route, only)?.into_iter().filter(|name| Some(*name) > after);
    let places: Vec<PartitionRef<'_>> = names.take(limit).map(|partition| PartitionRef { route, partition }).collect();
    let next = places.last().filter(|_| places.len() == limit).map(|last| last.partition.to_owned());
    Ok((places, next))
}
