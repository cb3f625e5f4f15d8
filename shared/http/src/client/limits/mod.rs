//! A connection's request limits, which hold across all workers.
//!
//! The store has one `SharedUsage` record for the connection and one for each partition. Each process has a [`Pool`]
//! for each record, which leases a *share* of it: some concurrency *slots*, and a *block* of requests from the rate
//! limits. Most requests are admitted from the share, without a store call. A *hold* is a pause that the system has
//! asked for with `Retry-After`; holds reach the other workers through the same record.

mod leases;
mod pool;
mod spent;
mod usage;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use erpsync_core::config::{Connection, Limits};
use erpsync_core::store::ItemKey;
use jiff::{SignedDuration, Timestamp};

pub(crate) use self::leases::Leases;
use self::pool::{Permit, Pool};
use crate::{Fault, RemoteError, Result, lock};

/// A longer wait is the caller's to schedule.
pub(super) const LONGEST_SLEEP: SignedDuration = SignedDuration::from_secs(5);

pub(crate) struct Limiter {
    leases: Arc<Leases>,
    collection: String,
    connection: Arc<Pool>,
    per_partition: Limits,
    partitions: Mutex<HashMap<String, Arc<Pool>>>,
}

/// What one partition's requests pass through.
pub(crate) struct Gate {
    name: String,
    partition: Arc<Pool>,
    connection: Arc<Pool>,
}

#[derive(Clone, Copy)]
struct Wait {
    until: Timestamp,
    fault: Fault,
    reason: &'static str,
}

/// How long one request has slept. Beyond [`LONGEST_SLEEP`] it fails, and the engine schedules a retry.
struct WaitBudget {
    slept: SignedDuration,
    /// The end of the last sleep. It counts as the present if the clock lags behind the timer.
    reached: Timestamp,
}

impl Limiter {
    pub(crate) fn new(name: &str, definition: &Connection, leases: &Arc<Leases>) -> Self {
        let Connection { limits, per_partition, timeout, .. } = *definition;
        let collection = format!("limits#{name}");
        let unstated = Connection::DEFAULT_CONCURRENCY.max(per_partition.concurrency.unwrap_or(0));
        let connection = leases.pool(ItemKey::new(&collection, "connection"), limits, unstated, timeout);
        Self { leases: leases.clone(), collection, connection, per_partition, partitions: Mutex::default() }
    }

    pub(crate) fn gate(&self, name: &str) -> Gate {
        let mut partitions = lock(&self.partitions);
        let partition = partitions.entry(name.to_owned()).or_insert_with(|| {
            let key = ItemKey::new(&self.collection, format!("partition#{name}"));
            self.leases.pool(key, self.per_partition, u32::MAX, self.connection.timeout)
        });
        Gate { name: name.to_owned(), partition: partition.clone(), connection: self.connection.clone() }
    }
}

impl Gate {
    /// Admits one request, which counts as under way until the permits are dropped.
    pub(super) async fn enter(&self) -> Result<[Permit<'_>; 2]> {
        let mut budget = WaitBudget { slept: SignedDuration::ZERO, reached: Timestamp::MIN };
        loop {
            while let Some(wait) = self.asked_wait(&budget) {
                budget.sleep(wait, &self.partition).await?;
            }
            let own = self.partition.take(&mut budget).await?;
            let shared = self.connection.take(&mut budget).await?;
            // While this request waited for its permits, its share may have expired or another worker reported a hold.
            if own.is_valid() && self.asked_wait(&budget).is_none() {
                return Ok([own.spend(), shared.spend()]);
            }
        }
    }

    /// Pauses all of the partition's requests.
    pub(super) fn hold(&self, until: Timestamp) {
        self.pool_of_holds().hold(&self.name, until);
    }

    fn asked_wait(&self, budget: &WaitBudget) -> Option<Wait> {
        let pool = self.pool_of_holds();
        let until = *lock(&pool.state).holds.get(&self.name).filter(|&&until| until > budget.now(pool))?;
        Some(Wait { until, fault: Fault::Throttled { until }, reason: "the system asked for a wait" })
    }

    /// Holds are stored in a record that the workers read anyway.
    fn pool_of_holds(&self) -> &Pool {
        if self.partition.is_shared() { &self.partition } else { &self.connection }
    }
}

impl Wait {
    fn rationed(until: Timestamp, reason: &'static str) -> Self {
        Self { until, fault: Fault::Rationed { until }, reason }
    }
}

impl From<Wait> for RemoteError {
    fn from(wait: Wait) -> Self {
        Self::new(wait.fault, format!("{}, until {:.0}", wait.reason, wait.until))
    }
}

impl WaitBudget {
    fn now(&self, pool: &Pool) -> Timestamp {
        pool.leases.clock.now().max(self.reached)
    }

    async fn sleep(&mut self, wait: Wait, pool: &Pool) -> Result<(), Wait> {
        let pause = wait.until.duration_since(self.now(pool)).max(SignedDuration::ZERO);
        self.slept += pause;
        if self.slept > LONGEST_SLEEP {
            return Err(wait);
        }
        tokio::time::sleep(pause.unsigned_abs()).await;
        self.reached = self.reached.max(wait.until);
        Ok(())
    }
}
