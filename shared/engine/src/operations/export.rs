//! Versions' rows in parts that fit an answer, with what it takes to give their columns types.

use std::time::Duration;

use erpsync_core::fields::FieldType;
use serde_json::value::RawValue;

use super::{RowsQuery, foreign_after};
use crate::base::{Deserialize, Digest, Error, JsonSchema, Key, Result, Serialize};
use crate::dispatcher::Engine;
use crate::records::{PartitionRef, configs};

/// A Lambda's answer ends at 6 MB, and travels as a JSON string, which can double it.
const BYTES_PER_PART: usize = 2_500_000;
/// A piece is a JSON string already, so it can double twice.
const BYTES_PER_PIECE: usize = BYTES_PER_PART / 2;
/// The names and punctuation around a row, a type or a partition, generously.
const FRAME_BYTES: usize = 32;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExportPart {
    /// The zone of timestamps that carry none.
    pub timezone: String,
    pub key_fields: Vec<String>,
    /// How many partitions the whole export covers.
    pub partitions: u64,
    pub items: Vec<PartitionRows>,
    /// Pass it as `after` until it is null. It keeps a partition at the version that the export began with.
    pub next: Option<String>,
}

/// Consecutive rows of one partition, in key order.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PartitionRows {
    pub partition: String,
    /// Null if it has no version yet.
    pub version: Option<u64>,
    /// From the source's metadata. Given only with the partition's first rows.
    pub types: Vec<DeclaredField>,
    pub rows: Vec<ExportedRow>,
    /// Stands in for `rows` while a row is too long for one part.
    pub piece: Option<RowPiece>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeclaredField {
    pub field: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExportedRow {
    pub key: Key,
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub row: Box<RawValue>,
}

/// Joined, the pieces' texts are the row's JSON.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RowPiece {
    pub key: Key,
    pub text: String,
    pub last: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LongRows {
    Whole,
    InPieces,
}

/// It names the version too, so that all parts of a partition come from the same one.
#[derive(Default, Serialize, Deserialize)]
struct ExportCursor {
    partition: String,
    version: Option<u64>,
    /// A digest of the held rows, which have no version number, to notice if they change between parts.
    held: Option<Digest>,
    after: Option<Key>,
    /// How much of the next row has been given in pieces.
    offset: usize,
}

impl Engine {
    /// Exports rows in the order of partitions and keys. A part starts no further partition after `time`.
    #[crate::boxed]
    pub async fn export(&self, route: &str, query: &RowsQuery, time: Duration) -> Result<ExportPart> {
        self.export_part(route, query, time, LongRows::InPieces).await
    }

    pub(super) async fn export_part(
        &self,
        route: &str,
        query: &RowsQuery,
        time: Duration,
        long_rows: LongRows,
    ) -> Result<ExportPart> {
        let ((_, config), deadline) = (self.active_config().await?, self.now() + time);
        let partitions = configs::partitions(&config, route, query.partition.as_deref())?;
        if query.version.is_some() && partitions.len() > 1 {
            return Err(Error::Invalid("each partition numbers its own versions; name one with --partition".into()));
        }
        let source = &configs::route(&config, route)?.source;
        let beginning_of = |name: &&str| ExportCursor {
            partition: name.to_string(),
            version: query.version,
            ..ExportCursor::default()
        };
        let mut next = match &query.after {
            Some(after) => Some(ExportCursor::decode(after, &partitions)?),
            None => partitions.first().map(beginning_of),
        };
        let (mut items, mut bytes) = (Vec::new(), 0);
        while let Some(cursor) = &mut next {
            let (rows, is_done) = self.partition_rows(route, query.held, cursor, &mut bytes, long_rows).await?;
            items.push(rows);
            if is_done {
                next = partitions.iter().find(|name| **name > cursor.partition.as_str()).map(beginning_of);
            }
            if !is_done || bytes >= BYTES_PER_PART / 2 || self.now() >= deadline {
                break;
            }
        }
        Ok(ExportPart {
            timezone: config.connections[&source.connection].timezone.clone().unwrap_or_else(|| "UTC".into()),
            key_fields: source.key.clone(),
            partitions: partitions.len() as u64,
            items,
            next: next.map(|cursor| serde_json::to_string(&cursor).expect("a cursor serializes to JSON")),
        })
    }

    /// As many rows as the part has room for, and whether they are the last. Moves the cursor past them.
    async fn partition_rows(
        &self,
        route: &str,
        held: bool,
        cursor: &mut ExportCursor,
        bytes: &mut usize,
        long_rows: LongRows,
    ) -> Result<(PartitionRows, bool)> {
        let (partition, is_alone) = (cursor.partition.clone(), *bytes == 0);
        let place = PartitionRef { route, partition: &partition };
        let layers = self.layers_to_list(place, &mut cursor.version, held).await?;
        if held {
            let digest = Digest::of_json(&layers);
            if cursor.held.replace(digest).is_some_and(|pinned| pinned != digest) {
                return Err(Error::Invalid(format!("the held deletes of {place} have changed meanwhile; start again")));
            }
            cursor.version = self.partition(place).await?.version;
        }
        let types = match cursor.version {
            Some(version) if cursor.after.is_none() && cursor.offset == 0 => {
                self.declared_types(place, version).await?
            }
            _ => Vec::new(),
        };
        let types = Vec::from_iter(types.into_iter().map(|(field, kind)| DeclaredField { field, kind }));
        *bytes +=
            partition.len() + 2 * FRAME_BYTES + types.iter().map(|it| it.field.len() + FRAME_BYTES).sum::<usize>();
        let mut part = PartitionRows { partition, version: cursor.version, types, rows: Vec::new(), piece: None };

        let mut scan = self.replica.scan(&layers, cursor.after.as_ref()).await?;
        while let Some(row) = scan.next().await? {
            if row.is_deleted() {
                continue;
            }
            let key = row.key();
            // Control characters in a key grow sixfold in JSON.
            let size = row.json().len() + 4 * key.as_str().len() + FRAME_BYTES;
            if *bytes + size > BYTES_PER_PART && !(is_alone && part.rows.is_empty()) {
                return Ok((part, false));
            }
            let damaged = || Error::missing(format!("row `{}`", row.key()));
            if size > BYTES_PER_PART && long_rows == LongRows::InPieces {
                let json = std::str::from_utf8(row.json()).map_err(|_| damaged())?;
                part.piece = Some(cursor.next_piece(key, json)?);
                return Ok((part, false));
            }
            *bytes += size;
            cursor.after = Some(key.clone());
            part.rows.push(ExportedRow { key, row: serde_json::from_slice(row.json()).map_err(|_| damaged())? });
        }
        Ok((part, true))
    }
}

impl ExportCursor {
    fn decode(after: &str, partitions: &[&str]) -> Result<Self> {
        let cursor: Self = serde_json::from_str(after).map_err(|_| foreign_after())?;
        if !partitions.contains(&cursor.partition.as_str()) {
            return Err(Error::Invalid(format!("partition `{}` is no longer among those asked for", cursor.partition)));
        }
        Ok(cursor)
    }

    fn next_piece(&mut self, key: Key, json: &str) -> Result<RowPiece> {
        let rest = json.get(self.offset..).ok_or_else(foreign_after)?;
        let text = rest[..rest.floor_char_boundary(BYTES_PER_PIECE)].to_owned();
        let last = text.len() == rest.len();
        self.offset += text.len();
        if last {
            (self.after, self.offset) = (Some(key.clone()), 0);
        }
        Ok(RowPiece { key, text, last })
    }
}
