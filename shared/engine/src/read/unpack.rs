//! The phase that turns the inbox's parcels into rows, and their removal afterwards.

use erpsync_core::store::{Expect, Write};
use erpsync_replica::{Batch, Compare, Layer, Row};
use serde::Deserialize;

use super::checkpoint::{Phase, Stack};
use super::compare::Tidy;
use super::{Reader, Stop};
use crate::error::Result;
use crate::handed::{Handed, INLINE_BYTES, Parcel};

/// At most 20 MB.
const PARCELS_PER_READ: usize = 50;

impl Reader<'_> {
    pub(super) async fn unpack(&mut self, mut after: u64, mut spills: Stack) -> Result<(), Stop> {
        let (previous, until) = (self.engine.layers(self.place, self.state.version).await?, self.progress.handed_until);
        let (mut batch, mut unchecked) = (Batch::default(), Vec::new());
        self.tidy(&mut spills, Tidy::Spills, |spills| Phase::Unpacking { after, spills }).await?;
        while after < until {
            let page = self.engine.db.range::<Parcel>(&Parcel::range(self.place, after, PARCELS_PER_READ)).await?;
            if page.is_empty() {
                return Err(crate::Error::missing(format!("a parcel in the inbox of {}", self.place)).into());
            }
            for parcel in page.into_iter().map(|stored| stored.record).filter(|parcel| parcel.number <= until) {
                for record in parcel.records {
                    unchecked.extend(self.row_of(record).await?);
                    // Files make a parcel larger than any batch.
                    if unchecked.last().is_some_and(|row: &Row| row.json().len() > INLINE_BYTES) {
                        self.add_current(&mut unchecked, &previous, &mut batch, &mut spills).await?;
                    }
                }
                after = parcel.number;
            }
            self.add_current(&mut unchecked, &previous, &mut batch, &mut spills).await?;
            if self.checkpoint_is_due() {
                self.spill(&mut batch, &mut spills).await?;
                self.checkpoint(Phase::Unpacking { after, spills: spills.clone() }).await?;
                self.tidy(&mut spills, Tidy::Spills, |spills| Phase::Unpacking { after, spills }).await?;
            }
        }
        self.spill(&mut batch, &mut spills).await?;
        self.progress.phase = Phase::Comparing(Compare::new(previous, spills.layers, false));
        Ok(())
    }

    async fn row_of(&mut self, record: Handed) -> Result<Option<Row>> {
        let json = match record {
            Handed::Gone(key) => return Ok(Some(Row::tombstone(key))),
            Handed::Row(content) => self.engine.content(content).await?,
        };
        match self.rows.read(&json) {
            Ok((row, _)) => Ok(Some(row)),
            // `source.key` has changed since it came.
            Err(error) => self.slice.park_item(self.place, &json, &error).await.map(|()| None),
        }
    }

    /// Leaves out rows whose stamps are older than what the version holds.
    async fn add_current(
        &mut self,
        rows: &mut Vec<Row>,
        previous: &[Layer],
        batch: &mut Batch,
        spills: &mut Stack,
    ) -> Result<(), Stop> {
        let stamped = if self.route.source.changed.is_some() { previous } else { &[] };
        let stored = self.engine.replica.find(stamped, &rows.iter().map(Row::key).collect::<Vec<_>>()).await?;
        for (row, stored) in rows.drain(..).zip(stored) {
            if stored.is_some_and(|stored| self.rows.is_outdated(&stored, &row)) {
                self.warn(format!("`{}` came with an older stamp than it has, and is left as it was", row.key()));
            } else {
                batch.push(row);
            }
        }
        if self.is_full(batch) {
            self.spill(batch, spills).await?;
        }
        Ok(())
    }

    /// Removes the parcels that are in a version. Gives whether it got to the end.
    pub(super) async fn clear_parcels(&self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Numbered {
            number: u64,
        }
        loop {
            let page = self.engine.db.range::<Numbered>(&Parcel::range(self.place, 0, PARCELS_PER_READ)).await?;
            let taken = page.into_iter().filter(|parcel| parcel.record.number <= self.state.handed_taken);
            let removals: Vec<Write> = taken.map(|parcel| Write::delete(parcel.key, Expect::Anything)).collect();
            let more = removals.len() == PARCELS_PER_READ;
            if !removals.is_empty() {
                self.slice.commit(removals).await?;
            }
            if !more || self.slice.out_of_time() {
                return Ok(!more);
            }
        }
    }
}
