//! Measures drift: the changes that a wider read found, and that events or incremental reads had missed.

use std::collections::BTreeMap;

use super::queueing::{QueuePhase, next_rows};
use super::{Reader, Stop};
use crate::base::{Approach, Batch, DueBatch, IgnoredAny, JobId, Key, Layer, Position, Request, Result, Row};
use crate::records::{Drift, DriftScan, InboxKey, LoopState, MOST_AWAITED, Marker, Queueing, key_hash};
use crate::runtime::LoopUpdate;
use crate::workers::approach::source_digest;

impl Reader<'_> {
    /// The step that measures drift, if there can be any. Call it before the position moves.
    pub(super) fn drift_step(&mut self, changes: &[Layer]) -> Option<DriftScan> {
        let actual = self.progress.choice.actual;
        if actual == Approach::Trickle || self.state.source != Some(source_digest(self.config, self.route)) {
            return None;
        }
        let position = match self.state.bookmark.as_ref().map(|bookmark| &bookmark.position) {
            _ if actual != Approach::Copy || !self.source.as_ref().is_ok_and(|source| source.reads_changes()) => None,
            Some(Position::Time { at, .. }) => Some(Marker::Time(*at)),
            Some(Position::Counter(counter)) => Some(Marker::Counter(*counter)),
            Some(Position::Token(_)) | None => None,
        };
        let missed_by_events = self.config.has_loop(self.place.route).then_some(0);
        self.progress.drift = Drift { missed_by_events, missed_by_incremental: position.map(|_| 0) };
        let [held_before, held] = [&self.state.held, &self.progress.held].map(|held| Some(held.as_ref()?.rows.clone()));
        let can_drift = (!changes.is_empty() || held.is_some()) && self.progress.drift != Drift::default();
        let (wider_read_before, unannounced) = (self.state.wider_read, BTreeMap::new());
        can_drift.then_some(DriftScan { after: None, position, wider_read_before, held_before, held, unannounced })
    }

    pub(super) async fn measure_drift(&mut self, phase: &QueuePhase<'_>, mut work: DriftScan) -> Result<(), Stop> {
        let webhook_loop = self.runtime.loops(&[self.place]).await?.remove(0);
        let has_inbox = self.runtime.has_inbox(self.place).await?;
        // Markers follow the source's clock.
        let live_since = webhook_loop.since.and_then(|since| since.checked_add(self.progress.pass.markers.skew).ok());
        let found = [work.held.as_slice(), phase.changes].concat();
        let mut scan = self.runtime.replica.scan(&found, work.after.as_ref()).await?;
        while let Some(rows) = next_rows(&mut scan).await? {
            let keys: Vec<Key> = rows.iter().map(Row::key).collect();
            let named = if has_inbox { self.are_in_inbox(&keys).await? } else { vec![false; keys.len()] };
            let held = self.runtime.replica.find(work.held.as_slice(), &keys).await?;
            let held_before = self.runtime.replica.find(work.held_before.as_slice(), &keys).await?;
            for (((row, named), held), held_before) in rows.iter().zip(named).zip(held).zip(held_before) {
                if named || ((row.is_deleted() || held.is_some()) && held_before.is_some()) {
                    continue;
                }
                let (marker, drift) = (self.rows.marker_of(row).filter(|_| held.is_none()), &mut self.progress.drift);
                drift.missed_by_events.iter_mut().for_each(|missed| *missed += 1);
                drift.missed_by_incremental.iter_mut().for_each(|missed| *missed += u64::from(marker < work.position));
                // Changes from before the loop was live need no event. Only a marker can show that a change came later.
                let after_gap = !webhook_loop.has_gap_after(work.wider_read_before)
                    || marker.is_some_and(|marker| {
                        Some(marker) > live_since.map(Marker::Time) && !self.progress.pass.markers.is_ahead(marker)
                    });
                if drift.missed_by_events.is_some() && webhook_loop.state == LoopState::Live && after_gap {
                    work.unannounced.insert(key_hash(&row.key()), row.key());
                    if work.unannounced.len() > MOST_AWAITED {
                        work.unannounced.pop_last();
                    }
                }
            }
            work.after = keys.last().cloned();
            if self.checkpoint_is_due() {
                self.checkpoint_step(Queueing::Drift(work.clone().into()), phase).await?;
            }
        }
        self.state.drift = self.progress.drift;
        if !work.unannounced.is_empty() {
            self.await_events(&work.unannounced.into_values().collect::<Vec<_>>()).await?;
        }
        Ok(())
    }

    async fn are_in_inbox(&self, keys: &[Key]) -> Result<Vec<bool>> {
        if self.runtime.requested_rescan(self.config, self.place).await?.is_some() {
            return Ok(vec![true; keys.len()]);
        }
        let spellings = |key: &str| [key.to_owned(), key.to_ascii_lowercase(), key.to_ascii_uppercase()].map(Key::new);
        let spelt = keys.iter().flat_map(|key| spellings(key.as_str()));
        let items: Vec<_> = spelt.map(|key| InboxKey::item_key(self.place, &key)).collect();
        let stored = self.runtime.db.get_many::<IgnoredAny>(&items).await?;
        Ok(stored.chunks(3).map(|found| found.iter().any(Option::is_some)).collect())
    }

    async fn await_events(&self, keys: &[Key]) -> Result<()> {
        let connection = &self.route.source.connection;
        let grace = self.config.connections[connection].webhook.as_ref().map(|webhook| webhook.grace);
        retry_on_conflict!(async {
            let mut update = LoopUpdate::read(self.slice, self.place).await?;
            if update.webhook_loop.state != LoopState::Live {
                return Ok(());
            }
            let (due_at, awaited) = (self.runtime.now() + grace.unwrap_or_default(), &mut update.webhook_loop.awaited);
            for (key, named) in keys.iter().zip(self.are_in_inbox(keys).await?) {
                if !named && awaited.len() < 2 * MOST_AWAITED {
                    awaited.entry(key_hash(key)).or_insert(due_at);
                }
            }
            let batch =
                Batch::GraceEnds { route: self.place.route.to_owned(), partition: self.place.partition.to_owned() };
            update.commit(vec![DueBatch { due_at, batch }.write(&self.runtime.db, connection)]).await?;
            self.runtime.submit(&JobId::Events(connection.clone()), Request::Wake).await
        })
    }
}
