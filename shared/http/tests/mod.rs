//! The client, and the REST and OData cores, against small servers on loopback.

mod answers;
mod auth;
mod batches;
mod companies;
mod entities;
mod failures;
mod limits;
mod odata;
mod odata_service;
mod queue;
mod queue_heads;
mod reader;
mod replies;
mod rest;
mod shared_limits;
mod shifts;
pub(crate) mod support;
mod target;
mod tls;
