//! The platform: a worker for each message, and a tick each minute.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use erpsync_core::job::JobId;
use erpsync_core::store::StoreError;
use erpsync_engine::Error;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::faults::{Fault, Worker};
use crate::promises::Promise;
use crate::world::{World, lock};

const SLICE: Duration = Duration::from_secs(60);
const SHORT_SLICE: Duration = Duration::from_millis(1500);
const SWEEPER: u64 = 1;

/// Workers that survive a slice are used again, with whatever they have cached.
pub(super) async fn listen(world: Arc<World>, mut messages: UnboundedReceiver<JobId>) {
    let idle = Arc::new(Mutex::new(Vec::new()));
    let mut last_id = SWEEPER;
    while let Some(job) = messages.recv().await {
        let worker = lock(&idle).pop().unwrap_or_else(|| {
            last_id += 1;
            Worker::new(&world, last_id, true)
        });
        let (world, idle) = (world.clone(), idle.clone());
        tokio::spawn(async move {
            let slice = if world.injects(Fault::ShortSlice) { world.up_to(SHORT_SLICE) } else { SLICE };
            let work = worker.engine.work(&job, world.now() + slice);
            if let Some(result) = worker.survive(Some(job.clone()), work).await {
                check_result(&world, &job.to_string(), result);
                lock(&idle).push(worker);
            }
        });
    }
}

pub(super) async fn sweep(world: Arc<World>) {
    loop {
        tokio::time::sleep(Duration::from_secs(60)).await;
        let world = world.clone();
        tokio::spawn(async move {
            let worker = Worker::new(&world, SWEEPER, true);
            if let Some(result) = worker.survive(None, worker.engine.tick(world.now() + SLICE)).await {
                check_result(&world, "a tick", result.map(drop));
            }
        });
    }
}

/// A worker may give up only on a store or a bus that does not answer.
fn check_result(world: &World, what: &str, result: Result<(), Error>) {
    match result {
        Ok(()) | Err(Error::Store(StoreError::Busy(_) | StoreError::Unavailable(_))) => {}
        Err(Error::Platform(_)) if world.has_injected(Fault::OutcomeRefused) => {}
        Err(error) => world.breaks(Promise::Progress, format!("{what} failed: {error}")),
    }
}
