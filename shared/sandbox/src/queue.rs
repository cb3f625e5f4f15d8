//! Queues of items that wait to be fetched.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::{Clock, Reply, Request, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueStyle {
    /// The oldest items come again until they are removed. `DELETE head` removes one.
    Head,
    /// As `Head`, but `DELETE head` removes all that the last answer held.
    Batch,
    /// An item that is handed out is hidden this long, by the server's clock. If it is an object, it
    /// gets a new `receipt` each time, and only the newest one removes it.
    Leased(Duration),
}

/// One queue of one company, at `/{company}/rest/queues/{queue}`. Clones share the items.
///
/// | Request | Answer |
/// |---|---|
/// | `GET next` | The first item as it was put in, or 204 |
/// | `GET next?max=10` | `{"items": […]}`, in which an item that is not JSON is a string |
/// | `DELETE head` | 204, or 404 if there is nothing to remove. Not for a leased queue. |
/// | `DELETE items/{id}` | Removes the first item with this `id`: 204 or 404 |
/// | `DELETE receipts/{receipt}` | 204, or 410 for a receipt that is used or outdated |
///
/// An outbox in OData is an ordinary [`Table`](crate::Table).
#[derive(Clone)]
pub struct Queue {
    style: QueueStyle,
    clock: Clock,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    items: VecDeque<Item>,
    receipts_given: u64,
    in_last_answer: usize,
    ignores_removals: bool,
}

struct Item {
    content: Vec<u8>,
    receipt: Option<String>,
    hidden_until: Timestamp,
}

impl Queue {
    pub(crate) fn new(style: QueueStyle, clock: Clock) -> Self {
        Self { style, clock, state: Arc::default() }
    }

    pub fn push(&self, item: Value) {
        self.push_raw(item.to_string());
    }

    /// Adds an item that need not be JSON, nor text.
    pub fn push_raw(&self, content: impl Into<Vec<u8>>) {
        let item = Item { content: content.into(), receipt: None, hidden_until: Timestamp::MIN };
        lock(&self.state).items.push_back(item);
    }

    /// Hidden items count.
    pub fn len(&self) -> usize {
        lock(&self.state).items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// While this is set, every `DELETE` answers 204 and does nothing.
    pub fn ignore_removals(&self, ignore: bool) {
        lock(&self.state).ignores_removals = ignore;
    }

    pub(crate) fn answer(&self, request: &Request, path: &[&str]) -> Reply {
        let mut state = lock(&self.state);
        let removed = |found: bool, otherwise: u16| {
            if found { Reply::empty(204) } else { Reply::error(otherwise, "There is no such item") }
        };
        match (request.method.as_str(), path, self.style) {
            ("GET", ["next"], _) => match request.whole_number("max") {
                Ok(None) => one(self.hand_out(&mut state, 1).pop()),
                Ok(Some(max)) => list(self.hand_out(&mut state, max)),
                Err(message) => Reply::error(400, message),
            },
            ("DELETE", _, _) if state.ignores_removals => Reply::empty(204),
            ("DELETE", ["head"], QueueStyle::Head) => removed(state.items.pop_front().is_some(), 404),
            ("DELETE", ["head"], QueueStyle::Batch) => {
                let count = std::mem::take(&mut state.in_last_answer).min(state.items.len());
                removed(state.items.drain(..count).count() > 0, 404)
            }
            ("DELETE", ["items", id], _) => removed(state.remove(|item| item.id().as_deref() == Some(id)), 404),
            ("DELETE", ["receipts", receipt], _) => {
                removed(state.remove(|item| item.receipt.as_deref() == Some(receipt)), 410)
            }
            _ => Reply::error(404, "There is no such resource"),
        }
    }

    fn hand_out(&self, state: &mut State, most: usize) -> Vec<Vec<u8>> {
        let (now, mut given) = (self.clock.now(), Vec::new());
        for item in state.items.iter_mut().filter(|item| item.hidden_until <= now).take(most) {
            if let QueueStyle::Leased(hidden_for) = self.style {
                state.receipts_given += 1;
                // Real receipts are base64, whose signs must be escaped in a URL.
                item.receipt = Some(format!("AQEB/{}+w==", state.receipts_given));
                item.hidden_until = now + hidden_for;
            }
            given.push(item.with_receipt());
        }
        state.in_last_answer = given.len();
        given
    }
}

impl State {
    fn remove(&mut self, is_meant: impl Fn(&Item) -> bool) -> bool {
        self.items.iter().position(is_meant).and_then(|index| self.items.remove(index)).is_some()
    }
}

impl Item {
    fn id(&self) -> Option<String> {
        let id = serde_json::from_slice::<Value>(&self.content).ok()?.get("id")?.clone();
        Some(id.as_str().map_or_else(|| id.to_string(), str::to_owned))
    }

    fn with_receipt(&self) -> Vec<u8> {
        match (&self.receipt, serde_json::from_slice(&self.content)) {
            (Some(receipt), Ok(Value::Object(mut members))) => {
                members.insert("receipt".into(), receipt.as_str().into());
                Value::Object(members).to_string().into()
            }
            _ => self.content.clone(),
        }
    }
}

/// Queues label what they hold without looking at it.
fn one(item: Option<Vec<u8>>) -> Reply {
    item.map_or(Reply::empty(204), |content| Reply::new(200, "application/json", content).rows(1))
}

fn list(items: Vec<Vec<u8>>) -> Reply {
    let element = |content: &Vec<u8>| {
        let text = String::from_utf8_lossy(content);
        if serde_json::from_slice::<Value>(content).is_ok() { text.into_owned() } else { Value::from(text).to_string() }
    };
    let elements: Vec<_> = items.iter().map(element).collect();
    Reply::json(200, format!(r#"{{"items":[{}]}}"#, elements.join(","))).rows(items.len())
}
