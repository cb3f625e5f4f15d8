//! Loads and stores the two halves of a record's agreement, which are always written together.

use erpsync_core::connector::RefusalReason;

use super::PairTurn;
use crate::base::{Error, Expect, Fault, Key, RemoteError, Result, Stored, Write};
use crate::records::{Agreement, HERE, Half, PairNote, THERE};
use crate::workers::deliver::record::Unsettled;

/// A record and its counterpart, with their agreement.
pub(super) struct Couple<'a> {
    pub other: Key,
    pub agreement: Agreement<'a>,
    /// The halves as they were read.
    stored: [Option<Stored<Half>>; 2],
    /// The counterpart's earlier key and its half, if it has just got another.
    renamed: Option<(Key, Option<Stored<Half>>)>,
}

/// What is stored for the row's key.
pub(super) enum Standing<'a> {
    Agreed(Box<Couple<'a>>),
    /// The opposite route has removed this record.
    Removed(Box<Stored<Half>>),
    /// There is no agreement. It may still be known which record the counterpart is.
    Single(Option<Key>),
}

impl<'a> PairTurn<'_, 'a> {
    pub(super) async fn half(&self, side: usize, key: &Key) -> Result<Option<Stored<Half>>> {
        Ok(self.record.slice.runtime.db.get(&self.pair.ends[side].items.half(key)).await?)
    }

    pub(super) async fn standing(&self) -> Result<Standing<'a>> {
        let key = self.record.key;
        let read = || async {
            let here = self.half(HERE, key).await?;
            let there = match here.as_ref().and_then(|here| here.record.other.as_ref()) {
                Some(other) => self.half(THERE, other).await?,
                None => None,
            };
            Ok::<_, Error>([here, there])
        };
        // The items of a commit can show one by one.
        let is_whole = |halves: &[Option<Stored<Half>>; 2]| match halves {
            [Some(here), Some(there)] if there.record.other.as_ref() == Some(key) => here.revision == there.revision,
            _ => true,
        };
        Ok(match self.record.slice.runtime.db.read_until(read, is_whole).await? {
            [Some(here), _] if here.record.is_tombstone() => Standing::Removed(Box::new(here)),
            [Some(here), Some(there)] if there.record.other.as_ref() == Some(key) => {
                let (other, halves) = (here.record.other.clone(), [here.record.clone(), there.record.clone()]);
                let agreement = Agreement { halves, flows: &self.pair.flows };
                let other = other.expect("the other half was found by it");
                Standing::Agreed(Box::new(Couple {
                    other,
                    agreement,
                    stored: [Some(here), Some(there)],
                    renamed: None,
                }))
            }
            [here, None] => Standing::Single(here.and_then(|here| here.record.other)),
            _ => Standing::Single(None),
        })
    }

    /// A couple that has agreed on nothing yet. It replaces what is left of earlier ones.
    pub(super) async fn new_couple(&self, other: Key) -> Result<Couple<'a>, Unsettled> {
        let stored = [self.half(HERE, self.record.key).await?, self.half(THERE, &other).await?];
        if let [Some(here), there] = &stored
            && let names_us = there.as_ref().is_some_and(|there| there.record.other.as_ref() == Some(self.record.key))
            && (here.record.is_tombstone() || (names_us && here.record.other.as_ref() == Some(&other)))
        {
            let changed = RemoteError::new(Fault::Refused, "the opposite route has written the record meanwhile");
            return Err(RemoteError { refusal: Some(RefusalReason::Changed), ..changed }.into());
        }
        let halves = [&other, self.record.key].map(|key| {
            let mut half = Half::default();
            half.other = Some(key.clone());
            half
        });
        Ok(Couple { other, agreement: Agreement { halves, flows: &self.pair.flows }, stored, renamed: None })
    }

    /// Follows a counterpart that has kept its id, and has got another key.
    pub(super) async fn follow(&self, couple: &mut Couple<'a>, key: &Key) -> Result<()> {
        if couple.other != *key {
            let stored = std::mem::replace(&mut couple.stored[THERE], self.half(THERE, key).await?);
            couple.renamed = Some((std::mem::replace(&mut couple.other, key.clone()), stored));
            let [here, there] = &mut couple.agreement.halves;
            (here.other, there.removal) = (Some(key.clone()), None);
            (there.is_unseen, there.written_at) = (true, Some(self.record.now()));
        }
        Ok(())
    }

    /// The writes that replace or remove a half, and that have its route's next read come back to it if it `reminds`.
    pub(super) fn half_writes(
        &self,
        (side, key): (usize, &Key),
        before: Option<&Stored<Half>>,
        after: Option<&Half>,
        reminds: bool,
    ) -> Vec<Write> {
        let (items, expect) = (&self.pair.ends[side].items, Expect::unchanged(before));
        let Some(half) = after else { return vec![Write::delete(items.half(key), expect)] };
        let reminder = half.written_at.filter(|_| reminds).map(|at| PairNote { key: key.clone(), at });
        let reminder = reminder.map(|note| Write::overwrite(items.reminder(key), &note));
        [Write::put(items.half(key), half, expect)].into_iter().chain(reminder).collect()
    }

    /// Stores the agreement, unless the opposite route has changed it since it was read. `has_row` says whether this
    /// route's version has the record, and so has something to catch up on.
    pub(super) async fn save(&mut self, couple: Couple<'a>, has_row: bool) -> Result<()> {
        let Couple { other, agreement: Agreement { halves: [here, there], .. }, stored: [own, theirs], renamed } =
            couple;
        let is_same = |half: &Half, stored: &Option<Stored<Half>>| stored.as_ref().is_some_and(|it| it.record == *half);
        let reminds = here.written_at.is_some() && (has_row || !self.pair.is_read_since(here.written_at));
        if is_same(&here, &own) && is_same(&there, &theirs) && !reminds {
            return Ok(());
        }
        let has_moved = theirs.as_ref().is_none_or(|theirs| theirs.record.written_at != there.written_at);
        let mut writes = self.half_writes((HERE, self.record.key), own.as_ref(), Some(&here), reminds);
        writes.extend(self.half_writes((THERE, &other), theirs.as_ref(), Some(&there), has_moved));
        if let Some((key, stored)) = &renamed {
            writes.extend(self.half_writes(
                (THERE, key),
                stored.as_ref(),
                Some(&Half::tombstone(None, self.record.now())),
                true,
            ));
        }
        if own.is_none() {
            // The opposite route finds this row through its link until it sees both halves.
            self.store_link().await?;
        }
        self.record.slice.commit(writes).await?;
        match renamed {
            Some((key, _)) => self.queue_opposite(&key, None).await,
            None => Ok(()),
        }
    }

    /// Ends the agreement. The counterpart's half becomes `left`, and its route gets a turn to let go of this record.
    pub(super) async fn dissolve(&mut self, couple: Couple<'a>, left: Option<Half>) -> Result<()> {
        let Couple { other, stored: [own, theirs], .. } = couple;
        let mut writes = self.half_writes((HERE, self.record.key), own.as_ref(), None, false);
        writes.extend(self.half_writes((THERE, &other), theirs.as_ref(), left.as_ref(), true));
        self.record.slice.commit(writes).await?;
        let is_waiting = theirs.is_some_and(|theirs| theirs.record.conflict.is_some());
        if is_waiting { self.queue_opposite(&other, None).await } else { Ok(()) }
    }
}
