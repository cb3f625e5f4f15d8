//! Working on a job for one slice of time, under a lease.

mod lease;
mod local;
mod runaway;
mod sweep;
mod wind_down;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use erpsync_core::Digest;
use erpsync_core::job::{self, Job, JobId, JobUpdate, MESSAGE_GRACE, Request, Rest};
use erpsync_core::store::{ItemKey, StoreError, Write};
use futures::future::BoxFuture;
use jiff::Timestamp;
use tracing::Instrument;
use tracing::field::Empty;

use self::lease::Lease;
pub use self::local::{LocalQueue, LocalWorkers};
pub use self::sweep::OpenJobs;
use crate::error::{Error, Result};
use crate::{Engine, deliver, events, read, retention, run, upkeep};

/// The longest delay that SQS gives a message. A sweep wakes jobs that rest longer.
const LONGEST_DELAY: Duration = Duration::from_secs(900);

const REST_FOR_BUSY_STORE: Duration = Duration::from_secs(30);

/// How a slice ended.
pub(crate) enum Outcome {
    /// Nothing is left of what the worker took on.
    Done,
    /// Time ran out.
    Unfinished,
    Rest(Rest),
}

impl Outcome {
    /// There is more to do at `until`, or as soon as someone asks.
    pub(crate) fn idle_until(until: Timestamp) -> Self {
        Self::Rest(Rest { until, not_before: None, trouble: None })
    }
}

/// One worker's turn at one job.
pub(crate) struct Slice<'a> {
    pub engine: &'a Engine,
    pub id: &'a JobId,
    lease: Lease<'a>,
    deadline: Timestamp,
    /// Whether the slice before this one died or had to rest, rather than handing over.
    pub after_interruption: bool,
    /// A hash of what the slice has committed, apart from the job's own record.
    written: Mutex<Digest>,
    /// Where the slice has stored notices, or tried to.
    pub noticed: Mutex<Vec<ItemKey>>,
    span: tracing::Span,
}

/// Who commits: a worker, whose lease must hold, or an operator's call.
#[derive(Clone, Copy)]
pub(crate) enum Writer<'a> {
    Worker(&'a Slice<'a>),
    Operator(&'a Engine),
}

impl<'a> Writer<'a> {
    pub(crate) fn engine(self) -> &'a Engine {
        match self {
            Self::Worker(slice) => slice.engine,
            Self::Operator(engine) => engine,
        }
    }

    pub(crate) async fn commit(self, writes: Vec<Write>) -> Result<()> {
        match self {
            Self::Worker(slice) => slice.commit(writes).await,
            Self::Operator(engine) => Ok(engine.db.commit(&writes).await.map(drop)?),
        }
    }
}

impl Engine {
    /// Works on a job until it is done, has to rest, or `deadline` has passed, and asks for its own
    /// continuation. The step under way at the deadline is finished, so leave a margin.
    ///
    /// It does nothing if the job has no work now or another worker holds it.
    pub fn work<'a>(&'a self, id: &'a JobId, deadline: Timestamp) -> BoxFuture<'a, Result<()>> {
        // Boxed, or the callers' futures would outgrow the compiler's limit on nesting.
        Box::pin(self.take_turn(id, deadline))
    }

    async fn take_turn(&self, id: &JobId, deadline: Timestamp) -> Result<()> {
        let job = JobUpdate::read(&self.db, id).await?.job;
        if !job.is_open() || job.resting_until(self.now()).is_some() {
            return Ok(());
        }
        let Some(lease) = Lease::acquire(self, id).await? else { return Ok(()) };
        let after_interruption = lease.took_over || job.rest.is_some();
        // At the highest level, so that no filter takes these fields off a line.
        let span = tracing::error_span!("job", job = %id, route = Empty, partition = Empty, run = Empty);
        let (written, noticed) = (Mutex::new(Digest(0)), Mutex::default());
        let slice =
            Slice { engine: self, id, lease, deadline, after_interruption, written, noticed, span: span.clone() };
        let worked = slice.work_and_hand_over().instrument(span).await;
        self.connectors.release().await;
        worked
    }

    /// Records a request and sends its message.
    pub(crate) async fn ask(&self, id: &JobId, request: Request) -> Result<()> {
        job::ask(&self.db, id, request, self.now()).await?;
        self.send(id, Duration::ZERO).await;
        Ok(())
    }

    /// A message that cannot be sent costs only time, since the job's alarm brings a sweep.
    pub(crate) async fn send(&self, id: &JobId, delay: Duration) {
        if let Err(error) = self.queue.send(id, delay).await {
            tracing::warn!(job = %id, %error, "a message could not be sent");
        }
    }
}

impl Slice<'_> {
    async fn work_and_hand_over(&self) -> Result<()> {
        let result = tokio::select! {
            biased;
            result = self.work_or_rest() => result,
            error = self.lease.keep_alive() => Err(error),
            () = self.engine.wound_down() => Err(Error::Stopped),
        };
        match result {
            Ok(Some(delay)) => self.engine.send(self.id, delay).await,
            Ok(None) | Err(Error::LeaseLost) => {}
            Err(error) => {
                // If this fails too, the lease lapses by itself.
                let released = self.lease.release(Vec::new()).await;
                // What a replaced worker misses may well have been cleaned up since.
                let is_replaced =
                    matches!((&error, released), (Error::Store(StoreError::Refused(_)), Err(Error::LeaseLost)));
                return if is_replaced { Ok(()) } else { Err(error) };
            }
        }
        self.publish_notices().await;
        Ok(())
    }

    /// A store that keeps throttling needs less work, and a failed turn would bring the job back at once.
    async fn work_or_rest(&self) -> Result<Option<Duration>> {
        match self.work().await {
            Err(error) if error.is_busy() => {
                let until = self.engine.now() + REST_FOR_BUSY_STORE;
                self.close(Outcome::Rest(Rest { until, not_before: Some(until), trouble: Some(error.to_string()) }))
                    .await
            }
            other => other,
        }
    }

    /// Gives the delay after which the job wants its next message.
    async fn work(&self) -> Result<Option<Duration>> {
        let mut job = self.job().await?;
        // The job may have moved on between the first look and the lease.
        if !job.is_open() || job.resting_until(self.engine.now()).is_some() {
            return self.close(job.rest.map_or(Outcome::Done, Outcome::Rest)).await;
        }
        // One transaction wakes the job and takes its request, unless the job must choose when to do that.
        let take: Option<fn(&mut Job)> = match self.id {
            JobId::Run(_) => Some(run::take_request),
            JobId::Events(_) | JobId::Upkeep(_) | JobId::CleanUp => Some(|job| job.pending = None),
            JobId::Read { .. } | JobId::Deliver(_) => None,
        };
        if job.urgent || job.rest.is_some() || (take.is_some() && job.pending.is_some()) {
            let wake = |job: &mut Job| {
                take.inspect(|take| take(job));
                if job.urgent {
                    runaway::forgive(job);
                }
                (job.urgent, job.rest) = (false, None);
            };
            job = self.update_job(Vec::new(), wake).await?;
        }
        let outcome = match self.id {
            JobId::Run(id) => run::work(self, job, id).await?,
            JobId::Read { route, partition } => read::work(self, job, route, partition).await?,
            JobId::Deliver(lane) => deliver::work(self, job, lane).await?,
            JobId::Events(connection) => events::work(self, connection).await?,
            JobId::Upkeep(connection) => upkeep::work(self, connection).await?,
            JobId::CleanUp => retention::work(self).await?,
        };
        self.close(outcome).await
    }

    /// Gives up the lease in the commit that settles the job, so that a late request is either seen
    /// here or finds the lease free.
    async fn close(&self, outcome: Outcome) -> Result<Option<Duration>> {
        loop {
            let now = self.engine.now();
            let mut update = JobUpdate::read(&self.engine.db, self.id).await?;
            let job = &mut update.job;
            job.rest = match &outcome {
                Outcome::Done => None,
                Outcome::Unfinished => {
                    runaway::judge(job, *self.written.lock().unwrap_or_else(PoisonError::into_inner), now)
                }
                // A request that was withdrawn meanwhile has no wait to sit out.
                Outcome::Rest(_) if job.is_cancelled() => None,
                Outcome::Rest(rest) => Some(rest.clone()),
            };
            if matches!(outcome, Outcome::Done | Outcome::Rest(Rest { trouble: None, .. })) {
                runaway::forgive(job);
            }
            let trouble = job.rest.as_ref().and_then(|rest| Some((rest.until, rest.trouble.clone()?)));
            let finished = matches!(outcome, Outcome::Done) && job.pending.is_none();
            let resting = job.resting_until(now);
            job.alarm = (!finished).then(|| resting.unwrap_or(now + MESSAGE_GRACE));
            job.reminders = 0;
            let watchers = if resting.is_some() { std::mem::take(&mut job.watchers) } else { Vec::new() };
            match self.lease.release(update.writes()).await {
                Err(error) if error.is_conflict() => continue,
                other => other?,
            }
            if let Some((until, cause)) = trouble {
                tracing::warn!(%until, cause, "the job has to wait");
            }
            self.wake(watchers).await?;
            let delay = resting.map_or(Duration::ZERO, |until| until.duration_since(now).unsigned_abs());
            return Ok((!finished && delay <= LONGEST_DELAY).then_some(delay));
        }
    }

    /// Puts these on the slice's log lines.
    pub(crate) fn log_as(&self, route: Option<&str>, partition: Option<&str>, run: Option<&str>) {
        self.span.record("route", route).record("partition", partition).record("run", run);
    }

    pub(crate) fn took_over(&self) -> bool {
        self.lease.took_over
    }

    pub(crate) fn fence(&self) -> u64 {
        self.lease.fence
    }

    pub(crate) fn out_of_time(&self) -> bool {
        self.engine.now() >= self.deadline || self.engine.is_winding_down()
    }

    pub(crate) fn time_left(&self) -> jiff::SignedDuration {
        self.deadline.duration_since(self.engine.now())
    }

    pub(crate) async fn job(&self) -> Result<Job> {
        Ok(JobUpdate::read(&self.engine.db, self.id).await?.job)
    }

    /// Commits if the lease is still ours. Callers may do so side by side.
    pub(crate) async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        self.note_written(&writes);
        self.lease.commit(writes).await
    }

    fn note_written(&self, writes: &[Write]) {
        let mut written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
        for write in writes {
            let value = Digest::of(write.value.as_deref().unwrap_or_default());
            written.0 = written.0.wrapping_add(value.0 ^ Digest::of(write.key.name.as_bytes()).0);
        }
    }

    /// Changes the job, whatever was asked of it meanwhile, in one commit with unconditional `writes`.
    pub(crate) async fn update_job(&self, writes: Vec<Write>, mut change: impl FnMut(&mut Job)) -> Result<Job> {
        self.note_written(&writes);
        loop {
            let mut update = JobUpdate::read(&self.engine.db, self.id).await?;
            change(&mut update.job);
            match self.lease.commit([update.writes(), writes.clone()].concat()).await {
                Err(error) if error.is_conflict() => continue,
                other => return other.map(|()| update.job),
            }
        }
    }

    /// Takes on the pending request, unless one is under way already.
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
            job.served = job.current.take().map_or(job.served, |ask| ask.ticket);
            watchers = std::mem::take(&mut job.watchers);
            runaway::forgive(job);
        })
        .await?;
        self.wake(watchers).await
    }

    /// Asks for a job that follows this one. If that can begin at once, `run` watches it from now on, and is
    /// spared a turn in which it would only do so itself.
    pub(crate) async fn ask_next(&self, next: &JobId, request: Request, run: Option<&String>) -> Result<()> {
        let engine = self.engine;
        if let Some(run) = run {
            let mut own = JobUpdate::read(&engine.db, self.id).await?;
            let mut other = JobUpdate::read(&engine.db, next).await?;
            if own.job.watchers.contains(run) && !other.job.is_open() {
                own.job.watchers.retain(|watcher| watcher != run);
                other.job.watchers.push(run.clone());
                other.job.ask(request.clone(), engine.now());
                match self.lease.commit([own.writes(), other.writes()].concat()).await {
                    Err(error) if error.is_conflict() => {}
                    Err(error) => return Err(error),
                    Ok(()) => {
                        engine.send(next, Duration::ZERO).await;
                        return Ok(());
                    }
                }
            }
        }
        engine.ask(next, request).await
    }

    async fn wake(&self, runs: Vec<String>) -> Result<()> {
        for run in runs {
            self.engine.ask(&JobId::Run(run), Request::Wake).await?;
        }
        Ok(())
    }
}

/// Doubles `first` with each failure after the first, up to `longest`.
pub(crate) fn back_off(first: Duration, failures: u32, longest: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(longest)
}
