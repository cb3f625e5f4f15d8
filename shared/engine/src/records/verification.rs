//! What a verification has found. The counts are in the store, and the records in segment files.

use erpsync_core::job::VerifyRequest;

use super::{FieldDifference, PartitionRef};
use crate::base::{Deserialize, ItemKey, JsonSchema, Key, Layer, Range, Row, Serialize, Timestamp, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RecordState {
    /// The target has other values. In a preview, they would be overwritten.
    Differing,
    /// The target does not have it. In a preview, it would be created.
    Missing,
    /// Only the target has it.
    Extra,
    /// The target does not show it as mapped, but a change of it is on its way.
    Queued,
    /// The same, but that change was refused, or is parked until a person acts.
    Parked,
    /// It could not be compared.
    Unknown,
}

/// A record that does not match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Null for a record that only the target has.
    pub key: Option<Key>,
    /// Its id in the target.
    pub id: Option<Value>,
    pub state: RecordState,
    /// The first 50 that differ.
    pub fields: Vec<FieldDifference>,
    /// Whether it was sent again, and then seen to match.
    pub repaired: bool,
    /// Why it could not be compared, or was not repaired.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct VerifyCounts {
    pub matching: u64,
    pub differing: u64,
    pub missing: u64,
    /// Always 0 if the target cannot be listed, or only some keys were verified.
    pub extra: u64,
    /// Those of `differing` and `missing` that match now.
    pub repaired: u64,
    pub queued: u64,
    pub parked: u64,
    pub unknown: u64,
    /// Rows that are skipped or unreleased, and so are not compared.
    pub excluded: u64,
}

/// The result of one request to the verify job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    /// The sequence number that it began under, which names its files. It is stored under the last that it served.
    pub first_sequence: u64,
    pub request: VerifyRequest,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub counts: VerifyCounts,
    /// [`Finding`]s by key, and those of records without a row.
    pub findings: Vec<Layer>,
    pub extras: Vec<Layer>,
    pub notes: Vec<String>,
    pub error: Option<String>,
}

/// The last verification of a whole partition that came to its end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LastVerified {
    pub sequence: u64,
    pub started_at: Timestamp,
    pub counts: VerifyCounts,
}

impl Finding {
    pub(crate) fn new(key: Option<Key>, id: Option<Value>, state: RecordState) -> Self {
        Self { key, id, state, fields: Vec::new(), repaired: false, error: None }
    }

    pub(crate) fn of_row(row: &Row) -> Option<Self> {
        serde_json::from_slice(row.json()).ok()
    }

    pub(crate) fn is_mismatch(&self) -> bool {
        matches!(self.state, RecordState::Differing | RecordState::Missing)
    }
}

impl VerifyCounts {
    pub(crate) fn count(&mut self, state: RecordState) {
        *match state {
            RecordState::Differing => &mut self.differing,
            RecordState::Missing => &mut self.missing,
            RecordState::Extra => &mut self.extra,
            RecordState::Queued => &mut self.queued,
            RecordState::Parked => &mut self.parked,
            RecordState::Unknown => &mut self.unknown,
        } += 1;
    }

    /// The records that still differ or are missing.
    pub fn mismatches(&self) -> u64 {
        self.differing + self.missing - self.repaired
    }

    /// Whether the two systems are not known to agree, and will not by themselves.
    pub fn needs_attention(&self) -> bool {
        self.mismatches() + self.parked + self.unknown > 0
    }
}

impl std::ops::AddAssign for VerifyCounts {
    fn add_assign(&mut self, other: Self) {
        self.matching += other.matching;
        self.differing += other.differing;
        self.missing += other.missing;
        self.extra += other.extra;
        self.repaired += other.repaired;
        self.queued += other.queued;
        self.parked += other.parked;
        self.unknown += other.unknown;
        self.excluded += other.excluded;
    }
}

impl Report {
    /// How many of a partition's latest reports are kept, besides that of its [`LastVerified`].
    pub(crate) const KEPT: usize = 5;

    pub(crate) fn item_key(place: PartitionRef<'_>, sequence: u64) -> ItemKey {
        ItemKey::new(format!("reports#{}#{}", place.route, place.partition), format!("{sequence:012}"))
    }

    /// All that are kept, newest first.
    pub(crate) fn range(place: PartitionRef<'_>) -> Range {
        Range { descending: true, ..Range::first(Self::item_key(place, 0).collection, 2 * Self::KEPT) }
    }
}

impl LastVerified {
    pub(crate) fn item_key(place: PartitionRef<'_>) -> ItemKey {
        ItemKey::new(format!("verified#{}", place.route), place.partition)
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range::first(Self::item_key(PartitionRef { route, partition: "" }).collection, limit)
    }
}
