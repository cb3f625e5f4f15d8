//! Updates a partition's webhook loop when events arrive or stay away.

use std::collections::BTreeSet;

use super::{Runtime, Slice};
use crate::base::{Expect, OutcomeKind, Result, Stored, Write, json};
use crate::records::{InboxItem, LoopState, PartitionRef, WebhookLoop, key_hash};

/// A loop as it was read, from which to write its next state. Events and reads both change it.
pub(crate) struct LoopUpdate<'a> {
    pub webhook_loop: WebhookLoop,
    slice: &'a Slice<'a>,
    place: PartitionRef<'a>,
    before: Option<Stored<WebhookLoop>>,
    outcome_event: Option<Write>,
}

impl<'a> LoopUpdate<'a> {
    pub(crate) async fn read(slice: &'a Slice<'a>, place: PartitionRef<'a>) -> Result<Self> {
        let before = slice.runtime.db.get::<WebhookLoop>(&WebhookLoop::item_key(place)).await?;
        let webhook_loop = before.as_ref().map(|stored| stored.record.clone()).unwrap_or_default();
        Ok(Self { webhook_loop, slice, place, before, outcome_event: None })
    }

    fn settle(&mut self) {
        if self.webhook_loop.settle(self.slice.runtime.now()) {
            self.announce_suspicion();
        }
    }

    fn announce_suspicion(&mut self) {
        let missed = self.webhook_loop.missed;
        let detail = json!({"route": self.place.route, "partition": self.place.partition, "missed": missed});
        tracing::warn!(missed, "events were missed, so the loop of {} is suspect", self.place);
        self.outcome_event = self.slice.outcome_event(OutcomeKind::EventsMissed, detail);
    }

    /// Meets a conflict if somebody else has changed the loop meanwhile.
    pub(crate) async fn commit(mut self, mut writes: Vec<Write>) -> Result<()> {
        self.settle();
        let unchanged = Expect::unchanged(self.before.as_ref());
        writes.push(Write::put(WebhookLoop::item_key(self.place), &self.webhook_loop, unchanged));
        self.slice.commit(writes.into_iter().chain(self.outcome_event).collect()).await
    }
}

/// Notes items that were just put in the inbox. It always writes, so that a read which looked for them too early meets
/// a conflict and looks again.
pub(crate) async fn note_events(
    slice: &Slice<'_>,
    place: PartitionRef<'_>,
    items: &BTreeSet<InboxItem>,
    is_proof: bool,
) -> Result<()> {
    retry_on_conflict!(async {
        let (mut update, now) = (LoopUpdate::read(slice, place).await?, slice.runtime.now());
        // These events may have arrived in time, and only waited to be sorted.
        for item in items {
            match item {
                InboxItem::Record(key) => _ = update.webhook_loop.awaited.remove(&key_hash(key)),
                InboxItem::Rescan(_) => update.webhook_loop.awaited.clear(),
            }
        }
        update.settle();
        if is_proof {
            update.webhook_loop.last_event_at = Some(now);
            if update.webhook_loop.state != LoopState::Live {
                let job = slice.runtime.job(&place.read_job()).await?;
                update.webhook_loop.become_live(now, job.next_sequence());
            }
        }
        update.commit(Vec::new()).await
    })
}

/// Makes a live loop suspect, because its subscription was gone for a while.
pub(crate) async fn note_lapse(slice: &Slice<'_>, place: PartitionRef<'_>) -> Result<()> {
    retry_on_conflict!(async {
        let mut update = LoopUpdate::read(slice, place).await?;
        if update.webhook_loop.state != LoopState::Live {
            return Ok(());
        }
        let (since, last_event_at) = (Some(slice.runtime.now()), update.webhook_loop.last_event_at);
        update.webhook_loop = WebhookLoop { state: LoopState::Suspect, since, last_event_at, ..WebhookLoop::default() };
        update.announce_suspicion();
        update.commit(Vec::new()).await
    })
}

impl Runtime {
    /// The loops' present states. One whose `grace` has expired is suspect, even if no worker has stored that yet.
    pub(crate) async fn loops(&self, places: &[PartitionRef<'_>]) -> Result<Vec<WebhookLoop>> {
        let mut loops: Vec<WebhookLoop> = self.per_partition(places, WebhookLoop::item_key).await?;
        loops.iter_mut().for_each(|webhook_loop| _ = webhook_loop.settle(self.now()));
        Ok(loops)
    }
}
