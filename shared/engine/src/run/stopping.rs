//! Ends a cancelled run with true totals, although its jobs finish the requests that are under way.

use std::time::Duration;

use erpsync_core::job::{Ask, JobId, JobUpdate, Request};
use jiff::Timestamp;

use super::{Run, Runner, Stage, TICKETS_PER_READ, Ticket, ending};
use crate::error::Result;
use crate::jobs::Outcome;

/// How long a cancelled run stays `running` for its jobs to stop.
const SHORT_WAIT: Duration = Duration::from_secs(3);

/// How long it corrects its totals for jobs that stop later.
const LONG_WAIT: Duration = Duration::from_secs(60);

impl Run {
    /// Whether it is cancelled, and a job that still works for it may add to its totals.
    pub(crate) fn is_stopping(&self, now: Timestamp) -> bool {
        self.stage == Stage::Cancelling && self.awaiting.is_some() && now < self.stage_began + LONG_WAIT
    }
}

impl Runner<'_> {
    pub(super) async fn end_cancelled(&mut self) -> Result<Outcome> {
        let (engine, began) = (self.slice.engine, self.run.stage_began);
        self.run.awaiting = self.job_still_stopping().await?;
        if self.run.awaiting.is_some() && engine.now() < began + SHORT_WAIT {
            return Ok(Outcome::idle_until(began + SHORT_WAIT));
        }
        self.run.ending = Some(ending::sum_up(engine, &self.run).await?);
        Ok(if self.run.is_stopping(engine.now()) { Outcome::idle_until(began + LONG_WAIT) } else { Outcome::Done })
    }

    /// A pass or a drain that nobody wants any more. It will wake the run. Other reads change nothing from now on.
    async fn job_still_stopping(&mut self) -> Result<Option<JobId>> {
        let (db, mut after) = (&self.slice.engine.db, None);
        loop {
            let tickets = db.range::<Ticket>(&self.run.tickets("", after, TICKETS_PER_READ)).await?;
            for ticket in tickets.iter().map(|stored| &stored.record) {
                let adds_to_totals = |ask: Ask| {
                    let only_reads = matches!(&ask.request, Request::Read(read) if read.drains.is_none());
                    ask.ticket == ticket.number && ask.askers == 0 && !only_reads
                };
                if JobUpdate::read(db, &ticket.job).await?.job.current.is_some_and(adds_to_totals)
                    && !self.is_over_or_watch(ticket).await?
                {
                    return Ok(Some(ticket.job.clone()));
                }
            }
            let Some(last) = tickets.get(TICKETS_PER_READ - 1) else { return Ok(None) };
            after = Some(last.key.name.clone());
        }
    }
}
