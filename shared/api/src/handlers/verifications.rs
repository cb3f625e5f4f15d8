//! The records that verifications have found not to match.

use std::sync::Arc;

use axum::extract::Query;
use erpsync_engine::{Engine, RecordState, VerifiedRecord};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{MOST_ITEMS, Name};
use crate::error::Paged;

/// The engine also limits the bytes of a part.
const MOST_FINDINGS: usize = 10_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FindingsQuery {
    /// Only the records in this state.
    state: Option<RecordState>,
    /// The `next` of the previous part.
    after: Option<String>,
    /// The most items in a part: 500 by default, and up to 10,000.
    limit: Option<usize>,
}

impl FindingsQuery {
    fn limit(&self) -> usize {
        self.limit.unwrap_or(MOST_ITEMS).clamp(1, MOST_FINDINGS)
    }
}

pub(crate) async fn of_run(engine: Arc<Engine>, run: Name, query: Query<FindingsQuery>) -> Paged<VerifiedRecord> {
    engine.run_findings(&run, query.state, query.after.as_deref(), query.limit()).await
}

pub(crate) async fn of_route(engine: Arc<Engine>, route: Name, query: Query<FindingsQuery>) -> Paged<VerifiedRecord> {
    engine.route_findings(&route, query.state, query.after.as_deref(), query.limit()).await
}
