//! All that a read has done so far, from which any worker can go on.

use std::collections::BTreeSet;
use std::ops::Range;

use erpsync_core::job::ReadRequest;
use erpsync_core::store::ItemKey;
use erpsync_core::{Digest, Key};
use erpsync_replica::{Compare, Layer, Merge, SeenFields};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::braking::Braking;
use super::confirm::Confirming;
use super::drain::Drain;
use super::drift::Drifting;
use super::position::Stamps;
use crate::Engine;
use crate::brake::Brake;
use crate::error::Result;
use crate::fields::SchemaChange;
use crate::partition::{Choice, Counts, Drift, HeldDeletes, Place, ReadResult};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub ticket: u64,
    pub request: ReadRequest,
    pub started_at: Timestamp,
    pub choice: Choice,
    /// Waits in a row after which the read got no further.
    pub failures: u32,
    pub pass: Pass,
    /// The passes before this one, if the source had to be read again.
    pub earlier_passes: Vec<PassSummary>,
    pub counts: Counts,
    pub held: Option<HeldDeletes>,
    /// What the brake has decided, until the version is published.
    #[serde(default)]
    pub brake: Option<Brake>,
    pub queued: u64,
    pub unread: u64,
    /// Whether the published version holds all that the inbox named before the read began.
    pub settles_inbox: bool,
    /// Up to which number it takes the records that were handed in.
    pub handed_until: u64,
    pub drained: u64,
    /// Why the drain stopped. What it had stored is still published.
    pub drain_error: Option<String>,
    pub drift: Drift,
    /// Those of the rows so far, until the version is published.
    pub fields: SeenFields,
    pub schema_changes: Vec<SchemaChange>,
    pub fed: BTreeSet<String>,
    pub warnings: Vec<String>,
    /// The result of the interrupted read that this one only catches up on.
    pub continues: Option<ReadResult>,
    pub phase: Phase,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    Reading {
        cursor: Option<Value>,
        at_end: bool,
        spills: Stack,
    },
    /// Reads named records by key, in key order.
    Naming {
        after: Option<Key>,
        spills: Stack,
    },
    Draining(Drain),
    /// Turns the records that were handed in into rows, in the order of their arrival.
    Unpacking {
        after: u64,
        spills: Stack,
    },
    Comparing(Compare),
    /// Turns the rows that the read lacked into deletes, one key after another.
    Confirming(Confirming),
    Braking(Box<Braking>),
    Compacting {
        changes: Vec<Layer>,
        version: Stack,
    },
    /// From here on the version is published.
    Queueing {
        changes: Vec<Layer>,
        steps: Vec<Queueing>,
    },
    Cleaning {
        error: Option<String>,
    },
}

impl Phase {
    pub(super) fn start() -> Self {
        Self::Reading { cursor: None, at_end: false, spills: Stack::default() }
    }

    /// Whether giving up now would leave nothing half done.
    pub(super) fn can_be_abandoned(&self) -> bool {
        !matches!(self, Self::Queueing { .. } | Self::Cleaning { .. })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Queueing {
    Drift(Box<Drifting>),
    /// With `earlier`, the rules have changed, and every row is dispatched again.
    Dispatch {
        after: Option<Key>,
        earlier: Option<BTreeSet<String>>,
    },
    /// Takes from a route that the rules name again what was deleted while they did not.
    Recall {
        route: String,
        after: Option<Key>,
    },
    Refresh {
        after: Option<Key>,
    },
    /// Wakes the records of other routes that look up a changed row.
    Dependents {
        after: Option<Key>,
    },
    Entries {
        after: Option<String>,
    },
    Rows {
        after: Option<Key>,
    },
    Keys,
    /// Marks the partition's table as behind, by so many rows.
    Mirror {
        rows: u64,
    },
    Join {
        after: Option<Key>,
    },
}

/// Layers, oldest first, some of which may be half way through a merge.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Stack {
    pub layers: Vec<Layer>,
    pub merging: Option<(Range<usize>, Merge)>,
}

/// What one trip through the source's pages has seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Pass {
    pub pages: u64,
    pub rows: u64,
    pub may_skip: bool,
    /// Named records that the source did not give.
    pub absent_by_key: u64,
    pub stamps: Stamps,
    /// The position that the source handed back.
    pub token: Option<String>,
    pub last_request: String,
    pub summary: PassSummary,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct PassSummary {
    /// A hash of the keys in the order they came.
    pub keys: Option<Digest>,
    /// The first keys that came with two contents and no stamp to explain it, with a hash of both.
    pub repeats: BTreeSet<(Key, Digest)>,
}

/// What a read that has not ended needs, beyond its own files, the ready version and the held deletes.
#[derive(Default)]
pub(crate) struct ReadNeeds {
    /// It has published the ready version, and still compares that with the one before.
    pub version_before: bool,
    /// The held deletes that it has replaced.
    pub held_before: Option<Layer>,
}

impl Engine {
    pub(crate) async fn needs_of_read(&self, place: Place<'_>) -> Result<ReadNeeds> {
        let stored = self.db.get::<Checkpoint>(&ItemKey::new(place.read_job().to_string(), "checkpoint")).await?;
        let Some(Phase::Queueing { changes, steps }) = stored.map(|stored| stored.record.phase) else {
            return Ok(ReadNeeds::default());
        };
        let held_before = steps.into_iter().find_map(|step| match step {
            Queueing::Drift(drifting) => drifting.held_before,
            _ => None,
        });
        Ok(ReadNeeds { version_before: !changes.is_empty(), held_before })
    }
}
