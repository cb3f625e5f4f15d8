//! What DynamoDB's failures mean to a caller.

use std::error::Error;
use std::fmt::Display;

use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use erpsync_core::store::StoreError;

use super::DynamoStore;
use crate::error::causes;

const BUSY: [&str; 5] = [
    "ProvisionedThroughputExceededException",
    "ReplicatedWriteConflictException",
    "RequestLimitExceeded",
    "ThrottlingException",
    "TransactionConflictException",
];

/// An earlier attempt at the same transaction is still running, and may yet be applied.
const IN_PROGRESS: &str = "TransactionInProgressException";

impl DynamoStore {
    pub(super) fn classify<E: Error + ProvideErrorMetadata + 'static>(&self, error: &SdkError<E>) -> StoreError {
        let Some(response) = error.as_service_error().and(error.raw_response()) else {
            let why = self.about_table(causes(error));
            let was_never_sent = matches!(error, SdkError::ConstructionFailure(_));
            return if was_never_sent { StoreError::Refused(why) } else { StoreError::Unavailable(why) };
        };
        let status = response.status();
        let Some(code) = error.code() else {
            return StoreError::Unavailable(self.about_table(format!("an unreadable answer with status {status}")));
        };
        let why = self.about_table(format!("{code}: {}", error.message().unwrap_or("no reason given")));
        if BUSY.contains(&code) {
            StoreError::Busy(why)
        } else if status.is_client_error() && code != IN_PROGRESS {
            StoreError::Refused(why)
        } else {
            StoreError::Unavailable(why)
        }
    }

    pub(super) fn about_table(&self, why: impl Display) -> String {
        format!("DynamoDB table `{}`: {why}", self.table)
    }
}
