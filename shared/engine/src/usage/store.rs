//! Counts DynamoDB capacity units. Reads are strongly consistent, and a commit of several writes is a transaction.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use erpsync_core::store::{Item, ItemKey, Range, Revision, Store, StoreError, Write};

use super::Meter;
use crate::error::Result;

const READ_UNIT: usize = 4096;
const WRITE_UNIT: usize = 1024;
/// The four attributes' names, and the revision.
const OVERHEAD: usize = 21;
const MOST_SIZES_KEPT: usize = 1000;

struct MeteredStore {
    inner: Arc<dyn Store>,
    meter: Meter,
    /// The sizes of items above one unit. A write is billed by the item that it replaces, if that is larger.
    large: Mutex<HashMap<ItemKey, usize>>,
}

impl Meter {
    pub fn store(&self, inner: Arc<dyn Store>) -> Arc<dyn Store> {
        Arc::new(MeteredStore { inner, meter: self.clone(), large: Mutex::default() })
    }
}

fn size(key: &ItemKey, value: &[u8]) -> usize {
    OVERHEAD + key.collection.len() + key.name.len() + value.len()
}

/// Finding nothing costs a unit too.
fn units(bytes: usize, unit: usize) -> u64 {
    bytes.div_ceil(unit).max(1) as u64
}

impl MeteredStore {
    fn large(&self) -> MutexGuard<'_, HashMap<ItemKey, usize>> {
        self.large.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note_size(&self, key: &ItemKey, value: &[u8]) -> usize {
        let bytes = size(key, value);
        if bytes > WRITE_UNIT {
            let mut large = self.large();
            if large.len() >= MOST_SIZES_KEPT {
                large.clear();
            }
            large.insert(key.clone(), bytes);
        }
        bytes
    }

    fn units_of_one(&self, item: Option<&Item>) -> u64 {
        units(item.map_or(0, |item| self.note_size(&item.key, &item.value)), READ_UNIT)
    }

    fn count_read(&self, items: usize, units: u64) {
        self.meter.add(|usage| {
            usage.reads += 1;
            usage.items_read += items as u64;
            usage.read_units += units;
        });
    }
}

#[async_trait]
impl Store for MeteredStore {
    async fn get(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        self.inner.get(key).await.inspect(|item| self.count_read(1, self.units_of_one(item.as_ref())))
    }

    /// Each item is rounded up by itself.
    async fn get_many(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        let items = self.inner.get_many(keys).await?;
        let distinct: BTreeMap<_, _> = keys.iter().zip(&items).collect();
        self.count_read(keys.len(), distinct.values().map(|item| self.units_of_one(item.as_ref())).sum());
        Ok(items)
    }

    /// The items are rounded up together.
    async fn range(&self, range: &Range) -> Result<Vec<Item>, StoreError> {
        let items = self.inner.range(range).await?;
        let bytes = items.iter().map(|item| self.note_size(&item.key, &item.value)).sum();
        self.count_read(items.len().max(1), units(bytes, READ_UNIT));
        Ok(items)
    }

    /// A commit whose condition fails costs as much as one that is applied.
    async fn commit(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        let of_write = |write: &Write| {
            let before = self.large().get(&write.key).copied().unwrap_or(0);
            units(before.max(size(&write.key, write.value.as_deref().unwrap_or_default())), WRITE_UNIT)
        };
        let units = writes.iter().map(of_write).sum::<u64>() * if writes.len() > 1 { 2 } else { 1 };
        self.meter.add(|usage| {
            usage.commits += 1;
            usage.items_written += writes.len() as u64;
            usage.write_units += units;
        });
        self.inner.commit(revision, writes).await?;
        for write in writes {
            self.large().remove(&write.key);
            self.note_size(&write.key, write.value.as_deref().unwrap_or_default());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use erpsync_core::store::{Expect, MemoryStore};

    use super::*;

    fn key(name: &str) -> ItemKey {
        ItemKey::new("c", name)
    }

    fn put(name: &str, bytes: usize) -> Write {
        Write { key: key(name), expect: Expect::Absent, value: Some(vec![0; bytes - size(&key(name), &[])]) }
    }

    #[tokio::test]
    async fn writes_cost_by_the_kilobyte_doubled_in_a_transaction_even_if_it_fails() {
        let meter = Meter::default();
        let store = meter.store(Arc::new(MemoryStore::default()));
        let cost = async |writes: &[Write], revision| {
            (store.commit(Revision(revision), writes).await.is_ok(), meter.take().write_units)
        };
        assert_eq!(cost(&[put("a", 1024)], 1).await, (true, 1));
        assert_eq!(cost(&[put("b", 1025), put("c", 3000)], 2).await, (true, 10));
        assert_eq!(cost(&[put("c", 100), put("d", 100)], 3).await, (false, 8));
        assert_eq!(cost(&[Write::delete(key("c"), Expect::Anything)], 4).await, (true, 3));
        assert_eq!(cost(&[put("c", 100)], 5).await, (true, 1));
    }

    #[tokio::test]
    async fn reads_by_key_are_rounded_up_one_by_one_and_a_range_as_a_whole() {
        let meter = Meter::default();
        let store = meter.store(Arc::new(MemoryStore::default()));
        store.commit(Revision(1), &[put("a", 100), put("b", 100), put("c", 4097)]).await.unwrap();
        store.get(&key("missing")).await.unwrap();
        assert_eq!(meter.take().read_units, 1);
        store.get_many(&["a", "a", "b", "c", "missing"].map(key)).await.unwrap();
        assert_eq!(meter.take().read_units, 5);
        store.range(&Range::first("c", 10)).await.unwrap();
        assert_eq!(meter.take().read_units, 2);
    }
}
