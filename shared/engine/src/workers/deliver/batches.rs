//! Bounds the work under way: rows are read in batches of limited size, and only a few records are sent at once.

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use crate::base::{Key, Layer, Result, Row};
use crate::records::PartitionRef;
use crate::runtime::Runtime;

const BYTES_PER_BATCH: usize = 8 << 20;
const ROWS_PER_BATCH: usize = 1024;

pub(super) struct RowBatches<'a> {
    runtime: &'a Runtime,
    layers: Vec<Layer>,
    keys: &'a [Key],
    size: usize,
}

impl<'a> RowBatches<'a> {
    /// Call it after reading the entries, so that the rows are at least as new as what queued them.
    pub(crate) async fn of(runtime: &'a Runtime, place: PartitionRef<'_>, keys: &'a [Key]) -> Result<Self> {
        Ok(Self { runtime, layers: runtime.ready_layers(place).await?, keys, size: ROWS_PER_BATCH })
    }

    /// The next keys, each with its row in the ready version.
    pub(crate) async fn next(&mut self) -> Result<Option<(&'a [Key], Vec<Option<Row>>)>> {
        while !self.keys.is_empty() {
            let (batch, rest) = self.keys.split_at(self.size.min(self.keys.len()));
            let room = if batch.len() == 1 { usize::MAX } else { BYTES_PER_BATCH };
            let Some(rows) = self.runtime.replica.find_within(&self.layers, batch, room).await? else {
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

/// Runs turns concurrently, and returns whether each was taken. When the store throttles, no new turn begins, but those
/// under way finish: abandoning a create that was sent would leave its outcome unknown.
pub(super) async fn take_turns(turns: Vec<impl Future<Output = Result<bool>>>, at_once: usize) -> Result<bool> {
    let mut waiting = turns.into_iter();
    let mut under_way: FuturesUnordered<_> = waiting.by_ref().take(at_once).collect();
    let mut outcome = Ok(true);
    while let Some(turn) = under_way.next().await {
        match (turn, &mut outcome) {
            (Ok(had_turn), Ok(all_had_turns)) => {
                *all_had_turns &= had_turn;
                under_way.extend(waiting.next());
            }
            (Ok(_), Err(_)) => {}
            (Err(error), _) if error.is_busy() => outcome = Err(error),
            (Err(error), _) => return Err(error),
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use erpsync_core::store::StoreError;

    use super::*;

    #[tokio::test]
    async fn a_throttled_turn_lets_those_under_way_end_and_no_other_begin() {
        let ended = &RefCell::new(Vec::new());
        let turn = |number: usize| async move {
            if number == 1 {
                return Err(StoreError::Busy("throttled".into()).into());
            }
            tokio::task::yield_now().await;
            ended.borrow_mut().push(number);
            Ok(true)
        };
        assert!(take_turns((0..6).map(turn).collect(), 3).await.is_err_and(|error| error.is_busy()));
        ended.borrow_mut().sort_unstable();
        assert_eq!(*ended.borrow(), [0, 2]);
    }
}
