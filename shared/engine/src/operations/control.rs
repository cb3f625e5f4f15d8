//! Switching a route's automation on and off, and cancelling a run.

use std::time::Duration;

use crate::base::{Deserialize, Error, Expect, JobId, JsonSchema, Request, Result, Serialize, Write};
use crate::dispatcher::Engine;
use crate::error::was_applied;
use crate::records::{Entry, InboxKey, IngestBatch, Resumed, RunTrigger, configs};
use crate::workers::run::RunView;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Switched {
    pub route: String,
    pub paused: bool,
    /// The run that handles what was waiting.
    pub run: Option<String>,
}

impl Engine {
    #[crate::boxed]
    pub async fn resume(&self, route: &str) -> Result<Switched> {
        let (revision, config) = self.active_config().await?;
        let source = &configs::route(&config, route)?.source.connection;
        let resumed = Resumed { since: self.now(), dealt_with: Default::default() };
        was_applied(self.db.commit(&[Write::put(Resumed::item_key(route), &resumed, Expect::Absent)]).await)?;
        // Events that a process stored just before it stopped are in no inbox yet.
        self.send(&JobId::Events(source.clone()), Duration::ZERO).await;
        // A pass over a mirror also starts its regular checks.
        let waiting = config.routes[route].mirror.is_some()
            || self.has_any(InboxKey::of_route(route, 1)).await?
            || self.has_any(IngestBatch::of_route(route, 1)).await?
            || self.has_any(Entry::range(route, None, None, 1)).await?;
        let run = waiting.then(|| self.new_run(RunTrigger::Resume, revision, vec![route.to_owned()]));
        if run.is_some() {
            self.launch(run.as_slice(), None).await?;
        }
        Ok(Switched { route: route.to_owned(), paused: false, run: run.map(|run| run.id) })
    }

    #[crate::boxed]
    pub async fn pause(&self, route: &str) -> Result<Switched> {
        configs::route(&self.active_config().await?.1, route)?;
        self.db.commit(&[Write::delete(Resumed::item_key(route), Expect::Anything)]).await?;
        Ok(Switched { route: route.to_owned(), paused: true, run: None })
    }

    /// Asks a run to end. Its state becomes `cancelled` once a worker has seen to it.
    #[crate::boxed]
    pub async fn cancel(&self, id: &str) -> Result<RunView> {
        let run = self.stored_run(id).await?;
        if run.ending.is_some() {
            return Err(Error::Invalid(format!("run `{id}` has ended already")));
        }
        self.submit(&JobId::Run(id.to_owned()), Request::Cancel).await?;
        Ok(run.into())
    }
}
