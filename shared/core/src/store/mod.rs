//! The transactional key-value store that holds all state except the rows themselves.
//!
//! [`Store`] is the small trait that each database implements. Everything else uses it through [`Db`], which adds typed
//! records and retries.

mod db;
mod memory;
mod rules;

use async_trait::async_trait;

pub use db::{Db, FORMAT, Stored};
pub use memory::MemoryStore;
pub use rules::{CommitDecision, decide_commit};

/// DynamoDB's limits, which every store enforces so that nothing works locally and fails on AWS.
pub mod limits {
    pub const WRITES_PER_COMMIT: usize = 100;
    pub const BYTES_PER_COMMIT: usize = 3_900_000;
    pub const VALUE_BYTES: usize = 390_000;
    pub const COLLECTION_BYTES: usize = 2048;
    pub const NAME_BYTES: usize = 1024;
}

/// Where an item is. Within a collection, items are ordered by the bytes of their names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemKey {
    pub collection: String,
    pub name: String,
}

impl ItemKey {
    pub fn new(collection: impl Into<String>, name: impl Into<String>) -> Self {
        Self { collection: collection.into(), name: name.into() }
    }
}

/// Identifies the commit that wrote an item. Random, so that a writer can recognise its own commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub key: ItemKey,
    pub revision: Revision,
    pub value: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    Anything,
    Absent,
    Revision(Revision),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub key: ItemKey,
    pub expect: Expect,
    /// `None` deletes the item.
    pub value: Option<Vec<u8>>,
}

/// Part of one collection.
#[derive(Clone, Debug, Default)]
pub struct Range {
    pub collection: String,
    /// Only names that start with this.
    pub prefix: String,
    /// Only names past this one, in the direction of reading. It need not exist, nor have the prefix.
    pub after: Option<String>,
    pub descending: bool,
    pub limit: usize,
}

impl Range {
    /// The first `limit` items of a collection.
    pub fn first(collection: impl Into<String>, limit: usize) -> Self {
        Self { collection: collection.into(), limit, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The write at this index did not find what it expected. Nothing was applied.
    #[error("a stored record changed while it was being updated")]
    Unexpected { write: usize },
    /// Another transaction was in the way, or the store throttles. Nothing was applied.
    #[error("the store is busy: {0}")]
    Busy(String),
    /// No usable answer came. A commit may have been applied.
    #[error("the store cannot be reached: {0}")]
    Unavailable(String),
    /// Trying again will not help: a limit is exceeded, rights are missing, or a record is unreadable.
    #[error("the store refused: {0}")]
    Refused(String),
}

/// Every read sees every commit that returned before it began. A read of several items may see
/// part of a commit that is under way.
#[async_trait]
pub trait Store: Send + Sync {
    async fn get(&self, key: &ItemKey) -> Result<Option<Item>, StoreError>;

    /// One answer per key, in the order asked. Takes any number of keys, repeated ones too.
    async fn get_many(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError>;

    /// Gives fewer than `limit` items only when there are no more.
    async fn range(&self, range: &Range) -> Result<Vec<Item>, StoreError>;

    /// Applies all writes or none, durably, and marks the items with `revision`.
    ///
    /// A commit may be repeated after a lost reply. If an expectation fails and an item that the
    /// commit puts already carries `revision`, the commit was applied before, and this succeeds.
    async fn commit(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError>;
}

/// Refuses a commit that exceeds the [`limits`], has an empty key, or writes an item twice.
pub fn check_commit(writes: &[Write]) -> Result<(), StoreError> {
    let refuse = |why: String| Err(StoreError::Refused(why));
    if writes.len() > limits::WRITES_PER_COMMIT {
        return refuse(format!("a commit has {} writes", writes.len()));
    }
    if writes.iter().map(Write::size).sum::<usize>() > limits::BYTES_PER_COMMIT {
        return refuse(format!("a commit is larger than {} bytes", limits::BYTES_PER_COMMIT));
    }
    for (index, Write { key, value, .. }) in writes.iter().enumerate() {
        let fits = (1..=limits::COLLECTION_BYTES).contains(&key.collection.len())
            && (1..=limits::NAME_BYTES).contains(&key.name.len());
        if !fits {
            return refuse(format!("the key of a record in `{}` is empty or too long", key.collection));
        }
        if value.as_ref().is_some_and(|value| value.len() > limits::VALUE_BYTES) {
            return refuse(format!("a record in `{}` is larger than {} bytes", key.collection, limits::VALUE_BYTES));
        }
        if writes[..index].iter().any(|earlier| earlier.key == *key) {
            return refuse(format!("a commit writes one record of `{}` twice", key.collection));
        }
    }
    Ok(())
}

impl Write {
    /// What the write counts towards [`limits::BYTES_PER_COMMIT`].
    pub fn size(&self) -> usize {
        self.key.collection.len() + self.key.name.len() + self.value.as_ref().map_or(0, Vec::len)
    }
}
