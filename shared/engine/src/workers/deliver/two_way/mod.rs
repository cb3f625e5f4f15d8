//! Delivery for a route that forms a pair with its opposite. A record is looked at before it is written, and merged
//! against the state that both sides last agreed on.
//!
//! The two routes have lanes of their own. What they share of a record is its [`Agreement`](crate::records::Agreement),
//! which is written on condition that the other has not changed it. If it has, the turn begins again.

mod couple;
mod identity;
mod looking;
mod pair;
mod removal;
mod update;

use erpsync_core::config::Side;
use erpsync_core::connector::RefusalReason;

pub(super) use self::pair::Pair;
use super::record::{Goal, RecordDelivery, Unsettled};
use crate::base::{Digest, Expect, Fault, Key, Result, Treatment, Value, Write};
use crate::records::{ConflictField, EntryChange, HERE, Half, Instruction, Link, THERE};

/// How often a turn begins again because the record or its agreement has changed under it.
const MOST_ROUNDS: u32 = 6;
const FIELDS_IN_MESSAGE: usize = 3;

/// What a turn in a pair needs to know of its row.
#[derive(Clone, Copy)]
pub(super) struct PairedRow<'a> {
    /// As the ready version has them. Null if it is gone.
    pub fields: &'a Value,
    /// Whether a read has queued its delete.
    pub has_left_version: bool,
    pub is_excluded: bool,
}

/// One record's turn.
struct PairTurn<'t, 'a> {
    record: &'t mut RecordDelivery<'a>,
    pair: &'a Pair<'a>,
    row: &'t Value,
    turn: PairedRow<'t>,
    instruction: Option<&'t Instruction>,
    /// Whether the note of a create may be stored for the row.
    has_create_note: bool,
    /// The link as [`Self::store_link`] has last stored it.
    stored_link: Option<Link>,
}

impl<'a> RecordDelivery<'a> {
    pub(super) async fn deliver_paired(
        &mut self,
        pair: &'a Pair<'a>,
        row: PairedRow<'_>,
        goal: Goal<'_>,
        instruction: Option<&Instruction>,
    ) -> Result<(), Unsettled> {
        let has_create_note = self.link.creating.is_some();
        let mut turn = PairTurn {
            record: self,
            pair,
            row: row.fields,
            turn: row,
            instruction,
            has_create_note,
            stored_link: None,
        };
        let (mut rounds, mut has_retried) = (0, false);
        let result = loop {
            let result = turn.round(goal).await;
            turn.record.etag = None;
            turn.stored_link.take_if(|_| result.is_err());
            rounds += 1;
            let goes_again = match &result {
                Err(Unsettled::Engine(error)) => error.is_conflict(),
                Err(Unsettled::Remote(error)) if error.refusal == Some(RefusalReason::Changed) => rounds < MOST_ROUNDS,
                // Once, which covers a dropped connection, or a record that has just been deleted.
                Err(Unsettled::Remote(error)) if error.may_have_applied || error.fault == Fault::NotFound => {
                    !std::mem::replace(&mut has_retried, true)
                }
                _ => false,
            };
            if !goes_again {
                break result;
            }
        };
        if turn.has_create_note && turn.record.link.creating.is_none() && !matches!(result, Err(Unsettled::Engine(_))) {
            // In two commits, so that the opposite route sees the note or the link.
            turn.store_link().await?;
            self.slice.commit(vec![Write::delete(pair.ends[HERE].items.create(self.key), Expect::Anything)]).await?;
        }
        result
    }
}

impl PairTurn<'_, '_> {
    async fn round(&mut self, goal: Goal<'_>) -> Result<(), Unsettled> {
        let now = self.record.now();
        self.record.link.unconfirmed.take_if(|unconfirmed| unconfirmed.until <= now);
        if matches!(self.instruction, Some(Instruction::Forget(_))) && !self.record.must_look_up_create() {
            self.record.relink(self.instruction).await?;
        }
        if !matches!(self.instruction, Some(Instruction::Assign(_))) {
            self.settle_create(goal).await?;
        }
        self.record.reclaim().await?;
        match goal {
            Goal::Hold(payload) => self.hold(payload).await,
            Goal::Withdraw { removal, for_good } => self.withdraw(removal, for_good).await,
        }
    }

    async fn store_link(&mut self) -> Result<()> {
        if self.stored_link.as_ref() != Some(&self.record.link) {
            self.record.store_link().await?;
            self.stored_link = Some(self.record.link.clone());
        }
        Ok(())
    }

    fn is_baseline(&self) -> bool {
        self.instruction == Some(&Instruction::Treat(Treatment::Baseline))
    }

    /// The side that a person has chosen.
    fn chosen(&self) -> Option<Side> {
        if let Some(Instruction::Resolve(side)) = self.instruction { Some(*side) } else { None }
    }

    fn winner(&self) -> Option<Side> {
        self.chosen().or(self.pair.winner)
    }

    /// A choice for the source overwrites only the values that the conflict has shown.
    fn winner_of(&self, own: &Half, fields: &[ConflictField]) -> Option<Side> {
        let is_as_shown = own.conflict.is_none_or(|shown| shown == Digest::of_json(&fields));
        self.chosen().filter(|side| is_as_shown || *side == Side::Target).or(self.pair.winner)
    }

    async fn queue_opposite(&mut self, key: &Key, instruction: Option<Instruction>) -> Result<()> {
        let change = EntryChange { instruction, ..EntryChange::again(key.clone()) };
        self.record.waker.queue(self.pair.ends[THERE].place, &[change]).await
    }
}

fn conflict(what: &str, fields: Vec<ConflictField>) -> Unsettled {
    let short = |value: &Value| {
        let text = value.to_string();
        text.char_indices().nth(100).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]))
    };
    let value = |it: &ConflictField| {
        format!("`{}` is {} in the source and {} in the target", it.field, short(&it.source), short(&it.target))
    };
    let values = Vec::from_iter(fields.iter().take(FIELDS_IN_MESSAGE).map(value)).join(", ");
    let values = if values.is_empty() { values } else { format!(": {values}") };
    Unsettled::Conflict { message: format!("{what}{values}; choose with `queue resolve`"), fields }
}
