//! The stored record of one connection's or partition's limits, and how workers divide them.

use std::collections::BTreeMap;

use erpsync_core::config::Limits;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Wait;
use super::spent::{Spent, Window};

/// How long a worker keeps its slots while another has to go without any.
const TURN: SignedDuration = SignedDuration::from_secs(2);
/// When to check whether other workers have released unused requests.
const RECHECK_AFTER: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct SharedUsage {
    /// Slots are distributed round-robin, in this order.
    pub shares: Vec<Share>,
    /// By window.
    spent: [Spent; 2],
    /// The waits that the system asked for, by partition.
    pub holds: BTreeMap<String, Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Share {
    pub worker: u64,
    /// No request starts on this share afterwards.
    pub until: Timestamp,
    /// By when all its requests have ended or timed out.
    pub ended_by: Timestamp,
    /// Requests that are not among the spent ones yet: under way, or still to be made.
    pub open: u32,
    pub slots: u32,
    pub wanted: u32,
    /// Since when it has had slots.
    pub since: Option<Timestamp>,
}

fn windows(limits: Limits) -> [Window; 2] {
    let (minute, day) = (SignedDuration::from_mins(1), SignedDuration::from_hours(24));
    [
        Window { limit: limits.per_minute, length: minute, reason: "the `per_minute` limit is used up" },
        Window { limit: limits.per_day, length: day, reason: "the `per_day` limit is used up" },
    ]
}

impl SharedUsage {
    pub(super) fn is_empty(&self) -> bool {
        self.shares.is_empty() && self.holds.is_empty() && self.spent.iter().all(|spent| spent.total() == 0)
    }

    pub(super) fn spend(&mut self, limits: Limits, ended: Timestamp, requests: u32) {
        self.spent.iter_mut().zip(windows(limits)).for_each(|(spent, window)| spent.add(window, ended, requests));
    }

    /// Removes other workers' expired shares. To be safe, all their requests count as made, at the latest possible
    /// time.
    pub(super) fn expire(&mut self, limits: Limits, worker: u64, now: Timestamp) {
        let lapsed: Vec<Share> =
            self.shares.extract_if(.., |share| share.worker != worker && share.until <= now).collect();
        lapsed.iter().for_each(|share| self.spend(limits, share.ended_by, share.open));
        self.spent.iter_mut().for_each(|spent| spent.expire(now));
        self.holds.retain(|_, until| *until > now);
    }

    fn others(&self, worker: u64) -> impl Iterator<Item = &Share> {
        self.shares.iter().filter(move |share| share.worker != worker)
    }

    /// How many requests `worker` may claim beyond those it has under way. At least one.
    pub(super) fn allowance(&self, limits: Limits, worker: u64, under_way: u32, now: Timestamp) -> Result<u32, Wait> {
        let claimed = self.others(worker).fold(0u32, |sum, share| sum.saturating_add(share.open));
        let (mut free, mut waits) = (u32::MAX, Vec::new());
        for (spent, window) in self.spent.iter().zip(windows(limits)) {
            let Some(room) = window.limit.map(|limit| limit.saturating_sub(under_way)) else { continue };
            let unspent = room.saturating_sub(spent.total());
            if unspent == 0 {
                waits.push(Wait::rationed(spent.falls_below(room).unwrap_or(now + window.length), window.reason));
            } else if unspent <= claimed {
                waits.push(Wait::rationed(now + RECHECK_AFTER, window.reason));
            }
            free = free.min(unspent.saturating_sub(claimed));
        }
        waits.into_iter().max_by_key(|wait| wait.until).map_or(Ok(free), Err)
    }

    /// Puts a worker's share in the list, and returns its index. With more workers than slots, one whose turn is over
    /// goes to the back.
    pub(super) fn enqueue(&mut self, mut share: Share, concurrency: Option<u32>, now: Timestamp) -> usize {
        let competitors = self.others(share.worker).filter(|other| other.wanted > 0).count();
        let crowded = concurrency.is_some_and(|slots| competitors >= slots as usize);
        let had_turn = share.since.take_if(|since| crowded && *since + TURN <= now).is_some();
        let place = self.shares.iter().position(|own| own.worker == share.worker).filter(|_| !had_turn);
        self.shares.retain(|own| own.worker != share.worker);
        let place = place.unwrap_or(self.shares.len());
        self.shares.insert(place, share);
        place
    }

    /// The slots for the share at `place`: its fair part, as far as the others have released it.
    pub(super) fn slots_for(&self, place: usize, concurrency: u32) -> u32 {
        let own = &self.shares[place];
        if self.shares.len() == 1 {
            return concurrency;
        }
        let deals = (0..concurrency).flat_map(|round| self.shares.iter().filter(move |share| share.wanted > round));
        let fair = deals.take(concurrency as usize).filter(|share| share.worker == own.worker).count() as u32;
        fair.min(concurrency.saturating_sub(self.others(own.worker).map(|share| share.slots).sum()))
    }
}
