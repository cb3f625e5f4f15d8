//! Whether a route is paused or runs automatically. This switch is not part of the configuration.

use std::collections::BTreeMap;

use erpsync_core::config::Schedule;

use crate::base::{Deserialize, Digest, ItemKey, Serialize, Timestamp};

pub(crate) const RESUMED: &str = "resumed";

/// A route without this record is paused.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Resumed {
    pub since: Timestamp,
    /// For each schedule, by its hash: the time up to which its occurrences have been started.
    pub dealt_with: BTreeMap<Digest, Timestamp>,
}

impl Resumed {
    pub(crate) fn item_key(route: &str) -> ItemKey {
        ItemKey::new(RESUMED, route)
    }

    /// The time after which the next occurrence is sought. A new schedule counts from when it could first run.
    pub(crate) fn counts_from(&self, schedule: &Schedule, activated_at: Option<Timestamp>) -> Timestamp {
        let known = self.dealt_with.get(&Digest::of_json(schedule)).copied();
        known.unwrap_or(activated_at.map_or(self.since, |activated_at| activated_at.max(self.since)))
    }

    pub(crate) fn next_occurrence(&self, schedule: &Schedule, activated_at: Option<Timestamp>) -> Option<Timestamp> {
        erpsync_config::next_occurrence(&schedule.timing, self.counts_from(schedule, activated_at))
    }
}
