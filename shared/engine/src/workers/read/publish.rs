//! Makes a version and its position visible in one commit, unless the read is cancelled first.

use super::compare::MergeKind;
use super::{Reader, Stop};
use crate::base::{
    Approach, Error, Expect, Job, JobId, JobUpdate, Layer, OutcomeKind, Position, Request, Result, StoreError, Write,
    json,
};
use crate::records::{Bookmark, CleanUpTask, LayerStack, PartitionRef, Phase, Queueing, Run, Subtask, Version};
use crate::workers::approach::source_digest;
use crate::workers::brake::note_held_set;

impl Reader<'_> {
    pub(super) async fn start_compacting(&mut self, changes: Vec<Layer>) -> Result<(), Stop> {
        let mut version = LayerStack::default();
        if !changes.is_empty() {
            version.layers = [self.version_layers().await?, changes.clone()].concat();
        }
        self.progress.phase = Phase::Compacting { changes, version };
        Ok(())
    }

    pub(super) async fn compact_and_publish(
        &mut self,
        changes: Vec<Layer>,
        mut version: LayerStack,
    ) -> Result<(), Stop> {
        let phase = |version| Phase::Compacting { changes: changes.clone(), version };
        self.merge_layers(&mut version, MergeKind::Version, phase).await?;
        let (route, partition, run) = (self.place.route, self.place.partition, self.progress.request.run.clone());
        let is_first = self.state.version.is_none();
        let is_new = !changes.is_empty() || is_first;
        let number = self.state.version.unwrap_or(0) + u64::from(is_new);
        let mut writes = self.settle_fields(number, is_new).await?;
        if is_new {
            let counts = self.progress.counts;
            let version = Version {
                number,
                created_at: self.runtime.now(),
                choice: self.progress.choice.clone(),
                rows: self.state.rows + counts.inserted - counts.deleted,
                counts,
                layers: version.layers,
            };
            (self.state.version, self.state.rows) = (Some(version.number), version.rows);
            writes.push(Write::put(self.place.version_key(version.number), &version, Expect::Absent));
            let detail = json!({
                            "route": route, "partition": partition, "run": run, "version": version.number, "rows": version.rows,
                                "inserted": counts.inserted, "updated": counts.updated, "deleted": counts.deleted,
            });
            writes.extend(self.slice.outcome_event(OutcomeKind::VersionReady, detail));
        }
        // Changes that were withheld earlier are not drift.
        let drift = if self.state.brake.changes.is_some() { None } else { self.drift_step(&changes) };
        let mut steps = Vec::from_iter(drift.map(Box::new).map(Queueing::Drift));
        let held_before = self.state.held_layers();
        if self.route.is_ingested() {
            self.note_ingested();
        } else if self.progress.choice.actual != Approach::Trickle {
            self.move_position();
            (self.state.wider_read, self.state.drift) = (self.progress.sequence, self.progress.drift);
            (self.state.checked_at, self.state.failure) = (Some(self.progress.started_at), None);
        }
        if self.progress.choice.actual == Approach::Copy {
            (self.state.held, self.state.copy_pages) = (self.progress.held.take(), self.progress.pass.pages);
        }
        let released = self.take_brake();
        writes.extend(self.note_held(&held_before).await?);
        self.progress.settles_inbox = !self.progress.request.only_keys();
        self.state.attempt = None;
        self.progress.failures = 0;
        steps.extend(self.queueing_steps(&changes, is_first, released).await?);
        self.progress.phase =
            if steps.is_empty() { Phase::Cleaning { error: None } } else { Phase::Queueing { changes, steps } };
        if is_new || self.progress.request.manual {
            self.save_unless_cancelled(writes).await
        } else {
            Ok(self.save(writes).await?)
        }
    }

    /// Moves the brake's decision into the partition's state. Returns whether an edit that waited has now passed.
    fn take_brake(&mut self) -> bool {
        let Some(brake) = self.progress.brake.take() else { return false };
        let before = std::mem::replace(&mut self.state.brake, brake);
        if before.inherited != self.state.brake.inherited {
            // This makes the read join rows and links, as for a new target, which finds the deletes that have waited.
            self.state.queued_for = None;
        }
        let waited = before.edit.is_some() || before.in_force_instead_of(self.route).is_some();
        waited && self.state.brake.in_force_instead_of(self.route).is_none()
    }

    /// Returns the writes that announce what is held now, and that plan clean-up for what was held before.
    async fn note_held(&mut self, before: &[Layer]) -> Result<Vec<Write>> {
        if self.state.held_layers() == before {
            return Ok(Vec::new());
        }
        let set_before = self.state.brake.sets.last().copied();
        note_held_set(self.runtime, &mut self.state).await?;
        let sweep = (!before.is_empty()).then(|| CleanUpTask::segments(self.place).due(self.runtime.after_grace()));
        let mut writes = Vec::from_iter(sweep);
        let set = self.state.held_set();
        if set.count > 0 && (set_before != Some(set) || self.progress.choice.actual == Approach::Copy) {
            let reason = Vec::from_iter(self.state.held_reasons().map(String::as_str)).join(". Also, ");
            let (PartitionRef { route, partition }, run) = (self.place, &self.progress.request.run);
            let detail = json!({"route": route, "partition": partition, "run": run, "held_deletes": set.count, "reason": reason});
            writes.extend(self.slice.outcome_event(OutcomeKind::DeletesHeld, detail));
        }
        Ok(writes)
    }

    fn note_ingested(&mut self) {
        let (state, progress) = (&mut self.state, &self.progress);
        state.ingested_taken = state.ingested_taken.max(progress.ingested_until);
        // If the route is ever changed to read its records, it must start with a copy.
        (state.source, state.bookmark, state.held) = (None, None, None);
        if progress.request.drains.is_some() || !self.route.is_drained() {
            (state.checked_at, state.failure) = (Some(progress.started_at), progress.drain_error.clone());
        }
    }

    fn move_position(&mut self) {
        let source = Some(source_digest(self.config, self.route));
        let before = self.state.bookmark.take().filter(|_| self.state.source == source);
        let continued = self.progress.choice.actual == Approach::Incremental;
        let pass = &self.progress.pass;
        self.state.bookmark = match &pass.token {
            Some(token) => Some(Bookmark { position: Position::Token(token.clone()), newest: None }),
            None => pass.markers.bookmark(before.as_ref(), continued, self.route.source.overlap, &self.rows.zone),
        };
        self.state.source = source;
        if self.route.source.changed.is_some() && self.state.bookmark.is_none() && pass.rows > 0 {
            self.warn("no row has a change marker, so every run reads everything; check `source.changed`".into());
        }
    }

    /// Like [`Self::save`], but the commit also rewrites the job, so that it cannot cross a cancellation.
    async fn save_unless_cancelled(&mut self, writes: Vec<Write>) -> Result<(), Stop> {
        loop {
            let update = JobUpdate::read(&self.runtime.db, self.slice.id).await?;
            if update.job.is_cancelled() || self.is_about_to_be_cancelled(&update.job).await? {
                return Err(Stop::Cancelled);
            }
            match self.save([update.writes(), writes.clone()].concat()).await {
                Err(Error::Store(StoreError::Unexpected { write: 0 })) => {}
                other => return Ok(other?),
            }
        }
    }

    /// Whether the only run that wants this read is cancelled, but has not withdrawn its request yet.
    async fn is_about_to_be_cancelled(&self, job: &Job) -> Result<bool> {
        let has_one_requester = job.current.as_ref().is_some_and(|queued| queued.requesters == 1);
        let Some(run) = self.progress.request.run.as_ref().filter(|_| has_one_requester) else { return Ok(false) };
        let of_run = self.runtime.job(&JobId::Run(run.clone())).await?;
        if !of_run.waiting().chain(&of_run.current).any(|queued| queued.request == Request::Cancel) {
            return Ok(false);
        }
        // If that run had withdrawn already, the remaining requester would be another run.
        let subtask = self.runtime.db.record::<Subtask>(&Run::subtask_key_of(run, self.slice.id)).await?;
        Ok(subtask.is_some_and(|subtask| subtask.asked))
    }
}
