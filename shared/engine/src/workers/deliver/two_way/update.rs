//! Brings a row to its counterpart: creates it, or sends the fields that were edited here and not there.

use erpsync_core::config::Side;
use erpsync_core::connector::{Operation, TargetRecord};

use super::couple::{Couple, Standing};
use super::looking::{Sighting, Sought};
use super::{PairTurn, conflict};
use crate::base::{Digest, Fault, RemoteError, Removal, Result, Stored, Treatment, Value, Write};
use crate::records::{Agreement, HERE, Half, Instruction, MappedField, Merged, OwnRemoval, PairNote, Sending, THERE};
use crate::workers::deliver::record::{Goal, Unsettled};
use crate::workers::planning::Payload;

impl<'a> PairTurn<'_, 'a> {
    pub(super) async fn hold(&mut self, payload: &Payload) -> Result<(), Unsettled> {
        let standing = self.standing().await?;
        let is_first_turn = self.record.link.id.is_none();
        let other = match (standing, self.instruction) {
            (standing, Some(Instruction::Assign(id))) => return self.assign(standing, id, payload).await,
            (Standing::Agreed(couple), _) => return self.update(*couple, None, payload, is_first_turn).await,
            (Standing::Removed(half), _) if !self.is_back(&half, payload).await? => return Ok(()),
            (Standing::Removed(_), _) => self.linked_from_there().await?,
            (Standing::Single(None), _) if is_first_turn => self.linked_from_there().await?,
            (Standing::Single(other), _) => other,
        };
        let link = &self.record.link;
        if other.is_none() && link.id.is_none() {
            return self.find_or_create(payload).await;
        }
        if self.is_baseline() && link.id.is_some() {
            self.record.link.content = Some(payload.content);
            return Ok(());
        }
        match self.look_there(other.as_ref(), true).await? {
            Some(there) => self.meet_and_update(there, payload).await,
            None if other.is_none() && self.record.link.delivered_at.is_none() => self.create_anew(payload).await,
            None => {
                let couple = self.meet_unseen(other, payload, false).await?;
                self.against_deleted(couple, payload, Vec::new()).await
            }
        }
    }

    /// Whether the target is looked at although the row has nothing new.
    fn must_look(&self) -> bool {
        (self.instruction.is_some() && !self.is_baseline()) || self.record.link.deleting
    }

    /// Whether a record that erpsync has removed has been made again. If not, its row is only the version's memory.
    async fn is_back(&mut self, stored: &Stored<Half>, payload: &Payload) -> Result<bool, Unsettled> {
        let shown = self.look_here().await?.map(|here| self.pair.flows[HERE].hash_of(&here.row));
        // Until a read has come by, the row may still be that of the removed record.
        let is_current =
            self.pair.is_read_since(stored.record.written_at) || shown == Some(self.pair.flows[HERE].hash_of(self.row));
        let is_back = shown.is_some() && is_current && stored.record.removal != Some(OwnRemoval::Done(shown));
        self.record.link.clear();
        if is_back {
            self.store_link().await?;
            self.record.slice.commit(self.half_writes((HERE, self.record.key), Some(stored), None, false)).await?;
        } else {
            self.record.link.content = Some(payload.content);
        }
        Ok(is_back)
    }

    /// Applies `link set`. An id that the target does not know is a typo, so nothing is changed.
    async fn assign(&mut self, standing: Standing<'a>, id: &Value, payload: &Payload) -> Result<(), Unsettled> {
        let unknown = || RemoteError::new(Fault::Refused, format!("the target has no record with the id {id}"));
        let there = self
            .look(THERE, Sought { id: Some(id), wants_etag: true, ..Sought::default() })
            .await?
            .ok_or_else(unknown)?;
        // The record may be what an unanswered create has made.
        let created = self.record.link.creating.as_ref().map(|create| create.content);
        self.record.link_to(id).await?;
        self.record.link.content = created;
        match standing {
            Standing::Agreed(couple) if couple.other == there.key => {
                self.update(*couple, Some(there), payload, false).await
            }
            _ => self.meet_and_update(there, payload).await,
        }
    }

    async fn find_or_create(&mut self, payload: &Payload) -> Result<(), Unsettled> {
        let (key, record) = (self.record.key, &mut *self.record);
        let capabilities = record.target.capabilities();
        if self.instruction == Some(&Instruction::Treat(Treatment::Baseline)) {
            return record.take_as_delivered(Goal::Hold(payload)).await;
        } else if record.link.may_exist
            || (record.link.content.is_some() && !capabilities.finds && !capabilities.upserts)
        {
            // The target has the record, but its id is unknown.
            return record.bring_to(Goal::Hold(payload)).await;
        }
        let recalled = record.recall(payload)?;
        let (found, alike) = match record.target.own_id(key, &payload.whole)?.filter(|_| capabilities.upserts) {
            Some(id) => {
                let sought =
                    Sought { id: Some(&id), lookup: Some(&recalled), wants_etag: true, is_new: true, key: None };
                if let Some(there) = self.look(THERE, sought).await? {
                    self.record.adopt(TargetRecord { id: Some(id), ..TargetRecord::default() }).await?;
                    return self.meet_and_update(there, payload).await;
                }
                (None, 0)
            }
            None if capabilities.upserts => (None, 0),
            None => record.find_own(payload, &recalled).await?,
        };
        let Some(found) = found else { return self.create(payload, alike).await };
        self.record.adopt(found).await?;
        self.record.link.recalled = recalled;
        let vanished = || RemoteError::new(Fault::NotFound, "`find` matches a record that cannot be read");
        let there = self.look_there(None, true).await?.ok_or_else(vanished)?;
        self.meet_and_update(there, payload).await
    }

    /// Creates the record, and reads it back to learn its key and what the target has added to it.
    async fn create(&mut self, payload: &Payload, alike: usize) -> Result<(), Unsettled> {
        let (key, record) = (self.record.key, &mut *self.record);
        record.link.content = None;
        if record.target.capabilities().upserts {
            match record.bring_to(Goal::Hold(payload)).await {
                // The agreement will watch for the earlier request.
                Err(Unsettled::SendAgainAt(_)) => {
                    (record.link.content, record.link.delivered_at) = (Some(payload.content), Some(record.now()));
                }
                sent => sent?,
            }
        } else {
            let (item, note) =
                (self.pair.ends[HERE].items.create(key), PairNote { key: key.clone(), at: record.now() });
            if !std::mem::replace(&mut self.has_create_note, true) {
                record.slice.commit(vec![Write::overwrite(item, &note)]).await?;
            }
            record.create(payload, record.recall(payload)?, alike).await?;
        }
        self.store_link().await?;
        let couple = match self.look_there(None, false).await? {
            Some(there) => self.meet(&there, true).await?,
            None => self.meet_unseen(None, payload, true).await?,
        };
        self.finish(couple, payload).await
    }

    async fn create_anew(&mut self, payload: &Payload) -> Result<(), Unsettled> {
        let unconfirmed = self.record.link.unconfirmed;
        self.record.link.clear();
        self.record.link.unconfirmed = unconfirmed;
        Box::pin(self.find_or_create(payload)).await
    }

    async fn meet_and_update(&mut self, there: Sighting, payload: &Payload) -> Result<(), Unsettled> {
        let couple = self.meet(&there, false).await?;
        self.update(couple, Some(there), payload, true).await
    }

    /// `seen` is the counterpart, if it was looked at just now.
    async fn update(
        &mut self,
        mut couple: Couple<'a>,
        seen: Option<Sighting>,
        payload: &Payload,
        is_first_turn: bool,
    ) -> Result<(), Unsettled> {
        if self.record.link.id.is_none()
            && let Some(known) = self.pair.ends[THERE].known_row(&couple.other).await?
        {
            self.link_to(&couple.other, &known).await?;
        }
        let (row, mapped, agreement) = (self.row, payload.for_update(), &mut couple.agreement);
        let is_read_since = self.pair.is_read_since(agreement.halves[HERE].written_at);
        agreement.halves[HERE].is_unseen &= !is_first_turn && !is_read_since;
        let here = if agreement.may_be_stale(row) { self.look_here().await? } else { None };
        if let Some(here) = &here {
            agreement.observe(HERE, &here.look());
        } else if agreement.may_be_stale(row) {
            // The source has just lost the record, so the row is older than that.
            return Ok(self.save(couple, false).await?);
        }
        let is_read_since = self.pair.is_read_since(agreement.halves[HERE].written_at);
        let stale = agreement.stale(row, here.as_ref().map_or(row, |here| &here.row), is_read_since);
        let sends = self.record.register.settings.writes.updates() && !self.is_baseline();
        let has_changes = !couple.agreement.changes(row, mapped, &stale).is_empty();
        let is_unsettled = couple.agreement.halves[THERE].unsettled_until().is_some();
        if !(self.record.link.id.is_none() || self.must_look() || (sends && (has_changes || is_unsettled))) {
            if has_changes && !self.is_baseline() && !is_first_turn {
                let link = &mut self.record.link;
                (link.written, self.record.notes.is_unsent_change) = (link.written.or(link.content), true);
            }
            couple.agreement.agree(row, mapped, &stale);
            return self.finish(couple, payload).await;
        }
        let there = if seen.is_some() { seen } else { self.look_there(Some(&couple.other), true).await? };
        let Some(there) = there else { return self.against_deleted(couple, payload, stale).await };
        self.follow(&mut couple, &there.key).await?;
        let agreement = &mut couple.agreement;
        agreement.observe(THERE, &there.look());
        agreement.halves[THERE].removal.take_if(|removal| *removal == OwnRemoval::Marked);
        self.record.link.deleting &= agreement.halves[THERE].removal.is_some();
        let mut changes = agreement.changes(row, mapped, &stale);
        if matches!(self.instruction, Some(Instruction::Repair | Instruction::Treat(Treatment::Resend))) {
            changes.extend(agreement.resendable(&there.row, &stale));
        }
        changes.retain(|_| sends);
        let shown = there.shaped_like(mapped);
        let mut merged = agreement.merge(&changes, (mapped, &shown), &there.look(), None);
        if !merged.conflicts.is_empty() {
            let winner = self.winner_of(&agreement.halves[HERE], &merged.conflicts);
            let winner = winner.filter(|side| !merged.wipes || *side == Side::Target || self.chosen().is_some());
            merged = agreement.merge(&changes, (mapped, &shown), &there.look(), winner);
        }
        if !merged.conflicts.is_empty() {
            return Err(self.hold_conflict(couple, conflict("the two sides differ", merged.conflicts)).await?);
        } else if merged.sent.is_empty() {
            agreement.agree(row, mapped, &stale);
            return self.finish(couple, payload).await;
        }
        if let Some((field, place)) = agreement.shown_elsewhere(&there.row) {
            let help = format!("if that is `{place}`, say so in `target.read.map`, or else make it `create_only`");
            return Err(RemoteError::new(Fault::Refused, format!("the target does not show `{field}`; {help}")).into());
        }
        let own_id = |body: &Value| self.record.target.own_id(self.record.key, body).ok().flatten();
        if self.record.target.capabilities().upserts
            && own_id(&merged.body).zip(own_id(&shown)).is_some_and(|(new, old)| new != old)
        {
            return self.move_record(couple, there, payload).await;
        }
        let couple = self.send_merged(couple, &there, merged, (payload, &stale)).await?;
        self.finish(couple, payload).await
    }

    async fn send_merged(
        &mut self,
        couple: Couple<'a>,
        there: &Sighting,
        Merged { sent, mut body, .. }: Merged<'a>,
        (payload, stale): (&Payload, &[&[String]]),
    ) -> Result<Couple<'a>, Unsettled> {
        let mut whole = payload.whole.clone();
        if let (Value::Object(whole), Value::Object(fields)) = (&mut whole, &mut body) {
            for name in sent.iter().filter_map(|field| field.path.first()) {
                fields.entry(name).or_insert(Value::Null);
            }
            whole.extend(fields.clone());
            let is_sent = |name: &String| sent.iter().any(|field| field.path.first().is_none_or(|own| own == name));
            fields.retain(|name, _| is_sent(name) || !self.record.target.takes_partial_updates());
        }
        self.record.link.recalled = self.record.recall_of(&whole)?;
        let origin = Some((self.row, payload.for_update(), stale));
        self.write(couple, there, (&sent, &body, payload.content), origin).await
    }

    /// Sends an update that both routes know of beforehand, and reads the record back.
    pub(super) async fn write(
        &mut self,
        mut couple: Couple<'a>,
        there: &Sighting,
        (sent, body, content): (&[&MappedField], &Value, Digest),
        origin: Option<(&Value, &Value, &[&[String]])>,
    ) -> Result<Couple<'a>, Unsettled> {
        let (id, until) = (self.record.slice.runtime.db.random(), self.record.lands_by(self.record.now()));
        let was_untouched = couple.agreement.edits(THERE, &there.row).is_empty();
        let sending = Sending { id, until, is_conditional: there.etag.is_some(), sent, body, origin };
        couple.agreement.note_sending(&sending, &there.look());
        let key_fields = &self.pair.ends[THERE].planner.route.source.key;
        let is_key = |path: &Vec<String>| path.first().is_some_and(|name| key_fields.contains(name));
        let renames = sent.iter().flat_map(|field| &field.stored_in).any(is_key);
        if renames {
            couple.agreement.halves[THERE].removal = Some(OwnRemoval::Sent(until));
        }
        self.save(couple, origin.is_some()).await?;
        self.record.etag.clone_from(&there.etag);
        let answer = match self.record.send(Operation::Update, body, content).await {
            Ok(()) | Err(Unsettled::SendAgainAt(_)) => Ok(()),
            Err(Unsettled::Remote(error)) => Err(error),
            Err(other) => return Err(other),
        };
        loop {
            let lost = || RemoteError::new(Fault::NotFound, "the record went away while it was written");
            let Standing::Agreed(mut couple) = self.standing().await? else {
                return Err(answer.err().unwrap_or_else(lost).into());
            };
            if let Err(error) = &answer {
                let may_land_until = error.may_have_applied.then(|| self.record.lands_by(self.record.now()));
                couple.agreement.note_failed(id, may_land_until);
                couple.agreement.halves[THERE].removal.take_if(|_| renames && may_land_until.is_none());
            } else {
                let key = Some(&couple.other).filter(|_| !renames);
                let Some(after) = self.look_there(key, false).await? else {
                    // A `set` may take the record out of sight.
                    return if origin.is_none() { Ok(*couple) } else { Err(lost().into()) };
                };
                self.follow(&mut couple, &after.key).await?;
                couple.agreement.halves[THERE].removal.take_if(|_| renames);
                couple.agreement.observe_answered((id, body), &there.row, was_untouched, &after.look());
            }
            match self.save(*couple, origin.is_some()).await {
                Err(error) if error.is_conflict() => continue,
                saved => saved?,
            }
            answer?;
            let Standing::Agreed(couple) = self.standing().await? else { return Err(lost().into()) };
            return Ok(*couple);
        }
    }

    /// An upsert whose payload gives another id deletes the record, and makes a new one.
    async fn move_record(&mut self, couple: Couple<'a>, there: Sighting, payload: &Payload) -> Result<(), Unsettled> {
        let edits = couple.agreement.against_removal(&there.row);
        if !edits.is_empty() && self.winner() != Some(Side::Source) {
            let what = "its id changes, which replaces a record that was edited in the target";
            return Err(self.hold_conflict(couple, conflict(what, edits)).await?);
        }
        let removal = if self.record.target.capabilities().deletes { Removal::Delete } else { Removal::Keep };
        self.remove(couple, &there, &removal, true).await?;
        self.create_anew(payload).await
    }

    /// The target no longer has the record. That is a conflict if the row has an edit, or a person wants it sent.
    async fn against_deleted(
        &mut self,
        mut couple: Couple<'a>,
        payload: &Payload,
        stale: Vec<&[String]>,
    ) -> Result<(), Unsettled> {
        let (row, mapped) = (self.row, payload.for_update());
        let changes = couple.agreement.changes(row, mapped, &stale);
        let is_own_doing = self.record.link.deleting
            || couple.agreement.halves[THERE].removal.is_some()
            || matches!(self.instruction, Some(Instruction::Forget(_) | Instruction::Restore));
        // Where the target's deletes are not carried back, a person who sends the row again wants it restored.
        let is_restored = self.must_look() && self.pair.ends[THERE].planner.target.on_delete == Removal::Keep;
        let winner = match self.chosen() {
            None if is_own_doing || is_restored => Some(Side::Source),
            None if changes.is_empty() && !self.must_look() => Some(Side::Target),
            _ => self.winner(),
        };
        match winner {
            None => {
                let fields = Agreement::against_deleted(&changes, mapped);
                let what = "it was edited in the source, and the target has deleted it or no longer shows it";
                Err(self.hold_conflict(couple, conflict(what, fields)).await?)
            }
            // The row may be only the version's memory of a record that both sides have lost.
            Some(Side::Source) if self.look_here().await?.is_some() => {
                let other = couple.other.clone();
                // The link goes first, so that a turn that is repeated creates the record too.
                self.record.link.clear();
                self.store_link().await?;
                self.dissolve(couple, Some(Half::tombstone(None, self.record.now()))).await?;
                self.queue_opposite(&other, None).await?;
                self.create_anew(payload).await
            }
            Some(_) => {
                couple.agreement.agree(row, mapped, &stale);
                couple.agreement.forget_writes_to_target();
                let (other, is_unseen) = (couple.other.clone(), couple.agreement.halves[THERE].is_unseen);
                self.finish(couple, payload).await?;
                if is_unseen && self.chosen() == Some(Side::Target) {
                    self.queue_opposite(&other, Some(Instruction::Resolve(Side::Source))).await?;
                }
                Ok(())
            }
        }
    }

    /// Notes the conflict, so that the opposite route's turns wake this entry. Returns `conflict`.
    pub(super) async fn hold_conflict(&mut self, mut couple: Couple<'a>, conflict: Unsettled) -> Result<Unsettled> {
        if let Unsettled::Conflict { fields, .. } = &conflict {
            couple.agreement.halves[HERE].conflict = Some(Digest::of_json(fields));
        }
        self.save(couple, false).await.map(|()| conflict)
    }

    async fn finish(&mut self, couple: Couple<'a>, payload: &Payload) -> Result<(), Unsettled> {
        let recalled = self.record.recall(payload)?;
        let link = &mut self.record.link;
        (link.content, link.withdrawn) = (Some(payload.content), false);
        if link.recalled.is_null() {
            link.recalled = recalled;
        }
        self.settle(couple, true).await
    }

    /// Ends a turn that has no conflict. The opposite route's conflict may be over too.
    pub(super) async fn settle(&mut self, mut couple: Couple<'a>, has_row: bool) -> Result<(), Unsettled> {
        let [here, there] = &mut couple.agreement.halves;
        here.conflict = None;
        let (wakes, unsettled) = (there.conflict.map(|_| couple.other.clone()), there.unsettled_until());
        self.save(couple, has_row).await?;
        if let Some(other) = wakes {
            self.queue_opposite(&other, None).await?;
        }
        self.record.link.unconfirmed.take_if(|_| unsettled.is_none());
        unsettled.filter(|_| has_row).map_or(Ok(()), |until| Err(Unsettled::SendAgainAt(until)))
    }
}
