//! The state of webhook loops, and declaring them closed.

use super::partitions::partitions_after;
use crate::base::{Deserialize, Error, Expect, JsonSchema, Result, Rfc3339, Serialize, Timestamp, Write, limits};
use crate::dispatcher::Engine;
use crate::records::{Listing, LoopState, Partition, PartitionRef, WebhookLoop, configs};

const PARTITIONS_PER_CALL: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Loop")]
pub struct WebhookView {
    pub route: String,
    pub partition: String,
    /// Only its path, unless the public address is known.
    pub url: String,
    #[serde(rename = "loop")]
    pub state: LoopState,
    #[schemars(with = "Option<Rfc3339>")]
    pub since: Option<Timestamp>,
    #[schemars(with = "Option<Rfc3339>")]
    pub last_event_at: Option<Timestamp>,
    /// Whether one more wider read is needed before a trickle read.
    pub gap: bool,
    /// Changes whose events may still come, since `grace` has not passed.
    pub awaited: u64,
    /// Changes whose events did not come, which made the loop suspect.
    pub missed: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "CollectingRoute")]
pub struct RouteWithLoop {
    pub route: String,
}

/// What one call to assume loops live did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AssumedLive {
    pub route: String,
    pub partitions: u64,
    /// Pass it as `after` until it is null, and add up the counts.
    pub next: Option<String>,
}

impl Engine {
    /// The routes that have a webhook loop, by name. With `partition`, only those that have it.
    #[crate::boxed]
    pub async fn routes_with_loop(&self, partition: Option<&str>) -> Result<Vec<RouteWithLoop>> {
        let (_, config) = self.active_config().await?;
        let takes = |name: &&String| config.has_loop(name) && configs::partitions(&config, name, partition).is_ok();
        Ok(config.routes.keys().filter(takes).map(|name| RouteWithLoop { route: name.clone() }).collect())
    }

    /// A route's webhook loops, by partition. A route that collects no events has none.
    #[crate::boxed]
    pub async fn webhooks(
        &self,
        route: &str,
        only: Option<&str>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Listing<WebhookView>> {
        let (_, config) = self.active_config().await?;
        let (places, next) =
            partitions_after(&config, route, only, after, if config.has_loop(route) { limit } else { 0 })?;
        let connection = &config.routes[route].source.connection;
        let url = self.webhook_url(&config, connection).unwrap_or_else(|| format!("/hooks/{connection}"));
        let states: Vec<Partition> = self.per_partition(&places, PartitionRef::state_key).await?;
        let items = places.iter().zip(self.loops(&places).await?).zip(states).map(|((place, webhook_loop), state)| {
            WebhookView {
                route: route.to_owned(),
                partition: place.partition.to_owned(),
                url: url.clone(),
                state: webhook_loop.state,
                since: webhook_loop.since,
                last_event_at: webhook_loop.last_event_at,
                gap: webhook_loop.state == LoopState::Live && webhook_loop.has_gap_after(state.wider_read),
                awaited: webhook_loop.awaited.len() as u64,
                missed: webhook_loop.missed,
            }
        });
        Ok(Listing { items: items.collect(), next })
    }

    #[crate::boxed]
    pub async fn assume_live(&self, route: &str, only: Option<&str>, after: Option<&str>) -> Result<AssumedLive> {
        let (_, config) = self.active_config().await?;
        let (places, next) = partitions_after(&config, route, only, after, PARTITIONS_PER_CALL)?;
        if !config.has_loop(route) {
            let needs = "a `webhook` on its connection, and an event trigger or `approach: trickle`";
            return Err(Error::Invalid(format!("route `{route}` collects no events; that needs {needs}")));
        }
        for places in places.chunks(limits::WRITES_PER_COMMIT) {
            retry_on_conflict!(async {
                let keys: Vec<_> = places.iter().copied().map(WebhookLoop::item_key).collect();
                let stored = self.db.get_many::<WebhookLoop>(&keys).await?;
                let writes = keys.into_iter().zip(stored).map(|(key, stored)| {
                    let mut webhook_loop = stored.as_ref().map(|stored| stored.record.clone()).unwrap_or_default();
                    webhook_loop.become_live(self.now(), 0);
                    Write::put(key, &webhook_loop, Expect::unchanged(stored.as_ref()))
                });
                Ok(self.db.commit(&writes.collect::<Vec<_>>()).await?)
            })?;
        }
        Ok(AssumedLive { route: route.to_owned(), partitions: places.len() as u64, next })
    }
}
