//! Connections at a glance, and their subscriptions.

use erpsync_core::config::NO_CONNECTION;

use crate::base::{
    Config, Connection, Deserialize, Error, Expect, JsonSchema, Result, Rfc3339, Serialize, Timestamp, Write,
};
use crate::dispatcher::Engine;
use crate::records::Listing;
use crate::runtime::Writer;
use crate::workers::activation::{adopt_partitions, plan_upkeep, takes_consent};
use crate::workers::upkeep::{PARTITIONS_AT_ONCE, Subscriber, SubscriptionScope, SubscriptionView, UpkeepRound};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Connection")]
pub struct ConnectionView {
    pub connection: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub partitions: u64,
    /// The routes that collect its events.
    pub collecting_routes: Vec<String>,
    pub has_webhook: bool,
    pub webhook_url: Option<String>,
    /// Whether erpsync can subscribe to its events.
    pub subscribes: bool,
    pub takes_consent: bool,
    /// Why it cannot be used until a person has acted.
    pub needs_consent: Option<String>,
    /// When upkeep last checked its tokens and subscriptions. `upkeep_error` says what failed then.
    #[schemars(with = "Option<Rfc3339>")]
    pub kept_up_at: Option<Timestamp>,
    pub upkeep_error: Option<String>,
}

pub(super) fn connection<'a>(config: &'a Config, name: &str) -> Result<&'a Connection> {
    let connection = config.connections.get(name).filter(|_| name != NO_CONNECTION);
    connection.ok_or_else(|| Error::NotFound(format!("the active configuration has no connection `{name}`")))
}

impl Engine {
    #[crate::boxed]
    pub async fn connections(&self) -> Result<Vec<ConnectionView>> {
        let (_, config) = self.active_config().await?;
        let mut views = Vec::new();
        for (name, connection) in config.connections.iter().filter(|(name, _)| *name != NO_CONNECTION) {
            let (round, takes_consent) = (self.last_upkeep(&config, name).await?, takes_consent(connection));
            let lacking = if takes_consent {
                async { self.connectors.consent(&config, name).await?.why_needed().await }.await
            } else {
                Ok(None)
            };
            let routes = config.routes.iter().filter(|(_, route)| route.source.connection == *name);
            let collecting = routes.filter(|(name, route)| route.collecting_triggers(name).next().is_some());
            views.push(ConnectionView {
                connection: name.clone(),
                kind: connection.kind.clone(),
                partitions: connection.partitions.len() as u64,
                collecting_routes: collecting.map(|(name, _)| name.clone()).collect(),
                has_webhook: connection.webhook.is_some(),
                webhook_url: self.webhook_url(&config, name),
                subscribes: self.systems.capabilities(connection).subscriptions.is_some()
                    && connection.webhook.is_some(),
                takes_consent,
                needs_consent: lacking.unwrap_or_else(|error| Some(error.message)),
                kept_up_at: round.ended_at,
                upkeep_error: round.error,
            });
        }
        Ok(views)
    }

    pub(super) async fn last_upkeep(&self, config: &Config, name: &str) -> Result<UpkeepRound> {
        if self.systems.capabilities(&config.connections[name]).subscriptions.is_none() {
            return Ok(UpkeepRound::default());
        }
        Ok(self.db.record(&UpkeepRound::item_key(name)).await?.unwrap_or_default())
    }

    /// Subscribes a few partitions to their events. From then on, upkeep keeps them subscribed.
    #[crate::boxed]
    pub async fn subscribe(
        &self,
        name: &str,
        only: Option<&str>,
        after: Option<&str>,
    ) -> Result<Listing<SubscriptionView>> {
        let (_, mut config) = self.active_config().await?;
        let definition = connection(&config, name)?;
        config.obstacle(name, self.now()).map_or(Ok(()), |obstacle| Err(Error::Invalid(obstacle)))?;
        if after.is_none() {
            Subscriber::new(Writer::Operator(self), &config, name).await?;
            if definition.listing.is_some() {
                let listed = self.listed_partitions(&config, name).await;
                self.connectors.release().await;
                let revision = adopt_partitions(self, name, &definition.url, &listed.map_err(Error::Invalid)?).await?;
                config = self.config(revision).await?;
            }
        }
        let definition = connection(&config, name)?;
        if let Some(only) = only.filter(|only| definition.partitions.iter().all(|known| known != only)) {
            return Err(Error::NotFound(format!("connection `{name}` has no partition `{only}`")));
        }
        let is_next = |it: &&str| only.map_or(definition.is_listed(it), |only| only == *it) && Some(*it) > after;
        let mut partitions: Vec<&str> = definition.partitions.iter().map(String::as_str).filter(is_next).collect();
        partitions.sort_unstable();
        let next = (partitions.len() > PARTITIONS_AT_ONCE).then(|| partitions[PARTITIONS_AT_ONCE - 1].to_owned());
        partitions.truncate(PARTITIONS_AT_ONCE);
        let items = Subscriber::new(Writer::Operator(self), &config, name).await?.subscribe(&partitions).await;
        self.connectors.release().await;
        // Done last, or upkeep would subscribe the same partitions at the same time.
        if next.is_none() {
            SubscriptionScope::widen(self, name, only).await?;
            self.db.commit(&[Write::delete(UpkeepRound::item_key(name), Expect::Anything)]).await?;
            plan_upkeep(self, &config).await?;
        }
        Ok(Listing { items: items?, next })
    }
}
