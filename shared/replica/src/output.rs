//! Writes a new layer, and reuses existing segments where their rows need no change.

use serde::{Deserialize, Serialize};

use crate::cursor::LayerCursor;
use crate::layer::{Piece, to_json};
use crate::objects::Objects;
use crate::row::{RowView, to_key};
use crate::segment::{Access, SegmentWriter};
use crate::{Folder, Layer, Result};

/// How much of the list of pieces a paused state carries, so that few pauses have to write an index.
const RECENT_BYTES: usize = 8 << 10;

/// An unfinished layer as it stands at a pause.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Written {
    earlier: Layer,
    recent: Vec<Piece>,
    /// A small last segment that a pause cut short. It is rewritten together with the next rows, so none stays tiny.
    stub: Option<Piece>,
}

impl Written {
    pub(crate) fn layers(&self) -> [Layer; 2] {
        [self.earlier.clone(), Layer::inline(self.recent.iter().chain(&self.stub).cloned().collect())]
    }
}

/// Builds a layer from rows and whole pieces, given in key order.
pub(crate) struct Output {
    objects: Objects,
    folder: Folder,
    written: Written,
    open: Option<SegmentWriter>,
    pub just_filled_a_segment: bool,
}

impl Output {
    pub(crate) fn new(objects: &Objects, folder: &Folder, written: Written) -> Self {
        Self { objects: objects.clone(), folder: folder.clone(), written, open: None, just_filled_a_segment: false }
    }

    pub(crate) async fn push(&mut self, row: RowView<'_>) -> Result<()> {
        if self.open.is_none() {
            self.open = Some(Box::pin(self.begin_segment()).await?);
        }
        let writer = self.open.as_mut().expect("it was just begun");
        writer.push(row)?;
        self.just_filled_a_segment = writer.is_full();
        if self.just_filled_a_segment {
            Box::pin(self.end_segment()).await?;
        }
        Ok(())
    }

    /// Adds the cursor's row, if possible by lengthening the piece that was adopted last.
    pub(crate) async fn copy(&mut self, cursor: &mut LayerCursor) -> Result<()> {
        if !self.is_extended_by(cursor) {
            return self.push(cursor.row().await?).await;
        }
        let piece = self.written.recent.last_mut().expect("there is a piece to extend");
        piece.rows.end += 1;
        piece.last = to_key(cursor.key().expect("the cursor is at a row"));
        Ok(())
    }

    pub(crate) fn is_extended_by(&self, cursor: &LayerCursor) -> bool {
        self.is_idle() && self.written.recent.last().is_some_and(|piece| cursor.follows(piece))
    }

    /// Small segments are copied, which joins them, unless no neighbour is likely to be copied too.
    pub(crate) fn would_adopt(&self, cursor: &LayerCursor, is_last_input: bool) -> bool {
        let small = self.objects.limits.small_segment_bytes();
        cursor.piece().segment.size >= small || (self.is_idle() && (is_last_input || cursor.layer_bytes >= small))
    }

    /// Adds rows by referring to them where they are.
    pub(crate) async fn adopt(&mut self, piece: Piece) -> Result<()> {
        self.end_segment().await?;
        self.written.recent.push(piece);
        Ok(())
    }

    /// Stores every row given so far. More may follow.
    pub(crate) async fn pause(&mut self) -> Result<Written> {
        self.just_filled_a_segment = false;
        if let Some(writer) = self.open.take() {
            let is_quick_to_rewrite = writer.plain_bytes < self.objects.limits.segment_bytes;
            let piece = self.store(writer).await?;
            if is_quick_to_rewrite && piece.segment.size < self.objects.limits.segment_bytes / 4 {
                self.written.stub = Some(piece);
            } else {
                self.written.recent.push(piece);
            }
        }
        if to_json(&self.written.recent).len() > RECENT_BYTES {
            self.gather().await?;
        }
        Ok(self.written.clone())
    }

    pub(crate) async fn finish(mut self) -> Result<Layer> {
        self.end_segment().await?;
        self.gather().await?;
        Ok(self.written.earlier)
    }

    fn is_idle(&self) -> bool {
        self.open.is_none() && self.written.stub.is_none()
    }

    async fn begin_segment(&mut self) -> Result<SegmentWriter> {
        let mut writer = SegmentWriter::new(self.objects.limits)?;
        let stub = Layer::inline(self.written.stub.take().into_iter().collect());
        let mut cursor = LayerCursor::open(&self.objects, &stub, Access::Everything).await?;
        while cursor.key().is_some() {
            writer.push(cursor.row().await?)?;
            cursor.advance().await?;
        }
        Ok(writer)
    }

    async fn end_segment(&mut self) -> Result<()> {
        let piece = match self.open.take() {
            Some(writer) => Some(self.store(writer).await?),
            None => self.written.stub.take(),
        };
        self.written.recent.extend(piece);
        Ok(())
    }

    async fn store(&mut self, writer: SegmentWriter) -> Result<Piece> {
        let path = self.folder.next_path("parquet");
        let (content, piece) = writer.finish(&path)?;
        self.objects.put(&path, content).await?;
        Ok(piece)
    }

    /// Moves the recent pieces to the earlier ones.
    async fn gather(&mut self) -> Result<()> {
        if !self.written.recent.is_empty() {
            let mut pieces = self.written.earlier.pieces(&self.objects).await?;
            pieces.append(&mut self.written.recent);
            self.written.earlier = Layer::store(&self.objects, &self.folder, pieces).await?;
        }
        Ok(())
    }
}
