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
use erpsync_engine::{Engine, LocalQueue, LocalWorkers, Platform, ReadSizes, RunOptions, RunState};
use erpsync_local::DataFolder;

use crate::Result;

type Counts = BTreeMap<&'static str, usize>;

struct Counter {
    store: Arc<dyn Store>,
    queue: LocalQueue,
    counts: Mutex<Counts>,
}

/// Works on the jobs that `calls` asks for, and gives the counts.
pub(crate) async fn counted(folder: &Path, calls: impl AsyncFnOnce(&Engine) -> Result<()>) -> Result<Counts> {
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
    workers.work_during(engine.clone(), calls(&engine)).await??;
    Ok(std::mem::take(&mut *counter.counts.lock().expect("no holder panics")))
}

/// Runs the route `items`, which must update so many rows. Each look at the run counts among the reads.
pub(crate) async fn run(engine: &Engine, updates: u64, between_looks: Duration) -> Result<()> {
    let id = engine.start_run(RunOptions { routes: vec!["items".into()], ..RunOptions::default() }).await?.run;
    loop {
        tokio::time::sleep(between_looks).await;
        let run = engine.run_progress(&id).await?.run;
        match (run.state, run.totals) {
            (RunState::Running, _) => {}
            (RunState::Succeeded, Some(totals)) if totals.updated == updates => return Ok(()),
            ended => return Err(format!("the run ended with {ended:?}").into()),
        }
    }
}

impl Counter {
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
