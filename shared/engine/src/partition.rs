//! What is stored about one partition of one route. Only its read job writes these records.

use erpsync_core::Digest;
use erpsync_core::config::Approach;
use erpsync_core::job::RunType;
use erpsync_core::store::ItemKey;
use erpsync_replica::Layer;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::error::{Error, Result};
use crate::read::Bookmark;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Partition {
    /// The ready version.
    pub version: Option<u64>,
    pub rows: u64,
    /// The source definition that the version was read with.
    pub source: Option<Digest>,
    pub bookmark: Option<Bookmark>,
    pub held: Option<HeldDeletes>,
    /// When the last read that succeeded began.
    pub checked_at: Option<Timestamp>,
    /// What the last read queued for.
    pub queued_for: Option<QueuedFor>,
    /// The read that is under way, or the last one if it failed.
    pub attempt: Option<Attempt>,
    /// Why the last read of pages failed. Reads by key that succeed since do not mend that.
    pub failure: Option<String>,
    /// When a run is due for keys that an earlier one left in the inbox.
    pub inbox_retry_at: Option<Timestamp>,
}

/// Rows that a complete read lacked, and that stay in the version for now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct HeldDeletes {
    pub rows: Layer,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct QueuedFor {
    /// The target and the lane.
    pub place: Digest,
    pub mapping: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub started_at: Timestamp,
    pub choice: Choice,
    pub rows_read: u64,
    pub error: Option<String>,
}

/// The approach that was asked for, the one taken, and why they differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Choice {
    pub requested: Approach,
    pub actual: Approach,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Version {
    pub number: u64,
    pub created_at: Timestamp,
    pub choice: Choice,
    pub rows: u64,
    pub counts: Counts,
    /// Oldest first; later layers win.
    pub layers: Vec<Layer>,
}

/// What came of one ticket of the read job. Every run that holds the ticket reports it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ReadResult {
    pub run_type: RunType,
    pub choice: Choice,
    pub version: Option<u64>,
    pub counts: Counts,
    pub queued: u64,
    pub held_deletes: u64,
    /// Named records that stay in the inbox.
    pub unread: u64,
    pub warnings: Vec<String>,
    pub error: Option<String>,
}

/// One partition of one route.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place<'a> {
    pub route: &'a str,
    pub partition: &'a str,
}

impl Place<'_> {
    pub(crate) fn state_key(self) -> ItemKey {
        ItemKey::new(format!("partitions#{}", self.route), self.partition)
    }

    pub(crate) fn version_key(self, number: u64) -> ItemKey {
        ItemKey::new(format!("versions#{}#{}", self.route, self.partition), format!("{number:012}"))
    }

    pub(crate) fn result_key(self, ticket: u64) -> ItemKey {
        ItemKey::new(format!("results#{}#{}", self.route, self.partition), format!("{ticket:012}"))
    }

    pub(crate) fn read_job(self) -> erpsync_core::job::JobId {
        erpsync_core::job::JobId::Read { route: self.route.to_owned(), partition: self.partition.to_owned() }
    }

    /// Where a read keeps its objects. The hash keeps odd names, and letter case, out of paths.
    pub(crate) fn folder(self, ticket: u64) -> String {
        format!("rows/{}/{}/{ticket}", self.route, Digest::of_json(&(self.route, self.partition)))
    }
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "route `{}`, partition `{}`", self.route, self.partition)
    }
}

impl Engine {
    pub(crate) async fn partition(&self, place: Place<'_>) -> Result<Partition> {
        Ok(self.db.get(&place.state_key()).await?.map(|stored| stored.record).unwrap_or_default())
    }

    /// The layers of a version that the partition's state names; none without a version.
    pub(crate) async fn layers(&self, place: Place<'_>, version: Option<u64>) -> Result<Vec<Layer>> {
        let Some(number) = version else { return Ok(Vec::new()) };
        let stored = self.db.get::<Version>(&place.version_key(number)).await?;
        Ok(stored.ok_or_else(|| Error::missing(format!("version {number} of {place}")))?.record.layers)
    }
}
