//! A run that verifies: it requests a verification of each partition, and adds up their reports.

use erpsync_core::job::{VerifyMode, VerifyRequest};

use super::ending::MOST_PROBLEMS;
use super::requesting::WAIT_FOR_ROOM;
use super::{Runner, SUBTASKS_PER_READ, waiting_error};
use crate::base::{JobId, Request, Result};
use crate::records::{Ending, PartitionRef, Run, RunState, RunTotals, Stage, Subtask, VERIFICATIONS, VerifyCounts};
use crate::runtime::{Pages, Runtime, SliceEnd};

impl Runner<'_> {
    pub(super) async fn request_verifications(&mut self) -> Result<Option<SliceEnd>> {
        let (runtime, run, config) = (self.slice.runtime, self.run.clone(), self.config.clone());
        let mut places = run.partition_refs(&config)?;
        places.sort_by_cached_key(|place| run.delay_of(*place));
        for &place in places.iter().skip(run.partitions_done) {
            let start = run.created_at + run.delay_of(place);
            if start > runtime.now() {
                return Ok(Some(SliceEnd::idle_until(start)));
            }
            let repairs = run.verify_mode == VerifyMode::Report && config.routes[place.route].verification.repairs;
            let request = VerifyRequest {
                mode: if repairs { VerifyMode::Repair } else { run.verify_mode },
                keys: run.keys.clone(),
                config: run.config,
                manual: run.is_manual(),
                run: Some(run.id.clone()),
            };
            if runtime.partition(place).await?.version.is_none() {
                let help = how_to_get_rows(runtime, place).await?;
                self.run.failures.push(format!("{place} has no rows to compare yet; {help}"));
                self.run.failures.truncate(MOST_PROBLEMS);
            } else if !self.request_once(place.verify_job(), Some(Request::Verify(request))).await? {
                return Ok(Some(SliceEnd::idle_until(runtime.now() + WAIT_FOR_ROOM)));
            }
            self.run.partitions_done += 1;
            if self.slice.out_of_time() {
                return Ok(Some(SliceEnd::Unfinished));
            }
        }
        Ok(None)
    }
}

/// A preview may be of a route that only the draft has, and runs do not use the draft.
async fn how_to_get_rows(runtime: &Runtime, place: PartitionRef<'_>) -> Result<String> {
    let is_active = runtime.configs.active().await?.is_some_and(|(_, active)| active.routes.contains_key(place.route));
    let first = if is_active { "" } else { "`erpsync activate`, which leaves a new route paused, and then " };
    Ok(format!("first run {first}`erpsync run {} --no-deliver`, which sends nothing", place.route))
}

pub(super) async fn sum_up_verifications(runtime: &Runtime, run: &Run) -> Result<Ending> {
    let (mut totals, mut counts) = (RunTotals::default(), VerifyCounts::default());
    let (mut problems, mut notes) = (run.failures.clone(), Vec::new());
    let mut pages = Pages::<Subtask>::new(&runtime.db, run.subtasks(VERIFICATIONS, None, SUBTASKS_PER_READ));
    while let Some(subtasks) = pages.next().await? {
        for Subtask { job, number, .. } in subtasks.iter().map(|stored| &stored.record) {
            let JobId::Verify { route, partition } = job else { continue };
            let (place, job) = (PartitionRef { route, partition }, runtime.job(job).await?);
            // The commit that serves a request also stores its report, but its items show one by one.
            let read = || runtime.report(place, *number);
            let error = match runtime.db.read_until(read, |it| it.is_some() || job.served < *number).await? {
                Some(report) => {
                    counts += report.counts;
                    notes.extend(report.notes.iter().map(|note| format!("{place}: {note}")));
                    report.error
                }
                None => Some(waiting_error(place, &job).unwrap_or_else(|| format!("{place} has no report"))),
            };
            totals.partitions += 1;
            totals.failed_partitions += u64::from(error.is_some());
            problems.extend(error);
        }
        problems.truncate(MOST_PROBLEMS);
        notes.truncate(MOST_PROBLEMS);
    }
    let state = match run.stage {
        Stage::Cancelling => RunState::Cancelled,
        _ if !problems.is_empty() => RunState::Failed,
        _ if counts.needs_attention() && run.verify_mode != VerifyMode::Preview => RunState::Attention,
        _ => RunState::Succeeded,
    };
    Ok(Ending { at: runtime.now(), state, totals, problems, approaches: Vec::new(), verified: Some(counts), notes })
}
