//! Why a request was not taken. No cause quotes a header, the query or a secret.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use erpsync_core::store::StoreError;
use serde_json::json;

pub enum Refusal {
    Unknown,
    WrongMethod,
    Unauthentic(&'static str),
    TooLarge(String),
    Malformed(String),
    /// The fault is on erpsync's side, so the cause is logged but not sent.
    Unavailable(String),
}

impl Refusal {
    /// Logs the refusal, and gives its response.
    pub(crate) fn answer(self, connection: &str) -> Response {
        let (code, cause): (_, &str) = match &self {
            Self::Unknown => (StatusCode::NOT_FOUND, "no active connection of this name has a webhook"),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "events come by POST or PUT"),
            Self::Unauthentic(cause) => (StatusCode::UNAUTHORIZED, cause),
            Self::TooLarge(cause) => (StatusCode::PAYLOAD_TOO_LARGE, cause),
            Self::Malformed(cause) => (StatusCode::BAD_REQUEST, cause),
            Self::Unavailable(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause),
        };
        let status = code.as_u16();
        match self {
            // The name is not logged: anybody can choose it, and it may be a misplaced token.
            Self::Unknown => tracing::warn!(status, cause, "webhook refused"),
            Self::Unavailable(_) => tracing::error!(connection, status, cause, "webhook refused"),
            _ => tracing::warn!(connection, status, cause, "webhook refused"),
        }
        let hidden = "the events cannot be stored now; send them again. The log has the cause";
        let error = if matches!(self, Self::Unavailable(_)) { hidden } else { cause };
        (code, Json(json!({"error": error}))).into_response()
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.to_string())
    }
}
