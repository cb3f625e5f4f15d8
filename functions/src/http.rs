//! What the two function URLs serve.

use std::sync::Arc;

use axum::routing::get;
use axum::{Json, Router};
use erpsync_core::platform::PlatformError;
use serde_json::json;

use crate::Deployment;

/// Builds no engine, so that the one function that strangers reach links no Parquet and no expressions.
pub fn webhook_router(deployment: &Deployment) -> Result<Router, PlatformError> {
    Ok(erpsync_hooks::router(deployment.hooks()?).route("/healthz", get(async || Json(json!({"status": "up"})))))
}

pub fn api_router(deployment: &Deployment) -> Result<Router, PlatformError> {
    Ok(erpsync_api::guarded_router(Arc::new(deployment.engine()?)))
}
