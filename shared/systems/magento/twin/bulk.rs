//! The asynchronous API: a queue of operations, and its consumer.

use std::collections::{HashMap, VecDeque};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::routes::Route;
use super::{Call, Database, Error, Outcome, merge, pick, text};

const COMPLETE: u8 = 1;
const RETRIABLE: u8 = 2;
const FAILED: u8 = 3;
const OPEN: u8 = 4;

#[derive(Default)]
pub(super) struct Bulks {
    pub stopped: bool,
    pub queue: VecDeque<Operation>,
    statuses: HashMap<String, Vec<Value>>,
}

pub(super) struct Operation {
    uuid: String,
    position: usize,
    route: &'static Route,
    call: Call,
}

impl Bulks {
    pub(super) fn clear(&mut self) {
        self.queue.clear();
        self.statuses.clear();
    }
}

impl Database {
    pub(super) fn enqueue(&mut self, route: &'static Route, calls: Vec<Call>) -> Value {
        let uuid = format!("b01c0000-0000-4000-8000-{:012x}", self.next_id("bulk"));
        let (mut accepted, mut statuses) = (Vec::new(), Vec::new());
        for (position, call) in calls.into_iter().enumerate() {
            let input = call.arguments.to_string();
            accepted
                .push(json!({"id": position, "data_hash": hex::encode(Sha256::digest(&input)), "status": "accepted"}));
            let data = json!({"entity_id": null, "entity_link": "", "meta_information": input});
            statuses.push(json!({"id": self.next_id("operation"), "bulk_uuid": uuid, "status": OPEN,
                "serialized_data": data.to_string(), "result_serialized_data": null, "result_message": null,
                "error_code": null}));
            self.bulks.queue.push_back(Operation { uuid: uuid.clone(), position, route, call });
        }
        self.bulks.statuses.insert(uuid.clone(), statuses);
        json!({"bulk_uuid": uuid, "request_items": accepted, "errors": false})
    }

    pub(super) fn consume(&mut self, most: usize, now: &str) {
        for _ in 0..most {
            let Some(Operation { uuid, position, route, mut call }) = self.bulks.queue.pop_front() else { return };
            call.now = now.into();
            let result = match self.run(route, &call) {
                Ok(output) => json!({"status": COMPLETE, "result_message": "Service execution success",
                    "result_serialized_data": output.to_string()}),
                Err(error) => {
                    // A product save wraps the deadlock, which then looks like any other refusal.
                    let retriable = error.body == Error::deadlock().body && !route.arguments.contains(":Product");
                    json!({"status": if retriable { RETRIABLE } else { FAILED }, "result_message": error.text(),
                        "error_code": 0})
                }
            };
            let status = &mut self.bulks.statuses.entry(uuid).or_default()[position];
            // An operation that succeeded no longer shows its input.
            if result["status"] == COMPLETE {
                status["serialized_data"] = Value::Null;
            }
            merge(status, &result);
        }
    }

    fn operations(&self, call: &Call) -> Outcome<&Vec<Value>> {
        let uuid = &call.arguments["bulkUuid"];
        let unknown = || Error::new(404, "Bulk uuid %bulkUuid not exist").with(json!({"bulkUuid": uuid}));
        self.bulks.statuses.get(text(uuid)).ok_or_else(unknown)
    }

    /// Lists only half of the open operations.
    fn bulk_report(&self, call: &Call, show: impl Fn(&Value) -> Value) -> Outcome {
        let operations = self.operations(call)?;
        let hidden = operations.iter().filter(|operation| operation["status"] == OPEN).count().div_ceil(2);
        let listed: Value = operations[..operations.len() - hidden].iter().map(show).collect();
        Ok(json!({"operations_list": listed, "bulk_id": call.arguments["bulkUuid"],
            "operation_count": operations.len()}))
    }

    pub(super) fn bulk_status(&mut self, call: &Call) -> Outcome {
        self.bulk_report(call, |operation| pick(operation, &["id", "status", "result_message", "error_code"]))
    }

    pub(super) fn detailed_bulk_status(&mut self, call: &Call) -> Outcome {
        self.bulk_report(call, Value::clone)
    }

    pub(super) fn count_operations(&mut self, call: &Call) -> Outcome {
        Ok(self.operations(call)?.iter().filter(|it| it["status"] == call.arguments["status"]).count().into())
    }
}
