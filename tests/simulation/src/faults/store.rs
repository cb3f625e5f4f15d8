//! The store as one process sees it.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::store::{Item, ItemKey, Range, Revision, Store, StoreError, Write};
use tokio::time::Instant;

use super::{Fault, Process};
use crate::promises;

const LATENCY: Duration = Duration::from_millis(12);
const DOWN_FOR: Duration = Duration::from_secs(4);

impl Process {
    async fn reach_store(&self, death: Option<Fault>) -> Result<(), StoreError> {
        self.travel(LATENCY, death).await;
        if self.turn().store_down_until.is_some_and(|until| Instant::now() < until) {
            Err(StoreError::Unavailable("the store is down".into()))
        } else if self.strikes(Fault::StoreBusy) {
            Err(StoreError::Busy("throttled".into()))
        } else {
            Ok(())
        }
    }

    /// What was read is a little old by the time it arrives.
    async fn read<T>(&self, read: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        self.reach_store(None).await?;
        let answer = read.await;
        self.travel(LATENCY, None).await;
        answer
    }
}

#[async_trait]
impl Store for Process {
    async fn get(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        self.log(format_args!("get {} {:?}", key.collection, key.name));
        self.read(self.world.store.get(key)).await
    }

    async fn get_many(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        self.log(format_args!("get {keys:?}"));
        self.read(self.world.store.get_many(keys)).await
    }

    async fn range(&self, range: &Range) -> Result<Vec<Item>, StoreError> {
        self.log(format_args!("{range:?}"));
        self.read(self.world.store.range(range)).await
    }

    async fn commit(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        self.reach_store(Some(Fault::DeathBeforeCommit)).await?;
        let result = self.world.store.commit(revision, writes).await;
        self.log(format_args!("commit {result:?}{}", Shown(writes)));
        promises::after_commit(self, revision, writes, &result).await;
        self.travel(LATENCY, Some(Fault::DeathAfterCommit)).await;
        if self.strikes(Fault::StoreDown) {
            self.turn().store_down_until = Some(Instant::now() + DOWN_FOR);
        } else if !self.strikes(Fault::CommitReplyLost) {
            return result;
        }
        Err(StoreError::Unavailable("no reply came".into()))
    }
}

struct Shown<'a>(&'a [Write]);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|Write { key, value, .. }| {
            let value = value.as_deref().map_or("deleted".into(), String::from_utf8_lossy);
            write!(f, "\n    {} {:?} {value}", key.collection, key.name)
        })
    }
}
