//! Counts what a process uses, in the units that AWS bills. Retries inside an SDK are not seen.

mod objects;
mod store;

use std::num::NonZeroU64;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::job::JobId;
use erpsync_core::platform::{JobQueue, OutcomeEvent, OutcomePublisher, PlatformError};
use object_store::ObjectStore;
use serde::Serialize;
use tokio::time::Instant;

use crate::error::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    pub invocations: u64,
    pub millis: u64,
    pub read_units: u64,
    pub write_units: u64,
    pub object_puts: u64,
    pub object_lists: u64,
    pub object_gets: u64,
    pub messages_sent: u64,
    pub messages_received: u64,
    pub messages_deleted: u64,
    pub outcomes: u64,
    /// The calls and items behind the units.
    pub reads: u64,
    pub items_read: u64,
    pub commits: u64,
    pub items_written: u64,
}

impl Usage {
    /// Logs one line, without the counts that are zero.
    pub fn log(&self, job: Option<&JobId>) {
        let some = NonZeroU64::new;
        tracing::info!(
            job = job.map(tracing::field::display),
            millis = self.millis,
            read_units = some(self.read_units),
            write_units = some(self.write_units),
            object_puts = some(self.object_puts),
            object_lists = some(self.object_lists),
            object_gets = some(self.object_gets),
            messages_sent = some(self.messages_sent),
            messages_received = some(self.messages_received),
            messages_deleted = some(self.messages_deleted),
            outcomes = some(self.outcomes),
            "usage"
        );
    }
}

/// Counts usage. Its clones, and all the services that it has wrapped, add to the same counts.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Mutex<Usage>>);

impl Meter {
    /// Returns the counts, and resets them.
    pub fn take(&self) -> Usage {
        std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn objects(&self, inner: Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore> {
        Arc::new(Metered { inner, meter: self.clone() })
    }

    pub fn queue(&self, inner: Arc<dyn JobQueue>) -> Arc<dyn JobQueue> {
        Arc::new(Metered { inner, meter: self.clone() })
    }

    pub fn notices(&self, inner: Arc<dyn OutcomePublisher>) -> Arc<dyn OutcomePublisher> {
        Arc::new(Metered { inner, meter: self.clone() })
    }

    /// Counts an invocation, and its time in whole milliseconds.
    pub async fn invocation<T>(&self, work: impl Future<Output = T>) -> T {
        let began = Instant::now();
        let result = work.await;
        let millis = began.elapsed().as_micros().div_ceil(1000) as u64;
        self.add(|usage| (usage.invocations, usage.millis) = (usage.invocations + 1, usage.millis + millis));
        result
    }

    /// Lambda receives and deletes a worker's messages, but the account pays for it.
    pub fn message(&self, is_deleted: bool) {
        self.add(|usage| {
            usage.messages_received += 1;
            usage.messages_deleted += u64::from(is_deleted);
        });
    }

    fn add(&self, change: impl FnOnce(&mut Usage)) {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

#[derive(Debug)]
struct Metered<T: ?Sized> {
    inner: Arc<T>,
    meter: Meter,
}

#[async_trait]
impl JobQueue for Metered<dyn JobQueue> {
    async fn send(&self, job: &JobId, delay: Duration) -> Result<(), PlatformError> {
        self.meter.add(|usage| usage.messages_sent += 1);
        self.inner.send(job, delay).await
    }
}

#[async_trait]
impl OutcomePublisher for Metered<dyn OutcomePublisher> {
    async fn publish(&self, notices: &[OutcomeEvent]) -> Result<(), PlatformError> {
        self.meter.add(|usage| usage.outcomes += notices.len() as u64);
        self.inner.publish(notices).await
    }
}
