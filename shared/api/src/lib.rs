//! The HTTP API and the web console, over the engine's operations.
//!
//! The engine does not know who calls it. This crate adds that: tokens, console sessions, permissions and the audit
//! log, all kept in the engine's store. `erpsync serve` and the API Lambda serve [`guarded_router`]. The command line
//! calls that over HTTP, or [`router`] in its own process.
//!
//! To add an endpoint, write a function in `handlers` and add a line to the table in `endpoints`. The router and the
//! OpenAPI document are both built from that table.

mod access;
mod audit;
mod console;
mod endpoints;
mod error;
mod handlers;
mod http;
mod openapi;
mod operator;
mod records;
mod routing;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodFilter, get, on};
use erpsync_engine::{Engine, ExpiringCollection};

use self::access::Caller;
pub use self::access::tokens::{CreatedToken, Level, NewToken, TokenView, create_token};
pub use self::audit::{AuditAction, AuditEntry};
pub use self::error::ErrorBody;
use self::error::Refusal;
pub use self::handlers::records::PushCheck;
use self::http::{BoxedHandler, json_response};
pub use self::operator::Operator;
pub use self::records::Records;

pub const PREFIX: &str = "/api/v1";

/// The collections of this crate that clean-up trims. Every engine's `Platform::expiring` must name them.
pub const EXPIRING: [ExpiringCollection; 2] = [
    ExpiringCollection { name: access::sessions::SESSIONS, keep: Duration::ZERO },
    ExpiringCollection { name: audit::AUDIT, keep: Duration::from_hours(400 * 24) },
];

/// The API for callers in this process. It checks no credentials, since they can open the engine's store anyway.
pub fn router(engine: Arc<Engine>) -> Router {
    api(&engine, &Caller::command_line())
}

/// The router for a network: the API, the console, `/healthz` and the OpenAPI document.
/// Every other path under `/api` needs a token.
pub fn guarded_router(engine: Arc<Engine>) -> Router {
    let systems = engine.systems();
    let document = LazyLock::new(move || openapi::document(systems).to_string().into_bytes());
    let document = BoxedHandler::immediate(move || json_response(StatusCode::OK, document.to_vec()));
    let health = BoxedHandler::immediate(|| json_response(StatusCode::OK, br#"{"status":"up"}"#.into()));
    api(&engine, &Caller::default())
        .layer(from_fn_with_state(engine.clone(), access::authenticate))
        .merge(console::router(&engine))
        .route(&format!("{PREFIX}/openapi.json"), get(document).fallback(wrong_method()))
        .route("/healthz", get(health))
}

/// A request for which no token was checked is made by `anonymous`.
fn api(engine: &Arc<Engine>, anonymous: &Caller) -> Router {
    let mut router = Router::new();
    for endpoint in endpoints::all().into_iter().flat_map(|(_, endpoints)| endpoints) {
        let method = MethodFilter::try_from(endpoint.method.clone()).expect("axum knows the usual methods");
        let path = format!("{PREFIX}{}", endpoint.path);
        router = router.route(&path, on(method, endpoint.into_handler(engine.clone(), anonymous.clone())));
    }
    router
        .method_not_allowed_fallback(wrong_method())
        .fallback(refuse(StatusCode::NOT_FOUND, "nothing is known by that name"))
}

fn wrong_method() -> BoxedHandler {
    refuse(StatusCode::METHOD_NOT_ALLOWED, "405 Method Not Allowed")
}

fn refuse(status: StatusCode, why: &'static str) -> BoxedHandler {
    BoxedHandler::immediate(move || Refusal::new(status, why).into())
}
