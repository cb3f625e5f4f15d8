//! Starting the clean-up by hand, and the data of routes that have left the configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::base::{
    Config, Deserialize, Error, Expect, JobId, JsonSchema, Range, Request, Result, Revisions, Rfc3339, Serialize,
    Stored, Timestamp, Write,
};
use crate::dispatcher::Engine;
use crate::records::{AT_ONCE, CleanUpTask, Listing, Partition, PartitionRef, RouteRemoval, next_after};
use crate::runtime::Pages;
use crate::workers::retention::{CleanUpFailure, OpenWork, holdings};

const ROUTES_PER_PART: usize = 20;
const PARTITIONS_PER_READ: usize = 500;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "CleanUp")]
pub struct CleanUp {
    /// Whether something is due, and so is being worked on.
    pub working: bool,
    /// When the next task is due, if none is due now.
    #[schemars(with = "Option<Rfc3339>")]
    pub next_at: Option<Timestamp>,
    /// The last failure, until that is tried again.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RemovedRoute {
    pub route: String,
    #[schemars(with = "Rfc3339")]
    pub removed_at: Timestamp,
    /// The partitions that have been read.
    pub partitions: u64,
    /// The rows of their ready versions.
    pub rows: u64,
    pub purging: bool,
    /// Why the purge has to wait.
    pub error: Option<String>,
}

impl Engine {
    /// Starts the clean-up that is due. It is safe to repeat, which also takes the job over from a process that died.
    #[crate::boxed]
    pub async fn clean_up(&self) -> Result<CleanUp> {
        let next_at = self.next_task_at().await?;
        let working = next_at.is_some_and(|at| at <= self.now());
        if working {
            self.wake_clean_up().await?;
        }
        let trouble = self.db.record::<CleanUpFailure>(&CleanUpFailure::item_key()).await?;
        let error = trouble.filter(|trouble| trouble.retry_at > self.now()).map(|trouble| trouble.error);
        Ok(CleanUp { working, next_at: next_at.filter(|_| !working), error })
    }

    async fn wake_clean_up(&self) -> Result<()> {
        if self.job(&JobId::CleanUp).await?.pending.is_none() {
            return self.submit(&JobId::CleanUp, Request::Wake).await;
        }
        self.send(&JobId::CleanUp, Duration::ZERO).await;
        Ok(())
    }

    /// The removed routes that still hold data, by name.
    #[crate::boxed]
    pub async fn removed_routes(&self, after: Option<String>) -> Result<Listing<RemovedRoute>> {
        let Some((_, config)) = self.configs.active().await? else {
            return Ok(Listing { items: Vec::new(), next: None });
        };
        let revisions = self.configs.revisions().await?;
        let collection = RouteRemoval::item_key("").collection;
        let page = self.db.range(&Range { collection, after, limit: ROUTES_PER_PART, ..Range::default() }).await?;
        let mut items = Vec::new();
        for removed in page.iter().filter(|removed| !config.routes.contains_key(&removed.key.name)) {
            let purging = revisions.purging.contains(&removed.key.name);
            if purging || self.holds_data(&removed.key.name).await? {
                items.push(self.removed_route(removed, purging).await?);
            }
        }
        Ok(Listing { items, next: next_after(&page, ROUTES_PER_PART) })
    }

    pub(super) async fn holds_data(&self, route: &str) -> Result<bool> {
        for range in holdings(route) {
            if self.has_any(range).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn removed_route(&self, removed: &Stored<RouteRemoval>, purging: bool) -> Result<RemovedRoute> {
        let (route, RouteRemoval { at, error }) = (removed.key.name.clone(), removed.record.clone());
        let range =
            Range::first(PartitionRef { route: &route, partition: "" }.state_key().collection, PARTITIONS_PER_READ);
        let mut view = RemovedRoute { route, removed_at: at, partitions: 0, rows: 0, purging, error };
        let mut pages = Pages::<Partition>::new(&self.db, range);
        while let Some(page) = pages.next().await? {
            view.partitions += page.len() as u64;
            view.rows += page.iter().map(|state| state.record.rows).sum::<u64>();
        }
        Ok(view)
    }

    /// Has a worker remove all that is stored of a route. Until it has, no configuration with that name is activated.
    #[crate::boxed]
    pub async fn purge(&self, route: &str) -> Result<RemovedRoute> {
        retry_on_conflict!(async {
            let stored = self.db.get::<Revisions>(&Revisions::item_key()).await?;
            let mut revisions = stored.as_ref().map(|stored| stored.record.clone()).unwrap_or_default();
            if let Some(active) = revisions.active
                && self.config(active).await?.routes.contains_key(route)
            {
                return Err(Error::Invalid(format!(
                    "route `{route}` is in the active configuration; remove it there and activate that first"
                )));
            }
            let removed = self.db.get::<RouteRemoval>(&RouteRemoval::item_key(route)).await?.ok_or_else(|| {
                Error::NotFound(format!(
                    "no data of a route `{route}` is kept; `erpsync removed` lists those that have some"
                ))
            })?;
            self.refuse_while_in_use(route).await?;
            if !revisions.purging.contains(route) {
                self.refuse_while_links_are_wanted(route).await?;
            }
            let view = RemovedRoute { error: None, ..self.removed_route(&removed, true).await? };
            revisions.purging.insert(route.to_owned());
            let writes = [
                Write::put(Revisions::item_key(), &revisions, Expect::unchanged(stored.as_ref())),
                RouteRemoval::write(route, removed.record.at),
                CleanUpTask::Purge { route: route.to_owned(), progress: Default::default() }.due(AT_ONCE),
            ];
            self.db.commit(&writes).await?;
            self.wake_clean_up().await?;
            Ok(view)
        })
    }

    /// Refuses while a run or read uses the route, since that would store again what a purge removes.
    pub(super) async fn refuse_while_in_use(&self, route: &str) -> Result<()> {
        let mut open = BTreeMap::new();
        // One of each sort will do, since a run can have thousands of reads.
        let sort = |work: &OpenWork| (matches!(work.job, JobId::Read { .. }), work.config, work.routes.clone());
        OpenWork::each(self, |work| _ = open.entry(sort(&work)).or_insert(work.job)).await?;
        for ((_, revision, routes), job) in open {
            let config = self.config(revision).await?;
            match job {
                JobId::Run(run) if reached_from(&config, &routes).contains(route) => {
                    return Err(Error::Invalid(format!(
                        "run {run} still works on route `{route}`; wait for its end, or use `erpsync cancel {run}`"
                    )));
                }
                JobId::Read { route: other, .. }
                    if other != route && reached_from(&config, &routes).contains(route) =>
                {
                    return Err(Error::Invalid(format!(
                        "a read of route `{other}` has not ended, and still dispatches records to `{route}`; let it end first"
                    )));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// The routes themselves, and those that they dispatch to or refresh, however indirectly.
fn reached_from<'a>(config: &'a Config, routes: &'a [String]) -> BTreeSet<&'a str> {
    let (mut reached, mut next) = (BTreeSet::new(), Vec::from_iter(routes));
    while let Some(name) = next.pop() {
        if let (true, Some(route)) = (reached.insert(name.as_str()), config.routes.get(name)) {
            next.extend(route.dispatch.iter().map(|rule| &rule.to).chain(route.refresh.iter().map(|rule| &rule.route)));
        }
    }
    reached
}
