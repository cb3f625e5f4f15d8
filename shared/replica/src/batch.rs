//! The in-memory buffer in which a read collects rows before they are sorted and written.

use erpsync_core::{Digest, Key};

use crate::row::{OnRepeat, Row, RowView, to_key};

/// Rows in the order of their arrival. They are copied in, so none keeps its page in memory.
#[derive(Default)]
pub struct RowBatch {
    pub(crate) text: Vec<u8>,
    pub(crate) entries: Vec<Entry>,
}

/// A row whose key and JSON lie side by side in the batch's text.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub key_start: usize,
    pub json_start: usize,
    pub end: usize,
    pub hash: Digest,
    pub deleted: bool,
}

impl Entry {
    fn view<'a>(&self, text: &'a [u8]) -> RowView<'a> {
        RowView { key: self.key(text), hash: self.hash, json: &text[self.json_start..self.end], deleted: self.deleted }
    }

    pub(crate) fn key<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        &text[self.key_start..self.json_start]
    }
}

impl RowBatch {
    pub fn push(&mut self, row: Row) {
        self.push_view(row.view());
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The memory that the rows fill.
    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(self.entries.as_slice())
    }

    pub(crate) fn push_view(&mut self, row: RowView<'_>) {
        let key_start = self.text.len();
        self.text.extend_from_slice(row.key);
        let json_start = self.text.len();
        self.text.extend_from_slice(row.json);
        self.entries.push(Entry { key_start, json_start, end: self.text.len(), hash: row.hash, deleted: row.deleted });
    }

    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.entries.clear();
    }

    /// Sorts by key, and leaves one row for each.
    pub(crate) fn sort(&mut self, on_repeat: OnRepeat<'_>) {
        let text = &self.text;
        if !self.entries.is_sorted_by(|a, b| Key::compare(a.key(text), b.key(text)).is_le()) {
            // Comparing keys as they are would check each for being a number again and again.
            self.entries.sort_by_cached_key(|entry| to_key(entry.key(text)).sortable());
        }
        self.entries.dedup_by(|later, kept| {
            if later.key(text) != kept.key(text) {
                return false;
            }
            if later.hash == kept.hash || on_repeat(&kept.view(text).to_row(), &later.view(text).to_row()) {
                *kept = *later;
            }
            true
        });
    }

    pub(crate) fn row(&self, index: usize) -> RowView<'_> {
        self.entries[index].view(&self.text)
    }
}
