//! Decides, for each record that was handed in, whether it replaces the row that has its key.

use std::collections::HashMap;

use erpsync_core::Key;
use erpsync_replica::{Layer, Row, RowBatch};

use super::checkpoint::Stack;
use super::deleted::Deleted;
use super::position::Mark;
use super::rivals::Rivals;
use super::write_once::WriteOnce;
use super::{Reader, Stop};

pub(super) struct Arrival {
    /// A tombstone for a delete.
    pub row: Row,
    pub stamp: Option<Mark>,
    /// The route that dispatched it.
    pub from: Option<String>,
}

/// The version that a read began with, and the records that it has taken in since.
pub(super) struct Intake {
    pub previous: Vec<Layer>,
    pub spills: Stack,
    batch: RowBatch,
    /// The last row of each key in `batch`, if arrivals are judged against it.
    in_batch: HashMap<Key, Row>,
}

impl Intake {
    pub(super) fn new(previous: Vec<Layer>, spills: Stack) -> Self {
        Self { previous, spills, batch: RowBatch::default(), in_batch: HashMap::new() }
    }
}

impl Reader<'_> {
    pub(super) async fn take_in(&mut self, arrivals: Vec<Arrival>, intake: &mut Intake) -> Result<(), Stop> {
        let write_once = WriteOnce::of(self.engine, self.config, self.place).await?;
        let rivals = Rivals::of(self, &arrivals).await?;
        if write_once.is_none() && rivals.is_none() && self.route.source.changed.is_none() {
            arrivals.into_iter().for_each(|arrival| intake.batch.push(arrival.row));
        } else {
            self.judge_arrivals(arrivals, write_once, rivals, intake).await?;
        }
        if self.is_full(&intake.batch) {
            self.spill_intake(intake).await?;
        }
        Ok(())
    }

    pub(super) async fn spill_intake(&mut self, intake: &mut Intake) -> Result<(), Stop> {
        intake.in_batch.clear();
        self.spill(&mut intake.batch, &mut intake.spills).await
    }

    async fn judge_arrivals(
        &mut self,
        arrivals: Vec<Arrival>,
        write_once: Option<WriteOnce<'_>>,
        mut rivals: Option<Rivals>,
        intake: &mut Intake,
    ) -> Result<(), Stop> {
        let keys: Vec<Key> = arrivals.iter().map(|arrival| arrival.row.key()).collect();
        let published = self.engine.replica.find(&intake.previous, &keys).await?;
        let spilled = match &intake.spills.layers[..] {
            [] => published.clone(),
            spills => self.engine.replica.find(&[&intake.previous, spills].concat(), &keys).await?,
        };
        let mut deleted = Deleted::of(self).await?;
        for ((arrival, published), spilled) in arrivals.into_iter().zip(published).zip(spilled) {
            let key = arrival.row.key();
            let held = intake.in_batch.get(&key).cloned().or(spilled).filter(|row| !row.is_deleted());
            let held_stamp = held.as_ref().and_then(|held| self.rows.mark(held));
            let mut taken = Some(arrival.row.clone());
            if let (Some(rivals), Some(from)) = (&mut rivals, &arrival.from) {
                taken = rivals.settle(self, from, &arrival.row, held.as_ref()).await?;
            }
            // A row that this read deletes is still in the target, which would take the new one for a change of it.
            if let (Some(write_once), Some(earlier)) = (&write_once, held.as_ref().or(published.as_ref()))
                && !write_once.admits(self, &arrival.row, earlier, published.as_ref() == Some(earlier)).await?
            {
                continue;
            }
            let Some(row) = taken else { continue };
            // The stamps of two routes' records say nothing about each other.
            let is_contested = rivals.as_ref().is_some_and(|rivals| rivals.has_met(&key));
            let newest = if held.is_some() { held_stamp } else { deleted.stamp_of(&key) };
            if !is_contested && arrival.stamp.zip(newest).is_some_and(|(stamp, newest)| stamp < newest) {
                self.warn(format!("`{key}` came with an older stamp than it has, and is left as it was"));
                continue;
            }
            if let Some(stamp) = arrival.stamp.or(held_stamp).filter(|_| row.is_deleted() && arrival.from.is_none()) {
                deleted.note(&key, stamp);
            }
            intake.in_batch.insert(key, row.clone());
            intake.batch.push(row);
        }
        Ok(deleted.store(self).await?)
    }
}
