//! A record's requests to the target. What may take effect is in the link before it leaves.

use erpsync_core::Digest;
use erpsync_core::connector::{Fault, Held, Operation, Outgoing, RemoteError};
use jiff::SignedDuration;
use serde_json::Value;

use super::link::{Doubt, Intent, Link};
use super::payload::Payload;
use super::record::{Record, Unsettled};

/// After a longer wait for its turn, a request's stored time would no longer cover it.
const NOTICEABLE_WAIT: SignedDuration = SignedDuration::from_secs(2);

impl Record<'_> {
    pub(super) async fn matches(&self, payload: &Value) -> Result<Vec<Held>, RemoteError> {
        let _turn = self.requests.acquire().await;
        self.target.find(Outgoing { key: self.key, payload, id: None }).await
    }

    pub(super) async fn create(&mut self, payload: &Payload, lookup: Value) -> Result<(), Unsettled> {
        // Taken first, since a worker that died here would leave an intent for a create that never left.
        let _turn = self.requests.acquire().await;
        let intent = Intent { lookup, content: payload.content, until: self.now() + self.settle, error: None };
        self.link.clear();
        self.link.creating = Some(intent.clone());
        self.store_link().await?;
        let record = Outgoing { key: self.key, payload: &payload.whole, id: None };
        match self.target.write(Operation::Create, record).await {
            Ok(Held { id, remembered }) => {
                self.accepted = true;
                // The target made this id, so whoever had it before is gone there.
                let owned = id.as_ref().map(|id| self.digest(id));
                self.link = Link {
                    shown: id.clone(),
                    id,
                    owned,
                    remembered,
                    may_exist: true,
                    recalled: intent.lookup,
                    unannounced: self.link.unannounced,
                    ..Link::default()
                };
                (self.link.content, self.link.delivered_at) = (Some(payload.content), Some(self.now()));
                Ok(())
            }
            Err(error) => {
                self.unanswered = error.may_have_applied.then(|| error.clone());
                let intent = Intent { until: self.now() + self.settle, error: Some(error.message.clone()), ..intent };
                self.link.creating = error.may_have_applied.then_some(intent);
                Err(error.into())
            }
        }
    }

    /// Sends a write that is safe to repeat. The link is in doubt from before it leaves, so that a
    /// worker that dies or is replaced cannot leave a value behind that nobody knows of.
    pub(super) async fn send(
        &mut self,
        operation: Operation,
        payload: &Value,
        content: Digest,
    ) -> Result<(), Unsettled> {
        let (certain, earlier) = (self.link.content.take(), self.link.doubt);
        // After a delete that may land, an upsert may be a create.
        let delivered_at = self.link.delivered_at;
        self.link.delivered_at.take_if(|_| operation == Operation::Delete);
        let was_deleting = self.link.deleting;
        self.link.deleting |= operation == Operation::Delete;
        let stored_at = self.now();
        self.link.doubt = Some(Doubt::adding(earlier, content, stored_at + self.settle));
        self.store_link().await?;
        let waits_since = self.now();
        let turn = self.requests.acquire().await;
        if self.now().duration_since(waits_since) > NOTICEABLE_WAIT {
            self.link.doubt = Some(Doubt::adding(earlier, content, self.now() + self.settle));
            self.store_link().await?;
        }
        let answer = self.target.write(operation, Outgoing { key: self.key, payload, id: self.link.id.as_ref() }).await;
        drop(turn);
        match answer {
            Err(error) if operation == Operation::Delete && error.fault == Fault::NotFound => {}
            Err(error) if error.may_have_applied => {
                self.link.doubt = Some(Doubt::adding(earlier, content, self.now() + self.settle));
                return Err(error.into());
            }
            Err(error) => {
                (self.link.content, self.link.doubt, self.link.delivered_at) = (certain, earlier, delivered_at);
                self.link.deleting = was_deleting;
                return Err(error.into());
            }
            // An id that the record brought stays, whatever the answer calls it.
            Ok(answered) => {
                self.link.id = self.link.id.take().or(answered.id);
                self.link.remembered.extend(answered.remembered);
                self.link.owned = self.link.id.as_ref().map(|id| self.digest(id));
            }
        }
        (self.accepted, self.link.doubt, self.link.deleting) = (true, earlier, operation == Operation::Delete);
        self.link.shown = self.link.id.clone().filter(|_| !self.link.deleting);
        match earlier {
            Some(doubt) if doubt.content != Some(content) => Err(Unsettled::SendAgainAt(doubt.until)),
            _ => {
                (self.link.content, self.link.delivered_at) = (Some(content), Some(self.now()));
                Ok(())
            }
        }
    }
}
