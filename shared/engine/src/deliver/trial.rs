//! Tells an outage from a row of records that the target fails on, by trying a few that lie far from them.

use std::collections::BTreeSet;

use erpsync_core::job::sortable_time;
use erpsync_core::store::{Range, Stored};
use jiff::Timestamp;

use super::Pass;
use super::entry::{Due, EntryType};
use crate::error::Result;

/// The entries to try are spread over this many at most, apart from the very last.
const MOST_LOOKED_AT: usize = 8192;
const LOOKED_AT_PER_READ: usize = 1024;

/// More than are sent, since a turn may need no request. A power of two.
const SPOTS: usize = 32;

impl Pass<'_> {
    /// Gives whether the step goes on, or `None` if no outage is suspected. `page` is where the step has got to.
    /// `promising` keeps the neighbours of the last entry that was tried, for the step's next trial.
    pub(super) async fn try_far_entries(
        &self,
        route: &str,
        kind: EntryType,
        page: &Range,
        promising: &mut Vec<Stored<Due>>,
    ) -> Result<Option<bool>> {
        let Some(mut trial) = self.health.begin_trial() else { return Ok(None) };
        let waiting = if trial.goes_on() { self.waiting(route, kind, page).await? } else { Vec::new() };
        let neighbours = std::mem::take(promising);
        let spots: Vec<&Stored<Due>> = neighbours.iter().chain(spread(waiting.len()).map(|at| &waiting[at])).collect();
        let mut tried = BTreeSet::new();
        for entry in self.with_turns(route, &spots).await? {
            let index = entry.record.index_key(route);
            let Some(&due) = spots.iter().find(|due| Some(&due.key) == index.as_ref()) else { continue };
            if !trial.goes_on() {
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
        Ok(Some(trial.end()))
    }

    /// The entries from `page` on that may have a turn. Those that have failed before count only if no others do.
    async fn waiting(&self, route: &str, kind: EntryType, page: &Range) -> Result<Vec<Stored<Due>>> {
        let db = &self.slice.engine.db;
        let all = Due::range(route, self.lane, kind, page.after.clone(), LOOKED_AT_PER_READ);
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

    async fn first_of(&self, mut range: Range) -> Result<Vec<Stored<Due>>> {
        let mut dues = Vec::new();
        loop {
            let page = self.slice.engine.db.range::<Due>(&range).await?;
            range.after = page.get(range.limit - 1).map(|last| last.key.name.clone());
            dues.extend(page);
            if range.after.is_none() || dues.len() >= MOST_LOOKED_AT {
                return Ok(dues);
            }
        }
    }
}

/// Places among `count`: the last, the middle, the quarters, the eighths, and so on.
fn spread(count: usize) -> impl Iterator<Item = usize> {
    let halvings = (0..SPOTS).map(|number| number.reverse_bits() >> (usize::BITS - SPOTS.ilog2()));
    halvings.filter_map(move |back| (count - count * back / SPOTS).checked_sub(1))
}
