//! What SQS's failures mean to a drain.

use std::error::Error;
use std::time::Duration;

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};

use super::queue::DrainedQueue;
use erpsync_aws::describe_without_message;
use erpsync_http::{Fault, RemoteError};

/// SQS states no wait of its own.
const WAIT_WHEN_THROTTLED: Duration = Duration::from_secs(10);
const MESSAGE_CHARACTERS: usize = 1000;

/// Most errors have two codes, of which the older comes in a header that emulators may leave out.
const MISSING: [&str; 2] = ["AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist"];
const BAD_CREDENTIALS: [&str; 4] = ["Signature", "Token", "UnrecognizedClient", "InvalidSecurity"];

impl DrainedQueue {
    pub(super) fn failure<E: Error + ProvideErrorMetadata + 'static>(&self, error: &SdkError<E>) -> RemoteError {
        match (error.code(), error.raw_response()) {
            (Some(code), Some(response)) => self.refusal(code, error.message(), response.status().is_client_error()),
            _ if matches!(error, SdkError::DispatchFailure(_)) => {
                self.error(Fault::Unreachable, &describe_without_message(error))
            }
            _ => self.error(Fault::Unclear, &describe_without_message(error)),
        }
    }

    pub(super) fn refusal(&self, code: &str, message: Option<&str>, is_our_fault: bool) -> RemoteError {
        let message: String = message.unwrap_or("no reason given").chars().take(MESSAGE_CHARACTERS).collect();
        let said = format!("{code}: {message}");
        let (fault, cause) = if MISSING.contains(&code) {
            (Fault::Access, "it does not exist, or these credentials may not see it; check `url`".to_owned())
        } else if code.contains("Throttl") || code == "OverLimit" {
            (Fault::Throttled { until: self.clock.now() + WAIT_WHEN_THROTTLED }, said)
        } else if code.to_lowercase().starts_with("kms") {
            (Fault::Access, format!("{said}; its KMS key must be enabled, and allow the reader `kms:Decrypt`"))
        } else if code.starts_with("AccessDenied") {
            (Fault::Access, format!("{said}; a deployment needs the queue in its parameter `DrainedQueueArns`"))
        } else if BAD_CREDENTIALS.iter().any(|part| code.contains(part)) {
            // The message about a wrong signature quotes the request, with its session token.
            (Fault::Access, format!("{code}: the AWS credentials are wrong or have expired"))
        } else if is_our_fault {
            (Fault::Refused, said)
        } else {
            (Fault::Unclear, said)
        };
        self.error(fault, &cause)
    }

    pub(super) fn error(&self, fault: Fault, cause: &str) -> RemoteError {
        RemoteError::new(fault, format!("{}: {cause}", self.address))
    }
}
