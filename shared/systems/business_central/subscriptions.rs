//! A subscription for each company and entity. It expires after three days, and changes after that are never announced.

use std::cmp::Reverse;
use std::time::Duration;

use erpsync_http::odata::Service;
use erpsync_http::{Call, Fault, RemoteError, Result, Subscription, SubscriptionRequest, SubscriptionState, urls};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

/// Leaves two days for an outage on either side.
const RENEWED_WITHIN: Duration = Duration::from_hours(48);

pub(crate) async fn subscribe(service: &Service, wanted: SubscriptionRequest<'_>) -> Result<Vec<Subscription>> {
    let (existing, now) = service.list(urls::below(&service.client.base, "subscriptions")).await?;
    let root = service.client.base.path().trim_end_matches('/');
    let api = &root[root.rfind("/api/").unwrap_or_default()..];
    let mut subscriptions = Vec::new();
    for topic in wanted.topics {
        let entity =
            super::entities::entity(topic.trim().trim_matches('/')).map_or_else(|| topic.to_string(), |it| it.name);
        let resource = format!("{api}/companies({})/{entity}", wanted.partition);
        let is_own = |held: &&Value| {
            let held_resource = held["resource"].as_str().unwrap_or_default().trim_start_matches('/');
            held["notificationUrl"] == wanted.url
                && held_resource.eq_ignore_ascii_case(resource.trim_start_matches('/'))
        };
        let body = json!({"notificationUrl": wanted.url, "resource": resource, "clientState": wanted.secret});
        let mut own: Vec<&Value> = existing.iter().filter(is_own).collect();
        // Every process picks the same one to keep.
        own.sort_by_key(|held| (Reverse(is_usable(held, &body, now)), held["subscriptionId"].to_string()));
        let outcome = keep(service, own.first().copied(), &body, now).await;
        for double in own.iter().skip(1).filter(|_| outcome.is_ok()) {
            if let Err(error) = remove(service, double).await {
                tracing::warn!(%error, "a second subscription to the same entity stays for now");
            }
        }
        subscriptions.push(Subscription::new(topic, outcome.map_err(|error| error.message)));
    }
    Ok(subscriptions)
}

fn end_of(held: &Value) -> Timestamp {
    held["expirationDateTime"].as_str().and_then(|text| text.parse().ok()).unwrap_or(Timestamp::MIN)
}

/// A subscription with another `clientState` is of no use, since erpsync refuses its notifications.
fn is_usable(held: &Value, body: &Value, now: Timestamp) -> bool {
    end_of(held) > now && held.get("clientState").is_none_or(|state| *state == body["clientState"])
}

fn address(service: &Service, held: &Value) -> Url {
    let id = urls::encode(held["subscriptionId"].as_str().unwrap_or_default());
    urls::below(&service.client.base, &format!("subscriptions('{id}')"))
}

async fn remove(service: &Service, held: &Value) -> Result<()> {
    let call = Call::write(Method::DELETE, address(service, held), None);
    let reply = service.client.send(call.with("if-match", "*")).await?;
    if reply.is_gone() { Ok(()) } else { reply.success().map(drop) }
}

async fn keep(service: &Service, held: Option<&Value>, body: &Value, now: Timestamp) -> Result<SubscriptionState> {
    let client = &service.client;
    match held.map(|held| (held, is_usable(held, body, now))) {
        None => {}
        Some((held, true)) if end_of(held) > now + RENEWED_WITHIN => return Ok(SubscriptionState::Kept),
        Some((held, _)) if end_of(held) <= now => remove(service, held).await?,
        Some((held, was_heard)) => {
            let renew = Call::write(Method::PATCH, address(service, held), Some(body));
            let reply = client.send(renew.with("if-match", "*")).await?;
            if !reply.is_gone() {
                reply.success().map_err(explained)?;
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
    let needs = "Business Central must reach the webhook's address at this moment, has no webhooks for some entities, \
                 and keeps at most 200 subscriptions";
    RemoteError { message: format!("{error}; {needs}"), ..error }
}
