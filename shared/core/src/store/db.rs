use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Expect, Item, ItemKey, Range, Revision, Store, StoreError, Write};

/// The format of the records that this release writes.
pub const FORMAT: u32 = 1;

const TRIES: u32 = 7;
const FIRST_PAUSE: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    record: T,
}

/// A record with what is needed to replace it safely.
#[derive(Clone, Debug)]
pub struct Stored<T> {
    pub key: ItemKey,
    pub revision: Revision,
    pub record: T,
}

impl<T: DeserializeOwned> Stored<T> {
    pub fn decode(item: Item) -> Result<Self, StoreError> {
        let refuse = |why: String| {
            StoreError::Refused(format!("the record `{}` in `{}` {why}", item.key.name, item.key.collection))
        };
        let unreadable = |error: serde_json::Error| refuse(format!("is unreadable: {error}"));
        let envelope: Envelope<&RawValue> = serde_json::from_slice(&item.value).map_err(unreadable)?;
        if envelope.format > FORMAT {
            return Err(refuse(format!("has format {}, which needs a newer erpsync", envelope.format)));
        }
        let record = serde_json::from_str(envelope.record.get()).map_err(unreadable)?;
        Ok(Self { key: item.key, revision: item.revision, record })
    }
}

impl Expect {
    /// Expects the item to be as it was when it was read.
    pub fn unchanged<T>(read: Option<&Stored<T>>) -> Self {
        read.map_or(Self::Absent, |stored| Self::Revision(stored.revision))
    }
}

impl Write {
    pub fn put(key: ItemKey, record: &impl Serialize, expect: Expect) -> Self {
        let value = serde_json::to_vec(&Envelope { format: FORMAT, record }).expect("records serialize to JSON");
        Self { key, expect, value: Some(value) }
    }

    pub fn delete(key: ItemKey, expect: Expect) -> Self {
        Self { key, expect, value: None }
    }

    /// Puts the record, whatever is there.
    pub fn overwrite(key: ItemKey, record: &impl Serialize) -> Self {
        Self::put(key, record, Expect::Anything)
    }
}

/// A [`Store`] of typed records, which retries after contention, throttling and lost replies.
#[derive(Clone)]
pub struct Db {
    store: Arc<dyn Store>,
    random: Arc<Mutex<fastrand::Rng>>,
}

impl Db {
    /// `seed` must differ between processes, since it makes their revisions differ.
    pub fn new(store: Arc<dyn Store>, seed: u64) -> Self {
        Self { store, random: Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))) }
    }

    pub fn random(&self) -> u64 {
        self.random.lock().unwrap_or_else(PoisonError::into_inner).u64(..)
    }

    pub async fn get<T: DeserializeOwned>(&self, key: &ItemKey) -> Result<Option<Stored<T>>, StoreError> {
        self.retrying(|| self.store.get(key)).await?.map(Stored::decode).transpose()
    }

    /// For a caller that will not replace the record, and so needs no revision.
    pub async fn record<T: DeserializeOwned>(&self, key: &ItemKey) -> Result<Option<T>, StoreError> {
        Ok(self.get::<T>(key).await?.map(|stored| stored.record))
    }

    /// Reads a record that another one refers to, and so waits briefly for it to become visible.
    pub async fn get_referenced<T: DeserializeOwned>(&self, key: &ItemKey) -> Result<Option<Stored<T>>, StoreError> {
        self.read_until(|| self.get(key), Option::is_some).await
    }

    /// Repeats `read` for about a second, until its result `is_complete`, and returns the last result either way. This
    /// is needed because the items of a commit in progress become visible one by one.
    pub async fn read_until<T, E, F>(&self, read: impl Fn() -> F, is_complete: impl Fn(&T) -> bool) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>>,
    {
        for doublings in 0..TRIES - 1 {
            if let Some(complete) = Some(read().await?).filter(&is_complete) {
                return Ok(complete);
            }
            tokio::time::sleep(FIRST_PAUSE * (1 << doublings)).await;
        }
        read().await
    }

    pub async fn get_many<T: DeserializeOwned>(&self, keys: &[ItemKey]) -> Result<Vec<Option<Stored<T>>>, StoreError> {
        let items = self.retrying(|| self.store.get_many(keys)).await?;
        items.into_iter().map(|item| item.map(Stored::decode).transpose()).collect()
    }

    pub async fn range<T: DeserializeOwned>(&self, range: &Range) -> Result<Vec<Stored<T>>, StoreError> {
        self.retrying(|| self.store.range(range)).await?.into_iter().map(Stored::decode).collect()
    }

    /// Applies all writes or none, and gives the revision that the items now have.
    ///
    /// [`StoreError::Unexpected`] can also follow a commit that was applied, if its reply was lost and
    /// another writer has replaced all that it put. Callers read again and decide from what they find.
    pub async fn commit(&self, writes: &[Write]) -> Result<Revision, StoreError> {
        let revision = Revision(self.random());
        self.retrying(|| self.store.commit(revision, writes)).await?;
        Ok(revision)
    }

    async fn retrying<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut pause = FIRST_PAUSE;
        let mut unanswered = None;
        for _ in 1..TRIES {
            match attempt().await {
                Err(StoreError::Busy(_)) => {}
                Err(error @ StoreError::Unavailable(_)) => unanswered = Some(error),
                settled => return settled,
            }
            let jitter = Duration::from_micros(self.random() % pause.as_micros() as u64);
            tokio::time::sleep(pause / 2 + jitter).await;
            pause *= 2;
        }
        match attempt().await {
            // `Busy` promises that nothing was applied, which an earlier try may have made untrue.
            Err(busy @ StoreError::Busy(_)) => Err(unanswered.unwrap_or(busy)),
            last => last,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_a_newer_format_is_refused_by_name() {
        let item = Item {
            key: ItemKey::new("config", "active"),
            revision: Revision(1),
            value: br#"{"format":2,"record":7}"#.to_vec(),
        };
        let error = Stored::<u32>::decode(item).unwrap_err().to_string();
        assert!(error.contains("`active` in `config` has format 2"), "{error}");
    }
}
