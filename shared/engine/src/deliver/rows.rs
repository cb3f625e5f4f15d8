//! Reads the rows of queued records in batches that are bounded by their bytes.

use erpsync_core::Key;
use erpsync_replica::{Layer, Row};

use crate::Engine;
use crate::error::Result;
use crate::partition::Place;

/// A single row may be larger.
const BYTES_PER_BATCH: usize = 8 << 20;
const ROWS_PER_BATCH: usize = 1024;

pub(super) struct RowBatches<'a> {
    engine: &'a Engine,
    layers: Vec<Layer>,
    keys: &'a [Key],
    size: usize,
}

impl<'a> RowBatches<'a> {
    /// Call it after reading the entries, so that the rows are at least as new as what queued them.
    pub(super) async fn of(engine: &'a Engine, place: Place<'_>, keys: &'a [Key]) -> Result<Self> {
        Ok(Self { engine, layers: engine.ready_layers(place).await?, keys, size: ROWS_PER_BATCH })
    }

    /// The next keys, each with its row in the ready version.
    pub(super) async fn next(&mut self) -> Result<Option<(&'a [Key], Vec<Option<Row>>)>> {
        while !self.keys.is_empty() {
            let (batch, rest) = self.keys.split_at(self.size.min(self.keys.len()));
            let room = if batch.len() == 1 { usize::MAX } else { BYTES_PER_BATCH };
            let Some(rows) = self.engine.replica.find_within(&self.layers, batch, room).await? else {
                self.size = batch.len() / 2;
                continue;
            };
            if rows.iter().flatten().map(|row| row.json().len()).sum::<usize>() < BYTES_PER_BATCH / 4 {
                self.size = (self.size * 2).min(ROWS_PER_BATCH);
            }
            self.keys = rest;
            return Ok(Some((batch, rows)));
        }
        Ok(None)
    }
}
