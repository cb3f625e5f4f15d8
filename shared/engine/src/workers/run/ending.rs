//! Ends a run: notes the tables that lag, waits briefly for cancelled jobs, and sums up the totals.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use erpsync_core::job::PendingRequest;

use super::verifying::sum_up_verifications;
use super::{Runner, SUBTASKS_PER_READ, results_of};
use crate::base::{JobId, JobUpdate, Request, Result, Stored, Write};
use crate::records::{
    DELIVERIES, Ending, LATE_TOTALS_FOR, LaneState, MirrorLag, PartitionRef, Run, RunAction, RunApproach, RunState,
    RunTotals, Stage, Subtask,
};
use crate::runtime::{Pages, Runtime, SliceEnd};
use crate::workers::brake::table_waits_for_edit;
use crate::workers::queue_depth::queue_depth;
use crate::workers::target::{bind_links, lane_trouble};

const PAGE: usize = 100;
pub(super) const MOST_PROBLEMS: usize = 10;
const MOST_APPROACHES: usize = 20;
/// How long a cancelled run stays `running` for its jobs to stop.
const WAIT_FOR_JOBS: Duration = Duration::from_secs(3);
const MOST_NAMED: usize = 10;

pub(super) async fn sum_up(runtime: &Runtime, run: &Run) -> Result<Ending> {
    if run.action == RunAction::Verify {
        return sum_up_verifications(runtime, run).await;
    }
    let (mut totals, mut any_ended) = (RunTotals::default(), false);
    let (mut after, mut approaches) = (None, BTreeMap::<_, u64>::new());
    loop {
        let page = results_of(runtime, run, after, PAGE).await?;
        for partition in page.items {
            totals.partitions += 1;
            totals.failed_partitions += u64::from(partition.error.is_some() || (!partition.ended && run.is_manual()));
            any_ended |= partition.ended;
            totals.inserted += partition.inserted;
            totals.updated += partition.updated;
            totals.deleted += partition.deleted;
            totals.held_deletes += partition.held_deletes;
            totals.unread += partition.unread;
            totals.drained += partition.drained;
            totals.missed_by_events += partition.drift.missed_by_events.unwrap_or(0);
            totals.missed_by_incremental += partition.drift.missed_by_incremental.unwrap_or(0);
            totals.schema_changes += partition.schema_changes.len() as u64;
            if run.action == RunAction::Read {
                *approaches.entry((partition.requested, partition.actual, partition.reason)).or_default() += 1;
            }
        }
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    let mut holds = Vec::new();
    for route in &run.all_routes() {
        let only = run.partition.as_deref().filter(|_| run.routes.contains(route));
        holds.extend(bind_links(runtime, route, only).await?);
        let depth = queue_depth(runtime, route, only).await?;
        // For an automatic run, entries that have not been tried yet need nobody's attention.
        totals.left_in_queue += if run.is_manual() && !run.only_queues { depth.undelivered } else { depth.failing };
    }
    holds.truncate(MOST_PROBLEMS);
    let problems = [run.failures.clone(), holds.clone(), sum_up_lanes(runtime, run, &mut totals).await?].concat();
    let state = if run.stage == Stage::Cancelling {
        RunState::Cancelled
    } else if totals.failed_partitions > 0 || !run.failures.is_empty() {
        RunState::Failed
    } else if totals.partitions > 0 && !any_ended {
        RunState::Merged
    } else if totals.held_deletes + totals.left_in_queue + totals.unread > 0 || !holds.is_empty() {
        RunState::Attention
    } else {
        RunState::Succeeded
    };
    let approach = |((requested, actual, reason), partitions)| RunApproach { requested, actual, reason, partitions };
    let mut approaches: Vec<RunApproach> = approaches.into_iter().map(approach).collect();
    approaches.sort_by_key(|approach| Reverse(approach.partitions));
    approaches.truncate(MOST_APPROACHES);
    Ok(Ending { at: runtime.now(), state, totals, problems, approaches, verified: None, notes: Vec::new() })
}

async fn sum_up_lanes(runtime: &Runtime, run: &Run, totals: &mut RunTotals) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    let mut pages = Pages::<Subtask>::new(&runtime.db, run.subtasks(DELIVERIES, None, PAGE));
    while let Some(subtasks) = pages.next().await? {
        for subtask in &subtasks {
            let JobId::Deliver(lane) = &subtask.record.job else { continue };
            let job = runtime.job(&subtask.record.job).await?;
            // The commit that serves a request also stores the pass's counts, but its items show one by one.
            let (key, is_served) = (LaneState::item_key(lane), job.served >= subtask.record.number);
            let is_whole = |state: &Option<Stored<LaneState>>| {
                !is_served || state.as_ref().map_or(0, |state| state.record.served) >= subtask.record.number
            };
            let state = runtime.db.read_until(|| runtime.db.get::<LaneState>(&key), is_whole).await?;
            let state = state.map(|stored| stored.record).unwrap_or_default();
            totals.delivered += state.delivered_since(run.created_at);
            totals.unsent_changes += state.unsent_since(run.created_at);
            problems.extend(job.back_off.and_then(|back_off| {
                let (connection, partition) = (&lane.connection, &lane.partition);
                Some(format!(
                    "delivery to `{connection}`, partition `{partition}`, is paused until {:.0}: {}",
                    back_off.until, back_off.trouble?
                ))
            }));
            problems.truncate(MOST_PROBLEMS);
        }
    }
    Ok(problems)
}

impl Runner<'_> {
    pub(super) async fn end_cancelled(&mut self) -> Result<SliceEnd> {
        let (runtime, began) = (self.slice.runtime, self.run.stage_began);
        self.run.awaiting = self.job_still_stopping().await?;
        if self.run.awaiting.is_some() && runtime.now() < began + WAIT_FOR_JOBS {
            return Ok(SliceEnd::idle_until(began + WAIT_FOR_JOBS));
        }
        self.run.ending = Some(sum_up(runtime, &self.run).await?);
        Ok(if self.run.is_stopping(runtime.now()) {
            SliceEnd::idle_until(began + LATE_TOTALS_FOR)
        } else {
            SliceEnd::Done
        })
    }

    /// A cancelled pass or drain that is still working, and will wake the run. Other reads can change no totals now.
    async fn job_still_stopping(&mut self) -> Result<Option<JobId>> {
        let db = &self.slice.runtime.db;
        let mut pages = Pages::<Subtask>::new(db, self.run.subtasks("", None, SUBTASKS_PER_READ));
        while let Some(subtasks) = pages.next().await? {
            for subtask in subtasks.iter().map(|stored| &stored.record) {
                let adds_to_totals = |queued: PendingRequest| {
                    let only_reads = matches!(&queued.request, Request::Read(read) if read.drains.is_none());
                    queued.sequence == subtask.number && queued.requesters == 0 && !only_reads
                };
                if JobUpdate::read(db, &subtask.job).await?.job.current.is_some_and(adds_to_totals)
                    && !self.is_over_or_watch(subtask).await?
                {
                    return Ok(Some(subtask.job.clone()));
                }
            }
        }
        Ok(None)
    }

    /// Copies the errors of lagging tables to the run, since a partition's marker is removed once it has caught up.
    pub(super) async fn note_lagging_tables(&mut self) -> Result<()> {
        let (db, config) = (&self.slice.runtime.db, self.config.clone());
        if self.run.only_queues || self.run.stage == Stage::Cancelling || self.run.action == RunAction::Verify {
            return Ok(());
        }
        for route in self.run.all_routes().iter().filter(|route| config.routes[*route].mirror.is_some()) {
            let mut pages = Pages::<MirrorLag>::new(db, MirrorLag::range(route, None, SUBTASKS_PER_READ));
            while let Some(page) = pages.next().await? {
                for lag in &page {
                    self.note_lag(PartitionRef { route, partition: &lag.key.name }, &lag.record).await?;
                }
            }
        }
        Ok(())
    }

    async fn note_lag(&mut self, place: PartitionRef<'_>, lag: &MirrorLag) -> Result<()> {
        let (runtime, manual) = (self.slice.runtime, self.run.is_manual());
        if self.run.partition.as_ref().is_some_and(|only| only != place.partition) {
            return Ok(());
        }
        // If there is no error, the table merely lags behind a version that a later run has made.
        let mut waiting = None;
        if manual && lag.error.is_none() {
            let source = &self.config.routes[place.route].source.connection;
            let obstacle = runtime.active_config().await?.1.obstacle(source, runtime.now());
            let is_unchecked = runtime.partition(place).await?.brake.edit.is_none()
                && table_waits_for_edit(runtime, &self.config, place).await?;
            let edit = is_unchecked.then(|| "its `map` has changed, and waits for a run or `remap`".to_owned());
            let cause = lane_trouble(runtime, &self.config, place).await?.or(obstacle).or(edit);
            waiting = cause.map(|cause| format!("{place} is not mirrored yet: {cause}"));
        }
        let Some(error) = lag.error.clone().or(waiting) else { return Ok(()) };
        match runtime.db.get::<Subtask>(&self.run.subtask_key(&place.read_job())).await? {
            Some(stored) => {
                let subtask = Subtask { mirror_error: Some(error), ..stored.record };
                self.slice.commit(vec![Write::overwrite(stored.key, &subtask)]).await?;
            }
            None if manual && self.run.failures.len() < MOST_NAMED => self.run.failures.push(error),
            None => {}
        }
        Ok(())
    }
}
