//! Links a row to a record that the target already has: one that `find` returns, a person names, or a baseline assumes.

use erpsync_core::connector::TargetRecord;

use super::absence::is_404;
use super::record::{Goal, RecordDelivery, Unsettled};
use crate::base::{Fault, RemoteError, Removal, Result, Timestamp, Value};
use crate::records::{EntryStatus, Instruction, PendingCreate, SentFields};
use crate::workers::planning::{Blocker, Payload};

impl RecordDelivery<'_> {
    pub(super) fn create_may_land(&self) -> Option<Timestamp> {
        self.link.creating.as_ref().map(|create| create.until).filter(|until| *until > self.now())
    }

    /// While a create may still take effect, it is looked up with `find`, whatever a person says.
    pub(super) fn must_look_up_create(&self) -> bool {
        self.target.capabilities().finds && self.create_may_land().is_some()
    }

    /// Applies `link set` or `link clear`, even to a record that is not being sent for now.
    pub(super) async fn relink(&mut self, instruction: Option<&Instruction>) -> Result<(), Unsettled> {
        match instruction {
            Some(Instruction::Assign(id)) => self.link_to(id).await?,
            Some(Instruction::Forget(identity)) if *identity == self.link.identity() => match self.create_may_land() {
                None => self.link.clear(),
                Some(until) => {
                    let message = format!(
                        "the first create may still land until {until:.0}, so the new one waits until then; \
                         if the record turns up meanwhile, name it with `link set`"
                    );
                    let until = Some(until);
                    return Err(Unsettled::OutcomeUnknown { message, until, failure: None, is_repeat: false });
                }
            },
            _ => {}
        }
        Ok(())
    }

    pub(super) async fn link_to(&mut self, id: &Value) -> Result<(), Unsettled> {
        self.adopt(TargetRecord { id: Some(id.clone()), ..TargetRecord::default() }).await?;
        (self.link.creating, self.link.content) = (None, None);
        Ok(())
    }

    /// Links the row to `id` and delivers it. An id that the target does not know is a typo, so nothing is created.
    pub(super) async fn assign(&mut self, id: &Value, goal: Goal<'_>) -> Result<(), Unsettled> {
        let before = self.link.clone();
        if let Goal::Hold(payload) = goal {
            self.link.recalled = self.recall(payload)?;
        }
        self.link_to(id).await?;
        let result = self.bring_to(goal).await;
        if matches!(&result, Err(Unsettled::Remote(error)) if is_404(error)) {
            self.link = before;
        }
        result
    }

    pub(super) async fn take_as_delivered(&mut self, goal: Goal<'_>) -> Result<(), Unsettled> {
        let Goal::Hold(payload) = goal else {
            match goal {
                Goal::Withdraw { removal: Removal::Delete, .. } => self.link.clear(),
                Goal::Withdraw { for_good: true, .. } => self.let_go(),
                _ => {}
            }
            return Ok(());
        };
        // Our own delete may have removed it, or may yet.
        if self.link.deleting {
            return Err(missing_at_baseline());
        }
        if let Some(create) = self.link.creating.clone() {
            self.look_up_create(create).await?;
        }
        let capabilities = self.target.capabilities();
        let held = match self.target.own_id(self.key, &payload.whole)?.filter(|_| !capabilities.finds) {
            None if self.link.id.is_some() => None,
            None if capabilities.finds => Some(self.find(&payload.whole).await?.ok_or_else(missing_at_baseline)?),
            None if !capabilities.upserts => None,
            id => Some(TargetRecord { id, ..TargetRecord::default() }),
        };
        if let Some(held) = held {
            self.adopt(held).await?;
            self.link.delivered_at = Some(self.now());
        }
        (self.link.content, self.link.recalled) = (Some(payload.content), self.recall(payload)?);
        (self.link.written, self.link.sent_fields) = (None, self.sent_fields_of(payload, SentFields::default()));
        Ok(())
    }

    /// Links the record to one that the target has.
    pub(crate) async fn adopt(&mut self, held: TargetRecord) -> Result<(), Unsettled> {
        if let Some(id) = &held.id {
            self.claim(id).await?;
        }
        self.link.remembered.extend(held.remembered);
        self.link.unannounced |= self.link.shown != held.id;
        (self.link.shown, self.link.id, self.link.may_exist) = (held.id.clone(), held.id, true);
        Ok(())
    }

    /// Adopts a record that another route may be deleting, where no update follows that would notice. Once the link is
    /// stored, that route either sees it or has finished, and then a second `find` misses the record.
    pub(super) async fn adopt_unless_just_deleted(
        &mut self,
        held: TargetRecord,
        payload: &Payload,
        recalled: &Value,
    ) -> Result<(), Unsettled> {
        self.adopt(held).await?;
        self.link.recalled = recalled.clone();
        self.store_link().await?;
        let found = self.find(&payload.whole).await;
        if !matches!(&found, Ok(Some(held)) if held.id == self.link.id) {
            self.link.clear();
            found?;
            return Err(RemoteError::new(Fault::NotFound, "another route has just deleted the record").into());
        }
        Ok(())
    }

    pub(crate) async fn find(&self, payload: &Value) -> Result<Option<TargetRecord>, Unsettled> {
        let mut matches = self.matches(payload).await?;
        several(&matches).map_or(Ok(matches.pop()), |message| Err(RemoteError::new(Fault::Refused, message).into()))
    }

    pub(super) async fn look_up_create(&mut self, create: PendingCreate) -> Result<(), Unsettled> {
        let cause = create.error.as_deref().unwrap_or("the worker stopped before the answer came");
        let (failure, is_repeat) = (self.notes.unanswered.clone().map(Box::new), self.notes.repeats_create);
        let unknown = |what: &str, until| Unsettled::OutcomeUnknown {
            message: format!("{what} ({cause})"),
            until,
            failure,
            is_repeat,
        };
        if !self.target.capabilities().finds {
            return Err(unknown("the create may have happened, and the target has no `find` to look it up", None));
        }
        let asked_at = self.now();
        let mut matches = self.matches(&create.lookup).await?;
        if let Some(several) = several(&matches) {
            return Err(unknown(&format!("the create may have happened, and {several}"), None));
        }
        match matches.pop() {
            Some(held) => {
                self.adopt(held).await?;
                self.link.content = Some(create.content).filter(|_| !self.target.creates_in_steps());
                (self.link.delivered_at, self.link.recalled) = (Some(asked_at), create.lookup);
            }
            None if asked_at < create.until => {
                let what = format!("the create may still land until {:.0}, and is not sent again before", create.until);
                return Err(unknown(&what, Some(create.until)));
            }
            None => self.notes.repeats_create = create.error.is_some(),
        }
        self.link.creating = None;
        Ok(())
    }
}

fn missing_at_baseline() -> Unsettled {
    let message = "the baseline did not find it in the target; the next run creates it, unless it is skipped".into();
    Unsettled::Waits(Blocker { status: EntryStatus::RecordNotFound, message, wakes: false })
}

fn several(matches: &[TargetRecord]) -> Option<String> {
    let [first, second, ..] = matches else { return None };
    let [first, second] = [first, second].map(|held| held.id.clone().unwrap_or_default());
    Some(format!(
        "`find` matches {} records in the target, such as {first} and {second}; say which with `link set`",
        matches.len()
    ))
}
