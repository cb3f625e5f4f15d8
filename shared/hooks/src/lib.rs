//! Verifies webhooks and stores their events.

mod body;
mod events;
mod operation;
mod receiver;
mod refusal;
mod verify;

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use erpsync_core::platform::{Clock, JobQueue, Secrets};
use erpsync_core::store::Store;
use serde_json::json;

pub use body::MAX_BODY_BYTES;
pub use events::MAX_EVENTS;
use receiver::Receiver;

pub struct Platform {
    pub store: Arc<dyn Store>,
    pub secrets: Arc<dyn Secrets>,
    pub queue: Arc<dyn JobQueue>,
    pub clock: Arc<dyn Clock>,
    /// Must differ between processes.
    pub seed: u64,
}

/// Serves `/hooks/{connection}` and nothing else, so that it merges with other routers.
pub fn router(platform: Platform) -> Router {
    Router::new().route("/hooks/{connection}", post(hook).put(hook)).with_state(Arc::new(Receiver::new(platform)))
}

async fn hook(State(receiver): State<Arc<Receiver>>, Path(connection): Path<String>, request: Request) -> Response {
    match receiver.receive(&connection, request).await {
        Ok(events) => (StatusCode::ACCEPTED, Json(json!({"events": events}))).into_response(),
        Err(refusal) => {
            refusal.log(&connection);
            refusal.into_response()
        }
    }
}
