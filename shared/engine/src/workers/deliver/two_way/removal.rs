//! Removes a row's counterpart, unless that was edited meanwhile, or the row's own removal was erpsync's doing.

use erpsync_core::config::Side;

use super::couple::{Couple, Standing};
use super::looking::Sighting;
use super::{PairTurn, conflict};
use crate::base::{Digest, Map, Removal, Result, Value};
use crate::records::{HERE, Half, Instruction, OwnRemoval, THERE};
use crate::workers::deliver::record::{Goal, Unsettled, set_digest};

impl<'a> PairTurn<'_, 'a> {
    pub(super) async fn withdraw(&mut self, removal: &Removal, for_good: bool) -> Result<(), Unsettled> {
        let goal = Goal::Withdraw { removal, for_good };
        if let Some(Instruction::Assign(_)) = self.instruction {
            self.record.relink(self.instruction).await?;
        }
        let (couple, seen) = match self.standing().await? {
            _ if self.is_baseline() => return self.record.take_as_delivered(goal).await,
            Standing::Agreed(couple) => (*couple, None),
            Standing::Removed(stored) => {
                self.record.link.clear();
                self.store_link().await?;
                // A read that began before the delete may yet bring the row.
                let stays = !(for_good && self.pair.is_read_since(stored.record.written_at));
                let left = Some(&stored.record).filter(|_| stays);
                let writes = self.half_writes((HERE, self.record.key), Some(&stored), left, for_good);
                return Ok(self.record.slice.commit(writes).await?);
            }
            Standing::Single(_) if self.record.link.id.is_none() || self.is_done(removal) => {
                return self.record.bring_to(goal).await;
            }
            Standing::Single(other) => match self.look_there(other.as_ref(), true).await? {
                Some(there) => (self.meet(&there, false).await?, Some(there)),
                None => return self.record.bring_to(goal).await,
            },
        };
        self.withdraw_agreed(couple, seen, removal, for_good).await
    }

    /// Whether the removal needs no request.
    fn is_done(&self, removal: &Removal) -> bool {
        match removal {
            Removal::Delete => false,
            Removal::Keep => true,
            Removal::Set(fields) => self.record.link.content == Some(set_digest(fields)),
        }
    }

    async fn withdraw_agreed(
        &mut self,
        mut couple: Couple<'a>,
        seen: Option<Sighting>,
        removal: &Removal,
        for_good: bool,
    ) -> Result<(), Unsettled> {
        let (goal, own) = (Goal::Withdraw { removal, for_good }, &mut couple.agreement.halves[HERE]);
        own.is_unseen &= for_good;
        if own.removal.is_some() {
            self.record.link.clear();
            return self.settle(couple, false).await;
        }
        // A row that its route has never sent for, since it is skipped or not released, removes nothing.
        let is_unrelated = self.record.link.id.is_none() && (!for_good || self.turn.is_excluded);
        if self.is_done(removal) || is_unrelated {
            self.record.bring_to(goal).await?;
            return self.settle(couple, false).await;
        } else if own.is_unseen && self.look_here().await?.is_some() {
            return self.settle(couple, false).await;
        }
        // A version cannot have lost a row that it never had, so the brake has not seen such a delete.
        let is_unseen = couple.agreement.halves[HERE].is_unseen && !self.turn.has_left_version;
        let there = if seen.is_some() { seen } else { self.look_there(Some(&couple.other), true).await? };
        let Some(there) = there else {
            // The request is sent all the same, in case the record is only out of the opposite route's sight.
            self.record.bring_to(goal).await?;
            return Ok(self.dissolve(couple, Some(Half::tombstone(None, self.record.now()))).await?);
        };
        self.follow(&mut couple, &there.key).await?;
        couple.agreement.observe(THERE, &there.look());
        let mut edits = couple.agreement.against_removal(&there.row);
        // A record that is only hidden, or flagged as deleted, still takes the writes of the opposite route.
        if edits.is_empty()
            && *removal == Removal::Delete
            && couple.agreement.has_unread_writes()
            && let Some(here) = self.look_here().await?
        {
            edits = couple.agreement.written_unseen(&here.row);
        }
        let winner = match is_unseen {
            true => self.chosen(),
            false if edits.is_empty() => Some(Side::Source),
            false => self.winner_of(&couple.agreement.halves[HERE], &edits),
        };
        match winner {
            None => {
                let what = match (is_unseen, for_good) {
                    (true, _) => "it was deleted in the source before a run had read it there",
                    (_, true) => "it was deleted in the source, and edited in the target",
                    (_, false) => "it is no longer released, and was edited in the target",
                };
                Err(self.hold_conflict(couple, conflict(what, edits)).await?)
            }
            // The opposite route would go on writing to the hidden record, so both let go of it.
            Some(Side::Target) if *removal == Removal::Delete && self.look_here().await?.is_some() => {
                let other = couple.other.clone();
                let anew = Instruction::Forget(self.link(THERE, &other).await?.identity());
                self.record.link.clear();
                self.store_link().await?;
                self.dissolve(couple, None).await?;
                Ok(self.queue_opposite(&other, Some(anew)).await?)
            }
            Some(Side::Target) => {
                let other = couple.other.clone();
                self.record.bring_to(Goal::Withdraw { removal: &Removal::Keep, for_good }).await?;
                self.settle(couple, false).await?;
                Ok(self.queue_opposite(&other, Some(Instruction::Resolve(Side::Source))).await?)
            }
            Some(Side::Source) => match removal {
                Removal::Set(fields) => self.mark(couple, &there, fields, goal).await,
                _ => self.remove(couple, &there, removal, for_good).await,
            },
        }
    }

    /// Deletes the counterpart, and leaves a tombstone that keeps the opposite route from sending that back.
    pub(super) async fn remove(
        &mut self,
        mut couple: Couple<'a>,
        there: &Sighting,
        removal: &Removal,
        for_good: bool,
    ) -> Result<(), Unsettled> {
        let earlier =
            couple.agreement.halves[THERE].removal.replace(OwnRemoval::Sent(self.record.lands_by(self.record.now())));
        let (other, id) = (couple.other.clone(), self.record.link.id.clone());
        self.save(couple, false).await?;
        self.record.etag.clone_from(&there.etag);
        let result = self.record.bring_to(Goal::Withdraw { removal, for_good }).await;
        self.record.etag = None;
        let is_gone = matches!(result, Ok(()) | Err(Unsettled::SendAgainAt(_)));
        if matches!(result, Err(Unsettled::Engine(_))) || (!is_gone && self.record.link.deleting) {
            return result;
        }
        // A system with a waste bin goes on showing the record.
        let sought = super::looking::Sought { key: Some(&other), id: id.as_ref(), is_new: true, ..Default::default() };
        let left = if is_gone { self.look(THERE, sought).await.unwrap_or_default() } else { None };
        retry_on_conflict!(async {
            let Standing::Agreed(mut couple) = self.standing().await? else { return Ok(()) };
            if is_gone {
                let shown = left.as_ref().map(|left| couple.agreement.hash_of(THERE, &left.row));
                return self.dissolve(*couple, Some(Half::tombstone(shown, self.record.now()))).await;
            }
            couple.agreement.halves[THERE].removal = earlier;
            self.save(*couple, false).await
        })?;
        result
    }

    /// Writes the fields of a `set` over the counterpart's present values.
    async fn mark(
        &mut self,
        mut couple: Couple<'a>,
        there: &Sighting,
        fields: &Map<String, Value>,
        goal: Goal<'_>,
    ) -> Result<(), Unsettled> {
        let (mut body, content): (Map<String, Value>, Digest) = (Map::new(), set_digest(fields));
        if !self.record.target.takes_partial_updates() {
            let (recalled, settings) = (&self.record.link.recalled, self.record.register.settings);
            let shown = there.shaped_like(recalled);
            let kept =
                recalled.as_object().into_iter().flatten().filter(|(name, _)| !settings.create_only.contains(name));
            body.extend(kept.map(|(name, sent)| (name.clone(), shown.get(name).unwrap_or(sent).clone())));
        }
        body.extend(fields.clone());
        couple.agreement.halves[THERE].removal = Some(OwnRemoval::Marked);
        let sent = couple.agreement.set_by(&fields.clone().into());
        let couple = self.write(couple, there, (&sent, &body.into(), content), None).await?;
        self.record.link.content = Some(content);
        self.record.bring_to(goal).await?;
        self.settle(couple, false).await
    }
}
