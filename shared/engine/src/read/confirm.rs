//! The phase that turns rows which a complete read lacks into deletes, or holds those that may still exist.

use erpsync_core::Key;
use erpsync_core::connector::RemoteError;
use erpsync_replica::{Layer, Merge, Row, RowBatch, StepResult};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::by_key::{self, Answer, Trial};
use super::checkpoint::{Phase, Stack};
use super::compare::Tidy;
use super::position::Mark;
use super::{Reader, Stop};
use crate::partition::HeldDeletes;

/// How many missing rows are asked for at least, to see whether the list leaves out rows that exist.
const SAMPLE: usize = 3;

pub(super) const STILL_GIVEN: &str = "Either the list is cut short, and needs `paging` or another `paging`, or it \
    leaves them out on purpose. Only if these rows are meant to go although they exist, run again with --allow-deletes";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Confirming {
    changes: Layer,
    absent: Layer,
    /// Every row of `absent` up to this key is in `settled`, in `held`, or needs nothing.
    after: Option<Key>,
    settled: Stack,
    #[serde(default)]
    held: Layer,
    /// How many of the held rows the source gave by key.
    #[serde(default)]
    given: u64,
    /// Why the first of the other held rows could not be read.
    #[serde(default)]
    failure: Option<String>,
    /// Whether the source has denied or failed a row since it last gave one.
    #[serde(default)]
    unproven: bool,
}

impl Confirming {
    pub(super) fn new(changes: Layer, absent: Layer) -> Self {
        let (settled, held) = Default::default();
        Self { changes, absent, after: None, settled, held, given: 0, failure: None, unproven: false }
    }

    fn why_held(&self) -> String {
        let given = format!(
            "{} rows are missing from the list, but the source still gives them by key. {STILL_GIVEN}",
            self.given
        );
        let failed = self.failure.as_ref().map(|failure| {
            format!(
                "{} rows are missing from the list, and stay because they could not be read by key, such as {failure}; \
                 if they are really gone, run again with --allow-deletes",
                self.held.rows() - self.given
            )
        });
        Vec::from_iter((self.given > 0).then_some(given).into_iter().chain(failed)).join(". ")
    }
}

/// Rows that are judged, and not yet stored.
#[derive(Default)]
struct Judged {
    settled: RowBatch,
    held: RowBatch,
}

/// Why the phase ends before its last row.
enum Break {
    /// The list lacked a row that exists. It may only have moved behind the reader.
    ReadAgain,
    Source(RemoteError),
}

impl Reader<'_> {
    /// A REST list can be cut short without any sign, so with a `get` it never proves a delete by itself.
    pub(super) fn confirms_by_key(&self) -> Result<bool, Stop> {
        Ok(self.source()?.keys_per_read() > 0 && (self.progress.pass.may_skip || self.route.source.get.is_some()))
    }

    /// Asks for the first few rows only. A failure says nothing either way.
    pub(super) async fn gives_some_of(&self, absent: &Layer) -> Result<bool, Stop> {
        let source = self.source()?;
        if source.keys_per_read() == 0 {
            return Ok(false);
        }
        let (mut scan, mut keys) = (self.replica.scan(std::slice::from_ref(absent), None).await?, Vec::new());
        for _ in 0..source.keys_per_read().max(SAMPLE) {
            let Some(row) = scan.next().await? else { break };
            keys.extend(self.key_of(row.json()).filter(|key| *key == row.key()));
        }
        for keys in keys.chunks(source.keys_per_read()) {
            let Ok(rows) = source.read_keys(keys).await else { break };
            if rows.iter().flatten().any(|row| self.key_of(row).is_some_and(|key| keys.contains(&key))) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn confirm(&mut self, mut work: Confirming) -> Result<(), Stop> {
        let concurrency = self.config.connections[&self.route.source.connection].concurrency();
        let at_once = self.source()?.keys_per_read().max(1) * concurrency;
        let mut scan = self.replica.scan(std::slice::from_ref(&work.absent), work.after.as_ref()).await?;
        let mut judged = Judged::default();
        self.tidy_settled(&mut work).await?;
        loop {
            let mut missing = Vec::new();
            while missing.len() < at_once
                && let Some(row) = scan.next().await?
            {
                missing.push(row);
            }
            let before = work.after.clone();
            match self.judge(&missing, &mut work, &mut judged).await? {
                None => {}
                Some(Break::ReadAgain) => return self.read_again().await,
                Some(Break::Source(error)) => {
                    let got_further = work.after != before || !judged.settled.is_empty() || !judged.held.is_empty();
                    if got_further {
                        self.store(&mut judged, &mut work).await?;
                        (self.progress.phase, self.progress.failures) = (Phase::Confirming(work), 0);
                        self.save(Vec::new()).await?;
                    }
                    return Err(Stop::Source(error));
                }
            }
            let is_full = self.is_full(&judged.settled) || self.is_full(&judged.held);
            if !(missing.is_empty() || is_full || self.checkpoint_is_due()) {
                continue;
            }
            if !judged.settled.is_empty() || !judged.held.is_empty() || !missing.is_empty() {
                self.store(&mut judged, &mut work).await?;
                // Saved first, so that a source whose quota has just run out is not asked for the same rows again.
                if !missing.is_empty() || work.unproven {
                    self.checkpoint(Phase::Confirming(work.clone())).await?;
                }
            }
            if std::mem::take(&mut work.unproven) && !self.finds_rows_by_key().await? {
                return self.hold_all(work).await;
            }
            if missing.is_empty() {
                break;
            }
            self.tidy_settled(&mut work).await?;
        }
        let (why, still_given) = (work.why_held(), work.given > 0);
        self.progress.held = (!work.held.is_empty()).then_some(HeldDeletes { rows: work.held, why, still_given });
        self.start_braking([vec![work.changes], work.settled.layers].concat());
        Ok(())
    }

    async fn judge(
        &mut self,
        missing: &[Row],
        work: &mut Confirming,
        judged: &mut Judged,
    ) -> Result<Option<Break>, Stop> {
        let by_key = self.confirms_by_key()?;
        // After `source.key` has changed, an old key is none that the source could be asked for.
        let asked = missing.iter().filter(|row| by_key && self.key_of(row.json()) == Some(row.key()));
        let keys: Vec<Key> = asked.map(Row::key).collect();
        let (mut answers, mut trouble, mut held_before) = (Vec::new(), None, Vec::new());
        if !keys.is_empty() {
            (answers, trouble) = by_key::read(self.source()?.as_ref(), &keys).await;
            let held = Vec::from_iter(self.state.held.iter().map(|held| held.rows.clone()));
            held_before = self.replica.find(&held, &keys).await?;
        }
        let mut answers = answers.into_iter().zip(held_before);
        for before in missing {
            let key = before.key();
            if keys.contains(&key) {
                let Some((answer, held_before)) = answers.next() else { break };
                if !self.judge_answer(before, answer, held_before.is_some(), work, judged)? {
                    return Ok(Some(Break::ReadAgain));
                }
            } else {
                self.delete(before, judged);
            }
            work.after = Some(key);
        }
        Ok(trouble.map(Break::Source))
    }

    /// Gives `false` if the source must be read again first.
    fn judge_answer(
        &mut self,
        before: &Row,
        answer: Answer,
        was_held: bool,
        work: &mut Confirming,
        judged: &mut Judged,
    ) -> Result<bool, Stop> {
        let approved = self.approved().filter(|_| was_held);
        let (is_approved, is_approved_though_given) = (approved.is_some(), approved.is_some_and(|it| it.still_given));
        let given = match answer {
            Answer::Row(json) => {
                let (row, _) = self.rows.read(&json).map_err(|why| Stop::BadRows(format!("reading by key: {why}")))?;
                // A source that ignores letter case gives a renamed row under its new key.
                Some(row).filter(|row| row.key() == before.key())
            }
            Answer::Failed(cause) if !is_approved => {
                work.unproven = true;
                work.failure.get_or_insert_with(|| format!("`{}`: {cause}", before.key()));
                judged.held.push(before.clone());
                return Ok(true);
            }
            Answer::Absent | Answer::Failed(_) => {
                work.unproven |= !is_approved;
                None
            }
        };
        let Some(row) = given.filter(|_| !is_approved_though_given) else {
            self.delete(before, judged);
            return Ok(true);
        };
        work.unproven = false;
        let is_changed = row.hash() != before.hash();
        let stamps = &self.progress.pass.stamps;
        let now = Mark::Time(self.engine.now().checked_add(stamps.skew).unwrap_or(Timestamp::MAX));
        let was_edited_meanwhile = is_changed
            && !was_held
            && self.progress.pass.may_skip
            && self.rows.mark(&row).is_some_and(|mark| stamps.is_ahead(mark) && mark <= now);
        if !was_edited_meanwhile {
            if !was_held && self.progress.earlier_passes.is_empty() {
                return Ok(false);
            }
            work.given += 1;
            judged.held.push(row.clone());
        }
        if is_changed {
            self.progress.counts.updated += 1;
            judged.settled.push(row);
        }
        Ok(true)
    }

    fn delete(&mut self, row: &Row, judged: &mut Judged) {
        self.progress.counts.deleted += 1;
        judged.settled.push(Row::tombstone(row.key()));
    }

    /// A list that was empty has passed the guard against mass deletes, and offers no row to try.
    async fn finds_rows_by_key(&self) -> Result<bool, Stop> {
        let trial = by_key::try_listed_rows(self.source()?.as_ref(), &self.route.source.key).await;
        Ok(match trial.map_err(Stop::Source)? {
            Trial::Found => true,
            Trial::NoneListed => self.progress.pass.rows == 0,
            Trial::NoneFound => false,
        })
    }

    /// No answer by key can be believed, so what was judged by them is taken back.
    async fn hold_all(&mut self, work: Confirming) -> Result<(), Stop> {
        let mut scan = self.replica.scan(&work.settled.layers, None).await?;
        let mut updated = 0;
        while let Some(row) = scan.next().await? {
            updated += u64::from(!row.is_deleted());
        }
        let settled: u64 = work.settled.layers.iter().map(Layer::rows).sum();
        self.progress.counts.updated -= updated;
        self.progress.counts.deleted -= settled - updated;
        let why = format!(
            "{} rows are missing from the list, but the source gives not even listed rows by key, so nothing proves \
             them gone; check `source.get` and its rights, or, if they are really gone, run again with --allow-deletes",
            work.absent.rows()
        );
        self.progress.held = Some(HeldDeletes { rows: work.absent, why, still_given: false });
        self.start_braking(vec![work.changes]);
        Ok(())
    }

    async fn store(&mut self, judged: &mut Judged, work: &mut Confirming) -> Result<(), Stop> {
        self.spill(&mut judged.settled, &mut work.settled).await?;
        if judged.held.is_empty() {
            return Ok(());
        }
        let mut held = Stack { layers: vec![work.held.clone()], merging: None };
        self.spill(&mut judged.held, &mut held).await?;
        // Later rows have later keys, so this joins the layers without writing their rows again.
        let mut merger = self.replica.merger(&self.folder, Merge::spills(held.layers));
        work.held = loop {
            if let StepResult::Done(layer) = merger.step(&mut |_: &Row, _: &Row| true).await? {
                break layer;
            }
        };
        Ok(())
    }

    async fn tidy_settled(&mut self, work: &mut Confirming) -> Result<(), Stop> {
        let mut settled = std::mem::take(&mut work.settled);
        self.tidy(&mut settled, Tidy::Spills, |settled| Phase::Confirming(Confirming { settled, ..work.clone() }))
            .await?;
        work.settled = settled;
        Ok(())
    }

    pub(super) fn key_of(&self, row: &[u8]) -> Option<Key> {
        Key::of_row(&self.route.source.key, &serde_json::from_slice(row).ok()?).ok()
    }
}
