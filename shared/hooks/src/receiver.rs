//! One request, from its bytes to stored events.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use erpsync_core::config::{Config, WebhookSecret};
use erpsync_core::configs::Configs;
use erpsync_core::platform::{Clock, JobQueue, Secrets};
use erpsync_core::store::Db;

use crate::events::Reading;
use crate::refusal::Refusal;
use crate::verify::Message;
use crate::{Platform, body};

pub(crate) struct Receiver {
    db: Db,
    configs: Configs,
    secrets: Arc<dyn Secrets>,
    queue: Arc<dyn JobQueue>,
    clock: Arc<dyn Clock>,
}

impl Receiver {
    pub(crate) fn new(Platform { store, secrets, queue, clock, seed }: Platform) -> Self {
        let db = Db::new(store, seed);
        Self { configs: Configs::new(db.clone()), db, secrets, queue, clock }
    }

    /// Gives how many events were stored.
    pub(crate) async fn receive(&self, connection: &str, request: Request) -> Result<usize, Refusal> {
        let (_, config) = self.configs.active().await?.ok_or(Refusal::Unknown)?;
        let webhook = config.connections.get(connection).and_then(|connection| connection.webhook.as_ref());
        let webhook = webhook.ok_or(Refusal::Unknown)?;
        let (head, body) = request.into_parts();
        let body = body::read(&head.headers, body).await?;

        // A token is often pasted into the address as it is, so its `+` is no space.
        let query = head.uri.query().unwrap_or_default();
        let query_token = parameter(&query.replace('+', "%2B"), "token");
        let message = Message { headers: &head.headers, query_token, body: &body };
        message.verify(&webhook.scheme, &self.secret(&webhook.secret).await?, self.clock.now())?;

        let reading = Reading {
            shape: webhook.events.as_ref(),
            partition: parameter(query, "partition"),
            keeps_data: has_expressions(&config, connection),
        };
        let events = reading.events(&body)?;
        let count = events.len();
        if count > 0
            && let Some(job) = erpsync_core::events::receive(&self.db, connection, events, self.clock.now()).await?
            && let Err(error) = self.queue.send(&job, Duration::ZERO).await
        {
            tracing::warn!(connection, %error, "no worker could be called; the events wait for the scheduler");
        }
        Ok(count)
    }

    async fn secret(&self, secret: &WebhookSecret) -> Result<String, Refusal> {
        let name = match secret {
            WebhookSecret::Written(text) => return Ok(text.clone()),
            WebhookSecret::Named(name) => name,
        };
        match self.secrets.get(name).await {
            // Anyone could sign with an empty one.
            Ok(value) => value.filter(|value| !value.trim().is_empty()).ok_or_else(|| {
                Refusal::Unavailable(format!("the secret `{name}` is not set; run `erpsync secret set {name}`"))
            }),
            Err(error) => Err(Refusal::Unavailable(format!("the secret `{name}` cannot be read: {error}"))),
        }
    }
}

fn parameter(query: &str, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(query.as_bytes());
    pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into_owned())
}

fn has_expressions(config: &Config, connection: &str) -> bool {
    let routes = config.routes.values().filter(|route| route.source.connection == connection);
    routes.flat_map(|route| &route.event_triggers).any(|trigger| trigger.when.is_some() || trigger.keys.is_some())
}
