//! Promise 7: work ends without a person, goes on from its checkpoint, and is committed only under its lease.

use erpsync_core::job::{ALARMS, JobId};
use erpsync_core::store::{ItemKey, Store, Write};
use erpsync_engine::{PartitionState, RunState};
use serde_json::Value;

use super::auditor::ALL;
use super::{Promise, record};
use crate::faults::{CoveragePoint, Process};
use crate::world::World;

/// The worker that took a job's lease last.
pub(super) struct Holder {
    worker: u64,
    fence: u64,
    released: bool,
    took_over: bool,
    /// The cursor of the checkpoint that it found, until it asks for its first page.
    must_resume_at: Option<Value>,
}

fn lease_in(writes: &[Write]) -> Option<Value> {
    Some(record(writes.iter().find(|write| write.key.name == "lease")?.value.as_ref()?))
}

pub(super) async fn after_commit(process: &Process, writes: &[Write]) {
    let (world, Some(job)) = (&process.world, process.job()) else { return };
    let lease = lease_in(writes);
    let fence = lease.as_ref().and_then(|lease| lease["fence"].as_u64());
    let before = world.auditor.ledger().leases.get(&job).map(|holder| (holder.fence, holder.released));
    if let Some(fence) = fence.filter(|&fence| before.is_none_or(|(before, _)| fence > before)) {
        let (took_over, must_resume_at) = (before.is_some_and(|(_, released)| !released), cursor(world, &job).await);
        let holder = Holder { worker: process.id, fence, released: false, took_over, must_resume_at };
        world.auditor.ledger().leases.insert(job.clone(), holder);
    }
    // Any process may request a job, schedule a clean-up task, or remove an outcome that is published.
    let published = |write: &Write| write.key.collection == "notices" && write.value.is_none();
    let plans = |write: &Write| write.key.collection == "chores" && write.value.is_some();
    let asks = |write: &Write| write.key.name == "job" || write.key.collection == ALARMS;
    let only_asks = writes.iter().all(|write| asks(write) || plans(write) || published(write));
    match world.auditor.ledger().leases.get_mut(&job) {
        Some(holder) if holder.worker == process.id && !holder.released => {
            holder.released = lease.is_some_and(|lease| lease["expires_at"].is_null());
        }
        _ if only_asks => {}
        _ => world.breaks(Promise::Progress, format!("worker {} commits for {job} without its lease", process.id)),
    }
    let mut checkpoints = writes.iter().filter(|write| write.key.name == "checkpoint").flat_map(|write| &write.value);
    if checkpoints.any(|value| String::from_utf8_lossy(value).contains(r#""phase":{"comparing""#)) {
        world.cover(CoveragePoint::ComparisonPaused);
    }
}

pub(super) fn after_refusal(process: &Process, writes: &[Write]) {
    let replaced = |job| process.world.auditor.ledger().leases.get(&job).is_some_and(|now| now.worker != process.id);
    if writes.len() > 1 && lease_in(writes).is_some() && process.job().is_some_and(replaced) {
        process.world.cover(CoveragePoint::ZombieCommitRefused);
    }
}

async fn cursor(world: &World, job: &JobId) -> Option<Value> {
    let stored = world.store.get(&ItemKey::new(job.to_string(), "checkpoint")).await.expect("memory answers")?;
    record(&stored.value).pointer("/phase/reading/cursor").filter(|cursor| !cursor.is_null()).cloned()
}

pub(crate) fn before_page(process: &Process, cursor: Option<&Value>) {
    let (world, Some(job)) = (&process.world, process.job()) else { return };
    let mut ledger = world.auditor.ledger();
    let Some(holder) = ledger.leases.get_mut(&job).filter(|holder| holder.worker == process.id) else { return };
    match holder.must_resume_at.take() {
        Some(saved) if Some(&saved) != cursor => {
            world.breaks(Promise::Progress, format!("{job} had a checkpoint at {saved}, but goes on at {cursor:?}"));
        }
        Some(_) if holder.took_over => world.cover(CoveragePoint::ReadResumedAfterLostWorker),
        _ => {}
    }
}

pub(crate) async fn unfinished_work(world: &World) -> Option<String> {
    for place in world.plan.places() {
        let state = world.auditor.partition(place).await.state;
        if matches!(state, PartitionState::Running | PartitionState::Waiting) {
            return Some(format!("{place} is still {state:?}"));
        }
    }
    let runs = world.auditor.engine.runs(None, None, ALL).await.expect("runs can be listed").items;
    runs.iter().find(|run| run.state == RunState::Running).map(|run| format!("run {} has not ended", run.run))
}
