//! A connection's request limits, within this process.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use erpsync_core::config::{Connection, Limits};
use erpsync_core::connector::Fault;
use erpsync_core::platform::Clock;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::lock;

/// A longer wait is the caller's to schedule.
pub(super) const LONGEST_SLEEP: SignedDuration = SignedDuration::from_secs(5);

pub(crate) struct Limiter {
    connection: Arc<Allowance>,
    per_partition: Limits,
    partitions: Mutex<HashMap<String, Arc<Allowance>>>,
    clock: Arc<dyn Clock>,
}

/// What one partition's requests pass through.
pub(crate) struct Gate {
    partition: Arc<Allowance>,
    connection: Arc<Allowance>,
    clock: Arc<dyn Clock>,
}

/// Leave for one request, which counts as under way until this is dropped.
pub(super) struct Pass<'a> {
    gate: &'a Gate,
    _slots: [SemaphorePermit<'a>; 2],
}

pub(super) struct Wait {
    pub(super) until: Timestamp,
    pub(super) fault: Fault,
    pub(super) reason: &'static str,
}

struct Allowance {
    slots: Semaphore,
    usage: Mutex<Usage>,
}

struct Usage {
    under_way: usize,
    windows: Vec<Window>,
    held_until: Timestamp,
}

/// A request counts from its start until `length` after its end. The system saw it somewhere
/// between the two, so no window of the system's can hold more than `limit`.
struct Window {
    limit: usize,
    length: SignedDuration,
    reason: &'static str,
    ends: VecDeque<Timestamp>,
}

impl Limiter {
    pub(crate) fn new(connection: Limits, per_partition: Limits, clock: Arc<dyn Clock>) -> Self {
        let default = Connection::DEFAULT_CONCURRENCY.max(per_partition.concurrency.unwrap_or(0));
        let concurrency = connection.concurrency.or(Some(default));
        let connection = Arc::new(Allowance::new(Limits { concurrency, ..connection }));
        Self { connection, per_partition, partitions: Mutex::default(), clock }
    }

    pub(crate) fn gate(&self, partition: &str) -> Gate {
        let mut partitions = lock(&self.partitions);
        let own =
            partitions.entry(partition.to_owned()).or_insert_with(|| Arc::new(Allowance::new(self.per_partition)));
        Gate { partition: own.clone(), connection: self.connection.clone(), clock: self.clock.clone() }
    }
}

impl Gate {
    pub(super) async fn enter(&self) -> Result<Pass<'_>, Wait> {
        let own_slot = self.partition.slot().await;
        let mut slept = SignedDuration::ZERO;
        let mut slept_until = Timestamp::MIN;
        loop {
            // Given back while sleeping, so that one partition's wait does not stop the others.
            let shared_slot = self.connection.slot().await;
            let now = self.clock.now().max(slept_until);
            let Err(wait) = self.claim(now) else { return Ok(Pass { gate: self, _slots: [own_slot, shared_slot] }) };
            drop(shared_slot);
            let pause = wait.until.duration_since(now);
            slept += pause;
            if slept > LONGEST_SLEEP {
                return Err(wait);
            }
            tokio::time::sleep(pause.unsigned_abs()).await;
            slept_until = wait.until;
        }
    }

    /// Holds back all of the partition's requests.
    pub(super) fn hold(&self, until: Timestamp) {
        let mut usage = lock(&self.partition.usage);
        usage.held_until = usage.held_until.max(until);
    }

    fn claim(&self, now: Timestamp) -> Result<(), Wait> {
        let mut usages = [lock(&self.partition.usage), lock(&self.connection.usage)];
        if let Some(wait) = usages.iter_mut().filter_map(|usage| usage.wait(now)).max_by_key(|wait| wait.until) {
            return Err(wait);
        }
        usages.iter_mut().for_each(|usage| usage.under_way += 1);
        Ok(())
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        for allowance in [&self.gate.partition, &self.gate.connection] {
            let mut usage = lock(&allowance.usage);
            usage.under_way -= 1;
            usage.windows.iter_mut().for_each(|window| window.ends.push_back(self.gate.clock.now()));
        }
    }
}

impl Allowance {
    fn new(limits: Limits) -> Self {
        let window = |limit: Option<u32>, length, reason| {
            Some(Window { limit: limit? as usize, length, reason, ends: VecDeque::new() })
        };
        let windows = [
            window(limits.per_minute, SignedDuration::from_mins(1), "the `per_minute` limit is used up"),
            window(limits.per_day, SignedDuration::from_hours(24), "the `per_day` limit is used up"),
        ];
        let usage =
            Usage { under_way: 0, windows: windows.into_iter().flatten().collect(), held_until: Timestamp::MIN };
        let slots = limits.concurrency.map_or(Semaphore::MAX_PERMITS, |slots| slots.max(1) as usize);
        Self { slots: Semaphore::new(slots), usage: Mutex::new(usage) }
    }

    async fn slot(&self) -> SemaphorePermit<'_> {
        self.slots.acquire().await.expect("the semaphore is never closed")
    }
}

impl Usage {
    fn wait(&mut self, now: Timestamp) -> Option<Wait> {
        let until = self.held_until;
        let held = (until > now).then_some(Wait {
            until,
            fault: Fault::Throttled { until },
            reason: "the system asked for a wait",
        });
        let full = self.windows.iter_mut().filter_map(|window| window.wait(self.under_way, now));
        full.chain(held).max_by_key(|wait| wait.until)
    }
}

impl Window {
    fn wait(&mut self, under_way: usize, now: Timestamp) -> Option<Wait> {
        while self.ends.front().is_some_and(|&end| end + self.length <= now) {
            self.ends.pop_front();
        }
        let until = *self.ends.front().unwrap_or(&now) + self.length;
        (self.ends.len() + under_way >= self.limit).then_some(Wait {
            until,
            fault: Fault::Rationed { until },
            reason: self.reason,
        })
    }
}
