//! Whether a partition's events can be trusted to announce every change.

use std::collections::BTreeMap;

use erpsync_core::store::{ItemKey, Range};
use erpsync_core::{Digest, Key};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PartitionRef;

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
    /// The first ticket whose wider read closes the gap before the loop became live. Zero if that is waived.
    pub gap: u64,
    /// Changes that a wider read has found, by the hashes of their keys: when their events are overdue.
    pub awaited: BTreeMap<Digest, Timestamp>,
    /// How many of those were overdue when the loop became suspect. None were if its subscription lapsed.
    pub missed: u64,
}

/// An event may spell a key in another letter case than its row does.
pub(crate) fn key_hash(key: &Key) -> Digest {
    Digest::of(key.as_str().to_lowercase().as_bytes())
}

impl WebhookLoop {
    pub(crate) fn item_key(place: PartitionRef<'_>) -> ItemKey {
        ItemKey::new(Self::of_route(place.route, 0).collection, place.partition)
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range { collection: format!("loops#{route}"), limit, ..Range::default() }
    }

    pub(crate) fn has_gap_after(&self, wider_read: u64) -> bool {
        wider_read < self.gap
    }

    pub(crate) fn become_live(&mut self, now: Timestamp, gap: u64) {
        *self = Self {
            state: LoopState::Live,
            since: Some(now),
            last_event_at: self.last_event_at,
            gap,
            ..Self::default()
        };
    }

    /// Gives whether this made the loop suspect.
    pub(crate) fn settle(&mut self, now: Timestamp) -> bool {
        let overdue = || self.awaited.values().filter(|due| **due <= now);
        let Some(&since) = overdue().min() else { return false };
        (self.state, self.since, self.missed) = (LoopState::Suspect, Some(since), overdue().count() as u64);
        self.awaited.clear();
        true
    }
}
