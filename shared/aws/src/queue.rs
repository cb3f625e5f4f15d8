//! Job messages on SQS.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use erpsync_core::job::JobId;
use erpsync_core::platform::{JobQueue, PlatformError};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::describe;

const FORMAT: u32 = 1;
const LONGEST_DELAY_SECONDS: u128 = 900;

#[derive(Debug)]
pub struct SqsQueue {
    client: Client,
    url: String,
}

impl SqsQueue {
    pub(crate) fn new(client: Client, url: &str) -> Self {
        Self { client, url: url.to_owned() }
    }

    pub async fn send_text(&self, body: &str, delay: Duration) -> Result<(), PlatformError> {
        // Rounded up, because a message that comes before its job's back-off ends does nothing.
        let seconds = delay.as_nanos().div_ceil(1_000_000_000).min(LONGEST_DELAY_SECONDS) as i32;
        let sent = self.client.send_message().queue_url(&self.url).message_body(body).delay_seconds(seconds).send();
        sent.await.map(drop).map_err(|error| PlatformError(format!("SQS queue {}: {}", self.url, describe(&error))))
    }
}

#[async_trait]
impl JobQueue for SqsQueue {
    async fn send(&self, job: &JobId, delay: Duration) -> Result<(), PlatformError> {
        // SQS refuses these two characters, which JSON does not escape by itself.
        let body = json!({"format": FORMAT, "job": job}).to_string();
        self.send_text(&body.replace('\u{fffe}', r"\ufffe").replace('\u{ffff}', r"\uffff"), delay).await
    }
}

/// The job that a message names. The error quotes nothing of the body, which could be anything.
pub fn decode_message(body: &str) -> Result<JobId, PlatformError> {
    #[derive(Deserialize)]
    struct Message {
        format: u32,
        #[serde(default)]
        job: Value,
    }
    let Ok(Message { format, job }) = serde_json::from_str(body) else {
        return Err(PlatformError("the message is not JSON with a `format` number".into()));
    };
    if format != FORMAT {
        return Err(PlatformError(format!("the message has format {format}, and this erpsync reads format {FORMAT}")));
    }
    serde_json::from_value(job).map_err(|_| PlatformError("the message's `job` names no job".into()))
}
