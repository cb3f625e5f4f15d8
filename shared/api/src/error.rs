//! How an error becomes a status and a JSON body.

use axum::http::StatusCode;
use axum::response::Response;
use erpsync_config::Problem;
use erpsync_core::store::StoreError;
use erpsync_engine::{Error, Listing};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::http::json_response;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// One part of a list.
pub(crate) type Paged<T> = Result<Listing<T>>;

/// The body of an error response.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Error")]
pub struct ErrorBody {
    pub error: String,
    /// For a refused configuration, each thing that is wrong with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

impl ErrorBody {
    pub fn new(error: impl Into<String>) -> Self {
        Self { error: error.into(), problems: Vec::new() }
    }
}

impl From<Error> for ErrorBody {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        Self { error: message, problems: if let Error::Config(problems) = error { problems } else { Vec::new() } }
    }
}

/// An error response. The API sends it as JSON, and the console as a page.
#[derive(Clone)]
pub(crate) struct Refusal {
    pub status: StatusCode,
    pub body: ErrorBody,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, body: ErrorBody::new(why) }
    }

    pub(crate) fn bad_request(why: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }
}

/// Also logs the errors that are not the caller's fault.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(_) | Error::Config(_) => StatusCode::BAD_REQUEST,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Store(StoreError::Busy(_) | StoreError::Unavailable(_)) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        if status.is_server_error() {
            tracing::error!(%error, "a request failed");
        }
        Self { status, body: error.into() }
    }
}

impl From<Refusal> for Response {
    fn from(Refusal { status, body }: Refusal) -> Self {
        json_response(status, serde_json::to_vec(&body).expect("text and numbers can be serialized"))
    }
}
