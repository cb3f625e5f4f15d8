//! The phase that turns the inbox's parcels into rows, and their removal afterwards.

use erpsync_core::store::{Expect, Stored, Write};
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
        let (previous, until) = (self.layers_as_read().await?, self.progress.handed_until);
        self.tidy(&mut spills, Tidy::Spills, |spills| Phase::Unpacking { after, spills }).await?;
        let (mut intake, mut arrivals) = (Intake::new(previous, spills), Vec::new());
        while after < until {
            let parcels = self.next_parcels(after, until).await?;
            if parcels.is_empty() {
                after = until;
            }
            for parcel in parcels {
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

    /// The parcels that follow `after`, as far as they have no gap between them.
    async fn next_parcels(&mut self, after: u64, until: u64) -> Result<Vec<Parcel>> {
        let (db, range) = (&self.engine.db, Parcel::range(self.place, after, PARCELS_PER_READ));
        let has_next = |page: &Vec<Stored<Parcel>>| page.first().is_some_and(|first| first.record.follows() <= after);
        let page = db.read_until(|| db.range::<Parcel>(&range), has_next).await?;
        let mut parcels: Vec<Parcel> = page.into_iter().map(|it| it.record).filter(|it| it.number <= until).collect();
        let gap = parcels.windows(2).position(|pair| pair[1].follows() > pair[0].number);
        parcels.truncate(gap.map_or(parcels.len(), |before| before + 1));
        // Only a restore loses a parcel. Failing at it for good would hold up all that came since.
        if let lost @ 1.. = parcels.first().map_or(until, Parcel::follows).saturating_sub(after) {
            let (place, earlier) = (self.place, self.progress.drain_error.take());
            let error =
                format!("{place}: {lost} records that were handed in are not in the store; have them sent again");
            self.progress.drain_error = earlier.or(Some(error));
        }
        Ok(parcels)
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
