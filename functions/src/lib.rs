//! The four Lambda functions of `template.yaml`. Each decodes its payload, and calls the engine or a router.
//!
//! `api` serves the API and the console, `webhook` receives events, `worker` works on the jobs that SQS delivers, and
//! `scheduler` ticks. Each builds what it needs from a [`Deployment`]. `erpsync serve` does all four in one process.

mod deployment;
mod http;
mod metrics;
mod scheduler;
mod worker;

use std::time::Duration;

use erpsync_core::platform::{Clock, SystemClock};
use jiff::Timestamp;

pub use deployment::Deployment;
pub use http::{api_router, webhook_router};
pub use scheduler::Scheduler;
pub use worker::{BatchResponse, SqsBatch, Worker};

/// A `deadline` up to this is a duration, as cargo-lambda's emulator sends it. Lambda itself sends a timestamp.
const LONGEST_TIME_ALLOWED: Duration = Duration::from_secs(86_400);

/// When Lambda stops the invocation.
pub fn deadline_of(context: &lambda_runtime::Context) -> Timestamp {
    match Duration::from_millis(context.deadline) {
        allowed if allowed <= LONGEST_TIME_ALLOWED => SystemClock.now() + allowed,
        _ => Timestamp::try_from(context.deadline()).unwrap_or(Timestamp::MAX),
    }
}
