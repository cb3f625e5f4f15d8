//! Every endpoint, with the permission that it needs.

use std::sync::Arc;

use axum::routing::{MethodRouter, delete, get, post, put};
use erpsync_engine::Engine;

use crate::access::Permission::{self, ConfigurationFull, ExecutionFull, ExecutionRead};
use crate::handlers;

pub(crate) fn all() -> Vec<(&'static str, Permission, MethodRouter<Arc<Engine>>)> {
    vec![
        ("/config", ConfigurationFull, put(handlers::apply)),
        // It sends stored secrets to the addresses that the caller names.
        ("/config/check", ConfigurationFull, post(handlers::check)),
        ("/config/activate", ConfigurationFull, post(handlers::activate)),
        ("/config/rollback", ConfigurationFull, post(handlers::rollback)),
        ("/secrets/{name}", ConfigurationFull, put(handlers::set_secret)),
        ("/tokens", ConfigurationFull, get(handlers::tokens).post(handlers::create_token)),
        ("/tokens/{name}", ConfigurationFull, delete(handlers::revoke_token)),
        ("/runs", ExecutionRead, get(handlers::runs)),
        ("/runs", ExecutionFull, post(handlers::start_run)),
        ("/runs/{run}", ExecutionRead, get(handlers::run)),
        ("/runs/{run}/partitions", ExecutionRead, get(handlers::run_results)),
        ("/runs/{run}/nudge", ExecutionFull, post(handlers::nudge)),
        ("/runs/{run}/cancel", ExecutionFull, post(handlers::cancel)),
        ("/routes", ExecutionRead, get(handlers::status)),
        ("/routes/{route}/runs", ExecutionFull, post(handlers::start_route_run)),
        ("/routes/{route}/resume", ExecutionFull, post(handlers::resume)),
        ("/routes/{route}/pause", ExecutionFull, post(handlers::pause)),
        ("/routes/{route}/partitions", ExecutionRead, get(handlers::partitions)),
        ("/routes/{route}/versions", ExecutionRead, get(handlers::versions)),
        ("/routes/{route}/rows", ExecutionRead, get(handlers::rows)),
        ("/routes/{route}/queue", ExecutionRead, get(handlers::entries)),
    ]
}
