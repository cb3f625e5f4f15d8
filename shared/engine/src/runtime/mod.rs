//! The job runtime: the [`Runtime`] that every worker is given, and shared access to the stored records.
//!
//! A job is a record in the store that says what is wanted, and a queue message only tells a worker to look at it.
//! A worker takes the job's lease and works for one [`Slice`] of time. A sweep finds the jobs that were dropped.

mod clean_up;
mod connections;
mod handover;
mod inbox;
mod ingest;
mod launch;
mod lease;
mod outbox;
mod partitions;
mod queue;
mod ranges;
mod runaway;
mod slice;
mod sweep;
mod webhook_loops;

use std::sync::Arc;
use std::time::Duration;

use erpsync_config::Systems;
use erpsync_core::configs::Configs;
use erpsync_core::connector::Connectors;
use erpsync_core::job;
use erpsync_core::platform::{Clock, JobQueue, OutcomePublisher, Secrets};
use erpsync_core::store::{Db, Store};
use erpsync_replica::{Replica, ReplicaLimits};
use object_store::ObjectStore;
use tokio::sync::watch;

pub(crate) use self::clean_up::round_up;
pub(crate) use self::handover::{
    deliver_leftovers, delivery_of_run, further_pass, hand_over, is_left_to_run, plan_handover,
};
pub(crate) use self::inbox::append_to_inbox;
pub(crate) use self::launch::read_request;
pub(crate) use self::partitions::is_torn;
pub(crate) use self::queue::{enqueue_writes, repair_index};
pub(crate) use self::ranges::{Pages, get_adjacent};
pub(crate) use self::slice::{Slice, SliceEnd, Worker, Writer};
pub use self::sweep::OpenJobs;
pub(crate) use self::webhook_loops::{LoopUpdate, note_events, note_lapse};
use crate::base::{
    Config, Error, IgnoredAny, Job, JobId, JobUpdate, Range, Request, Result, Revisions, RowBatch, SignedDuration,
    Timestamp,
};
use crate::records::{Resumed, configs};

/// What an engine runs on.
pub struct Platform {
    pub store: Arc<dyn Store>,
    pub objects: Arc<dyn ObjectStore>,
    pub queue: Arc<dyn JobQueue>,
    pub secrets: Arc<dyn Secrets>,
    pub clock: Arc<dyn Clock>,
    pub connectors: Arc<dyn Connectors>,
    /// The types of connection that a configuration may use, with their capabilities.
    pub systems: Systems,
    /// Where outcome events are published, if anywhere.
    pub notices: Option<Arc<dyn OutcomePublisher>>,
    /// Must differ between engines that share a store.
    pub seed: u64,
    pub sizes: ReadSizes,
    /// Must be the same for all engines that share a store, since any of them may run clean-up.
    pub expiring: Vec<ExpiringCollection>,
}

/// What all parts of the engine share: the platform's services, and the caches on top of them.
pub struct Runtime {
    pub(crate) db: Db,
    pub(crate) replica: Replica,
    pub(crate) objects: Arc<dyn ObjectStore>,
    pub(crate) queue: Arc<dyn JobQueue>,
    pub(crate) secrets: Arc<dyn Secrets>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) connectors: Arc<dyn Connectors>,
    pub(crate) systems: Systems,
    pub(crate) sizes: ReadSizes,
    pub(crate) notices: Option<Arc<dyn OutcomePublisher>>,
    pub(crate) configs: Configs,
    pub(crate) public_url: Option<String>,
    pub(crate) periods: Periods,
    pub(crate) expiring: Vec<ExpiringCollection>,
    pub(crate) winding_down: watch::Sender<bool>,
}

impl Runtime {
    pub(crate) fn new(platform: Platform) -> Self {
        let db = Db::new(platform.store, platform.seed);
        Self {
            configs: Configs::new(db.clone()),
            db,
            replica: Replica::new(platform.objects.clone()),
            objects: platform.objects,
            queue: platform.queue,
            secrets: platform.secrets,
            clock: platform.clock,
            connectors: platform.connectors,
            systems: platform.systems,
            sizes: platform.sizes,
            notices: platform.notices,
            public_url: None,
            periods: Periods::default(),
            expiring: platform.expiring,
            winding_down: watch::Sender::new(false),
        }
    }

    /// For callers that keep collections of their own in the same store.
    pub fn db(&self) -> &Db {
        &self.db
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Stores a request, and sends the job's message.
    pub(crate) async fn submit(&self, id: &JobId, request: Request) -> Result<()> {
        job::submit(&self.db, id, request, self.now()).await?;
        self.send(id, Duration::ZERO).await;
        Ok(())
    }

    /// Sends a job's message. A failure only delays the job, since a sweep will find its alarm.
    pub(crate) async fn send(&self, id: &JobId, delay: Duration) {
        if let Err(error) = self.queue.send(id, delay).await {
            tracing::warn!(job = %id, %error, "a message could not be sent");
        }
    }

    pub(crate) async fn config(&self, revision: u64) -> Result<Arc<Config>> {
        Ok(self.configs.get(revision).await?)
    }

    /// With `as_planned`, it has the partitions that it would take over from the active one, as a draft does.
    pub(crate) async fn config_of(&self, revision: u64, as_planned: bool) -> Result<Arc<Config>> {
        let mut config = self.config(revision).await?;
        if as_planned && let Some((_, active)) = self.configs.active().await? {
            Arc::make_mut(&mut config).carry_partitions_from(&active);
        }
        Ok(config)
    }

    pub(crate) async fn active_config(&self) -> Result<(u64, Arc<Config>)> {
        match self.configs.revisions().await? {
            Revisions { active: Some(revision), .. } => Ok((revision, self.config(revision).await?)),
            Revisions { draft: Some(_), .. } => {
                Err(Error::Invalid("the configuration is still a draft; run `erpsync activate`".into()))
            }
            _ => Err(Error::Invalid("there is no configuration yet; run `erpsync apply --activate`".into())),
        }
    }

    pub(crate) async fn runs_by_itself(&self, config: &Config, route: &str) -> Result<bool> {
        let source = &configs::route(config, route)?.source.connection;
        Ok(config.obstacle(source, self.now()).is_none() && self.is_resumed(route).await?)
    }

    pub(crate) async fn is_resumed(&self, route: &str) -> Result<bool> {
        Ok(self.db.get::<Resumed>(&Resumed::item_key(route)).await?.is_some())
    }

    pub(crate) async fn has_any(&self, range: Range) -> Result<bool> {
        Ok(!self.db.range::<IgnoredAny>(&Range { limit: 1, ..range }).await?.is_empty())
    }

    pub(crate) async fn job(&self, id: &JobId) -> Result<Job> {
        Ok(JobUpdate::read(&self.db, id).await?.job)
    }
}

/// Doubles `first` with each failure after the first, up to `longest`.
pub(crate) fn doubling_delay(first: Duration, failures: u32, longest: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(longest)
}

/// The time from one checkpoint to the next. They come often at first, so that short jobs resume too.
pub(crate) fn checkpoint_interval(started_at: Timestamp, saved_at: Timestamp) -> SignedDuration {
    saved_at.duration_since(started_at).clamp(SignedDuration::from_secs(1), SignedDuration::from_secs(10))
}

/// How much a read holds in memory before it writes a sorted run and a checkpoint.
#[derive(Clone, Copy, Debug)]
pub struct ReadSizes {
    pub spill_rows: usize,
    pub spill_bytes: usize,
    /// The sizes of the segments that it writes, and of the steps in which it compares and merges them.
    pub limits: ReplicaLimits,
}

impl ReadSizes {
    pub(crate) fn is_full(&self, batch: &RowBatch) -> bool {
        batch.len() >= self.spill_rows || batch.bytes() >= self.spill_bytes
    }
}

impl Default for ReadSizes {
    fn default() -> Self {
        Self { spill_rows: 50_000, spill_bytes: 24 << 20, limits: ReplicaLimits::default() }
    }
}

/// How long things are kept. Only the simulation has reason to change these.
#[derive(Clone, Copy, Debug)]
pub struct Periods {
    /// How long a file stays once nothing refers to it. It must outlast every request and every slice.
    pub grace: Duration,
    /// Tasks are due at multiples of these, so that many changes share one.
    pub short_round: Duration,
    pub long_round: Duration,
    pub runs: Duration,
}

impl Default for Periods {
    fn default() -> Self {
        let (hour, day) = (Duration::from_hours(1), Duration::from_hours(24));
        Self { grace: hour, short_round: hour, long_round: day, runs: 30 * day }
    }
}

/// A collection that another crate keeps in the engine's store, and whose old items clean-up removes.
/// Each item's name begins with a [`sortable_time`](erpsync_core::job::sortable_time).
#[derive(Clone, Copy, Debug)]
pub struct ExpiringCollection {
    pub name: &'static str,
    /// How long an item stays after the time in its name.
    pub keep: Duration,
}
