//! Brings one record in the target to its desired state, and keeps its link accurate at every step.

use erpsync_core::connector::{Operation, Target, TargetRecord};
use tokio::sync::Semaphore;

use super::absence::{ApiEvidence, is_404};
use super::register::{RecordAddresses, Register};
use super::sharing::outgoing;
use super::successors::Successors;
use super::two_way::{Pair, PairedRow};
use crate::base::{
    Digest, Error, Expect, Fault, ItemKey, Key, Map, Outgoing, RemoteError, Removal, Result, StoreError, Timestamp,
    Treatment, Value, Write,
};
use crate::records::{ConflictField, Dependency, EntryStatus, Instruction, Link};
use crate::runtime::Slice;
use crate::workers::planning::{Blocker, DesiredState, Payload};
use crate::workers::target::Owners;
use crate::workers::waking::Waker;

/// A link must fit in the store together with its pending create.
const RECALLED_BYTES: usize = 100_000;

/// Why a record has not reached its desired state, or not for certain.
pub(super) enum Unsettled {
    /// It was delivered, but an unanswered request may overwrite it until then.
    SendAgainAt(Timestamp),
    /// A create may have happened. It is looked up again at `until`, if the target has a `find`.
    OutcomeUnknown {
        message: String,
        until: Option<Timestamp>,
        /// The create's error, if it was sent in this turn.
        failure: Option<Box<RemoteError>>,
        /// Whether that create repeated an earlier one that had failed.
        is_repeat: bool,
    },
    IdInUse {
        id: Digest,
        message: String,
        until: Option<Timestamp>,
    },
    Waits(Blocker),
    /// Both sides of a pair have changed it.
    Conflict {
        message: String,
        fields: Vec<ConflictField>,
    },
    Unfit {
        status: EntryStatus,
        message: String,
    },
    Remote(RemoteError),
    Engine(Error),
}

impl From<RemoteError> for Unsettled {
    fn from(error: RemoteError) -> Self {
        Self::Remote(error)
    }
}

impl From<StoreError> for Unsettled {
    fn from(error: StoreError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<Error> for Unsettled {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Goal<'a> {
    Hold(&'a Payload),
    Withdraw { removal: &'a Removal, for_good: bool },
}

pub(super) struct RecordDelivery<'a> {
    pub slice: &'a Slice<'a>,
    pub target: &'a dyn Target,
    /// Limits the requests to the target's `concurrency`.
    pub requests: &'a Semaphore,
    pub key: &'a Key,
    pub queued_at: Timestamp,
    pub link: Link,
    pub owners: &'a Owners<'a>,
    /// The id that the store lists this record as owning.
    pub stored_claim: Option<Digest>,
    pub register: &'a Register<'a>,
    /// The addresses that the register lists this record as holding.
    pub stored_addresses: RecordAddresses,
    pub successors: &'a Successors,
    pub evidence: &'a ApiEvidence,
    pub waker: &'a Waker<'a>,
    /// The tag that the next write is conditional on.
    pub etag: Option<String>,
    pub notes: TurnNotes,
}

/// What has happened in a record's turn, and what that leaves for the sender to act on.
#[derive(Default)]
pub(super) struct TurnNotes {
    pub has_stored: bool,
    /// Whether the target took a write.
    pub accepted: bool,
    /// An id that it has owned at some point in this turn.
    pub reclaimed: Option<Digest>,
    /// The error of a create in this turn that may have happened.
    pub unanswered: Option<RemoteError>,
    /// Whether a look-up has shown that an earlier create had no effect.
    pub repeats_create: bool,
    /// What wakes the entry, if it stays.
    pub waits_for: Option<Dependency>,
    /// The entry that it waits for, which another lane may deliver before the wait is stored.
    pub waits_on_entry: Option<ItemKey>,
    pub woke_others: bool,
    pub was_skipped: bool,
    /// Whether the row has changed, and the target is not told since it takes each record only once.
    pub is_unsent_change: bool,
}

impl<'a> RecordDelivery<'a> {
    /// Delivers the record, which in a pair takes its row too. The caller stores the link afterwards.
    pub(super) async fn deliver(
        &mut self,
        desired: &DesiredState,
        removal: Option<&Removal>,
        instruction: Option<&Instruction>,
        paired: Option<(&'a Pair<'a>, PairedRow<'_>)>,
    ) -> Result<(), Unsettled> {
        let goal = match (desired, removal) {
            (DesiredState::Payload(payload), _) => Goal::Hold(payload),
            (_, Some(removal)) => Goal::Withdraw { removal, for_good: matches!(desired, DesiredState::Gone) },
            (DesiredState::Waits(blocker), _) => {
                // A target may remove what belongs to a deleted record, as a shop does a product's stock.
                let lacks_link =
                    matches!(blocker.status, EntryStatus::ParentNotSynced | EntryStatus::ChildrenNotSynced);
                if lacks_link && self.target.capabilities().upserts && paired.is_none() {
                    self.link.content = None;
                }
                return Err(Unsettled::Waits(blocker.clone()));
            }
            (DesiredState::Unfit { status, message }, _) => {
                return Err(Unsettled::Unfit { status: *status, message: message.clone() });
            }
            (DesiredState::Gone, _) => return Ok(()),
            _ => return self.relink(instruction).await,
        };
        if let Some((pair, row)) = paired {
            return Box::pin(self.deliver_paired(pair, row, goal, instruction)).await;
        }
        if matches!(goal, Goal::Hold(_)) {
            // While the row was withdrawn, another route may have removed the record.
            if std::mem::take(&mut self.link.withdrawn) && self.register.has_other_routes() {
                self.link.content = None;
            }
        }
        match instruction {
            None | Some(Instruction::Resolve(_)) => {}
            Some(Instruction::Restore | Instruction::Recreate) => self.suspect_loss(goal),
            Some(Instruction::Treat(Treatment::Baseline)) => return self.take_as_delivered(goal).await,
            Some(Instruction::Treat(Treatment::Resend) | Instruction::Repair) => self.link.content = None,
            Some(Instruction::Assign(id)) => return self.assign(id, goal).await,
            Some(Instruction::Forget(_)) if self.must_look_up_create() => {}
            Some(Instruction::Forget(_)) => self.relink(instruction).await?,
        }
        let result = match self.bring_to(goal).await {
            // Retry once at once, which covers a dropped connection or a record that the target has lost.
            Err(Unsettled::Remote(error)) if error.may_have_applied || error.fault == Fault::NotFound => {
                self.bring_to(goal).await
            }
            other => other,
        };
        match result {
            Err(Unsettled::Remote(error)) if error.fault == Fault::Refused && is_404(&error) => {
                let payload = if let Goal::Hold(payload) = goal { &payload.whole } else { &self.link.recalled };
                self.rule_out_outage(error, payload).await?;
                self.bring_to(goal).await
            }
            other => other,
        }
    }

    /// Another record's delete may have removed this one, so it is written as if for the first time.
    fn suspect_loss(&mut self, goal: Goal<'_>) {
        let capabilities = self.target.capabilities();
        match goal {
            Goal::Withdraw { .. } => {}
            _ if capabilities.upserts => (self.link.content, self.link.delivered_at) = (None, None),
            _ if capabilities.updates => self.link.content = None,
            _ if capabilities.finds && self.link.creating.is_none() => self.link.clear(),
            Goal::Hold(_) => {}
        }
    }

    /// The writes that store the link. Only the lane's worker touches links, so its lease suffices.
    pub(super) fn link_writes(&self) -> Vec<Write> {
        let unconfirmed = self.link.unconfirmed.map(|unconfirmed| unconfirmed.until);
        let mut writes = self.owners.writes(self.key, self.stored_claim, self.link.owned, unconfirmed);
        writes.extend(self.register.writes(self.key, self.stored_addresses, self.addresses()));
        writes.push(if self.link.is_blank() {
            Write::delete(self.register.link_key(self.key), Expect::Anything)
        } else {
            Write::overwrite(self.register.link_key(self.key), &self.link)
        });
        writes
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.slice.runtime.now()
    }

    /// Until when a request that is sent at `sent_at` may take effect.
    pub(super) fn lands_by(&self, sent_at: Timestamp) -> Timestamp {
        sent_at + self.register.config.connections[&self.register.settings.connection].settle
    }

    /// Finds out what has become of a create that got no answer.
    pub(super) async fn settle_create(&mut self, goal: Goal<'_>) -> Result<(), Unsettled> {
        if let Some(mut create) = self.link.creating.clone() {
            // `find` may have been added since, and may read fields that were not stored.
            if let Goal::Hold(payload) = goal
                && payload.content == create.content
                && let (Value::Object(kept), Value::Object(now)) = (&mut create.lookup, self.recall(payload)?)
            {
                now.into_iter().for_each(|(name, value)| _ = kept.entry(name).or_insert(value));
            }
            self.look_up_create(create).await?;
        }
        Ok(())
    }

    pub(super) async fn bring_to(&mut self, goal: Goal<'_>) -> Result<(), Unsettled> {
        let now = self.now();
        self.link.unconfirmed.take_if(|unconfirmed| unconfirmed.until <= now);
        self.settle_create(goal).await?;
        match goal {
            Goal::Withdraw { removal, for_good } => self.withdraw(removal, for_good).await,
            Goal::Hold(payload) if self.link.content == Some(payload.content) => Ok(()),
            Goal::Hold(payload) if self.target.capabilities().upserts => self.upsert(payload).await,
            Goal::Hold(payload) => self.create_or_update(payload).await,
        }
    }

    async fn withdraw(&mut self, removal: &Removal, for_good: bool) -> Result<(), Unsettled> {
        self.reclaim().await?;
        self.link.withdrawn = true;
        if self.link.may_exist && *removal != Removal::Keep {
            self.await_successor(removal).await?;
        }
        match removal {
            _ if !self.link.may_exist => {
                self.link =
                    Link { unconfirmed: self.link.unconfirmed, unannounced: self.link.unannounced, ..Link::default() }
            }
            Removal::Delete => self.remove().await?,
            Removal::Keep => {}
            Removal::Set(fields) => self.set(removal, fields).await?,
        }
        if for_good {
            self.let_go();
        }
        Ok(())
    }

    async fn set(&mut self, removal: &Removal, fields: &Map<String, Value>) -> Result<(), Unsettled> {
        let mut payload = self.link.recalled.as_object().cloned().unwrap_or_default();
        payload.retain(|name, _| !self.register.settings.create_only.contains(name));
        payload.extend(fields.clone());
        let content = set_digest(fields);
        let operation = if self.target.capabilities().upserts { Operation::Upsert } else { Operation::Update };
        if self.link.content == Some(content) {
            return Ok(());
        }
        if self.leave_to_others(removal).await? {
            self.link.clear();
            return Ok(());
        }
        match self.send(operation, &payload.into(), content).await {
            Err(Unsettled::Remote(error)) if error.fault == Fault::NotFound => self.link.clear(),
            other => other?,
        }
        self.restore_others(removal).await
    }

    async fn upsert(&mut self, payload: &Payload) -> Result<(), Unsettled> {
        let id = self.target.own_id(self.key, &payload.whole)?;
        let canonical = |id: &Option<Value>| id.as_ref().map(|id| self.target.canonical_id(id));
        let recalled = self.recall(payload)?;
        let desired = Outgoing { key: self.key, payload: &recalled, id: id.as_ref().or(self.link.id.as_ref()) };
        let (old, new) = (self.addresses().record, self.register.addresses_of(self.target, desired).record);
        let moved = match old.zip(new) {
            Some((old, new)) if self.register.addressing.follows_payload => old.spelled != new.spelled,
            _ => id.is_some() && canonical(&id) != canonical(&self.link.id),
        };
        let is_respelled = moved
            && old.zip(new).is_some_and(|(old, new)| old.loose == new.loose)
            && (old == new || self.is_same_record(outgoing(self.key, &self.link), desired).await?);
        let mut exists = !moved && self.link.delivered_at.is_some();
        if let Some(id) = id.as_ref().filter(|_| moved || self.link.owned.is_none()) {
            self.reserve_or_let_go(id).await?;
            exists |= self.move_in(Outgoing { key: self.key, payload: &recalled, id: Some(id) }, new).await?;
            if moved && !is_respelled && self.link.id.is_some() {
                self.leave_for(id).await?;
            }
        }
        exists |= is_respelled && self.link.delivered_at.is_some();
        let body = if exists { payload.for_update() } else { &payload.whole };
        let before = self.link.clone();
        if let Some(id) = &id {
            self.claim(id).await?;
        }
        self.link.recalled = recalled;
        (self.link.id, self.link.may_exist) = (id.or(before.id.clone()), true);
        self.link.delivered_at.take_if(|_| !exists);
        let sent = self.send_payload(Operation::Upsert, payload, body).await;
        if matches!(&sent, Err(Unsettled::Remote(error)) if !error.may_have_applied) {
            self.link = before;
        }
        sent
    }

    async fn create_or_update(&mut self, payload: &Payload) -> Result<(), Unsettled> {
        let capabilities = self.target.capabilities();
        let recalled = self.recall(payload)?;
        // Without updates, nothing shows whether an unanswered delete took effect, so that delete is completed first.
        if !capabilities.updates && self.link.deleting {
            self.remove_before_writing(self.link.owned.unwrap_or(payload.content)).await?;
        }
        self.reclaim().await?;
        // A created record has no id if no request needs one.
        let is_unknown = self.link.id.is_none() && !self.link.may_exist;
        if is_unknown && self.link.content.is_some() && !capabilities.finds {
            if capabilities.updates {
                let message = "a baseline took it as delivered, and the target has no `find` to learn its id".into();
                return Err(Unsettled::OutcomeUnknown { message, until: None, failure: None, is_repeat: false });
            }
        } else if is_unknown {
            let (found, alike) = self.find_own(payload, &recalled).await?;
            match found {
                Some(held) if !capabilities.updates && self.register.has_other_routes() => {
                    self.adopt_unless_just_deleted(held, payload, &recalled).await?
                }
                Some(held) => self.adopt(held).await?,
                None => return self.create(payload, recalled, alike).await,
            }
        }
        if !capabilities.updates {
            let earlier = self.link.content.replace(payload.content);
            self.link.written = self.link.written.or(earlier).filter(|written| *written != payload.content);
            self.notes.is_unsent_change = self.link.written.is_some() && earlier.is_some();
            if self.link.written.is_none() {
                self.link.recalled = recalled;
            }
            return Ok(());
        }
        (self.link.recalled, self.link.written) = (recalled, None);
        let sent = self.send_payload(Operation::Update, payload, payload.for_update()).await;
        if matches!(&sent, Err(Unsettled::Remote(error)) if error.fault == Fault::NotFound) {
            self.link.clear();
        }
        sent
    }

    /// The record that `find` matches, if the target has one, and how many other rows have the same look-up.
    pub(super) async fn find_own(
        &mut self,
        payload: &Payload,
        recalled: &Value,
    ) -> Result<(Option<TargetRecord>, usize), Unsettled> {
        let desired = self.register.addresses_of(self.target, Outgoing { key: self.key, payload: recalled, id: None });
        let alike = self.require_own_lookup(desired.lookup).await?;
        Ok((if self.target.capabilities().finds { self.find(&payload.whole).await? } else { None }, alike))
    }

    pub(super) async fn store_link(&mut self) -> Result<(), Error> {
        self.slice.commit(self.link_writes()).await?;
        (self.stored_claim, self.stored_addresses, self.notes.has_stored) = (self.link.owned, self.addresses(), true);
        Ok(())
    }

    pub(super) fn recall(&self, payload: &Payload) -> Result<Value, RemoteError> {
        self.recall_of(&payload.whole)
    }

    pub(super) fn recall_of(&self, payload: &Value) -> Result<Value, RemoteError> {
        let recalled = self.target.recall(payload);
        if recalled.to_string().len() > RECALLED_BYTES {
            let message =
                format!("the payload fields that `find`, `delete` and `set` need are over {RECALLED_BYTES} bytes");
            return Err(RemoteError::new(Fault::Refused, message));
        }
        Ok(recalled)
    }
}

/// The content digest of a record that has got the fields of a `set`.
pub(super) fn set_digest(fields: &Map<String, Value>) -> Digest {
    Digest::of_json(&("set", fields))
}
