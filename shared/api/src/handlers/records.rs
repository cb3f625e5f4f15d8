//! Pushing, finding, tracing and linking records. A key can be any text, so it is never part of a path.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::Query;
use erpsync_core::Key;
use erpsync_engine::{Engine, Error, FoundRecord, KeepLinks, Pushed, Relinked, ResetLinks, Search, Trace, UnfitRecord};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Name, TIME_PER_PART};
use crate::error::{Paged, Result};
use crate::routing::RecordsBody;
use crate::{Operator, Records};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PushQuery {
    /// Needed unless the route has only one.
    partition: Option<String>,
    /// The records are to be deleted.
    #[serde(default)]
    delete: bool,
    /// `false` leaves starting a run to the caller, who may want one run after several requests.
    run: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PushCheck {
    /// The first invalid record.
    pub unfit: Option<UnfitRecord>,
}

/// Also gives each record as a slice of `body`.
fn records_in(body: &Bytes) -> Result<(Records<'_>, Vec<Bytes>)> {
    let text = str::from_utf8(body).map_err(|error| {
        let line = body[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        Error::Invalid(format!("line {line} is not UTF-8"))
    })?;
    let records = Records::find(text).map_err(Error::Invalid)?;
    let slices = records.all().iter().map(|record| body.slice_ref(record.as_bytes())).collect();
    Ok((records, slices))
}

pub(crate) async fn push(
    engine: Arc<Engine>,
    route: Name,
    query: Query<PushQuery>,
    body: RecordsBody,
) -> Result<Pushed> {
    let (records, slices) = records_in(&body.0)?;
    let partition = query.partition.as_deref();
    let pushed = match query.run {
        Some(false) => engine.store_pushed(&route, partition, &slices, query.delete).await,
        _ => engine.push(&route, partition, &slices, query.delete).await,
    };
    // The engine knows only a record's number, so the line and column are added here.
    if matches!(pushed, Err(Error::Invalid(_)))
        && let Some(UnfitRecord { record, error }) = engine.check_push(&route, partition, &slices).await?
    {
        return Err(Error::Invalid(format!("{}: {error}; nothing is stored", records.location(record))));
    }
    pushed
}

pub(crate) async fn check_push(
    engine: Arc<Engine>,
    route: Name,
    query: Query<PushQuery>,
    body: RecordsBody,
) -> Result<PushCheck> {
    let (_, slices) = records_in(&body.0)?;
    Ok(PushCheck { unfit: engine.check_push(&route, query.partition.as_deref(), &slices).await? })
}

pub(crate) async fn search(engine: Arc<Engine>, search: Query<Search>) -> Paged<FoundRecord> {
    engine.search(&search, TIME_PER_PART).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RecordQuery {
    key: Key,
    /// Needed unless the route has only one.
    partition: Option<String>,
}

pub(crate) async fn trace(engine: Arc<Engine>, route: Name, Query(record): Query<RecordQuery>) -> Result<Trace> {
    engine.trace(&route, record.partition.as_deref(), record.key).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewLink {
    key: Key,
    /// Needed unless the route has only one.
    partition: Option<String>,
    /// The record's id in the target.
    id: Value,
}

pub(crate) async fn set_link(operator: Operator, route: Name, Json(link): Json<NewLink>) -> Result<()> {
    operator.set_link(&route, link.partition.as_deref(), link.key, Some(link.id)).await
}

pub(crate) async fn clear_link(operator: Operator, route: Name, Query(record): Query<RecordQuery>) -> Result<()> {
    operator.set_link(&route, record.partition.as_deref(), record.key, None).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AfterQuery {
    /// The `next` of the previous part.
    after: Option<String>,
}

pub(crate) async fn keep_links(
    operator: Operator,
    route: Name,
    query: Query<AfterQuery>,
    keep: Json<KeepLinks>,
) -> Result<Relinked> {
    operator.keep_links(&route, &keep, query.after.as_deref()).await
}

pub(crate) async fn reset_links(
    operator: Operator,
    route: Name,
    query: Query<AfterQuery>,
    reset: Json<ResetLinks>,
) -> Result<Relinked> {
    operator.reset_links(&route, &reset, query.after.as_deref()).await
}
