//! One request, from its bytes to stored events.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use erpsync_core::config::{Config, Webhook, WebhookScheme, WebhookSecret};
use erpsync_core::configs::Configs;
use erpsync_core::consent;
use erpsync_core::platform::{Clock, JobQueue, Secrets};
use erpsync_core::store::Db;
use serde_json::json;

use crate::events::EventReader;
use crate::format::{Format, Formats, Handshake};
use crate::refusal::Refusal;
use crate::verify::Message;
use crate::{Platform, body};

pub(crate) struct Receiver {
    db: Db,
    configs: Configs,
    secrets: Arc<dyn Secrets>,
    queue: Arc<dyn JobQueue>,
    clock: Arc<dyn Clock>,
    formats: Formats,
}

impl Receiver {
    pub(crate) fn new(Platform { store, secrets, queue, clock, formats, seed }: Platform) -> Self {
        let db = Db::new(store, seed);
        Self { configs: Configs::new(db.clone()), db, secrets, queue, clock, formats }
    }

    pub(crate) async fn answer(&self, connection: &str, request: Request) -> Response {
        let config = match self.configs.active().await {
            Ok(active) => active.map(|(_, config)| config).unwrap_or_default(),
            Err(error) => return Refusal::from(error).answer(connection),
        };
        let webhook = config.connections.get(connection).and_then(|it| Some((it.kind.as_str(), it.webhook.as_ref()?)));
        let Some((kind, webhook)) = webhook else { return Refusal::Unknown.answer(connection) };
        let format = self.formats.iter().find(|(name, _)| *name == kind).map(|(_, format)| *format);
        self.receive(&config, connection, webhook, format, request).await.unwrap_or_else(|refusal| {
            let mut response = refusal.answer(connection);
            if format.is_some_and(Format::hides_refusals) && response.status().is_client_error() {
                *response.status_mut() = StatusCode::OK;
            }
            response
        })
    }

    async fn receive(
        &self,
        config: &Config,
        connection: &str,
        webhook: &Webhook,
        format: Option<&dyn Format>,
        request: Request,
    ) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let body = body::read(&head.headers, body).await?;
        let query = head.uri.query().unwrap_or_default();
        let message = Message { method: &head.method, query, headers: &head.headers, body: &body };
        match format.and_then(|format| format.handshake(&message)) {
            Some(Handshake::Unsigned(response)) => return Ok(response),
            Some(Handshake::Signed(respond)) => return respond(&message, &self.secret(&webhook.secret).await?),
            None if !matches!(head.method, Method::POST | Method::PUT) => return Err(Refusal::WrongMethod),
            None => {}
        }
        let secret = self.secret(&webhook.secret).await?;
        let (events, status) = if let Some(format) = format {
            // Some systems take a 202 for a failure.
            (format.events(&message, &secret)?, StatusCode::OK)
        } else {
            match &webhook.scheme {
                WebhookScheme::Standard => message.verify_standard(&secret, self.clock.now())?,
                WebhookScheme::Hmac { header } => message.verify_hmac(&secret, header.as_deref())?,
                WebhookScheme::Token { header } => message.verify_token(&secret, header.as_deref())?,
                WebhookScheme::Own(_) => {
                    return Err(Refusal::Unavailable("this program lacks the webhook format of the system".into()));
                }
            }
            let keeps_data = has_expressions(config, connection);
            let reader =
                EventReader { shape: webhook.events.as_ref(), partition: message.parameter("partition"), keeps_data };
            (reader.events(&body)?, StatusCode::ACCEPTED)
        };
        let count = events.count();
        if count > 0
            && let Some(job) = erpsync_core::events::receive(&self.db, connection, events, self.clock.now()).await?
            && let Err(error) = self.queue.send(&job, Duration::ZERO).await
        {
            tracing::warn!(connection, %error, "no worker could be called; the events wait for the scheduler");
        }
        Ok((status, Json(json!({"events": count}))).into_response())
    }

    /// Only stores the code. A worker exchanges it, so that this public endpoint makes no requests.
    pub(crate) async fn take_consent(&self, query: &str) -> Response {
        const TAKEN: &str = "erpsync has your answer. You can close this page; where you started, it says how it went.";
        const UNKNOWN: &str = "This link has expired, or is not one of erpsync's. Run `erpsync connect` again.";
        let stored = consent::store_callback(&self.db, |name| parameter(query, name), self.clock.now()).await;
        let (status, text) = match stored {
            Ok(Some(job)) => {
                if let Err(error) = self.queue.send(&job, Duration::ZERO).await {
                    tracing::warn!(%error, "no worker could be called; the consent waits for the scheduler");
                }
                (StatusCode::OK, TAKEN)
            }
            Ok(None) => (StatusCode::BAD_REQUEST, UNKNOWN),
            Err(error) => {
                tracing::error!(%error, "a consent could not be stored");
                (StatusCode::SERVICE_UNAVAILABLE, "Your answer could not be stored. Load this page again.")
            }
        };
        plain_text(status, text.to_owned())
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

/// A response that no browser renders as HTML, so it is safe for text from the request.
pub fn plain_text(status: StatusCode, text: String) -> Response {
    (status, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-store")], text).into_response()
}

pub(crate) fn parameter(query: &str, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(query.as_bytes());
    pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into_owned())
}

fn has_expressions(config: &Config, connection: &str) -> bool {
    let routes = config.routes.values().filter(|route| route.source.connection == connection);
    routes.flat_map(|route| &route.event_triggers).any(|trigger| trigger.when.is_some() || trigger.keys.is_some())
}
