//! What a wider read found that events, or incremental reads, had missed.

use std::collections::BTreeMap;

use erpsync_core::config::Approach;
use erpsync_core::events::{Batch, DueBatch};
use erpsync_core::job::{JobId, Request};
use erpsync_core::source_time::Position;
use erpsync_core::{Digest, Key};
use erpsync_replica::{Layer, Row};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::checkpoint::Queueing;
use super::position::Mark;
use super::queueing::{Rest, next_rows};
use super::{Reader, Stop, source_digest};
use crate::error::Result;
use crate::inbox::InboxKey;
use crate::loops::{LoopState, LoopUpdate, MOST_AWAITED, key_hash};
use crate::partition::Drift;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Drifting {
    after: Option<Key>,
    /// For a copy: the earliest stamp that an incremental read would have found.
    position: Option<Mark>,
    wider_read_before: u64,
    /// Deletes that an earlier read found and held. Their events have left the inbox since.
    pub held_before: Option<Layer>,
    /// Deletes that this read holds. They are in no version, but were owed an event all the same.
    held: Option<Layer>,
    /// Changes whose events are owed. Those with the lowest hashes are a fair sample of all.
    unannounced: BTreeMap<Digest, Key>,
}

impl Reader<'_> {
    /// Call it before the position moves.
    pub(super) fn drift_step(&mut self, changes: &[Layer]) -> Option<Drifting> {
        let actual = self.progress.choice.actual;
        if actual == Approach::Trickle || self.state.source != Some(source_digest(self.config, self.route)) {
            return None;
        }
        let position = match self.state.bookmark.as_ref().map(|bookmark| &bookmark.position) {
            _ if actual != Approach::Copy || !self.source.as_ref().is_ok_and(|source| source.reads_changes()) => None,
            Some(Position::Time { at, .. }) => Some(Mark::Time(*at)),
            Some(Position::Counter(counter)) => Some(Mark::Counter(*counter)),
            Some(Position::Token(_)) | None => None,
        };
        let missed_by_events = self.config.has_loop(self.place.route).then_some(0);
        self.progress.drift = Drift { missed_by_events, missed_by_incremental: position.map(|_| 0) };
        let [held_before, held] = [&self.state.held, &self.progress.held].map(|held| Some(held.as_ref()?.rows.clone()));
        let (wider_read_before, unannounced) = (self.state.wider_read, BTreeMap::new());
        ((!changes.is_empty() || held.is_some()) && self.progress.drift != Drift::default()).then_some(Drifting {
            after: None,
            position,
            wider_read_before,
            held_before,
            held,
            unannounced,
        })
    }

    pub(super) async fn measure_drift(&mut self, rest: &Rest<'_>, mut work: Drifting) -> Result<(), Stop> {
        let proof = self.engine.loops(&[self.place]).await?.remove(0);
        let has_inbox = self.engine.has_inbox(self.place).await?;
        // Stamps follow the source's clock.
        let live_since = proof.since.and_then(|since| since.checked_add(self.progress.pass.stamps.skew).ok());
        let found = [work.held.as_slice(), rest.changes].concat();
        let mut scan = self.engine.replica.scan(&found, work.after.as_ref()).await?;
        while let Some(rows) = next_rows(&mut scan).await? {
            let keys: Vec<Key> = rows.iter().map(Row::key).collect();
            let named = if has_inbox { self.are_in_inbox(&keys).await? } else { vec![false; keys.len()] };
            let held = self.engine.replica.find(work.held.as_slice(), &keys).await?;
            let held_before = self.engine.replica.find(work.held_before.as_slice(), &keys).await?;
            for (((row, named), held), held_before) in rows.iter().zip(named).zip(held).zip(held_before) {
                if named || ((row.is_deleted() || held.is_some()) && held_before.is_some()) {
                    continue;
                }
                let (mark, drift) = (self.rows.mark(row).filter(|_| held.is_none()), &mut self.progress.drift);
                drift.missed_by_events.iter_mut().for_each(|missed| *missed += 1);
                drift.missed_by_incremental.iter_mut().for_each(|missed| *missed += u64::from(mark < work.position));
                // What changed in the gap is owed no event. Only a stamp can show that it changed later.
                let after_gap = !proof.has_gap_after(work.wider_read_before)
                    || mark.is_some_and(|mark| {
                        Some(mark) > live_since.map(Mark::Time) && !self.progress.pass.stamps.is_ahead(mark)
                    });
                if drift.missed_by_events.is_some() && proof.state == LoopState::Live && after_gap {
                    work.unannounced.insert(key_hash(&row.key()), row.key());
                    if work.unannounced.len() > MOST_AWAITED {
                        work.unannounced.pop_last();
                    }
                }
            }
            work.after = keys.last().cloned();
            if self.checkpoint_is_due() {
                self.checkpoint_step(Queueing::Drift(work.clone().into()), rest).await?;
            }
        }
        self.state.drift = self.progress.drift;
        if !work.unannounced.is_empty() {
            self.await_events(&work.unannounced.into_values().collect::<Vec<_>>()).await?;
        }
        Ok(())
    }

    async fn are_in_inbox(&self, keys: &[Key]) -> Result<Vec<bool>> {
        if self.engine.wide_hint(self.config, self.place).await?.is_some() {
            return Ok(vec![true; keys.len()]);
        }
        let spellings = |key: &str| [key.to_owned(), key.to_ascii_lowercase(), key.to_ascii_uppercase()].map(Key::new);
        let spelt = keys.iter().flat_map(|key| spellings(key.as_str()));
        let items: Vec<_> = spelt.map(|key| InboxKey::item_key(self.place, &key)).collect();
        let stored = self.engine.db.get_many::<IgnoredAny>(&items).await?;
        Ok(stored.chunks(3).map(|found| found.iter().any(Option::is_some)).collect())
    }

    async fn await_events(&self, keys: &[Key]) -> Result<()> {
        let connection = &self.route.source.connection;
        let grace = self.config.connections[connection].webhook.as_ref().map(|webhook| webhook.grace);
        loop {
            let mut update = LoopUpdate::read(self.slice, self.place).await?;
            if update.proof.state != LoopState::Live {
                return Ok(());
            }
            let (due_at, awaited) = (self.engine.now() + grace.unwrap_or_default(), &mut update.proof.awaited);
            for (key, named) in keys.iter().zip(self.are_in_inbox(keys).await?) {
                if !named && awaited.len() < 2 * MOST_AWAITED {
                    awaited.entry(key_hash(key)).or_insert(due_at);
                }
            }
            let batch =
                Batch::GraceEnds { route: self.place.route.to_owned(), partition: self.place.partition.to_owned() };
            if update.commit(vec![DueBatch { due_at, batch }.write(&self.engine.db, connection)]).await? {
                return self.engine.ask(&JobId::Events(connection.clone()), Request::Wake).await;
            }
        }
    }
}
