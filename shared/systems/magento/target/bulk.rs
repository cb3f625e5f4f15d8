//! The asynchronous bulk API. Its 202 only means queued, so each write waits for its operation's result.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use erpsync_http::{Call, Fault, Key, RemoteError, Reply, Result, json, lock, urls};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use url::Url;

use super::writer::{Outcomes, Written};
use crate::magento::config::BULK_DEADLINE;
use crate::magento::{ALL, Shop, errors, folded, list, whole};

const COMPLETE: u64 = 1;
const RETRIABLE: u64 = 2;
const OPEN: u64 = 4;
const ROUNDS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// The fields by which an operation's echoed input is recognised.
const IDENTIFYING_FIELDS: [&str; 7] = ["sku", "source_code", "email", "website_id", "id", "name", "parent_id"];

pub(super) struct Bulk {
    shop: Arc<Shop>,
    deadline: Duration,
    /// The fault to report if the shop's queue is stuck. That is an outage only for a target that sends everything
    /// through it.
    standstill: Fault,
    /// When any of this target's operations last ended. Later bulks wait behind earlier ones.
    progress: Mutex<Instant>,
    /// While any of these is unfinished, nothing more is queued.
    overdue: Mutex<Vec<BulkReceipt>>,
    /// The bulks that are being waited for, with the records that may be in each.
    awaited: Mutex<Vec<(BulkReceipt, Vec<Key>)>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct BulkReceipt {
    uuid: String,
    operations: usize,
}

impl Bulk {
    pub(super) fn new(shop: Arc<Shop>, deadline: Option<Duration>) -> Self {
        Self {
            shop,
            deadline: deadline.unwrap_or(BULK_DEADLINE),
            standstill: if deadline.is_some() { Fault::Unreachable } else { Fault::Unclear },
            progress: Mutex::new(Instant::now()),
            overdue: Mutex::default(),
            awaited: Mutex::default(),
        }
    }

    pub(super) fn overdue(&self) -> Vec<BulkReceipt> {
        lock(&self.overdue).clone()
    }

    pub(super) fn awaited_for(&self, key: &Key) -> Vec<BulkReceipt> {
        lock(&self.awaited).iter().filter(|(_, keys)| keys.contains(key)).map(|(receipt, _)| receipt.clone()).collect()
    }

    pub(super) async fn require_ended(&self, receipts: &[BulkReceipt]) -> Result<()> {
        for receipt in receipts {
            match self.ended(receipt, "status").await {
                Ok((_, ended)) if ended.len() < receipt.operations => return Err(self.stands_still(receipt)),
                // The shop clears out old bulks.
                Err(error) if !errors::is_absence(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Operations that met a transient database error are queued again.
    pub(super) async fn run(self: Arc<Self>, method: Method, url: Url, writes: Vec<(Key, Value)>) -> Outcomes {
        let (keys, bodies): (Vec<_>, Vec<_>) = writes.into_iter().unzip();
        let mut outcomes = self.round(&method, &url, &keys, &bodies).await?;
        for _ in 1..ROUNDS {
            let is_transient = |at: &usize| {
                outcomes[*at].as_ref().is_err_and(|error| error.fault == Fault::Unclear && !error.may_have_applied)
            };
            let places: Vec<usize> = (0..bodies.len()).filter(is_transient).collect();
            if places.is_empty() {
                break;
            }
            let again: Vec<Value> = places.iter().map(|at| bodies[*at].clone()).collect();
            let later =
                self.round(&method, &url, &keys, &again).await.unwrap_or_else(|error| vec![Err(error); again.len()]);
            places.into_iter().zip(later).for_each(|(at, outcome)| outcomes[at] = outcome);
        }
        Ok(outcomes)
    }

    /// The shop checks every body's form before it queues any, so a refused list is halved.
    async fn round(&self, method: &Method, url: &Url, keys: &[Key], bodies: &[Value]) -> Outcomes {
        let overdue = self.overdue();
        self.require_ended(&overdue).await?;
        lock(&self.overdue).retain(|receipt| !overdue.contains(receipt));
        let (mut outcomes, mut parts) = (Vec::new(), vec![bodies]);
        while let Some(part) = parts.pop() {
            let call = Call::write(method.clone(), url.clone(), Some(&part.into()));
            let results = match self.shop.document(call).await {
                Err(error) if error.fault == Fault::Refused && part.len() > 1 => {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                    continue;
                }
                Err(error) => Err(error),
                Ok((reply, answer)) => self.results(&reply, &answer, keys, part).await.map_err(errors::after_a_write),
            };
            outcomes.extend(results.unwrap_or_else(|error| vec![Err(error); part.len()]));
        }
        Ok(outcomes)
    }

    async fn results(&self, reply: &Reply, answer: &Value, keys: &[Key], bodies: &[Value]) -> Outcomes {
        let items = list(&answer["request_items"]);
        let Some(uuid) = answer["bulk_uuid"].as_str().filter(|_| items.len() == bodies.len()) else {
            return Err(reply.error_with_body(Fault::Malformed, "the answer is no receipt for these records"));
        };
        let is_accepted = |item: &Value| item["status"] == "accepted";
        let queued: Vec<_> = bodies.iter().zip(items).filter(|(_, it)| is_accepted(it)).map(|(body, _)| body).collect();
        let receipt = BulkReceipt { uuid: uuid.into(), operations: queued.len() };
        let mut results = Vec::new();
        if !queued.is_empty() {
            lock(&self.awaited).push((receipt.clone(), keys.to_vec()));
            let waited = self.wait(&receipt).await;
            lock(&self.awaited).retain(|(awaited, _)| *awaited != receipt);
            let (report, operations) = waited.inspect_err(|_| lock(&self.overdue).push(receipt.clone()))?;
            let report = Arc::new(report);
            results.extend(in_order_of(&queued, operations).iter().map(|it| self.outcome(&receipt, &report, it)));
        }
        let mut results = results.into_iter();
        let outcome = |item: &Value| {
            let result = if is_accepted(item) { results.next() } else { None };
            result.unwrap_or_else(|| Err(self.failure(&receipt, Fault::Refused, &item["error_message"])))
        };
        Ok(items.iter().map(outcome).collect())
    }

    async fn wait(&self, receipt: &BulkReceipt) -> Result<(Reply, Vec<Value>)> {
        let began = Instant::now();
        let (mut pause, mut ended) = (FIRST_PAUSE, 0);
        loop {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            let mut report = self.ended(receipt, "status").await;
            if report.as_ref().is_ok_and(|(_, operations)| operations.len() >= receipt.operations) {
                report = self.ended(receipt, "detailed-status").await;
            }
            if let Ok((_, operations)) = &report
                && operations.len() > ended
            {
                (ended, *lock(&self.progress)) = (operations.len(), Instant::now());
            }
            let is_late = began.max(*lock(&self.progress)).elapsed() >= self.deadline;
            match report {
                Ok((reply, operations)) if operations.len() > receipt.operations => {
                    return Err(reply.malformed("the bulk has more operations than were queued"));
                }
                Ok(report) if report.1.len() == receipt.operations => return Ok(report),
                Ok(_) if is_late => return Err(self.stands_still(receipt)),
                Err(error) if is_late || error.fault == Fault::Access => return Err(error),
                _ => {}
            }
        }
    }

    /// The operations that are no longer open. The shop may not list those that are.
    async fn ended(&self, receipt: &BulkReceipt, report: &str) -> Result<(Reply, Vec<Value>)> {
        let url = self.shop.url(ALL, &format!("bulk/{}/{report}", urls::encode(&receipt.uuid)));
        let (reply, status) = self.shop.document(Call::get(url)).await?;
        let has_ended = |operation: &&Value| whole(&operation["status"]).is_some_and(|status| status != OPEN);
        Ok((reply, list(&status["operations_list"]).iter().filter(has_ended).cloned().collect()))
    }

    fn outcome(&self, receipt: &BulkReceipt, report: &Arc<Reply>, operation: &Value) -> Result<Written> {
        let (status, message) = (whole(&operation["status"]), &operation["result_message"]);
        if status == Some(COMPLETE) {
            return Ok(Written { reply: report.clone(), response: inner(&operation["result_serialized_data"]) });
        }
        let is_transient = status == Some(RETRIABLE) || errors::is_transient(&json::plain(message));
        Err(self.failure(receipt, if is_transient { Fault::Unclear } else { Fault::Refused }, message))
    }

    fn failure(&self, receipt: &BulkReceipt, fault: Fault, message: &Value) -> RemoteError {
        let said = message.as_str().unwrap_or("the shop rejected the operation without a reason");
        let message = self.shop.client.scrubber.scrub(&format!("{said} (bulk {})", receipt.uuid));
        errors::with_refusal(RemoteError::new(fault, message))
    }

    fn stands_still(&self, receipt: &BulkReceipt) -> RemoteError {
        let said = format!(
            "the shop's queue has finished nothing for {} s: check that its consumer `async.operations.all` is running",
            self.deadline.as_secs()
        );
        self.failure(receipt, self.standstill, &said.into())
    }
}

/// JSON that the shop has put inside a string.
fn inner(text: &Value) -> Value {
    text.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// The fields that distinguish a body from the others, whichever wrapper it has.
fn marks(body: &Value) -> Vec<(&'static str, String)> {
    let members = body.as_object().into_iter().flat_map(|members| members.values());
    let record = members.map(|member| member.get(0).unwrap_or(member)).find(|it| it.is_object()).unwrap_or(body);
    let given = IDENTIFYING_FIELDS.into_iter().filter(|name| !record[*name].is_null());
    given.map(|name| (name, folded(&record[name]))).collect()
}

/// Matches results to requests. Their ids differ from those in the receipt, so each goes to the body that it echoes,
/// and the rest by position.
fn in_order_of(bodies: &[&Value], mut operations: Vec<Value>) -> Vec<Value> {
    operations.sort_by_key(|operation| whole(&operation["id"]));
    let wanted: Vec<_> = bodies.iter().map(|body| marks(body)).collect();
    let (mut placed, mut rest) = (vec![None; bodies.len()], Vec::new());
    for operation in operations {
        let echoed = marks(&inner(&inner(&operation["serialized_data"])["meta_information"]));
        let mut fitting = (0..bodies.len())
            .filter(|at| !wanted[*at].is_empty() && wanted[*at].iter().all(|mark| echoed.contains(mark)));
        match (fitting.next(), fitting.next()) {
            (Some(at), None) if placed[at].is_none() => placed[at] = Some(operation),
            _ => rest.push(operation),
        }
    }
    let mut rest = rest.into_iter();
    placed.into_iter().filter_map(|operation| operation.or_else(|| rest.next())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_operation_goes_to_the_body_that_it_echoes_and_the_others_by_position() {
        let [a, b, c] = ["A", "B", "C"].map(|sku| json!({"product": {"sku": sku}}));
        let echo = json!({"meta_information": c.to_string()}).to_string();
        let operations = vec![json!({"id": 9}), json!({"id": 7, "serialized_data": echo}), json!({"id": 8})];
        let ids: Vec<_> = in_order_of(&[&a, &b, &c], operations).iter().map(|it| whole(&it["id"]).unwrap()).collect();
        assert_eq!(ids, [8, 9, 7]);
    }
}
