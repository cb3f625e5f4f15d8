//! Subscriptions, and the posts to their callbacks.

use std::mem;
use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sha2::Sha256;
use url::Url;

use super::{Books, ExactOnline, Twin, USER_ID, error, merge, schema};
use crate::{Reply, lock, outbound, plain_text};

const SUBSCRIPTIONS: &str = "WebhookSubscriptions";
const RETRIES: u32 = 10;
const PAUSE: Duration = Duration::from_millis(40);

/// Each with the service that its events point at.
const TOPICS: [(&str, &str); 22] = [
    ("Accounts", "crm"),
    ("BankAccounts", "crm"),
    ("BankEntries", "financialtransaction"),
    ("CashEntries", "financialtransaction"),
    ("Contacts", "crm"),
    ("CostTransactions", "project"),
    ("Documents", "documents"),
    ("FinancialTransactions", "financialtransaction"),
    ("GLAccounts", "financial"),
    ("GeneralJournalEntries", "generaljournalentry"),
    ("GoodsDeliveries", "salesorder"),
    ("Items", "logistics"),
    ("ProjectPlanning", "project"),
    ("PurchaseEntries", "purchaseentry"),
    ("PurchaseOrders", "purchaseorder"),
    ("Quotations", "crm"),
    ("SalesEntries", "salesentry"),
    ("SalesInvoices", "salesinvoice"),
    ("SalesOrders", "salesorder"),
    ("StockPositions", "logistics"),
    ("Subscriptions", "subscription"),
    ("TimeTransactions", "project"),
];

/// A post to a callback.
#[derive(Clone, Debug)]
pub struct ExactDelivery {
    pub url: String,
    /// Empty for a validation post.
    pub body: String,
    /// `None` if no answer came.
    pub status: Option<u16>,
}

impl ExactDelivery {
    pub fn is_accepted(&self) -> bool {
        matches!(self.status, Some(200 | 201))
    }

    fn post(subscription: &Value, body: String) -> Self {
        let (url, headers) = (plain_text(&subscription["CallbackURL"]), [("content-type", "application/json")]);
        let answer = outbound::send("POST", &url, &headers, body.clone().into());
        Self { url, body, status: answer.map(|(status, _)| status) }
    }
}

pub(super) struct Event {
    subscription: Value,
    action: &'static str,
    key: String,
    created: Timestamp,
    failures: u32,
    due: Timestamp,
}

impl Event {
    fn body(&self, origin: &str) -> String {
        let Self { subscription, action, key, .. } = self;
        let (topic, division) = (plain_text(&subscription["Topic"]), &subscription["Division"]);
        let service = service_of(&topic).unwrap_or_default();
        let content = json!({
            "Topic": topic,
            "ClientId": ExactOnline::CLIENT_ID,
            "Division": division,
            "Action": action,
            "Key": key,
            "ExactOnlineEndpoint": format!("{origin}/api/v1/{division}/{service}/{topic}(guid'{key}')"),
            "EventCreatedOn": format!("{:.3}", schema::zone().to_datetime(self.created)),
        });
        ExactOnline::signed_event(&content.to_string(), ExactOnline::WEBHOOK_SECRET)
    }
}

fn service_of(topic: &str) -> Option<&'static str> {
    TOPICS.iter().find(|(name, _)| *name == topic).map(|(_, service)| *service)
}

impl ExactOnline {
    pub(super) fn validate_in_background(&self) {
        let mut waiting = false;
        // A validation post follows the reply to the subscribe call, so it waits for one pause.
        self.repeat(PAUSE, move |twin| {
            if waiting {
                twin.validate();
            }
            waiting = lock(&twin.state).divisions.values().any(|books| !books.unvalidated.is_empty());
        });
    }

    /// The body of a webhook, with the `HashCode` over the bytes of `content`.
    pub fn signed_event(content: &str, secret: &str) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes any key");
        let hash = hex::encode_upper(mac.chain_update(content).finalize().into_bytes());
        format!(r#"{{"Content":{content},"HashCode":"{hash}"}}"#)
    }
}

impl Books {
    pub(super) fn subscribe(&mut self, mut fields: Value, redirect: &str) -> Result<Value, Reply> {
        let (topic, callback) = (plain_text(&fields["Topic"]), plain_text(&fields["CallbackURL"]));
        let host = |url: &str| Url::parse(url).ok()?.host_str().map(str::to_owned);
        if service_of(&topic).is_none() {
            return Err(error(400, &format!("The topic '{topic}' does not exist.")));
        }
        if !outbound::is_callable(&callback) || host(&callback) != host(redirect) {
            return Err(error(400, "The callback URL must use HTTPS and have the domain of the redirect URL."));
        }
        if fields["IsInstant"] == true && topic != "GoodsDeliveries" {
            return Err(error(400, "IsInstant is only supported for the topic GoodsDeliveries."));
        }
        if !self.rows_where(SUBSCRIPTIONS, "Topic", &fields["Topic"]).is_empty() {
            return Err(error(500, "Data already exists"));
        }
        merge(&mut fields, json!({"ClientID": ExactOnline::CLIENT_ID, "UserID": USER_ID, "Creator": USER_ID}));
        let subscription = self.store(schema::resource(SUBSCRIPTIONS), fields);
        self.unvalidated.push(subscription.clone());
        Ok(subscription)
    }

    pub(super) fn announce(&mut self, topic: &str, action: &'static str, key: String) {
        if let Some(subscription) = self.rows_where(SUBSCRIPTIONS, "Topic", &topic.into()).pop() {
            let now = self.clock().now();
            self.events.push(Event { subscription, action, key, created: now, failures: 0, due: now });
        }
    }

    fn is_subscribed(&self, subscription: &Value) -> bool {
        self.table(SUBSCRIPTIONS).get(subscription["ID"].clone()).is_some()
    }

    fn take_due_events(&mut self) -> Vec<Event> {
        let (now, events) = (self.clock().now(), mem::take(&mut self.events));
        let wanted = events.into_iter().filter(|event| self.is_subscribed(&event.subscription));
        let (due, later) = wanted.partition(|event| event.due <= now);
        self.events = later;
        due
    }
}

impl Twin {
    fn take_from_all<T>(&self, take: impl FnMut(&mut Books) -> Vec<T>) -> Vec<T> {
        lock(&self.state).divisions.values_mut().flat_map(take).collect()
    }

    fn with_owner(&self, subscription: Value, work: impl FnOnce(&mut Books)) {
        let mut state = lock(&self.state);
        let owner = state.divisions.values_mut().find(|books| subscription["Division"] == books.code);
        if let Some(books) = owner.filter(|books| books.is_subscribed(&subscription)) {
            work(books);
        }
    }

    pub(super) fn validate(&self) {
        let mut validations = lock(&self.validations);
        for subscription in self.take_from_all(|books| mem::take(&mut books.unvalidated)) {
            let delivery = ExactDelivery::post(&subscription, String::new());
            if delivery.status != Some(200) && lock(&self.state).options.drops_unvalidated {
                let key = subscription["ID"].clone();
                self.with_owner(subscription, |books| books.table(SUBSCRIPTIONS).delete(key));
            }
            validations.push(delivery);
        }
    }

    pub(super) fn deliver(&self) -> Vec<ExactDelivery> {
        self.validate();
        let _turn = lock(&self.delivering);
        let (mut deliveries, origin) = (Vec::new(), lock(&self.state).origin.clone());
        for event in self.take_from_all(Books::take_due_events) {
            let delivery = ExactDelivery::post(&event.subscription, event.body(&origin));
            if !delivery.is_accepted() && event.failures < RETRIES {
                self.with_owner(event.subscription.clone(), |books| {
                    let failures = event.failures + 1;
                    let due = books.clock().now() + SignedDuration::from_mins(1 << failures);
                    books.events.push(Event { failures, due, ..event });
                });
            }
            deliveries.push(delivery);
        }
        deliveries
    }
}
