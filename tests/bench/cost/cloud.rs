//! AWS in memory, with the latencies that the bill assumes.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::job::JobId;
use erpsync_core::platform::{Clock, JobQueue, OutcomeEvent, OutcomePublisher, PlatformError, Secrets};
use erpsync_core::store::{Item, ItemKey, MemoryStore, Range, Revision, Store, StoreError, Write};
use jiff::Timestamp;
use object_store::memory::InMemory;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep};

const READ: Duration = Duration::from_millis(4);
const BATCH_READ: Duration = Duration::from_millis(15);
const WRITE: Duration = Duration::from_millis(6);
const TRANSACTION: Duration = Duration::from_millis(15);
const OBJECT_GET: Duration = Duration::from_millis(25);
const OBJECT_PUT_OR_LIST: Duration = Duration::from_millis(40);
const SEND: Duration = Duration::from_millis(10);
/// From a send to the start of the invocation.
const HOP: Duration = Duration::from_millis(20);

/// DynamoDB adds 100 bytes to each item that it stores.
const ITEM_OVERHEAD: usize = 121;
/// One batch takes 100 keys, and four go at once.
const KEYS_PER_ROUND: usize = 400;

pub(crate) struct Cloud {
    start: (Timestamp, Instant),
    store: MemoryStore,
    sizes: Mutex<HashMap<ItemKey, usize>>,
    messages: UnboundedSender<JobId>,
}

pub(crate) fn bucket() -> ThrottledStore<InMemory> {
    let waits = ThrottleConfig {
        wait_get_per_call: OBJECT_GET,
        wait_put_per_call: OBJECT_PUT_OR_LIST,
        wait_list_per_call: OBJECT_PUT_OR_LIST,
        ..ThrottleConfig::default()
    };
    ThrottledStore::new(InMemory::new(), waits)
}

impl Cloud {
    pub(crate) fn new(start: Timestamp, messages: UnboundedSender<JobId>) -> Self {
        Self { start: (start, Instant::now()), store: MemoryStore::default(), sizes: Mutex::default(), messages }
    }

    pub(crate) fn table_bytes(&self) -> usize {
        self.sizes.lock().expect("no holder panics").values().sum()
    }
}

/// Follows tokio's paused time, which jumps ahead whenever every task waits.
impl Clock for Cloud {
    fn now(&self) -> Timestamp {
        self.start.0 + self.start.1.elapsed()
    }
}

#[async_trait]
impl Store for Cloud {
    async fn get(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        sleep(READ).await;
        self.store.get(key).await
    }

    async fn get_many(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        sleep(if keys.len() > 10 { BATCH_READ } else { READ } * keys.len().div_ceil(KEYS_PER_ROUND) as u32).await;
        self.store.get_many(keys).await
    }

    async fn range(&self, range: &Range) -> Result<Vec<Item>, StoreError> {
        let items = self.store.range(range).await?;
        sleep(if items.len() > 10 { BATCH_READ } else { READ }).await;
        Ok(items)
    }

    async fn commit(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        sleep(if writes.len() > 1 { TRANSACTION } else { WRITE }).await;
        self.store.commit(revision, writes).await?;
        let mut sizes = self.sizes.lock().expect("no holder panics");
        for write in writes {
            sizes.insert(write.key.clone(), write.value.as_ref().map_or(0, |_| write.size() + ITEM_OVERHEAD));
        }
        Ok(())
    }
}

#[async_trait]
impl JobQueue for Cloud {
    async fn send(&self, job: &JobId, delay: Duration) -> Result<(), PlatformError> {
        let (job, messages) = (job.clone(), self.messages.clone());
        tokio::spawn(async move {
            sleep(Duration::from_secs(delay.as_millis().div_ceil(1000) as u64) + HOP).await;
            messages.send(job)
        });
        sleep(SEND).await;
        Ok(())
    }
}

#[async_trait]
impl OutcomePublisher for Cloud {
    async fn publish(&self, _: &[OutcomeEvent]) -> Result<(), PlatformError> {
        sleep(SEND).await;
        Ok(())
    }
}

#[async_trait]
impl Secrets for Cloud {
    async fn get(&self, _: &str) -> Result<Option<String>, PlatformError> {
        Ok(Some("benchmark".into()))
    }

    async fn set(&self, name: &str, _: &str) -> Result<(), PlatformError> {
        Err(PlatformError(format!("the benchmark sets no secret, but `{name}` was set")))
    }
}
