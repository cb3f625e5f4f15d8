//! Reads one layer in key order, fetching as little of it as possible.

use std::collections::VecDeque;

use erpsync_core::{Digest, Key};

use crate::layer::Piece;
use crate::objects::Objects;
use crate::row::{RowView, bytes_of, is_before, to_key};
use crate::segment::{Access, Group, SegmentReader};
use crate::{Error, Layer, Result};

/// Moves forward through one layer. It always knows its key, and reads only when asked for more than that.
///
/// Apart from `key` and `seek`, its methods must not be called once the layer has ended.
pub(crate) struct LayerCursor {
    objects: Objects,
    access: Access,
    pub layer_bytes: u64,
    /// What is left of the layer. The first piece is cut down as the cursor moves, but its `first`
    /// is up to date only while `group` is empty.
    pieces: VecDeque<Piece>,
    reader: Option<SegmentReader>,
    group: Option<Group>,
}

impl LayerCursor {
    pub(crate) async fn open(objects: &Objects, layer: &Layer, access: Access) -> Result<Self> {
        let pieces = layer.pieces(objects).await?.into();
        Ok(Self { objects: objects.clone(), access, layer_bytes: layer.bytes(), pieces, reader: None, group: None })
    }

    pub(crate) fn key(&self) -> Option<&[u8]> {
        let piece = self.pieces.front()?;
        Some(self.group.as_ref().map_or(bytes_of(&piece.first), |group| group.key(piece.rows.start)))
    }

    /// Whether the keys that are left of the two layers can interleave.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let reaches = |one: &Self, other: &Self| {
            one.pieces.back().zip(other.key()).is_some_and(|(piece, key)| !is_before(bytes_of(&piece.last), key))
        };
        reaches(self, other) && reaches(other, self)
    }

    pub(crate) fn share_windows_among(&mut self, readers: usize) {
        self.objects.share_windows_among(readers);
    }

    /// What is left of the present piece.
    pub(crate) fn piece(&self) -> &Piece {
        &self.pieces[0]
    }

    /// Whether the cursor is at the row that comes after `piece` in the same segment.
    pub(crate) fn follows(&self, piece: &Piece) -> bool {
        self.piece().rows.start == piece.rows.end && self.piece().segment.path == piece.segment.path
    }

    /// The row's hash, or nothing for a tombstone. Leaves the JSON compressed.
    pub(crate) async fn live_hash(&mut self) -> Result<Option<Digest>> {
        let row = self.piece().rows.start;
        let group = self.load().await?;
        Ok((!group.is_deleted(row)).then(|| group.hash(row)))
    }

    pub(crate) async fn row(&mut self) -> Result<RowView<'_>> {
        self.load().await?;
        let (piece, group) = (&self.pieces[0], self.group.as_mut().expect("it was just loaded"));
        group.row(&self.objects, piece.rows.start).map_err(|error| Error::damaged(&piece.segment.path, error))
    }

    pub(crate) async fn advance(&mut self) -> Result<()> {
        self.load().await?;
        self.move_to(self.piece().rows.start + 1);
        Ok(())
    }

    /// Moves to the first row whose key is not before `key`, reading at most one footer and one group.
    pub(crate) async fn seek(&mut self, key: &[u8]) -> Result<()> {
        while self.pieces.front().is_some_and(|piece| is_before(bytes_of(&piece.last), key)) {
            self.move_to(self.piece().rows.end);
        }
        if self.is_before(key) {
            let row = self.end_of_groups_before(key).await?;
            self.move_to(row);
        }
        if self.is_before(key) {
            let row = self.load().await?.position(key);
            self.move_to(row);
        }
        Ok(())
    }

    /// Moves past a run of rows before `bound` without decoding them, and returns it as a piece.
    ///
    /// The run must be at least half of its segment, since it keeps the whole file from being removed.
    pub(crate) async fn take_run(&mut self, bound: Option<&[u8]>) -> Result<Option<Piece>> {
        let Piece { segment, rows, last, .. } = self.piece();
        let (start, shortest) = (rows.start, segment.rows.div_ceil(2));
        if segment.has_tombstones || rows.len() < shortest {
            return Ok(None);
        }
        let end = match bound.filter(|bound| !is_before(bytes_of(last), bound)) {
            Some(bound) => self.end_of_groups_before(bound).await?,
            None => rows.end,
        };
        if end - start < shortest {
            return Ok(None);
        }
        let first = to_key(self.key().expect("the layer has not ended"));
        let run = Piece { segment: self.piece().segment.clone(), rows: start..end, first, last: self.key_before(end) };
        self.move_to(end);
        Ok(Some(run))
    }

    fn is_before(&self, key: &[u8]) -> bool {
        self.key().is_some_and(|own| is_before(own, key))
    }

    /// The row at which the first group that reaches `key` starts, or the present row if that is later.
    async fn end_of_groups_before(&mut self, key: &[u8]) -> Result<usize> {
        let row = self.piece().rows.start;
        if self.group.as_ref().is_some_and(|group| !is_before(group.key(group.rows.end - 1), key)) {
            return Ok(row);
        }
        let groups = &self.open_segment().await?.groups;
        let passed = groups.partition_point(|group| is_before(bytes_of(&group.summary.last), key));
        Ok(groups[..passed].last().map_or(row, |group| group.rows.end.max(row)))
    }

    /// `row` ends the piece or a group.
    fn key_before(&self, row: usize) -> Key {
        match &self.reader {
            Some(reader) if row < self.piece().rows.end => reader.groups[reader.group_of(row - 1)].summary.last.clone(),
            _ => self.piece().last.clone(),
        }
    }

    /// `row` is the present one, lies in the loaded group, starts a group, or ends the piece.
    fn move_to(&mut self, row: usize) {
        let piece = &mut self.pieces[0];
        if row >= piece.rows.end {
            self.pieces.pop_front();
            (self.reader, self.group) = (None, None);
        } else if row > piece.rows.start {
            piece.rows.start = row;
            if self.group.as_ref().is_none_or(|group| row >= group.rows.end) {
                let reader = self.reader.as_ref().expect("only the footer tells where groups start");
                piece.first = reader.groups[reader.group_of(row)].summary.first.clone();
                self.group = None;
            }
        }
    }

    async fn open_segment(&mut self) -> Result<&mut SegmentReader> {
        if self.reader.is_none() {
            let opening = SegmentReader::open(&self.objects, &self.pieces[0].segment, self.access);
            self.reader = Some(Box::pin(opening).await?);
        }
        Ok(self.reader.as_mut().expect("it was just opened"))
    }

    async fn load(&mut self) -> Result<&Group> {
        if self.group.is_none() {
            // Boxed, to keep the futures that are made for every row small.
            self.group = Some(Box::pin(self.read_group()).await?);
        }
        Ok(self.group.as_ref().expect("it was just loaded"))
    }

    async fn read_group(&mut self) -> Result<Group> {
        let (objects, row) = (self.objects.clone(), self.piece().rows.start);
        let reader = self.open_segment().await?;
        reader.read_group(&objects, reader.group_of(row)).await
    }
}
