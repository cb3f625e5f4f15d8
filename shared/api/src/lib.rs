//! The HTTP API over the engine's operations. The command line is a client of this router.

mod error;
mod handlers;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post, put};
use erpsync_engine::Engine;

pub use error::ErrorBody;

pub const PREFIX: &str = "/api/v1";

/// Room for the largest configuration with its escapes and CA files.
const BODY_BYTES: usize = 4 << 20;

/// The router checks no credentials: whoever can call it can open the engine's store anyway.
pub fn router(engine: Arc<Engine>) -> Router {
    let api = Router::new()
        .route("/config", put(handlers::apply))
        .route("/config/check", post(handlers::check))
        .route("/config/activate", post(handlers::activate))
        .route("/secrets/{name}", put(handlers::set_secret))
        .route("/runs", get(handlers::runs).post(handlers::start_run))
        .route("/runs/{run}", get(handlers::run))
        .route("/runs/{run}/partitions", get(handlers::run_results))
        .route("/runs/{run}/nudge", post(handlers::nudge))
        .route("/routes", get(handlers::status))
        .route("/routes/{route}/runs", post(handlers::start_route_run))
        .route("/routes/{route}/partitions", get(handlers::partitions))
        .route("/routes/{route}/versions", get(handlers::versions))
        .route("/routes/{route}/rows", get(handlers::rows))
        .route("/routes/{route}/queue", get(handlers::entries));
    Router::new()
        .nest(PREFIX, api)
        .fallback(error::no_such_path)
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .with_state(engine)
}
