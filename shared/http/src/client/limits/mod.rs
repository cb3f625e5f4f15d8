//! A connection's request limits, which workers share through the store.
//!
//! The connection and each partition have a [`Pool`] in every process. If it has stated limits, it holds a
//! leased share of a stored ledger, and most requests pass on that share alone.

mod claims;
mod ledger;
mod pool;
mod spent;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use erpsync_core::config::{Connection, Limits};
use erpsync_core::connector::Fault;
use erpsync_core::store::ItemKey;
use jiff::{SignedDuration, Timestamp};

pub(crate) use self::claims::Claims;
use self::pool::{Pool, Ticket};
use crate::lock;

/// A longer wait is the caller's to schedule.
pub(super) const LONGEST_SLEEP: SignedDuration = SignedDuration::from_secs(5);

pub(crate) struct Limiter {
    claims: Arc<Claims>,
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

/// Leave for one request, which counts as under way until this is dropped.
pub(super) struct Pass<'a> {
    _tickets: [Ticket<'a>; 2],
}

/// Why a request must not be sent now.
pub(super) struct Denial {
    pub(super) fault: Fault,
    pub(super) reason: String,
}

#[derive(Clone, Copy)]
struct Wait {
    until: Timestamp,
    fault: Fault,
    reason: &'static str,
}

/// The short waits of one request.
struct Patience {
    slept: SignedDuration,
    /// A wait that was slept is over, even if the clock lags behind the timer.
    reached: Timestamp,
}

impl Limiter {
    pub(crate) fn new(name: &str, definition: &Connection, claims: &Arc<Claims>) -> Self {
        let Connection { limits, per_partition, timeout, .. } = *definition;
        let collection = format!("limits#{name}");
        let unstated = Connection::DEFAULT_CONCURRENCY.max(per_partition.concurrency.unwrap_or(0));
        let connection = claims.pool(ItemKey::new(&collection, "connection"), limits, unstated, timeout);
        Self { claims: claims.clone(), collection, connection, per_partition, partitions: Mutex::default() }
    }

    pub(crate) fn gate(&self, name: &str) -> Gate {
        let mut partitions = lock(&self.partitions);
        let partition = partitions.entry(name.to_owned()).or_insert_with(|| {
            let key = ItemKey::new(&self.collection, format!("partition#{name}"));
            self.claims.pool(key, self.per_partition, u32::MAX, self.connection.timeout)
        });
        Gate { name: name.to_owned(), partition: partition.clone(), connection: self.connection.clone() }
    }
}

impl Gate {
    pub(super) async fn enter(&self) -> Result<Pass<'_>, Denial> {
        let mut patience = Patience { slept: SignedDuration::ZERO, reached: Timestamp::MIN };
        loop {
            while let Some(wait) = self.asked_wait(&patience) {
                patience.sleep(wait, &self.partition).await?;
            }
            let own = self.partition.take(&mut patience).await?;
            let shared = self.connection.take(&mut patience).await?;
            // The wait for a ticket can be long, and can bring news from other workers.
            if own.is_valid() && self.asked_wait(&patience).is_none() {
                return Ok(Pass { _tickets: [own.spend(), shared.spend()] });
            }
        }
    }

    /// Holds back all of the partition's requests.
    pub(super) fn hold(&self, until: Timestamp) {
        self.keeper_of_holds().hold(&self.name, until);
    }

    fn asked_wait(&self, patience: &Patience) -> Option<Wait> {
        let pool = self.keeper_of_holds();
        let until = *lock(&pool.state).holds.get(&self.name).filter(|&&until| until > patience.now(pool))?;
        Some(Wait { until, fault: Fault::Throttled { until }, reason: "the system asked for a wait" })
    }

    /// Holds travel in a ledger that is read anyway.
    fn keeper_of_holds(&self) -> &Pool {
        if self.partition.is_shared() { &self.partition } else { &self.connection }
    }
}

impl Wait {
    fn rationed(until: Timestamp, reason: &'static str) -> Self {
        Self { until, fault: Fault::Rationed { until }, reason }
    }
}

impl From<Wait> for Denial {
    fn from(wait: Wait) -> Self {
        Self { fault: wait.fault, reason: format!("{}, until {:.0}", wait.reason, wait.until) }
    }
}

impl Patience {
    fn now(&self, pool: &Pool) -> Timestamp {
        pool.claims.clock.now().max(self.reached)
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
