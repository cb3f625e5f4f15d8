#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

mod bodies;
mod failures;
mod schemes;
mod site;
