//! A queue whose `ack` names no item, such as `DELETE /queue/head`.
//!
//! One `ack` too many removes an item that nobody has seen. It may remove one item or all that were
//! handed out, so it is sent once for each whole answer. It is noted in the store first, which keeps
//! a later drain from adding another while it may still land, and a replaced worker from sending it.

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::store::{Db, Expect, ItemKey, StoreError, Write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fetched, Requests};
use crate::{Call, Digest, Fault, Queue, QueueItem, RemoteError, Result, lock, refused};

const POLL_INTERVAL: Duration = Duration::from_millis(300);
/// How often the queue is asked whether an `ack` that is under way has landed.
const MOST_POLLS: u32 = 6;

pub(super) struct HeadQueue {
    requests: Requests,
    db: Db,
    record: ItemKey,
    settle: Duration,
    /// The last reply to `next`. An `ack` consumes it, so none can be sent twice.
    last_answer: Mutex<Option<LastFetch>>,
}

struct LastFetch {
    items: Vec<Digest>,
    /// The stored record before the queue was asked.
    record: Expect,
    held_until: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct LastAck {
    /// The first item of the answer that it was for.
    head: Digest,
    items: usize,
    /// `None` once it can no longer land.
    under_way_until: Option<Timestamp>,
}

impl HeadQueue {
    pub(super) fn new(requests: Requests, db: Db, record: ItemKey, settle: Duration) -> Self {
        Self { requests, db, record, settle, last_answer: Mutex::default() }
    }

    /// The head comes again until it is acknowledged, so a body that is not JSON is an item if it repeats unchanged.
    async fn fetch_head(&self) -> Result<Vec<QueueItem>> {
        let first = match self.requests.fetch().await? {
            Fetched::Items(items) => return Ok(items),
            Fetched::Unreadable { item, .. } => item,
        };
        tokio::time::sleep(POLL_INTERVAL).await;
        match self.requests.fetch().await? {
            Fetched::Items(items) => Ok(items),
            Fetched::Unreadable { item, .. } if item.content == first.content => Ok(vec![item]),
            Fetched::Unreadable { fault, .. } => Err(fault),
        }
    }

    /// A head that equals the last one is either an identical item, or shows that the `ack` has not taken effect yet.
    /// Also returns until when it still may.
    async fn fetch_after_ack(&self, last: &LastAck) -> Result<(Vec<QueueItem>, Option<Timestamp>)> {
        let mut polls = 0;
        loop {
            let items = self.fetch_head().await?;
            polls += 1;
            if items.first().is_none_or(|head| head.identity != last.head) {
                return Ok((items, None));
            }
            match last.under_way_until.filter(|&until| self.requests.client.clock.now() < until) {
                // A late `ack` may remove all of a list that has grown, which must be stored at once.
                Some(until) if polls == MOST_POLLS || items.len() > last.items => return Ok((items, Some(until))),
                None if polls > 1 => return Ok((items, None)),
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    async fn store_ack(&self, ack: &LastAck, expect: Expect) -> Result<Expect, StoreError> {
        self.db.commit(&[Write::put(self.record.clone(), ack, expect)]).await.map(Expect::Revision)
    }
}

#[async_trait]
impl Queue for HeadQueue {
    async fn next(&self, _: usize) -> Result<Vec<QueueItem>> {
        lock(&self.last_answer).take();
        let stored = self.db.get::<LastAck>(&self.record).await.map_err(store_failed)?;
        let (items, held_until) = match &stored {
            Some(last) => self.fetch_after_ack(&last.record).await?,
            None => (self.fetch_head().await?, None),
        };
        let identities = items.iter().map(|item| item.identity).collect();
        *lock(&self.last_answer) =
            Some(LastFetch { items: identities, record: Expect::unchanged(stored.as_ref()), held_until });
        Ok(items)
    }

    fn acknowledges_whole_answers(&self) -> bool {
        true
    }

    async fn acknowledge(&self, items: &[QueueItem]) -> Result<()> {
        let Some(head) = items.first().map(|item| item.identity) else { return Ok(()) };
        let is_whole = |fetched: &LastFetch| fetched.items.iter().eq(items.iter().map(|item| &item.identity));
        let fetched = lock(&self.last_answer).take().filter(is_whole);
        let fetched = fetched.ok_or_else(|| refused("an `ack` that names no item is sent once, for a whole answer"))?;
        if let Some(until) = fetched.held_until {
            return Err(may_still_land(until));
        }
        let (Requests { client, ack, .. }, scope) = (&self.requests, self.requests.scope());
        let call = Call { writes: true, ..self.requests.call(ack, &scope)? };

        let until = client.clock.now().saturating_add(self.settle).unwrap_or(Timestamp::MAX);
        let sent = LastAck { head, items: items.len(), under_way_until: Some(until) };
        let revision = self.store_ack(&sent, fetched.record).await.map_err(store_failed)?;
        let outcome = client.send(call).await;
        let may_land = match &outcome {
            // Accepted for later, or given up on by a gateway.
            Ok(reply) => matches!(reply.status.as_u16(), 202 | 408 | 502 | 504),
            Err(error) => error.may_have_applied,
        };
        // If this write fails, a later drain only waits longer than it needs to.
        if !may_land && let Err(error) = self.store_ack(&LastAck { under_way_until: None, ..sent }, revision).await {
            tracing::debug!(%error, "the end of an acknowledgement is not noted");
        }
        self.requests.require_removal(outcome?, &scope, items)
    }
}

fn may_still_land(until: Timestamp) -> RemoteError {
    let message = format!(
        "an earlier `ack` of the queue's first item may still take effect, and a second one would then remove an \
         unread item; the queue is drained again once that item is gone, or from {until:.0} (`settle`)"
    );
    RemoteError::new(Fault::Unclear, message)
}

fn store_failed(error: StoreError) -> RemoteError {
    let cause = match error {
        StoreError::Unexpected { .. } => "another worker is draining this queue".to_owned(),
        other => other.to_string(),
    };
    RemoteError::new(Fault::Unreachable, format!("nothing is acknowledged, since {cause}"))
}
