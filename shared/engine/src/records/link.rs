//! Links: what the target holds for a record, as far as we can know.

use std::collections::BTreeMap;

use super::{EntryStatus, PartitionRef, Try};
use crate::base::{Deserialize, Digest, ItemKey, Key, Lane, Map, Range, Serialize, Timestamp, Value, Write};

/// The content digest of a record that does not exist.
pub(crate) const NOTHING: Digest = Digest(0);
/// A link must fit in the store. Beyond this, nested fields are not followed.
const MOST_BYTES: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    pub id: Option<Value>,
    /// The id that it has claimed among the owners.
    pub owned: Option<Digest>,
    /// Whether the target has the record, or may have it.
    pub may_exist: bool,
    /// When the target last accepted it for certain. While this is `None`, an upsert includes the `create_only` fields.
    pub delivered_at: Option<Timestamp>,
    /// The digest of what the target holds for certain. A send is skipped only if this matches.
    pub content: Option<Digest>,
    /// The part of the payload that a delete needs.
    pub recalled: Value,
    #[serde(rename = "doubt")]
    pub unconfirmed: Option<UnconfirmedWrite>,
    pub creating: Option<PendingCreate>,
    /// Whether a delete was sent, and no write has been taken since.
    pub deleting: bool,
    /// The id that other records may use. It is set once the target is known to have the record.
    pub shown: Option<Value>,
    pub remembered: Map<String, Value>,
    /// Whether dependents must still be woken for a change of `shown` or `remembered`.
    pub unannounced: bool,
    pub last: Option<LastDelivery>,
    /// Whether its row is gone or unreleased, so that it no longer keeps others from removing the record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withdrawn: bool,
    /// For a write-once target: the content that was written, if the row has changed since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Digest>,
    /// The fields that the target may have got from a route without a `map`.
    #[serde(rename = "shape", default, skip_serializing_if = "SentFields::is_empty")]
    pub sent_fields: SentFields,
    /// When a write last got a 404 that could not be confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_at: Option<Timestamp>,
    /// Set only if other routes may write the same record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_write: Option<WriteSpan>,
}

/// The last accepted write was sent at `from`. Neither it nor an earlier one can take effect after `until`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WriteSpan {
    pub from: Timestamp,
    pub until: Timestamp,
}

/// How the record last left the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LastDelivery {
    pub status: EntryStatus,
    pub at: Timestamp,
    pub tries: Vec<Try>,
}

/// Requests that got no answer, and may take effect at any time up to `until`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnconfirmedWrite {
    pub until: Timestamp,
    /// The content that they would leave in the target. `None` if they differ.
    pub content: Option<Digest>,
}

/// A create that is stored before it is sent, so that it can be looked up whatever happens next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PendingCreate {
    pub lookup: Value,
    pub content: Digest,
    pub until: Timestamp,
    pub error: Option<String>,
}

impl UnconfirmedWrite {
    /// Extends `earlier` by one more unanswered request.
    pub(crate) fn adding(earlier: Option<Self>, content: Digest, until: Timestamp) -> Self {
        Self {
            until: earlier.map_or(until, |earlier| earlier.until.max(until)),
            content: earlier.is_none_or(|earlier| earlier.content == Some(content)).then_some(content),
        }
    }
}

impl Link {
    /// `target` names the set of links, since a link is valid only in the target that it was made in.
    pub(crate) fn item_key(place: PartitionRef<'_>, target: Digest, key: &Key) -> ItemKey {
        ItemKey::new(format!("links#{}#{target}#{}", place.route, place.partition), key.sortable())
    }

    pub(crate) fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn identity(&self) -> Digest {
        Digest::of_json(&(&self.id, self.delivered_at, self.creating.as_ref().map(|create| create.until)))
    }

    /// Whether the target may hold this link's payload in place of the other's.
    pub(crate) fn may_have_overwritten(&self, other: &Self) -> bool {
        self.content.is_none()
            || self.last_write.zip(other.last_write).is_none_or(|(own, their)| own.until >= their.from)
    }

    pub(crate) fn shows_the_same(&self, other: &Self) -> bool {
        (&self.shown, &self.remembered) == (&other.shown, &other.remembered)
    }

    /// Forgets the target's record, but not that dependents must be woken.
    pub(crate) fn clear(&mut self) {
        *self = Self { unannounced: self.unannounced || self.shown.is_some(), ..Self::default() };
    }

    pub(crate) fn range(place: PartitionRef<'_>, target: Digest, after: Option<String>, limit: usize) -> Range {
        Range { collection: Self::item_key(place, target, &Key::new("")).collection, after, limit, ..Range::default() }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Footprint {
    /// The collections that hold only this route's items.
    pub own: Vec<String>,
    /// The collections that also hold the dependents of other routes.
    pub shared: Vec<String>,
    /// The lane whose state says when the route last sent something.
    #[serde(default)]
    pub lane: Option<Lane>,
}

impl Footprint {
    pub(crate) fn write(&self, route: &str) -> Write {
        Write::overwrite(ItemKey::new(Self::of_route(route, 0).collection, Digest::of_json(self).to_string()), self)
    }

    pub(crate) fn of_route(route: &str, limit: usize) -> Range {
        Range::first(format!("footprints#{route}"), limit)
    }
}

/// The fields, nested ones too, that a record was sent with. One that its row loses is cleared in a target that merges.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SentFields(BTreeMap<String, SentFields>);

impl SentFields {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These fields together with those of `payload`.
    pub(crate) fn including(mut self, payload: &Value) -> Self {
        self.add(payload);
        if self.bytes() > MOST_BYTES {
            self.0.values_mut().for_each(|inner| inner.0.clear());
        }
        if self.bytes() > MOST_BYTES { Self::default() } else { self }
    }

    /// The payload with null for each field that it no longer has. `None` if it has them all.
    pub(crate) fn with_nulls(&self, payload: &Value) -> Option<Value> {
        self.is_missed_in(payload).then(|| {
            let mut filled = payload.clone();
            self.fill(&mut filled);
            filled
        })
    }

    fn add(&mut self, value: &Value) {
        for (name, inner) in value.as_object().into_iter().flatten().filter(|(_, inner)| !inner.is_null()) {
            self.0.entry(name.clone()).or_default().add(inner);
        }
    }

    fn is_missed_in(&self, value: &Value) -> bool {
        value.is_object() && self.0.iter().any(|(name, inner)| value.get(name).is_none_or(|it| inner.is_missed_in(it)))
    }

    fn fill(&self, value: &mut Value) {
        let Some(fields) = value.as_object_mut() else { return };
        for (name, inner) in &self.0 {
            inner.fill(fields.entry(name).or_insert(Value::Null));
        }
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|(name, inner)| name.len() + r#""":{},"#.len() + inner.bytes()).sum()
    }
}
