//! Links: what the target holds for a record, as far as we can know.

use erpsync_core::store::ItemKey;
use erpsync_core::{Digest, Key};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::entry::{EntryStatus, Try};
use super::shape::Shape;
use crate::partition::Place;

/// The content of a record that is not there.
pub(super) const NOTHING: Digest = Digest(0);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    pub id: Option<Value>,
    /// The id that it has claimed among the [`Owners`](super::owners::Owners).
    pub owned: Option<Digest>,
    /// Whether the target has the record, or may have it.
    pub may_exist: bool,
    /// When the target last took it for good. Without this, an upsert has the `create_only` fields.
    pub delivered_at: Option<Timestamp>,
    /// What the target holds for certain, and will keep. Only this excuses a send.
    pub content: Option<Digest>,
    /// The part of the payload that a delete needs.
    pub recalled: Value,
    pub doubt: Option<Doubt>,
    pub creating: Option<Intent>,
    /// Whether a delete was sent, and no write has been taken since.
    pub deleting: bool,
    /// The id that other records may use: the target is known to have the record.
    pub shown: Option<Value>,
    pub remembered: Map<String, Value>,
    /// Whether dependents are still to be told of a change in those two.
    pub unannounced: bool,
    pub last: Option<Last>,
    /// Whether its row is gone or unreleased, so that it keeps nobody else from removing the record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
    /// What a record that is written once was written with, if its row has changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Digest>,
    /// The fields that the target may have got from a route without a `map`.
    #[serde(default, skip_serializing_if = "Shape::is_empty")]
    pub shape: Shape,
    /// When a write got a 404 that nothing confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_at: Option<Timestamp>,
    /// Kept only where other routes may write the same record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_write: Option<WriteSpan>,
}

/// The last write that the target took was sent at `from`. None up to then can take effect after `until`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WriteSpan {
    pub from: Timestamp,
    pub until: Timestamp,
}

/// How the record last left the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Last {
    pub status: EntryStatus,
    pub at: Timestamp,
    pub tries: Vec<Try>,
}

/// Requests that got no answer, and may land at any time up to `until`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Doubt {
    pub until: Timestamp,
    /// What they would leave in the target. `None` if they differ.
    pub content: Option<Digest>,
}

/// A create that is stored before it is sent, so that it can be looked up whatever happens next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub lookup: Value,
    pub content: Digest,
    pub until: Timestamp,
    pub error: Option<String>,
}

impl Doubt {
    /// The doubt that covers `earlier` and one more request.
    pub(super) fn adding(earlier: Option<Self>, content: Digest, until: Timestamp) -> Self {
        Self {
            until: earlier.map_or(until, |earlier| earlier.until.max(until)),
            content: earlier.is_none_or(|earlier| earlier.content == Some(content)).then_some(content),
        }
    }
}

impl Link {
    /// Links belong to the target that they were made in.
    pub(crate) fn item_key(place: Place<'_>, target: Digest, key: &Key) -> ItemKey {
        ItemKey::new(format!("links#{}#{target}#{}", place.route, place.partition), key.sortable())
    }

    pub(super) fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn identity(&self) -> Digest {
        Digest::of_json(&(&self.id, self.delivered_at, self.creating.as_ref().map(|intent| intent.until)))
    }

    /// Whether the target may hold this link's payload in place of the other's.
    pub(super) fn may_have_overwritten(&self, other: &Self) -> bool {
        self.content.is_none()
            || self.last_write.zip(other.last_write).is_none_or(|(own, their)| own.until >= their.from)
    }

    pub(super) fn shows_the_same(&self, other: &Self) -> bool {
        (&self.shown, &self.remembered) == (&other.shown, &other.remembered)
    }

    /// Forgets the record, but not that dependents are owed a word.
    pub(super) fn clear(&mut self) {
        *self = Self { unannounced: self.unannounced || self.shown.is_some(), ..Self::default() };
    }
}
