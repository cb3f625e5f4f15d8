use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use erpsync_core::Digest;
use object_store::GetRange;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, FixedLenByteArrayType};
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};
use parquet::file::serialized_reader::SerializedPageReader;

use super::{FORMAT_PROPERTY, GROUPS_PROPERTY, GroupSummary, HASH, JSON, KEY, SCHEMA, Segment, TOMBSTONE, compression};
use crate::objects::{Objects, check_format, verify};
use crate::row::{RowView, is_before};
use crate::{Error, Result};

/// How much of a layer its reader expects to need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// All of it: every request fetches a full window.
    Everything,
    /// Perhaps a few rows: a request fetches one group, and more only while the groups needed lie close together.
    Seeking,
}

/// Where a row group lies.
pub(crate) struct GroupLocation {
    pub summary: GroupSummary,
    pub rows: Range<usize>,
    columns: [Range<u64>; 4],
}

impl GroupLocation {
    fn bytes(&self) -> Range<u64> {
        self.columns[KEY].start..self.columns[JSON].end
    }
}

/// Holds a segment's list of groups and one window of its bytes.
pub(crate) struct SegmentReader {
    segment: Segment,
    access: Access,
    pub groups: Vec<GroupLocation>,
    window: Bytes,
    window_start: u64,
}

impl SegmentReader {
    pub(crate) async fn open(objects: &Objects, segment: &Segment, access: Access) -> Result<Self> {
        let Segment { path, size, footer_size, .. } = segment;
        let read_whole_up_to = match access {
            Access::Everything => objects.limits.window_bytes,
            Access::Seeking => objects.limits.window_bytes / 8,
        };
        let whole = *size <= read_whole_up_to;
        let tail = objects.get(path, *size, (!whole).then_some(GetRange::Suffix(*footer_size))).await?;
        let footer = &tail[tail.len().saturating_sub(*footer_size as usize)..];
        verify(path, footer, segment.footer_checksum)?;
        let groups = parse_footer(path, footer)?;
        let window = if whole { tail } else { Bytes::new() };
        Ok(Self { segment: segment.clone(), access, groups, window, window_start: 0 })
    }

    pub(crate) fn group_of(&self, row: usize) -> usize {
        self.groups.partition_point(|group| group.rows.end <= row)
    }

    pub(crate) async fn read_group(&mut self, objects: &Objects, index: usize) -> Result<Group> {
        let wanted = self.groups[index].bytes();
        if wanted.start < self.window_start || wanted.end > self.window_end() {
            let range = self.next_window(index, objects.limits.window_bytes);
            self.window = Bytes::new();
            self.window_start = range.start;
            self.window = objects.get(&self.segment.path, self.segment.size, Some(range.into())).await?;
        }
        let slice = |range: &Range<u64>| {
            self.window.slice((range.start - self.window_start) as usize..(range.end - self.window_start) as usize)
        };
        let place = &self.groups[index];
        verify(&self.segment.path, &slice(&wanted), place.summary.checksum)?;
        Group::decode(place.rows.clone(), place.columns.each_ref().map(slice))
            .map_err(|error| Error::damaged(&self.segment.path, error))
    }

    fn window_end(&self) -> u64 {
        self.window_start + self.window.len() as u64
    }

    /// Whole groups, from the one at `index` on.
    fn next_window(&self, index: usize, limit: u64) -> Range<u64> {
        let wanted = self.groups[index].bytes();
        let last_size = self.window.len() as u64;
        let size = match self.access {
            Access::Everything => limit,
            Access::Seeking if wanted.start < self.window_end() + last_size => limit.min(4 * last_size),
            Access::Seeking => 0,
        };
        let ends = self.groups[index..].iter().map(|group| group.bytes().end);
        wanted.start..ends.take_while(|end| end - wanted.start <= size).last().unwrap_or(wanted.end)
    }
}

fn parse_footer(path: &str, footer: &[u8]) -> Result<Vec<GroupLocation>> {
    let metadata = ParquetMetaDataReader::decode_metadata(&footer[..footer.len().saturating_sub(FOOTER_SIZE)])
        .map_err(|error| Error::damaged(path, error))?;
    let property = |name: &str| {
        let mut properties = metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let value = properties.find(|property| property.key == name).and_then(|property| property.value.as_deref());
        value.ok_or_else(|| Error::damaged(path, format!("its metadata lacks `{name}`")))
    };
    check_format(path, property(FORMAT_PROPERTY)?.parse().map_err(|error| Error::damaged(path, error))?)?;
    let summaries: Vec<GroupSummary> =
        serde_json::from_str(property(GROUPS_PROPERTY)?).map_err(|error| Error::damaged(path, error))?;

    let mut rows = 0..0;
    let places = summaries.into_iter().zip(metadata.row_groups()).map(|(summary, group)| {
        rows = rows.end..rows.end + group.num_rows() as usize;
        let columns = std::array::from_fn(|column| {
            let (start, length) = group.column(column).byte_range();
            start..start + length
        });
        GroupLocation { summary, rows: rows.clone(), columns }
    });
    Ok(places.collect())
}

/// A decoded row group, addressed by the segment's row numbers. Its JSON stays compressed until it is asked for.
pub(crate) struct Group {
    pub rows: Range<usize>,
    keys: Vec<ByteArray>,
    hashes: Vec<Digest>,
    tombstones: Vec<bool>,
    packed_json: Bytes,
    json: Vec<ByteArray>,
}

impl Group {
    fn decode(rows: Range<usize>, columns: [Bytes; 4]) -> Result<Self, ParquetError> {
        let hashes = decode_column::<FixedLenByteArrayType>(HASH, &columns[HASH], rows.len())?;
        let to_digest = |bytes: &[u8]| Digest(u128::from_be_bytes(bytes.try_into().expect("the schema says 16 bytes")));
        Ok(Self {
            keys: decode_column::<ByteArrayType>(KEY, &columns[KEY], rows.len())?,
            hashes: hashes.iter().map(|hash| to_digest(hash.data())).collect(),
            tombstones: decode_column::<BoolType>(TOMBSTONE, &columns[TOMBSTONE], rows.len())?,
            packed_json: columns[JSON].clone(),
            json: Vec::new(),
            rows,
        })
    }

    pub(crate) fn key(&self, row: usize) -> &[u8] {
        self.keys[row - self.rows.start].data()
    }

    pub(crate) fn hash(&self, row: usize) -> Digest {
        self.hashes[row - self.rows.start]
    }

    pub(crate) fn is_deleted(&self, row: usize) -> bool {
        self.tombstones[row - self.rows.start]
    }

    /// The number of the first row whose key is not before `key`.
    pub(crate) fn position(&self, key: &[u8]) -> usize {
        self.rows.start + self.keys.partition_point(|other| is_before(other.data(), key))
    }

    pub(crate) fn row(&mut self, objects: &Objects, row: usize) -> Result<RowView<'_>, ParquetError> {
        if self.json.is_empty() {
            self.json = decode_column::<ByteArrayType>(JSON, &self.packed_json, self.rows.len())?;
            objects.count_bytes(self.json.iter().map(ByteArray::len).sum());
        }
        let json = self.json[row - self.rows.start].data();
        Ok(RowView { key: self.key(row), hash: self.hash(row), json, deleted: self.is_deleted(row) })
    }
}

fn decode_column<T: DataType>(column: usize, chunk: &Bytes, rows: usize) -> Result<Vec<T::T>, ParquetError> {
    let metadata = ColumnChunkMetaData::builder(SCHEMA.column(column))
        .set_compression(compression(column))
        .set_total_compressed_size(chunk.len() as i64)
        .set_num_values(rows as i64)
        .build()?;
    let pages = SerializedPageReader::new(Arc::new(chunk.clone()), &metadata, rows, None)?;
    let mut values = Vec::with_capacity(rows);
    ColumnReaderImpl::<T>::new(SCHEMA.column(column), Box::new(pages)).read_records(rows, None, None, &mut values)?;
    if values.len() != rows {
        return Err(ParquetError::General(format!("a column has {} values instead of {rows}", values.len())));
    }
    Ok(values)
}
