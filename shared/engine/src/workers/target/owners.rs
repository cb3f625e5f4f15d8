//! Each target id has one owner, so that no record overwrites or deletes another's.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::base::{Deserialize, Digest, Expect, ItemKey, Key, Result, Serialize, Timestamp, Value, Write};
use crate::records::{Dependency, DependencyKind, PartitionRef};
use crate::runtime::Runtime;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub partition: String,
    pub key: Key,
    /// Set if the owner has released the id while one of its requests may still take effect.
    pub until: Option<Timestamp>,
}

/// The owners of one set of target ids. Only the lane's worker writes them, so its lease guards them.
pub(crate) struct Owners<'a> {
    runtime: &'a Runtime,
    route: &'a str,
    partition: &'a str,
    ids: Digest,
    collection: String,
    /// The claims of the records that are under way concurrently, which may not be stored yet.
    claims: Mutex<HashMap<Digest, Key>>,
}

/// `7` and `"7"` address the same record.
pub(crate) fn id_digest(id: &Value) -> Digest {
    id.as_str().map_or_else(|| Digest::of_json(id), |text| Digest::of(text.as_bytes()))
}

impl<'a> Owners<'a> {
    pub(crate) fn new(runtime: &'a Runtime, place: PartitionRef<'a>, ids: Digest) -> Self {
        let collection = format!("owners#{}#{ids}", place.route);
        Self { runtime, route: place.route, ids, partition: place.partition, collection, claims: Mutex::default() }
    }

    /// The record other than `key` that owns the id, if there is one.
    async fn rival(&self, id: Digest, key: &Key) -> Result<Option<Owner>> {
        let owner = self.runtime.db.record::<Owner>(&self.item_key(id)).await?;
        Ok(owner.filter(|owner| {
            (owner.partition.as_str(), &owner.key) != (self.partition, key)
                && owner.until.is_none_or(|until| until > self.runtime.now())
        }))
    }

    /// This partition's record that has the id.
    pub(crate) async fn owner_of(&self, id: Digest) -> Result<Option<Key>> {
        let owner = self.runtime.db.record::<Owner>(&self.item_key(id)).await?;
        Ok(owner.filter(|owner| owner.partition == self.partition && owner.until.is_none()).map(|owner| owner.key))
    }

    /// Reserves the id for `key`, or returns its present owner.
    pub(crate) async fn claim(&self, id: Digest, key: &Key) -> Result<Option<Owner>> {
        if let Some(rival) = self.rival(id, key).await? {
            return Ok(Some(rival));
        }
        let mut claims = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        let first = claims.entry(id).or_insert_with(|| key.clone());
        Ok((first != key).then(|| self.owner(first, None)))
    }

    /// Moves `key` from one id to another. `unconfirmed` is the time until which its requests may still take effect.
    pub(crate) fn writes(
        &self,
        key: &Key,
        from: Option<Digest>,
        to: Option<Digest>,
        unconfirmed: Option<Timestamp>,
    ) -> Vec<Write> {
        if from == to {
            return Vec::new();
        }
        let put = |id, until| Write::overwrite(self.item_key(id), &self.owner(key, until));
        let release = from.map(|id| match unconfirmed {
            Some(until) => put(id, Some(until)),
            None => Write::delete(self.item_key(id), Expect::Anything),
        });
        release.into_iter().chain(to.map(|id| put(id, None))).collect()
    }

    /// The dependency of a record that waits for the id.
    pub(crate) fn need(&self, id: Digest) -> Dependency {
        let ids = PartitionRef { route: self.route, partition: &self.ids.to_string() };
        Dependency::new(DependencyKind::Id, ids, Key::new(id.to_string()))
    }

    /// The collections of the owners, and of the records that wait for an id.
    pub(super) fn collections(&self) -> [String; 2] {
        [self.collection.clone(), self.need(Digest(0)).collection()]
    }

    /// The key of a note that concerns this set of ids, and is purged with it.
    pub(crate) fn note_key(&self, name: &str) -> ItemKey {
        ItemKey::new(&self.collection, format!("~{name}"))
    }

    fn owner(&self, key: &Key, until: Option<Timestamp>) -> Owner {
        Owner { partition: self.partition.to_owned(), key: key.clone(), until }
    }

    pub(crate) fn item_key(&self, id: Digest) -> ItemKey {
        ItemKey::new(&self.collection, id.to_string())
    }
}
