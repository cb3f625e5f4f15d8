//! The engine's error type. Its variants tell callers whether the call was wrong or the platform failed.

use erpsync_config::Problem;
use erpsync_core::platform::PlatformError;
use erpsync_core::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller's input is wrong, or does not fit the present state.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{}", .0.iter().map(|problem| problem.rendered.as_str()).collect::<Vec<_>>().join("\n"))]
    Config(Vec<Problem>),
    #[error("another worker has taken over the job")]
    LeaseLost,
    #[error("the step under way was given up, since the process stops")]
    Stopped,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Rows(#[from] erpsync_replica::Error),
    #[error(transparent)]
    Platform(#[from] PlatformError),
}

impl Error {
    /// A record that another one refers to is not there.
    pub(crate) fn missing(what: impl std::fmt::Display) -> Self {
        Self::Store(StoreError::Refused(format!("the record of {what} is missing")))
    }

    pub(crate) fn missing_version(place: impl std::fmt::Display, number: u64) -> Self {
        let cause =
            format!("the record of version {number} of {place} is missing; the route's next run reads it afresh");
        Self::Store(StoreError::Refused(cause))
    }

    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub(crate) fn is_busy(&self) -> bool {
        matches!(self, Self::Store(StoreError::Busy(_)))
    }

    /// Whether a commit found that a record had changed since it was read.
    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self, Self::Store(StoreError::Unexpected { .. }))
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Whether a commit was applied, for a caller that can do without it if another writer was first.
pub(crate) fn was_applied<T>(commit: Result<T, impl Into<Error>>) -> Result<bool> {
    match commit.map_err(Into::into) {
        Err(error) if error.is_conflict() => Ok(false),
        other => other.map(|_| true),
    }
}

/// Runs an `async` block, which reads records and commits a change to them, again for as long as it meets a conflict.
/// It is a macro because the compiler cannot prove the future of an `AsyncFnMut` to be `Send`.
macro_rules! retry_on_conflict {
    ($attempt:expr) => {
        loop {
            let result: $crate::error::Result<_> = $attempt.await;
            if !result.as_ref().is_err_and($crate::error::Error::is_conflict) {
                break result;
            }
        }
    };
}
