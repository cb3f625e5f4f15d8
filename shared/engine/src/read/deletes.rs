//! What becomes of rows that a complete read lacks: held, proven gone, or found after all.

use erpsync_core::Key;
use erpsync_core::config::Source as SourceConfig;
use erpsync_core::connector::{RemoteError, Source};
use erpsync_replica::{Batch, Compared, Layer, Row};
use futures::future::try_join_all;

use super::checkpoint::{Phase, Stack};
use super::compare::Tidy;
use super::{Reader, Stop};
use crate::partition::HeldDeletes;

/// The guard lets this many deletes through whatever their share, unless the read is empty.
const ALWAYS_ALLOWED: u64 = 10;

/// How often a source that cannot be read by key is read whole, for two passes to agree.
const MOST_PASSES: usize = 3;

pub(super) struct Confirming {
    pub changes: Layer,
    pub absent: Layer,
    pub after: Option<Key>,
    pub settled: Stack,
    pub found: u64,
}

impl Confirming {
    fn phase(&self, settled: Stack) -> Phase {
        let (changes, absent, after) = (self.changes.clone(), self.absent.clone(), self.after.clone());
        Phase::Confirming { changes, absent, after, settled, found: self.found }
    }
}

fn exceeds_guard(max_deletes: u32, absent: u64, rows_before: u64, rows_read: u64) -> bool {
    let above_share =
        u128::from(absent) * u128::from(SourceConfig::ALL_DELETES) > u128::from(rows_before) * u128::from(max_deletes);
    above_share && (absent > ALWAYS_ALLOWED || rows_read == 0)
}

impl Reader<'_> {
    pub(super) async fn judge_absences(&mut self, compared: Compared) -> Result<(), Stop> {
        let Compared { changes, absent, read, deleted, .. } = compared;
        let by_key = deleted.min(self.progress.pass.absent_by_key);
        if !self.progress.request.allow_deletes
            && exceeds_guard(self.route.source.max_deletes, by_key, self.state.rows, 1)
        {
            let why = format!("{by_key} named records are missing, which is more than `max_deletes`");
            return if self.progress.request.only_keys {
                Err(Stop::BadRows(format!("{why}; if they are really gone, run again with --allow-deletes")))
            } else {
                Ok(self.copy_instead(why).await?)
            };
        }
        let (missing, before, approved) = (absent.rows(), self.state.rows, self.approved_among(&absent).await?);
        let (pass, earlier) = (&self.progress.pass, &self.progress.earlier_passes);
        // A row can be skipped only if the order changes during a pass, and then two passes differ.
        let passes_agree = earlier.last().is_some_and(|earlier| earlier.keys == pass.summary.keys);
        let why_held = if missing == 0 {
            return self.start_compacting(vec![changes]).await;
        } else if !self.progress.request.allow_deletes
            && exceeds_guard(self.route.source.max_deletes, missing - approved, before.saturating_sub(approved), read)
        {
            format!(
                "{missing} of {before} rows are missing from the source, which is more than `max_deletes`; \
                 if they are really gone, run again with --allow-deletes"
            )
        } else if !pass.may_skip || self.source()?.keys_per_read() > 0 || passes_agree {
            let confirming = Phase::Confirming { changes, absent, after: None, settled: Stack::default(), found: 0 };
            return self.checkpoint(confirming).await;
        } else if earlier.len() + 1 < MOST_PASSES {
            return self.read_again().await;
        } else {
            format!(
                "{missing} rows were missing, but the source kept changing while it was paged, so they may have \
                 been skipped; add `source.get` so that each can be checked, or run in full when the source is quiet"
            )
        };
        self.progress.held = Some(HeldDeletes { rows: absent, why: why_held });
        self.start_compacting(vec![changes]).await
    }

    /// An approval covers the rows that were held. Those that have gone missing since face the guard.
    async fn approved_among(&self, absent: &Layer) -> Result<u64, Stop> {
        let held = self.state.held.as_ref().map(|held| held.rows.clone());
        let Some(held) = held.filter(|held| Some(held.rows()) == self.progress.request.approved_deletes) else {
            return Ok(0);
        };
        let in_both_counted_twice = held.rows() + absent.rows();
        let (mut scan, mut in_either) = (self.replica.scan(&[held, absent.clone()], None).await?, 0);
        while scan.next().await?.is_some() {
            in_either += 1;
        }
        Ok(in_both_counted_twice - in_either)
    }

    pub(super) async fn confirm(&mut self, mut work: Confirming) -> Result<(), Stop> {
        let source = self.source()?;
        let by_key = self.progress.pass.may_skip && source.keys_per_read() > 0;
        let at_once =
            source.keys_per_read().max(1) * self.config.connections[&self.route.source.connection].concurrency();
        let mut scan = self.replica.scan(std::slice::from_ref(&work.absent), work.after.as_ref()).await?;
        let mut settled = std::mem::take(&mut work.settled);
        let mut batch = Batch::default();
        self.tidy(&mut settled, Tidy::Spills, |settled| work.phase(settled)).await?;
        loop {
            let mut missing = Vec::new();
            while missing.len() < at_once
                && let Some(row) = scan.next().await?
            {
                missing.push(row);
            }
            let Some(last) = missing.last().map(Row::key) else { break };
            let present = if by_key { self.look_up(source.as_ref(), &missing).await } else { Ok(Vec::new()) };
            let present = match present {
                Ok(present) => present,
                Err(error) if batch.is_empty() => return Err(Stop::Source(error)),
                Err(error) => {
                    self.spill(&mut batch, &mut settled).await?;
                    (self.progress.phase, self.progress.failures) = (work.phase(settled), 0);
                    self.save(Vec::new()).await?;
                    return Err(Stop::Source(error));
                }
            };
            work.found += self.settle(&missing, &present, &mut batch)?;
            work.after = Some(last);
            if self.is_full(&batch) || self.checkpoint_is_due() {
                self.spill(&mut batch, &mut settled).await?;
                self.checkpoint(work.phase(settled.clone())).await?;
                self.tidy(&mut settled, Tidy::Spills, |settled| work.phase(settled)).await?;
            }
        }
        self.spill(&mut batch, &mut settled).await?;
        if work.found > 0 {
            self.warn(format!("{} rows were missing from the list, but answered by key, and stay", work.found));
        }
        self.start_compacting([vec![work.changes], settled.layers].concat()).await
    }

    /// The present rows of those that the source still has.
    async fn look_up(&self, source: &dyn Source, missing: &[Row]) -> Result<Vec<bytes::Bytes>, RemoteError> {
        // After `source.key` has changed, an old key is none that the source could be asked for.
        let still_its_key = |row: &&Row| {
            let fields = serde_json::from_slice(row.json()).unwrap_or_default();
            Key::of_row(&self.route.source.key, &fields).is_ok_and(|key| key == row.key())
        };
        let keys: Vec<Key> = missing.iter().filter(still_its_key).map(Row::key).collect();
        let answers = try_join_all(keys.chunks(source.keys_per_read()).map(|keys| source.read_keys(keys))).await?;
        Ok(answers.into_iter().flatten().flatten().collect())
    }

    /// Adds a delete or an update for each missing row that needs one. Gives how many were found.
    fn settle(&mut self, missing: &[Row], present: &[bytes::Bytes], batch: &mut Batch) -> Result<u64, Stop> {
        let mut found = std::collections::BTreeMap::new();
        for json in present {
            let (row, _) = self.rows.read(json).map_err(|why| Stop::BadRows(format!("reading by key: {why}")))?;
            found.insert(row.key(), row);
        }
        let deleted_before = self.progress.counts.deleted;
        for before in missing {
            match found.remove(&before.key()) {
                Some(row) if row.hash() == before.hash() => {}
                Some(row) => {
                    self.progress.counts.updated += 1;
                    batch.push(row);
                }
                None => {
                    self.progress.counts.deleted += 1;
                    batch.push(Row::tombstone(before.key()));
                }
            }
        }
        Ok((missing.len() as u64) - (self.progress.counts.deleted - deleted_before))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guard_holds_a_large_share_of_more_than_ten_rows_or_an_empty_read() {
        let default = 2000;
        assert!(!exceeds_guard(default, 20, 100, 80));
        assert!(exceeds_guard(default, 21, 100, 79));
        assert!(!exceeds_guard(default, 10, 12, 2));
        assert!(exceeds_guard(default, 3, 3, 0));
        assert!(!exceeds_guard(SourceConfig::ALL_DELETES, 100, 100, 0));
    }
}
