//! Links: what the target holds for a record, as far as we can know.

use erpsync_core::store::ItemKey;
use erpsync_core::{Digest, Key};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::partition::Place;

/// The content of a record that is not there.
pub(super) const NOTHING: Digest = Digest(0);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Link {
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
}

/// Requests that got no answer, and may land at any time up to `until`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Doubt {
    pub until: Timestamp,
    /// What they would leave in the target. `None` if they differ.
    pub content: Option<Digest>,
}

/// A create that is stored before it is sent, so that it can be looked up whatever happens next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Intent {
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
    pub(super) fn item_key(place: Place<'_>, target: Digest, key: &Key) -> ItemKey {
        ItemKey::new(format!("links#{}#{target}#{}", place.route, place.partition), key.sortable())
    }

    pub(super) fn is_blank(&self) -> bool {
        *self == Self::default()
    }
}
