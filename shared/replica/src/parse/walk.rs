//! Scans and hashes one row. Hashes are stored, so a change to how they are made is a change of format.
//!
//! A value is hashed with its field's name as the seed. What is hashed starts with the value's first
//! character, which keeps types apart: a scalar's text, an object's sum of fields, an array's chain.

use std::ops::Range;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

use super::DeferredLinks;
use super::seen::{FieldOccurrence, JsonKinds};
use super::text::{find_quote_or_backslash, is_deferred_link, is_metadata, unescape};
use crate::{RowError, RowParser};

type Result<T> = std::result::Result<T, RowError>;

/// A top-level field to look out for.
pub(super) struct WantedField {
    pub name: String,
    name_hash: u64,
    is_ignored: bool,
    /// Where the last row had its value.
    pub value: Option<Range<usize>>,
}

impl WantedField {
    pub(super) fn new(name: &str, is_ignored: bool) -> Self {
        Self { name: name.to_owned(), name_hash: xxh3_64(name.as_bytes()), is_ignored, value: None }
    }
}

/// Kept from row to row, to avoid allocations.
#[derive(Default)]
pub(super) struct Buffers {
    compacted: Vec<u8>,
    unescaped: Vec<u8>,
    /// The hashes of name and value for the fields of the objects that are open.
    members: Vec<(u64, u128)>,
    /// The last row's fields, without transport metadata.
    pub top_level: Vec<FieldOccurrence>,
}

/// One pass over one row.
pub(super) struct RowScanner<'a> {
    json: &'a [u8],
    at: usize,
    /// The JSON to store is `buffers.compacted`, followed by the input from here to `at`.
    kept_from: usize,
    links: DeferredLinks,
    fields: &'a mut [WantedField],
    buffers: &'a mut Buffers,
}

impl<'a> RowScanner<'a> {
    pub(super) fn new(
        json: &'a [u8],
        links: DeferredLinks,
        fields: &'a mut [WantedField],
        buffers: &'a mut Buffers,
    ) -> Self {
        fields.iter_mut().for_each(|field| field.value = None);
        buffers.compacted.clear();
        buffers.members.clear();
        buffers.top_level.clear();
        Self { json, at: 0, kept_from: 0, links, fields, buffers }
    }

    /// Returns the hash, and the JSON to store if that differs from the input.
    pub(super) fn row(mut self) -> Result<(u128, Option<&'a [u8]>)> {
        if self.peek() != Some(b'{') {
            return Err(RowError::NotAnObject);
        }
        let hash = self.value(0, 1)?;
        if self.peek().is_some() {
            return Err(RowError::Malformed);
        }
        if self.kept_from == 0 {
            return Ok((hash, None));
        }
        self.cut_back_to(self.kept_length());
        Ok((hash, Some(&self.buffers.compacted)))
    }

    fn value(&mut self, seed: u64, depth: usize) -> Result<u128> {
        match self.peek() {
            Some(b'"') => Ok(xxh3_128_with_seed(self.string()?, seed)),
            Some(b'{' | b'[') if depth > RowParser::MAX_DEPTH => Err(RowError::TooDeep),
            Some(bracket @ (b'{' | b'[')) => {
                self.at += 1;
                let content = if bracket == b'{' { self.object(depth)? } else { self.array(depth)? };
                let mut tagged = [bracket; 17];
                tagged[1..].copy_from_slice(&content.to_le_bytes());
                Ok(xxh3_128_with_seed(&tagged, seed))
            }
            _ => Ok(xxh3_128_with_seed(self.literal()?, seed)),
        }
    }

    fn object(&mut self, depth: usize) -> Result<u128> {
        let first_member = self.buffers.members.len();
        let empty_length = self.kept_length();
        let mut is_first = true;
        while !self.eat(b'}') {
            let length_before = self.kept_length();
            if !std::mem::take(&mut is_first) {
                self.expect(b',')?;
                if length_before == empty_length {
                    self.cut_back_to(length_before);
                }
            }
            if !self.member(depth)? {
                self.cut_back_to(length_before);
            }
        }

        // Of fields with one name the last counts, as it does for whoever reads the row.
        let members = &mut self.buffers.members[first_member..];
        members.sort_by_key(|(name, _)| *name);
        let hashes = members.chunk_by(|a, b| a.0 == b.0).map(|same_name| same_name[same_name.len() - 1].1);
        let sum = hashes.fold(0, u128::wrapping_add);
        self.buffers.members.truncate(first_member);
        Ok(sum)
    }

    /// Reads a name and its value, and tells whether they are to be stored.
    fn member(&mut self, depth: usize) -> Result<bool> {
        if self.peek() != Some(b'"') {
            return Err(RowError::Malformed);
        }
        let name_start = self.at;
        let quoted = self.string()?;
        let name = &quoted[1..quoted.len() - 1];
        let (name_hash, is_field) = (xxh3_64(name), !is_metadata(name));
        let name = name_start..self.at;
        self.expect(b':')?;
        self.peek();
        let start = self.at;
        let hash = self.value(name_hash, depth + 1)?;

        let is_link = self.links != DeferredLinks::Kept && is_deferred_link(&self.json[start..self.at]);
        let counts = is_field && !(is_link && self.links == DeferredLinks::Dropped);
        let mut is_hashed = counts;
        if depth == 1 {
            for field in self.fields.iter_mut().filter(|field| field.name_hash == name_hash) {
                field.value = Some(start..self.at);
                is_hashed &= !field.is_ignored;
            }
            if counts {
                let kind = JsonKinds::of(&self.json[start..self.at]);
                self.buffers.top_level.push(FieldOccurrence { name_hash, name, kind });
            }
        }
        if is_hashed {
            self.buffers.members.push((name_hash, hash));
        }
        Ok(is_field && !is_link)
    }

    fn array(&mut self, depth: usize) -> Result<u128> {
        let mut chain = None;
        while !self.eat(b']') {
            if chain.is_some() {
                self.expect(b',')?;
            }
            let pair = [chain.unwrap_or(0), self.value(0, depth + 1)?];
            chain = Some(xxh3_128(pair.map(u128::to_le_bytes).as_flattened()));
        }
        Ok(chain.unwrap_or(0))
    }

    /// The string that starts here, within its quotes, with its escapes resolved.
    fn string(&mut self) -> Result<&[u8]> {
        let start = self.at;
        let mut has_escapes = false;
        self.at += 1;
        loop {
            let rest = self.json.get(self.at..).unwrap_or_default();
            let stop = find_quote_or_backslash(rest).ok_or(RowError::Malformed)?;
            self.at += stop + 1;
            if rest[stop] == b'"' {
                break;
            }
            has_escapes = true;
            self.at += 1;
        }
        let written = &self.json[start..self.at];
        if !has_escapes {
            return Ok(written);
        }
        self.buffers.unescaped.clear();
        unescape(written, &mut self.buffers.unescaped).ok_or(RowError::Malformed)?;
        Ok(&self.buffers.unescaped)
    }

    /// A number, `true`, `false` or `null`.
    fn literal(&mut self) -> Result<&[u8]> {
        let rest = &self.json[self.at..];
        let belongs = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'+' | b'-' | b'.' | b'E');
        let length = rest.iter().take_while(belongs).count();
        self.at += length;
        if length == 0 { Err(RowError::Malformed) } else { Ok(&rest[..length]) }
    }

    /// The next byte that is not white space, which is cut out.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        if self.json.get(self.at)?.is_ascii_whitespace() {
            let length = self.kept_length();
            self.cut_back_to(length);
            self.at = self.json.len() - self.json[self.at..].trim_ascii_start().len();
            self.kept_from = self.at;
        }
        self.json.get(self.at).copied()
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(RowError::Malformed) }
    }

    fn kept_length(&self) -> usize {
        self.buffers.compacted.len() + self.at - self.kept_from
    }

    /// Shortens the JSON to store, which then goes on with the input's next byte.
    fn cut_back_to(&mut self, length: usize) {
        self.buffers.compacted.extend_from_slice(&self.json[self.kept_from..self.at]);
        self.buffers.compacted.truncate(length);
        self.kept_from = self.at;
    }
}
