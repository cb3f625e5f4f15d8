//! The handlers for pushed records and webhook loops.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use erpsync_engine::{AssumedLive, Error, Listing, Pushed, RouteWithLoop, UnfitRecord, WebhookView};
use serde::{Deserialize, Serialize};

use crate::Records;
use crate::access::Acting;
use crate::error::ApiError;
use crate::handlers::{Answer, Shared, items_per_part};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PushQuery {
    partition: Option<String>,
    #[serde(default)]
    delete: bool,
    /// False where the caller starts one run after several requests.
    run: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PushCheck {
    pub unfit: Option<UnfitRecord>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct LoopsQuery {
    partition: Option<String>,
    after: Option<String>,
    limit: Option<usize>,
}

/// Also gives each record as a part of `body`.
fn records_in(body: &Bytes) -> Result<(Records<'_>, Vec<Bytes>), Error> {
    let text = str::from_utf8(body).map_err(|error| {
        let line = body[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        Error::Invalid(format!("line {line} is not UTF-8"))
    })?;
    let records = Records::find(text).map_err(Error::Invalid)?;
    let parts = records.all().iter().map(|record| body.slice_ref(record.as_bytes())).collect();
    Ok((records, parts))
}

pub(crate) async fn push(
    engine: Shared,
    route: Path<String>,
    query: Query<PushQuery>,
    body: Bytes,
) -> Result<(StatusCode, Json<Pushed>), ApiError> {
    let ((records, parts), partition) = (records_in(&body)?, query.partition.as_deref());
    let pushed = match query.run {
        Some(false) => engine.store_pushed(&route, partition, &parts, query.delete).await,
        _ => engine.push(&route, partition, &parts, query.delete).await,
    };
    if matches!(pushed, Err(Error::Invalid(_)))
        && let Some(UnfitRecord { record, error }) = engine.check_push(&route, partition, &parts).await?
    {
        return Err(Error::Invalid(format!("{}: {error}; nothing is stored", records.place(record))).into());
    }
    Ok((StatusCode::ACCEPTED, Json(pushed?)))
}

pub(crate) async fn check_push(
    engine: Shared,
    route: Path<String>,
    query: Query<PushQuery>,
    body: Bytes,
) -> Answer<PushCheck> {
    let (_, parts) = records_in(&body)?;
    Ok(Json(PushCheck { unfit: engine.check_push(&route, query.partition.as_deref(), &parts).await? }))
}

pub(crate) async fn routes_with_loop(engine: Shared, query: Query<LoopsQuery>) -> Answer<Listing<RouteWithLoop>> {
    Ok(Json(Listing { items: engine.routes_with_loop(query.partition.as_deref()).await?, next: None }))
}

pub(crate) async fn webhooks(
    engine: Shared,
    route: Path<String>,
    query: Query<LoopsQuery>,
) -> Answer<Listing<WebhookView>> {
    let limit = items_per_part(query.limit);
    Ok(Json(engine.webhooks(&route, query.partition.as_deref(), query.after.as_deref(), limit).await?))
}

pub(crate) async fn assume_live(
    Acting(operator): Acting,
    route: Path<String>,
    query: Query<LoopsQuery>,
) -> Answer<AssumedLive> {
    Ok(Json(operator.assume_live(&route, query.partition.as_deref(), query.after.as_deref()).await?))
}
