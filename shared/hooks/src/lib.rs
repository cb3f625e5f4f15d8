//! Receives webhooks and the OAuth callback. It verifies a request, stores its events, and queues a job for them.
//!
//! This is all that the public webhook function runs, so it makes no request and links no engine or expression
//! language. Systems with webhooks of their own design implement [`format::Format`].

mod body;
mod events;
pub mod format;
mod json;
mod operation;
mod receiver;
mod refusal;
mod verify;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, RawQuery, Request, State};
use axum::response::Response;
use axum::routing::{get, post};
use erpsync_core::consent::CALLBACK_PATH;
use erpsync_core::platform::{Clock, JobQueue, Secrets};
use erpsync_core::store::Store;

pub use body::MAX_BODY_BYTES;
pub use events::MAX_EVENTS;
pub use format::Formats;
use receiver::Receiver;

pub struct Platform {
    pub store: Arc<dyn Store>,
    pub secrets: Arc<dyn Secrets>,
    pub queue: Arc<dyn JobQueue>,
    pub clock: Arc<dyn Clock>,
    pub formats: Formats,
    /// Must differ between processes.
    pub seed: u64,
}

/// Serves `/hooks/{connection}` and `/oauth/callback` and nothing else, so that it merges with other routers.
pub fn router(platform: Platform) -> Router {
    Router::new()
        .route("/hooks/{connection}", post(hook).put(hook).get(hook))
        .route(CALLBACK_PATH, get(callback))
        .with_state(Arc::new(Receiver::new(platform)))
}

async fn hook(State(receiver): State<Arc<Receiver>>, Path(connection): Path<String>, request: Request) -> Response {
    receiver.answer(&connection, request).await
}

async fn callback(State(receiver): State<Arc<Receiver>>, RawQuery(query): RawQuery) -> Response {
    receiver.take_consent(&query.unwrap_or_default()).await
}
