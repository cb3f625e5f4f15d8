//! The sync engine: it reads sources, keeps versions of their rows, and delivers what changed to targets.
//!
//! An [`Engine`] holds no state beyond caches. Any number of them, in any processes, may share one store, and each
//! may stop at any moment.
//!
//! The modules are floors, and each uses only those before it. `tests/floors.rs` checks that.
//!
//! 1. `error`, `base` and `usage`: the error type, common imports, and counting what AWS bills.
//! 2. `records`: what is stored, under which keys, and the pure rules on it.
//! 3. `runtime`: the [`Runtime`] with its store, clock and connectors; jobs, leases and sweeps.
//! 4. `workers`: one module for each kind of job, and the logic that they share.
//! 5. `dispatcher`: the [`Engine`], which hands each job to its worker, and the tick.
//! 6. `operations`: what the API and the command line call.

#[macro_use]
mod error;

mod base;
mod dispatcher;
mod operations;
mod records;
mod runtime;
mod usage;
mod workers;

pub use dispatcher::{Engine, LocalQueue, LocalWorkers, Ticked};
pub use error::Error;
pub use operations::*;
pub use records::{
    ConflictField, Drift, EntryStatus, EntryType, FieldDifference, Finding, Listing, LoopState, RecordState, RunAction,
    RunApproach, RunState, RunTotals, RunTrigger, SchemaChange, SchemaChangeKind, Try, VerifyCounts,
};
pub use runtime::{ExpiringCollection, OpenJobs, Periods, Platform, ReadSizes, Runtime};
pub use usage::{Meter, Usage};
pub use workers::events::IgnoredEvents;
pub use workers::join::Effect;
pub use workers::queue_depth::QueueDepth;
pub use workers::run::{PartitionResult, RunView};
pub use workers::upkeep::SubscriptionView;

/// Makes an `async fn` return a boxed future, so that its body is compiled here and not in each calling crate.
use async_recursion::async_recursion as boxed;
