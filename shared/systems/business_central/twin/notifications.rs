//! Notifies subscribers of changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::subscriptions::Subscription;
use super::{Change, State, TIMESTAMP, field};
use crate::{lock, outbound};

const MAX_ATTEMPTS: u32 = 5;
const FILTER_MARGIN: Duration = Duration::from_millis(50);

/// One post of notifications, and how its receiver answered.
#[derive(Clone, Debug)]
pub struct BcDelivery {
    pub url: String,
    pub notifications: Vec<Value>,
    /// `None` if no answer came.
    pub status: Option<u16>,
}

impl State {
    /// Drops expired subscriptions, and queues the latest changes for the others.
    pub(super) fn publish(&mut self) {
        let now = self.clock.now();
        self.subscriptions.retain(|it| now < it.expiry);
        for (company, books) in &mut self.companies {
            for change in books.changes.drain(..) {
                let watches = |it: &&mut Subscription| it.company == *company && it.set.name == change.set.name;
                self.subscriptions.iter_mut().filter(watches).for_each(|it| it.pending.push(change.clone()));
            }
        }
    }

    fn conclude(&mut self, delivery: &BcDelivery, mut sent: BTreeMap<String, Vec<Change>>) {
        let (now, before) = (self.clock.now(), self.subscriptions.len());
        let is_accepted = matches!(delivery.status, Some(200..300));
        if let Some(status) = delivery.status.filter(|status| !is_accepted && !matches!(status, 408 | 429 | 500..)) {
            self.subscriptions.retain(|it| it.url() != delivery.url);
            self.violations.push(format!("A receiver answered {status}, which deleted its subscriptions"));
        }
        for subscription in &mut self.subscriptions {
            let Some(changes) = sent.remove(subscription.id()) else { continue };
            if is_accepted {
                subscription.failures = 0;
            } else {
                subscription.pending.splice(..0, changes);
                subscription.retry_at = now + Duration::from_secs(60 * 10_u64.pow(subscription.failures));
                subscription.failures += 1;
            }
        }
        self.subscriptions.retain(|it| it.failures < MAX_ATTEMPTS);
        self.subscriptions_lost += before - self.subscriptions.len();
    }
}

pub(super) fn deliver(state: &Mutex<State>) -> Vec<BcDelivery> {
    let (urls, now) = {
        let mut state = lock(state);
        state.publish();
        (state.subscriptions.iter().map(|it| it.url().to_owned()).collect::<BTreeSet<_>>(), state.clock.now())
    };
    urls.into_iter().filter_map(|url| deliver_to(state, url, now)).collect()
}

fn deliver_to(state: &Mutex<State>, url: String, now: Timestamp) -> Option<BcDelivery> {
    let options = lock(state).options.clone();
    let (mut notifications, mut sent) = (Vec::new(), BTreeMap::new());
    let is_due = |it: &&mut Subscription| it.url() == url && it.retry_at <= now && !it.pending.is_empty();
    for subscription in lock(state).subscriptions.iter_mut().filter(is_due) {
        for (suffix, kind, at) in entries(&subscription.pending, options.collection_threshold) {
            let slash = if notifications.len() % 2 == 0 { "" } else { "/" };
            let (company, set) = (&subscription.company, subscription.set.name);
            notifications.push(json!({
                "subscriptionId": subscription.id(),
                "clientState": subscription.value["clientState"],
                "expirationDateTime": subscription.value["expirationDateTime"],
                "resource": format!("{slash}api/v2.0/companies({company})/{set}{suffix}"),
                "changeType": kind,
                TIMESTAMP: field::timestamp(at),
            }));
        }
        sent.insert(subscription.id().to_owned(), std::mem::take(&mut subscription.pending));
    }
    if sent.is_empty() {
        return None;
    }
    let mark = if options.byte_order_mark { "\u{feff}" } else { "" };
    let body = format!("{mark}{}", json!({"value": notifications})).into_bytes();
    let answer = outbound::send("POST", &url, &[("content-type", "application/json")], body);
    let delivery = BcDelivery { url, notifications, status: answer.map(|(status, _)| status) };
    lock(state).conclude(&delivery, sent);
    Some(delivery)
}

/// What follows the set in `resource`, the change type and the moment: for each record, or once for too many.
fn entries(changes: &[Change], threshold: usize) -> Vec<(String, &'static str, Timestamp)> {
    let mut merged = BTreeMap::new();
    for change in changes {
        let (kind, at) = merged.entry(&change.id).or_insert((change.kind, change.at));
        *at = change.at;
        if change.kind != "updated" {
            *kind = change.kind;
        }
    }
    if merged.len() <= threshold {
        return merged.into_iter().map(|(id, (kind, at))| (format!("({id})"), kind, at)).collect();
    }
    let filter = match changes.iter().any(|change| change.kind == "deleted") {
        true => String::new(),
        false => format!("?$filter={TIMESTAMP}%20gt%20{}", field::timestamp(changes[0].at - FILTER_MARGIN)),
    };
    vec![(filter, "collection", changes[changes.len() - 1].at)]
}
