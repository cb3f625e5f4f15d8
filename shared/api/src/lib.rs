//! The HTTP API and the console, over the engine's operations. The command line is a client of this router.

mod access;
mod audit;
mod connections;
mod console;
mod delivery;
mod endpoints;
mod error;
mod handlers;
mod inbox;
mod openapi;
mod operator;
mod records;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::get;
use axum::{Extension, Router};
use erpsync_engine::{Engine, ExpiringCollection};

pub use access::tokens::{CreatedToken, Level, NewToken, TokenView, create_token};
pub use audit::{AuditAction, AuditEntry};
pub use error::ErrorBody;
pub use inbox::PushCheck;
pub use operator::Operator;
pub use records::Records;

pub const PREFIX: &str = "/api/v1";

/// The collections of this crate that clean-up trims. Every engine's `Platform::expiring` must name them.
pub const EXPIRING: [ExpiringCollection; 2] = [
    ExpiringCollection { name: access::sessions::SESSIONS, keep: Duration::ZERO },
    ExpiringCollection { name: audit::AUDIT, keep: Duration::from_hours(400 * 24) },
];

/// Room for the largest configuration with its escapes and CA files.
const BODY_BYTES: usize = 4 << 20;

/// The router checks no credentials: whoever can call it can open the engine's store anyway.
pub fn router(engine: Arc<Engine>) -> Router {
    api(engine).layer(Extension(access::Caller::on_this_machine()))
}

/// The router for a network. It also has the console, `/healthz` and the OpenAPI document.
/// Every other path under `/api` needs a token.
pub fn guarded_router(engine: Arc<Engine>) -> Router {
    api(engine.clone())
        .layer(from_fn_with_state(engine.clone(), access::authenticate))
        .merge(console::router(engine))
        .route(&format!("{PREFIX}/openapi.json"), get(openapi::document).layer(map_response(error::as_json)))
        .route("/healthz", get(handlers::health))
}

fn api(engine: Arc<Engine>) -> Router {
    let routes = endpoints::all().into_iter().fold(Router::new(), |routes, (path, permission, methods)| {
        routes.route(&format!("{PREFIX}{path}"), methods.route_layer(from_fn_with_state(permission, access::authorize)))
    });
    routes
        .fallback(error::no_such_path)
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .layer(map_response(error::as_json))
        .with_state(engine)
}
