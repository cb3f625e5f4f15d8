//! Decides whether a read that met an error waits, starts over or fails.

use std::time::Duration;

use super::{Reader, Stop};
use crate::base::{Approach, BackOff, Error, Fault, OutcomeKind, Result, Timestamp, json};
use crate::records::{LONGEST_WAIT_OF_RUN, Phase, SourcePass};
use crate::runtime::{SliceEnd, doubling_delay};

const WAITS_BEFORE_FAILING: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_secs(120);
const LONGEST_WAIT: Duration = Duration::from_secs(1800);
/// If the source still throttles after this many of the waits that it stated, the waits get longer.
const WAITS_AS_STATED: u32 = 2;
/// A manual read with fewer rows fails at once instead of waiting, since starting again costs little.
const ROWS_WORTH_RESUMING: u64 = 10_000;

impl Reader<'_> {
    /// Returns how the slice ends, or `None` if the read goes on in another phase.
    pub(super) async fn handle(&mut self, stop: Stop) -> Result<Option<SliceEnd>> {
        let drained = self.progress.drained;
        (self.progress, self.state) = self.saved.clone();
        let (fault, cause) = match stop {
            Stop::OutOfTime => return Ok(Some(SliceEnd::Unfinished)),
            Stop::Cancelled => {
                (self.state.attempt, self.progress.drained) = (None, drained);
                self.progress.phase = Phase::Cleaning { error: Some(format!("{}: the run was cancelled", self.place)) };
                return self.save(Vec::new()).await.map(|()| None);
            }
            Stop::Source(error) => (error.fault, error.message),
            Stop::BadRows(cause) => (Fault::Malformed, cause),
            Stop::Engine(Error::Rows(error)) => (Fault::Unclear, error.to_string()),
            Stop::Engine(error) => return Err(error),
        };
        let failures = self.progress.failures;
        let worth_waiting = !self.progress.request.manual || self.progress.pass.rows >= ROWS_WORTH_RESUMING;
        match fault {
            Fault::Rationed { until } => self.wait(cause, Some(until), None).await,
            Fault::Throttled { until } => {
                self.progress.failures += 1;
                self.wait(cause, Some(until), failures.checked_sub(WAITS_AS_STATED)).await
            }
            Fault::PositionLost if self.progress.choice.actual == Approach::Incremental => {
                self.copy_instead(cause).await.map(|()| None)
            }
            // A published version's changes must reach the queue, however long that takes.
            _ if !self.progress.phase.can_be_abandoned() => self.retry(cause).await,
            Fault::Unclear | Fault::Unreachable if worth_waiting && failures < WAITS_BEFORE_FAILING => {
                self.retry(cause).await
            }
            _ => {
                self.announce_refused_access(fault, &cause).await?;
                self.fail(cause).await.map(|()| None)
            }
        }
    }

    pub(super) async fn announce_refused_access(&self, fault: Fault, cause: &str) -> Result<()> {
        let (route, partition) = (self.place.route, self.place.partition);
        let detail =
            json!({"connection": self.route.source.connection, "route": route, "partition": partition, "error": cause});
        if fault == Fault::Access
            && let Some(outcome_event) = self.slice.outcome_event(OutcomeKind::ConnectionNeedsAttention, detail)
        {
            self.slice.commit(vec![outcome_event]).await?;
        }
        Ok(())
    }

    pub(super) async fn copy_instead(&mut self, reason: String) -> Result<()> {
        (self.progress.choice.actual, self.progress.choice.reason) = (Approach::Copy, Some(reason));
        (self.progress.pass, self.progress.phase) = (SourcePass::default(), Phase::default());
        self.save(Vec::new()).await
    }

    async fn retry(&mut self, cause: String) -> Result<Option<SliceEnd>> {
        let earlier_failures = self.progress.failures;
        self.progress.failures += 1;
        self.wait(cause, None, Some(earlier_failures)).await
    }

    async fn wait(
        &mut self,
        cause: String,
        stated: Option<Timestamp>,
        doublings: Option<u32>,
    ) -> Result<Option<SliceEnd>> {
        let now = self.runtime.now();
        let own = doublings.map_or(now, |doublings| now + doubling_delay(FIRST_WAIT, doublings + 1, LONGEST_WAIT));
        let back_off =
            BackOff { until: stated.map_or(own, |stated| stated.max(own)), not_before: stated, trouble: Some(cause) };
        // The run stops waiting for a read that is put off this long, so the read cannot leave anything to it.
        if back_off.until > now + LONGEST_WAIT_OF_RUN {
            let handover = &mut self.progress.request.handover;
            (handover.run_delivers, handover.run_follows) = (false, false);
        }
        self.save(Vec::new()).await?;
        Ok(Some(SliceEnd::Wait(back_off)))
    }

    /// Ends the read without publishing a version or moving the position.
    pub(super) async fn fail(&mut self, cause: String) -> Result<()> {
        let error = format!("{}: {cause}", self.place);
        // A failed read of single keys says nothing about the partition.
        self.state.attempt = (!self.progress.request.only_keys()).then(|| self.attempt(Some(error.clone())));
        if self.progress.choice.actual != Approach::Trickle {
            self.state.failure = Some(error.clone());
        }
        self.progress.phase = Phase::Cleaning { error: Some(error) };
        self.save(Vec::new()).await
    }
}
