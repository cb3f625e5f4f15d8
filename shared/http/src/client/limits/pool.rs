//! What one process may use of a connection's or a partition's limits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use erpsync_core::config::Limits;
use erpsync_core::store::ItemKey;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::leases::{LEASE, Leases};
use super::{LONGEST_SLEEP, Wait, WaitBudget};
use crate::{Fault, RemoteError, Result, lock};

/// How often a process without any slot looks for one.
const POLL: Duration = Duration::from_millis(150);
/// Longer than the lease of a worker that has died.
const LONGEST_QUEUE: Duration = LEASE.saturating_mul(2);

pub(super) struct Pool {
    pub leases: Arc<Leases>,
    pub key: ItemKey,
    pub worker: u64,
    pub limits: Limits,
    /// How long a request may take.
    pub timeout: Duration,
    pub state: Mutex<State>,
    /// Requests get their permits in order of arrival.
    pub queue: tokio::sync::Mutex<()>,
    /// Held while the stored record is read and written.
    pub syncing: tokio::sync::Mutex<()>,
    /// Wakes the first request in the queue.
    pub changed: Notify,
    /// Wakes the renewal task, because other workers are waiting for a slot or should learn of a hold.
    pub others_wait: Notify,
}

#[derive(Default)]
pub(super) struct State {
    /// Until when permits may be given out.
    pub valid_until: Timestamp,
    /// Counts the shares that this pool has had.
    pub term: u64,
    pub slots: u32,
    /// The slots that the stored record shows. They exceed `slots` while requests above a reduced share finish.
    pub stored_slots: u32,
    /// The requests that are left of the block.
    pub unused: u32,
    pub block: u32,
    /// Why no further block is available.
    pub shortage: Option<Wait>,
    /// The total time that the front of the queue has slept for the rate limit. Those behind are charged for it too.
    pub slept: SignedDuration,
    pub under_way: u32,
    /// The requests that wait or are under way: now, and at the recent peak.
    pub demand: u32,
    pub peak: u32,
    /// When each request ended that the stored record still counts as open.
    pub ends: Vec<Timestamp>,
    pub holds: BTreeMap<String, Timestamp>,
    /// Whether the stored record may have a share of this pool, and whether a task renews it.
    pub has_share: bool,
    pub is_renewed: bool,
}

/// One request's place in the queue, and then its slot and its part of the block.
pub(crate) struct Permit<'a> {
    pool: &'a Pool,
    /// The term in which it was given out.
    term: Option<u64>,
    is_spent: bool,
}

enum Shortfall {
    /// The process's own requests fill its slots.
    FreeSlot,
    Share,
    Allowance(Wait),
}

impl Pool {
    pub(super) fn is_shared(&self) -> bool {
        self.limits != Limits::default()
    }

    /// The lower of `per_minute` and `per_day`.
    pub(super) fn rate(&self) -> Option<u32> {
        self.limits.per_minute.into_iter().chain(self.limits.per_day).min()
    }

    pub(super) async fn take(self: &Arc<Self>, budget: &mut WaitBudget) -> Result<Permit<'_>> {
        let mut permit = Permit::new(self);
        let (mut served_at, slept_before) = (Instant::now(), lock(&self.state).slept);
        let _first = self.queue.lock().await;
        budget.slept += lock(&self.state).slept - slept_before;
        let mut has_synced = false;
        loop {
            let now = budget.now(self);
            let Err(shortfall) = permit.try_for_slot(now) else { return Ok(permit) };
            let has_just_synced = std::mem::take(&mut has_synced);
            match shortfall {
                Shortfall::FreeSlot => {
                    self.changed.notified().await;
                    served_at = Instant::now();
                }
                Shortfall::Allowance(wait) => {
                    budget.sleep(wait, self).await?;
                    lock(&self.state).slept += wait.until.duration_since(now);
                }
                Shortfall::Share if has_just_synced && served_at.elapsed() > LONGEST_QUEUE => {
                    return Err(Wait::rationed(now + LONGEST_SLEEP, "other workers fill the `concurrency`").into());
                }
                Shortfall::Share if has_just_synced => sleep(POLL).await,
                Shortfall::Share => {
                    self.sync_share(budget.reached, false).await.map_err(|error| {
                        let why = format!("not sent, since the connection's `limits` cannot be checked: {error}");
                        RemoteError::new(Fault::Unreachable, why)
                    })?;
                    has_synced = true;
                }
            }
        }
    }

    pub(super) fn hold(&self, partition: &str, until: Timestamp) {
        lock(&self.state).hold(partition, until);
        self.others_wait.notify_one();
    }
}

impl State {
    pub(super) fn hold(&mut self, partition: &str, until: Timestamp) {
        let held = self.holds.entry(partition.to_owned()).or_insert(until);
        *held = until.max(*held);
    }
}

impl<'a> Permit<'a> {
    fn new(pool: &'a Pool) -> Self {
        let mut state = lock(&pool.state);
        state.demand += 1;
        state.peak = state.peak.max(state.demand);
        Self { pool, term: None, is_spent: false }
    }

    fn try_for_slot(&mut self, now: Timestamp) -> Result<(), Shortfall> {
        let mut state = lock(&self.pool.state);
        let is_valid = now < state.valid_until;
        if self.pool.rate().is_some() && (state.unused == 0 || !is_valid) {
            return Err(state.shortage.filter(|wait| wait.until > now).map_or(Shortfall::Share, Shortfall::Allowance));
        }
        if !is_valid || state.slots == 0 {
            return Err(Shortfall::Share);
        }
        if state.under_way >= state.slots {
            return Err(Shortfall::FreeSlot);
        }
        (state.under_way, state.unused) = (state.under_way + 1, state.unused.saturating_sub(1));
        self.term = Some(state.term);
        Ok(())
    }

    pub(super) fn is_valid(&self) -> bool {
        let state = lock(&self.pool.state);
        self.term == Some(state.term) && self.pool.leases.clock.now() < state.valid_until
    }

    pub(super) fn spend(mut self) -> Self {
        self.is_spent = true;
        self
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let (pool, mut state) = (self.pool, lock(&self.pool.state));
        state.demand -= 1;
        let Some(term) = self.term else { return };
        state.under_way -= 1;
        if pool.rate().is_some() && self.is_spent {
            state.ends.push(pool.leases.clock.now());
        } else if pool.rate().is_some() && term == state.term {
            state.unused += 1;
        }
        pool.changed.notify_one();
        if state.under_way == state.slots && state.slots < state.stored_slots {
            pool.others_wait.notify_one();
        }
    }
}
