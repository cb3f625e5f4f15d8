//! A queue whose `ack` names its item, and so may be sent again.

use std::collections::HashSet;
use std::sync::Mutex;

use async_trait::async_trait;
use serde_json::Value;

use super::{Fetched, Requests};
use crate::{Digest, Fault, Queue, QueueItem, RemoteError, Result, json, lock};

pub(super) struct NamedQueue {
    requests: Requests,
    left: Mutex<Skipped>,
}

/// Items that `ack` cannot name stay in the queue. They are passed over, and reported when the drain ends.
#[derive(Default)]
struct Skipped {
    items: HashSet<Digest>,
    first_error: Option<RemoteError>,
    /// How many items the drain will take at most.
    room: usize,
}

impl NamedQueue {
    pub(super) fn new(requests: Requests) -> Self {
        Self { requests, left: Mutex::default() }
    }

    async fn remove(&self, item: &QueueItem) -> Result<()> {
        let Requests { client, ack, layout, .. } = &self.requests;
        let row = json::fields(&item.content);
        let key = layout.key_of(&row).map_or(Value::Null, |key| key.as_str().into());
        let scope = self.requests.scope().with("row", &row).with("key", &key);
        let call = match ack.lacking_for_item(&scope) {
            _ if !row.is_object() => Err("`ack` reads the item, which is not a JSON object".to_owned()),
            Some(expression) => Err(format!("`ack` needs `{expression}`, which is null or empty for it")),
            None => self.requests.call(ack, &scope).map_err(|error| error.message),
        };
        match call {
            Ok(call) => self.requests.require_removal(client.send(call).await?, &scope, std::slice::from_ref(item)),
            Err(cause) => {
                let name = key.as_str().map(|key| format!("the item `{key}`"));
                let message = format!(
                    "{} cannot be acknowledged: {cause}. It is stored, but stays in the queue, where it may hold up \
                     others; remove it there. It begins: {:.200}",
                    client.scrubber.scrub(name.as_deref().unwrap_or("an item")),
                    client.scrubber.scrub(&String::from_utf8_lossy(&item.content))
                );
                let mut left = lock(&self.left);
                left.items.insert(item.identity);
                left.first_error.get_or_insert(RemoteError::new(Fault::Malformed, message));
                Ok(())
            }
        }
    }
}

#[async_trait]
impl Queue for NamedQueue {
    async fn next(&self, most: usize) -> Result<Vec<QueueItem>> {
        let mut items = match self.requests.fetch().await? {
            Fetched::Items(items) => items,
            Fetched::Unreadable { is_cut_off: true, fault, .. } => return Err(fault),
            Fetched::Unreadable { item, .. } => vec![item],
        };
        let mut left = lock(&self.left);
        left.room = most;
        items.retain(|item| !left.items.contains(&item.identity));
        left.first_error.clone().filter(|_| items.is_empty()).map_or(Ok(items), Err)
    }

    async fn acknowledge(&self, items: &[QueueItem]) -> Result<()> {
        for item in items {
            self.remove(item).await?;
        }
        let left = lock(&self.left);
        left.first_error.clone().filter(|_| items.len() >= left.room).map_or(Ok(()), Err)
    }
}
