//! Publishes the engine's outcome events to an EventBridge bus.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_eventbridge::Client;
use aws_sdk_eventbridge::primitives::DateTime;
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use erpsync_core::platform::{OutcomeEvent, OutcomePublisher, PlatformError};
use serde_json::{Map, Value, json};

use crate::error::describe;

const SOURCE: &str = "erpsync";
const ENTRIES_PER_CALL: usize = 10;
/// Ten entries of this size fit in 256 KiB, the lowest limit that EventBridge or an emulator puts on a call.
const DETAIL_BYTES: usize = 25_000;
/// In a detail that is too large, fields up to this size stay.
const FIELD_BYTES: usize = 2_000;

const RETRYABLE: [&str; 3] = ["InternalException", "InternalFailure", "ThrottlingException"];
const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(50), Duration::from_millis(200)];

#[derive(Debug)]
pub struct EventBus {
    client: Client,
    name: String,
}

impl EventBus {
    pub(crate) fn new(client: Client, name: &str) -> Self {
        Self { client, name: name.to_owned() }
    }

    fn entry(&self, event: &OutcomeEvent) -> PutEventsRequestEntry {
        PutEventsRequestEntry::builder()
            .event_bus_name(&self.name)
            .source(SOURCE)
            .set_detail_type(json!(event.kind).as_str().map(str::to_owned))
            .time(DateTime::from_secs(event.at.as_second()))
            .detail(truncated(&event.detail))
            .build()
    }

    /// EventBridge answers 200 even if it has refused entries, and gives one result for each, in order.
    async fn put(&self, mut entries: Vec<PutEventsRequestEntry>) -> Result<(), String> {
        for pause in PAUSES {
            tokio::time::sleep(pause).await;
            let request = self.client.put_events().set_entries(Some(entries.clone()));
            let answer = request.send().await.map_err(|error| describe(&error))?;
            let codes: Vec<Option<&str>> = answer.entries().iter().map(|result| result.error_code()).collect();
            if codes.len() != entries.len() {
                return Err(format!("{} results came for {} events", codes.len(), entries.len()));
            }
            if let Some(code) = codes.iter().flatten().find(|code| !RETRYABLE.contains(code)) {
                return Err(format!("an event was refused with {code}"));
            }
            entries = entries.into_iter().zip(codes).filter_map(|(entry, code)| code.and(Some(entry))).collect();
            if entries.is_empty() {
                return Ok(());
            }
        }
        Err(format!("{} events were not taken in {} tries", entries.len(), PAUSES.len()))
    }
}

#[async_trait]
impl OutcomePublisher for EventBus {
    async fn publish(&self, events: &[OutcomeEvent]) -> Result<(), PlatformError> {
        for events in events.chunks(ENTRIES_PER_CALL) {
            let taken = self.put(events.iter().map(|event| self.entry(event)).collect()).await;
            taken.map_err(|why| PlatformError(format!("EventBridge bus `{}`: {why}", self.name)))?;
        }
        Ok(())
    }
}

/// An event that can never be sent would hold up all later ones, so its long fields become null.
fn truncated(detail: &Value) -> String {
    let whole = detail.to_string();
    if whole.len() <= DETAIL_BYTES {
        return whole;
    }
    let mut fields: Map<String, Value> = detail.as_object().cloned().unwrap_or_default();
    fields.values_mut().filter(|value| value.to_string().len() > FIELD_BYTES).for_each(|value| *value = Value::Null);
    fields.insert("truncated".into(), true.into());
    Value::Object(fields).to_string()
}
