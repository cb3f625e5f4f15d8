//! Who is calling, and what they may do. A caller presents a token, or the cookie of a session opened with one.

pub(crate) mod sessions;
pub(crate) mod tokens;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use erpsync_engine::Engine;

use self::tokens::{Level, TokenView};
use crate::error::Refusal;

/// What an endpoint or a page needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Permission {
    ConfigurationRead,
    ConfigurationFull,
    ExecutionRead,
    ExecutionFull,
    /// For plans, which show both a configuration and the rows that it maps.
    BothRead,
    /// For lists that concern both configuration and execution, and show no row.
    EitherRead,
}

impl Permission {
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::ConfigurationRead => "configuration `read`",
            Self::ConfigurationFull => "configuration `full`",
            Self::ExecutionRead => "execution `read`",
            Self::ExecutionFull => "execution `full`",
            Self::BothRead => "configuration `read` and execution `read`",
            Self::EitherRead => "configuration `read` or execution `read`",
        }
    }
}

/// The default caller has no permissions.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    pub name: String,
    configuration: Level,
    execution: Level,
}

impl Caller {
    /// The caller in the engine's own process, who needs no token.
    pub(crate) fn command_line() -> Self {
        Self { name: "command line".into(), configuration: Level::Full, execution: Level::Full }
    }

    pub(crate) fn has(&self, permission: Permission) -> bool {
        match permission {
            Permission::ConfigurationRead => self.configuration >= Level::Read,
            Permission::ConfigurationFull => self.configuration >= Level::Full,
            Permission::ExecutionRead => self.execution >= Level::Read,
            Permission::ExecutionFull => self.execution >= Level::Full,
            Permission::BothRead => self.configuration.min(self.execution) >= Level::Read,
            Permission::EitherRead => self.configuration.max(self.execution) >= Level::Read,
        }
    }

    /// The message for a caller who lacks the permission.
    pub(crate) fn denial(&self, permission: Permission) -> Option<String> {
        (!self.has(permission)).then(|| format!("this needs a token with the permission {}", permission.words()))
    }
}

impl From<&TokenView> for Caller {
    fn from(token: &TokenView) -> Self {
        Self { name: token.name.clone(), configuration: token.configuration, execution: token.execution }
    }
}

/// Checks the token of every request under `/api`. It reads only headers, so an unauthenticated body is never read.
pub(crate) async fn authenticate(engine: State<Arc<Engine>>, mut request: Request, next: Next) -> Response {
    if request.uri().path().split('/').nth(1) != Some("api") {
        return next.run(request).await;
    }
    let Some(token) = bearer_token(request.headers()) else {
        return unauthorized("a token is needed, as `Authorization: Bearer TOKEN`");
    };
    match tokens::authenticate(&engine, token).await {
        Ok(Some(token)) => {
            request.extensions_mut().insert(Caller::from(&token));
            next.run(request).await
        }
        Ok(None) => unauthorized("the token is unknown, expired or revoked"),
        // The cause may name the store, which an unauthenticated caller must not learn.
        Err(error) => {
            tracing::error!(%error, "a token could not be checked");
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the token cannot be checked now").into()
        }
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

fn unauthorized(why: &str) -> Response {
    ([(header::WWW_AUTHENTICATE, "Bearer")], Response::from(Refusal::new(StatusCode::UNAUTHORIZED, why)))
        .into_response()
}
