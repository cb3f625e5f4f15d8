//! What a pass learns about the target as a whole, and how it tells an outage from a series of bad records.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::LanePass;
use crate::base::{Fault, Range, RemoteError, Result, Stored, Timestamp, sortable_time};
use crate::records::{DueEntry, EntryType};
use crate::runtime::Pages;

/// After this many records in a row get a 5xx or no answer, records far from them in the queue are tried.
const UNCLEAR_IN_A_ROW: u32 = 14;
/// If this many of those fail too, the remaining entries of that type and route wait.
const UNCLEAR_FAR_OFF: u32 = 6;
/// Each time the target proves to work, the next series of failures may be twice as long, up to this many times.
const MOST_DOUBLINGS: u32 = 3;
/// A 503 counts as this many failures, since it seldom concerns just one record.
const WEIGHT_OF_UNAVAILABLE: u32 = 7;
/// The entries to probe are chosen among at most this many, plus the very last.
const MOST_LOOKED_AT: usize = 8192;
const LOOKED_AT_PER_READ: usize = 1024;
/// How many entries are chosen. It is more than are sent, since one may need no request, and a power of two.
const SPOTS: usize = 32;

#[derive(Clone, Debug)]
pub(super) enum TargetFailure {
    /// The target, or our own rate limit, demands a wait.
    Wait { until: Timestamp, own_limit: bool, message: String },
    /// The target seems to be down.
    Outage(String),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Observed {
    pub trouble: Option<TargetFailure>,
    /// What the target said, if it refused the credentials.
    pub refused_access: Option<String>,
    pub accepted: u64,
    /// Changes of records that the target takes only once.
    pub unsent_changes: u64,
    pub accepted_at: Option<Timestamp>,
    /// The same by route, since the lane's state was last written.
    pub sent_at: BTreeMap<String, Timestamp>,
    /// The earliest time at which a remaining entry is due.
    pub next_due: Option<Timestamp>,
    unclear_in_a_row: u32,
    doublings: u32,
    /// The last error of a series that has grown too long, until the pass has probed the target.
    suspicion: Option<String>,
    turns: u64,
    /// Flags since the step last went through its entries: dependents were woken; a delete was deferred; an entry was
    /// tried.
    pub woke: bool,
    pub deferred: bool,
    pub progressed: bool,
}

pub(super) struct Health(Mutex<Observed>);

impl Health {
    pub(super) fn new(accepted_at: Option<Timestamp>, next_due: Option<Timestamp>) -> Self {
        Self(Mutex::new(Observed { accepted_at, next_due, ..Observed::default() }))
    }

    pub(super) fn observed(&self) -> MutexGuard<'_, Observed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the pass must stop before the next record. Every slice tries at least one.
    pub(super) fn must_stop(&self, out_of_time: bool) -> bool {
        let mut observed = self.observed();
        observed.turns += 1;
        observed.trouble.is_some() || observed.suspicion.is_some() || (out_of_time && observed.turns > 1)
    }

    /// `began` is when the record's turn began, since its answer may arrive after an outage has started.
    pub(super) fn note_accepted(&self, route: &str, began: Timestamp) {
        let mut observed = self.observed();
        observed.sent_at.insert(route.to_owned(), began);
        observed.accepted += 1;
        (observed.accepted_at, observed.unclear_in_a_row) = (observed.accepted_at.max(Some(began)), 0);
    }

    pub(super) fn note_unclear(&self, error: &RemoteError) {
        let mut observed = self.observed();
        observed.unclear_in_a_row += if error.fault == Fault::Unreachable { WEIGHT_OF_UNAVAILABLE } else { 1 };
        if observed.unclear_in_a_row >= UNCLEAR_IN_A_ROW << observed.doublings {
            observed.suspicion = Some(error.message.clone());
        }
    }

    /// Lets records be tried again, to see whether the target is down. `None` if no outage is suspected.
    fn begin_probe(&self) -> Option<OutageProbe<'_>> {
        let mut observed = self.observed();
        let error = observed.trouble.is_none().then(|| observed.suspicion.take())??;
        Some(OutageProbe { health: self, error, unclear: observed.unclear_in_a_row, accepted: observed.accepted })
    }

    pub(super) fn take_flags(&self) -> (bool, bool, bool) {
        let Observed { woke, deferred, progressed, .. } = &mut *self.observed();
        (take(woke), take(deferred), take(progressed))
    }

    /// Returns the error that the step was abandoned for, if it was.
    pub(super) fn end_step(&self) -> Option<String> {
        let mut observed = self.observed();
        (observed.unclear_in_a_row, observed.doublings) = (0, 0);
        observed.suspicion.take()
    }

    pub(super) fn note_outage(&self, message: &str) {
        self.observed().trouble.get_or_insert_with(|| TargetFailure::Outage(message.to_owned()));
    }

    pub(super) fn note_wait(&self, until: Timestamp, error: &RemoteError) {
        let mut observed = self.observed();
        if !matches!(observed.trouble, Some(TargetFailure::Wait { until: longer, .. }) if longer >= until) {
            let own_limit = matches!(error.fault, Fault::Rationed { .. });
            observed.trouble = Some(TargetFailure::Wait { until, own_limit, message: error.message.clone() });
        }
    }

    pub(super) fn note_due(&self, at: Option<Timestamp>) {
        let mut observed = self.observed();
        observed.next_due = observed.next_due.into_iter().chain(at).min();
    }
}

/// Tries single records, to tell an outage from a series of records that the target fails on.
pub(super) struct OutageProbe<'a> {
    health: &'a Health,
    error: String,
    unclear: u32,
    accepted: u64,
}

impl OutageProbe<'_> {
    /// Whether the probe needs another record, and may try one.
    fn goes_on(&mut self) -> bool {
        let mut observed = self.health.observed();
        self.error = observed.suspicion.take().unwrap_or(take(&mut self.error));
        observed.trouble.is_none()
            && !self.shows_life(&observed)
            && observed.unclear_in_a_row < self.unclear + UNCLEAR_FAR_OFF
    }

    /// A record that was still under way when the series grew too long counts as well.
    fn shows_life(&self, observed: &Observed) -> bool {
        observed.accepted > self.accepted || observed.unclear_in_a_row < UNCLEAR_IN_A_ROW
    }

    /// Returns whether the step goes on.
    pub(super) fn end(self) -> bool {
        let mut observed = self.health.observed();
        let works = self.shows_life(&observed);
        observed.doublings = (observed.doublings + u32::from(works)).min(MOST_DOUBLINGS);
        // A few failing records prove no outage, since they may be all that there are.
        let goes_on = works || observed.unclear_in_a_row < UNCLEAR_IN_A_ROW + UNCLEAR_FAR_OFF;
        observed.suspicion = (!goes_on).then_some(self.error);
        goes_on && observed.trouble.is_none()
    }
}

impl LanePass<'_> {
    /// Probes a suspected outage. Returns whether the step goes on, or `None` if none is suspected. `page` is where the
    /// step stands, and `promising` keeps the neighbours of the last entry tried, for the step's next probe.
    pub(super) async fn try_far_entries(
        &self,
        route: &str,
        kind: EntryType,
        page: &Range,
        promising: &mut Vec<Stored<DueEntry>>,
    ) -> Result<Option<bool>> {
        let Some(mut probe) = self.health.begin_probe() else { return Ok(None) };
        let waiting = if probe.goes_on() { self.waiting(route, kind, page).await? } else { Vec::new() };
        let neighbours = std::mem::take(promising);
        let spots: Vec<&Stored<DueEntry>> =
            neighbours.iter().chain(spread(waiting.len()).map(|at| &waiting[at])).collect();
        let mut tried = BTreeSet::new();
        for entry in self.with_turns(route, &spots).await? {
            let index = entry.record.index_key(route);
            let Some(&due) = spots.iter().find(|due| Some(&due.key) == index.as_ref()) else { continue };
            if !probe.goes_on() {
                break;
            }
            // A slice that is out of time leaves the question to the next one.
            if tried.insert(&due.key.name) && !self.deliver_page(route, std::slice::from_ref(due)).await? {
                return Ok(Some(false));
            }
            let at = waiting.partition_point(|other| other.key < due.key);
            let beside =
                [at.checked_sub(1), Some(at + usize::from(waiting.get(at).is_some_and(|it| it.key == due.key)))];
            *promising = beside.into_iter().filter_map(|at| waiting.get(at?).cloned()).collect();
        }
        Ok(Some(probe.end()))
    }

    /// The entries from `page` on that may be tried. Those that have failed before count only if there are no others.
    async fn waiting(&self, route: &str, kind: EntryType, page: &Range) -> Result<Vec<Stored<DueEntry>>> {
        let db = &self.slice.runtime.db;
        let all = DueEntry::range(route, self.lane, kind, page.after.clone(), LOOKED_AT_PER_READ);
        let new = Range { prefix: format!("{}{}#", all.prefix, sortable_time(Timestamp::UNIX_EPOCH)), ..all.clone() };
        let mut waiting = self.first_of(new.clone()).await?;
        if waiting.len() == MOST_LOOKED_AT {
            waiting.extend(db.range(&Range { after: None, descending: true, limit: 1, ..new }).await?);
        } else if waiting.is_empty() {
            waiting = self.first_of(all).await?;
            if self.retry_before.is_none() {
                waiting.retain(|due| due.record.at <= self.now());
            }
        }
        Ok(waiting)
    }

    async fn first_of(&self, range: Range) -> Result<Vec<Stored<DueEntry>>> {
        let (mut pages, mut dues) = (Pages::new(&self.slice.runtime.db, range), Vec::new());
        while dues.len() < MOST_LOOKED_AT
            && let Some(page) = pages.next().await?
        {
            dues.extend(page);
        }
        Ok(dues)
    }
}

/// Positions among `count` items: the last, the middle, the quarters, the eighths, and so on.
fn spread(count: usize) -> impl Iterator<Item = usize> {
    let halvings = (0..SPOTS).map(|number| number.reverse_bits() >> (usize::BITS - SPOTS.ilog2()));
    halvings.filter_map(move |back| (count - count * back / SPOTS).checked_sub(1))
}
