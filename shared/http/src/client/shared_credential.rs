//! A credential that all workers share through the store, and that one of them renews at a time.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use erpsync_core::platform::Clock;
use erpsync_core::store::{Db, Expect, ItemKey, StoreError, Write};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::{Fault, RemoteError, Result};

const POLL: Duration = Duration::from_millis(100);
/// A login can take 8 seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(12);

pub struct SharedCredential<T> {
    pub(super) db: Db,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) key: ItemKey,
    pub(super) value: PhantomData<T>,
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    value: Option<T>,
    renewing_until: Option<Timestamp>,
}

/// The result of [`SharedCredential::take`].
pub enum Renewal<R, T> {
    NotNeeded(R),
    /// This worker has the lease. It must renew the value, and then call [`SharedCredential::release`].
    Leased(Option<T>),
}

impl<T: Clone + Serialize + DeserializeOwned> SharedCredential<T> {
    pub async fn get(&self) -> Result<Option<T>> {
        Ok(self.read().await?.0.value)
    }

    /// Polls until `settle` returns `Some`, or this worker gets the lease. `settle` is given the stored value, and
    /// whether another worker is renewing it.
    pub async fn take<R>(
        &self,
        lease: Duration,
        settle: impl Fn(Option<&T>, bool) -> Option<R>,
    ) -> Result<Renewal<R, T>> {
        let began = Instant::now();
        loop {
            let ((mut record, expect), now) = (self.read().await?, self.clock.now());
            let busy_until = record.renewing_until.filter(|until| *until > now);
            if let Some(answer) = settle(record.value.as_ref(), busy_until.is_some()) {
                return Ok(Renewal::NotNeeded(answer));
            }
            match busy_until {
                Some(until) if began.elapsed() > LONGEST_WAIT => {
                    return Err(RemoteError::new(Fault::Rationed { until }, "another worker is renewing the login"));
                }
                Some(_) => sleep(POLL).await,
                None => {
                    record.renewing_until = Some(now + lease);
                    if self.write(&record, expect).await? {
                        return Ok(Renewal::Leased(record.value));
                    }
                }
            }
        }
    }

    /// Ends the lease, stores `change(stored value)` and returns that. It does so even if the lease has expired.
    pub async fn release(&self, change: impl Fn(Option<T>) -> Option<T>) -> Result<Option<T>> {
        loop {
            let (record, expect) = self.read().await?;
            let record = Record { value: change(record.value), renewing_until: None };
            if self.write(&record, expect).await? {
                return Ok(record.value);
            }
        }
    }

    async fn read(&self) -> Result<(Record<T>, Expect)> {
        let stored = self.db.get::<Record<T>>(&self.key).await.map_err(unavailable)?;
        let expect = Expect::unchanged(stored.as_ref());
        Ok((stored.map_or(Record { value: None, renewing_until: None }, |stored| stored.record), expect))
    }

    async fn write(&self, record: &Record<T>, expect: Expect) -> Result<bool> {
        match self.db.commit(&[Write::put(self.key.clone(), record, expect)]).await {
            Err(StoreError::Unexpected { .. }) => Ok(false),
            other => other.map(|_| true).map_err(unavailable),
        }
    }
}

fn unavailable(error: StoreError) -> RemoteError {
    RemoteError::new(Fault::Unreachable, format!("the connection's login cannot be read or stored: {error}"))
}
