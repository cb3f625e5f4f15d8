//! The phase that turns the inbox's parcels into rows, and their removal afterwards.

use erpsync_core::store::{Expect, Write};
use erpsync_replica::{Compare, Row};
use serde::Deserialize;

use super::checkpoint::{Phase, Stack};
use super::compare::Tidy;
use super::intake::{Arrival, Intake};
use super::{Reader, Stop};
use crate::error::Result;
use crate::handed::{Handed, INLINE_BYTES, Parcel};

/// At most 20 MB.
const PARCELS_PER_READ: usize = 50;

impl Reader<'_> {
    pub(super) async fn unpack(&mut self, mut after: u64, mut spills: Stack) -> Result<(), Stop> {
        let (previous, until) = (self.engine.layers(self.place, self.state.version).await?, self.progress.handed_until);
        self.tidy(&mut spills, Tidy::Spills, |spills| Phase::Unpacking { after, spills }).await?;
        let (mut intake, mut arrivals) = (Intake::new(previous, spills), Vec::new());
        while after < until {
            let page = self.engine.db.range::<Parcel>(&Parcel::range(self.place, after, PARCELS_PER_READ)).await?;
            if page.is_empty() {
                return Err(crate::Error::missing(format!("a parcel in the inbox of {}", self.place)).into());
            }
            for parcel in page.into_iter().map(|stored| stored.record).filter(|parcel| parcel.number <= until) {
                for record in parcel.records {
                    arrivals.extend(self.arrival(record, parcel.from.as_deref()).await?);
                    // Files make a parcel larger than any batch.
                    if arrivals.last().is_some_and(|last: &Arrival| last.row.json().len() > INLINE_BYTES) {
                        self.take_in(std::mem::take(&mut arrivals), &mut intake).await?;
                    }
                }
                after = parcel.number;
            }
            self.take_in(std::mem::take(&mut arrivals), &mut intake).await?;
            if self.checkpoint_is_due() {
                self.spill_intake(&mut intake).await?;
                self.checkpoint(Phase::Unpacking { after, spills: intake.spills.clone() }).await?;
                self.tidy(&mut intake.spills, Tidy::Spills, |spills| Phase::Unpacking { after, spills }).await?;
            }
        }
        self.spill_intake(&mut intake).await?;
        self.progress.phase = Phase::Comparing(Compare::new(intake.previous, intake.spills.layers, false));
        Ok(())
    }

    async fn arrival(&mut self, record: Handed, from: Option<&str>) -> Result<Option<Arrival>> {
        let from = from.map(str::to_owned);
        let (json, is_delete) = match record {
            Handed::Gone(key) => return Ok(Some(Arrival { row: Row::tombstone(key), stamp: None, from })),
            Handed::Row(content) => (self.engine.content(content).await?, false),
            Handed::Delete(content) => (self.engine.content(content).await?, true),
        };
        match self.rows.read(&json) {
            Ok((row, stamp)) => {
                let row = if is_delete { Row::tombstone(row.key()) } else { row };
                Ok(Some(Arrival { row, stamp: stamp.ok().flatten().map(|(mark, _)| mark), from }))
            }
            // `source.key` has changed since it came.
            Err(error) if is_delete => {
                self.warn(format!("a pushed delete names no record, and deletes none: {error}"));
                Ok(None)
            }
            Err(error) => self.slice.park_item(self.place, &json, &error).await.map(|()| None),
        }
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
