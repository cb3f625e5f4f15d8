//! The draining phase: it moves items from a queue into the inbox, and acknowledges each once it is stored.

use std::time::Duration;

use erpsync_core::connector::QueueItem;

use super::{Reader, Stop};
use crate::base::{Digest, Fault, RemoteError, Result, Treatment};
use crate::records::{Drain, IngestRecord, LayerStack, Phase, RowValidator};
use crate::runtime::Writer;

/// How many answers in a row may repeat an earlier one exactly. More may repeat it apart from their receipts, since an
/// outbox can hold several equal items.
const MOST_EXACT_REPEATS: u32 = 10;
const MOST_LIKE_REPEATS: u32 = 100;
/// Gives an acknowledgement time to take effect.
const PAUSE_AFTER_REPEAT: Duration = Duration::from_millis(100);

impl Reader<'_> {
    pub(crate) async fn drain(&mut self, drain: Drain) -> Result<(), Stop> {
        let most = self.progress.request.drains.filter(|_| self.route.is_drained());
        match if let Some(most) = most { self.fetch(drain, most).await } else { Ok(()) } {
            Err(Stop::Source(error)) if matches!(error.fault, Fault::Rationed { .. } | Fault::Throttled { .. }) => {
                self.warn(format!("the rest of the queue is left for the next drain: {}", error.message));
            }
            Err(Stop::Source(RemoteError { message, fault, .. })) => {
                self.announce_refused_access(fault, &message).await?;
                self.progress.drain_error = Some(format!("{}: {message}", self.place));
            }
            other => other?,
        }
        // A baseline does not cover records that were ingested after it was requested.
        let is_baseline = self.progress.request.treatment == Some(Treatment::Baseline) && most.is_none();
        let job = self.slice.job().await?;
        self.progress.ingested_until =
            job.current.and_then(|queued| queued.ingested).filter(|_| is_baseline).unwrap_or(job.ingested);
        self.progress.phase = Phase::Unpacking { after: self.state.ingested_taken, spills: LayerStack::default() };
        Ok(())
    }

    async fn fetch(&mut self, mut drain: Drain, most: u64) -> Result<(), Stop> {
        let queue = self.runtime.connectors.queue(self.config, self.place.route, self.place.partition).await;
        let (queue, mut validator) = (queue.map_err(Stop::Source)?, RowValidator::new(self.route));
        while self.progress.drained < most {
            let room = usize::try_from(most - self.progress.drained).unwrap_or(usize::MAX);
            let mut items = queue.next(room).await.map_err(Stop::Source)?;
            if !queue.acknowledges_whole_answers() {
                items.truncate(room);
            }
            if items.is_empty() {
                return Ok(());
            }
            let exactly = |item: &QueueItem| Digest(Digest::of(&item.content).0 ^ item.identity.0.rotate_left(1));
            let exact = drain.exact.note(items.iter().map(exactly));
            let like = drain.like.note(items.iter().map(|item| item.identity));
            // A drain that ends on repeats must not look like one that merely reached `max_items`.
            let ends_on_repeats = items.len() >= room && like as usize * items.len() >= MOST_EXACT_REPEATS as usize;
            if exact >= MOST_EXACT_REPEATS || like >= MOST_LIKE_REPEATS || ends_on_repeats {
                return Err(Stop::Source(stuck(&items[0], &mut validator, exact.max(like))));
            }
            self.store_items(&items, &mut validator).await?;
            queue.acknowledge(&items).await.map_err(Stop::Source)?;
            self.progress.drained += items.len() as u64;
            self.progress.pass.rows = self.progress.drained;
            if exact > 0 {
                tokio::time::sleep(PAUSE_AFTER_REPEAT).await;
            }
            if self.checkpoint_is_due() {
                self.checkpoint(Phase::Draining(drain.clone())).await?;
            }
        }
        self.warn(format!("the drain stopped at {most} items; any others are left for the next"));
        Ok(())
    }

    async fn store_items(&self, items: &[QueueItem], validator: &mut RowValidator) -> Result<(), Stop> {
        let mut records = Vec::new();
        for item in items {
            match validator.row(&item.content) {
                Ok(row) => {
                    records.push(IngestRecord::Row(self.runtime.keep_content(self.place.route, row.json()).await?))
                }
                Err(error) => self.slice.park_item(self.place, &item.content, &error).await?,
            }
        }
        Ok(Writer::Worker(self.slice).ingest(None, self.place, records).await?)
    }
}

fn stuck(item: &QueueItem, validator: &mut RowValidator, times: u32) -> RemoteError {
    let named = validator.row(&item.content).map(|row| format!(" (`{}`)", row.key())).unwrap_or_default();
    let message = format!(
        "the queue keeps handing out the same item{named}, although it was acknowledged {times} times; \
         check that `ack` removes it"
    );
    RemoteError::new(Fault::Malformed, message)
}
