//! The phase that turns the inbox's ingest batches into rows, and decides whether each replaces the row with its key.

use std::collections::HashMap;

use super::compare::MergeKind;
use super::key_conflicts::KeyConflicts;
use super::write_once::WriteOnce;
use super::{Reader, Stop};
use crate::base::{Compare, Deserialize, Expect, Key, Layer, Result, Row, RowBatch, Stored, Write};
use crate::records::{INLINE_BYTES, IngestBatch, IngestRecord, LayerStack, Marker, Phase, RecentDeletes};

const BATCHES_PER_READ: usize = 50;

impl Reader<'_> {
    pub(super) async fn unpack(&mut self, mut after: u64, mut spills: LayerStack) -> Result<(), Stop> {
        let (previous, until) = (self.layers_as_read().await?, self.progress.ingested_until);
        self.merge_layers(&mut spills, MergeKind::Spills, |spills| Phase::Unpacking { after, spills }).await?;
        let mut intake = Intake { previous, spills, batch: RowBatch::default(), in_batch: HashMap::new() };
        let mut arrivals = Vec::new();
        while after < until {
            let batches = self.next_batches(after, until).await?;
            if batches.is_empty() {
                after = until;
            }
            for batch in batches {
                for record in batch.records {
                    arrivals.extend(self.arrival(record, batch.from.as_deref()).await?);
                    // Records in files can make an ingest batch larger than memory allows, so take them in at once.
                    if arrivals.last().is_some_and(|last: &Arrival| last.row.json().len() > INLINE_BYTES) {
                        self.take_in(std::mem::take(&mut arrivals), &mut intake).await?;
                    }
                }
                after = batch.number;
            }
            self.take_in(std::mem::take(&mut arrivals), &mut intake).await?;
            if self.checkpoint_is_due() {
                self.spill_intake(&mut intake).await?;
                self.checkpoint(Phase::Unpacking { after, spills: intake.spills.clone() }).await?;
                let phase = |spills| Phase::Unpacking { after, spills };
                self.merge_layers(&mut intake.spills, MergeKind::Spills, phase).await?;
            }
        }
        self.spill_intake(&mut intake).await?;
        self.progress.phase = Phase::Comparing(Compare::new(intake.previous, intake.spills.layers, false));
        Ok(())
    }

    /// The ingest batches that follow `after`, as far as they have no gap between them.
    async fn next_batches(&mut self, after: u64, until: u64) -> Result<Vec<IngestBatch>> {
        let (db, range) = (&self.runtime.db, IngestBatch::range(self.place, after, BATCHES_PER_READ));
        let has_next =
            |page: &Vec<Stored<IngestBatch>>| page.first().is_some_and(|first| first.record.follows() <= after);
        let page = db.read_until(|| db.range::<IngestBatch>(&range), has_next).await?;
        let mut batches: Vec<IngestBatch> =
            page.into_iter().map(|it| it.record).filter(|it| it.number <= until).collect();
        let gap = batches.windows(2).position(|pair| pair[1].follows() > pair[0].number);
        batches.truncate(gap.map_or(batches.len(), |before| before + 1));
        // Only a restore loses a batch. Failing on it for good would hold up all later records.
        if let lost @ 1.. = batches.first().map_or(until, IngestBatch::follows).saturating_sub(after) {
            let (place, earlier) = (self.place, self.progress.drain_error.take());
            let error = format!("{place}: {lost} ingested records are not in the store; have them sent again");
            self.progress.drain_error = earlier.or(Some(error));
        }
        Ok(batches)
    }

    async fn arrival(&mut self, record: IngestRecord, from: Option<&str>) -> Result<Option<Arrival>> {
        let from = from.map(str::to_owned);
        let (json, is_delete) = match record {
            IngestRecord::Gone(key) => return Ok(Some(Arrival { row: Row::tombstone(key), marker: None, from })),
            IngestRecord::Row(content) => (self.runtime.content(content).await?, false),
            IngestRecord::Delete(content) => (self.runtime.content(content).await?, true),
        };
        match self.rows.read(&json) {
            Ok((row, marker)) => {
                let row = if is_delete { Row::tombstone(row.key()) } else { row };
                Ok(Some(Arrival { row, marker: marker.ok().flatten().map(|(marker, _)| marker), from }))
            }
            // `source.key` has changed since the delete arrived.
            Err(error) if is_delete => {
                self.warn(format!("a pushed delete names no record, and deletes none: {error}"));
                Ok(None)
            }
            Err(error) => self.slice.park_item(self.place, &json, &error).await.map(|()| None),
        }
    }

    /// Removes the ingest batches that are in a version. Returns whether it got to the end.
    pub(super) async fn clear_batches(&self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Numbered {
            number: u64,
        }
        loop {
            let page = self.runtime.db.range::<Numbered>(&IngestBatch::range(self.place, 0, BATCHES_PER_READ)).await?;
            let taken = page.into_iter().filter(|batch| batch.record.number <= self.state.ingested_taken);
            let removals: Vec<Write> = taken.map(|batch| Write::delete(batch.key, Expect::Anything)).collect();
            let more = removals.len() == BATCHES_PER_READ;
            if !removals.is_empty() {
                self.slice.commit(removals).await?;
            }
            if !more || self.slice.out_of_time() {
                return Ok(!more);
            }
        }
    }

    pub(super) async fn take_in(&mut self, arrivals: Vec<Arrival>, intake: &mut Intake) -> Result<(), Stop> {
        let write_once = WriteOnce::of(self.runtime, self.config, self.place).await?;
        let conflicts = KeyConflicts::of(self, &arrivals).await?;
        if write_once.is_none() && conflicts.is_none() && self.route.source.changed.is_none() {
            arrivals.into_iter().for_each(|arrival| intake.batch.push(arrival.row));
        } else {
            self.check_arrivals(arrivals, write_once, conflicts, intake).await?;
        }
        if self.is_full(&intake.batch) {
            self.spill_intake(intake).await?;
        }
        Ok(())
    }

    async fn spill_intake(&mut self, intake: &mut Intake) -> Result<(), Stop> {
        intake.in_batch.clear();
        self.spill(&mut intake.batch, &mut intake.spills).await
    }

    async fn check_arrivals(
        &mut self,
        arrivals: Vec<Arrival>,
        write_once: Option<WriteOnce<'_>>,
        mut conflicts: Option<KeyConflicts>,
        intake: &mut Intake,
    ) -> Result<(), Stop> {
        let keys: Vec<Key> = arrivals.iter().map(|arrival| arrival.row.key()).collect();
        let published = self.runtime.replica.find(&intake.previous, &keys).await?;
        let spilled = match &intake.spills.layers[..] {
            [] => published.clone(),
            spills => self.runtime.replica.find(&[&intake.previous, spills].concat(), &keys).await?,
        };
        let mut deleted = RecentDeletes::default();
        if self.route.source.changed.is_some() {
            deleted = self.runtime.db.record(&RecentDeletes::item_key(self.place)).await?.unwrap_or_default();
        }
        for ((arrival, published), spilled) in arrivals.into_iter().zip(published).zip(spilled) {
            let key = arrival.row.key();
            let held = intake.in_batch.get(&key).cloned().or(spilled).filter(|row| !row.is_deleted());
            let held_marker = held.as_ref().and_then(|held| self.rows.marker_of(held));
            let mut taken = Some(arrival.row.clone());
            if let (Some(conflicts), Some(from)) = (&mut conflicts, &arrival.from) {
                taken = conflicts.settle(self, from, &arrival.row, held.as_ref()).await?;
            }
            // A row that this read deletes is still in the target, which would take the new row as an update of it.
            if let (Some(write_once), Some(earlier)) = (&write_once, held.as_ref().or(published.as_ref()))
                && !write_once.admits(self, &arrival.row, earlier, published.as_ref() == Some(earlier)).await?
            {
                continue;
            }
            let Some(row) = taken else { continue };
            // The change markers of two routes' records cannot be compared.
            let is_contested = conflicts.as_ref().is_some_and(|conflicts| conflicts.has_met(&key));
            let newest = if held.is_some() { held_marker } else { deleted.marker_of(&key) };
            if !is_contested && arrival.marker.zip(newest).is_some_and(|(marker, newest)| marker < newest) {
                self.warn(format!("`{key}` came with an older change marker than it has, and is left as it was"));
                continue;
            }
            if let Some(marker) = arrival.marker.or(held_marker).filter(|_| row.is_deleted() && arrival.from.is_none())
            {
                deleted.note(&key, marker);
            }
            intake.in_batch.insert(key, row.clone());
            intake.batch.push(row);
        }
        if deleted.has_changed {
            self.slice.commit(vec![Write::overwrite(RecentDeletes::item_key(self.place), &deleted)]).await?;
        }
        Ok(())
    }
}

pub(super) struct Arrival {
    /// A tombstone for a delete.
    pub row: Row,
    pub marker: Option<Marker>,
    pub from: Option<String>,
}

/// The version that a read began with, and the ingested records that it has taken since.
pub(super) struct Intake {
    pub previous: Vec<Layer>,
    pub spills: LayerStack,
    batch: RowBatch,
    /// The last row of each key in `batch`. It is kept only if arrivals must be checked against it.
    in_batch: HashMap<Key, Row>,
}
