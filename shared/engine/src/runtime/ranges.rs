//! Reads many records cheaply. DynamoDB bills 4 kB for each that is read by key, but adds up the sizes in a range.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use erpsync_core::store::Db;

use crate::base::{DeserializeOwned, ItemKey, Range, Result, StoreError, Stored};
use crate::records::next_after;

/// For fewer keys, a range read saves too little to be worth a second request.
const FEWEST_IN_RANGE: usize = 16;

/// Like `get_many`, but uses a range read for keys that are adjacent. Keys beyond that range are read one by one.
pub(crate) async fn get_adjacent<T: DeserializeOwned>(db: &Db, keys: &[ItemKey]) -> Result<Vec<Option<T>>, StoreError> {
    let are_neighbours = keys.is_sorted_by(|a, b| a.collection == b.collection && a.name < b.name);
    if keys.len() < FEWEST_IN_RANGE || !are_neighbours {
        return by_key(db, keys).await;
    }
    // A range begins behind a name, so the first is read by key too.
    let (first, others) = (&keys[0], &keys[1..]);
    let (collection, after) = (first.collection.clone(), Some(first.name.clone()));
    let page = db.range::<T>(&Range { collection, after, limit: others.len(), ..Range::default() }).await?;
    let reached =
        page.get(others.len() - 1).map_or(others.len(), |last| others.partition_point(|key| *key <= last.key));
    let mut found: BTreeMap<_, _> = page.into_iter().map(|stored| (stored.key, stored.record)).collect();
    let mut records = by_key(db, &[&keys[..1], &others[reached..]].concat()).await?;
    records.splice(1..1, others[..reached].iter().map(|key| found.remove(key)));
    Ok(records)
}

async fn by_key<T: DeserializeOwned>(db: &Db, keys: &[ItemKey]) -> Result<Vec<Option<T>>, StoreError> {
    Ok(db.get_many(keys).await?.into_iter().map(|stored| Some(stored?.record)).collect())
}

/// Reads a range to its end, a page of its `limit` at a time.
pub(crate) struct Pages<'a, T> {
    db: &'a Db,
    rest: Option<Range>,
    record: PhantomData<fn() -> T>,
}

impl<'a, T: DeserializeOwned> Pages<'a, T> {
    pub(crate) fn new(db: &'a Db, range: Range) -> Self {
        Self { db, rest: Some(range), record: PhantomData }
    }

    /// The last page may be empty.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Stored<T>>>, StoreError> {
        let Some(range) = self.rest.take() else { return Ok(None) };
        let page = self.db.range(&range).await?;
        self.rest = next_after(&page, range.limit).map(|after| Range { after: Some(after), ..range });
        Ok(Some(page))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use erpsync_core::store::{Expect, MemoryStore, Write};

    use super::*;
    use crate::usage::Meter;

    #[tokio::test]
    async fn it_answers_as_a_read_by_key_does_and_neighbours_share_their_units() {
        let key = |number: usize| ItemKey::new("c", format!("{number:03}"));
        for stored_step in [1, 2, 3, 200] {
            let meter = Meter::default();
            let db = Db::new(meter.store(Arc::new(MemoryStore::default())), 1);
            let put = |number| Write::put(key(number), &number, Expect::Absent);
            db.commit(&Vec::from_iter((0..100).step_by(stored_step).map(put))).await.unwrap();
            for (first, step) in [(0, 1), (1, 1), (0, 2), (1, 3), (90, 1)] {
                let mut keys = Vec::from_iter((first..).step_by(step).take(40).map(key));
                let expected = by_key::<usize>(&db, &keys).await.unwrap();
                meter.take();
                assert_eq!(get_adjacent::<usize>(&db, &keys).await.unwrap(), expected);
                assert!(step > 1 || meter.take().read_units == 2);
                keys.swap(3, 30);
                assert_eq!(get_adjacent::<usize>(&db, &keys).await.unwrap(), by_key(&db, &keys).await.unwrap());
            }
        }
    }
}
