//! Who is calling, and whether they may.

pub(crate) mod sessions;
pub(crate) mod tokens;

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use erpsync_engine::Engine;

use self::tokens::{Level, TokenView};
use crate::Operator;
use crate::error::refusal;

/// What an endpoint or a page needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Permission {
    ConfigurationRead,
    ConfigurationFull,
    ExecutionRead,
    ExecutionFull,
    /// For what shows rows as a configuration maps them.
    BothRead,
    /// For what is of both kinds, and shows no row.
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

#[derive(Clone, Default)]
pub(crate) struct Caller {
    name: String,
    configuration: Level,
    execution: Level,
}

impl Caller {
    /// Whoever can call without a token can open the engine's store anyway.
    pub(crate) fn on_this_machine() -> Self {
        Self { name: "command line".into(), configuration: Level::Full, execution: Level::Full }
    }

    /// Why the caller may not, if so.
    pub(crate) fn denial(&self, permission: Permission) -> Option<String> {
        let is_allowed = match permission {
            Permission::ConfigurationRead => self.configuration >= Level::Read,
            Permission::ConfigurationFull => self.configuration >= Level::Full,
            Permission::ExecutionRead => self.execution >= Level::Read,
            Permission::ExecutionFull => self.execution >= Level::Full,
            Permission::BothRead => self.configuration.min(self.execution) >= Level::Read,
            Permission::EitherRead => self.configuration.max(self.execution) >= Level::Read,
        };
        (!is_allowed).then(|| format!("this needs a token with the permission {}", permission.words()))
    }
}

impl From<&TokenView> for Caller {
    fn from(token: &TokenView) -> Self {
        Self { name: token.name.clone(), configuration: token.configuration, execution: token.execution }
    }
}

/// The engine, in the caller's name.
pub(crate) struct Acting(pub Operator);

impl FromRequestParts<Arc<Engine>> for Acting {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, engine: &Arc<Engine>) -> Result<Self, Infallible> {
        let Caller { name, .. } = parts.extensions.get().cloned().unwrap_or_default();
        Ok(Self(Operator { engine: engine.clone(), name }))
    }
}

/// Looks at nothing but the headers, so a stranger's body is never read.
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
        // The cause may name the store, which is not a stranger's business.
        Err(error) => {
            tracing::error!(%error, "a token could not be checked");
            refusal(StatusCode::SERVICE_UNAVAILABLE, "the token cannot be checked now")
        }
    }
}

pub(crate) async fn authorize(State(permission): State<Permission>, request: Request, next: Next) -> Response {
    match request.extensions().get::<Caller>().cloned().unwrap_or_default().denial(permission) {
        Some(why) => refusal(StatusCode::FORBIDDEN, why),
        None => next.run(request).await,
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

fn unauthorized(why: &str) -> Response {
    ([(header::WWW_AUTHENTICATE, "Bearer")], refusal(StatusCode::UNAUTHORIZED, why)).into_response()
}
