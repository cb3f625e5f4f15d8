//! Before a run asks for reads: which partitions there are, and the events that are in no inbox yet.

use std::collections::BTreeSet;
use std::time::Duration;

use erpsync_core::config::{Config, Listing};
use erpsync_core::events::DueBatch;
use erpsync_core::job::JobId;
use erpsync_core::store::{Expect, ItemKey, Write};
use jiff::Timestamp;

use super::{RunAction, RunTrigger, Runner};
use crate::Engine;
use crate::error::Result;
use crate::jobs::Outcome;

/// A schedule takes a list of partitions that is this fresh. A person's run always asks.
const LIST_STAYS_FRESH: Duration = Duration::from_secs(900);

/// Events may never stop coming.
const LONGEST_WAIT_FOR_EVENTS: Duration = Duration::from_secs(20);
const LOOK_AT_EVENTS_AGAIN: Duration = Duration::from_millis(100);

impl Runner<'_> {
    pub(super) async fn prepare(&mut self) -> Result<Option<Outcome>> {
        if self.run.action != RunAction::Read || !self.run.keys.is_empty() || self.run.trigger == RunTrigger::Resume {
            return Ok(None);
        }
        let (engine, config) = (self.slice.engine, self.config.clone());
        let connections: BTreeSet<&String> =
            self.run.routes.iter().map(|route| &config.routes[route].source.connection).collect();
        let hears = |name: &&&String| config.connections[**name].webhook.is_some() && self.run.by_person();
        for &name in connections.iter().filter(hears) {
            let first = engine.db.range::<DueBatch>(&DueBatch::range(name, 1)).await?.pop();
            if first.is_some_and(|first| first.record.due_at == Timestamp::UNIX_EPOCH)
                && engine.now() < self.run.created_at + LONGEST_WAIT_FOR_EVENTS
            {
                engine.send(&JobId::Events(name.clone()), Duration::ZERO).await;
                return Ok(Some(Outcome::idle_until(engine.now() + LOOK_AT_EVENTS_AGAIN)));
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
        let (engine, key, connection) = (self.slice.engine, ItemKey::new("listed", name), &config.connections[name]);
        let listed_at = engine.db.get::<Timestamp>(&key).await?.map(|stored| stored.record);
        let is_fresh = listed_at.is_some_and(|at| engine.now() < at + LIST_STAYS_FRESH);
        if is_fresh && !self.run.by_person() && !connection.partitions.is_empty() {
            return Ok(());
        }
        let listed = match engine.listed_partitions(config, name).await {
            Ok(listed) => listed,
            Err(error) => {
                self.run.failures.push(error);
                return Ok(());
            }
        };
        let mut adopted = connection.clone();
        adopted.adopt_partitions(&listed);
        if adopted != *connection {
            // The run has asked for nothing yet, so it can still move on to that revision.
            let revision = engine.adopt_partitions(name, &connection.url, &listed).await?;
            let config = engine.config(revision).await?;
            if self.run.routes.iter().all(|route| config.routes.contains_key(route)) {
                (self.run.config, self.config) = (revision, config);
            }
        }
        let run = Write::put(super::Run::item_key(&self.run.id), &self.run, Expect::Anything);
        self.slice.commit(vec![Write::put(key, &engine.now(), Expect::Anything), run]).await
    }
}

impl Engine {
    pub(crate) async fn listed_partitions(&self, config: &Config, name: &str) -> Result<BTreeSet<String>, String> {
        let fail = |cause: &str| format!("connection `{name}` could not list its partitions: {cause}");
        let listed = self.connectors.partitions(config, name).await.map_err(|error| fail(&error.message))?;
        let except = config.connections[name].listing.iter().flat_map(|listing| &listing.except);
        let mut listed = BTreeSet::from_iter(listed);
        if listed.is_empty() {
            return Err(fail("it lists none, which may be for lack of rights"));
        }
        except.for_each(|name| _ = listed.remove(name));
        if listed.len() > Listing::MOST_PARTITIONS {
            return Err(fail(&format!("it lists more than {}", Listing::MOST_PARTITIONS)));
        }
        match listed.iter().find_map(|name| Some((name, erpsync_config::partition_name_fault(name)?))) {
            Some((name, fault)) => Err(fail(&format!("{:?}: {fault}", name.chars().take(100).collect::<String>()))),
            None => Ok(listed),
        }
    }
}
