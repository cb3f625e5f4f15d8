//! The delivery job: passes over one lane's due entries, deletes first, a commit for each record.

mod courier;
mod destination;
mod entry;
mod health;
mod link;
mod owners;
mod payload;
mod permit;
mod record;

use std::cmp::Reverse;
use std::time::Duration;

use erpsync_core::config::Config;
use erpsync_core::job::{Job, JobId, Lane, Request, Rest};
use erpsync_core::platform::NoticeKind;
use erpsync_core::store::{Expect, ItemKey, Stored, Write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::courier::Courier;
pub(crate) use self::destination::Destination;
use self::entry::Due;
pub(crate) use self::entry::{CHANGES_PER_COMMIT, Change, Entry, enqueue};
pub use self::entry::{EntryStatus, EntryType};
use self::health::{Health, Trouble};
use crate::error::{Error, Result};
use crate::jobs::{Outcome, Slice, back_off};
use crate::partition::Place;
use crate::run::Run;

const ENTRIES_PER_READ: usize = 256;
const PASSES_COUNTED: usize = 16;
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(900);

/// A target that still throttles after this many of the waits it stated counts as down.
const WAITS_AS_STATED: u32 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LaneState {
    /// Where the pass that is under way has got to.
    cursor: Option<Cursor>,
    next_due: Option<Timestamp>,
    accepted_at: Option<Timestamp>,
    /// Stops in a row, with no record accepted in between.
    stops: u32,
    /// When recent passes last delivered something, and how many records each did.
    recent: Vec<(Timestamp, u64)>,
    /// Whether the last of `recent` is the pass that is under way.
    counting: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Cursor {
    kind: EntryType,
    route: String,
    after: Option<String>,
}

impl LaneState {
    pub(crate) fn item_key(lane: &Lane) -> ItemKey {
        ItemKey::new(JobId::Deliver(lane.clone()).to_string(), "checkpoint")
    }

    /// The records delivered by the passes that were under way at or after `since`.
    pub(crate) fn delivered_since(&self, since: Timestamp) -> u64 {
        self.recent.iter().filter(|(at, _)| *at >= since).map(|(_, records)| records).sum()
    }

    fn count(&mut self, at: Timestamp, records: u64) {
        let earlier = self.recent.pop_if(|_| self.counting).map_or(0, |(_, records)| records);
        self.recent.push((at, earlier + records));
        self.recent.drain(..self.recent.len().saturating_sub(PASSES_COUNTED));
        (self.counting, self.stops) = (true, 0);
    }
}

struct Pass<'a> {
    slice: &'a Slice<'a>,
    revision: u64,
    config: &'a Config,
    lane: &'a Lane,
    /// Entries that failed before this are tried although they are not due.
    retry_before: Option<Timestamp>,
    state: LaneState,
    health: Health,
}

pub(crate) async fn work(slice: &Slice<'_>, job: Job, lane: &Lane) -> Result<Outcome> {
    let engine = slice.engine;
    let mut state: LaneState =
        engine.db.get(&LaneState::item_key(lane)).await?.map(|stored| stored.record).unwrap_or_default();
    // A request is served by a pass that begins after it.
    let job = if state.cursor.is_none() { slice.take_request(job).await? } else { job };
    if state.cursor.is_none() {
        (state.next_due, state.counting) = (None, false);
    }
    let request = match job.current.map(|ask| ask.request) {
        Some(Request::Deliver(request)) => request,
        _ => Default::default(),
    };
    slice.log_as(None, None, request.run.as_deref());
    // What a run leaves behind must follow a rollback.
    let run = match &request.run {
        Some(id) => engine.db.get::<Run>(&Run::item_key(id)).await?,
        None => None,
    };
    let (revision, config) = match request.config.filter(|_| run.is_some_and(|run| run.record.ending.is_none())) {
        Some(revision) => (revision, engine.config(revision).await?),
        None => engine.active_config().await?,
    };
    let retry_before = request.retry_before;
    let health = Health::new(state.accepted_at, state.next_due);
    let mut pass = Pass { slice, revision, config: &config, lane, retry_before, state, health };
    let complete = match pass.run().await {
        Err(Error::Rows(error)) => {
            pass.health.note_outage(&error.to_string());
            false
        }
        other => other?,
    };
    pass.end(complete).await
}

/// Deletes from the highest priority number down, then the rest from the lowest up.
fn steps<'a>(config: &'a Config, lane: &Lane) -> Vec<(EntryType, &'a str)> {
    let mut routes: Vec<(i32, &str)> = (config.routes.iter())
        .filter(|(_, route)| route.target.as_ref().is_some_and(|target| target.connection == lane.connection))
        .map(|(name, route)| (route.priority, name.as_str()))
        .collect();
    routes.sort_by_key(|&route| Reverse(route));
    let deletes = routes.iter().map(|&(_, route)| (EntryType::Delete, route));
    deletes.chain(routes.iter().rev().map(|&(_, route)| (EntryType::Synchronize, route))).collect()
}

impl Pass<'_> {
    /// Gives whether the pass reached its end.
    async fn run(&mut self) -> Result<bool> {
        let steps = steps(self.config, self.lane);
        let resumed = self.state.cursor.take().and_then(|Cursor { kind, route, after }| {
            Some((steps.iter().position(|step| *step == (kind, route.as_str()))?, after))
        });
        let (first, mut after) = resumed.unwrap_or_default();
        let mut given_up = None;
        for &(kind, route) in &steps[first..] {
            let complete = self.run_step(kind, route, after.take()).await?;
            match self.health.end_step() {
                Some(error) if self.health.observed().trouble.is_none() => {
                    self.health.note_due(Some(self.slice.engine.now() + FIRST_PAUSE));
                    given_up = Some(error);
                }
                _ if !complete => return Ok(false),
                _ => {}
            }
        }
        // It is the target, and not those records, only if it took nothing else either.
        let took_some = self.state.counting || self.health.observed().accepted > 0;
        if let Some(error) = given_up.filter(|_| !took_some) {
            self.health.note_outage(&error);
        }
        Ok(true)
    }

    async fn run_step(&mut self, kind: EntryType, route: &str, mut after: Option<String>) -> Result<bool> {
        let mut first_read = true;
        loop {
            self.state.cursor = Some(Cursor { kind, route: route.to_owned(), after: after.clone() });
            if !first_read {
                if self.slice.out_of_time() {
                    return Ok(false);
                }
                let state = self.state_write();
                self.slice.commit(vec![state]).await?;
            }
            first_read = false;
            let range = Due::range(route, self.lane, kind, after, ENTRIES_PER_READ);
            let mut page = self.slice.engine.db.range::<Due>(&range).await?;
            if page.is_empty() || !permit::may_deliver(self.slice, route).await? {
                return Ok(true);
            }
            let now = self.slice.engine.now();
            let due =
                if self.retry_before.is_some() { page.len() } else { page.partition_point(|due| due.record.at <= now) };
            self.health.note_due(page.get(due).map(|later| later.record.at));
            page.truncate(due);
            if !self.deliver_page(route, &page).await? || self.health.observed().trouble.is_some() {
                return Ok(false);
            }
            if page.len() < ENTRIES_PER_READ {
                return Ok(true);
            }
            after = page.pop().map(|due| due.key.name);
        }
    }

    async fn deliver_page(&self, route: &str, page: &[Stored<Due>]) -> Result<bool> {
        let mut by_partition = std::collections::BTreeMap::<&str, Vec<&Stored<Due>>>::new();
        for due in page {
            by_partition.entry(&due.record.partition).or_default().push(due);
        }
        for (partition, dues) in by_partition {
            let place = Place { route, partition };
            let keys: Vec<ItemKey> = dues.iter().map(|due| Entry::item_key(place, &due.record.key)).collect();
            let stored = self.slice.engine.db.get_many::<Entry>(&keys).await?;
            // An entry that has moved in the index since was queued again, and has asked for a pass.
            let entries: Vec<Stored<Entry>> = (stored.into_iter().zip(dues))
                .filter_map(|(entry, due)| {
                    entry.filter(|entry| entry.record.index_key(route).as_ref() == Some(&due.key))
                })
                .filter(|entry| self.has_turn(&entry.record))
                .collect();
            if !entries.is_empty() {
                self.slice.log_as(Some(route), Some(partition), None);
                let courier = Courier::new(self.slice, self.config, place, self.lane, &self.health).await?;
                if !courier.deliver(entries).await? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn has_turn(&self, entry: &Entry) -> bool {
        let retried = entry.error.is_some() && entry.tried_at < self.retry_before;
        // One that was queued for a newer mapping than this pass has is left for the next.
        let has_turn = (retried || entry.due_at <= Some(self.slice.engine.now())) && entry.config <= self.revision;
        if !has_turn {
            self.health.note_due(entry.due_at);
        }
        has_turn
    }

    fn state_write(&mut self) -> Write {
        let mut observed = self.health.observed();
        if let (1.., Some(at)) = (observed.accepted, observed.accepted_at) {
            self.state.count(at, std::mem::take(&mut observed.accepted));
        }
        (self.state.accepted_at, self.state.next_due) = (observed.accepted_at, observed.next_due);
        Write::put(LaneState::item_key(self.lane), &self.state, Expect::Anything)
    }

    async fn end(mut self, complete: bool) -> Result<Outcome> {
        self.state_write();
        let trouble = self.health.observed().trouble.take();
        let refused_access = self.health.observed().refused_access.take().filter(|_| self.state.stops == 0);
        let stops = self.state.stops;
        let pause = self.slice.engine.now() + back_off(FIRST_PAUSE, stops + 1, LONGEST_PAUSE);
        let rest = |until, not_before, message| Outcome::Rest(Rest { until, not_before, trouble: Some(message) });
        // An outage ends the pass, so that runs learn of it and deletes come first again afterwards.
        let (pass_ends, outcome) = match trouble {
            None if complete => (true, self.state.next_due.map_or(Outcome::Done, Outcome::idle_until)),
            None => (false, Outcome::Unfinished),
            Some(Trouble::Wait { until, own_limit, message }) => {
                self.state.stops += u32::from(!own_limit);
                let as_stated = own_limit || stops < WAITS_AS_STATED;
                (!as_stated, rest(if as_stated { until } else { until.max(pause) }, Some(until), message))
            }
            Some(Trouble::Outage(message)) => {
                self.state.stops += 1;
                (true, rest(pause, None, message))
            }
        };
        self.state.cursor.take_if(|_| pass_ends);
        let mut writes = vec![self.state_write()];
        writes.extend(refused_access.and_then(|error| {
            let detail = json!({"connection": self.lane.connection, "route": null, "partition": self.lane.partition, "error": error});
            self.slice.notice(NoticeKind::ConnectionNeedsAttention, detail)
        }));
        if pass_ends {
            self.slice.serve(writes).await?
        } else {
            self.slice.commit(writes).await?
        }
        Ok(outcome)
    }
}
