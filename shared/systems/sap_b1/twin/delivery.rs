//! The Webhook Messenger: queued events, signatures and retries.

use std::sync::Mutex;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::{Sha256, Sha384, Sha512};

use super::{Database, Refusal, SUBSCRIPTIONS, SapChange, SapOptions, SetSchema, State, rows};
use crate::{Scalar, lock, outbound, plain_text};

/// One request to a receiver.
#[derive(Clone, Debug)]
pub struct SapDelivery {
    pub webhook_id: String,
    pub events: Vec<Value>,
    /// `None` if no answer came.
    pub status: Option<u16>,
}

#[derive(Clone, Default)]
pub(super) struct Feed {
    pub credential: Value,
    pub queued: Vec<Value>,
    missed: Vec<Value>,
    failures: usize,
}

impl Feed {
    pub(super) fn restart(&mut self, replays: bool) {
        let missed = std::mem::take(&mut self.missed);
        if replays {
            self.queued.splice(..0, missed);
        }
        self.failures = 0;
    }
}

fn uuid() -> String {
    format!("{:08x}-0000-4000-8000-{:012x}", fastrand::u32(..), fastrand::u64(..1 << 48))
}

impl Database {
    pub(super) fn queue_event(&mut self, shape: &SetSchema, row: &Value, change: &SapChange) {
        let operation = match change.transaction_type {
            "A" => "Created",
            "U" => "Updated",
            "D" => "Deleted",
            "C" => "Cancelled",
            _ => "Closed",
        };
        let wanted = json!({"BusinessObject": shape.set, "TransactionType": operation});
        let subscriptions = self.sets[SUBSCRIPTIONS].rows.values().filter(|_| self.webhooks_enabled);
        for subscription in subscriptions.filter(|it| rows(&it["EventCollection"]).contains(&wanted)) {
            let feed = self.feeds.entry(plain_text(&subscription["WebhookID"])).or_default();
            let queue = if subscription["State"] == "Inactive" { &mut feed.missed } else { &mut feed.queued };
            queue.push(json!({
                "id": uuid(),
                "specversion": "1.0",
                "source": format!("/default/sap.b1/{}", self.name),
                "type": format!("sap.b1.{}.{operation}.v1", shape.set),
                "subject": change.key_values,
                "time": format!("{:.3}", self.now),
                "datacontenttype": "application/json",
                "data": shape.key().iter().map(|it| (it.name.clone(), row[&it.name].clone())).collect::<Value>(),
            }));
        }
    }

    fn next_delivery(&mut self, most: usize) -> Option<(Receiver, SapDelivery)> {
        self.feeds.iter_mut().filter(|(_, feed)| !feed.queued.is_empty()).find_map(|(id, feed)| {
            let row = self.sets[SUBSCRIPTIONS].rows.get(&vec![Scalar::Text(id.clone())])?;
            let receiver = Receiver::new(row, &feed.credential).ok().filter(|_| row["State"] != "Inactive")?;
            let events = feed.queued.drain(..most.clamp(1, feed.queued.len())).collect();
            Some((receiver, SapDelivery { webhook_id: id.clone(), events, status: None }))
        })
    }

    fn settle(&mut self, delivery: SapDelivery, options: &SapOptions) -> Option<()> {
        let mut row = self.row(SUBSCRIPTIONS, &vec![Scalar::Text(delivery.webhook_id.clone())]).ok()?;
        let feed = self.feeds.get_mut(&delivery.webhook_id)?;
        if matches!(delivery.status, Some(200..300)) {
            feed.failures = 0;
        } else {
            feed.failures += 1;
            feed.missed.extend(delivery.events);
        }
        row["State"] = if row["State"] == "Inactive" || feed.failures >= options.failures_until_inactive.max(1) {
            feed.missed.append(&mut feed.queued);
            "Inactive".into()
        } else {
            if feed.failures == 0 { "Active" } else { "Exceptional" }.into()
        };
        self.store(SUBSCRIPTIONS, row);
        Some(())
    }
}

/// Sends all that is queued. Retries follow at once.
pub(super) fn deliver(state: &Mutex<State>) -> Vec<SapDelivery> {
    let options = lock(state).options.clone();
    let next = || {
        let mut state = lock(state);
        state
            .databases
            .values_mut()
            .find_map(|it| Some((it.next_delivery(options.events_per_request)?, it.name.clone())))
    };
    let mut made = Vec::new();
    while let Some(((receiver, mut delivery), company)) = next() {
        for event in delivery.events.iter_mut().filter(|_| options.event_keys_as_text) {
            let key = event["data"].as_object_mut().into_iter().flat_map(|data| data.values_mut());
            key.for_each(|part| *part = plain_text(part).into());
        }
        let body = json!(delivery.events).to_string();
        for _ in 0..=options.delivery_retries {
            delivery.status = receiver.send("POST", ("content-type", "application/json"), &body).map(|it| it.0);
            made.push(delivery.clone());
            if !matches!(delivery.status, None | Some(408 | 429 | 500..)) {
                break;
            }
        }
        lock(state).database(&company).settle(delivery, &options);
    }
    made
}

enum Proof {
    None,
    Basic(String),
    Hmac(fn(&str, &str) -> String, String),
}

pub(super) struct Receiver {
    url: String,
    proof: Proof,
}

impl Receiver {
    pub(super) fn new(subscription: &Value, credential: &Value) -> Result<Self, Refusal> {
        let part = |name: &str| {
            credential[name].as_str().ok_or_else(|| Refusal::invalid(format!("AuthenticationCred lacks {name}")))
        };
        let proof = match subscription["AuthenticationType"].as_str() {
            Some("None") => Proof::None,
            Some("Basic") => Proof::Basic(STANDARD.encode(format!("{}:{}", part("Username")?, part("Password")?))),
            Some("HMAC") => {
                let sign = match part("Algorithm")? {
                    "HMACSha256" => sign::<Hmac<Sha256>>,
                    "HMACSha384" => sign::<Hmac<Sha384>>,
                    "HMACSha512" => sign::<Hmac<Sha512>>,
                    _ => return Err(Refusal::invalid("AuthenticationCred names an unknown Algorithm")),
                };
                Proof::Hmac(sign, part("Key")?.into())
            }
            _ => return Err(Refusal::new(400, -1004, "The sandbox takes the AuthenticationType HMAC, Basic or None")),
        };
        Ok(Self { url: plain_text(&subscription["WebhookURL"]), proof })
    }

    pub(super) fn shakes_hands(&self) -> bool {
        let token = uuid();
        let Some((200, answer)) = self.send("GET", ("x-b1-webhook-token", &token), &token) else { return false };
        answer.parse::<Value>().is_ok_and(|answer| answer["Challenge"] == token)
    }

    /// `signed` is also the body of a POST.
    fn send(&self, method: &str, header: (&str, &str), signed: &str) -> Option<(u16, String)> {
        let proof = match &self.proof {
            Proof::None => None,
            Proof::Basic(pair) => Some(("authorization", format!("Basic {pair}"))),
            Proof::Hmac(sign, key) => Some(("x-b1-webhook-signature", sign(key, signed))),
        };
        let headers: Vec<_> = proof.iter().map(|(name, value)| (*name, value.as_str())).chain([header]).collect();
        let body = if method == "POST" { signed.into() } else { Vec::new() };
        outbound::send(method, &self.url, &headers, body)
    }
}

fn sign<M: Mac + KeyInit>(key: &str, text: &str) -> String {
    let mac = M::new_from_slice(key.as_bytes()).expect("an HMAC takes any key");
    STANDARD.encode(mac.chain_update(text).finalize().into_bytes())
}
