//! A read publishes either before it is cancelled, and then says so, or not at all.

use erpsync_core::job::{Job, JobId, JobUpdate, Request};
use erpsync_core::store::{StoreError, Write};

use super::checkpoint::{Checkpoint, Phase};
use super::{Reader, Stop, checkpoint_key};
use crate::Engine;
use crate::error::{Error, Result};
use crate::partition::{Place, ReadResult};
use crate::run::{Run, Ticket};

impl Reader<'_> {
    /// [`Self::save`], in a commit that also rewrites the job, so that no withdrawal can come in between.
    pub(super) async fn save_unless_cancelled(&mut self, writes: Vec<Write>) -> Result<(), Stop> {
        loop {
            let update = JobUpdate::read(&self.engine.db, self.slice.id).await?;
            if update.job.is_cancelled() || self.is_about_to_be_cancelled(&update.job).await? {
                return Err(Stop::Cancelled);
            }
            match self.save([update.writes(), writes.clone()].concat()).await {
                Err(Error::Store(StoreError::Unexpected { write: 0 })) => {}
                other => return Ok(other?),
            }
        }
    }

    /// Whether the one run that wants the read is cancelled, and no worker has withdrawn its request yet.
    async fn is_about_to_be_cancelled(&self, job: &Job) -> Result<bool> {
        let has_one_asker = job.current.as_ref().is_some_and(|ask| ask.askers == 1);
        let Some(run) = self.progress.request.run.as_ref().filter(|_| has_one_asker) else { return Ok(false) };
        let of_run = JobUpdate::read(&self.engine.db, &JobId::Run(run.clone())).await?.job;
        if !of_run.waiting().chain(&of_run.current).any(|ask| ask.request == Request::Cancel) {
            return Ok(false);
        }
        // Had it withdrawn already, the one that is left would be another run.
        let ticket = self.engine.db.record::<Ticket>(&Run::ticket_key_of(run, self.slice.id)).await?;
        Ok(ticket.is_some_and(|ticket| ticket.asked))
    }
}

impl Engine {
    /// Adds to `result` what the read with this ticket has done for good, although it had not ended just now.
    pub(crate) async fn add_done_so_far(&self, place: Place<'_>, ticket: u64, result: &mut ReadResult) -> Result<()> {
        match self.db.record::<Checkpoint>(&checkpoint_key(&place.read_job())).await?.filter(|it| it.ticket == ticket) {
            Some(progress) => {
                result.drained = progress.drained;
                if matches!(progress.phase, Phase::Queueing { .. } | Phase::Cleaning { error: None }) {
                    (result.counts, result.queued) = (progress.counts, progress.queued);
                }
            }
            None => {
                if let Some(ended) = self.db.record(&place.result_key(ticket)).await? {
                    *result = ended;
                }
            }
        }
        Ok(())
    }
}
