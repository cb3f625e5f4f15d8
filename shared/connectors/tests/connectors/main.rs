//! The connectors against small servers on loopback.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

mod answers;
mod auth;
mod batches;
mod companies;
mod conformance;
mod entities;
mod failures;
mod limits;
mod odata;
mod odata_service;
mod queue;
mod queue_heads;
mod replies;
mod rest;
mod shared_limits;
mod shifts;
mod support;
mod target;
mod tls;
