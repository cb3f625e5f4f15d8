//! The checks of the promises in docs/guarantees.md. Some run at each commit or request, some in the recovery phase.

pub(crate) mod acknowledged;
pub(crate) mod atomic;
mod auditor;
pub(crate) mod converges;
pub(crate) mod cost;
pub(crate) mod deletes;
mod dependents;
pub(crate) mod dispatched;
pub(crate) mod idempotent;
pub(crate) mod incremental;
pub(crate) mod ingested;
pub(crate) mod isolation;
pub(crate) mod manual;
mod positions;
pub(crate) mod precision;
pub(crate) mod progress;
pub(crate) mod refreshed;
pub(crate) mod retention;
mod succeeded;
mod targets;
pub(crate) mod trickle;

use std::fmt;

use erpsync_core::job::JobId;
use erpsync_core::store::{Revision, StoreError, Write};
use serde_json::Value;

pub(crate) use self::auditor::Auditor;
use crate::faults::{CoveragePoint, Process};
use crate::plan::{Feed, PartitionRef};
use crate::world::World;

#[derive(Clone, Copy, Debug)]
pub enum Promise {
    Converges = 1,
    Incremental,
    Positions,
    Atomic,
    Deletes,
    Idempotent,
    Progress,
    Precision,
    Isolation,
    Cost,
    Retention,
    TwoWay,
}

impl fmt::Display for Promise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Converges => "converges",
            Self::Incremental => "incremental runs miss no timestamped change",
            Self::Positions => "nothing is acknowledged before it is durable",
            Self::Atomic => "a version is whole or invisible",
            Self::Deletes => "a delete needs proof",
            Self::Idempotent => "repeats change nothing",
            Self::Progress => "work goes on after a death",
            Self::Precision => "values are exact",
            Self::Isolation => "a fault stops only itself",
            Self::Cost => "cost follows change",
            Self::Retention => "clean-up removes only what nobody wants",
            Self::TwoWay => "two ways lose no edit",
        };
        write!(f, "{} ({name})", *self as u8)
    }
}

/// Looks at the store in the instant after a commit, before any other task runs.
pub(crate) async fn after_commit(
    process: &Process,
    revision: Revision,
    writes: &[Write],
    result: &Result<(), StoreError>,
) {
    let world = &*process.world;
    if result.is_err() {
        return progress::after_refusal(process, writes);
    }
    // A repeat after a lost reply succeeds without writing.
    if !world.auditor.ledger().commits.insert(revision.0) {
        return;
    }
    progress::after_commit(process, writes).await;
    // The other checks know only the systems of routes that go one way.
    for write in writes.iter().filter(|_| world.plan.pair.is_none()) {
        retention::after_write(world, write);
        if process.job() == Some(JobId::CleanUp) {
            if let Some(place) = write.key.collection.strip_prefix("versions#") {
                retention::after_version_removal(world, &write.key, place).await;
            }
        } else if let Some(route) = write.key.collection.strip_prefix("entries#") {
            world.auditor.ledger().entry_writes += u64::from(!cost::is_asked_for(write));
            isolation::after_entry_write(world, write);
            manual::after_entry_write(world, route, write);
        } else if let Some(route) = write.key.collection.strip_prefix("partitions#") {
            after_partition_write(world, world.plan.place(route, &write.key.name)).await;
        } else if let Some(route) = write.key.collection.strip_prefix("parcels#") {
            ingested::after_ingest_write(world, route, write);
        } else if let Some(route) = write.key.collection.strip_prefix("inbox#") {
            acknowledged::after_inbox_write(world, route, write).await;
        } else if write.key.collection == "runs" {
            succeeded::after_run_write(world, write).await;
        } else if write.key.collection == "notices" {
            trickle::after_outcome_write(world, write);
        }
    }
}

async fn after_partition_write(world: &World, place: PartitionRef) {
    let partition = world.auditor.partition(place).await;
    let now = (partition.version, partition.position.clone(), partition.checked_at);
    let earlier = world.auditor.ledger().published.insert(place, now.clone()).unwrap_or_default();
    if earlier == now {
        return;
    }
    if partition.held_deletes > 0 {
        world.cover(CoveragePoint::DeletesHeld);
    }
    let before = world.auditor.latest(place);
    let rows = atomic::check_published(world, place, &partition, &before).await;
    if world.plan.feed(place) == Feed::Read {
        deletes::check(world, place, &partition, &before, &rows);
    } else {
        ingested::check_deletes(world, place, &before, &rows);
    }
    refreshed::after_publish(world, place, &before, &rows);
    positions::check(world, place, &partition, earlier.1.as_ref(), &rows);
}

/// The record inside a stored value.
fn record(value: &[u8]) -> Value {
    serde_json::from_slice::<Value>(value).expect("the engine stores JSON")["record"].take()
}
