//! The operations that the API and the command line call. Their public types are the JSON of both.

mod cause;
mod configuration;
mod connections;
mod consent;
mod control;
mod dead_letters;
mod diff;
mod export;
mod fixing;
mod lanes;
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
mod verifications;
mod versions;
mod webhooks;

pub use self::configuration::{Applied, CheckReport, ConfigFile, ConnectionCheck};
pub use self::connections::ConnectionView;
pub use self::consent::{ConsentState, ConsentView, random_secret};
pub use self::control::Switched;
pub use self::diff::{DiffQuery, FieldChange, RowDiff};
pub use self::export::{DeclaredField, ExportPart, ExportedRow, PartitionRows, RowPiece};
pub use self::fixing::FixedEntries;
pub use self::lanes::{LaneActivity, LaneView};
pub use self::partitions::{PartitionDetail, PartitionFilter, PartitionState, PartitionView};
pub use self::plan::{OnDifference, PlanOutline, PlannedRoute};
pub use self::plan_records::{PlanPart, PlanSample};
pub use self::pushing::{Pushed, UnfitRecord};
pub use self::queue::{EntryFilter, EntryView, QueueView};
pub use self::relinking::{KeepLinks, Relinked, ResetLinks};
pub use self::retention::{CleanUp, RemovedRoute};
pub use self::revisions::{RevisionState, RevisionView};
pub use self::rows::{KeyedRow, RowsQuery};
pub use self::runs::RunProgress;
pub use self::search::{FoundRecord, Search};
pub use self::starting::RunOptions;
pub use self::status::{InboxDepth, RouteStatus};
pub use self::trace::{DispatchedTo, LinkView, RowChange, RowChangeKind, Trace};
pub use self::verifications::{Verified, VerifiedRecord};
pub use self::versions::{VersionState, VersionView};
pub use self::webhooks::{AssumedLive, RouteWithLoop, WebhookView};
use crate::base::Error;

fn foreign_after() -> Error {
    Error::Invalid("`after` is not one that this list gave".into())
}
