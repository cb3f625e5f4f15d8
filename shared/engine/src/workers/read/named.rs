//! The phase that reads named records by key: those in the inbox, and those that a person asked for.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use erpsync_core::config::Source as SourceConfig;

use super::by_key::{self, KeyProbe, KeyResult};
use super::compare::MergeKind;
use super::{Reader, Stop};
use crate::base::{Approach, Compare, Expect, Key, RemoteError, Result, Row, RowBatch, Stored, Write};
use crate::error::was_applied;
use crate::records::{InboxItem, InboxKey, LayerStack, Phase};
use crate::runtime::doubling_delay;

const KEYS_PER_PAGE: usize = 1000;
const KEYS_WARNED_OF: u64 = 3;
const NO_PROOF: &str = "the source does not give it, nor any other row by its key, which may be for lack of rights or \
                        a wrong `get`; if it is really gone, run again with --allow-deletes";
const FIRST_WAIT: Duration = Duration::from_secs(900);
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

/// The keys to read, each with its inbox item if it has one.
type Names = BTreeMap<Key, Option<Stored<InboxKey>>>;

struct NamedRead {
    /// Every key up to this one is settled, in `batch` or in `spills`.
    after: Option<Key>,
    batch: RowBatch,
    spills: LayerStack,
    /// Keys that the source did not return, and no row has come since to prove that reading by key works.
    absent: Vec<Key>,
    /// How many absences share one proof. It doubles, so few deletes are proven soon and many cost few requests.
    absences_per_proof: usize,
}

impl Reader<'_> {
    pub(super) async fn read_named(&mut self, after: Option<Key>, spills: LayerStack) -> Result<(), Stop> {
        let source = self.source()?;
        let mut work =
            NamedRead { after, batch: RowBatch::default(), spills, absent: Vec::new(), absences_per_proof: 1 };
        self.merge_named(&mut work).await?;
        loop {
            let mut names = self.next_names(work.after.as_ref()).await?;
            let Some(last) = names.keys().next_back().cloned() else { break };
            names.retain(|key, _| matches!(key.clone().into(), InboxItem::Record(_)));
            let keys: Vec<Key> = names.keys().cloned().collect();
            let from_pages = self.runtime.replica.find(&work.spills.layers, &keys).await?;
            from_pages.into_iter().flatten().for_each(|row| drop(names.remove(&row.key())));
            names.retain(|_, item| item.as_ref().is_none_or(|item| !self.puts_off(&item.record)));
            let is_owed = |item: &Stored<InboxKey>| item.record.sequence <= self.progress.sequence;
            if source.keys_per_read() > 0 {
                self.read_names(&names, &mut work).await?;
            } else if names.values().any(|item| item.as_ref().is_none_or(is_owed)) {
                let reason = "the source cannot be read by key, and a named record is not among its changes";
                return Ok(self.copy_instead(reason.into()).await?);
            }
            work.after = Some(last);
            if self.checkpoint_is_due() {
                self.checkpoint_named(&mut work).await?;
            }
        }
        self.spill(&mut work.batch, &mut work.spills).await?;
        let previous = self.layers_as_read().await?;
        self.progress.phase = Phase::Comparing(Compare::new(previous, work.spills.layers, false));
        Ok(())
    }

    /// Whether a key that keeps failing is skipped until its next try is due. A manual run never skips it.
    pub(super) fn puts_off(&self, item: &InboxKey) -> bool {
        let by_key = self.progress.choice.actual != Approach::Copy;
        by_key && !self.progress.request.manual && item.retry_at > Some(self.progress.started_at)
    }

    async fn next_names(&self, after: Option<&Key>) -> Result<Names, Stop> {
        let request = &self.progress.request;
        let asked = request.keys().range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        let mut names: Names = asked.map(|key| (key.clone(), None)).collect();
        if !request.only_keys() {
            let page = self.runtime.db.range::<InboxKey>(&InboxKey::range(self.place, after, KEYS_PER_PAGE)).await?;
            names.extend(page.into_iter().map(|item| (item.record.key.clone(), Some(item))));
        }
        Ok(names.into_iter().take(KEYS_PER_PAGE).collect())
    }

    async fn read_names(&mut self, names: &Names, work: &mut NamedRead) -> Result<(), Stop> {
        let source = self.source()?;
        let at_once = source.keys_per_read() * self.config.connections[&self.route.source.connection].concurrency();
        let keys: Vec<Key> = names.keys().cloned().collect();
        for group in keys.chunks(at_once) {
            let (answers, mut trouble) = by_key::read(source.as_ref(), group).await;
            let answered = group[..answers.len()].last();
            let mut shows_rows = false;
            for (key, answer) in group.iter().zip(answers) {
                match answer {
                    KeyResult::Row(json) => match self.rows.read(&json) {
                        Ok((row, _)) => {
                            (shows_rows, self.progress.pass.rows) = (true, self.progress.pass.rows + 1);
                            // A source that ignores letter case returns the row under its own spelling of the key.
                            work.absent.extend((row.key() != *key).then(|| key.clone()));
                            work.batch.push(row);
                        }
                        Err(cause) => self.leave(key, names, &cause).await?,
                    },
                    KeyResult::Absent => work.absent.push(key.clone()),
                    KeyResult::Failed(cause) => self.leave(key, names, &cause).await?,
                }
            }
            let pause = self.is_full(&work.batch) || self.checkpoint_is_due();
            let must_settle = pause || group.last() == keys.last() || work.absent.len() >= work.absences_per_proof;
            if shows_rows || (must_settle && trouble.is_none()) {
                trouble = trouble.or(self.settle_absences(names, work, shows_rows).await?);
            }
            if work.absent.is_empty() && answered.is_some() {
                (work.after, self.progress.failures) = (answered.cloned(), 0);
            }
            if let Some(error) = trouble {
                self.spill(&mut work.batch, &mut work.spills).await?;
                self.progress.phase = Phase::Naming { after: work.after.clone(), spills: work.spills.clone() };
                self.save(Vec::new()).await?;
                return Err(Stop::Source(error));
            }
            if pause {
                self.checkpoint_named(work).await?;
            }
        }
        Ok(())
    }

    /// Turns absent keys into deletes, but only if the source returns some row: lost rights look like absence too.
    async fn settle_absences(
        &mut self,
        names: &Names,
        work: &mut NamedRead,
        shows_rows: bool,
    ) -> Result<Option<RemoteError>, Stop> {
        let mut proven = shows_rows || work.absent.is_empty();
        if !proven {
            work.absences_per_proof *= 2;
            match by_key::try_listed_rows(self.source()?.as_ref(), &self.route.source.key).await {
                Ok(trial) => {
                    let may_be_emptied = self.route.source.max_deletes == SourceConfig::ALL_DELETES;
                    proven = trial == KeyProbe::Found
                        || (trial == KeyProbe::NoneListed && may_be_emptied)
                        || self.progress.request.allows_deletes();
                }
                Err(error) => return Ok(Some(error)),
            }
        }
        for key in std::mem::take(&mut work.absent) {
            if !proven {
                self.leave(&key, names, NO_PROOF).await?;
                continue;
            }
            if self.progress.request.keys().contains(&key) {
                self.warn(format!("the source has no record `{key}`"));
            }
            self.progress.pass.absent_by_key += 1;
            work.batch.push(Row::tombstone(key));
        }
        Ok(None)
    }

    /// Keeps a key in the inbox for a later read, so that one bad record stops no other.
    async fn leave(&mut self, key: &Key, names: &Names, cause: &str) -> Result<(), Stop> {
        let told = format!("`{key}` could not be read: {cause}");
        if self.progress.request.only_keys() {
            return Err(Stop::BadRows(told));
        }
        self.progress.unread += 1;
        if self.progress.unread <= KEYS_WARNED_OF {
            self.warn(told);
        }
        let Some(Some(item)) = names.get(key) else { return Ok(()) };
        let sequence = item.record.sequence.max(self.progress.sequence + 1);
        let failures = item.record.failures + 1;
        let retry_at = Some(self.runtime.now() + doubling_delay(FIRST_WAIT, failures, LONGEST_WAIT));
        let kept = InboxKey { key: key.clone(), sequence, error: Some(cause.to_owned()), failures, retry_at };
        let write = Write::put(item.key.clone(), &kept, Expect::Revision(item.revision));
        // A conflict means that the key was named again, and so stays anyway.
        Ok(was_applied(self.slice.commit(vec![write]).await).map(drop)?)
    }

    async fn checkpoint_named(&mut self, work: &mut NamedRead) -> Result<(), Stop> {
        self.spill(&mut work.batch, &mut work.spills).await?;
        self.checkpoint(Phase::Naming { after: work.after.clone(), spills: work.spills.clone() }).await?;
        self.merge_named(work).await
    }

    async fn merge_named(&mut self, work: &mut NamedRead) -> Result<(), Stop> {
        let phase = |spills| Phase::Naming { after: work.after.clone(), spills };
        self.merge_layers(&mut work.spills, MergeKind::Spills, phase).await
    }
}
