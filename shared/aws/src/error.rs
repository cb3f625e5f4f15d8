//! Describes the SDK's errors without revealing records or secrets.

use std::error::Error;
use std::iter;

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};

pub(crate) fn describe<E: Error + ProvideErrorMetadata + 'static>(error: &SdkError<E>) -> String {
    match (error.code(), error.message()) {
        (Some(code), Some(message)) => format!("{code}: {message}"),
        _ => describe_without_message(error),
    }
}

/// For calls that carry a secret, which a service's message may quote.
pub fn describe_without_message<E: Error + ProvideErrorMetadata + 'static>(error: &SdkError<E>) -> String {
    match (error.code(), error.raw_response()) {
        (Some(code), _) => code.to_owned(),
        (None, Some(response)) => format!("an unreadable answer with status {}", response.status()),
        (None, None) => causes(error),
    }
}

/// The SDK's own `DisplayErrorContext` also prints the raw response, which can hold records and secrets.
pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
