//! A layer as it is stored in records: the list of the segment ranges that hold its rows.

use std::ops::Range;

use erpsync_core::{Digest, Key};
use serde::{Deserialize, Serialize};

use crate::objects::{FORMAT, Objects, check_format, verify};
use crate::segment::Segment;
use crate::{Error, Folder, Result};

/// A longer list of pieces goes into an index object, since a checkpoint holds hundreds of layers.
const INLINE_BYTES: usize = 800;

/// Rows sorted by key, each key once. This value only points at them, and stays under 1 kB as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    rows: u64,
    bytes: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pieces: Vec<Piece>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    index: Option<IndexFile>,
}

/// Consecutive rows of a segment: all of them, unless a neighbour overlapped it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub segment: Segment,
    pub rows: Range<usize>,
    pub first: Key,
    pub last: Key,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct IndexFile {
    path: String,
    size: u64,
    checksum: Digest,
}

#[derive(Serialize, Deserialize)]
struct Index<P> {
    format: u32,
    pieces: P,
}

impl Layer {
    /// Tombstones included.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The stored size of the rows.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Lists the pieces in the layer itself, however many they are.
    pub(crate) fn inline(pieces: Vec<Piece>) -> Self {
        let rows = pieces.iter().map(|piece| piece.rows.len() as u64).sum();
        Self { rows, bytes: pieces.iter().map(Piece::bytes).sum(), pieces, index: None }
    }

    pub(crate) async fn store(objects: &Objects, folder: &Folder, pieces: Vec<Piece>) -> Result<Self> {
        let content = to_json(&Index { format: FORMAT, pieces: &pieces });
        let layer = Self::inline(pieces);
        if content.len() <= INLINE_BYTES {
            return Ok(layer);
        }
        let path = folder.next_path("json");
        let index = IndexFile { path: path.to_string(), size: content.len() as u64, checksum: Digest::of(&content) };
        objects.put(&path, content).await?;
        Ok(Self { pieces: Vec::new(), index: Some(index), ..layer })
    }

    pub(crate) async fn pieces(&self, objects: &Objects) -> Result<Vec<Piece>> {
        let Some(IndexFile { path, size, checksum }) = &self.index else { return Ok(self.pieces.clone()) };
        let content = objects.get(path, *size, None).await?;
        verify(path, &content, *checksum)?;
        let damaged = |error| Error::damaged(path, error);
        let index: Index<&serde_json::value::RawValue> = serde_json::from_slice(&content).map_err(damaged)?;
        check_format(path, index.format)?;
        serde_json::from_str(index.pieces.get()).map_err(damaged)
    }

    pub(crate) fn index_path(&self) -> Option<&str> {
        self.index.as_ref().map(|index| index.path.as_str())
    }
}

impl Piece {
    pub(crate) fn bytes(&self) -> u64 {
        self.segment.size * self.rows.len() as u64 / self.segment.rows.max(1) as u64
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("our types serialize to JSON")
}
