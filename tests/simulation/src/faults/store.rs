//! The store as one process sees it.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::store::{Item, ItemKey, Range, Revision, Store, StoreError, Write};
use tokio::time::{Instant, sleep_until};

use super::{CoveragePoint, Fault, Process};
use crate::promises;
use crate::world::lock;

const LATENCY: Duration = Duration::from_millis(12);
const LONGEST_COMMIT: Duration = Duration::from_millis(250);
const DOWN_FOR: Duration = Duration::from_secs(4);

impl Process {
    async fn reach_store(&self, death: Option<Fault>) -> Result<(), StoreError> {
        self.network_delay(LATENCY, death).await;
        if self.invocation().store_down_until.is_some_and(|until| Instant::now() < until) {
            Err(StoreError::Unavailable("the store is down".into()))
        } else if self.injects(Fault::StoreBusy) {
            Err(StoreError::Busy("throttled".into()))
        } else {
            Ok(())
        }
    }

    /// What was read is a little old by the time it arrives.
    async fn read<T>(&self, read: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        self.reach_store(None).await?;
        let answer = read.await;
        self.network_delay(LATENCY, None).await;
        answer
    }

    async fn visible_items(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        let stored = self.world.store.get_many(keys).await?;
        let mut invisible = lock(&self.world.invisible);
        invisible.reveal_due();
        Ok(keys.iter().zip(stored).map(|(key, item)| invisible.item(key, item)).collect())
    }

    async fn visible_range(&self, range: &Range) -> Result<Vec<Item>, StoreError> {
        let hidden = lock(&self.world.invisible).reveal_due();
        if hidden == 0 {
            return self.world.store.range(range).await;
        }
        let stored =
            self.world.store.range(&Range { limit: range.limit.saturating_add(hidden), ..range.clone() }).await?;
        let visible = lock(&self.world.invisible).range(range, stored.clone());
        if !visible.iter().eq(stored.iter().take(range.limit)) {
            self.world.cover(CoveragePoint::PartOfCommitRead);
        }
        Ok(visible)
    }

    /// A commit is decided at once, but its items may show one by one. Until they have, it does not return, and
    /// other commits of those items wait.
    async fn apply(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        let world = &self.world;
        let blocked_until = || lock(&world.invisible).blocks_until(writes);
        while let Some(until) = blocked_until() {
            sleep_until(until).await;
        }
        let is_torn = writes.len() > 1 && world.injects(Fault::TornCommit);
        let keys = Vec::from_iter(writes.iter().filter(|_| is_torn).map(|write| write.key.clone()));
        let before = world.store.get_many(&keys).await?;
        let result = world.store.commit(revision, writes).await;
        self.log(format_args!("commit {result:?}{}", Shown(writes)));
        let mut ends = None;
        for (key, item) in keys.into_iter().zip(before).filter(|_| result.is_ok()) {
            let until = Instant::now() + world.up_to(LONGEST_COMMIT);
            lock(&world.invisible).hide(key, item, until);
            ends = ends.max(Some(until));
        }
        promises::after_commit(self, revision, writes, &result).await;
        if let Some(ends) = ends {
            sleep_until(ends).await;
        }
        result
    }
}

#[async_trait]
impl Store for Process {
    async fn get(&self, key: &ItemKey) -> Result<Option<Item>, StoreError> {
        self.log(format_args!("get {} {:?}", key.collection, key.name));
        Ok(self.read(self.visible_items(std::slice::from_ref(key))).await?.remove(0))
    }

    async fn get_many(&self, keys: &[ItemKey]) -> Result<Vec<Option<Item>>, StoreError> {
        self.log(format_args!("get {keys:?}"));
        self.read(self.visible_items(keys)).await
    }

    async fn range(&self, range: &Range) -> Result<Vec<Item>, StoreError> {
        self.log(format_args!("{range:?}"));
        self.read(self.visible_range(range)).await
    }

    async fn commit(&self, revision: Revision, writes: &[Write]) -> Result<(), StoreError> {
        self.reach_store(Some(Fault::DeathBeforeCommit)).await?;
        let is_throttled = *lock(&self.world.entries_throttled_until) > Some(self.world.now());
        if is_throttled && writes.iter().any(|write| write.key.collection.starts_with("entries#")) {
            return Err(StoreError::Busy("the entries are throttled".into()));
        }
        let result = self.apply(revision, writes).await;
        self.network_delay(LATENCY, Some(Fault::DeathAfterCommit)).await;
        if self.injects(Fault::StoreDown) {
            self.invocation().store_down_until = Some(Instant::now() + DOWN_FOR);
        } else if !self.injects(Fault::CommitReplyLost) {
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
