//! Jobs, runs, delivery and the operations that operators call.
//!
//! An [`Engine`] holds no state of its own beyond caches. Any number of them, in any processes, may
//! share one store, and each may stop at any moment.

mod address;
mod brake;
mod configs;
mod deliver;
mod error;
mod events;
mod fields;
mod handed;
mod inbox;
mod jobs;
mod loops;
mod neighbours;
mod notices;
mod operations;
mod partition;
mod read;
mod retention;
mod run;
mod strays;
mod switch;
mod tick;
mod upkeep;
mod usage;
mod wide;

use std::sync::Arc;

use erpsync_core::configs::Configs;
use erpsync_core::connector::Connectors;
use erpsync_core::platform::{Clock, JobQueue, OutcomePublisher, Secrets};
use erpsync_core::store::{Db, Store};
use erpsync_replica::Replica;
use jiff::Timestamp;
use object_store::ObjectStore;
use tokio::sync::watch;

pub use deliver::{Effect, EntryStatus, EntryType, Try};
pub use error::Error;
pub use events::IgnoredEvents;
pub use fields::{SchemaChange, SchemaChangeKind};
pub use jobs::{LocalQueue, LocalWorkers, OpenJobs};
pub use loops::LoopState;
pub use operations::*;
pub use partition::Drift;
pub use read::ReadSizes;
pub use retention::{ExpiringCollection, Periods};
pub use run::{RunAction, RunApproach, RunState, RunTotals, RunTrigger};
pub use tick::Ticked;
pub use usage::{Meter, Usage};

/// What an engine runs on.
pub struct Platform {
    pub store: Arc<dyn Store>,
    pub objects: Arc<dyn ObjectStore>,
    pub queue: Arc<dyn JobQueue>,
    pub secrets: Arc<dyn Secrets>,
    pub clock: Arc<dyn Clock>,
    pub connectors: Arc<dyn Connectors>,
    /// Who hears of outcomes, if anybody does.
    pub notices: Option<Arc<dyn OutcomePublisher>>,
    /// Must differ between engines that share a store.
    pub seed: u64,
    pub sizes: ReadSizes,
    /// Must be the same for all engines that share a store, since any of them may run clean-up.
    pub expiring: Vec<ExpiringCollection>,
}

pub struct Engine {
    db: Db,
    replica: Replica,
    objects: Arc<dyn ObjectStore>,
    queue: Arc<dyn JobQueue>,
    secrets: Arc<dyn Secrets>,
    clock: Arc<dyn Clock>,
    connectors: Arc<dyn Connectors>,
    sizes: ReadSizes,
    notices: Option<Arc<dyn OutcomePublisher>>,
    configs: Configs,
    public_url: Option<String>,
    periods: Periods,
    expiring: Vec<ExpiringCollection>,
    winding_down: watch::Sender<bool>,
}

impl Engine {
    pub fn new(platform: Platform) -> Self {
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
            sizes: platform.sizes,
            notices: platform.notices,
            public_url: None,
            periods: Periods::default(),
            expiring: platform.expiring,
            winding_down: watch::Sender::new(false),
        }
    }

    /// Where webhooks come in, unless the configuration says otherwise.
    #[must_use]
    pub fn with_public_url(self, public_url: Option<String>) -> Self {
        Self { public_url, ..self }
    }

    #[must_use]
    pub fn with_periods(self, periods: Periods) -> Self {
        Self { periods, ..self }
    }

    /// For callers that keep collections of their own in the same store.
    pub fn db(&self) -> &Db {
        &self.db
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }
}
