//! A slice: one worker's turn at one job, under a lease and until a deadline.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use erpsync_core::job::MESSAGE_GRACE;
use erpsync_replica::Folder;
use futures::future::BoxFuture;
use tracing::Instrument;
use tracing::field::Empty;

use super::lease::Lease;
use super::{Runtime, runaway};
use crate::base::{
    BackOff, Digest, Error, ItemKey, Job, JobId, JobUpdate, Request, Result, StoreError, Timestamp, Write,
};
use crate::error::was_applied;

/// The longest delay that AWS's job queue gives a message. A sweep wakes jobs that wait longer.
const LONGEST_DELAY: Duration = Duration::from_secs(900);
const WAIT_FOR_BUSY_STORE: Duration = Duration::from_secs(30);
/// How long a step under way may take once the process stops. An abandoned step is repeated, as after a crash.
const STEP_GRACE: Duration = Duration::from_secs(3);

/// How a slice ended.
pub(crate) enum SliceEnd {
    /// All that the worker took on is done.
    Done,
    Unfinished,
    Wait(BackOff),
}

impl SliceEnd {
    /// There is more to do at `until`, or as soon as a request comes.
    pub(crate) fn idle_until(until: Timestamp) -> Self {
        Self::Wait(BackOff { until, not_before: None, trouble: None })
    }
}

/// One worker's turn at one job. All its commits are fenced by the job's lease.
pub(crate) struct Slice<'a> {
    pub runtime: &'a Runtime,
    pub id: &'a JobId,
    pub lease: Lease<'a>,
    deadline: Timestamp,
    /// Whether the previous slice died or had to wait, rather than just running out of time.
    pub after_interruption: bool,
    /// A hash of what the slice has committed, apart from the job's own record.
    written: Mutex<Digest>,
    /// The keys of the outcome events that the slice has stored, or tried to.
    pub outbox_keys: Mutex<Vec<ItemKey>>,
    span: tracing::Span,
}

/// Who commits: a worker, which must still hold its lease, or an operator's call, which needs none.
#[derive(Clone, Copy)]
pub(crate) enum Writer<'a> {
    Worker(&'a Slice<'a>),
    Operator(&'a Runtime),
}

impl<'a> Writer<'a> {
    pub(crate) fn runtime(self) -> &'a Runtime {
        match self {
            Self::Worker(slice) => slice.runtime,
            Self::Operator(runtime) => runtime,
        }
    }

    pub(crate) async fn commit(self, writes: Vec<Write>) -> Result<()> {
        match self {
            Self::Worker(slice) => slice.commit(writes).await,
            Self::Operator(runtime) => Ok(runtime.db.commit(&writes).await.map(drop)?),
        }
    }
}

impl Runtime {
    pub(crate) async fn work_one_slice(&self, id: &JobId, deadline: Timestamp, worker: Worker) -> Result<()> {
        let job = self.job(id).await?;
        if !job.is_open() || job.waiting_until(self.now()).is_some() {
            return Ok(());
        }
        let Some(lease) = Lease::acquire(self, id).await? else { return Ok(()) };
        let after_interruption = lease.took_over || job.back_off.is_some();
        // At the highest level, so that no filter takes these fields off a line.
        let span = tracing::error_span!("job", job = %id, route = Empty, partition = Empty, run = Empty);
        let (written, outbox_keys) = (Mutex::new(Digest(0)), Mutex::default());
        let slice =
            Slice { runtime: self, id, lease, deadline, after_interruption, written, outbox_keys, span: span.clone() };
        let worked = slice.work_and_hand_over(worker).instrument(span).await;
        self.connectors.release().await;
        worked
    }

    /// From now on every slice is out of time, so it saves a checkpoint and releases its lease.
    pub(crate) fn wind_down(&self) {
        self.winding_down.send_replace(true);
    }

    fn is_winding_down(&self) -> bool {
        *self.winding_down.borrow()
    }

    /// Completes when the process is stopping and the steps under way have had their time.
    async fn wound_down(&self) {
        // This cannot fail, since the engine holds the sender.
        let _ = self.winding_down.subscribe().wait_for(|winding_down| *winding_down).await;
        tokio::time::sleep(STEP_GRACE).await;
    }
}

impl Slice<'_> {
    async fn work_and_hand_over(&self, worker: Worker) -> Result<()> {
        let result = tokio::select! {
            biased;
            result = self.work_or_back_off(worker) => result,
            error = self.lease.keep_alive() => Err(error),
            () = self.runtime.wound_down() => Err(Error::Stopped),
        };
        match result {
            Ok(Some(delay)) => self.runtime.send(self.id, delay).await,
            Ok(None) | Err(Error::LeaseLost) => {}
            Err(error) => {
                // If this fails too, the lease lapses by itself.
                let released = self.lease.release(Vec::new()).await;
                // A worker that was replaced may miss records that have been cleaned up since. That is not an error.
                let is_replaced =
                    matches!((&error, released), (Error::Store(StoreError::Refused(_)), Err(Error::LeaseLost)));
                return if is_replaced { Ok(()) } else { Err(error) };
            }
        }
        self.publish_outcomes().await;
        Ok(())
    }

    /// Backs off if the store keeps throttling. Failing instead would bring the job back at once, and add to the load.
    async fn work_or_back_off(&self, worker: Worker) -> Result<Option<Duration>> {
        match self.work(worker).await {
            Err(error) if error.is_busy() => {
                let until = self.runtime.now() + WAIT_FOR_BUSY_STORE;
                self.close(SliceEnd::Wait(BackOff { until, not_before: Some(until), trouble: Some(error.to_string()) }))
                    .await
            }
            other => other,
        }
    }

    /// Returns the delay after which the job needs its next message, if it needs one.
    pub(crate) async fn work(&self, worker: Worker) -> Result<Option<Duration>> {
        let mut job = self.job().await?;
        // The job may have moved on between the first look and the lease.
        if !job.is_open() || job.waiting_until(self.runtime.now()).is_some() {
            return self.close(job.back_off.map_or(SliceEnd::Done, SliceEnd::Wait)).await;
        }
        let take = worker.take_request;
        if job.urgent || job.back_off.is_some() || (take.is_some() && job.pending.is_some()) {
            let wake = |job: &mut Job| {
                take.inspect(|take| take(job));
                if job.urgent {
                    runaway::reset(job);
                }
                (job.urgent, job.back_off) = (false, None);
            };
            job = self.update_job(Vec::new(), wake).await?;
        }
        self.close((worker.work)(self, job).await?).await
    }

    /// Stores how the slice ended and releases the lease in one commit, so a late request is seen or finds the lease
    /// free.
    async fn close(&self, outcome: SliceEnd) -> Result<Option<Duration>> {
        retry_on_conflict!(async {
            let now = self.runtime.now();
            let mut update = JobUpdate::read(&self.runtime.db, self.id).await?;
            let job = &mut update.job;
            job.back_off = match &outcome {
                SliceEnd::Done => None,
                SliceEnd::Unfinished => {
                    runaway::count_slice(job, *self.written.lock().unwrap_or_else(PoisonError::into_inner), now)
                }
                // A request that was withdrawn meanwhile need not wait.
                SliceEnd::Wait(_) if job.is_cancelled() => None,
                SliceEnd::Wait(back_off) => Some(back_off.clone()),
            };
            if matches!(outcome, SliceEnd::Done | SliceEnd::Wait(BackOff { trouble: None, .. })) {
                runaway::reset(job);
            }
            let trouble = job.back_off.as_ref().and_then(|back_off| Some((back_off.until, back_off.trouble.clone()?)));
            let finished = matches!(outcome, SliceEnd::Done) && job.pending.is_none();
            let waiting = job.waiting_until(now);
            job.alarm = (!finished).then(|| waiting.unwrap_or(now + MESSAGE_GRACE));
            job.reminders = 0;
            let watchers = if waiting.is_some() { std::mem::take(&mut job.watchers) } else { Vec::new() };
            self.lease.release(update.writes()).await?;
            if let Some((until, cause)) = trouble {
                tracing::warn!(%until, cause, "the job has to wait");
            }
            self.wake(watchers).await?;
            let delay = waiting.map_or(Duration::ZERO, |until| until.duration_since(now).unsigned_abs());
            Ok((!finished && delay <= LONGEST_DELAY).then_some(delay))
        })
    }

    /// Adds these fields to the slice's log lines.
    pub(crate) fn log_as(&self, route: Option<&str>, partition: Option<&str>, run: Option<&str>) {
        self.span.record("route", route).record("partition", partition).record("run", run);
    }

    /// A folder below `parent` for this slice's files.
    pub(crate) fn new_folder(&self, parent: &str) -> Folder {
        // Sequence numbers and fences restart after a purge, so a random part keeps file names unique.
        Folder::new(format!("{parent}/{}-{:08x}", self.lease.fence, self.runtime.db.random() >> 32))
    }

    pub(crate) fn out_of_time(&self) -> bool {
        self.runtime.now() >= self.deadline || self.runtime.is_winding_down()
    }

    pub(crate) fn time_left(&self) -> jiff::SignedDuration {
        self.deadline.duration_since(self.runtime.now())
    }

    pub(crate) async fn job(&self) -> Result<Job> {
        self.runtime.job(self.id).await
    }

    /// Commits if the lease is still ours. It may be called concurrently.
    pub(crate) async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        self.note_written(&writes);
        self.lease.commit(writes).await
    }

    /// Commits writes that need not be applied together, in as many commits as they take.
    pub(crate) async fn commit_in_parts(&self, writes: &[Write], per_commit: usize) -> Result<()> {
        for writes in writes.chunks(per_commit) {
            self.commit(writes.to_vec()).await?;
        }
        Ok(())
    }

    fn note_written(&self, writes: &[Write]) {
        let mut written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
        for write in writes {
            let value = Digest::of(write.value.as_deref().unwrap_or_default());
            written.0 = written.0.wrapping_add(value.0 ^ Digest::of(write.key.name.as_bytes()).0);
        }
    }

    /// Applies `change` to the job's latest state, in one commit with `writes`, which must be unconditional.
    pub(crate) async fn update_job(&self, writes: Vec<Write>, mut change: impl FnMut(&mut Job)) -> Result<Job> {
        self.note_written(&writes);
        retry_on_conflict!(async {
            let mut update = JobUpdate::read(&self.runtime.db, self.id).await?;
            change(&mut update.job);
            self.lease.commit([update.writes(), writes.clone()].concat()).await.map(|()| update.job)
        })
    }

    /// Makes the pending request the current one, unless one is under way already.
    pub(crate) async fn take_request(&self, job: Job) -> Result<Job> {
        if job.current.is_some() || job.pending.is_none() {
            return Ok(job);
        }
        self.update_job(Vec::new(), |job| {
            job.take_next();
            job.urgent = false;
        })
        .await
    }

    /// Marks the current request as served, in one commit with `writes`.
    pub(crate) async fn serve(&self, writes: Vec<Write>) -> Result<()> {
        let mut watchers = Vec::new();
        self.update_job(writes, |job| {
            job.served = job.current.take().map_or(job.served, |queued| queued.sequence);
            watchers = std::mem::take(&mut job.watchers);
            runaway::reset(job);
        })
        .await?;
        self.wake(watchers).await
    }

    /// Submits a request to the job that follows this one. If that job is idle, `run` is moved to watch it, which saves
    /// the run a slice.
    pub(crate) async fn submit_next(&self, next: &JobId, request: Request, run: Option<&String>) -> Result<()> {
        let runtime = self.runtime;
        if let Some(run) = run {
            let mut own = JobUpdate::read(&runtime.db, self.id).await?;
            let mut other = JobUpdate::read(&runtime.db, next).await?;
            if own.job.watchers.contains(run) && !other.job.is_open() {
                own.job.watchers.retain(|watcher| watcher != run);
                other.job.watchers.push(run.clone());
                other.job.submit(request.clone(), runtime.now());
                if was_applied(self.lease.commit([own.writes(), other.writes()].concat()).await)? {
                    runtime.send(next, Duration::ZERO).await;
                    return Ok(());
                }
            }
        }
        runtime.submit(next, request).await
    }

    async fn wake(&self, runs: Vec<String>) -> Result<()> {
        for run in runs {
            self.runtime.submit(&JobId::Run(run), Request::Wake).await?;
        }
        Ok(())
    }
}

/// What the dispatcher chooses for a kind of job.
#[derive(Clone, Copy)]
pub(crate) struct Worker {
    /// Takes the job's request in the commit that wakes it. `None` if `work` chooses when to do that.
    pub take_request: Option<fn(&mut Job)>,
    pub work: for<'a> fn(&'a Slice<'a>, Job) -> BoxFuture<'a, Result<SliceEnd>>,
}
