//! Access to the object store: file names, size limits, checksums, and the work count that decides when a step pauses.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use erpsync_core::Digest;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectStore, ObjectStoreExt};

use crate::{Error, Result};

/// The version of the format of segments and indexes.
pub(crate) const FORMAT: u32 = 1;

/// A step makes about this many requests at most, which take two seconds on S3.
const REQUESTS_PER_STEP: u64 = 64;
/// Encoding or decoding this many bytes counts as much work as looking at one row.
const BYTES_PER_ROW_OF_WORK: usize = 1024;

/// Readers that move side by side share the memory of this many windows.
const WINDOWS_AT_ONCE: u64 = 32;

/// Sizes that trade memory against requests. Files written under any limits can be read under any others.
#[derive(Clone, Copy, Debug)]
pub struct ReplicaLimits {
    /// A row group ends at this many rows…
    pub group_rows: usize,
    /// …or with the row that takes it to this size, before compression.
    pub group_bytes: usize,
    /// A segment ends with the group that takes it to this size.
    pub segment_bytes: u64,
    /// How far a reader reads ahead.
    pub window_bytes: u64,
    /// The most spills of ordinary rows that are read side by side. At least 2.
    pub fan_in: usize,
    /// The work after which a step pauses, in rows. Requests and large rows count extra.
    pub step_rows: u64,
}

impl Default for ReplicaLimits {
    fn default() -> Self {
        Self {
            group_rows: 512,
            group_bytes: 256 << 10,
            segment_bytes: 4 << 20,
            window_bytes: 1 << 20,
            fan_in: 224,
            step_rows: 100_000,
        }
    }
}

impl ReplicaLimits {
    /// Below this size a segment is better joined to its neighbours than kept.
    pub(crate) fn small_segment_bytes(&self) -> u64 {
        self.segment_bytes / 16
    }
}

/// Generates new object names. Two folders with one prefix would overwrite each other's objects; clones do not.
#[derive(Clone, Debug)]
pub struct Folder {
    prefix: Path,
    /// The extension of each name generated so far.
    extensions: Arc<Mutex<Vec<&'static str>>>,
}

impl Folder {
    pub fn new(prefix: String) -> Self {
        Self { prefix: Path::from(prefix), extensions: Arc::default() }
    }

    pub(crate) fn next_path(&self, extension: &'static str) -> Path {
        let mut extensions = self.extensions.lock().unwrap_or_else(PoisonError::into_inner);
        extensions.push(extension);
        self.path(extensions.len() - 1, extension)
    }

    pub(crate) fn paths_so_far(&self) -> BTreeSet<Path> {
        let extensions = self.extensions.lock().unwrap_or_else(PoisonError::into_inner);
        extensions.iter().enumerate().map(|(number, extension)| self.path(number, extension)).collect()
    }

    fn path(&self, number: usize, extension: &str) -> Path {
        self.prefix.clone().join(format!("{number:06}.{extension}"))
    }
}

/// The object store as one operation uses it, with a count of that operation's work.
#[derive(Clone)]
pub(crate) struct Objects {
    store: Arc<dyn ObjectStore>,
    pub limits: ReplicaLimits,
    work: Arc<AtomicU64>,
}

impl Objects {
    pub(crate) fn new(store: Arc<dyn ObjectStore>, limits: ReplicaLimits) -> Self {
        Self { store, limits, work: Arc::default() }
    }

    pub(crate) fn share_windows_among(&mut self, readers: usize) {
        self.limits.window_bytes = self.limits.window_bytes * WINDOWS_AT_ONCE / WINDOWS_AT_ONCE.max(readers as u64);
    }

    /// Reads from an object that was written with `size` bytes.
    pub(crate) async fn get(&self, path: &str, size: u64, range: Option<GetRange>) -> Result<Bytes> {
        self.count_request();
        let location = Path::parse(path).map_err(|error| Error::damaged(path, error))?;
        let response = self.store.get_opts(&location, GetOptions { range, ..GetOptions::default() }).await?;
        if response.meta.size != size {
            return Err(Error::damaged(path, format!("it has {} bytes instead of {size}", response.meta.size)));
        }
        Ok(response.bytes().await?)
    }

    pub(crate) async fn put(&self, path: &Path, content: Vec<u8>) -> Result<()> {
        self.count_request();
        self.store.put(path, content.into()).await?;
        Ok(())
    }

    fn count_request(&self) {
        self.work.fetch_add(self.limits.step_rows / REQUESTS_PER_STEP, Relaxed);
    }

    pub(crate) fn count_bytes(&self, bytes: usize) {
        self.work.fetch_add((bytes / BYTES_PER_ROW_OF_WORK) as u64, Relaxed);
    }

    pub(crate) fn start_step(&self) {
        self.work.store(0, Relaxed);
    }

    /// Counts one row, and tells whether to pause. Pausing between two segments cuts none short, so it comes sooner.
    pub(crate) fn ends_step(&self, between_segments: bool) -> bool {
        let work = self.work.fetch_add(1, Relaxed) + 1;
        work >= if between_segments { self.limits.step_rows / 2 } else { self.limits.step_rows }
    }
}

pub(crate) fn verify(path: &str, content: &[u8], checksum: Digest) -> Result<()> {
    if Digest::of(content) == checksum { Ok(()) } else { Err(Error::damaged(path, "it does not match its checksum")) }
}

pub(crate) fn check_format(path: &str, format: u32) -> Result<()> {
    let why = || format!("it is in format {format}, and this erpsync reads format {FORMAT}; upgrade erpsync");
    if format == FORMAT { Ok(()) } else { Err(Error::damaged(path, why())) }
}
