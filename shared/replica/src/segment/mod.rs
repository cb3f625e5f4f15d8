//! One Parquet file of rows sorted by key.
//!
//! Every byte that a reader uses is checked first: whoever refers to a segment holds the checksum of
//! its footer, and the footer holds the checksum of each row group.

mod read;
mod write;

use std::sync::{Arc, LazyLock};

use erpsync_core::{Digest, Key};
use parquet::basic::{Compression, ZstdLevel};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use serde::{Deserialize, Serialize};

pub(crate) use read::{Access, Group, SegmentReader};
pub(crate) use write::SegmentWriter;

const FORMAT_PROPERTY: &str = "erpsync.format";
const GROUPS_PROPERTY: &str = "erpsync.groups";

const KEY: usize = 0;
const HASH: usize = 1;
const TOMBSTONE: usize = 2;
const JSON: usize = 3;

static SCHEMA: LazyLock<SchemaDescriptor> = LazyLock::new(|| {
    let message = "message rows {
        required binary key (STRING);
        required fixed_len_byte_array(16) hash;
        required boolean tombstone;
        required binary row (STRING);
    }";
    SchemaDescriptor::new(Arc::new(parse_message_type(message).expect("the schema is well formed")))
});

fn compression(column: usize) -> Compression {
    match column {
        KEY | JSON => Compression::ZSTD(ZstdLevel::try_new(1).expect("zstd has a level 1")),
        _ => Compression::UNCOMPRESSED,
    }
}

/// What a reader needs in order to fetch a segment's footer in one request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub path: String,
    pub size: u64,
    pub rows: usize,
    pub has_tombstones: bool,
    footer_size: u64,
    footer_checksum: Digest,
}

/// A row group's entry in the footer. Parquet's own statistics would not do: they order keys by their bytes.
#[derive(Serialize, Deserialize)]
pub(crate) struct GroupSummary {
    pub first: Key,
    pub last: Key,
    checksum: Digest,
}
