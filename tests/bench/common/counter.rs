//! The engine on a data folder, with a count of what AWS would bill.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use erpsync_connectors::HttpConnectors;
use erpsync_core::job::JobId;
use erpsync_core::platform::{JobQueue, PlatformError, SystemClock};
use erpsync_core::store::{Db, Item, ItemKey, Range, Revision, Store, StoreError, Write};
use erpsync_engine::{Engine, LocalQueue, LocalWorkers, Platform, ReadSizes};
use erpsync_local::DataFolder;

use crate::Result;

pub(crate) type Counts = BTreeMap<&'static str, usize>;

pub(crate) struct Counter {
    store: Arc<dyn Store>,
    queue: LocalQueue,
    counts: Mutex<Counts>,
}

pub(crate) fn open(folder: &Path) -> Result<(Arc<Engine>, LocalWorkers, Arc<Counter>)> {
    let DataFolder { store, objects, secrets } = DataFolder::open(&folder.join(".erpsync"))?;
    let ((queue, workers), clock) = (LocalWorkers::new(), Arc::new(SystemClock));
    let counter = Arc::new(Counter { store, queue, counts: Mutex::default() });
    let connectors = HttpConnectors::new(secrets.clone(), clock.clone(), Db::new(counter.clone(), fastrand::u64(..)));
    let engine = Arc::new(Engine::new(Platform {
        store: counter.clone(),
        objects,
        queue: counter.clone(),
        connectors: Arc::new(connectors),
        secrets,
        clock,
        notices: None,
        seed: fastrand::u64(..),
        sizes: ReadSizes::default(),
    }));
    Ok((engine, workers, counter))
}

impl Counter {
    /// Those since it was last asked.
    pub(crate) fn take(&self) -> Counts {
        std::mem::take(&mut *self.counts.lock().expect("no holder panics"))
    }

    fn add(&self, calls: &'static str, items: &'static str, count: usize) {
        let mut counts = self.counts.lock().expect("no holder panics");
        *counts.entry(calls).or_default() += 1;
        *counts.entry(items).or_default() += count;
    }
}

#[async_trait]
impl Store for Counter {
    async fn get(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        self.add("reads", "items read", 1);
        self.store.get(key).await
    }

    async fn get_many(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        self.add("reads", "items read", keys.len());
        self.store.get_many(keys).await
    }

    async fn range(&self, range: &Range) -> Result<Vec<Item>, StoreError> {
        self.store.range(range).await.inspect(|items| self.add("reads", "items read", items.len().max(1)))
    }

    async fn commit(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        self.add("commits", "items written", writes.len());
        self.store.commit(revision, writes).await
    }
}

#[async_trait]
impl JobQueue for Counter {
    async fn send(&self, job: &JobId, delay: Duration) -> Result<(), PlatformError> {
        *self.counts.lock().expect("no holder panics").entry("messages").or_default() += 1;
        self.queue.send(job, delay).await
    }
}
