//! What one process may use of a connection's or a partition's limits.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use erpsync_core::config::Limits;
use erpsync_core::connector::Fault;
use erpsync_core::store::ItemKey;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::claims::{Claims, LEASE};
use super::{Denial, LONGEST_SLEEP, Patience, Wait};
use crate::lock;

/// How often a process without any slot looks for one.
const POLL: Duration = Duration::from_millis(150);
/// Outlasts a dead worker's lease.
const LONGEST_QUEUE: Duration = LEASE.saturating_mul(2);

pub(super) struct Pool {
    pub claims: Arc<Claims>,
    pub key: ItemKey,
    pub worker: u64,
    pub limits: Limits,
    /// How long a request may take.
    pub timeout: Duration,
    pub state: Mutex<State>,
    /// Requests get their tickets in the order in which they came.
    pub line: tokio::sync::Mutex<()>,
    /// Held while the ledger is read and written.
    pub settling: tokio::sync::Mutex<()>,
    /// Tells the first in line to look again.
    pub changed: Notify,
    /// Tells the task that renews the share that other workers are waiting for news.
    pub news: Notify,
}

#[derive(Default)]
pub(super) struct State {
    /// Until when tickets may be given out.
    pub valid_until: Timestamp,
    /// Counts the shares that this pool has had.
    pub term: u64,
    pub slots: u32,
    /// The slots that the ledger shows. They are more while surplus requests end.
    pub stored_slots: u32,
    /// What is left of the block.
    pub unused: u32,
    pub block: u32,
    /// Why no further block is to be had.
    pub shortage: Option<Wait>,
    /// How long the first in line have slept for allowance, and so those behind them.
    pub slept: SignedDuration,
    pub under_way: u32,
    /// The requests that wait or are under way: now, and the most of late.
    pub demand: u32,
    pub peak: u32,
    /// The ends of requests that the ledger still has as open.
    pub ends: Vec<Timestamp>,
    pub holds: BTreeMap<String, Timestamp>,
    /// Whether the ledger may have a share of this pool, and whether a task renews it.
    pub has_share: bool,
    pub is_renewed: bool,
}

/// One request's place in the line, and then its slot and its part of the block.
pub(super) struct Ticket<'a> {
    pool: &'a Pool,
    /// The term in which it was given out.
    term: Option<u64>,
    is_spent: bool,
}

enum Lack {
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

    pub(super) async fn take(self: &Arc<Self>, patience: &mut Patience) -> Result<Ticket<'_>, Denial> {
        let mut ticket = Ticket::new(self);
        let (mut served_at, slept_before) = (Instant::now(), lock(&self.state).slept);
        let _first = self.line.lock().await;
        patience.slept += lock(&self.state).slept - slept_before;
        let mut has_looked = false;
        loop {
            let now = patience.now(self);
            let Err(lack) = ticket.try_for_slot(now) else { return Ok(ticket) };
            let in_vain = std::mem::take(&mut has_looked);
            match lack {
                Lack::FreeSlot => {
                    self.changed.notified().await;
                    served_at = Instant::now();
                }
                Lack::Allowance(wait) => {
                    patience.sleep(wait, self).await?;
                    lock(&self.state).slept += wait.until.duration_since(now);
                }
                Lack::Share if in_vain && served_at.elapsed() > LONGEST_QUEUE => {
                    return Err(Wait::rationed(now + LONGEST_SLEEP, "other workers fill the `concurrency`").into());
                }
                Lack::Share if in_vain => sleep(POLL).await,
                Lack::Share => {
                    self.settle(patience.reached, false).await.map_err(|error| Denial {
                        fault: Fault::Unreachable,
                        reason: format!("not sent, since the connection's `limits` cannot be checked: {error}"),
                    })?;
                    has_looked = true;
                }
            }
        }
    }

    pub(super) fn hold(&self, partition: &str, until: Timestamp) {
        lock(&self.state).hold(partition, until);
        self.news.notify_one();
    }
}

impl State {
    pub(super) fn hold(&mut self, partition: &str, until: Timestamp) {
        let held = self.holds.entry(partition.to_owned()).or_insert(until);
        *held = until.max(*held);
    }
}

impl<'a> Ticket<'a> {
    fn new(pool: &'a Pool) -> Self {
        let mut state = lock(&pool.state);
        state.demand += 1;
        state.peak = state.peak.max(state.demand);
        Self { pool, term: None, is_spent: false }
    }

    fn try_for_slot(&mut self, now: Timestamp) -> Result<(), Lack> {
        let mut state = lock(&self.pool.state);
        let is_valid = now < state.valid_until;
        if self.pool.rate().is_some() && (state.unused == 0 || !is_valid) {
            return Err(state.shortage.filter(|wait| wait.until > now).map_or(Lack::Share, Lack::Allowance));
        }
        if !is_valid || state.slots == 0 {
            return Err(Lack::Share);
        }
        if state.under_way >= state.slots {
            return Err(Lack::FreeSlot);
        }
        (state.under_way, state.unused) = (state.under_way + 1, state.unused.saturating_sub(1));
        self.term = Some(state.term);
        Ok(())
    }

    pub(super) fn is_valid(&self) -> bool {
        let state = lock(&self.pool.state);
        self.term == Some(state.term) && self.pool.claims.clock.now() < state.valid_until
    }

    pub(super) fn spend(mut self) -> Self {
        self.is_spent = true;
        self
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let (pool, mut state) = (self.pool, lock(&self.pool.state));
        state.demand -= 1;
        let Some(term) = self.term else { return };
        state.under_way -= 1;
        if pool.rate().is_some() && self.is_spent {
            state.ends.push(pool.claims.clock.now());
        } else if pool.rate().is_some() && term == state.term {
            state.unused += 1;
        }
        pool.changed.notify_one();
        if state.under_way == state.slots && state.slots < state.stored_slots {
            pool.news.notify_one();
        }
    }
}
