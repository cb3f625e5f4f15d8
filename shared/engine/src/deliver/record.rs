//! Brings one record in the target to its wanted state, and keeps its link truthful on the way.

use std::time::Duration;

use erpsync_core::connector::{Fault, Operation, Outgoing, RemoteError, Target};
use erpsync_core::store::{Expect, ItemKey, Write};
use erpsync_core::{Digest, Key};
use jiff::Timestamp;
use serde_json::Value;

use super::link::{Doubt, Intent, Link, NOTHING};
use super::owners::{Owners, id_digest};
use super::payload::Payload;
use crate::error::Error;
use crate::jobs::Slice;

/// A link must fit in the store with its intent.
const RECALLED_BYTES: usize = 100_000;

/// Why a record is not yet, or not for good, as it should be.
pub(super) enum Unsettled {
    /// It was delivered, but an unanswered request may overwrite it until then.
    SendAgainAt(Timestamp),
    /// A create may have happened. It is looked up again at `until`, if it can be.
    OutcomeUnknown {
        message: String,
        until: Option<Timestamp>,
    },
    /// Another record owns the target id.
    IdInUse(String),
    Remote(RemoteError),
    Engine(Error),
}

impl From<RemoteError> for Unsettled {
    fn from(error: RemoteError) -> Self {
        Self::Remote(error)
    }
}

impl From<Error> for Unsettled {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

pub(super) struct Record<'a> {
    pub slice: &'a Slice<'a>,
    pub target: &'a dyn Target,
    pub settle: Duration,
    pub key: &'a Key,
    pub link_key: ItemKey,
    pub link: Link,
    pub owners: &'a Owners<'a>,
    /// The id that the store has this record down as owning.
    pub stored_claim: Option<Digest>,
    /// Whether the target took a write.
    pub accepted: bool,
    /// Whether a write got no answer, or a 5xx.
    pub unanswered: bool,
}

impl Record<'_> {
    /// `wanted` is `None` for a record that is gone. The caller stores the link afterwards.
    pub(super) async fn deliver(&mut self, wanted: Option<&Payload>) -> Result<(), Unsettled> {
        match self.bring_to(wanted).await {
            // One dropped connection, or a record that the target has lost, is mended on the spot.
            Err(Unsettled::Remote(error)) if error.may_have_applied || error.fault == Fault::NotFound => {
                self.bring_to(wanted).await
            }
            other => other,
        }
    }

    /// The writes that store the link. Only the lane's worker touches links, so its lease suffices.
    pub(super) fn link_writes(&self) -> Vec<Write> {
        let doubt = self.link.doubt.map(|doubt| doubt.until);
        let mut writes = self.owners.writes(self.key, self.stored_claim, self.link.owned, doubt);
        writes.push(if self.link.is_blank() {
            Write::delete(self.link_key.clone(), Expect::Anything)
        } else {
            Write::put(self.link_key.clone(), &self.link, Expect::Anything)
        });
        writes
    }

    async fn claim(&mut self, id: &Value) -> Result<(), Unsettled> {
        let digest = id_digest(id);
        if self.link.owned != Some(digest)
            && let Some(owner) = self.owners.claim(digest, self.key).await?
        {
            let (key, partition) = (owner.key, owner.partition);
            return Err(Unsettled::IdInUse(format!(
                "the target id {id} belongs to `{key}` of partition `{partition}`"
            )));
        }
        self.link.owned = Some(digest);
        Ok(())
    }

    /// Drops a link whose id the target has since given to another record.
    async fn forget_if_replaced(&mut self) -> Result<(), Unsettled> {
        if let Some(owned) = self.stored_claim
            && self.owners.rival(owned, self.key).await?.is_some()
        {
            (self.link, self.stored_claim) = (Link::default(), None);
        }
        Ok(())
    }

    fn now(&self) -> Timestamp {
        self.slice.engine.now()
    }

    async fn bring_to(&mut self, wanted: Option<&Payload>) -> Result<(), Unsettled> {
        let now = self.now();
        self.link.doubt.take_if(|doubt| doubt.until <= now);
        if let Some(intent) = self.link.creating.clone() {
            self.look_up_create(intent).await?;
        }
        match wanted {
            None => {
                self.forget_if_replaced().await?;
                self.remove().await
            }
            Some(payload) if self.link.content == Some(payload.content) => Ok(()),
            Some(payload) if self.target.abilities().upserts => self.upsert(payload).await,
            Some(payload) => self.create_or_update(payload).await,
        }
    }

    async fn look_up_create(&mut self, intent: Intent) -> Result<(), Unsettled> {
        let cause = intent.error.as_deref().unwrap_or("the worker stopped before the answer came");
        let unknown = |what: String, until| Unsettled::OutcomeUnknown { message: format!("{what} ({cause})"), until };
        if !self.target.abilities().finds {
            return Err(unknown(
                "the create may have happened, and the target has no `find` to look it up".into(),
                None,
            ));
        }
        let asked_at = self.now();
        match self.find(&intent.lookup).await? {
            Some(id) => {
                self.claim(&id).await?;
                self.link = Link { id: Some(id), may_exist: true, content: Some(intent.content), ..self.link.clone() };
                (self.link.delivered_at, self.link.recalled) = (Some(asked_at), intent.lookup);
            }
            None if asked_at < intent.until => {
                let what = format!("the create may still land until {:.0}, and is not sent again before", intent.until);
                return Err(unknown(what, Some(intent.until)));
            }
            None => {}
        }
        self.link.creating = None;
        Ok(())
    }

    async fn find(&self, payload: &Value) -> Result<Option<Value>, RemoteError> {
        let mut ids = self.target.find(Outgoing { key: self.key, payload, id: None }).await?;
        match ids.as_slice() {
            [first, second, ..] => Err(RemoteError::new(
                Fault::Refused,
                format!("`find` matches {} records in the target, such as {first} and {second}", ids.len()),
            )),
            _ => Ok(ids.pop()),
        }
    }

    async fn remove(&mut self) -> Result<(), Unsettled> {
        if !self.link.may_exist || !self.target.abilities().deletes {
            // What stays behind is free for another record to take over.
            if self.link.owned.take().is_some() {
                self.link.content = None;
            }
            return Ok(());
        }
        let recalled = self.link.recalled.clone();
        let sent = self.send(Operation::Delete, &recalled, NOTHING).await;
        if sent.is_ok() {
            self.link = Link { doubt: self.link.doubt, ..Link::default() };
        }
        sent
    }

    async fn upsert(&mut self, payload: &Payload) -> Result<(), Unsettled> {
        let id = self.target.own_id(self.key, &payload.whole)?;
        let moved = id.is_some() && id != self.link.id;
        if moved && self.link.id.is_some() {
            self.remove().await?;
        }
        let body = if moved || self.link.delivered_at.is_none() { &payload.whole } else { payload.for_update() };
        let before = self.link.clone();
        let recalled = self.recall(payload)?;
        if let Some(id) = &id {
            self.claim(id).await?;
        }
        self.link.recalled = recalled;
        (self.link.id, self.link.may_exist) = (id.or(before.id.clone()), true);
        self.link.delivered_at.take_if(|_| moved);
        let sent = self.send(Operation::Upsert, body, payload.content).await;
        if matches!(&sent, Err(Unsettled::Remote(error)) if !error.may_have_applied) {
            self.link = before;
        }
        sent
    }

    async fn create_or_update(&mut self, payload: &Payload) -> Result<(), Unsettled> {
        let abilities = self.target.abilities();
        let recalled = self.recall(payload)?;
        // No update can show whether an unanswered delete went through, so that delete is finished.
        if !abilities.updates && abilities.deletes && self.link.may_exist && self.link.content.is_none() {
            self.remove().await?;
        }
        self.forget_if_replaced().await?;
        let id = match self.link.id.clone() {
            None if !self.link.may_exist && abilities.finds => self.find(&payload.whole).await?,
            known => known,
        };
        match &id {
            Some(id) => self.claim(id).await?,
            // It was created, and no request needs its id.
            None if self.link.may_exist => {}
            None => return self.create(payload, recalled).await,
        }
        self.link.id = id;
        (self.link.may_exist, self.link.recalled) = (true, recalled);
        if !abilities.updates {
            self.link.content = Some(payload.content);
            return Ok(());
        }
        let sent = self.send(Operation::Update, payload.for_update(), payload.content).await;
        if matches!(&sent, Err(Unsettled::Remote(error)) if error.fault == Fault::NotFound) {
            self.link = Link::default();
        }
        sent
    }

    async fn create(&mut self, payload: &Payload, lookup: Value) -> Result<(), Unsettled> {
        let intent = Intent { lookup, content: payload.content, until: self.now() + self.settle, error: None };
        self.link = Link { creating: Some(intent.clone()), ..Link::default() };
        self.store_link().await?;
        let record = Outgoing { key: self.key, payload: &payload.whole, id: None };
        match self.target.write(Operation::Create, record).await {
            Ok(id) => {
                self.accepted = true;
                // The target made this id, so whoever had it before is gone there.
                let owned = id.as_ref().map(id_digest);
                self.link = Link { id, owned, may_exist: true, recalled: intent.lookup, ..Link::default() };
                (self.link.content, self.link.delivered_at) = (Some(payload.content), Some(self.now()));
                Ok(())
            }
            Err(error) => {
                self.unanswered |= error.may_have_applied;
                let intent = Intent { until: self.now() + self.settle, error: Some(error.message.clone()), ..intent };
                self.link.creating = error.may_have_applied.then_some(intent);
                Err(error.into())
            }
        }
    }

    /// Sends a write that is safe to repeat. The link is in doubt from before it leaves, so that a
    /// worker that dies or is replaced cannot leave a value behind that nobody knows of.
    async fn send(&mut self, operation: Operation, payload: &Value, content: Digest) -> Result<(), Unsettled> {
        let (certain, earlier) = (self.link.content.take(), self.link.doubt);
        // After a delete that may land, an upsert may be a create.
        let delivered_at = self.link.delivered_at;
        self.link.delivered_at.take_if(|_| operation == Operation::Delete);
        self.link.doubt = Some(Doubt::adding(earlier, content, self.now() + self.settle));
        self.store_link().await?;
        let answer = self.target.write(operation, Outgoing { key: self.key, payload, id: self.link.id.as_ref() }).await;
        match answer {
            Err(error) if operation == Operation::Delete && error.fault == Fault::NotFound => {}
            Err(error) if error.may_have_applied => {
                self.unanswered = true;
                self.link.doubt = Some(Doubt::adding(earlier, content, self.now() + self.settle));
                return Err(error.into());
            }
            Err(error) => {
                (self.link.content, self.link.doubt, self.link.delivered_at) = (certain, earlier, delivered_at);
                return Err(error.into());
            }
            // An id that the record brought stays, whatever the answer calls it.
            Ok(answered) => {
                self.link.id = self.link.id.take().or(answered);
                self.link.owned = self.link.id.as_ref().map(id_digest);
            }
        }
        (self.accepted, self.link.doubt) = (true, earlier);
        match earlier {
            Some(doubt) if doubt.content != Some(content) => Err(Unsettled::SendAgainAt(doubt.until)),
            _ => {
                (self.link.content, self.link.delivered_at) = (Some(content), Some(self.now()));
                Ok(())
            }
        }
    }

    async fn store_link(&mut self) -> Result<(), Unsettled> {
        self.slice.commit(self.link_writes()).await?;
        self.stored_claim = self.link.owned;
        Ok(())
    }

    fn recall(&self, payload: &Payload) -> Result<Value, RemoteError> {
        let recalled = self.target.recall(&payload.whole);
        if recalled.to_string().len() > RECALLED_BYTES {
            let message = format!("the payload fields that `find` and `delete` read are over {RECALLED_BYTES} bytes");
            return Err(RemoteError::new(Fault::Refused, message));
        }
        Ok(recalled)
    }
}
