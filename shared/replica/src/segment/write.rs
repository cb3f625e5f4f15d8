use std::sync::Arc;

use bytes::Bytes;
use erpsync_core::Digest;
use object_store::path::Path;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, FixedLenByteArrayType};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};

use super::{FORMAT_PROPERTY, GROUPS_PROPERTY, GroupSummary, SCHEMA, Segment, compression};
use crate::layer::Piece;
use crate::objects::FORMAT;
use crate::row::{RowView, to_key};
use crate::{ReplicaLimits, RowBatch};

/// Bounds the footer when rows compress to almost nothing.
const MAX_GROUPS: usize = 256;

/// Builds a segment in memory from rows in key order.
pub(crate) struct SegmentWriter {
    file: SerializedFileWriter<Vec<u8>>,
    limits: ReplicaLimits,
    pending: RowBatch,
    groups: Vec<GroupSummary>,
    rows: usize,
    /// The size of the rows before compression.
    pub plain_bytes: u64,
    has_tombstones: bool,
}

impl SegmentWriter {
    pub(crate) fn new(limits: ReplicaLimits) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true);
        for (index, column) in SCHEMA.columns().iter().enumerate() {
            properties = properties.set_column_compression(column.path().clone(), compression(index));
        }
        let file = SerializedFileWriter::new(Vec::new(), SCHEMA.root_schema_ptr(), Arc::new(properties.build()))?;
        let (pending, groups) = Default::default();
        Ok(Self { file, limits, pending, groups, rows: 0, plain_bytes: 0, has_tombstones: false })
    }

    pub(crate) fn push(&mut self, row: RowView<'_>) -> Result<()> {
        self.pending.push_view(row);
        self.rows += 1;
        self.plain_bytes += (row.key.len() + size_of::<Digest>() + row.json.len()) as u64;
        self.has_tombstones |= row.deleted;
        if self.pending.len() >= self.limits.group_rows || self.pending.text.len() >= self.limits.group_bytes {
            self.write_group()?;
        }
        Ok(())
    }

    pub(crate) fn is_full(&self) -> bool {
        self.pending.is_empty()
            && (self.file.bytes_written() as u64 >= self.limits.segment_bytes || self.groups.len() >= MAX_GROUPS)
    }

    fn write_group(&mut self) -> Result<()> {
        let RowBatch { text, entries } = std::mem::take(&mut self.pending);
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(()) };
        let text = Bytes::from(text);
        let hashes = Bytes::from(entries.iter().flat_map(|entry| entry.hash.0.to_be_bytes()).collect::<Vec<_>>());

        let start = self.file.bytes_written();
        let mut group = self.file.next_row_group()?;
        let keys = entries.iter().map(|entry| text.slice(entry.key_start..entry.json_start).into());
        write_column::<ByteArrayType>(&mut group, keys)?;
        let hashes = hashes.chunks(size_of::<Digest>()).map(|hash| ByteArray::from(hashes.slice_ref(hash)).into());
        write_column::<FixedLenByteArrayType>(&mut group, hashes)?;
        write_column::<BoolType>(&mut group, entries.iter().map(|entry| entry.deleted))?;
        let rows = entries.iter().map(|entry| text.slice(entry.json_start..entry.end).into());
        write_column::<ByteArrayType>(&mut group, rows)?;
        group.close()?;
        self.file.flush()?;

        let checksum = Digest::of(&self.file.inner()[start..]);
        self.groups.push(GroupSummary { first: to_key(first.key(&text)), last: to_key(last.key(&text)), checksum });
        self.pending.text = text.into();
        self.pending.text.clear();
        Ok(())
    }

    /// Returns the file's content, and the piece that will refer to it once it is stored at `path`.
    pub(crate) fn finish(mut self, path: &Path) -> Result<(Vec<u8>, Piece)> {
        self.write_group()?;
        let footer_start = self.file.bytes_written();
        let groups = serde_json::to_string(&self.groups).expect("our types serialize to JSON");
        self.file.append_key_value_metadata(KeyValue::new(FORMAT_PROPERTY.into(), FORMAT.to_string()));
        self.file.append_key_value_metadata(KeyValue::new(GROUPS_PROPERTY.into(), groups));
        let content = self.file.into_inner()?;

        let footer = &content[footer_start..];
        let segment = Segment {
            path: path.to_string(),
            size: content.len() as u64,
            rows: self.rows,
            has_tombstones: self.has_tombstones,
            footer_size: footer.len() as u64,
            footer_checksum: Digest::of(footer),
        };
        let (first, last) = self.groups.first().zip(self.groups.last()).expect("a segment is begun for a row");
        Ok((content, Piece { segment, rows: 0..self.rows, first: first.first.clone(), last: last.last.clone() }))
    }
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    values: impl Iterator<Item = T::T>,
) -> Result<()> {
    let mut column = group.next_column()?.expect("the schema has this column");
    column.typed::<T>().write_batch(&values.collect::<Vec<_>>(), None, None)?;
    column.close()
}
