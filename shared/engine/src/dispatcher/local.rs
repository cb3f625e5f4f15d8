//! The job queue and workers of a single process.

use std::collections::{BTreeSet, VecDeque};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::platform::{JobQueue, PlatformError};
use futures::FutureExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Engine;
use crate::base::{Error, JobId, Result};

/// Each kind of job has its own workers, so that long reads cannot hold up delivery.
const WORKERS_PER_KIND: usize = 8;
const SLICE: Duration = Duration::from_secs(60);
const AFTER_FAILURE: Duration = Duration::from_secs(2);

pub struct LocalQueue(mpsc::UnboundedSender<JobId>);

#[async_trait]
impl JobQueue for LocalQueue {
    async fn send(&self, job: &JobId, delay: Duration) -> Result<(), PlatformError> {
        // Once the workers have stopped, the job waits in the store for the next process.
        let (sender, job) = (self.0.clone(), job.clone());
        if delay.is_zero() {
            let _ = sender.send(job);
        } else {
            tokio::spawn(async move {
                // Timers are imprecise, and a worker that comes too early does nothing.
                tokio::time::sleep(delay + Duration::from_millis(5)).await;
                let _ = sender.send(job);
            });
        }
        Ok(())
    }
}

pub struct LocalWorkers {
    messages: mpsc::UnboundedReceiver<JobId>,
    pools: [WorkerPool; 6],
    /// Jobs with a message that no worker has acted on yet.
    wanted: BTreeSet<JobId>,
    slice: Duration,
}

#[derive(Default)]
struct WorkerPool {
    waiting: VecDeque<JobId>,
    running: BTreeSet<JobId>,
}

impl LocalWorkers {
    pub fn new() -> (LocalQueue, Self) {
        let (sender, messages) = mpsc::unbounded_channel();
        (LocalQueue(sender), Self { messages, pools: Default::default(), wanted: BTreeSet::new(), slice: SLICE })
    }

    /// How long a worker stays with one job before it saves a checkpoint.
    #[must_use]
    pub fn with_slice(self, slice: Option<Duration>) -> Self {
        Self { slice: slice.unwrap_or(SLICE), ..self }
    }

    /// Works on jobs for as long as `main` runs, and then until none can go on at once.
    /// The first error of a worker ends it all.
    pub async fn work_during<T>(mut self, engine: Arc<Engine>, main: impl Future<Output = T>) -> Result<T> {
        let mut main = std::pin::pin!(main);
        let mut output = None;
        let mut workers = JoinSet::new();
        loop {
            while let Some(job) = self.next_job() {
                let (engine, slice) = (engine.clone(), self.slice);
                // Boxed, so that tokio's task code is not compiled again for each type of `main`.
                workers.spawn(async move { (engine.work(&job, engine.now() + slice).await, job) }.boxed());
            }
            if let Some(output) = output.take_if(|_| workers.is_empty() && self.messages.is_empty()) {
                return Ok(output);
            }
            tokio::select! {
                Some(job) = self.messages.recv() => self.note(job),
                Some(ended) = workers.join_next() => {
                    let (result, job) = ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                    result?;
                    self.finish(job);
                }
                value = &mut main, if output.is_none() => output = Some(value),
            }
        }
    }

    /// Works on jobs until `stop`, and logs their errors. Then lets the workers save their checkpoints.
    pub async fn serve_until(mut self, engine: Arc<Engine>, stop: impl Future<Output = ()>) {
        let mut stop = std::pin::pin!(stop);
        let mut workers = JoinSet::new();
        loop {
            while let Some(job) = self.next_job() {
                workers.spawn(work_and_log(engine.clone(), job, self.slice));
            }
            tokio::select! {
                Some(job) = self.messages.recv() => self.note(job),
                Some(Ok(job)) = workers.join_next() => self.finish(job),
                () = &mut stop => break,
            }
        }
        engine.wind_down();
        workers.join_all().await;
    }

    fn pool(&mut self, job: &JobId) -> &mut WorkerPool {
        &mut self.pools[match job {
            JobId::Run(_) => 0,
            JobId::Read { .. } => 1,
            JobId::Deliver(_) => 2,
            JobId::Events(_) => 3,
            JobId::Upkeep(_) | JobId::CleanUp => 4,
            JobId::Verify { .. } => 5,
        }]
    }

    fn note(&mut self, job: JobId) {
        if self.wanted.insert(job.clone()) && !self.pool(&job).running.contains(&job) {
            self.pool(&job).waiting.push_back(job);
        }
    }

    fn finish(&mut self, job: JobId) {
        self.pool(&job).running.remove(&job);
        if self.wanted.contains(&job) {
            self.pool(&job).waiting.push_back(job);
        }
    }

    fn next_job(&mut self) -> Option<JobId> {
        let pool =
            self.pools.iter_mut().find(|pool| pool.running.len() < WORKERS_PER_KIND && !pool.waiting.is_empty())?;
        let job = pool.waiting.pop_front()?;
        pool.running.insert(job.clone());
        self.wanted.remove(&job);
        Some(job)
    }
}

async fn work_and_log(engine: Arc<Engine>, job: JobId, slice: Duration) -> JobId {
    let error = match AssertUnwindSafe(engine.work(&job, engine.now() + slice)).catch_unwind().await {
        Ok(Ok(()) | Err(Error::Stopped)) => return job,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it panicked".to_owned(),
    };
    let (route, partition, run) = match &job {
        JobId::Read { route, partition } | JobId::Verify { route, partition } => (Some(route), Some(partition), None),
        JobId::Run(run) => (None, None, Some(run)),
        JobId::Deliver(_) | JobId::Events(_) | JobId::Upkeep(_) | JobId::CleanUp => (None, None, None),
    };
    tracing::error!(%job, route, partition, run, error, "a worker failed");
    // The job counts as running during the pause, so a lasting fault does not cause a tight loop.
    tokio::time::sleep(AFTER_FAILURE).await;
    job
}
