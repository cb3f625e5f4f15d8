//! Webhook bodies and credentials for every scheme, through the router and into a store.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderValue, Request};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use erpsync_core::config::WebhookScheme;
use erpsync_core::configs::{Revisions, SavedConfig};
use erpsync_core::events::{Batch, DueBatch, Event};
use erpsync_core::platform::Clock;
use erpsync_core::store::{Db, Expect, MemoryStore, Write};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::Sha256;
use tokio::runtime::Runtime;
use tower::ServiceExt;

use crate::mutate;
use crate::platform::{Fixed, NOW, SECRET, config, runtime};
use crate::runner::fuzz;

const OWN: &str = r#"[{"entity": "Items", "key": "A-1", "operation": "ItemRemoved", "data": {"n": 1.10}},
    {"entity": "Lines", "key": {"order": 7, "line": "2"}, "partition": 12}]"#;
const SHAPE: &str = "events: {list: /value, entity: /of, key: [/ids/0, /line], operation: /type, partition: /company}";
const SHAPED: &str = r#"{"company": "nl", "value": [{"of": "Items", "ids": [7, 8], "line": "a", "type": "created"}]}"#;
const SAP: &str = r#"[{"source": "/default/sap.b1/NL", "type": "sap.b1.Orders.Updated.v1", "subject": "7",
    "data": {"Note": null, "DocEntry": 7, "Line": 1}}]"#;
const EXACT: &str = r#"{"Topic": "Items", "Action": "Delete", "Division": 17, "Key": "0B5E7A10-4C2D"}"#;
const BUSINESS_CENTRAL: &str = r#"{"value": [
    {"clientState": "open sesame", "resource": "api/v2.0/companies(1)/items('O''B%20')", "changeType": "updated"},
    {"clientState": "open sesame", "resource": "/api/v2.0/companies(1)/items?$filter=a", "changeType": "collection"}]}"#;
/// serde_json takes an object for something else if it begins with one of the last two.
const NAMES: &[&str] = &[
    "entity",
    "key",
    "data",
    "partition",
    "value",
    "Key",
    "",
    "$serde_json::private::Number",
    "$serde_json::private::RawValue",
];

fn mac(parts: &[&[u8]]) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
    mac.chain_update(parts.concat()).finalize().into_bytes().to_vec()
}

fn own(system: &str) -> WebhookScheme {
    WebhookScheme::Own(system.into())
}

/// The header that vouches for `content`, and the body.
fn signed(scheme: &WebhookScheme, content: &[u8]) -> ((&'static str, String), Vec<u8>) {
    let header = match scheme {
        WebhookScheme::Standard => {
            let signature = mac(&[format!("1.{NOW}.").as_bytes(), content]);
            ("webhook-signature", format!("v1,{}", STANDARD.encode(signature)))
        }
        WebhookScheme::Hmac { .. } => ("x-signature", format!("sha256={}", hex::encode(mac(&[content])))),
        WebhookScheme::Token { .. } => ("authorization", format!("Bearer {SECRET}")),
        WebhookScheme::Own(system) if system == "sap_b1" => {
            ("x-b1-webhook-signature", STANDARD.encode(mac(&[content])))
        }
        WebhookScheme::Own(_) => ("user-agent", "an ERP".into()),
    };
    if *scheme != own("exact_online") {
        return (header, content.to_vec());
    }
    let end = format!(r#","HashCode":"{}"}}"#, hex::encode_upper(mac(&[content.trim_ascii()])));
    (header, [br#"{"Content":"#, content, end.as_bytes()].concat())
}

struct Site {
    router: Router,
    db: Db,
    runtime: Runtime,
}

impl Site {
    fn new(scheme: &WebhookScheme, shape: &str) -> Self {
        let text = format!(
            "version: 1
connections:
  erp: {{type: odata, url: 'https://erp.test', webhook: {{scheme: token, secret: '${{secrets.HOOK}}', {shape}}}}}
routes:
  items:
    source: {{connection: erp, entity: Items, key: Code}}
    triggers: [{{event: changed, when: '${{event.data.ok}}'}}]"
        );
        let mut config = config(&text);
        let connection = config.connections.get_mut("erp").unwrap();
        connection.webhook.as_mut().unwrap().scheme = scheme.clone();
        if let WebhookScheme::Own(system) = scheme {
            connection.kind = system.replace('_', "-");
        }
        let saved =
            SavedConfig { file: String::new(), text, files: Default::default(), applied_at: Fixed.now(), config };
        let mut writes = saved.writes(1);
        let revisions = Revisions { latest: 1, active: Some(1), ..Revisions::default() };
        writes.push(Write::put(Revisions::item_key(), &revisions, Expect::Absent));
        let (store, fixed, runtime) = (Arc::new(MemoryStore::default()), Arc::new(Fixed), runtime());
        let db = Db::new(store.clone(), 1);
        runtime.block_on(db.commit(&writes)).unwrap();
        let platform = erpsync_hooks::Platform {
            store,
            secrets: fixed.clone(),
            queue: fixed.clone(),
            clock: fixed,
            formats: erpsync_systems::WEBHOOK_FORMATS,
            seed: 2,
        };
        Self { router: erpsync_hooks::router(platform), db, runtime }
    }

    /// The stored events, or `None` if the request is refused. The answer must say just what happened.
    fn post(&self, (name, value): &(&str, String), body: &[u8]) -> Option<Vec<Event>> {
        let request = Request::post("/hooks/erp").header("webhook-id", "1").header("webhook-timestamp", NOW);
        let request = request.header(*name, HeaderValue::from_bytes(value.as_bytes()).ok()?);
        self.runtime.block_on(async {
            let response = self.router.clone().oneshot(request.body(Body::from(body.to_vec())).unwrap()).await.unwrap();
            let status = response.status().as_u16();
            let answer = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
            let (answer, events) = (serde_json::from_slice(&answer).unwrap_or(Value::Null), self.take_events().await);
            assert!([200, 202, 400, 401, 413].contains(&status), "{status} {answer}");
            assert!(!answer.to_string().contains(SECRET), "the answer holds the secret");
            assert_eq!(answer["events"].as_u64().unwrap_or(0), events.len() as u64, "{status} {answer}");
            assert!(status < 300 || answer["error"].is_string(), "{status} has no cause");
            answer["events"].is_number().then_some(events)
        })
    }

    async fn take_events(&self) -> Vec<Event> {
        let mut events = Vec::new();
        let batches = self.db.range::<DueBatch>(&DueBatch::range("erp", 1000)).await;
        for stored in batches.expect("what was acknowledged can be read") {
            let Batch::Received(received) = stored.record.batch else { panic!("not a received batch") };
            events.extend(received);
            self.db.commit(&[Write::delete(stored.key, Expect::Anything)]).await.unwrap();
        }
        events
    }
}

fn check_events(events: &[Event], valid: &str, content: &[u8]) {
    for Event { entity, key, partition, .. } in events {
        assert!(!entity.is_empty() && partition.as_deref() != Some("") && *key != "" && !key.is_boolean(), "{key}");
    }
    if valid == OWN {
        let text = str::from_utf8(content).unwrap().trim_start_matches('\u{feff}');
        serde_json::from_str::<&RawValue>(text).unwrap();
        // A part that is not kept may hold what no tree can, such as half a surrogate pair.
        let Ok(body) = serde_json::from_str::<Value>(text) else { return };
        let sent = body.as_array().map_or(std::slice::from_ref(&body), Vec::as_slice);
        let kept = Vec::from_iter(events.iter().map(|event| (&event.key, &event.data)));
        assert_eq!(kept, Vec::from_iter(sent.iter().map(|event| (&event["key"], &event["data"]))));
    }
}

fn fuzz_scheme(scheme: WebhookScheme, shape: &str, valid: &'static str) {
    let site = Site::new(&scheme, shape);
    let (valid_header, valid_body) = signed(&scheme, valid.as_bytes());
    let as_json = |events: Vec<Event>| serde_json::to_value(events).unwrap();
    let valid_events = as_json(site.post(&valid_header, &valid_body).expect("the valid request is taken"));

    fuzz(500, &["stored", "refused"], move |case| {
        let content = mutate::json(&mut case.random, valid, NAMES);
        case.tries(&content);
        let (header, body) = signed(&scheme, &content);
        let events = site.post(&header, &body);

        // The same content, as one who has only seen the valid request could send it.
        let forged = match scheme {
            WebhookScheme::Token { .. } => None,
            _ if scheme == own("exact_online") => {
                Some([&body[..body.len() - 70], &valid_body[valid_body.len() - 70..]].concat())
            }
            _ if scheme == own("business_central") => {
                Some(String::from_utf8_lossy(&body).replace("sesame", "barley").into())
            }
            _ => Some(body),
        };
        if let Some(forged) = forged.filter(|forged| *forged != valid_body) {
            let stored = site.post(&valid_header, &forged).unwrap_or_default();
            // Damage can spell the secret with escapes, where replacing does not find it.
            assert!(stored.is_empty() || forged.contains(&b'\\'), "a body without its signature is taken");
        }
        let damaged = mutate::text(&mut case.random, &valid_header.1, &[" ", ",", "=", "v1,", "é", "A"]);
        if let Some(stored) = site.post(&(valid_header.0, damaged.clone()), &valid_body) {
            assert_eq!(as_json(stored), valid_events);
            let proof = valid_header.1.trim_start_matches("v1,").trim_start_matches("sha256=").trim_end_matches('=');
            let plain = |text: &str| text.to_lowercase().replace('-', "+").replace('_', "/");
            let is_proven = plain(&damaged).contains(&plain(proof.trim_start_matches("Bearer ")));
            assert!(is_proven || valid_header.0 == "user-agent", "{damaged} passes for {proof}");
        }

        events.map_or("refused", |events| {
            check_events(&events, valid, &content);
            "stored"
        })
    });
}

#[test]
fn standard() {
    fuzz_scheme(WebhookScheme::Standard, "", OWN);
}

#[test]
fn hmac_with_a_shape_of_its_own() {
    fuzz_scheme(WebhookScheme::Hmac { header: None }, SHAPE, SHAPED);
}

#[test]
fn token() {
    fuzz_scheme(WebhookScheme::Token { header: None }, "", OWN);
}

#[test]
fn sap_business_one() {
    fuzz_scheme(own("sap_b1"), "", SAP);
}

#[test]
fn exact_online() {
    fuzz_scheme(own("exact_online"), "", EXACT);
}

#[test]
fn business_central() {
    fuzz_scheme(own("business_central"), "", BUSINESS_CENTRAL);
}

/// Found here: with `Note` left out, the key began with that name, and the connection's stored events were unreadable.
#[test]
fn a_field_that_serde_json_reserves_does_not_get_into_a_key_from_sap() {
    let content = SAP.replace(r#""DocEntry""#, r#""$serde_json::private::RawValue": "x", "DocEntry""#);
    let (header, body) = signed(&own("sap_b1"), content.as_bytes());
    let events = Site::new(&own("sap_b1"), "").post(&header, &body).unwrap();
    assert_eq!(events[0].key.to_string(), r#"{"DocEntry":7,"Line":1}"#);
}
