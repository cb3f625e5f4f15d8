//! Each handler decodes a request and calls one operation.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use erpsync_engine::{
    Applied, CheckReport, CleanUp, ConfigFile, DiffQuery, Engine, Error, ExportPart, FoundRecord, Listing,
    PartitionResult, PartitionView, RemovedRoute, RevisionView, RouteStatus, RowDiff, RowsQuery, RunOptions,
    RunProgress, RunView, Search, Switched, VersionView,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::access::{Acting, Caller, Permission};
use crate::error::ApiError;
use crate::{AuditEntry, CreatedToken, NewToken, TokenView};

/// An item can hold an error of a few KiB, and a Lambda's answer ends at 6 MB.
const MOST_ITEMS: usize = 500;

pub(crate) const TIME_PER_PART: Duration = Duration::from_secs(5);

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
        items_per_part(self.limit)
    }
}

pub(crate) fn items_per_part(asked: Option<usize>) -> usize {
    asked.unwrap_or(MOST_ITEMS).clamp(1, MOST_ITEMS)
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

pub(crate) async fn apply(
    Acting(operator): Acting,
    query: Query<ApplyQuery>,
    file: Json<ConfigFile>,
) -> Answer<Applied> {
    Ok(Json(operator.apply(&file, query.activate).await?))
}

pub(crate) async fn check(engine: Shared, file: Json<ConfigFile>) -> Answer<CheckReport> {
    Ok(Json(engine.check_and_connect(&file).await?))
}

pub(crate) async fn activate(Acting(operator): Acting) -> Answer<Applied> {
    Ok(Json(operator.activate(None).await?))
}

pub(crate) async fn rollback(Acting(operator): Acting) -> Answer<Applied> {
    Ok(Json(operator.rollback(None).await?))
}

pub(crate) async fn create_token(Acting(operator): Acting, Json(new): Json<NewToken>) -> Answer<CreatedToken> {
    Ok(Json(operator.create_token(new).await?))
}

pub(crate) async fn tokens(engine: Shared, query: Query<ListQuery>) -> Answer<Listing<TokenView>> {
    Ok(Json(crate::access::tokens::list(&engine, query.after.clone(), query.limit()).await?))
}

pub(crate) async fn revoke_token(Acting(operator): Acting, name: Path<String>) -> Answer<TokenView> {
    Ok(Json(operator.revoke_token(&name).await?))
}

pub(crate) async fn set_secret(
    Acting(operator): Acting,
    name: Path<String>,
    secret: Result<Json<Secret>, JsonRejection>,
) -> Answer<()> {
    // The parser's own words may quote the secret.
    let secret = secret.map_err(|_| Error::Invalid(r#"send the secret as application/json: {"value": "…"}"#.into()))?;
    Ok(Json(operator.set_secret(&name, &secret.value).await?))
}

pub(crate) async fn start_run(Acting(operator): Acting, Json(options): Json<RunOptions>) -> Started {
    Ok((StatusCode::ACCEPTED, Json(operator.start_run(options).await?)))
}

pub(crate) async fn start_route_run(
    Acting(operator): Acting,
    Path(route): Path<String>,
    Json(options): Json<RunOptions>,
) -> Started {
    start_run(Acting(operator), Json(RunOptions { routes: vec![route], ..options })).await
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

pub(crate) async fn cancel(Acting(operator): Acting, run: Path<String>) -> Started {
    Ok((StatusCode::ACCEPTED, Json(operator.cancel(&run).await?)))
}

pub(crate) async fn resume(Acting(operator): Acting, route: Path<String>) -> Answer<Switched> {
    Ok(Json(operator.resume(&route).await?))
}

pub(crate) async fn pause(Acting(operator): Acting, route: Path<String>) -> Answer<Switched> {
    Ok(Json(operator.pause(&route).await?))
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

pub(crate) async fn export(engine: Shared, route: Path<String>, query: Query<RowsQuery>) -> Answer<ExportPart> {
    Ok(Json(engine.export(&route, &query, TIME_PER_PART).await?))
}

pub(crate) async fn audit(
    engine: Shared,
    caller: Extension<Caller>,
    query: Query<ListQuery>,
) -> Answer<Listing<AuditEntry>> {
    let with_records = caller.denial(Permission::ExecutionRead).is_none();
    Ok(Json(crate::audit::list(&engine, query.after.clone(), query.limit(), with_records).await?))
}

pub(crate) async fn config_history(engine: Shared) -> Answer<Listing<RevisionView>> {
    Ok(Json(Listing { items: engine.config_history().await?, next: None }))
}

pub(crate) async fn config_file(
    engine: Shared,
    caller: Extension<Caller>,
    Path(revision): Path<u64>,
) -> Answer<ConfigFile> {
    Ok(Json(engine.config_file(revision, caller.denial(Permission::ConfigurationFull).is_none()).await?))
}

pub(crate) async fn diff(engine: Shared, route: Path<String>, query: Query<DiffQuery>) -> Answer<Listing<RowDiff>> {
    Ok(Json(engine.diff(&route, &query, MOST_ITEMS, TIME_PER_PART).await?))
}

pub(crate) async fn search(engine: Shared, search: Query<Search>) -> Answer<Listing<FoundRecord>> {
    Ok(Json(engine.search(&search, TIME_PER_PART).await?))
}

pub(crate) async fn purge(
    Acting(operator): Acting,
    route: Path<String>,
) -> Result<(StatusCode, Json<RemovedRoute>), ApiError> {
    Ok((StatusCode::ACCEPTED, Json(operator.purge(&route).await?)))
}

pub(crate) async fn removed_routes(engine: Shared, query: Query<ListQuery>) -> Answer<Listing<RemovedRoute>> {
    Ok(Json(engine.removed_routes(query.after.clone()).await?))
}

pub(crate) async fn clean_up(engine: Shared) -> Answer<CleanUp> {
    Ok(Json(engine.clean_up().await?))
}

pub(crate) async fn health() -> Json<Value> {
    Json(json!({"status": "up"}))
}
