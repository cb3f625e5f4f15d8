//! Each target id has one owner, so that no record overwrites or deletes another's.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use erpsync_core::store::{Expect, ItemKey, Write};
use erpsync_core::{Digest, Key};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dependents::{Need, NeedKind};
use crate::Engine;
use crate::error::Result;
use crate::partition::Place;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Owner {
    pub partition: String,
    pub key: Key,
    /// Set once it has let go while a request of its own may still land.
    pub until: Option<Timestamp>,
}

/// Only the lane's worker touches owners, so its lease guards the stored ones.
pub(super) struct Owners<'a> {
    engine: &'a Engine,
    route: &'a str,
    partition: &'a str,
    ids: Digest,
    collection: String,
    /// Claims of the records that are under way side by side, which may not be stored yet.
    claims: Mutex<HashMap<Digest, Key>>,
}

/// `7` and `"7"` address the same record.
pub(super) fn id_digest(id: &Value) -> Digest {
    id.as_str().map_or_else(|| Digest::of_json(id), |text| Digest::of(text.as_bytes()))
}

impl<'a> Owners<'a> {
    pub(super) fn new(engine: &'a Engine, place: Place<'a>, ids: Digest) -> Self {
        let collection = format!("owners#{}#{ids}", place.route);
        Self { engine, route: place.route, ids, partition: place.partition, collection, claims: Mutex::default() }
    }

    /// The record other than `key` that owns the id, if there is one.
    pub(super) async fn rival(&self, id: Digest, key: &Key) -> Result<Option<Owner>> {
        let owner = self.engine.db.record::<Owner>(&self.item_key(id)).await?;
        Ok(owner.filter(|owner| {
            (owner.partition.as_str(), &owner.key) != (self.partition, key)
                && owner.until.is_none_or(|until| until > self.engine.now())
        }))
    }

    /// Reserves the id for `key`, or gives who has it.
    pub(super) async fn claim(&self, id: Digest, key: &Key) -> Result<Option<Owner>> {
        if let Some(rival) = self.rival(id, key).await? {
            return Ok(Some(rival));
        }
        let mut claims = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        let first = claims.entry(id).or_insert_with(|| key.clone());
        Ok((first != key).then(|| self.owner(first, None)))
    }

    /// Moves `key` from one id to another. `doubt` is until when its requests may still land.
    pub(super) fn writes(
        &self,
        key: &Key,
        from: Option<Digest>,
        to: Option<Digest>,
        doubt: Option<Timestamp>,
    ) -> Vec<Write> {
        if from == to {
            return Vec::new();
        }
        let put = |id, until| Write::put(self.item_key(id), &self.owner(key, until), Expect::Anything);
        let release = from.map(|id| match doubt {
            Some(until) => put(id, Some(until)),
            None => Write::delete(self.item_key(id), Expect::Anything),
        });
        release.into_iter().chain(to.map(|id| put(id, None))).collect()
    }

    /// What a record depends on while it waits for the id.
    pub(super) fn need(&self, id: Digest) -> Need {
        Need::new(NeedKind::Id, Place { route: self.route, partition: &self.ids.to_string() }, Key::new(id.to_string()))
    }

    /// Where the owners are, and those who wait for an id.
    pub(super) fn collections(&self) -> [String; 2] {
        [self.collection.clone(), self.need(Digest(0)).collection()]
    }

    /// Where something else is kept that concerns these ids, and goes with them.
    pub(super) fn note_key(&self, name: &str) -> ItemKey {
        ItemKey::new(&self.collection, format!("~{name}"))
    }

    fn owner(&self, key: &Key, until: Option<Timestamp>) -> Owner {
        Owner { partition: self.partition.to_owned(), key: key.clone(), until }
    }

    pub(super) fn item_key(&self, id: Digest) -> ItemKey {
        ItemKey::new(&self.collection, id.to_string())
    }
}
