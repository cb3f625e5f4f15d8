use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use super::{CommitDecision, Item, ItemKey, Range, Revision, Store, StoreError, Write, check_commit, decide_commit};

/// Items by collection, then by the bytes of their names.
type Collections = BTreeMap<String, BTreeMap<Vec<u8>, Item>>;

/// A [`Store`] that lasts as long as the process. Its calls never wait, so a simulation stays repeatable.
#[derive(Debug, Default)]
pub struct MemoryStore {
    collections: Mutex<Collections>,
}

impl MemoryStore {
    fn lock(&self) -> MutexGuard<'_, Collections> {
        self.collections.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn find<'a>(collections: &'a Collections, key: &ItemKey) -> Option<&'a Item> {
    collections.get(&key.collection)?.get(key.name.as_bytes())
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        Ok(find(&self.lock(), key).cloned())
    }

    async fn get_many(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        let collections = self.lock();
        Ok(keys.iter().map(|key| find(&collections, key).cloned()).collect())
    }

    async fn range(&self, range: &Range) -> Result<Vec<Item>, StoreError> {
        let collections = self.lock();
        let (Some(collection), Some(span)) = (collections.get(&range.collection), range.span()) else {
            return Ok(Vec::new());
        };
        let items = collection.range(span).map(|(_, item)| item.clone());
        Ok(if range.descending { items.rev().take(range.limit).collect() } else { items.take(range.limit).collect() })
    }

    async fn commit(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        check_commit(writes)?;
        let mut collections = self.lock();
        let found: Vec<_> = writes.iter().map(|write| Some(find(&collections, &write.key)?.revision)).collect();
        if decide_commit(revision, writes, &found)? == CommitDecision::AppliedBefore {
            return Ok(());
        }
        for Write { key, value, .. } in writes {
            let collection = collections.entry(key.collection.clone()).or_default();
            let name = key.name.as_bytes();
            match value {
                Some(value) => {
                    collection.insert(name.into(), Item { key: key.clone(), revision, value: value.clone() })
                }
                None => collection.remove(name),
            };
        }
        Ok(())
    }
}
