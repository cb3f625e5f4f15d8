//! Queues of other systems, as SQS lets a reader see them. Each name has the same messages.

use std::collections::{BTreeMap, VecDeque};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::aws::Access;
use super::template::text;

pub(super) const OPERATIONS: [&str; 3] = ["ReceiveMessage", "DeleteMessageBatch", "GetQueueAttributes"];

#[derive(Clone, Copy)]
pub(crate) struct Refusal {
    pub status: u16,
    pub name: &'static str,
    /// What the error was called before SQS spoke JSON.
    pub old_name: &'static str,
    pub message: &'static str,
}

#[derive(Default)]
pub(crate) struct Sqs {
    pub visible: VecDeque<Message>,
    /// By receipt.
    pub hidden: BTreeMap<String, Message>,
    /// For each of the next entries of `DeleteMessageBatch`: its error code, and whether the sender is at fault.
    pub entry_errors: VecDeque<Option<(&'static str, bool)>>,
    /// The answer to every call.
    pub refusal: Option<Refusal>,
    sent: usize,
}

pub(crate) struct Message {
    pub body: String,
    id: usize,
    receives: u32,
    age_millis: u64,
}

impl Sqs {
    /// As if an hour ago.
    pub(crate) fn send(&mut self, body: impl ToString) {
        self.send_aged(body, 3_600_000);
    }

    pub(crate) fn send_aged(&mut self, body: impl ToString, age_millis: u64) {
        self.sent += 1;
        self.visible.push_back(Message { body: body.to_string(), id: self.sent, receives: 0, age_millis });
    }

    pub(crate) fn end_visibility_timeouts(&mut self) {
        self.visible.extend(std::mem::take(&mut self.hidden).into_values());
    }

    pub(super) fn answer(&mut self, operation: &str, request: &Value, accesses: &mut Vec<Access>) -> Response {
        let name = text(&request["QueueUrl"]).rsplit('/').next().unwrap();
        accesses.push(Access::new(&format!("sqs:{}", operation.trim_end_matches("Batch")), format!("{name}.Arn")));
        let answer = match (self.refusal, operation) {
            (Some(refusal), _) => Err(refusal),
            (None, "ReceiveMessage") => self.receive(request),
            (None, "DeleteMessageBatch") => self.delete(request["Entries"].as_array().unwrap()),
            (None, _) => Ok(json!({"Attributes": {"QueueArn": format!("{name}.Arn")}})),
        };
        match answer {
            Ok(answer) => answer.to_string().into_response(),
            Err(Refusal { status, name, old_name, message }) => {
                let body = json!({"__type": format!("com.amazonaws.sqs#{name}"), "message": message});
                let header = [("x-amzn-query-error", format!("{old_name};Sender"))];
                (StatusCode::from_u16(status).unwrap(), header, body.to_string()).into_response()
            }
        }
    }

    fn receive(&mut self, request: &Value) -> Result<Value, Refusal> {
        let most = within_ten(request["MaxNumberOfMessages"].as_u64().unwrap_or(1) as usize)?;
        // A short poll may ask only servers that hold nothing.
        if request["WaitTimeSeconds"].as_u64().unwrap_or(0) == 0 || self.visible.is_empty() {
            return Ok(json!({}));
        }
        let wanted = request["MessageSystemAttributeNames"].as_array().cloned().unwrap_or_default();
        let mut messages = Vec::new();
        for mut message in self.visible.drain(..most.min(self.visible.len())) {
            message.receives += 1;
            let (id, receipt) = (message.id.to_string(), format!("{:04}/{}", message.id, message.receives));
            let attributes = [
                ("SentTimestamp", 1_000_000_000_000),
                ("ApproximateFirstReceiveTimestamp", 1_000_000_000_000 + message.age_millis),
                ("ApproximateReceiveCount", message.receives.into()),
            ];
            let attributes = attributes.into_iter().filter(|(name, _)| wanted.contains(&json!(name)));
            let attributes: Value = attributes.map(|(name, number)| (name, number.to_string())).collect();
            messages.push(
                json!({"MessageId": id, "ReceiptHandle": receipt, "Body": message.body, "Attributes": attributes}),
            );
            self.hidden.insert(receipt, message);
        }
        Ok(json!({"Messages": messages}))
    }

    fn delete(&mut self, entries: &[Value]) -> Result<Value, Refusal> {
        within_ten(entries.len())?;
        let (mut successful, mut failed) = (Vec::new(), Vec::new());
        for entry in entries {
            let expired = || Some(("ReceiptHandleIsInvalid", true));
            let error = self.entry_errors.pop_front().flatten();
            match error.or_else(|| self.hidden.remove(text(&entry["ReceiptHandle"])).map_or_else(expired, |_| None)) {
                Some((code, by_sender)) => {
                    failed.push(json!({"Id": entry["Id"], "Code": code, "SenderFault": by_sender}))
                }
                None => successful.push(json!({"Id": entry["Id"]})),
            }
        }
        Ok(json!({"Successful": successful, "Failed": failed}))
    }
}

fn within_ten(count: usize) -> Result<usize, Refusal> {
    let (name, message) = ("InvalidParameterValue", "Must be between 1 and 10");
    (1..=10).contains(&count).then_some(count).ok_or(Refusal { status: 400, name, old_name: name, message })
}
