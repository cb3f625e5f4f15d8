//! Routes: their status and switch, their partitions, versions and rows, their webhook loops, and their removal.

use std::sync::Arc;

use axum::extract::Query;
use erpsync_engine::{
    AssumedLive, CleanUp, DiffQuery, Engine, ExportPart, Listing, PartitionView, RemovedRoute, RouteStatus,
    RouteWithLoop, RowDiff, RowsQuery, Switched, VersionView, WebhookView,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Limit, MOST_ITEMS, Name, PageQuery, TIME_PER_PART, whole};
use crate::Operator;
use crate::error::{Paged, Result};

pub(crate) async fn list(engine: Arc<Engine>, page: Query<PageQuery>) -> Paged<RouteStatus> {
    engine.status(page.after.as_deref(), page.limit.get()).await
}

pub(crate) async fn resume(operator: Operator, route: Name) -> Result<Switched> {
    operator.resume(&route).await
}

pub(crate) async fn pause(operator: Operator, route: Name) -> Result<Switched> {
    operator.pause(&route).await
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct PartitionsQuery {
    /// Only this partition.
    partition: Option<String>,
    /// The `next` of the previous part.
    after: Option<String>,
    #[serde(default)]
    limit: Limit,
}

pub(crate) async fn partitions(engine: Arc<Engine>, route: Name, of: Query<PartitionsQuery>) -> Paged<PartitionView> {
    engine.partitions(&route, of.partition.as_deref(), of.after.as_deref(), of.limit.get()).await
}

pub(crate) async fn versions(engine: Arc<Engine>, route: Name, query: Query<PartitionsQuery>) -> Paged<VersionView> {
    engine.versions(&route, query.partition.as_deref(), query.after.as_deref(), query.limit.get()).await
}

/// A row, as the source wrote it.
#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct Row(#[schemars(with = "serde_json::Map<String, serde_json::Value>")] Box<RawValue>);

pub(crate) async fn rows(engine: Arc<Engine>, route: Name, query: Query<RowsQuery>) -> Paged<Row> {
    let Listing { items, next } = engine.rows(&route, &query).await?;
    Ok(Listing { items: items.into_iter().map(Row).collect(), next })
}

pub(crate) async fn export(engine: Arc<Engine>, route: Name, query: Query<RowsQuery>) -> Result<ExportPart> {
    engine.export(&route, &query, TIME_PER_PART).await
}

pub(crate) async fn diff(engine: Arc<Engine>, route: Name, query: Query<DiffQuery>) -> Paged<RowDiff> {
    engine.diff(&route, &query, MOST_ITEMS, TIME_PER_PART).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LoopsQuery {
    /// Only this partition.
    partition: Option<String>,
    /// The `next` of the previous part.
    after: Option<String>,
    #[serde(default)]
    limit: Limit,
}

pub(crate) async fn collecting_events(engine: Arc<Engine>, query: Query<LoopsQuery>) -> Paged<RouteWithLoop> {
    engine.routes_with_loop(query.partition.as_deref()).await.map(whole)
}

pub(crate) async fn loops(engine: Arc<Engine>, route: Name, query: Query<LoopsQuery>) -> Paged<WebhookView> {
    engine.webhooks(&route, query.partition.as_deref(), query.after.as_deref(), query.limit.get()).await
}

pub(crate) async fn assume_live(operator: Operator, route: Name, query: Query<LoopsQuery>) -> Result<AssumedLive> {
    operator.assume_live(&route, query.partition.as_deref(), query.after.as_deref()).await
}

pub(crate) async fn clean_up(engine: Arc<Engine>) -> Result<CleanUp> {
    engine.clean_up().await
}

pub(crate) async fn removed(engine: Arc<Engine>, Query(page): Query<PageQuery>) -> Paged<RemovedRoute> {
    engine.removed_routes(page.after).await
}

pub(crate) async fn purge(operator: Operator, route: Name) -> Result<RemovedRoute> {
    operator.purge(&route).await
}
