//! Starting, following and cancelling runs.

use std::sync::Arc;

use axum::Json;
use axum::extract::Query;
use erpsync_engine::{Engine, PartitionResult, RunOptions, RunProgress, RunView};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Limit, Name, PageQuery};
use crate::Operator;
use crate::error::{Paged, Result};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct RunsQuery {
    /// Only this route.
    route: Option<String>,
    /// The `next` of the previous part.
    after: Option<String>,
    #[serde(default)]
    limit: Limit,
}

pub(crate) async fn list(engine: Arc<Engine>, Query(query): Query<RunsQuery>) -> Paged<RunView> {
    engine.runs(query.route.as_deref(), query.after, query.limit.get()).await
}

pub(crate) async fn start(operator: Operator, Json(options): Json<RunOptions>) -> Result<RunView> {
    operator.start_run(options).await
}

pub(crate) async fn start_for_route(operator: Operator, route: Name, options: Json<RunOptions>) -> Result<RunView> {
    operator.start_run(RunOptions { routes: vec![route.0], ..options.0 }).await
}

pub(crate) async fn progress(engine: Arc<Engine>, run: Name) -> Result<RunProgress> {
    engine.run_progress(&run).await
}

pub(crate) async fn results(engine: Arc<Engine>, run: Name, Query(page): Query<PageQuery>) -> Paged<PartitionResult> {
    engine.run_results(&run, page.after, page.limit.get()).await
}

pub(crate) async fn nudge(engine: Arc<Engine>, run: Name) -> Result<()> {
    engine.nudge(&run).await
}

pub(crate) async fn cancel(operator: Operator, run: Name) -> Result<RunView> {
    operator.cancel(&run).await
}
