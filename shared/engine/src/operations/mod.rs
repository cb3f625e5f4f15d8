//! What operators ask of the engine. The types here are the JSON of the API and the command line.

mod configuration;
mod control;
mod queue;
mod revisions;
mod routes;
mod rows;
mod runs;
mod status;
mod tokens;

use serde::{Deserialize, Serialize};

pub use self::configuration::{Applied, CheckReport, ConfigFile, ConnectionCheck};
pub use self::control::Switched;
pub use self::queue::{EntryView, QueueDepth};
pub use self::routes::{PartitionState, PartitionView, VersionState, VersionView};
pub use self::rows::RowsQuery;
pub use self::runs::{PartitionResult, RunOptions, RunProgress, RunView};
pub use self::status::{InboxDepth, RouteStatus};
pub use self::tokens::{CreatedToken, Level, NewToken, TokenView};

/// Part of a list. Pass `next` as `after` for the part that follows; a part may be empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

/// The `next` after a range read, which gives fewer than its limit only at the end.
fn next_after<T>(page: &[erpsync_core::store::Stored<T>], limit: usize) -> Option<String> {
    page.last().filter(|_| page.len() == limit).map(|last| last.key.name.clone())
}
