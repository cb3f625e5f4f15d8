//! What operators ask of the engine. The types here are the JSON of the API and the command line.

mod cause;
mod configuration;
mod connections;
mod consent;
mod control;
mod depth;
mod diff;
mod dispatched;
mod export;
mod history;
mod lanes;
mod mending;
mod partitions;
mod plan;
mod plan_records;
mod pushing;
mod queue;
mod relinking;
mod retention;
mod revisions;
mod rows;
mod runs;
mod search;
mod starting;
mod status;
mod trace;
mod undispatched;
mod versions;
mod webhooks;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::configuration::{Applied, CheckReport, ConfigFile, ConnectionCheck};
pub use self::connections::{ConnectionView, SubscriptionView};
pub use self::consent::{ConsentState, ConsentView, random_secret};
pub use self::control::Switched;
pub use self::depth::QueueDepth;
pub use self::diff::{DiffQuery, FieldChange, RowDiff};
pub use self::dispatched::DispatchedTo;
pub use self::export::{DeclaredField, ExportPart, ExportedRow, PartitionRows, RowPiece};
pub use self::history::{RevisionState, RevisionView};
pub use self::lanes::{LaneActivity, LaneView};
pub use self::mending::Mended;
pub use self::partitions::{PartitionDetail, PartitionFilter, PartitionState, PartitionView};
pub use self::plan::{PlanOutline, PlannedRoute};
pub use self::plan_records::{PlanPart, PlanSample};
pub use self::pushing::{Pushed, UnfitRecord};
pub use self::queue::{EntryFilter, EntryView, QueueView};
pub use self::relinking::{KeepLinks, Relinked, ResetLinks};
pub use self::retention::{CleanUp, RemovedRoute};
pub use self::rows::{KeyedRow, RowsQuery};
pub use self::runs::{PartitionResult, RunProgress, RunView};
pub use self::search::{FoundRecord, Search};
pub use self::starting::RunOptions;
pub use self::status::{InboxDepth, RouteStatus};
pub use self::trace::{LinkView, RowChange, RowChangeKind, Trace};
pub use self::versions::{VersionState, VersionView};
pub use self::webhooks::{AssumedLive, RouteWithLoop, WebhookView};
use crate::error::Error;

/// Part of a list.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Listing<T> {
    pub items: Vec<T>,
    /// Pass it as `after` until it is null. A part may be empty.
    pub next: Option<String>,
}

impl<T> Listing<T> {
    /// The part that one range read of at most `limit` records gives.
    pub fn of_range<R>(page: Vec<erpsync_core::store::Stored<R>>, limit: usize, item: impl Fn(R) -> T) -> Self {
        let next = next_after(&page, limit);
        Self { items: page.into_iter().map(|stored| item(stored.record)).collect(), next }
    }
}

/// The `next` after a range read, which gives fewer than its limit only at the end.
fn next_after<T>(page: &[erpsync_core::store::Stored<T>], limit: usize) -> Option<String> {
    page.last().filter(|_| page.len() == limit).map(|last| last.key.name.clone())
}

fn foreign_after() -> Error {
    Error::Invalid("`after` is not one that this list gave".into())
}
