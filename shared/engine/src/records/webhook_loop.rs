//! A partition's webhook loop: whether its events can be trusted to announce every change.

use std::collections::BTreeMap;

use super::PartitionRef;
use crate::base::{Deserialize, Digest, ItemKey, JsonSchema, Key, Range, Serialize, Timestamp};

/// Of the changes that came without an event, this many are watched for a late one.
pub(crate) const MOST_AWAITED: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LoopState {
    #[default]
    Unproven,
    Live,
    Suspect,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WebhookLoop {
    pub state: LoopState,
    pub since: Option<Timestamp>,
    pub last_event_at: Option<Timestamp>,
    /// Changes from before the loop was live need a wider read with at least this sequence number. Zero waives that.
    pub gap: u64,
    /// The changes that a wider read found without an event, by key hash, each with when its event is overdue.
    pub awaited: BTreeMap<Digest, Timestamp>,
    /// How many of those were overdue when the loop became suspect. Zero if its subscription lapsed.
    pub missed: u64,
}

/// Ignores letter case, since an event may spell a key differently from its row.
pub(crate) fn key_hash(key: &Key) -> Digest {
    Digest::of(key.as_str().to_lowercase().as_bytes())
}

impl WebhookLoop {
    pub(crate) fn item_key(place: PartitionRef<'_>) -> ItemKey {
        ItemKey::new(Self::of_route(place.route, 0).collection, place.partition)
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range::first(format!("loops#{route}"), limit)
    }

    pub(crate) fn has_gap_after(&self, wider_read: u64) -> bool {
        wider_read < self.gap
    }

    pub(crate) fn become_live(&mut self, now: Timestamp, gap: u64) {
        let last_event_at = self.last_event_at;
        *self = Self { state: LoopState::Live, since: Some(now), last_event_at, gap, ..Self::default() };
    }

    /// Makes the loop suspect if an awaited event is overdue. Returns whether it did.
    pub(crate) fn settle(&mut self, now: Timestamp) -> bool {
        let overdue = || self.awaited.values().filter(|due| **due <= now);
        let Some(&since) = overdue().min() else { return false };
        (self.state, self.since, self.missed) = (LoopState::Suspect, Some(since), overdue().count() as u64);
        self.awaited.clear();
        true
    }
}
