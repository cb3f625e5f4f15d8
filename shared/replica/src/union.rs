//! A k-way merge of several layers, in key order.

use std::collections::VecDeque;

use erpsync_core::Key;
use futures::future::try_join_all;

use crate::cursor::LayerCursor;
use crate::layer::Piece;
use crate::objects::Objects;
use crate::output::Output;
use crate::row::{bytes_of, is_before};
use crate::segment::Access;
use crate::{Layer, OnRepeat, Result};

/// Moves through several layers at once, in key order. After an error it must be dropped.
pub(crate) struct Union {
    /// Oldest layer first.
    cursors: Vec<LayerCursor>,
    /// The cursors that have not ended, by key and then by age.
    order: VecDeque<usize>,
}

impl Union {
    pub(crate) async fn open(objects: &Objects, layers: &[Layer], from: Option<&Key>, access: Access) -> Result<Self> {
        let opening: Vec<_> = layers.iter().map(|layer| LayerCursor::open(objects, layer, access)).collect();
        let mut cursors = try_join_all(opening).await?;
        for index in 0..cursors.len() {
            let readers = cursors.iter().filter(|other| other.overlaps(&cursors[index])).count();
            cursors[index].share_windows_among(readers);
        }
        if let Some(key) = from {
            let seeking: Vec<_> = cursors.iter_mut().map(|cursor| cursor.seek(bytes_of(key))).collect();
            try_join_all(seeking).await?;
        }
        let mut union = Self { cursors, order: VecDeque::new() };
        (0..layers.len()).for_each(|cursor| union.enqueue(cursor));
        Ok(union)
    }

    pub(crate) fn key(&self) -> Option<&[u8]> {
        self.key_at(0)
    }

    /// Skips all but the newest row with the current key, and returns the cursor at that row.
    pub(crate) async fn newest(&mut self) -> Result<&mut LayerCursor> {
        while self.is_tied() {
            self.advance_at(0).await?;
        }
        Ok(self.front())
    }

    /// Like `newest`, for the spills of one read: `on_repeat` picks among rows that differ.
    pub(crate) async fn chosen(&mut self, output: &Output, on_repeat: OnRepeat<'_>) -> Result<&mut LayerCursor> {
        while self.is_tied() {
            let [earlier, later] =
                self.cursors.get_disjoint_mut([self.order[0], self.order[1]]).expect("they are two cursors");
            let keep_later = if earlier.live_hash().await? != later.live_hash().await? {
                on_repeat(&earlier.row().await?.to_row(), &later.row().await?.to_row())
            } else {
                // Of two identical rows, take the one that need not be written again.
                !(output.is_extended_by(earlier) && earlier.row().await? == later.row().await?)
            };
            self.advance_at(if keep_later { 0 } else { 1 }).await?;
        }
        Ok(self.front())
    }

    /// The cursor that `newest` or `chosen` gave.
    pub(crate) fn front(&mut self) -> &mut LayerCursor {
        &mut self.cursors[self.order[0]]
    }

    /// Moves past the row that `newest` or `chosen` gave.
    pub(crate) async fn advance(&mut self) -> Result<()> {
        self.advance_at(0).await
    }

    pub(crate) async fn seek(&mut self, key: &[u8]) -> Result<()> {
        while self.key().is_some_and(|own| is_before(own, key)) {
            self.front().seek(key).await?;
            self.requeue(0);
        }
        Ok(())
    }

    /// Moves past a run of live rows before `bound` that no other layer overlaps, if it is worth keeping as it is.
    pub(crate) async fn take_run(&mut self, bound: Option<&[u8]>, output: &Output) -> Result<Option<Piece>> {
        let (cursor, next) = match self.order.get(1) {
            None => (self.front(), None),
            Some(&next) => {
                let [cursor, next] =
                    self.cursors.get_disjoint_mut([self.order[0], next]).expect("they are two cursors");
                (cursor, next.key())
            }
        };
        if !output.would_adopt(cursor, next.is_none()) {
            return Ok(None);
        }
        let run = cursor.take_run(earliest(bound, next)).await?;
        if run.is_some() {
            self.requeue(0);
        }
        Ok(run)
    }

    fn key_at(&self, place: usize) -> Option<&[u8]> {
        self.cursors[*self.order.get(place)?].key()
    }

    fn is_tied(&self) -> bool {
        self.order.len() > 1 && self.key_at(0) == self.key_at(1)
    }

    async fn advance_at(&mut self, place: usize) -> Result<()> {
        self.cursors[self.order[place]].advance().await?;
        self.requeue(place);
        Ok(())
    }

    fn requeue(&mut self, place: usize) {
        let cursor = self.order.remove(place).expect("the place is taken");
        self.enqueue(cursor);
    }

    fn enqueue(&mut self, cursor: usize) {
        let Some(key) = self.cursors[cursor].key() else { return };
        let comes_first = |other: &usize| {
            let other_key = self.cursors[*other].key().expect("ended cursors are not queued");
            Key::compare(other_key, key).then(other.cmp(&cursor)).is_lt()
        };
        // Where layers do not interleave, one cursor stays in front for long.
        let place =
            if self.order.front().is_some_and(comes_first) { self.order.partition_point(comes_first) } else { 0 };
        self.order.insert(place, cursor);
    }
}

/// The smaller key. `None` means that a side has ended.
pub(crate) fn earliest<'a>(a: Option<&'a [u8]>, b: Option<&'a [u8]>) -> Option<&'a [u8]> {
    match (a, b) {
        (Some(a), Some(b)) => Some(if is_before(b, a) { b } else { a }),
        _ => a.or(b),
    }
}
