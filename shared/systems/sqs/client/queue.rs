//! Receiving and deleting the messages of one queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::MessageSystemAttributeName::{
    ApproximateFirstReceiveTimestamp, ApproximateReceiveCount, SentTimestamp,
};
use aws_sdk_sqs::types::{BatchResultErrorEntry, DeleteMessageBatchRequestEntry, Message, QueueAttributeName};
use erpsync_core::platform::Clock;
use tokio::time::Instant;

use super::address::Address;
use erpsync_aws::CONNECT_TIMEOUT;
use erpsync_http::{Digest, Fault, Queue, QueueItem, Result};

const MESSAGES_PER_CALL: usize = 10;
/// Without a wait, SQS asks only some of its servers, and may call a queue empty that is not.
const WAIT: Duration = Duration::from_secs(2);
/// Time to store what was received, whatever the queue's own setting is. A dead worker's messages return after it.
const HIDDEN_SECONDS: i32 = 120;
const PAUSES_BEFORE_DELETING_AGAIN: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(200)];

pub(super) struct DrainedQueue {
    client: Client,
    pub address: Address,
    pub clock: Arc<dyn Clock>,
    opened_at: Instant,
    /// A queue that gets a message every second never lets a wait run out, and its drain would deliver nothing
    /// for hours. So it counts as empty once it gives only a few messages, all sent since it was opened.
    has_caught_up: AtomicBool,
}

impl DrainedQueue {
    pub(super) fn new(sdk: &SdkConfig, timeout: Duration, address: Address, clock: Arc<dyn Clock>) -> Self {
        let timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT);
        let timeouts = timeouts.operation_attempt_timeout(timeout.saturating_add(WAIT));
        let client = Client::new(&sdk.to_builder().timeout_config(timeouts.build()).build());
        Self { client, address, clock, opened_at: Instant::now(), has_caught_up: AtomicBool::new(false) }
    }

    pub(super) async fn probe(&self) -> Result<()> {
        let request = self.client.get_queue_attributes().queue_url(&self.address.url);
        let answer = request.attribute_names(QueueAttributeName::QueueArn).send().await;
        answer.map(drop).map_err(|error| self.failure(&error))
    }

    fn item(&self, message: Message) -> Result<QueueItem> {
        let (Some(id), Some(receipt), Some(body)) = (message.message_id, message.receipt_handle, message.body) else {
            return Err(self.error(Fault::Malformed, "a message came without its id, receipt or body"));
        };
        Ok(QueueItem { content: body.into(), identity: Digest::of(id.as_bytes()), receipt: Some(receipt) })
    }

    /// SQS answers 200 even if it has refused entries.
    async fn delete(&self, items: &[QueueItem]) -> Result<()> {
        let entry = |(index, item): (usize, &QueueItem)| {
            let entry = DeleteMessageBatchRequestEntry::builder().id(index.to_string());
            let built = entry.set_receipt_handle(item.receipt.clone()).build();
            built.map_err(|_| self.error(Fault::Refused, "an item has no receipt"))
        };
        let mut entries = items.iter().enumerate().map(entry).collect::<Result<Vec<_>, _>>()?;
        let mut pauses = PAUSES_BEFORE_DELETING_AGAIN.into_iter();
        loop {
            let request = self.client.delete_message_batch().queue_url(&self.address.url);
            let answer =
                request.set_entries(Some(entries.clone())).send().await.map_err(|error| self.failure(&error))?;
            let (expired, failed): (Vec<_>, Vec<_>) = answer.failed().iter().partition(|entry| has_expired(entry));
            if !expired.is_empty() {
                tracing::warn!(messages = expired.len(), "{}: stored messages will come again", self.address);
            }
            let Some(worst) = failed.iter().max_by_key(|entry| entry.sender_fault()) else { return Ok(()) };
            let Some(pause) = pauses.next().filter(|_| !worst.sender_fault()) else {
                return Err(self.refusal(worst.code(), worst.message(), worst.sender_fault()));
            };
            entries.retain(|entry| failed.iter().any(|failure| failure.id() == entry.id()));
            tokio::time::sleep(pause).await;
        }
    }
}

#[async_trait]
impl Queue for DrainedQueue {
    async fn next(&self, most: usize) -> Result<Vec<QueueItem>> {
        if self.has_caught_up.load(Ordering::Relaxed) {
            return Ok(Vec::new());
        }
        let (most, open_for) = (most.min(MESSAGES_PER_CALL), self.opened_at.elapsed());
        let attributes = vec![SentTimestamp, ApproximateFirstReceiveTimestamp, ApproximateReceiveCount];
        let request = self.client.receive_message().queue_url(&self.address.url).max_number_of_messages(most as i32);
        let request = request.wait_time_seconds(WAIT.as_secs() as i32).visibility_timeout(HIDDEN_SECONDS);
        let answer = request.set_message_system_attribute_names(Some(attributes)).send().await;
        let messages = answer.map_err(|error| self.failure(&error))?.messages.unwrap_or_default();
        let all_are_new = messages.iter().all(|message| age(message).is_some_and(|age| age < open_for));
        self.has_caught_up.store(all_are_new && (1..most).contains(&messages.len()), Ordering::Relaxed);
        messages.into_iter().map(|message| self.item(message)).collect()
    }

    async fn acknowledge(&self, items: &[QueueItem]) -> Result<()> {
        // If a batch failed in part, an older message would come again without the newer, and overwrite it.
        let per_call = if self.address.is_fifo() { 1 } else { MESSAGES_PER_CALL };
        for items in items.chunks(per_call) {
            self.delete(items).await?;
        }
        Ok(())
    }
}

/// By SQS's own clock, which ours need not agree with. Known only on a message's first delivery.
fn age(message: &Message) -> Option<Duration> {
    let number = |name| message.attributes()?.get(&name)?.parse::<u64>().ok();
    let millis = number(ApproximateFirstReceiveTimestamp)?.checked_sub(number(SentTimestamp)?)?;
    (number(ApproximateReceiveCount)? == 1).then(|| Duration::from_millis(millis))
}

/// The message is gone or visible again, and this receipt will never delete it.
fn has_expired(entry: &BatchResultErrorEntry) -> bool {
    entry.code() == "ReceiptHandleIsInvalid"
        || entry.message().is_some_and(|message| message.contains("receipt handle has expired"))
}
