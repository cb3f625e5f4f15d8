//! Whether a partition's events can be trusted to announce every change.

use std::collections::BTreeMap;

use erpsync_core::job::JobUpdate;
use erpsync_core::platform::OutcomeKind;
use erpsync_core::store::{Expect, ItemKey, Range, Stored, Write};
use erpsync_core::{Digest, Key};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Engine;
use crate::error::Result;
use crate::jobs::Slice;
use crate::partition::Place;
use crate::wide::Wide;

/// Of the changes that came without an event, this many are watched for a late one.
pub(crate) const MOST_AWAITED: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LoopState {
    #[default]
    Unproven,
    Live,
    Suspect,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Loop {
    pub state: LoopState,
    pub since: Option<Timestamp>,
    pub last_event_at: Option<Timestamp>,
    /// The first ticket whose wider read closes the gap before the loop became live. Zero if that is waived.
    pub gap: u64,
    /// Changes that a wider read has found, by the hashes of their keys: when their events are overdue.
    pub awaited: BTreeMap<Digest, Timestamp>,
    /// How many of those were overdue when the loop became suspect. None were if its subscription lapsed.
    pub missed: u64,
}

/// An event may spell a key in another letter case than its row does.
pub(crate) fn key_hash(key: &Key) -> Digest {
    Digest::of(key.as_str().to_lowercase().as_bytes())
}

impl Loop {
    pub(crate) fn item_key(place: Place<'_>) -> ItemKey {
        ItemKey::new(Self::of_route(place.route, 0).collection, place.partition)
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range { collection: format!("loops#{route}"), limit, ..Range::default() }
    }

    pub(crate) fn has_gap_after(&self, wider_read: u64) -> bool {
        wider_read < self.gap
    }

    pub(crate) fn become_live(&mut self, now: Timestamp, gap: u64) {
        *self = Self {
            state: LoopState::Live,
            since: Some(now),
            last_event_at: self.last_event_at,
            gap,
            ..Self::default()
        };
    }

    /// Gives whether this made the loop suspect.
    fn settle(&mut self, now: Timestamp) -> bool {
        let overdue = || self.awaited.values().filter(|due| **due <= now);
        let Some(&since) = overdue().min() else { return false };
        (self.state, self.since, self.missed) = (LoopState::Suspect, Some(since), overdue().count() as u64);
        self.awaited.clear();
        true
    }
}

/// A loop as it was read, from which to write its next state. Events and reads both change it.
pub(crate) struct LoopUpdate<'a> {
    pub proof: Loop,
    slice: &'a Slice<'a>,
    place: Place<'a>,
    before: Option<Stored<Loop>>,
    notice: Option<Write>,
}

impl<'a> LoopUpdate<'a> {
    pub(crate) async fn read(slice: &'a Slice<'a>, place: Place<'a>) -> Result<Self> {
        let before = slice.engine.db.get::<Loop>(&Loop::item_key(place)).await?;
        let proof = before.as_ref().map(|stored| stored.record.clone()).unwrap_or_default();
        Ok(Self { proof, slice, place, before, notice: None })
    }

    fn settle(&mut self) {
        if self.proof.settle(self.slice.engine.now()) {
            self.tell_of_suspicion();
        }
    }

    fn tell_of_suspicion(&mut self) {
        let detail = json!({"route": self.place.route, "partition": self.place.partition, "missed": self.proof.missed});
        tracing::warn!(missed = self.proof.missed, "events were missed, so the loop of {} is suspect", self.place);
        self.notice = self.slice.notice(OutcomeKind::EventsMissed, detail);
    }

    /// Gives false if somebody else has changed the loop meanwhile.
    pub(crate) async fn commit(mut self, mut writes: Vec<Write>) -> Result<bool> {
        self.settle();
        writes.push(Write::put(Loop::item_key(self.place), &self.proof, Expect::unchanged(self.before.as_ref())));
        match self.slice.commit(writes.into_iter().chain(self.notice).collect()).await {
            Err(error) if error.is_conflict() => Ok(false),
            other => other.map(|()| true),
        }
    }
}

/// Notes keys that have just been put in the inbox. It always writes, so a read that has looked for them
/// too early finds the loop changed, and looks again.
pub(crate) async fn hear(slice: &Slice<'_>, place: Place<'_>, keys: &[Key], is_proof: bool) -> Result<()> {
    loop {
        let (mut update, now) = (LoopUpdate::read(slice, place).await?, slice.engine.now());
        // These may have come in time, and waited to be sorted.
        keys.iter().for_each(|key| _ = update.proof.awaited.remove(&key_hash(key)));
        if keys.iter().any(Wide::is_key) {
            update.proof.awaited.clear();
        }
        update.settle();
        if is_proof {
            update.proof.last_event_at = Some(now);
            if update.proof.state != LoopState::Live {
                let job = JobUpdate::read(&slice.engine.db, &place.read_job()).await?.job;
                update.proof.become_live(now, job.next_ticket());
            }
        }
        if update.commit(Vec::new()).await? {
            return Ok(());
        }
    }
}

/// The subscription has been gone for a while, so a live loop is no longer to be trusted.
pub(crate) async fn lapse(slice: &Slice<'_>, place: Place<'_>) -> Result<()> {
    loop {
        let mut update = LoopUpdate::read(slice, place).await?;
        if update.proof.state != LoopState::Live {
            return Ok(());
        }
        let (since, last_event_at) = (Some(slice.engine.now()), update.proof.last_event_at);
        update.proof = Loop { state: LoopState::Suspect, since, last_event_at, ..Loop::default() };
        update.tell_of_suspicion();
        if update.commit(Vec::new()).await? {
            return Ok(());
        }
    }
}

impl Engine {
    /// As they stand now, whether or not a worker has yet stored that `grace` has expired.
    pub(crate) async fn loops(&self, places: &[Place<'_>]) -> Result<Vec<Loop>> {
        let mut loops: Vec<Loop> = self.of_places(places, Loop::item_key).await?;
        loops.iter_mut().for_each(|proof| _ = proof.settle(self.now()));
        Ok(loops)
    }
}
