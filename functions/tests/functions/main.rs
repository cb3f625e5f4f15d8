//! Runs the built functions, set up as `template.yaml` says, against stand-ins for Lambda and AWS.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

mod adapters;
mod iam;
mod scheduler;
mod sqs_source;
mod support;
mod template;
mod urls;
mod worker;
