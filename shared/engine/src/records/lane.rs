//! The state of a lane's delivery job, and the markers of partitions whose database table lags behind their version.

use std::collections::BTreeMap;

use super::{EntryType, PartitionRef};
use crate::base::{Deserialize, ItemKey, JobId, Key, Lane, Range, Serialize, Timestamp};

const PASSES_COUNTED: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct LaneState {
    pub cursor: Option<PassCursor>,
    /// The sequence number of the last request that a pass has served.
    #[serde(default)]
    pub served: u64,
    pub next_due: Option<Timestamp>,
    pub accepted_at: Option<Timestamp>,
    /// When the target last accepted a record of each route.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sent_at: BTreeMap<String, Timestamp>,
    /// How many passes in a row were stopped with no record accepted in between.
    pub stops: u32,
    /// When recent passes last delivered something, and how many records each did.
    recent: Vec<(Timestamp, u64)>,
    /// When recent passes left changes unsent that the target does not take, and how many.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unsent: Vec<(Timestamp, u64)>,
    /// Whether the last of `recent` is the pass that is under way.
    pub counting: bool,
    /// Flags of this pass: a delete was deferred; an entry was really tried; a backlog was left for later.
    pub deferred: bool,
    pub progressed: bool,
    pub left_some: bool,
    /// Whether deletes are no longer deferred, because the previous pass could do nothing else.
    pub forced: bool,
    /// For a lane of tables: when they were last compared with the versions, and how far a staged load has got.
    pub checked_at: Option<Timestamp>,
    pub staged_until: Option<Key>,
}

impl LaneState {
    pub(crate) fn item_key(lane: &Lane) -> ItemKey {
        ItemKey::new(JobId::Deliver(lane.clone()).to_string(), "checkpoint")
    }

    /// The records delivered by the passes that were under way at or after `since`.
    pub(crate) fn delivered_since(&self, since: Timestamp) -> u64 {
        self.recent.iter().filter(|(at, _)| *at >= since).map(|(_, records)| records).sum()
    }

    /// How many changes since then were not sent because the target takes each record only once.
    pub(crate) fn unsent_since(&self, since: Timestamp) -> u64 {
        self.unsent.iter().filter(|(at, _)| *at >= since).map(|(_, changes)| changes).sum()
    }

    pub(crate) fn count_unsent(&mut self, at: Timestamp, changes: u64) {
        let began = self.cursor.as_ref().map_or(at, |cursor| cursor.began);
        let earlier = self.unsent.pop_if(|(last, _)| *last >= began).map_or(0, |(_, changes)| changes);
        self.unsent.push((at, earlier + changes));
        self.unsent.drain(..self.unsent.len().saturating_sub(PASSES_COUNTED));
    }

    pub(crate) fn count(&mut self, at: Timestamp, records: u64) {
        let earlier = self.recent.pop_if(|_| self.counting).map_or(0, |(_, records)| records);
        self.recent.push((at, earlier + records));
        self.recent.drain(..self.recent.len().saturating_sub(PASSES_COUNTED));
        (self.counting, self.stops) = (true, 0);
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PassCursor {
    pub kind: EntryType,
    pub route: String,
    pub after: Option<String>,
    pub began: Timestamp,
}

/// Stored for as long as a partition's database table may not show its ready version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct MirrorLag {
    /// The oldest configuration that may load it.
    pub config: u64,
    /// The last read that wants all rows replaced. `counts` is the last that wants that only if their number is wrong.
    pub replaces: Option<u64>,
    pub counts: Option<u64>,
    /// The version of which the database last refused a load.
    pub refused: Option<u64>,
    /// Whether the load is staged, because it did not fit in one transaction.
    pub stages: bool,
    pub failures: u32,
    pub retry_at: Option<Timestamp>,
    pub error: Option<String>,
}

impl MirrorLag {
    pub(crate) fn item_key(place: PartitionRef<'_>) -> ItemKey {
        ItemKey::new(format!("mirror#{}", place.route), place.partition)
    }

    pub(crate) fn range(route: &str, after: Option<String>, limit: usize) -> Range {
        Range { after, ..Range::first(Self::item_key(PartitionRef { route, partition: "" }).collection, limit) }
    }

    /// Combines a pass's result for `taken` with what reads have requested since. If the pass's part were lost, a busy
    /// route would start the same load again and again.
    pub(crate) fn with_later_requests(&self, taken: &Self, now: &Self) -> Self {
        Self {
            config: now.config,
            replaces: if now.replaces == taken.replaces { self.replaces } else { now.replaces },
            counts: if now.counts == taken.counts { self.counts } else { now.counts },
            retry_at: None,
            ..self.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_during_a_pass_undoes_nothing_of_it_and_loses_no_wish() {
        let taken = MirrorLag { replaces: Some(1), counts: Some(1), ..MirrorLag::default() };
        let worked = MirrorLag { stages: true, ..MirrorLag::default() };
        let merged = worked.with_later_requests(&taken, &MirrorLag { config: 2, counts: Some(5), ..taken.clone() });
        assert_eq!((merged.config, merged.replaces, merged.counts, merged.stages), (2, None, Some(5), true));
    }
}
