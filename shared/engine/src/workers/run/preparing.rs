//! A run's first stage: it waits for events that are in no inbox yet, and updates the lists of partitions.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Runner;
use crate::base::{Config, DueBatch, ItemKey, JobId, Result, Timestamp, Write};
use crate::records::{Run, RunAction, RunTrigger};
use crate::runtime::SliceEnd;
use crate::workers::activation::adopt_partitions;

/// A scheduled run reuses a list of partitions that is this fresh. A manual run always asks for a new one.
const LIST_STAYS_FRESH: Duration = Duration::from_secs(900);
/// Bounds the wait, since events may never stop coming.
const LONGEST_WAIT_FOR_EVENTS: Duration = Duration::from_secs(20);
const LOOK_AT_EVENTS_AGAIN: Duration = Duration::from_millis(100);

impl Runner<'_> {
    pub(super) async fn prepare(&mut self) -> Result<Option<SliceEnd>> {
        if self.run.action != RunAction::Read || !self.run.keys.is_empty() || self.run.trigger == RunTrigger::Resume {
            return Ok(None);
        }
        let (runtime, config) = (self.slice.runtime, self.config.clone());
        let connections: BTreeSet<&String> =
            self.run.routes.iter().map(|route| &config.routes[route].source.connection).collect();
        let hears = |name: &&&String| config.connections[**name].webhook.is_some() && self.run.is_manual();
        for &name in connections.iter().filter(hears) {
            let first = runtime.db.range::<DueBatch>(&DueBatch::range(name, 1)).await?.pop();
            if first.is_some_and(|first| first.record.due_at == Timestamp::UNIX_EPOCH)
                && runtime.now() < self.run.created_at + LONGEST_WAIT_FOR_EVENTS
            {
                runtime.send(&JobId::Events(name.clone()), Duration::ZERO).await;
                return Ok(Some(SliceEnd::idle_until(runtime.now() + LOOK_AT_EVENTS_AGAIN)));
            }
        }
        for name in connections.into_iter().filter(|name| config.connections[*name].listing.is_some()) {
            if self.run.partition.is_none() {
                self.list_partitions(&config, name).await?;
            }
        }
        Ok(None)
    }

    async fn list_partitions(&mut self, config: &Config, name: &str) -> Result<()> {
        let (runtime, key, connection) = (self.slice.runtime, ItemKey::new("listed", name), &config.connections[name]);
        let listed_at = runtime.db.record::<Timestamp>(&key).await?;
        let is_fresh = listed_at.is_some_and(|at| runtime.now() < at + LIST_STAYS_FRESH);
        if is_fresh && !self.run.is_manual() && !connection.partitions.is_empty() {
            return Ok(());
        }
        let listed = match runtime.listed_partitions(config, name).await {
            Ok(listed) => listed,
            Err(error) => {
                self.run.failures.push(error);
                return Ok(());
            }
        };
        let mut adopted = connection.clone();
        adopted.adopt_partitions(&listed);
        if adopted != *connection {
            // The run has requested nothing yet, so it can still switch to that revision.
            let revision = adopt_partitions(runtime, name, &connection.url, &listed).await?;
            let config = runtime.config(revision).await?;
            if self.run.routes.iter().all(|route| config.routes.contains_key(route)) {
                (self.run.config, self.config) = (revision, config);
            }
        }
        let run = Write::overwrite(Run::item_key(&self.run.id), &self.run);
        self.slice.commit(vec![Write::overwrite(key, &runtime.now()), run]).await
    }
}
