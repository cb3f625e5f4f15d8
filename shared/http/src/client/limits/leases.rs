//! Leases a pool's share from the stored usage record, renews it, and releases it.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use erpsync_core::config::Limits;
use erpsync_core::platform::Clock;
use erpsync_core::store::{Db, Expect, ItemKey, StoreError, Write};
use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::pool::{Pool, State};
use super::usage::{Share, SharedUsage};
use crate::lock;

pub(super) const LEASE: Duration = Duration::from_secs(10);
const RENEW_AFTER: Duration = Duration::from_secs(3);
/// A worker stops using its share this long before the others treat it as expired.
const CLOCK_SKEW: Duration = Duration::from_secs(1);
/// How often a worker with a share reads the record, to learn of new workers and holds.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A share that is unused for this long is released.
const IDLE: Duration = Duration::from_secs(2);
/// Blocks double from this size, so a worker that dies wastes about as much as it has used.
const FIRST_BLOCK: u32 = 4;
/// No block is larger than one part in this many of the limit.
const PARTS: u32 = 10;
/// Further holds are not stored. Other workers then get their own `Retry-After` from the system.
const MOST_HOLDS: usize = 64;
const MOST_CONFLICTS: u64 = 30;

/// The pools of one process that lease shares.
pub(crate) struct Leases {
    pub db: Db,
    pub clock: Arc<dyn Clock>,
    pools: Mutex<Vec<Weak<Pool>>>,
}

/// What a pool may use once the changed record is stored.
struct Allocation {
    share: Option<Share>,
    slots: u32,
    requests: u32,
    block: u32,
    reported_ends: usize,
}

impl Leases {
    pub(crate) fn new(db: Db, clock: Arc<dyn Clock>) -> Self {
        Self { db, clock, pools: Mutex::default() }
    }

    /// `slots` holds for this process, unless `limits` states a concurrency.
    pub(super) fn pool(self: &Arc<Self>, key: ItemKey, limits: Limits, slots: u32, timeout: Duration) -> Arc<Pool> {
        let valid_until = if limits == Limits::default() { Timestamp::MAX } else { Timestamp::MIN };
        let pool = Arc::new(Pool {
            leases: self.clone(),
            key,
            worker: self.db.random(),
            limits,
            timeout,
            state: Mutex::new(State { valid_until, slots, ..State::default() }),
            queue: Default::default(),
            syncing: Default::default(),
            changed: Default::default(),
            others_wait: Default::default(),
        });
        lock(&self.pools).extend(pool.is_shared().then(|| Arc::downgrade(&pool)));
        pool
    }

    /// Releases every share that no request is using. If that fails, the share expires.
    pub(crate) async fn release_idle(&self) {
        let mut tasks = JoinSet::new();
        lock(&self.pools).retain(|pool| {
            let Some(pool) = pool.upgrade() else { return false };
            if matches!(*lock(&pool.state), State { has_share: true, demand: 0, .. }) {
                tasks.spawn(async move { pool.sync_or_warn(true).await });
            }
            true
        });
        tasks.join_all().await;
    }
}

impl Pool {
    /// Writes this pool's usage to the record and takes a new share; with `leave`, an idle pool takes none. The pool
    /// shrinks before the commit and grows only after it, so it never uses more than the record shows, even if the
    /// commit fails.
    pub(super) async fn sync_share(self: &Arc<Self>, not_before: Timestamp, leave: bool) -> Result<(), StoreError> {
        let Leases { db, clock, .. } = &*self.leases;
        let _alone = self.syncing.lock().await;
        if matches!(*lock(&self.state), State { has_share: false, demand: 0, .. }) {
            return Ok(());
        }
        for conflicts in 1..=MOST_CONFLICTS {
            let stored = db.get::<SharedUsage>(&self.key).await?;
            let expect = Expect::unchanged(stored.as_ref());
            let mut usage = stored.map(|stored| stored.record).unwrap_or_default();
            let allocation = self.plan(&mut usage, clock.now().max(not_before), leave);
            self.changed.notify_one();
            let Some(allocation) = allocation else { return Ok(()) };
            let key = self.key.clone();
            let write = if usage.is_empty() { Write::delete(key, expect) } else { Write::put(key, &usage, expect) };
            match db.commit(&[write]).await {
                Err(StoreError::Unexpected { .. }) => sleep(Duration::from_millis(db.random() % (conflicts * 8))).await,
                committed => return committed.map(|_| self.apply(allocation)),
            }
        }
        Err(StoreError::Busy("too many workers claim them at once".into()))
    }

    /// Changes the record in memory. Returns `None` if the change is not worth a write.
    fn plan(&self, usage: &mut SharedUsage, now: Timestamp, leave: bool) -> Option<Allocation> {
        let (Self { worker, limits, .. }, state) = (self, &mut *lock(&self.state));
        let before = usage.shares.iter().find(|share| share.worker == *worker).copied();
        if before.is_none() {
            // Whoever removed the share has counted its requests.
            state.ends.clear();
            (state.term, state.valid_until, state.unused) = (state.term + 1, Timestamp::MIN, 0);
        }
        state.ends.iter().for_each(|&end| usage.spend(*limits, end, 1));
        usage.expire(*limits, *worker, now);
        let has_holds = exchange_holds(state, usage, now);
        let allowance = usage.allowance(*limits, *worker, state.under_way, now);
        state.shortage = allowance.err();
        let reported_ends = state.ends.len();

        if (state.demand == 0 && leave) || (before.is_none() && (state.demand == 0 || allowance.is_err())) {
            usage.shares.retain(|share| share.worker != *worker);
            (state.valid_until, state.unused) = (Timestamp::MIN, 0);
            state.has_share = before.is_some() || has_holds;
            let block = state.block / 2;
            let nothing = Allocation { share: None, slots: state.slots, requests: 0, block, reported_ends };
            return state.has_share.then_some(nothing);
        }

        let (until, since) = (now + LEASE, before.and_then(|share| share.since));
        let wanted = limits.concurrency.map_or(0, |most| state.peak.min(most));
        let share = Share { worker: *worker, until, ended_by: until + self.timeout, open: 0, slots: 0, wanted, since };
        let place = usage.enqueue(share, limits.concurrency, now);
        let slots = limits.concurrency.map_or(state.slots, |most| usage.slots_for(place, most));
        let block = self.next_block(state, slots);
        let requests = allowance.unwrap_or(0).min(block);
        let has_peers = usage.shares.len() > 1;
        let share = &mut usage.shares[place];
        share.open = self.rate().map_or(0, |_| state.under_way + requests);
        if limits.concurrency.is_some() {
            share.slots = slots.max(state.under_way);
            share.since = (slots > 0).then(|| share.since.unwrap_or(now));
        }

        let others_need_it = before.is_none_or(|before| {
            (before.slots, before.since) != (share.slots, share.since) || (has_peers && before.wanted != wanted)
        });
        let is_due = state.valid_until + CLOCK_SKEW + RENEW_AFTER <= until;
        let refills = state.unused == 0 && requests > 0 && state.demand > state.under_way;
        if !(others_need_it || is_due || refills || has_holds) {
            state.slots = slots;
            return None;
        }
        (state.slots, state.unused, state.has_share) = (state.slots.min(slots), state.unused.min(requests), true);
        Some(Allocation { share: Some(*share), slots, requests: requests - state.unused, block, reported_ends })
    }

    fn next_block(&self, state: &State, slots: u32) -> u32 {
        let Some(rate) = self.rate().filter(|_| slots > 0) else { return 0 };
        let block = match state.unused {
            0 if state.valid_until > Timestamp::MIN => state.block.saturating_mul(2),
            unused if unused > state.block / 2 => state.block / 2,
            _ => state.block,
        };
        block.max(FIRST_BLOCK).min(rate.div_ceil(PARTS))
    }

    fn apply(self: &Arc<Self>, allocation: Allocation) {
        let mut state = lock(&self.state);
        state.ends.drain(..allocation.reported_ends);
        (state.slots, state.block, state.has_share) = (allocation.slots, allocation.block, allocation.share.is_some());
        let Some(share) = allocation.share else { return };
        state.unused += allocation.requests;
        (state.valid_until, state.stored_slots) = (share.until - CLOCK_SKEW, share.slots);
        self.changed.notify_one();
        if !std::mem::replace(&mut state.is_renewed, true) {
            tokio::spawn(self.clone().renew());
        }
    }

    /// The background task that renews and rebalances the share. If the process is frozen, the share expires.
    async fn renew(self: Arc<Self>) {
        let mut used_at = Instant::now();
        loop {
            let is_woken = timeout(POLL_INTERVAL, self.others_wait.notified()).await.is_ok();
            if lock(&self.state).peak > 0 {
                used_at = Instant::now();
            }
            let is_idle = used_at.elapsed() >= IDLE;
            let is_synced = self.sync_or_warn(is_idle).await;
            let mut state = lock(&self.state);
            state.peak = if is_woken { state.peak } else { state.demand };
            if !state.has_share || (is_idle && !is_synced && state.demand == 0) {
                state.is_renewed = false;
                return;
            }
        }
    }

    async fn sync_or_warn(self: &Arc<Self>, leave: bool) -> bool {
        let synced = self.sync_share(Timestamp::MIN, leave).await;
        synced.inspect_err(|error| tracing::warn!(%error, "a share of the limits could not be updated")).is_ok()
    }
}

/// Merges the holds of the pool and of the record. Returns whether the record has changed.
fn exchange_holds(state: &mut State, usage: &mut SharedUsage, now: Timestamp) -> bool {
    usage.holds.iter().for_each(|(partition, &until)| state.hold(partition, until));
    let holds = state.holds.iter().filter(|(_, until)| **until > now).take(MOST_HOLDS);
    let holds = holds.map(|(partition, &until)| (partition.clone(), until)).collect();
    std::mem::replace(&mut usage.holds, holds) != usage.holds
}
