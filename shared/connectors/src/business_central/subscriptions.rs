//! A subscription for each company and entity. It lasts three days, and changes after its end are never told.

use std::time::Duration;

use erpsync_config::systems;
use erpsync_core::administration::{Subscribing, Subscription, SubscriptionState};
use erpsync_core::config::ConnectionKind;
use erpsync_core::connector::{Fault, RemoteError};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use crate::http::{Call, urls};
use crate::odata::Service;

/// Leaves two days for an outage on either side.
const RENEWED_WITHIN: Duration = Duration::from_hours(48);

pub(crate) async fn subscribe(service: &Service, wanted: Subscribing<'_>) -> Result<Vec<Subscription>, RemoteError> {
    let (existing, now) = service.list(urls::below(&service.client.base, "subscriptions")).await?;
    let root = service.client.base.path().trim_end_matches('/');
    let api = &root[root.rfind("/api/").unwrap_or_default()..];
    let mut subscriptions = Vec::new();
    for topic in wanted.topics {
        let entity =
            systems::entity(ConnectionKind::BusinessCentral, topic).map_or_else(|| topic.to_string(), |it| it.name);
        let resource = format!("{api}/companies({})/{entity}", wanted.partition);
        let is_own = |held: &&Value| {
            let held_resource = held["resource"].as_str().unwrap_or_default().trim_start_matches('/');
            held["notificationUrl"] == wanted.url
                && held_resource.eq_ignore_ascii_case(resource.trim_start_matches('/'))
        };
        let body = json!({"notificationUrl": wanted.url, "resource": resource, "clientState": wanted.secret});
        let outcome = keep(service, existing.iter().find(is_own), &body, now).await;
        subscriptions.push(Subscription::new(topic, outcome.map_err(|error| error.message)));
    }
    Ok(subscriptions)
}

async fn keep(
    service: &Service,
    held: Option<&Value>,
    body: &Value,
    now: Timestamp,
) -> Result<SubscriptionState, RemoteError> {
    let client = &service.client;
    if let Some(held) = held {
        let ends = held["expirationDateTime"].as_str().and_then(|text| text.parse().ok()).unwrap_or(Timestamp::MIN);
        // With another `clientState`, its notifications have been turned away.
        let was_heard = ends > now && held.get("clientState").is_none_or(|state| *state == body["clientState"]);
        if was_heard && ends > now + RENEWED_WITHIN {
            return Ok(SubscriptionState::Kept);
        }
        let id = urls::encode(held["subscriptionId"].as_str().unwrap_or_default());
        let url = urls::below(&client.base, &format!("subscriptions('{id}')"));
        let change = if ends > now {
            Call::write(Method::PATCH, url, Some(body))
        } else {
            Call::write(Method::DELETE, url, None)
        };
        let reply = client.send(change.with("if-match", "*")).await?;
        if !reply.is_gone() {
            reply.success().map_err(explained)?;
            if ends > now {
                return Ok(if was_heard { SubscriptionState::Renewed } else { SubscriptionState::Resumed });
            }
        }
    }
    let create = Call::write(Method::POST, urls::below(&client.base, "subscriptions"), Some(body));
    client.send(create).await?.success().map_err(explained)?;
    Ok(SubscriptionState::Created)
}

fn explained(error: RemoteError) -> RemoteError {
    if error.fault != Fault::Refused {
        return error;
    }
    let needs =
        "Business Central must reach the webhook's address at this moment, and has no webhooks for some entities";
    RemoteError { message: format!("{error}; {needs}"), ..error }
}
