//! The delivery queue: its lanes and entries, and retrying, skipping or resolving entries.

use std::sync::Arc;

use axum::Json;
use axum::extract::Query;
use erpsync_core::Key;
use erpsync_core::config::Side;
use erpsync_engine::{Engine, EntryFilter, EntryStatus, EntryView, Error, FixedEntries, LaneView, QueueView};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Limit, Name, whole};
use crate::Operator;
use crate::error::{Paged, Result};

pub(crate) async fn lanes(engine: Arc<Engine>) -> Paged<LaneView> {
    engine.lanes().await.map(whole)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct QueuesQuery {
    /// Only this route.
    route: Option<String>,
    /// Only this lane.
    lane: Option<String>,
    /// Only this partition.
    partition: Option<String>,
}

pub(crate) async fn queues(engine: Arc<Engine>, query: Query<QueuesQuery>) -> Paged<QueueView> {
    engine.queues(query.route.as_deref(), query.lane.as_deref(), query.partition.as_deref()).await.map(whole)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EntriesQuery {
    /// Only this partition.
    partition: Option<String>,
    key: Option<Key>,
    /// `skip`, `unreleased` and `kept` list the records that have left the queue in that way.
    status: Option<EntryStatus>,
    /// Only the entries that are no longer tried.
    parked: bool,
    /// Text in the error, in any letter case.
    error: Option<String>,
    /// The `next` of the previous part.
    after: Option<String>,
    limit: Limit,
}

pub(crate) async fn entries(engine: Arc<Engine>, route: Name, query: Query<EntriesQuery>) -> Paged<EntryView> {
    let EntriesQuery { partition, key, status, parked, error, after, limit } = query.0;
    let filter = EntryFilter { partition, keys: key.into_iter().collect(), status, parked, error };
    engine.entries(&route, &filter, after, limit.get()).await
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FixQuery {
    /// Needed where the body has no condition, and so means the whole queue.
    all: bool,
    /// The `next` of the previous part.
    after: Option<String>,
}

impl FixQuery {
    /// Gives `after`. Refuses an empty filter without `all`, since it may just have been forgotten.
    fn checked_after(self, filter: &EntryFilter) -> Result<Option<String>> {
        if filter.takes_all() && !self.all {
            return Err(Error::Invalid("give `keys`, a filter, or `?all=true`".into()));
        }
        Ok(self.after)
    }
}

pub(crate) async fn retry(
    operator: Operator,
    route: Name,
    Query(query): Query<FixQuery>,
    filter: Json<EntryFilter>,
) -> Result<FixedEntries> {
    operator.retry_entries(&route, &filter, query.checked_after(&filter)?).await
}

pub(crate) async fn skip(
    operator: Operator,
    route: Name,
    Query(query): Query<FixQuery>,
    filter: Json<EntryFilter>,
) -> Result<FixedEntries> {
    operator.skip_entries(&route, &filter, query.checked_after(&filter)?).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResolveQuery {
    /// The side whose values win, as this route sees it.
    take: Side,
    /// Needed where the body has no condition, and so means every conflict.
    #[serde(default)]
    all: bool,
    /// The `next` of the previous part.
    after: Option<String>,
}

pub(crate) async fn resolve(
    operator: Operator,
    route: Name,
    Query(ResolveQuery { take, all, after }): Query<ResolveQuery>,
    filter: Json<EntryFilter>,
) -> Result<FixedEntries> {
    if filter.status.is_some_and(|status| status != EntryStatus::Conflict) {
        return Err(Error::Invalid("only entries with the status `conflict` can be resolved".into()));
    }
    operator.resolve_conflicts(&route, &filter, take, FixQuery { all, after }.checked_after(&filter)?).await
}
