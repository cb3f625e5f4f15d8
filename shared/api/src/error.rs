use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use erpsync_config::Problem;
use erpsync_core::store::StoreError;
use erpsync_engine::Error;
use serde::{Deserialize, Serialize};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// The body of an answer that is no success.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErrorBody {
    pub error: String,
    /// For a configuration that was refused: each thing that is wrong with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Problem>,
}

impl From<Error> for ErrorBody {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        Self { error: message, problems: if let Error::Config(problems) = error { problems } else { Vec::new() } }
    }
}

pub(crate) struct ApiError(Error);

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (status_of(&self.0), Json(ErrorBody::from(self.0))).into_response()
    }
}

/// It logs what is not the caller's doing.
pub(crate) fn status_of(error: &Error) -> StatusCode {
    let status = match error {
        Error::Invalid(_) | Error::Config(_) => StatusCode::BAD_REQUEST,
        Error::NotFound(_) => StatusCode::NOT_FOUND,
        Error::Store(StoreError::Busy(_) | StoreError::Unavailable(_)) => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    if status.is_server_error() {
        tracing::error!(%error, "a request failed");
    }
    status
}

pub(crate) async fn no_such_path() -> ApiError {
    ApiError(Error::NotFound("nothing is known by that name".into()))
}

pub(crate) fn refusal(status: StatusCode, why: impl Into<String>) -> Response {
    (status, Json(ErrorBody { error: why.into(), problems: Vec::new() })).into_response()
}

/// Gives the errors that axum words itself, such as an extractor's, the shape of ours.
pub(crate) async fn as_json(response: Response) -> Response {
    const TEXT_BYTES: usize = 4096;
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if response.status().is_success() || is_json {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let text = axum::body::to_bytes(body, TEXT_BYTES).await.unwrap_or_default();
    let why = match parts.status {
        StatusCode::PAYLOAD_TOO_LARGE => format!("the body is larger than {} MiB", crate::BODY_BYTES >> 20),
        status if text.is_empty() => status.to_string(),
        _ => String::from_utf8_lossy(&text).into_owned(),
    };
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    (parts.headers, refusal(parts.status, why)).into_response()
}
