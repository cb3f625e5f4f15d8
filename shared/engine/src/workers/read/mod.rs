//! The read job: it reads one partition from its source, publishes a version, and queues what has changed.
//!
//! It works in the phases of [`Phase`], and each can resume from a checkpoint.

mod braking;
mod by_key;
mod compare;
mod confirm;
mod deletes;
mod dispatch;
mod drain;
mod drift;
mod failure;
mod finish;
mod ingested;
mod key_conflicts;
mod named;
mod pages;
mod publish;
mod queueing;
mod refresh;
mod reminders;
mod rows;
mod schema;
mod start;
mod write_once;

use std::sync::Arc;

use erpsync_core::connector::Source;
use erpsync_replica::{Folder, Replica};

use self::rows::RowReader;
use self::start::{current_request, load_state};
use crate::base::{
    Approach, Config, Error, Expect, IgnoredAny, Job, Layer, RemoteError, Result, Route, Timestamp, Write,
};
use crate::records::{
    Attempt, Checkpoint, CleanUpTask, InboxKey, Partition, PartitionRef, Phase, WebhookLoop, checkpoint_key, configs,
};
use crate::runtime::{Runtime, Slice, SliceEnd, checkpoint_interval};
use crate::workers::approach::{ReadFacts, choose, source_digest};

const MOST_WARNINGS: usize = 20;
/// To choose an approach, an inbox is counted up to here.
const MOST_KEYS_COUNTED: usize = 10_000;

/// Why a phase stopped early.
enum Stop {
    /// The checkpoint is saved.
    OutOfTime,
    Cancelled,
    Source(RemoteError),
    /// The rows are invalid.
    BadRows(String),
    Engine(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Engine(error.into())
    }
}

struct Reader<'a> {
    slice: &'a Slice<'a>,
    runtime: &'a Runtime,
    place: PartitionRef<'a>,
    config: &'a Config,
    route: &'a Route,
    /// A source that cannot be opened fails only the phases that need it.
    source: Result<Arc<dyn Source>, RemoteError>,
    rows: RowReader,
    replica: Replica,
    folder: Folder,
    /// Whether an earlier slice has worked on this read, and so may have left files in its own folder.
    resumed: bool,
    state: Partition,
    progress: Checkpoint,
    /// `progress` and `state` as they were last stored. A step that fails goes back to these.
    saved: (Checkpoint, Partition),
    saved_at: Timestamp,
}

pub(crate) async fn work(slice: &Slice<'_>, job: Job, route: &str, partition: &str) -> Result<SliceEnd> {
    let (runtime, place) = (slice.runtime, PartitionRef { route, partition });
    let job = slice.take_request(job).await?;
    let Some((sequence, request)) = current_request(&job) else { return Ok(SliceEnd::Done) };
    slice.log_as(Some(route), Some(partition), request.run.as_deref());
    let config = runtime.config(request.config).await?;
    let route = configs::route(&config, route)?;
    let source = runtime.source(&config, place).await;
    let (mut state, stored) = load_state(slice, place, route, sequence).await?;
    let resumed = stored.is_some();
    let address = runtime.source_address(&config, place).await;
    let has_moved = state.has_other_source(address);
    if !resumed {
        // A new secret leads to another system, which has yet to prove that it sends events.
        if has_moved && state.source == Some(source_digest(&config, route)) {
            slice.commit(vec![Write::delete(WebhookLoop::item_key(place), Expect::Anything)]).await?;
        }
        state.follow_source(address);
    }
    let progress = match stored {
        Some(checkpoint) => checkpoint,
        None => {
            let requested = request.approach();
            let (webhook_loop, inbox) = if request.needs_loop() && requested == Approach::Trickle {
                let inbox = runtime.db.range::<IgnoredAny>(&InboxKey::range(place, None, MOST_KEYS_COUNTED)).await?;
                (runtime.loops(&[place]).await?.remove(0), inbox.len() as u64)
            } else {
                Default::default()
            };
            let webhook_loop = &webhook_loop;
            let (rescan, now) = (runtime.requested_rescan(&config, place).await?, runtime.now());
            let known =
                ReadFacts { config: &config, place, state: &state, webhook_loop, inbox, rescan, now, requested };
            let choice = choose(request, &known, source.as_deref().ok());
            let started_at = runtime.now();
            Checkpoint { sequence, request: request.clone(), choice, started_at, ..Checkpoint::default() }
        }
    };
    let state = Partition { hashed_without_links: state.hashed_without_links || state.version.is_none(), ..state };
    let zone = runtime.systems.zone(&config.connections[&route.source.connection]);
    let mut reader = Reader {
        slice,
        runtime,
        place,
        config: &config,
        route,
        source,
        rows: RowReader::new(route, zone, partition, &state)?,
        replica: runtime.replica.clone().with_limits(runtime.sizes.limits),
        folder: slice.new_folder(&place.folder(sequence)),
        resumed,
        saved: (progress.clone(), state.clone()),
        state,
        progress,
        saved_at: runtime.now(),
    };
    // The previous worker may only be stalled, and may still write files after this read has ended.
    if slice.lease.took_over || (resumed && slice.after_interruption) {
        slice.commit(vec![CleanUpTask::segments(place).due(runtime.after_grace())]).await?;
    }
    if has_moved && resumed && reader.progress.phase.can_be_abandoned() {
        let cause = "a secret in the source's `url` has changed during the read; the next run reads everything";
        reader.fail(cause.into()).await?
    } else if resumed {
        reader.resume().await?
    } else {
        reader.begin().await?
    }
    if reader.progress.phase.can_be_abandoned() && slice.job().await?.is_cancelled() {
        reader.handle(Stop::Cancelled).await?;
    }
    reader.run().await
}

impl Reader<'_> {
    async fn run(&mut self) -> Result<SliceEnd> {
        loop {
            let step = match self.progress.phase.clone() {
                Phase::Reading { cursor, at_end, spills } => self.read_pages(cursor, at_end, spills).await,
                Phase::Naming { after, spills } => self.read_named(after, spills).await,
                Phase::Draining(drain) => self.drain(drain).await,
                Phase::Unpacking { after, spills } => self.unpack(after, spills).await,
                Phase::Comparing(compare) => self.compare(compare).await,
                Phase::Confirming(work) => self.confirm(work).await,
                Phase::Braking(work) => self.brake(*work).await,
                Phase::Compacting { changes, version } => self.compact_and_publish(changes, version).await,
                Phase::Queueing { changes, steps } => self.queue(changes, steps).await,
                Phase::Cleaning { error } => return self.finish(error).await,
            };
            if let Err(stop) = step
                && let Some(outcome) = self.handle(stop).await?
            {
                return Ok(outcome);
            }
        }
    }

    pub(crate) fn source(&self) -> Result<Arc<dyn Source>, Stop> {
        self.source.clone().map_err(Stop::Source)
    }

    fn checkpoint_is_due(&self) -> bool {
        let interval = checkpoint_interval(self.progress.started_at, self.saved_at);
        self.slice.out_of_time() || self.runtime.now().duration_since(self.saved_at) >= interval
    }

    /// Saves `phase` as the point to resume from, and stops if the slice is over or the read is cancelled.
    async fn checkpoint(&mut self, phase: Phase) -> Result<(), Stop> {
        self.progress.phase = phase;
        self.progress.failures = 0;
        self.save(Vec::new()).await?;
        if self.progress.phase.can_be_abandoned() && self.slice.job().await?.is_cancelled() {
            return Err(Stop::Cancelled);
        }
        if self.slice.out_of_time() { Err(Stop::OutOfTime) } else { Ok(()) }
    }

    /// Commits the checkpoint and the partition's state, with `writes`.
    async fn save(&mut self, mut writes: Vec<Write>) -> Result<()> {
        if self.progress.phase.can_be_abandoned() {
            self.state.attempt = Some(self.attempt(None));
            self.progress.fields.add(self.rows.seen_fields());
        }
        writes.push(Write::overwrite(checkpoint_key(self.slice.id), &self.progress));
        writes.push(Write::overwrite(self.place.state_key(), &self.state));
        self.slice.commit(writes).await?;
        self.saved = (self.progress.clone(), self.state.clone());
        self.saved_at = self.runtime.now();
        Ok(())
    }

    fn attempt(&self, error: Option<String>) -> Attempt {
        let Checkpoint { started_at, choice, pass, .. } = &self.progress;
        Attempt { started_at: *started_at, choice: choice.clone(), rows_read: pass.rows, error }
    }

    fn warn(&mut self, warning: String) {
        if !self.progress.warnings.contains(&warning) && self.progress.warnings.len() < MOST_WARNINGS {
            self.progress.warnings.push(warning);
        }
    }

    async fn version_layers(&self) -> Result<Vec<Layer>> {
        self.runtime.layers(self.place, self.state.version).await
    }
}
