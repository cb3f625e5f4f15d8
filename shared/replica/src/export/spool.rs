//! The temporary file that holds the rows until all columns are known.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use super::{ExportError, Result};

const BUFFER_BYTES: usize = 1 << 18;

/// Holds three texts for each row, each after its length.
pub(super) struct Spool(BufWriter<File>);

#[derive(Default)]
pub(super) struct Spooled {
    pub partition: String,
    /// As a JSON string, like any other cell.
    pub partition_json: String,
    pub key: String,
    pub json: String,
}

impl Spool {
    pub(super) fn new(file: File) -> Self {
        Self(BufWriter::with_capacity(BUFFER_BYTES, file))
    }

    pub(super) fn push(&mut self, partition: &str, key: &str, json: &str) -> io::Result<()> {
        [partition, key, json].iter().try_for_each(|text| {
            self.0.write_all(&u32::try_from(text.len()).map_err(io::Error::other)?.to_le_bytes())?;
            self.0.write_all(text.as_bytes())
        })
    }

    pub(super) fn each(&mut self, mut take: impl FnMut(&Spooled) -> Result<()>) -> Result<()> {
        self.0.rewind().map_err(ExportError::Spool)?;
        let (mut reader, mut row) = (BufReader::with_capacity(BUFFER_BYTES, self.0.get_ref()), Spooled::default());
        while row.read(&mut reader).map_err(ExportError::Spool)? {
            take(&row)?;
        }
        Ok(())
    }
}

impl Spooled {
    /// False at the end.
    fn read(&mut self, reader: &mut impl BufRead) -> io::Result<bool> {
        if reader.fill_buf()?.is_empty() {
            return Ok(false);
        }
        for text in [&mut self.partition, &mut self.key, &mut self.json] {
            let mut length = [0; 4];
            reader.read_exact(&mut length)?;
            text.clear();
            reader.take(u32::from_le_bytes(length).into()).read_to_string(text)?;
        }
        self.partition_json = serde_json::to_string(&self.partition)?;
        Ok(true)
    }
}

impl fmt::Display for Spooled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "key `{}` in partition `{}`", self.key, self.partition)
    }
}
