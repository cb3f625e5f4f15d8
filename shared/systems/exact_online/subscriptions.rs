//! A subscription for each division and topic. An app can have only one of each.

use erpsync_http::odata::{EdmType, Service, Version};
use erpsync_http::{Call, RemoteError, Result, Subscription, SubscriptionRequest, SubscriptionState, refused};
use reqwest::Method;
use serde_json::{Value, json};

use super::entities::RETIRED_TOPIC;

const ENTITY: &str = "webhooks/WebhookSubscriptions";

pub(crate) async fn subscribe(service: &Service, wanted: SubscriptionRequest<'_>) -> Result<Vec<Subscription>> {
    let (existing, _) = service.list(service.url(ENTITY, &[("$select", "ID,Topic,CallbackURL")])).await?;
    let mut subscriptions = Vec::new();
    for topic in wanted.topics.iter().filter(|topic| **topic != RETIRED_TOPIC) {
        let held = existing.iter().find(|held| held["Topic"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(topic)));
        let outcome = keep(service, topic, held, wanted).await;
        subscriptions.push(Subscription::new(topic, outcome.map_err(|error| error.message)));
    }
    Ok(subscriptions)
}

async fn keep(
    service: &Service,
    topic: &str,
    held: Option<&Value>,
    wanted: SubscriptionRequest<'_>,
) -> Result<SubscriptionState> {
    // An entity stands for its topic only if it has none.
    if topic.contains('/') {
        return Err(refused("Exact Online sends no events for this entity that erpsync knows of"));
    }
    match held {
        Some(held) if held["CallbackURL"] == wanted.url => return Ok(SubscriptionState::Kept),
        Some(_) if !wanted.is_manual => {
            let why = "the app sends this topic to another address; `erpsync webhooks subscribe` takes it over";
            return Err(refused(why));
        }
        Some(held) => {
            let id = EdmType::Guid.literal(held["ID"].as_str().unwrap_or_default(), Version::V2);
            let url = service.url(&format!("{ENTITY}({id})"), &[]);
            service.client.send(Call::write(Method::DELETE, url, None)).await?.success()?;
        }
        None => {}
    }
    let body = json!({"Topic": topic, "CallbackURL": wanted.url});
    let reply = service.client.send(Call::write(Method::POST, service.url(ENTITY, &[]), Some(&body))).await?;
    reply.success().map(|_| SubscriptionState::Created).map_err(|error| {
        let advice = match error.answer.as_ref().map(|answer| answer.status) {
            _ if error.message.contains("already exists") => {
                "another user of the same licence has subscribed the app to it"
            }
            Some(400 | 500) => "the address must be https, on the domain of the app's redirect URL",
            _ => return error,
        };
        RemoteError { message: format!("{error}; {advice}"), ..error }
    })
}
