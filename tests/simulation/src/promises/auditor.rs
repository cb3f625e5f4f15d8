//! A read-only engine for the checks. It reads the storage directly, so no time passes and no fault is injected.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use erpsync_core::Key;
use erpsync_core::config::Config;
use erpsync_core::connector::{Connectors, RemoteError, Source, Target};
use erpsync_core::job::JobId;
use erpsync_core::platform::{Clock, JobQueue, PlatformError, Secrets};
use erpsync_core::store::{ItemKey, Store};
use erpsync_engine::{Engine, EntryFilter, EntryStatus, EntryView, PartitionView, Platform, ReadSizes, RowsQuery};
use jiff::Timestamp;
use object_store::ObjectStore;
use serde_json::Value;

use super::{isolation, manual, progress, retention};
use crate::plan::PartitionRef;
use crate::world::{Change, lock};

/// A version's rows, as text.
pub(crate) type Rows = BTreeMap<Key, String>;

/// The version, the position and the start of the read that last ended.
type Published = (Option<u64>, Option<Value>, Option<Timestamp>);

pub(super) const ALL: usize = 10_000;

pub(crate) struct Auditor {
    pub engine: Engine,
    ledger: Mutex<Ledger>,
}

/// What the checks remember.
#[derive(Default)]
pub(super) struct Ledger {
    pub commits: BTreeSet<u64>,
    /// Each version as it was when it became visible.
    pub versions: BTreeMap<PartitionRef, Vec<Arc<Rows>>>,
    pub published: BTreeMap<PartitionRef, Published>,
    pub leases: BTreeMap<JobId, progress::Holder>,
    pub entry_writes: u64,
    pub deletes_allowed: bool,
    pub removals: retention::Removals,
    pub actions: manual::ManualActions,
    pub attempts: isolation::Attempts,
    /// The state that each key was in when it last arrived.
    pub inbox: BTreeMap<ItemKey, Change>,
    /// Every row that an inbox has held.
    pub ingested: BTreeSet<(PartitionRef, Bytes)>,
    /// The state that each item was in when an order named it.
    pub refreshed: BTreeSet<Change>,
}

impl Auditor {
    pub(crate) fn new(store: Arc<dyn Store>, objects: Arc<dyn ObjectStore>, clock: Arc<dyn Clock>) -> Self {
        let unused = Arc::new(Unused);
        let (queue, secrets, connectors) = (unused.clone(), unused.clone(), unused);
        let sizes = ReadSizes::default();
        let engine = Engine::new(Platform {
            store,
            objects,
            queue,
            secrets,
            clock,
            connectors,
            notices: None,
            systems: erpsync_config::Systems::GENERIC,
            seed: 0,
            sizes,
            expiring: Vec::new(),
        });
        Self { engine, ledger: Mutex::default() }
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    pub(crate) fn entry_writes(&self) -> u64 {
        self.ledger().entry_writes
    }

    /// The number of the ready version, or 0.
    pub(crate) fn version(&self, place: PartitionRef) -> usize {
        self.ledger().versions.get(&place).map_or(0, Vec::len)
    }

    pub(crate) fn latest(&self, place: PartitionRef) -> Arc<Rows> {
        self.ledger().versions.get(&place).and_then(|versions| versions.last().cloned()).unwrap_or_default()
    }

    pub(crate) async fn partition(&self, place: PartitionRef) -> PartitionView {
        let listing = self.engine.partitions(place.route, Some(place.partition), None, 1).await;
        listing.expect("partitions can be listed").items.remove(0)
    }

    /// Those that wait for the target.
    pub(crate) async fn entries(&self, place: PartitionRef) -> Vec<EntryView> {
        let filter = EntryFilter { partition: Some(place.partition.to_owned()), ..EntryFilter::default() };
        let listing = self.engine.entries(place.route, &filter, None, ALL).await.expect("entries can be listed");
        listing.items.into_iter().filter(|entry| entry.status != EntryStatus::Undispatched).collect()
    }

    pub(super) async fn rows(&self, place: PartitionRef, query: RowsQuery) -> Result<Rows, String> {
        let query = RowsQuery { partition: Some(place.partition.to_owned()), ..query };
        let listing = self.engine.rows(place.route, &query).await.map_err(|error| error.to_string())?;
        let mut rows = Rows::new();
        for row in listing.items {
            let key = Key::of_row(&["Code".to_owned()], &parse(row.get())).map_err(|error| error.to_string())?;
            if let Some(twice) = rows.insert(key, row.get().to_owned()) {
                return Err(format!("it has the key of {twice} twice"));
            }
        }
        Ok(rows)
    }
}

pub(super) fn parse(row: &str) -> Value {
    serde_json::from_str(row).expect("rows are JSON")
}

struct Unused;

#[async_trait]
impl JobQueue for Unused {
    async fn send(&self, _: &JobId, _: Duration) -> Result<(), PlatformError> {
        unreachable!("looking sends no message")
    }
}

#[async_trait]
impl Secrets for Unused {
    async fn get(&self, _: &str) -> Result<Option<String>, PlatformError> {
        unreachable!("looking needs no secret")
    }

    async fn set(&self, _: &str, _: &str) -> Result<(), PlatformError> {
        unreachable!("looking sets no secret")
    }
}

#[async_trait]
impl Connectors for Unused {
    async fn source(&self, _: &Config, _: &str, _: &str) -> Result<Arc<dyn Source>, RemoteError> {
        unreachable!("looking opens no source")
    }

    async fn target(&self, _: &Config, _: &str, _: &str, _: &str) -> Result<Arc<dyn Target>, RemoteError> {
        unreachable!("looking opens no target")
    }

    async fn probe(&self, _: &Config, _: &str, _: &str) -> Result<(), RemoteError> {
        unreachable!("looking makes no request")
    }
}
