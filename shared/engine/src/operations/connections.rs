//! Connections at a glance, their consent, and their subscriptions.

use std::collections::BTreeMap;
use std::time::Duration;

use erpsync_core::administration::SubscriptionState;
use erpsync_core::config::{Config, Connection, ConnectionKind, NO_CONNECTION};
use erpsync_core::consent::{self, CALLBACK_PATH, Consent, ConsentStep};
use erpsync_core::store::{Expect, Write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Listing;
use super::tokens::unguessable;
use crate::Engine;
use crate::error::{Error, Result};
use crate::jobs::Writer;
use crate::upkeep::{PARTITIONS_AT_ONCE, Round, Scope, Subscriber, takes_consent};

const CONSENT_LASTS: Duration = Duration::from_mins(15);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConnectionView {
    pub connection: String,
    #[serde(rename = "type")]
    pub kind: ConnectionKind,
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
    /// When upkeep last looked at its tokens and subscriptions, and what failed then.
    pub kept_up_at: Option<Timestamp>,
    pub upkeep_error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SubscriptionView {
    pub connection: String,
    pub partition: String,
    pub topic: String,
    pub state: SubscriptionState,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConsentView {
    pub connection: String,
    /// OAuth's `state`.
    pub id: String,
    pub state: ConsentState,
    /// Where the person is to go, when consent has just been asked for.
    pub url: Option<String>,
    pub redirect_uri: String,
    pub expires_at: Timestamp,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConsentState {
    Waiting,
    Connected,
    Failed,
}

impl SubscriptionView {
    pub(crate) fn failure(&self) -> Option<String> {
        let Self { partition, topic, error, .. } = self;
        Some(format!("partition `{partition}` is not subscribed to `{topic}`: {}", error.as_ref()?))
    }
}

fn connection<'a>(config: &'a Config, name: &str) -> Result<&'a Connection> {
    let connection = config.connections.get(name).filter(|_| name != NO_CONNECTION);
    connection.ok_or_else(|| Error::NotFound(format!("the active configuration has no connection `{name}`")))
}

impl Engine {
    pub async fn connections(&self) -> Result<Vec<ConnectionView>> {
        let (_, config) = self.active_config().await?;
        let mut views = Vec::new();
        for (name, connection) in config.connections.iter().filter(|(name, _)| *name != NO_CONNECTION) {
            let (round, takes_consent) = (self.last_upkeep(&config, name).await?, takes_consent(connection));
            let lacking =
                if takes_consent { self.administration()?.lacking_consent(&config, name).await } else { Ok(None) };
            let routes = config.routes.iter().filter(|(_, route)| route.source.connection == *name);
            let collecting = routes.filter(|(name, route)| route.collecting_triggers(name).next().is_some());
            views.push(ConnectionView {
                connection: name.clone(),
                kind: connection.kind,
                partitions: connection.partitions.len() as u64,
                collecting_routes: collecting.map(|(name, _)| name.clone()).collect(),
                has_webhook: connection.webhook.is_some(),
                webhook_url: self.webhook_url(&config, name),
                subscribes: connection.kind.is_erp() && connection.webhook.is_some(),
                takes_consent,
                needs_consent: lacking.unwrap_or_else(|error| Some(error.message)),
                kept_up_at: round.ended_at,
                upkeep_error: round.error,
            });
        }
        Ok(views)
    }

    pub(super) async fn last_upkeep(&self, config: &Config, name: &str) -> Result<Round> {
        let stored =
            if config.connections[name].kind.is_erp() { self.db.get(&Round::item_key(name)).await? } else { None };
        Ok(stored.map(|stored| stored.record).unwrap_or_default())
    }

    /// A few partitions at a time. From then on, upkeep keeps them subscribed.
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
                self.connectors.rest().await;
                let revision = self.adopt_partitions(name, &definition.url, &listed.map_err(Error::Invalid)?).await?;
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
        self.connectors.rest().await;
        // Only now, or upkeep would subscribe the same partitions at the same time.
        if next.is_none() {
            Scope::widen(self, name, only).await?;
            self.db.commit(&[Write::delete(Round::item_key(name), Expect::Anything)]).await?;
            self.plan_upkeep(&config).await?;
        }
        Ok(Listing { items: items?, next })
    }

    pub async fn ask_for_consent(&self, name: &str) -> Result<ConsentView> {
        let (_, config) = self.active_config().await?;
        if !takes_consent(connection(&config, name)?) {
            return Err(Error::Invalid(format!("connection `{name}` needs no consent; only `exact-online` does")));
        }
        let public_url = self.public_url(&config).ok_or_else(|| {
            Error::Invalid(format!(
                "consent needs the top-level `public_url`; the app's redirect URL is that, with {CALLBACK_PATH}"
            ))
        })?;
        let (id, redirect_uri) = (format!("{name}.{}", unguessable()?), format!("{public_url}{CALLBACK_PATH}"));
        let url = self.administration()?.consent_url(&config, name, &redirect_uri, &id).await;
        let url = url.map_err(|error| Error::Invalid(error.message))?;
        let expires_at = self.now() + CONSENT_LASTS;
        let consent = Consent { connection: name.to_owned(), redirect_uri, expires_at, step: ConsentStep::Asked };
        let key = Consent::item_key(&id).expect("a connection's name is short");
        self.db.commit(&[Write::put(key, &consent, Expect::Absent)]).await?;
        Ok(ConsentView { url: Some(url), ..self.consent_view(&id, consent) })
    }

    pub async fn consent(&self, name: &str, id: &str) -> Result<ConsentView> {
        let unknown = || Error::NotFound(format!("no such consent was asked for; run `erpsync connect {name}` again"));
        let stored = self.db.get::<Consent>(&Consent::item_key(id).ok_or_else(unknown)?).await?;
        Ok(self.consent_view(id, stored.map(|it| it.record).filter(|it| it.connection == name).ok_or_else(unknown)?))
    }

    /// Takes the query that the browser was sent back with, where nothing listens at the redirect URL.
    pub async fn answer_consent(&self, name: &str, query: &BTreeMap<String, String>) -> Result<ConsentView> {
        let parameter = |name: &str| query.get(name).cloned();
        let id = parameter("state").unwrap_or_default();
        self.consent(name, &id).await?;
        if let Some(job) = consent::answer(&self.db, parameter, self.now()).await? {
            self.send(&job, Duration::ZERO).await;
        }
        self.consent(name, &id).await
    }

    fn consent_view(&self, id: &str, Consent { connection, redirect_uri, expires_at, step }: Consent) -> ConsentView {
        let (state, error) = match step {
            ConsentStep::Connected => (ConsentState::Connected, None),
            ConsentStep::Failed(error) => (ConsentState::Failed, Some(error)),
            _ if expires_at <= self.now() => (ConsentState::Failed, Some("no consent came within 15 minutes".into())),
            ConsentStep::Asked | ConsentStep::Answered(_) => (ConsentState::Waiting, None),
        };
        ConsentView { connection, id: id.to_owned(), state, url: None, redirect_uri, expires_at, error }
    }
}
