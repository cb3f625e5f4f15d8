//! A record's requests to the target. Whatever may take effect is stored in the link before it is sent.

use erpsync_core::connector::{Operation, TargetRecord};

use super::record::{RecordDelivery, Unsettled};
use super::sharing::outgoing;
use crate::base::{Digest, Fault, Outgoing, RemoteError, Result, SignedDuration, Value};
use crate::records::{Entry, Link, PendingCreate, SentFields, UnconfirmedWrite, WriteSpan};
use crate::workers::planning::Payload;

/// If a request waits longer than this for its turn, the time stored in the link no longer covers it.
const NOTICEABLE_WAIT: SignedDuration = SignedDuration::from_secs(2);

impl RecordDelivery<'_> {
    pub(super) async fn find_once(&self, payload: &Value) -> Result<Vec<TargetRecord>, RemoteError> {
        let _turn = self.requests.acquire().await;
        let began = self.evidence.moment(self.now());
        let found = self.target.find(Outgoing { key: self.key, payload, id: None }).await;
        found.inspect(|_| self.evidence.note_worked(began))
    }

    /// Makes the request, unless an operator has skipped the entry since its page was read.
    async fn write(&mut self, operation: Operation, payload: &Value) -> Result<Result<TargetRecord, RemoteError>> {
        let entry = Entry::item_key(self.register.place, self.key);
        // An entry that was queued again meanwhile gets a turn of its own, which sees the skip.
        if self.slice.runtime.db.record::<Entry>(&entry).await?.is_none_or(|it| it.queued_at != self.queued_at) {
            self.notes.was_skipped = true;
            return Ok(Err(RemoteError::new(Fault::Refused, "not sent, since the entry was skipped")));
        }
        let began = self.evidence.moment(self.now());
        let record = Outgoing { key: self.key, payload, id: self.link.id.as_ref() };
        let answer = match &self.etag {
            Some(etag) => self.target.write_if_unchanged(operation, record, etag).await,
            None => self.target.write(operation, record).await,
        };
        Ok(answer.inspect(|_| self.evidence.note_worked(began)))
    }

    /// Creates the record. `alike` is how many other records had the same look-up before `find` was called.
    pub(super) async fn create(&mut self, payload: &Payload, lookup: Value, alike: usize) -> Result<(), Unsettled> {
        // Wait for a turn first, or a worker that died while waiting would leave a pending create that was never sent.
        let _turn = self.requests.acquire().await;
        let create = PendingCreate { lookup, content: payload.content, until: self.lands_by(self.now()), error: None };
        self.link.clear();
        self.link.creating = Some(create.clone());
        self.store_link().await?;
        if let Err(why) = self.require_no_rival_create(alike).await {
            self.link.creating = None;
            return Err(why);
        }
        match self.write(Operation::Create, &payload.whole).await? {
            Ok(TargetRecord { id, remembered }) => {
                self.notes.accepted = true;
                // The target has issued this id, so any earlier record with it is gone.
                let owned = id.as_ref().map(|id| self.digest(id));
                self.link = Link {
                    shown: id.clone(),
                    id,
                    owned,
                    remembered,
                    may_exist: true,
                    recalled: create.lookup,
                    unannounced: self.link.unannounced,
                    sent_fields: self.sent_fields_of(payload, SentFields::default()),
                    ..Link::default()
                };
                (self.link.content, self.link.delivered_at) = (Some(payload.content), Some(self.now()));
                Ok(())
            }
            Err(error) => {
                self.notes.unanswered = error.may_have_applied.then(|| error.clone());
                let create =
                    PendingCreate { until: self.lands_by(self.now()), error: Some(error.message.clone()), ..create };
                self.link.creating = error.may_have_applied.then_some(create);
                Err(error.into())
            }
        }
    }

    /// Another lane may have created the record since `find` was called. Of two that are about to, one sees the other.
    async fn require_no_rival_create(&mut self, alike: usize) -> Result<(), Unsettled> {
        if self.register.has_other_routes() && self.require_own_lookup(self.addresses().lookup).await? > alike {
            return Err(RemoteError::new(Fault::NotFound, "another route has just created the record").into());
        }
        Ok(())
    }

    /// Sends `body`, which is all of `payload` or its part for updates, with null for each field that the row has lost.
    pub(super) async fn send_payload(
        &mut self,
        operation: Operation,
        payload: &Payload,
        body: &Value,
    ) -> Result<(), Unsettled> {
        let earlier = self.link.sent_fields.clone();
        let mut filled = earlier.with_nulls(body).filter(|_| payload.is_row);
        if let Some(Value::Object(fields)) = &mut filled {
            fields.retain(|name, _| body.get(name).is_some() || !self.register.settings.create_only.contains(name));
        }
        self.link.sent_fields = self.sent_fields_of(payload, earlier.clone());
        let sent = self.send(operation, filled.as_ref().unwrap_or(body), payload.content).await;
        match &sent {
            Ok(()) => self.link.sent_fields = self.sent_fields_of(payload, SentFields::default()),
            Err(Unsettled::Remote(error)) if !error.may_have_applied => self.link.sent_fields = earlier,
            Err(_) => {}
        }
        sent
    }

    pub(super) fn sent_fields_of(&self, payload: &Payload, earlier: SentFields) -> SentFields {
        let can_lose_fields = payload.is_row && self.register.settings.writes.updates();
        if can_lose_fields { earlier.including(payload.for_update()) } else { SentFields::default() }
    }

    /// Sends a write that is safe to repeat. A 404 to a delete counts as success, once the 404 is trusted.
    pub(crate) async fn send(&mut self, operation: Operation, body: &Value, content: Digest) -> Result<(), Unsettled> {
        let believes_404 = self.target.proves_absence();
        match self.send_once(operation, body, content, believes_404).await {
            Err(Unsettled::Remote(error)) if error.fault == Fault::NotFound && !believes_404 => {
                // A 410 may concern a record that the target still shows, as deleted.
                let may_be_shown = error.answer.as_ref().is_some_and(|answer| answer.status == 404);
                self.require_working_api(error).await?;
                let is_there = may_be_shown && self.read(outgoing(self.key, &self.link)).await.is_some();
                match self.send_once(operation, body, content, !is_there).await {
                    Err(Unsettled::Remote(error)) if error.fault == Fault::NotFound && is_there => {
                        let message =
                            format!("{}; yet the target shows the record, so check the request", error.message);
                        Err(RemoteError { fault: Fault::Refused, message, ..error }.into())
                    }
                    other => other,
                }
            }
            other => other,
        }
    }

    /// Stores the write as unconfirmed before sending it, so that a worker which dies or is replaced cannot leave a
    /// value in the target that nobody knows of.
    async fn send_once(
        &mut self,
        operation: Operation,
        payload: &Value,
        content: Digest,
        believes_404: bool,
    ) -> Result<(), Unsettled> {
        let (certain, earlier) = (self.link.content.take(), self.link.unconfirmed);
        // After a delete that may take effect, the next upsert may be a create.
        let delivered_at = self.link.delivered_at;
        self.link.delivered_at.take_if(|_| operation == Operation::Delete);
        let was_deleting = self.link.deleting;
        self.link.deleting |= operation == Operation::Delete;
        let stored_at = self.now();
        self.link.unconfirmed = Some(UnconfirmedWrite::adding(earlier, content, self.lands_by(stored_at)));
        self.store_link().await?;
        let waits_since = self.now();
        let turn = self.requests.acquire().await;
        if self.now().duration_since(waits_since) > NOTICEABLE_WAIT {
            self.link.unconfirmed = Some(UnconfirmedWrite::adding(earlier, content, self.lands_by(self.now())));
            self.store_link().await?;
        }
        let answer = self.write(operation, payload).await?;
        drop(turn);
        match answer {
            Err(error) if operation == Operation::Delete && error.fault == Fault::NotFound && believes_404 => {}
            Err(error) if error.may_have_applied => {
                self.link.unconfirmed = Some(UnconfirmedWrite::adding(earlier, content, self.lands_by(self.now())));
                return Err(error.into());
            }
            Err(error) => {
                (self.link.content, self.link.unconfirmed, self.link.delivered_at) = (certain, earlier, delivered_at);
                self.link.deleting = was_deleting;
                return Err(error.into());
            }
            // A record that brought its own id keeps it, whatever the answer says.
            Ok(answered) => {
                self.link.id = self.link.id.take().or(answered.id);
                self.link.remembered.extend(answered.remembered);
                self.link.owned = self.link.id.as_ref().map(|id| self.digest(id));
            }
        }
        self.notes.accepted = true;
        (self.link.unconfirmed, self.link.deleting) = (earlier, operation == Operation::Delete);
        self.link.shown = self.link.id.clone().filter(|_| !self.link.deleting);
        self.link.missing_at = None;
        let until = earlier.map_or(self.now(), |unconfirmed| unconfirmed.until.max(self.now()));
        self.link.last_write = self.register.has_other_routes().then_some(WriteSpan { from: stored_at, until });
        match earlier {
            Some(unconfirmed) if unconfirmed.content != Some(content) => Err(Unsettled::SendAgainAt(unconfirmed.until)),
            _ => {
                (self.link.content, self.link.delivered_at) = (Some(content), Some(self.now()));
                Ok(())
            }
        }
    }
}
