//! The run job: it requests a read of each partition, then delivery, waits for both, and sums up the result.
//!
//! It goes through the stages of [`Stage`], and tracks each request that it makes as a [`Subtask`].

mod ending;
mod following;
mod preparing;
mod requesting;
mod results;
mod selection;
mod verifying;

use std::sync::Arc;

use erpsync_core::job::{PendingRequest, VerifyMode};

use self::ending::sum_up;
pub use self::results::{PartitionResult, RunView};
pub(crate) use self::results::{results_of, waiting_error};
use crate::base::{Config, Job, JobUpdate, OutcomeKind, Request, Result, Stored, Write, json};
use crate::records::{
    DELIVERIES, LONGEST_WAIT_OF_RUN, POLL_INTERVAL, PartitionRef, READS, Run, RunAction, Stage, Subtask, VERIFICATIONS,
    configs,
};
use crate::runtime::{Pages, Slice, SliceEnd};

const SUBTASKS_PER_READ: usize = 50;
const MOST_SECOND_LOOKS: u32 = 5;
const MOST_WATCHERS: usize = 16;

struct Runner<'a> {
    slice: &'a Slice<'a>,
    config: Arc<Config>,
    run: Run,
}

/// Takes a run job's request. Only a cancellation is kept, and it stays current until the run has ended.
pub(crate) fn take_request(job: &mut Job) {
    job.current = job.pending.take().filter(|queued| queued.request == Request::Cancel).or(job.current.take());
}

pub(crate) async fn work(slice: &Slice<'_>, job: Job, id: &str) -> Result<SliceEnd> {
    let runtime = slice.runtime;
    // A job that it once watched can wake a run that is no longer kept.
    let Some(Stored { record: run, .. }) = runtime.db.get_referenced::<Run>(&Run::item_key(id)).await? else {
        return Ok(SliceEnd::Done);
    };
    let had_ended = run.ending.is_some();
    if had_ended && !run.is_stopping(runtime.now()) {
        if job.current.is_some() {
            slice.serve(Vec::new()).await?;
        }
        return Ok(SliceEnd::Done);
    }
    slice.log_as(Some(&run.routes.join(",")), run.partition.as_deref(), Some(id));
    let config = runtime.config_of(run.config, run.verify_mode == VerifyMode::Preview).await?;
    let mut runner = Runner { slice, config, run };
    if job.current.is_some() && runner.run.stage != Stage::Cancelling {
        runner.enter(Stage::Cancelling);
        // Stored at once, so that from now on no read leaves delivery to this run.
        slice.commit(vec![Write::overwrite(Run::item_key(id), &runner.run)]).await?;
    }
    let outcome = runner.advance().await?;
    let mut writes = vec![Write::overwrite(Run::item_key(id), &runner.run)];
    let ended = (runner.run.ending.is_some() && !had_ended).then(|| RunView::from(runner.run));
    writes.extend(ended.as_ref().and_then(|view| slice.outcome_event(OutcomeKind::RunEnded, json!(view))));
    if (had_ended || ended.is_some()) && job.current.is_some() {
        slice.serve(writes).await?
    } else {
        slice.commit(writes).await?
    }
    if let Some(view) = ended {
        tracing::info!(state = json!(view.state).as_str(), "the run ended");
    }
    Ok(outcome)
}

impl Runner<'_> {
    async fn advance(&mut self) -> Result<SliceEnd> {
        loop {
            let verifies = self.run.action == RunAction::Verify;
            let (stopped, next) = match self.run.stage {
                Stage::AskReads if verifies => (self.request_verifications().await?, Some(Stage::AwaitReads)),
                Stage::AwaitReads if verifies => (self.await_all().await?, None),
                Stage::Preparing => (self.prepare().await?, Some(Stage::AskReads)),
                Stage::AskReads | Stage::AskEarlyDeliveries => (self.request_all().await?, Some(Stage::AwaitReads)),
                Stage::AwaitReads => (self.await_all().await?, Some(self.stage_after_reads())),
                Stage::AskDeliveries => (self.request_all().await?, Some(Stage::AwaitDeliveries)),
                Stage::AwaitDeliveries => (self.await_all().await?, None),
                Stage::Cancelling => (self.withdraw_all().await?, None),
            };
            match (stopped, next) {
                (Some(outcome), _) => return Ok(outcome),
                (None, Some(stage)) => self.enter(stage),
                (None, None) if self.follows_lanes().await? => self.enter(Stage::AwaitDeliveries),
                (None, None) if self.run.stage == Stage::Cancelling => return self.end_cancelled().await,
                (None, None) => {
                    self.note_lagging_tables().await?;
                    self.run.ending = Some(sum_up(self.slice.runtime, &self.run).await?);
                    return Ok(SliceEnd::Done);
                }
            }
        }
    }

    /// If a partition has to wait, the others are delivered first.
    fn stage_after_reads(&self) -> Stage {
        match (self.run.asked_more, self.run.passed_over) {
            (true, _) => Stage::AwaitReads,
            (_, true) => Stage::AskEarlyDeliveries,
            _ => Stage::AskDeliveries,
        }
    }

    fn enter(&mut self, stage: Stage) {
        self.run.delivered_early |= stage == Stage::AskEarlyDeliveries;
        if stage == Stage::AwaitReads {
            self.run.follow_ups += u32::from(self.run.asked_more);
            (self.run.reads_ended, self.run.asked_more, self.run.passed_over) = (0, false, false);
        }
        (self.run.stage, self.run.stage_began) = (stage, self.slice.runtime.now());
        (self.run.partitions_done, self.run.after) = (0, None);
    }

    /// A pass can wake records in any lane, which calls for another pass. This moves the run's subtasks on to such
    /// passes, and returns whether there is one to wait for.
    async fn follows_lanes(&mut self) -> Result<bool> {
        if !self.run.is_manual() || self.run.stage != Stage::AwaitDeliveries {
            return Ok(false);
        }
        let (db, mut follows, mut moved_on) = (&self.slice.runtime.db, false, false);
        let mut pages = Pages::<Subtask>::new(db, self.run.subtasks(DELIVERIES, None, SUBTASKS_PER_READ));
        while let Some(subtasks) = pages.next().await? {
            for Stored { key, record: subtask, .. } in &subtasks {
                let job = JobUpdate::read(db, &subtask.job).await?.job;
                let routes = self.run.all_routes();
                let is_ours = |queued: &&PendingRequest| matches!(&queued.request, Request::Deliver(it) if !routes.is_disjoint(&it.routes));
                let ours = job.pending.iter().chain(&job.current).find(is_ours);
                let ours = ours.map(|queued| queued.sequence).filter(|number| *number > subtask.number);
                // A lane that is done by now may have woken one that was looked at before it.
                let done = Some(job.served)
                    .filter(|served| *served > subtask.number && self.run.second_looks < MOST_SECOND_LOOKS);
                (follows, moved_on) = (follows || ours.is_some(), moved_on || done.is_some());
                if let Some(number) = ours.or(done) {
                    let moved = Subtask { number, asked: true, ..subtask.clone() };
                    self.slice.commit(vec![Write::overwrite(key.clone(), &moved)]).await?;
                }
            }
        }
        self.run.second_looks += u32::from(moved_on && !follows);
        Ok(follows || moved_on)
    }

    async fn await_all(&mut self) -> Result<Option<SliceEnd>> {
        let reads = self.run.stage == Stage::AwaitReads;
        let prefix = match self.run.action {
            RunAction::Verify => VERIFICATIONS,
            _ if reads => READS,
            _ => DELIVERIES,
        };
        loop {
            let range = self.run.subtasks(prefix, self.run.after.clone(), SUBTASKS_PER_READ);
            let subtasks = self.slice.runtime.db.range::<Subtask>(&range).await?;
            for subtask in &subtasks {
                if subtask.record.awaited && !self.is_over_or_watch(&subtask.record).await? {
                    self.run.awaiting = Some(subtask.record.job.clone());
                    return Ok(Some(SliceEnd::idle_until(self.slice.runtime.now() + POLL_INTERVAL)));
                }
                self.follow(subtask).await?;
                self.run.after = Some(subtask.key.name.clone());
                self.run.reads_ended += u64::from(reads);
            }
            self.run.awaiting = None;
            if subtasks.len() < SUBTASKS_PER_READ {
                return Ok(None);
            }
            if self.slice.out_of_time() {
                return Ok(Some(SliceEnd::Unfinished));
            }
        }
    }

    fn delivers_others_first(&self, subtask: &Subtask) -> bool {
        let has_others = |place: PartitionRef<'_>| {
            configs::partitions(&self.config, place.route, self.run.partition.as_deref()).is_ok_and(|all| all.len() > 1)
        };
        self.run.is_manual() && !self.run.delivered_early && subtask.partition_ref().is_some_and(has_others)
    }

    /// Whether the run can stop waiting for this subtask. If not, it registers to be woken by the job.
    async fn is_over_or_watch(&mut self, subtask: &Subtask) -> Result<bool> {
        let runtime = self.slice.runtime;
        retry_on_conflict!(async {
            let mut update = JobUpdate::read(&runtime.db, &subtask.job).await?;
            let job = &mut update.job;
            let now = runtime.now();
            let too_long = if self.run.is_manual() {
                job.waiting_until(now + LONGEST_WAIT_OF_RUN).is_some()
            } else {
                // Delivery goes on without the run, and runs must not pile up behind a long one.
                self.run.stage == Stage::AwaitDeliveries
                    && (job.waiting_until(now).is_some() || now >= self.run.stage_began + POLL_INTERVAL)
            };
            if job.served >= subtask.number || too_long {
                return Ok(true);
            }
            if job.waiting_until(now).is_some() && self.delivers_others_first(subtask) {
                self.run.passed_over = true;
                return Ok(true);
            }
            if job.watchers.contains(&self.run.id) || job.watchers.len() >= MOST_WATCHERS {
                return Ok(false);
            }
            job.watchers.push(self.run.id.clone());
            self.slice.commit(update.writes()).await.map(|()| false)
        })
    }
}
