//! Claims a pool's share in the ledger, renews it, and hands it back.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use erpsync_core::config::Limits;
use erpsync_core::platform::Clock;
use erpsync_core::store::{Db, Expect, ItemKey, StoreError, Write};
use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::ledger::{Ledger, Share};
use super::pool::{Pool, State};
use crate::lock;

pub(super) const LEASE: Duration = Duration::from_secs(10);
const RENEW_AFTER: Duration = Duration::from_secs(3);
/// A worker stops using its share this much before the others take it as lapsed.
const CLOCK_SKEW: Duration = Duration::from_secs(1);
/// How often a worker with a share reads the ledger, to hear of newcomers and holds.
const LOOK: Duration = Duration::from_millis(500);
/// A share that goes unused for this long is handed back.
const IDLE: Duration = Duration::from_secs(2);
/// Blocks double from this size, so a worker that dies wastes about as much as it has used.
const FIRST_BLOCK: u32 = 4;
/// No block is larger than one part in this many of the limit.
const PARTS: u32 = 10;
/// A worker that does not hear of a hold learns of it from the system.
const MOST_HOLDS: usize = 64;
const MOST_CONFLICTS: u64 = 30;

/// All that one process has claimed.
pub(crate) struct Claims {
    pub db: Db,
    pub clock: Arc<dyn Clock>,
    pools: Mutex<Vec<Weak<Pool>>>,
}

/// What a pool has once the changed ledger is stored.
struct Gain {
    share: Option<Share>,
    slots: u32,
    requests: u32,
    block: u32,
    reported_ends: usize,
}

impl Claims {
    pub(crate) fn new(db: Db, clock: Arc<dyn Clock>) -> Self {
        Self { db, clock, pools: Mutex::default() }
    }

    /// `slots` holds for this process, unless `limits` states a concurrency.
    pub(super) fn pool(self: &Arc<Self>, key: ItemKey, limits: Limits, slots: u32, timeout: Duration) -> Arc<Pool> {
        let valid_until = if limits == Limits::default() { Timestamp::MAX } else { Timestamp::MIN };
        let pool = Arc::new(Pool {
            claims: self.clone(),
            key,
            worker: self.db.random(),
            limits,
            timeout,
            state: Mutex::new(State { valid_until, slots, ..State::default() }),
            line: Default::default(),
            settling: Default::default(),
            changed: Default::default(),
            news: Default::default(),
        });
        lock(&self.pools).extend(pool.is_shared().then(|| Arc::downgrade(&pool)));
        pool
    }

    /// Hands back every share that no request is using. One that cannot be handed back lapses.
    pub(crate) async fn hand_back(&self) {
        let mut tasks = JoinSet::new();
        lock(&self.pools).retain(|pool| {
            let Some(pool) = pool.upgrade() else { return false };
            if matches!(*lock(&pool.state), State { has_share: true, demand: 0, .. }) {
                tasks.spawn(async move { pool.settle_or_warn(true).await });
            }
            true
        });
        tasks.join_all().await;
    }
}

impl Pool {
    /// Brings the ledger and this pool in line. The pool gives up before the commit and gains after it, so
    /// it never has more than the ledger shows, whatever becomes of the commit.
    pub(super) async fn settle(self: &Arc<Self>, not_before: Timestamp, leave: bool) -> Result<(), StoreError> {
        let Claims { db, clock, .. } = &*self.claims;
        let _alone = self.settling.lock().await;
        if matches!(*lock(&self.state), State { has_share: false, demand: 0, .. }) {
            return Ok(());
        }
        for conflicts in 1..=MOST_CONFLICTS {
            let stored = db.get::<Ledger>(&self.key).await?;
            let expect = Expect::unchanged(stored.as_ref());
            let mut ledger = stored.map(|stored| stored.record).unwrap_or_default();
            let gain = self.plan(&mut ledger, clock.now().max(not_before), leave);
            self.changed.notify_one();
            let Some(gain) = gain else { return Ok(()) };
            let key = self.key.clone();
            let write = if ledger.is_empty() { Write::delete(key, expect) } else { Write::put(key, &ledger, expect) };
            match db.commit(&[write]).await {
                Err(StoreError::Unexpected { .. }) => sleep(Duration::from_millis(db.random() % (conflicts * 8))).await,
                committed => return committed.map(|_| self.take_up(gain)),
            }
        }
        Err(StoreError::Busy("too many workers claim them at once".into()))
    }

    /// Gives `None` if nothing is worth a write.
    fn plan(&self, ledger: &mut Ledger, now: Timestamp, leave: bool) -> Option<Gain> {
        let (Self { worker, limits, .. }, state) = (self, &mut *lock(&self.state));
        let before = ledger.shares.iter().find(|share| share.worker == *worker).copied();
        if before.is_none() {
            // Whoever removed the share has counted its requests.
            state.ends.clear();
            (state.term, state.valid_until, state.unused) = (state.term + 1, Timestamp::MIN, 0);
        }
        state.ends.iter().for_each(|&end| ledger.spend(*limits, end, 1));
        ledger.expire(*limits, *worker, now);
        let has_holds = exchange_holds(state, ledger, now);
        let allowance = ledger.allowance(*limits, *worker, state.under_way, now);
        state.shortage = allowance.err();
        let reported_ends = state.ends.len();

        if (state.demand == 0 && leave) || (before.is_none() && (state.demand == 0 || allowance.is_err())) {
            ledger.shares.retain(|share| share.worker != *worker);
            (state.valid_until, state.unused) = (Timestamp::MIN, 0);
            state.has_share = before.is_some() || has_holds;
            let block = state.block / 2;
            return state.has_share.then_some(Gain {
                share: None,
                slots: state.slots,
                requests: 0,
                block,
                reported_ends,
            });
        }

        let (until, since) = (now + LEASE, before.and_then(|share| share.since));
        let wanted = limits.concurrency.map_or(0, |most| state.peak.min(most));
        let share = Share { worker: *worker, until, ended_by: until + self.timeout, open: 0, slots: 0, wanted, since };
        let place = ledger.line_up(share, limits.concurrency, now);
        let slots = limits.concurrency.map_or(state.slots, |most| ledger.slots_for(place, most));
        let block = self.next_block(state, slots);
        let requests = allowance.unwrap_or(0).min(block);
        let has_company = ledger.shares.len() > 1;
        let share = &mut ledger.shares[place];
        share.open = self.rate().map_or(0, |_| state.under_way + requests);
        if limits.concurrency.is_some() {
            share.slots = slots.max(state.under_way);
            share.since = (slots > 0).then(|| share.since.unwrap_or(now));
        }

        let others_need_it = before.is_none_or(|before| {
            (before.slots, before.since) != (share.slots, share.since) || (has_company && before.wanted != wanted)
        });
        let is_due = state.valid_until + CLOCK_SKEW + RENEW_AFTER <= until;
        let refills = state.unused == 0 && requests > 0 && state.demand > state.under_way;
        if !(others_need_it || is_due || refills || has_holds) {
            state.slots = slots;
            return None;
        }
        (state.slots, state.unused, state.has_share) = (state.slots.min(slots), state.unused.min(requests), true);
        Some(Gain { share: Some(*share), slots, requests: requests - state.unused, block, reported_ends })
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

    fn take_up(self: &Arc<Self>, gain: Gain) {
        let mut state = lock(&self.state);
        state.ends.drain(..gain.reported_ends);
        (state.slots, state.block, state.has_share) = (gain.slots, gain.block, gain.share.is_some());
        let Some(share) = gain.share else { return };
        state.unused += gain.requests;
        (state.valid_until, state.stored_slots) = (share.until - CLOCK_SKEW, share.slots);
        self.changed.notify_one();
        if !std::mem::replace(&mut state.is_renewed, true) {
            tokio::spawn(self.clone().renew());
        }
    }

    /// Only keeps the share alive and fair: if the process is frozen meanwhile, the share lapses.
    async fn renew(self: Arc<Self>) {
        let mut used_at = Instant::now();
        loop {
            let has_news = timeout(LOOK, self.news.notified()).await.is_ok();
            if lock(&self.state).peak > 0 {
                used_at = Instant::now();
            }
            let is_idle = used_at.elapsed() >= IDLE;
            let is_settled = self.settle_or_warn(is_idle).await;
            let mut state = lock(&self.state);
            state.peak = if has_news { state.peak } else { state.demand };
            if !state.has_share || (is_idle && !is_settled && state.demand == 0) {
                state.is_renewed = false;
                return;
            }
        }
    }

    async fn settle_or_warn(self: &Arc<Self>, leave: bool) -> bool {
        let settled = self.settle(Timestamp::MIN, leave).await;
        settled.inspect_err(|error| tracing::warn!(%error, "a share of the limits could not be updated")).is_ok()
    }
}

/// Gives whether the pool had a hold that the ledger lacked, and has room for.
fn exchange_holds(state: &mut State, ledger: &mut Ledger, now: Timestamp) -> bool {
    ledger.holds.iter().for_each(|(partition, &until)| state.hold(partition, until));
    let holds = state.holds.iter().filter(|(_, until)| **until > now).take(MOST_HOLDS);
    let holds = holds.map(|(partition, &until)| (partition.clone(), until)).collect();
    std::mem::replace(&mut ledger.holds, holds) != ledger.holds
}
