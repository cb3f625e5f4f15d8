//! The handlers for plans, the queue and single records. Keys are any text, so no path holds one.

use axum::Json;
use axum::extract::{Path, Query};
use erpsync_core::Key;
use erpsync_engine::{
    EntryFilter, EntryStatus, EntryView, Error, KeepLinks, LaneView, Listing, Mended, PlanOutline, PlanPart, QueueView,
    Relinked, ResetLinks, Trace,
};
use serde::Deserialize;
use serde_json::Value;

use crate::access::Acting;
use crate::handlers::{Answer, Shared, TIME_PER_PART, items_per_part};

#[derive(Deserialize)]
pub(crate) struct PlanQuery {
    revision: u64,
    after: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct QueuesQuery {
    route: Option<String>,
    lane: Option<String>,
    partition: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EntriesQuery {
    partition: Option<String>,
    key: Option<Key>,
    status: Option<EntryStatus>,
    parked: bool,
    error: Option<String>,
    after: Option<String>,
    limit: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MendQuery {
    all: bool,
    after: Option<String>,
}

impl MendQuery {
    /// Where to go on, unless a forgotten filter would take the whole queue.
    fn after(self, filter: &EntryFilter) -> Result<Option<String>, Error> {
        if filter.takes_all() && !self.all {
            return Err(Error::Invalid("give `keys`, a filter, or `?all=true`".into()));
        }
        Ok(self.after)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RecordQuery {
    key: Key,
    partition: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewLink {
    key: Key,
    partition: Option<String>,
    id: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AfterQuery {
    after: Option<String>,
}

pub(crate) async fn plan(engine: Shared) -> Answer<PlanOutline> {
    Ok(Json(engine.plan().await?))
}

pub(crate) async fn plan_records(engine: Shared, route: Path<String>, query: Query<PlanQuery>) -> Answer<PlanPart> {
    Ok(Json(engine.plan_records(query.revision, &route, query.after.as_deref(), TIME_PER_PART).await?))
}

pub(crate) async fn lanes(engine: Shared) -> Answer<Listing<LaneView>> {
    Ok(Json(Listing { items: engine.lanes().await?, next: None }))
}

pub(crate) async fn queues(engine: Shared, query: Query<QueuesQuery>) -> Answer<Listing<QueueView>> {
    let items = engine.queues(query.route.as_deref(), query.lane.as_deref(), query.partition.as_deref()).await?;
    Ok(Json(Listing { items, next: None }))
}

pub(crate) async fn entries(
    engine: Shared,
    route: Path<String>,
    Query(query): Query<EntriesQuery>,
) -> Answer<Listing<EntryView>> {
    let EntriesQuery { partition, key, status, parked, error, after, limit } = query;
    let filter = EntryFilter { partition, keys: key.into_iter().collect(), status, parked, error };
    Ok(Json(engine.entries(&route, &filter, after, items_per_part(limit)).await?))
}

pub(crate) async fn retry(
    Acting(operator): Acting,
    route: Path<String>,
    Query(query): Query<MendQuery>,
    filter: Json<EntryFilter>,
) -> Answer<Mended> {
    Ok(Json(operator.retry_entries(&route, &filter, query.after(&filter)?).await?))
}

pub(crate) async fn skip(
    Acting(operator): Acting,
    route: Path<String>,
    Query(query): Query<MendQuery>,
    filter: Json<EntryFilter>,
) -> Answer<Mended> {
    Ok(Json(operator.skip_entries(&route, &filter, query.after(&filter)?).await?))
}

pub(crate) async fn trace(engine: Shared, route: Path<String>, Query(record): Query<RecordQuery>) -> Answer<Trace> {
    Ok(Json(engine.trace(&route, record.partition.as_deref(), record.key).await?))
}

pub(crate) async fn set_link(Acting(operator): Acting, route: Path<String>, Json(link): Json<NewLink>) -> Answer<()> {
    Ok(Json(operator.set_link(&route, link.partition.as_deref(), link.key, Some(link.id)).await?))
}

pub(crate) async fn keep_links(
    Acting(operator): Acting,
    route: Path<String>,
    query: Query<AfterQuery>,
    keep: Json<KeepLinks>,
) -> Answer<Relinked> {
    Ok(Json(operator.keep_links(&route, &keep, query.after.as_deref()).await?))
}

pub(crate) async fn reset_links(
    Acting(operator): Acting,
    route: Path<String>,
    query: Query<AfterQuery>,
    reset: Json<ResetLinks>,
) -> Answer<Relinked> {
    Ok(Json(operator.reset_links(&route, &reset, query.after.as_deref()).await?))
}

pub(crate) async fn clear_link(
    Acting(operator): Acting,
    route: Path<String>,
    Query(record): Query<RecordQuery>,
) -> Answer<()> {
    Ok(Json(operator.set_link(&route, record.partition.as_deref(), record.key, None).await?))
}
