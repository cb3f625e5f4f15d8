//! The phase that turns rows which a complete read lacks into deletes, or holds those that may still exist.

use erpsync_replica::{Merge, StepResult};

use super::by_key::{self, KeyProbe, KeyResult};
use super::compare::MergeKind;
use super::{Reader, Stop};
use crate::base::{Key, Layer, RemoteError, Result, Row, RowBatch, Timestamp};
use crate::records::{Confirming, HeldDeletes, LayerStack, Marker, Phase};

/// The fewest missing rows that are read by key, to see whether the list leaves out rows that exist.
const SAMPLE: usize = 3;
pub(super) const STILL_GIVEN: &str = "Either the list is cut short, and needs `paging` or another `paging`, or it \
    leaves them out on purpose. Only if these rows are meant to go although they exist, run again with --allow-deletes";

/// Rows that are classified, but not stored yet.
#[derive(Default)]
struct Classified {
    settled: RowBatch,
    held: RowBatch,
}

enum Break {
    /// The list lacked a row that exists. It may only have moved behind the reader.
    ReadAgain,
    Source(RemoteError),
}

impl Reader<'_> {
    /// Whether deletes are confirmed by key. A REST list can be cut short unnoticed, so a `get` is always used.
    pub(super) fn confirms_by_key(&self) -> Result<bool, Stop> {
        Ok(self.source()?.keys_per_read() > 0 && (self.progress.pass.may_skip || self.route.source.get.is_some()))
    }

    /// Whether the source returns any of the first few absent rows by key. A failed request counts as no.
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
        let mut classified = Classified::default();
        self.merge_settled(&mut work).await?;
        loop {
            let mut missing = Vec::new();
            while missing.len() < at_once
                && let Some(row) = scan.next().await?
            {
                missing.push(row);
            }
            let before = work.after.clone();
            match self.classify(&missing, &mut work, &mut classified).await? {
                None => {}
                Some(Break::ReadAgain) => return self.read_again().await,
                Some(Break::Source(error)) => {
                    let got_further =
                        work.after != before || !classified.settled.is_empty() || !classified.held.is_empty();
                    if got_further {
                        self.store(&mut classified, &mut work).await?;
                        (self.progress.phase, self.progress.failures) = (Phase::Confirming(work), 0);
                        self.save(Vec::new()).await?;
                    }
                    return Err(Stop::Source(error));
                }
            }
            let is_full = self.is_full(&classified.settled) || self.is_full(&classified.held);
            if !(missing.is_empty() || is_full || self.checkpoint_is_due()) {
                continue;
            }
            if !classified.settled.is_empty() || !classified.held.is_empty() || !missing.is_empty() {
                self.store(&mut classified, &mut work).await?;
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
            self.merge_settled(&mut work).await?;
        }
        let (why, still_given) = (why_held(&work), work.given > 0);
        self.progress.held = (!work.held.is_empty()).then_some(HeldDeletes { rows: work.held, why, still_given });
        self.start_braking([vec![work.changes], work.settled.layers].concat());
        Ok(())
    }

    async fn classify(
        &mut self,
        missing: &[Row],
        work: &mut Confirming,
        classified: &mut Classified,
    ) -> Result<Option<Break>, Stop> {
        let by_key = self.confirms_by_key()?;
        // After `source.key` has changed, the source cannot be asked for an old key.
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
                if !self.classify_answer(before, answer, held_before.is_some(), work, classified)? {
                    return Ok(Some(Break::ReadAgain));
                }
            } else {
                self.delete(before, classified);
            }
            work.after = Some(key);
        }
        Ok(trouble.map(Break::Source))
    }

    /// Returns `false` if the source must be read again first.
    fn classify_answer(
        &mut self,
        before: &Row,
        answer: KeyResult,
        was_held: bool,
        work: &mut Confirming,
        classified: &mut Classified,
    ) -> Result<bool, Stop> {
        let approved = self.approved().filter(|_| was_held);
        let (is_approved, is_approved_though_given) = (approved.is_some(), approved.is_some_and(|it| it.still_given));
        let given = match answer {
            KeyResult::Row(json) => {
                let (row, _) = self.rows.read(&json).map_err(|why| Stop::BadRows(format!("reading by key: {why}")))?;
                // A source that ignores letter case returns a renamed row under its new key.
                Some(row).filter(|row| row.key() == before.key())
            }
            KeyResult::Failed(cause) if !is_approved => {
                work.unproven = true;
                work.failure.get_or_insert_with(|| format!("`{}`: {cause}", before.key()));
                classified.held.push(before.clone());
                return Ok(true);
            }
            KeyResult::Absent | KeyResult::Failed(_) => {
                work.unproven |= !is_approved;
                None
            }
        };
        let Some(row) = given.filter(|_| !is_approved_though_given) else {
            self.delete(before, classified);
            return Ok(true);
        };
        work.unproven = false;
        let is_changed = row.hash() != before.hash();
        let markers = &self.progress.pass.markers;
        let now = Marker::Time(self.runtime.now().checked_add(markers.skew).unwrap_or(Timestamp::MAX));
        let was_edited_meanwhile = is_changed
            && !was_held
            && self.progress.pass.may_skip
            && self.rows.marker_of(&row).is_some_and(|marker| markers.is_ahead(marker) && marker <= now);
        if !was_edited_meanwhile {
            if !was_held && self.progress.earlier_passes.is_empty() {
                return Ok(false);
            }
            work.given += 1;
            classified.held.push(row.clone());
        }
        if is_changed {
            self.progress.counts.updated += 1;
            classified.settled.push(row);
        }
        Ok(true)
    }

    fn delete(&mut self, row: &Row, classified: &mut Classified) {
        self.progress.counts.deleted += 1;
        classified.settled.push(Row::tombstone(row.key()));
    }

    /// Whether reading by key works. An empty list offers no row to try, but has already passed the brake.
    async fn finds_rows_by_key(&self) -> Result<bool, Stop> {
        let trial = by_key::try_listed_rows(self.source()?.as_ref(), &self.route.source.key).await;
        Ok(match trial.map_err(Stop::Source)? {
            KeyProbe::Found => true,
            KeyProbe::NoneListed => self.progress.pass.rows == 0,
            KeyProbe::NoneFound => false,
        })
    }

    /// Holds all absent rows and undoes what was settled, since no answer by key can be trusted.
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

    async fn store(&mut self, classified: &mut Classified, work: &mut Confirming) -> Result<(), Stop> {
        self.spill(&mut classified.settled, &mut work.settled).await?;
        if classified.held.is_empty() {
            return Ok(());
        }
        let mut held = LayerStack { layers: vec![work.held.clone()], merging: None };
        self.spill(&mut classified.held, &mut held).await?;
        // Later rows have later keys, so this joins the layers without writing their rows again.
        let mut merger = self.replica.merger(&self.folder, Merge::spills(held.layers));
        work.held = loop {
            if let StepResult::Done(layer) = merger.step(&mut |_: &Row, _: &Row| true).await? {
                break layer;
            }
        };
        Ok(())
    }

    async fn merge_settled(&mut self, work: &mut Confirming) -> Result<(), Stop> {
        let mut settled = std::mem::take(&mut work.settled);
        let phase = |settled| Phase::Confirming(Confirming { settled, ..work.clone() });
        self.merge_layers(&mut settled, MergeKind::Spills, phase).await?;
        work.settled = settled;
        Ok(())
    }

    pub(super) fn key_of(&self, row: &[u8]) -> Option<Key> {
        Key::of_row(&self.route.source.key, &serde_json::from_slice(row).ok()?).ok()
    }
}

fn why_held(work: &Confirming) -> String {
    let given =
        format!("{} rows are missing from the list, but the source still gives them by key. {STILL_GIVEN}", work.given);
    let failed = work.failure.as_ref().map(|failure| {
        format!(
            "{} rows are missing from the list, and stay because they could not be read by key, such as {failure}; \
             if they are really gone, run again with --allow-deletes",
            work.held.rows() - work.given
        )
    });
    Vec::from_iter((work.given > 0).then_some(given).into_iter().chain(failed)).join(". ")
}
