//! The worker function: works for one time slice on the job that each SQS message names.

use std::time::Duration;

use erpsync_aws::{SqsQueue, decode_message};
use erpsync_core::job::JobId;
use erpsync_core::platform::PlatformError;
use erpsync_engine::{Engine, Meter};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Deployment;
use crate::metrics::Metrics;

/// A slice gets the time left, divided by this. The rest is for finishing its last step, which can be a
/// request that times out four times. Of the template's 360 seconds, that step gets 300.
const SLICE_DIVISOR: u32 = 6;
/// A step that overruns is cut off this long before the deadline, so that its job can be logged.
const TIME_TO_REPORT: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
pub struct SqsBatch {
    #[serde(rename = "Records")]
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "messageId")]
    id: String,
    body: String,
}

/// The messages that SQS is to deliver again.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BatchResponse {
    batch_item_failures: Vec<Failure>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    item_identifier: String,
}

pub struct Worker {
    engine: Engine,
    dead_letters: SqsQueue,
    longest_slice: Duration,
    metrics: Metrics,
    meter: Meter,
}

impl Worker {
    pub fn new(deployment: &Deployment) -> Result<Self, PlatformError> {
        let Deployment { variables, account, meter } = deployment;
        let longest_slice = match variables.optional("ERPSYNC_SLICE_MILLIS").map(str::parse::<u64>) {
            None => Duration::MAX,
            Some(Ok(millis @ 1..)) => Duration::from_millis(millis),
            Some(_) => return Err(PlatformError("ERPSYNC_SLICE_MILLIS must be a whole number above 0".into())),
        };
        Ok(Self {
            engine: deployment.engine()?,
            dead_letters: account.queue(variables.required("ERPSYNC_DEAD_LETTER_QUEUE_URL")?),
            longest_slice,
            metrics: deployment.metrics(),
            meter: meter.clone(),
        })
    }

    pub async fn handle(&self, batch: SqsBatch, deadline: Timestamp) -> BatchResponse {
        let mut batch_item_failures = Vec::new();
        for message in batch.messages {
            let job = decode_message(&message.body);
            let is_handled = match &job {
                Ok(job) => self.meter.invocation(self.work(job, deadline)).await,
                Err(why) => self.meter.invocation(self.dead_letter(&message, why)).await,
            };
            self.meter.message(is_handled);
            self.meter.take().log(job.as_ref().ok());
            if !is_handled {
                batch_item_failures.push(Failure { item_identifier: message.id });
            }
        }
        BatchResponse { batch_item_failures }
    }

    async fn work(&self, job: &JobId, deadline: Timestamp) -> bool {
        let now = self.engine.now();
        let left = Duration::try_from(deadline.duration_since(now)).unwrap_or_default();
        let slice = self.engine.work(job, now + self.longest_slice.min(left / SLICE_DIVISOR));
        let error = match tokio::time::timeout(left.saturating_sub(TIME_TO_REPORT), slice).await {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "a step outlasted the invocation; lower the connection's `timeout`".to_owned(),
        };
        tracing::error!(%job, error, "the job's turn failed");
        self.metrics.count(&[("TurnsFailed", 1)]);
        false
    }

    /// Redelivery cannot help an unreadable message, so it goes to the dead-letter queue at once.
    async fn dead_letter(&self, message: &Message, why: &PlatformError) -> bool {
        tracing::warn!(message_id = message.id, error = %why, "a message goes to the dead-letter queue");
        let sent = self.dead_letters.send_text(&message.body, Duration::ZERO).await;
        sent.inspect_err(|error| tracing::error!(message_id = message.id, %error, "the message could not be moved"))
            .is_ok()
    }
}
