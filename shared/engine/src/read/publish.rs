//! Makes a version and its position visible, in one commit.

use erpsync_core::config::Approach;
use erpsync_core::platform::OutcomeKind;
use erpsync_core::source_time::Position;
use erpsync_core::store::{Expect, Write};
use erpsync_replica::Layer;
use serde_json::json;

use super::checkpoint::{Phase, Queueing, Stack};
use super::compare::Tidy;
use super::{Bookmark, Reader, Stop, approach};
use crate::error::Result;
use crate::partition::{Place, Version};
use crate::retention::Chore;

impl Reader<'_> {
    pub(super) async fn start_compacting(&mut self, changes: Vec<Layer>) -> Result<(), Stop> {
        let mut version = Stack::default();
        if !changes.is_empty() {
            version.layers = [self.engine.layers(self.place, self.state.version).await?, changes.clone()].concat();
        }
        self.progress.phase = Phase::Compacting { changes, version };
        Ok(())
    }

    pub(super) async fn compact_and_publish(&mut self, changes: Vec<Layer>, mut version: Stack) -> Result<(), Stop> {
        self.tidy(&mut version, Tidy::Version, |version| Phase::Compacting { changes: changes.clone(), version })
            .await?;
        let (route, partition, run) = (self.place.route, self.place.partition, self.progress.request.run.clone());
        let is_first = self.state.version.is_none();
        let is_new = !changes.is_empty() || is_first;
        let number = self.state.version.unwrap_or(0) + u64::from(is_new);
        let mut writes = self.settle_fields(number, is_new).await?;
        if is_new {
            let counts = self.progress.counts;
            let version = Version {
                number,
                created_at: self.engine.now(),
                choice: self.progress.choice.clone(),
                rows: self.state.rows + counts.inserted - counts.deleted,
                counts,
                layers: version.layers,
            };
            (self.state.version, self.state.rows) = (Some(version.number), version.rows);
            writes.push(Write::put(self.place.version_key(version.number), &version, Expect::Absent));
            writes.extend(self.slice.notice(
                OutcomeKind::VersionReady,
                json!({
                    "route": route, "partition": partition, "run": run, "version": version.number, "rows": version.rows,
                    "inserted": counts.inserted, "updated": counts.updated, "deleted": counts.deleted,
                }),
            ));
        }
        // Changes that were held have not been missed.
        let drift = if self.state.brake.changes.is_some() { None } else { self.drift_step(&changes) };
        let mut steps = Vec::from_iter(drift.map(Box::new).map(Queueing::Drift));
        let held_before = self.state.held_layers();
        if self.route.is_handed_in() {
            self.note_handed_in();
        } else if self.progress.choice.actual != Approach::Trickle {
            self.move_position();
            (self.state.wider_read, self.state.drift) = (self.progress.ticket, self.progress.drift);
            (self.state.checked_at, self.state.failure) = (Some(self.progress.started_at), None);
        }
        if self.progress.choice.actual == Approach::Copy {
            (self.state.held, self.state.copy_pages) = (self.progress.held.take(), self.progress.pass.pages);
        }
        let released = self.take_brake();
        writes.extend(self.note_held(&held_before).await?);
        self.progress.settles_inbox = !self.progress.request.only_keys;
        self.state.attempt = None;
        self.progress.failures = 0;
        steps.extend(self.queueing_steps(&changes, is_first, released).await?);
        self.progress.phase =
            if steps.is_empty() { Phase::Cleaning { error: None } } else { Phase::Queueing { changes, steps } };
        if is_new || self.progress.request.by_person {
            self.save_unless_cancelled(writes).await
        } else {
            Ok(self.save(writes).await?)
        }
    }

    /// Gives whether an edit to the rules had to wait, and no longer does.
    fn take_brake(&mut self) -> bool {
        let Some(brake) = self.progress.brake.take() else { return false };
        let before = std::mem::replace(&mut self.state.brake, brake);
        if before.inherited != self.state.brake.inherited {
            // The deletes that have waited are found as they are for a new target.
            self.state.queued_for = None;
        }
        let waited = before.edit.is_some() || before.in_force_instead_of(self.route).is_some();
        waited && self.state.brake.in_force_instead_of(self.route).is_none()
    }

    /// Tells of what is held now, and has the files of what was held before removed.
    async fn note_held(&mut self, before: &[Layer]) -> Result<Vec<Write>> {
        if self.state.held_layers() == before {
            return Ok(Vec::new());
        }
        let set_before = self.state.brake.sets.last().copied();
        self.engine.note_held_set(&mut self.state).await?;
        let mut writes =
            Vec::from_iter((!before.is_empty()).then(|| Chore::segments(self.place).due(self.engine.after_grace())));
        let set = self.state.held_set();
        if set.count > 0 && (set_before != Some(set) || self.progress.choice.actual == Approach::Copy) {
            let reason = Vec::from_iter(self.state.held_reasons().map(String::as_str)).join(". Also, ");
            let (Place { route, partition }, run) = (self.place, &self.progress.request.run);
            let detail = json!({"route": route, "partition": partition, "run": run, "held_deletes": set.count, "reason": reason});
            writes.extend(self.slice.notice(OutcomeKind::DeletesHeld, detail));
        }
        Ok(writes)
    }

    fn note_handed_in(&mut self) {
        let (state, progress) = (&mut self.state, &self.progress);
        state.handed_taken = state.handed_taken.max(progress.handed_until);
        // Should the route be read one day, that starts with a copy.
        (state.source, state.bookmark, state.held) = (None, None, None);
        if progress.request.drains.is_some() || !self.route.is_drained() {
            (state.checked_at, state.failure) = (Some(progress.started_at), progress.drain_error.clone());
        }
    }

    fn move_position(&mut self) {
        let source = Some(approach::source_digest(self.config, self.route));
        let before = self.state.bookmark.take().filter(|_| self.state.source == source);
        let continued = self.progress.choice.actual == Approach::Incremental;
        let pass = &self.progress.pass;
        self.state.bookmark = match &pass.token {
            Some(token) => Some(Bookmark { position: Position::Token(token.clone()), newest: None }),
            None => pass.stamps.bookmark(before.as_ref(), continued, self.overlap(), &self.rows.zone),
        };
        self.state.source = source;
        if self.route.source.changed.is_some() && self.state.bookmark.is_none() && pass.rows > 0 {
            self.warn("no row has a change stamp, so every run reads everything; check `source.changed`".into());
        }
    }
}
