//! A queue whose `ack` names no item, such as `DELETE /queue/head`.
//!
//! One `ack` too many removes an item that nobody has seen. It may remove one item or all that were
//! handed out, so it is sent once for each whole answer. It is noted in the store first, which keeps
//! a later drain from adding another while it may still land, and a replaced worker from sending it.

use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::Digest;
use erpsync_core::connector::{Fault, Queue, QueueItem, RemoteError};
use erpsync_core::store::{Db, Expect, ItemKey, StoreError, Write};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Answer, Requests};
use crate::client::Call;
use crate::{lock, refused};

const PAUSE_BETWEEN_LOOKS: Duration = Duration::from_millis(300);
/// How often the queue is asked whether an `ack` that is under way has landed.
const MOST_LOOKS: u32 = 6;

pub(super) struct HeadQueue {
    requests: Requests,
    db: Db,
    record: ItemKey,
    settle: Duration,
    /// Leave for one `ack`.
    last_answer: Mutex<Option<Given>>,
}

struct Given {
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

    /// The head repeats, so a body that is not JSON shows itself an item by coming again unchanged.
    async fn look(&self) -> Result<Vec<QueueItem>, RemoteError> {
        let first = match self.requests.fetch().await? {
            Answer::Items(items) => return Ok(items),
            Answer::Unreadable { item, .. } => item,
        };
        tokio::time::sleep(PAUSE_BETWEEN_LOOKS).await;
        match self.requests.fetch().await? {
            Answer::Items(items) => Ok(items),
            Answer::Unreadable { item, .. } if item.content == first.content => Ok(vec![item]),
            Answer::Unreadable { fault, .. } => Err(fault),
        }
    }

    /// A head like the last one is either its twin, or a sign that the `ack` has not taken effect yet.
    /// Also gives how long that may still happen.
    async fn look_after(&self, last: &LastAck) -> Result<(Vec<QueueItem>, Option<Timestamp>), RemoteError> {
        let mut looks = 0;
        loop {
            let items = self.look().await?;
            looks += 1;
            if items.first().is_none_or(|head| head.identity != last.head) {
                return Ok((items, None));
            }
            match last.under_way_until.filter(|&until| self.requests.client.clock.now() < until) {
                // A late `ack` may remove all of a list that has grown, which must be stored at once.
                Some(until) if looks == MOST_LOOKS || items.len() > last.items => return Ok((items, Some(until))),
                None if looks > 1 => return Ok((items, None)),
                _ => tokio::time::sleep(PAUSE_BETWEEN_LOOKS).await,
            }
        }
    }

    async fn note(&self, ack: &LastAck, expect: Expect) -> Result<Expect, StoreError> {
        self.db.commit(&[Write::put(self.record.clone(), ack, expect)]).await.map(Expect::Revision)
    }
}

#[async_trait]
impl Queue for HeadQueue {
    async fn next(&self, _: usize) -> Result<Vec<QueueItem>, RemoteError> {
        lock(&self.last_answer).take();
        let stored = self.db.get::<LastAck>(&self.record).await.map_err(not_noted)?;
        let (items, held_until) = match &stored {
            Some(last) => self.look_after(&last.record).await?,
            None => (self.look().await?, None),
        };
        let identities = items.iter().map(|item| item.identity).collect();
        *lock(&self.last_answer) =
            Some(Given { items: identities, record: Expect::unchanged(stored.as_ref()), held_until });
        Ok(items)
    }

    fn acknowledges_whole_answers(&self) -> bool {
        true
    }

    async fn acknowledge(&self, items: &[QueueItem]) -> Result<(), RemoteError> {
        let Some(head) = items.first().map(|item| item.identity) else { return Ok(()) };
        let is_whole = |given: &Given| given.items.iter().eq(items.iter().map(|item| &item.identity));
        let given = lock(&self.last_answer).take().filter(is_whole);
        let given = given.ok_or_else(|| refused("an `ack` that names no item is sent once, for a whole answer"))?;
        if let Some(until) = given.held_until {
            return Err(may_still_land(until));
        }
        let (Requests { client, ack, .. }, scope) = (&self.requests, self.requests.scope());
        let call = Call { writes: true, ..self.requests.call(ack, &scope)? };

        let until = client.clock.now().saturating_add(self.settle).unwrap_or(Timestamp::MAX);
        let sent = LastAck { head, items: items.len(), under_way_until: Some(until) };
        let noted = self.note(&sent, given.record).await.map_err(not_noted)?;
        let outcome = client.send(call).await;
        let may_land = match &outcome {
            // Accepted for later, or given up on by a gateway.
            Ok(reply) => matches!(reply.status.as_u16(), 202 | 408 | 502 | 504),
            Err(error) => error.may_have_applied,
        };
        // A note that stays can only make a later drain wait.
        if !may_land && let Err(error) = self.note(&LastAck { under_way_until: None, ..sent }, noted).await {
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

fn not_noted(error: StoreError) -> RemoteError {
    let cause = match error {
        StoreError::Unexpected { .. } => "another worker is draining this queue".to_owned(),
        other => other.to_string(),
    };
    RemoteError::new(Fault::Unreachable, format!("nothing is acknowledged, since {cause}"))
}
