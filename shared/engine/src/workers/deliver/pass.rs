//! One pass over a lane: it takes each type of entry of each route in turn, a page at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use super::admission::{is_permitted, requested_routes};
use super::sender::{PassContext, Sender};
use super::{FIRST_PAUSE, LONGEST_PAUSE, LanePass};
use crate::base::{Config, ItemKey, Lane, Result, Route, SignedDuration, Stored, Timestamp};
use crate::records::{DueEntry, Entry, EntryType, PartitionRef, PassCursor};
use crate::workers::waking::Waker;

/// A page grows while it takes less than the first of `PAGE_TIMES`, and shrinks while it takes more than the second.
const PAGE_SIZES: std::ops::RangeInclusive<usize> = 32..=1024;
const PAGE_TIMES: [SignedDuration; 2] = [SignedDuration::from_secs(2), SignedDuration::from_secs(8)];
/// After this, the rest of a backlog waits for the next pass, so that later priorities get their turn.
const LONGEST_STEP: Duration = Duration::from_secs(600);

/// The lane's routes, from the lowest priority number up.
pub(super) fn routes_in<'a>(config: &'a Config, lane: &Lane) -> Vec<&'a str> {
    let is_in_lane = |route: &Route| route.lane == lane.name && route.target_connection() == Some(&lane.connection);
    let mut routes = Vec::from_iter(config.routes.iter().filter(|(_, route)| is_in_lane(route)));
    routes.sort_by_key(|&(name, route)| (route.priority, name));
    routes.into_iter().map(|(name, _)| name.as_str()).collect()
}

/// The steps of a pass: deletes from the highest priority number down, then other entries from the lowest up.
fn steps<'a>(config: &'a Config, lane: &Lane) -> Vec<(EntryType, &'a str)> {
    let routes = routes_in(config, lane);
    let deletes = routes.iter().rev().map(|&route| (EntryType::Delete, route));
    deletes.chain(routes.iter().map(|&route| (EntryType::Synchronize, route))).collect()
}

impl LanePass<'_> {
    pub(crate) fn now(&self) -> Timestamp {
        self.slice.runtime.now()
    }

    pub(super) async fn run(&mut self) -> Result<bool> {
        let steps = steps(self.config, self.lane);
        let resumed = self.state.cursor.take().and_then(|cursor| {
            Some((steps.iter().position(|step| *step == (cursor.kind, cursor.route.as_str()))?, Some(cursor)))
        });
        let (first, mut resumed) = resumed.unwrap_or_default();
        let mut given_up = None;
        for &(kind, route) in &steps[first..] {
            let fresh = || PassCursor { kind, route: route.to_owned(), after: None, began: self.now() };
            let complete = self.run_step(resumed.take().unwrap_or_else(fresh)).await?;
            self.count_unsent();
            match self.health.end_step() {
                Some(error) if self.health.observed().trouble.is_none() => {
                    self.health.note_due(Some(self.now() + FIRST_PAUSE));
                    given_up = Some(error);
                }
                _ if !complete => return Ok(false),
                _ => {}
            }
        }
        // It is an outage, and not the fault of those records, only if the target accepted nothing else either.
        let took_some = self.state.counting || self.health.observed().accepted > 0;
        if let Some(error) = given_up.filter(|_| !took_some) {
            self.health.note_outage(&error);
        }
        Ok(true)
    }

    /// Goes through the step's entries, and repeats for as long as that wakes others of them, as in a tree.
    async fn run_step(&mut self, mut cursor: PassCursor) -> Result<bool> {
        let (mut size, mut first_read) = (*PAGE_SIZES.start() * 2, true);
        let (route, mut promising) = (cursor.route.clone(), Vec::new());
        loop {
            self.state.cursor = Some(cursor.clone());
            if !std::mem::take(&mut first_read) {
                if self.slice.out_of_time() {
                    return Ok(false);
                }
                let state = self.state_write();
                self.slice.commit(vec![state]).await?;
            }
            let range = DueEntry::range(&route, self.lane, cursor.kind, cursor.after.take(), size);
            let began = self.now();
            let mut page = self.slice.runtime.db.range::<DueEntry>(&range).await?;
            if !page.is_empty() && !self.may_deliver(&route).await? {
                return Ok(self.health.observed().trouble.is_none());
            }
            let due = page.partition_point(|due| self.retry_before.is_some() || due.record.at <= began);
            self.health.note_due(page.get(due).and_then(|later| later.record.real_time()));
            page.truncate(due);
            let had_turns = self.deliver_page(&route, &page).await?;
            match self.try_far_entries(&route, cursor.kind, &range, &mut promising).await? {
                Some(true) => {
                    cursor.after = range.after;
                    continue;
                }
                None if had_turns && self.health.observed().trouble.is_none() => {}
                _ => return Ok(false),
            }
            if page.len() == size {
                cursor.after = page.pop().map(|due| due.key.name);
            } else if !self.ends_sweep_with_more() {
                return Ok(true);
            }
            if self.now() > cursor.began + LONGEST_STEP {
                self.state.left_some = true;
                return Ok(true);
            }
            size = match self.now().duration_since(began) {
                took if took < PAGE_TIMES[0] => (size * 2).min(*PAGE_SIZES.end()),
                took if took > PAGE_TIMES[1] => (size / 2).max(*PAGE_SIZES.start()),
                _ => size,
            };
        }
    }

    fn ends_sweep_with_more(&mut self) -> bool {
        let (woke, deferred, progressed) = self.health.take_flags();
        (self.state.deferred, self.state.progressed) =
            (self.state.deferred || deferred, self.state.progressed || progressed);
        woke || (deferred && progressed)
    }

    /// Checked for each page, so that `enabled` and `active_until` stop a long pass.
    pub(super) async fn may_deliver(&self, route: &str) -> Result<bool> {
        let (runtime, source) = (self.slice.runtime, &self.config.routes[route].source.connection);
        if !is_permitted(self.slice, route).await? {
            return Ok(false);
        }
        let (_, active) = runtime.active_config().await?;
        if let Some(obstacle) = active.obstacle(&self.lane.connection, self.now()) {
            self.health.note_outage(&obstacle);
            return Ok(false);
        }
        let source_is_off = active.obstacle(source, self.now()).is_some();
        self.health.note_due(source_is_off.then(|| self.now() + LONGEST_PAUSE));
        Ok(!source_is_off)
    }

    pub(super) async fn deliver_page(&self, route: &str, page: &[Stored<DueEntry>]) -> Result<bool> {
        let mut by_partition = BTreeMap::<&str, Vec<&Stored<DueEntry>>>::new();
        for due in page {
            by_partition.entry(&due.record.partition).or_default().push(due);
        }
        for (partition, dues) in by_partition {
            let place = PartitionRef { route, partition };
            let Some(admission) = self.admit(place).await? else { continue };
            let entries = self.with_turns(route, &dues).await?;
            if !entries.is_empty() {
                self.slice.log_as(Some(route), Some(partition), None);
                let (slice, routes) = (self.slice, requested_routes(self.slice).await?);
                let waker = Waker { slice, routes: &routes, run: None };
                let defers = !self.state.forced;
                let Self { config, lane, health, look_ahead, .. } = self;
                let context = PassContext { slice, config, lane, health, waker, defers, look_ahead };
                let sender = Sender::new(&context, place).await?;
                if self.still_admits(place, admission).await? && !sender.deliver(entries).await? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Reads the entries, and returns those that are to be tried now, in the same order.
    pub(super) async fn with_turns(&self, route: &str, dues: &[&Stored<DueEntry>]) -> Result<Vec<Stored<Entry>>> {
        let key = |DueEntry { partition, key, .. }: &DueEntry| Entry::item_key(PartitionRef { route, partition }, key);
        let keys: Vec<ItemKey> = dues.iter().map(|due| key(&due.record)).collect();
        let stored = self.slice.runtime.db.get_many::<Entry>(&keys).await?;
        // An entry that has moved in the index was queued again meanwhile, which has requested another pass.
        Ok((stored.into_iter().zip(dues))
            .filter_map(|(entry, due)| entry.filter(|entry| entry.record.index_key(route).as_ref() == Some(&due.key)))
            .filter(|entry| self.has_turn(&entry.record))
            .collect())
    }

    fn has_turn(&self, entry: &Entry) -> bool {
        let retried = entry.error.is_some() && entry.tried_at < self.retry_before;
        let is_due = entry.due_at.is_some_and(|due_at| due_at <= self.now());
        // One that was queued for a newer mapping than this pass has is left for the next.
        let has_turn = (retried || is_due) && entry.config <= self.revision;
        if !has_turn {
            self.health.note_due(entry.due_at);
        }
        has_turn
    }
}
