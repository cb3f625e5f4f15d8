use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use erpsync_config::Problem;
use erpsync_core::store::StoreError;
use erpsync_engine::Error;
use serde::{Deserialize, Serialize};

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
        let status = match &self.0 {
            Error::Invalid(_) | Error::Config(_) => StatusCode::BAD_REQUEST,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Store(StoreError::Busy(_) | StoreError::Unavailable(_)) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, Json(ErrorBody::from(self.0))).into_response()
    }
}

pub(crate) async fn no_such_path() -> ApiError {
    ApiError(Error::NotFound("nothing is known by that name".into()))
}
