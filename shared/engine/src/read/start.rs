//! Beginning a read, taking up one that was interrupted, and ending it.

use erpsync_core::config::Approach;
use erpsync_core::job::{Ask, Job, ReadRequest, Request};
use erpsync_core::store::{Expect, Write};
use jiff::Timestamp;

use super::checkpoint::{Checkpoint, Pass, Phase};
use super::{Reader, approach, checkpoint_key};
use crate::error::Result;
use crate::partition::{Choice, Counts, ReadResult};

pub(super) fn current_request(job: &Job) -> Option<(u64, &ReadRequest)> {
    match &job.current {
        Some(Ask { ticket, request: Request::Read(request) }) => Some((*ticket, request)),
        _ => None,
    }
}

fn pending_request(job: &mut Job) -> Option<&mut ReadRequest> {
    match &mut job.pending {
        Some(Ask { request: Request::Read(request), .. }) => Some(request),
        _ => None,
    }
}

impl Checkpoint {
    pub(super) fn new(ticket: u64, request: ReadRequest, choice: Choice, started_at: Timestamp) -> Self {
        Self {
            ticket,
            request,
            started_at,
            choice,
            failures: 0,
            pass: Pass::default(),
            earlier_passes: Vec::new(),
            counts: Counts::default(),
            held: None,
            queued: 0,
            warnings: Vec::new(),
            continues: None,
            phase: Phase::start(),
        }
    }
}

impl Reader<'_> {
    pub(super) async fn begin(&mut self) -> Result<()> {
        if let Some(ticket) = self.progress.request.continues {
            let earlier = self.engine.db.get::<ReadResult>(&self.place.result_key(ticket)).await?;
            if let Some(earlier) = earlier.map(|stored| stored.record).filter(|result| result.error.is_none()) {
                self.catch_up_on(earlier);
            }
        }
        self.save(Vec::new()).await
    }

    /// The interrupted read did this one's work, except for what changed on pages that it had passed.
    fn catch_up_on(&mut self, earlier: ReadResult) {
        let request = ReadRequest { approach: Approach::Incremental, ..self.progress.request.clone() };
        let reads_changes = self.source.as_ref().is_ok_and(|source| source.reads_changes());
        let source = approach::source_digest(self.config, self.route);
        self.progress.choice = approach::choose(&request, &self.state, source, reads_changes);
        self.progress.continues = Some(earlier);
        if self.progress.choice.actual == Approach::Copy {
            self.progress.phase = Phase::Cleaning { error: None };
        }
    }

    /// Settles what a request that came meanwhile means for an interrupted read.
    pub(super) async fn resume(&mut self) -> Result<()> {
        if !self.slice.after_interruption || !self.progress.phase.can_be_abandoned() {
            return Ok(());
        }
        let mut job = self.slice.job().await?;
        let Some(pending) = pending_request(&mut job) else { return Ok(()) };
        let own = self.progress.request.clone();
        if self.progress.failures > 0 && pending.config > own.config {
            // The newer configuration may be the mend, so it must not wait behind the failures.
            self.change_pending(|pending| *pending = pending.merge(&own)).await?;
            return self.fail("a run with a newer configuration has replaced this read".into()).await;
        }
        let (ticket, actual) = (self.progress.ticket, self.progress.choice.actual);
        let covers = |pending: &ReadRequest| {
            pending.may_continue
                && pending.config == own.config
                && pending.approach <= actual
                && pending.run_type <= own.run_type
        };
        if matches!(self.progress.phase, Phase::Reading { .. }) && covers(pending) {
            self.progress.request.allow_deletes |= pending.allow_deletes;
            if self.progress.pass.pages > 0 {
                self.warn(format!("went on with the read that began at {:.0}", self.progress.started_at));
            }
            self.save(Vec::new()).await?;
            self.change_pending(|pending| pending.continues = covers(pending).then_some(ticket)).await?;
        }
        Ok(())
    }

    async fn change_pending(&self, change: impl Fn(&mut ReadRequest)) -> Result<()> {
        self.slice.update_job(Vec::new(), |job| pending_request(job).into_iter().for_each(&change)).await.map(drop)
    }

    /// Removes what the read wrote and nothing needs, and records the result.
    pub(super) async fn finish(&mut self, error: Option<String>) -> Result<()> {
        let mut needed = self.engine.layers(self.place, self.state.version).await?;
        needed.extend(self.state.held.iter().map(|held| held.rows.clone()));
        let folder = self.place.folder(self.progress.ticket);
        if let Err(error) = self.replica.remove_unused(&folder, &needed).await {
            tracing::warn!(%folder, %error, "files that are no longer needed could not be removed");
        }
        let result = Write::put(self.place.result_key(self.progress.ticket), &self.result(error), Expect::Anything);
        self.slice.serve(vec![result, Write::delete(checkpoint_key(self.slice), Expect::Anything)]).await
    }

    fn result(&self, error: Option<String>) -> ReadResult {
        let progress = &self.progress;
        let mut result = ReadResult {
            run_type: progress.request.run_type,
            choice: progress.choice.clone(),
            version: self.state.version,
            counts: if error.is_some() { Counts::default() } else { progress.counts },
            queued: progress.queued,
            held_deletes: self.state.held.as_ref().map_or(0, |held| held.rows.rows()),
            warnings: Vec::new(),
            error,
        };
        if let Some(earlier) = &progress.continues {
            result.choice = earlier.choice.clone();
            result.counts += earlier.counts;
            result.queued += earlier.queued;
            result.warnings.clone_from(&earlier.warnings);
        }
        for warning in progress.warnings.iter().chain(self.state.held.iter().map(|held| &held.why)) {
            if !result.warnings.contains(warning) {
                result.warnings.push(warning.clone());
            }
        }
        result
    }
}
