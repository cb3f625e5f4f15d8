//! What the two function URLs serve.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use erpsync_core::platform::PlatformError;
use erpsync_engine::Meter;
use serde_json::json;

use crate::Deployment;

/// Builds no engine, so that the one function that takes requests without a token links no Parquet and no expressions.
pub fn webhook_router(deployment: &Deployment) -> Result<Router, PlatformError> {
    let router =
        erpsync_hooks::router(deployment.hooks()?).route("/healthz", get(async || Json(json!({"status": "up"}))));
    Ok(router.layer(from_fn_with_state(deployment.meter.clone(), log_usage)))
}

pub fn api_router(deployment: &Deployment) -> Result<Router, PlatformError> {
    let router = erpsync_api::guarded_router(Arc::new(deployment.engine()?));
    Ok(router.layer(from_fn_with_state(deployment.meter.clone(), log_usage)))
}

async fn log_usage(State(meter): State<Meter>, request: Request, next: Next) -> Response {
    let response = meter.invocation(next.run(request)).await;
    meter.take().log(None);
    response
}
