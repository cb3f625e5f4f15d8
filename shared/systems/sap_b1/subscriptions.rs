//! A company's one webhook subscription, which holds the events of all topics.

use erpsync_http::odata::{EdmType, Service, Version};
use erpsync_http::{Call, Digest, RemoteError, Result, Subscription, SubscriptionRequest, SubscriptionState, urls};
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::dialect::REPLACE_COLLECTIONS;

const NEEDS: &str = "webhooks need SAP Business One 10.0 FP 2602 or later, with `EnableWebhook` on for the company, \
                     and an address that the Webhook Messenger reaches over https";

pub(crate) async fn subscribe(service: &Service, wanted: SubscriptionRequest<'_>) -> Result<Vec<Subscription>> {
    let explained = |error: RemoteError| match error.answer.as_ref().map(|answer| answer.status) {
        Some(400 | 404) => RemoteError { message: format!("{error}; {NEEDS}"), ..error },
        _ => error,
    };
    reconcile(service, wanted).await.map_err(explained)
}

async fn reconcile(service: &Service, wanted: SubscriptionRequest<'_>) -> Result<Vec<Subscription>> {
    let (catalog, _) = service.list(url(service, "EventSubscriptionsService_GetEventCatalog")).await?;
    let (existing, _) = service.list(url(service, "EventSubscriptions")).await?;
    let own = existing.iter().find(|subscription| subscription["WebhookURL"] == wanted.url);
    let held = own.and_then(|own| own["EventCollection"].as_array()).map_or(&[][..], Vec::as_slice);
    let is_held = |event: &Value| {
        held.iter().any(|it| ["BusinessObject", "TransactionType"].iter().all(|part| it[part] == event[part]))
    };
    let by_topic: Vec<_> = wanted.topics.iter().map(|topic| (topic, events_of(&catalog, topic))).collect();
    let events: Vec<&Value> = by_topic.iter().flat_map(|(_, events)| events).collect();
    let is_inactive = own.is_some_and(|own| own["State"] == "Inactive");

    let mut body = json!({
        "AuthenticationType": "HMAC",
        "AuthenticationCred": json!({"Key": wanted.secret, "Algorithm": "HMACSha256"}).to_string(),
        "EventCollection": events,
    });
    let send = async |call: Call| service.client.send(call).await?.success().map(drop);
    match own.and_then(|own| own["WebhookID"].as_str()) {
        _ if events.is_empty() => {}
        None => {
            body["WebhookID"] = format!("erpsync{:08x}", Digest::of(wanted.url.as_bytes()).0 as u32).into();
            (body["WebhookURL"], body["Handshake"]) = (wanted.url.into(), "tYES".into());
            send(Call::write(Method::POST, url(service, "EventSubscriptions"), Some(&body))).await?;
        }
        Some(id) => {
            let id = urls::encode(&EdmType::Text.literal(id, Version::V4)).replace("%27", "'");
            let path = format!("EventSubscriptions({id})");
            // A secret that has changed is a common reason for being switched off.
            if wanted.is_manual || is_inactive || held.len() != events.len() || !events.iter().all(|it| is_held(it)) {
                let (name, value) = REPLACE_COLLECTIONS;
                send(Call::write(Method::PATCH, url(service, &path), Some(&body)).with(name, value)).await?;
            }
            if is_inactive {
                send(Call::write(Method::POST, url(service, &format!("{path}/Resume")), None)).await?;
            }
        }
    }
    let state = |events: &[Value]| match events {
        [] => Err("SAP's catalog of events has no such object".to_owned()),
        _ if !events.iter().all(is_held) => Ok(SubscriptionState::Created),
        _ if is_inactive => Ok(SubscriptionState::Resumed),
        _ => Ok(SubscriptionState::Kept),
    };
    Ok(by_topic.iter().map(|(topic, events)| Subscription::new(topic, state(events))).collect())
}

/// Every operation that the catalog has for an object: closing or cancelling changes a document too.
fn events_of(catalog: &[Value], topic: &str) -> Vec<Value> {
    let is_topic = |object: &&Value| object["BusinessObject"].as_str().is_some_and(|it| it.eq_ignore_ascii_case(topic));
    let Some(object) = catalog.iter().find(is_topic) else { return Vec::new() };
    let operations = object["TransactionTypes"].as_str().unwrap_or_default().split(',').map(str::trim);
    let event = |operation| json!({"BusinessObject": object["BusinessObject"], "TransactionType": operation});
    operations.filter(|operation| !operation.is_empty()).map(event).collect()
}

/// Webhooks are only to be set up through the v2 root. The session holds for both.
fn url(service: &Service, path: &str) -> Url {
    let mut root = service.client.base.clone();
    if let Some(before) = service.client.base.path().trim_end_matches('/').strip_suffix("/v1") {
        root.set_path(&format!("{before}/v2"));
    }
    urls::below(&root, path)
}
