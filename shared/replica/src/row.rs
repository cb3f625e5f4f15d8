use bytes::Bytes;
use erpsync_core::{Digest, Key};

/// Decides between two rows of one read that have one key and different hashes.
///
/// It gets the row that arrived earlier, then the later one, and returns true to keep the later.
/// Either may be a tombstone. Of rows with equal hashes the later is kept without asking.
pub type OnRepeat<'a> = &'a mut (dyn FnMut(&Row, &Row) -> bool + Send);

/// A record of the source, or a tombstone that says there is none with this key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub(crate) key: Key,
    pub(crate) hash: Digest,
    pub(crate) json: Bytes,
    pub(crate) deleted: bool,
}

impl Row {
    /// A row that no source has given. `json` must be one object on one line.
    pub fn new(key: Key, json: Bytes) -> Self {
        Self { key, hash: Digest::of(&json), json, deleted: false }
    }

    pub fn tombstone(key: Key) -> Self {
        Self { key, hash: Digest(0), json: Bytes::new(), deleted: true }
    }

    pub fn key(&self) -> Key {
        self.key.clone()
    }

    /// Zero for a tombstone.
    pub fn hash(&self) -> Digest {
        self.hash
    }

    /// One object on one line, in UTF-8. Empty for a tombstone.
    pub fn json(&self) -> &[u8] {
        &self.json
    }

    pub fn is_deleted(&self) -> bool {
        self.deleted
    }

    pub(crate) fn view(&self) -> RowView<'_> {
        RowView { key: bytes_of(&self.key), hash: self.hash, json: &self.json, deleted: self.deleted }
    }
}

/// A row that still lies in a batch or a decoded group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct RowView<'a> {
    pub key: &'a [u8],
    pub hash: Digest,
    pub json: &'a [u8],
    pub deleted: bool,
}

impl RowView<'_> {
    /// Copies, so that a row that is kept does not keep its whole group in memory.
    pub(crate) fn to_row(self) -> Row {
        Row { key: to_key(self.key), hash: self.hash, json: Bytes::copy_from_slice(self.json), deleted: self.deleted }
    }
}

pub(crate) fn to_key(bytes: &[u8]) -> Key {
    // The lossy conversion alone is several times slower.
    str::from_utf8(bytes).map_or_else(|_| Key::new(String::from_utf8_lossy(bytes)), Key::new)
}

pub(crate) fn is_before(a: &[u8], b: &[u8]) -> bool {
    Key::compare(a, b).is_lt()
}

pub(crate) fn bytes_of(key: &Key) -> &[u8] {
    key.as_str().as_bytes()
}
