//! Each handler decodes a request and calls one operation.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use erpsync_engine::{
    Applied, CheckReport, ConfigFile, CreatedToken, Engine, Error, Listing, NewToken, PartitionResult, PartitionView,
    RouteStatus, RowsQuery, RunOptions, RunProgress, RunView, Switched, TokenView, VersionView,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::ApiError;

/// An item can hold an error of a few KiB, and a Lambda's answer ends at 6 MB.
pub(crate) const MOST_ITEMS: usize = 500;

pub(crate) type Shared = State<Arc<Engine>>;
pub(crate) type Answer<T> = Result<Json<T>, ApiError>;
type Started = Result<(StatusCode, Json<RunView>), ApiError>;

#[derive(Deserialize)]
pub(crate) struct ListQuery {
    route: Option<String>,
    partition: Option<String>,
    after: Option<String>,
    limit: Option<usize>,
}

impl ListQuery {
    fn limit(&self) -> usize {
        self.limit.unwrap_or(MOST_ITEMS).clamp(1, MOST_ITEMS)
    }
}

#[derive(Deserialize)]
pub(crate) struct ApplyQuery {
    #[serde(default)]
    activate: bool,
}

#[derive(Deserialize)]
pub(crate) struct Secret {
    value: String,
}

pub(crate) async fn apply(engine: Shared, query: Query<ApplyQuery>, file: Json<ConfigFile>) -> Answer<Applied> {
    Ok(Json(engine.apply(&file, query.activate).await?))
}

pub(crate) async fn check(engine: Shared, file: Json<ConfigFile>) -> Answer<CheckReport> {
    Ok(Json(engine.check_and_connect(&file).await?))
}

pub(crate) async fn activate(engine: Shared) -> Answer<Applied> {
    Ok(Json(engine.activate().await?))
}

pub(crate) async fn rollback(engine: Shared) -> Answer<Applied> {
    Ok(Json(engine.rollback().await?))
}

pub(crate) async fn create_token(engine: Shared, Json(new): Json<NewToken>) -> Answer<CreatedToken> {
    Ok(Json(engine.create_token(new).await?))
}

pub(crate) async fn tokens(engine: Shared, query: Query<ListQuery>) -> Answer<Listing<TokenView>> {
    Ok(Json(engine.tokens(query.after.clone(), query.limit()).await?))
}

pub(crate) async fn revoke_token(engine: Shared, name: Path<String>) -> Answer<TokenView> {
    Ok(Json(engine.revoke_token(&name).await?))
}

pub(crate) async fn set_secret(
    engine: Shared,
    name: Path<String>,
    secret: Result<Json<Secret>, JsonRejection>,
) -> Answer<()> {
    // The parser's own words may quote the secret.
    let secret = secret.map_err(|_| Error::Invalid(r#"send the secret as application/json: {"value": "…"}"#.into()))?;
    Ok(Json(engine.set_secret(&name, &secret.value).await?))
}

pub(crate) async fn start_run(engine: Shared, Json(options): Json<RunOptions>) -> Started {
    Ok((StatusCode::ACCEPTED, Json(engine.start_run(options).await?)))
}

pub(crate) async fn start_route_run(
    engine: Shared,
    Path(route): Path<String>,
    Json(options): Json<RunOptions>,
) -> Started {
    start_run(engine, Json(RunOptions { routes: vec![route], ..options })).await
}

pub(crate) async fn runs(engine: Shared, query: Query<ListQuery>) -> Answer<Listing<RunView>> {
    Ok(Json(engine.runs(query.route.as_deref(), query.after.clone(), query.limit()).await?))
}

pub(crate) async fn run(engine: Shared, run: Path<String>) -> Answer<RunProgress> {
    Ok(Json(engine.run_progress(&run).await?))
}

pub(crate) async fn run_results(
    engine: Shared,
    run: Path<String>,
    query: Query<ListQuery>,
) -> Answer<Listing<PartitionResult>> {
    Ok(Json(engine.run_results(&run, query.after.clone(), query.limit()).await?))
}

pub(crate) async fn nudge(engine: Shared, run: Path<String>) -> Answer<()> {
    Ok(Json(engine.nudge(&run).await?))
}

pub(crate) async fn cancel(engine: Shared, run: Path<String>) -> Started {
    Ok((StatusCode::ACCEPTED, Json(engine.cancel(&run).await?)))
}

pub(crate) async fn resume(engine: Shared, route: Path<String>) -> Answer<Switched> {
    Ok(Json(engine.resume(&route).await?))
}

pub(crate) async fn pause(engine: Shared, route: Path<String>) -> Answer<Switched> {
    Ok(Json(engine.pause(&route).await?))
}

pub(crate) async fn status(engine: Shared, query: Query<ListQuery>) -> Answer<Listing<RouteStatus>> {
    Ok(Json(engine.status(query.after.as_deref(), query.limit()).await?))
}

pub(crate) async fn partitions(
    engine: Shared,
    route: Path<String>,
    query: Query<ListQuery>,
) -> Answer<Listing<PartitionView>> {
    Ok(Json(engine.partitions(&route, query.partition.as_deref(), query.after.as_deref(), query.limit()).await?))
}

pub(crate) async fn versions(
    engine: Shared,
    route: Path<String>,
    query: Query<ListQuery>,
) -> Answer<Listing<VersionView>> {
    Ok(Json(engine.versions(&route, query.partition.as_deref(), query.after.as_deref(), query.limit()).await?))
}

pub(crate) async fn rows(
    engine: Shared,
    route: Path<String>,
    query: Query<RowsQuery>,
) -> Answer<Listing<Box<RawValue>>> {
    Ok(Json(engine.rows(&route, &query).await?))
}

pub(crate) async fn health() -> Json<Value> {
    Json(json!({"status": "up"}))
}
