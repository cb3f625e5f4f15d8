//! Who is calling, and whether they may.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use erpsync_engine::{Engine, Level};

use crate::error::refusal;

/// What an endpoint needs.
#[derive(Clone, Copy)]
pub(crate) enum Permission {
    ConfigurationFull,
    ExecutionRead,
    ExecutionFull,
    /// For what shows rows as a configuration maps them.
    BothRead,
}

/// What the caller has.
#[derive(Clone, Copy, Default)]
pub(crate) struct Granted {
    configuration: Level,
    execution: Level,
}

impl Granted {
    pub(crate) const EVERYTHING: Self = Self { configuration: Level::Full, execution: Level::Full };
}

/// Looks at nothing but the headers, so a stranger's body is never read.
pub(crate) async fn authenticate(engine: State<Arc<Engine>>, mut request: Request, next: Next) -> Response {
    if request.uri().path().split('/').nth(1) != Some("api") {
        return next.run(request).await;
    }
    let Some(token) = bearer_token(request.headers()) else {
        return unauthorized("a token is needed, as `Authorization: Bearer TOKEN`");
    };
    match engine.authenticate(token).await {
        Ok(Some(token)) => {
            request.extensions_mut().insert(Granted { configuration: token.configuration, execution: token.execution });
            next.run(request).await
        }
        Ok(None) => unauthorized("the token is unknown or revoked"),
        // The cause may name the store, which is not a stranger's business.
        Err(error) => {
            tracing::error!(%error, "a token could not be checked");
            refusal(StatusCode::SERVICE_UNAVAILABLE, "the token cannot be checked now")
        }
    }
}

pub(crate) async fn authorize(State(permission): State<Permission>, request: Request, next: Next) -> Response {
    let granted = request.extensions().get::<Granted>().copied().unwrap_or_default();
    let (allowed, needed) = match permission {
        Permission::ConfigurationFull => (granted.configuration >= Level::Full, "configuration `full`"),
        Permission::ExecutionRead => (granted.execution >= Level::Read, "execution `read`"),
        Permission::ExecutionFull => (granted.execution >= Level::Full, "execution `full`"),
        Permission::BothRead => {
            (granted.configuration.min(granted.execution) >= Level::Read, "configuration `read` and execution `read`")
        }
    };
    if !allowed {
        return refusal(StatusCode::FORBIDDEN, format!("this needs a token with the permission {needed}"));
    }
    next.run(request).await
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

fn unauthorized(why: &str) -> Response {
    ([(header::WWW_AUTHENTICATE, "Bearer")], refusal(StatusCode::UNAUTHORIZED, why)).into_response()
}
