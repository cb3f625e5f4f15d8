//! The state of a route's partitions and their versions.

use erpsync_core::config::{Approach, Config};
use erpsync_core::job::Job;
use erpsync_core::store::Range;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Listing, PartitionResult, next_after};
use crate::deliver::Behind;
use crate::error::{Error, Result};
use crate::loops::LoopState;
use crate::partition::{Choice, Counts, Drift, Partition, Place, ReadResult, Version};
use crate::{Engine, configs};

const PARTITIONS_PER_READ: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartitionState {
    New,
    Ready,
    Running,
    Waiting,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionView {
    pub partition: String,
    pub state: PartitionState,
    pub version: Option<u64>,
    pub checked_at: Option<Timestamp>,
    pub error: Option<String>,
    pub rows: u64,
    pub held_deletes: u64,
    /// Records that were handed in, and are in no version yet.
    pub handed_in: u64,
    /// False once a system no longer lists it.
    pub listed: bool,
    /// `None` if the route collects no events.
    #[serde(rename = "loop")]
    pub loop_state: Option<LoopState>,
    /// Of the last wider read.
    #[serde(flatten)]
    pub drift: Drift,
    /// Where the next incremental read starts.
    pub position: Option<Value>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum VersionState {
    Loading,
    Ready,
    Obsolete,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VersionView {
    pub partition: String,
    pub version: u64,
    pub state: VersionState,
    pub created_at: Timestamp,
    pub requested: Approach,
    pub actual: Approach,
    pub reason: Option<String>,
    /// While loading, and after a failure: the rows read so far.
    pub rows: u64,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    pub error: Option<String>,
}

impl VersionView {
    fn new(
        partition: &str,
        version: u64,
        state: VersionState,
        created_at: Timestamp,
        choice: Choice,
        counts: Counts,
    ) -> Self {
        let (Choice { requested, actual, reason }, Counts { inserted, updated, deleted }) = (choice, counts);
        let partition = partition.to_owned();
        Self {
            partition,
            version,
            state,
            created_at,
            requested,
            actual,
            reason,
            rows: 0,
            inserted,
            updated,
            deleted,
            error: None,
        }
    }
}

impl Engine {
    /// A route's partitions, by name.
    pub async fn partitions(
        &self,
        route: &str,
        only: Option<&str>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Listing<PartitionView>> {
        let (_, config) = self.active_config().await?;
        let names = configs::partitions(&config, route, only)?.into_iter().filter(|name| Some(*name) > after);
        let places: Vec<Place<'_>> = names.take(limit).map(|partition| Place { route, partition }).collect();
        let next = places.last().filter(|_| places.len() == limit).map(|last| last.partition.to_owned());
        let items = self.partition_views(&config, route, &places).await?.into_iter().map(|(view, _)| view).collect();
        Ok(Listing { items, next })
    }

    /// Up to `limit` that meet the filter, each with its last read.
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
        let places: Vec<Place<'_>> = names.map(|partition| Place { route, partition }).collect();
        let mut found = Vec::new();
        for places in places.chunks(if filter.showing.is_some() { PARTITIONS_PER_READ } else { limit + 1 }) {
            found.extend(
                self.partition_views(&config, route, places).await?.into_iter().filter(|(view, _)| filter.takes(view)),
            );
            if found.len() > limit {
                break;
            }
        }
        let next = (found.len() > limit).then(|| found[limit - 1].0.partition.clone());
        found.truncate(limit);
        let key =
            |(view, served): &(PartitionView, u64)| Place { route, partition: &view.partition }.result_key(*served);
        let results = self.db.get_many::<ReadResult>(&found.iter().map(key).collect::<Vec<_>>()).await?;
        let items = found.into_iter().zip(results).map(|((view, _), result)| PartitionDetail {
            last_read: result
                .map(|it| PartitionResult::new(Place { route, partition: &view.partition }, it.record, true)),
            view,
        });
        Ok(Listing { items: items.collect(), next })
    }

    /// Each with the last ticket that its read job has served.
    async fn partition_views(
        &self,
        config: &Config,
        route: &str,
        places: &[Place<'_>],
    ) -> Result<Vec<(PartitionView, u64)>> {
        let connection = &config.connections[&configs::route(config, route)?.source.connection];
        let zone = connection.zone();
        let jobs: Vec<Job> = self.of_places(places, Place::job_key).await?;
        let states: Vec<Partition> = self.of_places(places, Place::state_key).await?;
        let mut loops = if config.has_loop(route) { self.loops(places).await? } else { Vec::new() }.into_iter();
        let mirrored = if config.routes[route].mirror.is_some() { places } else { &[] };
        let mut mirrors = self.of_places::<Behind>(mirrored, Behind::item_key).await?.into_iter();
        let items = places.iter().zip(states).zip(jobs).map(|((place, state), job)| {
            let failure = state.error().cloned().or(mirrors.next().and_then(|behind| behind.error));
            let view = PartitionView {
                partition: place.partition.to_owned(),
                state: match (&job.rest, job.is_open(), &failure, state.version) {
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
                handed_in: job.handed_in.saturating_sub(state.handed_taken),
                listed: connection.is_listed(place.partition),
                loop_state: loops.next().map(|proof| proof.state),
                drift: state.drift,
                position: state.bookmark.map(|bookmark| bookmark.position.since(&zone)),
                waiting_until: job.rest.map(|rest| rest.until),
            };
            (view, job.served)
        });
        Ok(items.collect())
    }

    /// One partition's `limit` versions up to the number `newest`, newest first.
    pub async fn versions_up_to(
        &self,
        route: &str,
        partition: &str,
        newest: u64,
        limit: u64,
    ) -> Result<Vec<VersionView>> {
        let before = Place { route, partition }.version_key(newest.saturating_sub(limit)).name;
        let listed =
            self.versions(route, Some(partition), Some(&format!("{partition}#{before}")), limit as usize + 1).await?;
        let is_wanted = |view: &VersionView| {
            view.version <= newest || matches!(view.state, VersionState::Loading | VersionState::Failed)
        };
        Ok(listed.items.into_iter().filter(is_wanted).rev().collect())
    }

    /// A route's versions, by partition and number. A read that is under way, or that failed last,
    /// follows them with the number that it would take.
    pub async fn versions(
        &self,
        route: &str,
        only: Option<&str>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Listing<VersionView>> {
        let (_, config) = self.active_config().await?;
        let (from, mut after) = match after.map(|after| after.rsplit_once('#')) {
            Some(Some((partition, name))) => (partition, Some(name.to_owned())),
            Some(None) => return Err(Error::Invalid("`after` is not one that this list gave".into())),
            None => ("", None),
        };
        let mut items = Vec::new();
        for partition in configs::partitions(&config, route, only)?.into_iter().filter(|name| *name >= from) {
            let place = Place { route, partition };
            let state = self.partition(place).await?;
            let after = after.take().filter(|_| partition == from);
            let range = Range { collection: place.version_key(0).collection, after, limit, ..Range::default() };
            let mut page = self.db.range::<Version>(&range).await?;
            page.retain(|stored| Some(stored.record.number) <= state.version);
            let more = next_after(&page, limit);
            items.extend(page.into_iter().map(|stored| stored.record).map(|version| {
                let shown =
                    if Some(version.number) == state.version { VersionState::Ready } else { VersionState::Obsolete };
                let view = VersionView::new(
                    partition,
                    version.number,
                    shown,
                    version.created_at,
                    version.choice,
                    version.counts,
                );
                VersionView { rows: version.rows, ..view }
            }));
            if let Some(name) = more {
                return Ok(Listing { items, next: Some(format!("{partition}#{name}")) });
            }
            items.extend(state.attempt.map(|attempt| {
                let shown = if attempt.error.is_some() { VersionState::Failed } else { VersionState::Loading };
                let number = state.version.unwrap_or(0) + 1;
                let view =
                    VersionView::new(partition, number, shown, attempt.started_at, attempt.choice, Counts::default());
                VersionView { rows: attempt.rows_read, error: attempt.error, ..view }
            }));
            if items.len() >= limit {
                let next = configs::partitions(&config, route, only)?.into_iter().find(|name| *name > partition);
                return Ok(Listing { items, next: next.map(|next| format!("{next}#0")) });
            }
        }
        Ok(Listing { items, next: None })
    }
}

/// Says why a read job rests, if it does.
pub(super) fn waiting_error(place: Place<'_>, job: &Job) -> Option<String> {
    let rest = job.rest.as_ref()?;
    Some(format!("{place}: waiting until {:.0}: {}", rest.until, rest.trouble.as_ref()?))
}
