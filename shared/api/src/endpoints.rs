//! Every endpoint, with the permission that it needs.

use std::sync::Arc;

use axum::routing::{MethodRouter, delete, get, post, put};
use erpsync_engine::Engine;

use crate::access::Permission::{
    self, BothRead, ConfigurationFull, ConfigurationRead, EitherRead, ExecutionFull, ExecutionRead,
};
use crate::{connections, delivery, handlers, inbox};

pub(crate) fn all() -> Vec<(&'static str, Permission, MethodRouter<Arc<Engine>>)> {
    vec![
        ("/config", ConfigurationFull, put(handlers::apply)),
        // It sends stored secrets to the addresses that the caller names.
        ("/config/check", ConfigurationFull, post(handlers::check)),
        ("/config/activate", ConfigurationFull, post(handlers::activate)),
        ("/config/rollback", ConfigurationFull, post(handlers::rollback)),
        ("/config/revisions", ConfigurationRead, get(handlers::config_history)),
        ("/config/revisions/{revision}", ConfigurationRead, get(handlers::config_file)),
        ("/audit", EitherRead, get(handlers::audit)),
        ("/plan", BothRead, get(delivery::plan)),
        ("/plan/routes/{route}", BothRead, get(delivery::plan_records)),
        ("/connections", EitherRead, get(connections::list)),
        ("/connections/{connection}/subscribe", ConfigurationFull, post(connections::subscribe)),
        (
            "/connections/{connection}/consent",
            ConfigurationFull,
            post(connections::ask_for_consent).get(connections::consent).put(connections::answer_consent),
        ),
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
        ("/routes/{route}/export", ExecutionRead, get(handlers::export)),
        ("/routes/{route}/diff", ExecutionRead, get(handlers::diff)),
        ("/routes/{route}/records", ExecutionFull, post(inbox::push)),
        ("/routes/{route}/records/check", ExecutionFull, post(inbox::check_push)),
        ("/routes/{route}/webhooks", ExecutionRead, get(inbox::webhooks)),
        ("/routes/{route}/webhooks/assume-live", ExecutionFull, post(inbox::assume_live)),
        ("/routes/{route}/queue", ExecutionRead, get(delivery::entries)),
        ("/routes/{route}/queue/retry", ExecutionFull, post(delivery::retry)),
        ("/routes/{route}/queue/skip", ExecutionFull, post(delivery::skip)),
        ("/routes/{route}/trace", ExecutionRead, get(delivery::trace)),
        ("/routes/{route}/link", ExecutionFull, put(delivery::set_link).delete(delivery::clear_link)),
        ("/routes/{route}/links/keep", ExecutionFull, post(delivery::keep_links)),
        ("/routes/{route}/links/reset", ExecutionFull, post(delivery::reset_links)),
        ("/routes/{route}/purge", ConfigurationFull, post(handlers::purge)),
        ("/removed-routes", EitherRead, get(handlers::removed_routes)),
        ("/clean-up", ExecutionFull, post(handlers::clean_up)),
        ("/records", ExecutionRead, get(handlers::search)),
        ("/lanes", ExecutionRead, get(delivery::lanes)),
        ("/queues", ExecutionRead, get(delivery::queues)),
        ("/webhooks", ExecutionRead, get(inbox::routes_with_loop)),
    ]
}
