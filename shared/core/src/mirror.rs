//! The traits through which the engine keeps a database table equal to a route's latest version.
//!
//! The database itself records which version each partition shows, so one that was restored from a backup is simply
//! behind. The engine decides what to load; the connector handles columns and SQL.

use std::collections::BTreeMap;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::connector::RemoteError;
use crate::fields::FieldTypes;
use crate::{Digest, Key};

/// Identifies the version that a partition of a table shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VersionTag {
    pub version: u64,
    /// Differs between versions of one number, as after a purge.
    pub origin: Digest,
    /// A digest of the settings that turn rows into the table's values.
    pub definition: Digest,
}

/// The state of one partition in the database. It is empty if the table was replaced or has lost a column.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TableState {
    pub shown: Option<VersionTag>,
    pub staged: Option<Staged>,
}

/// A paused load, which has stored the rows up to a key where readers do not see them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    pub step: VersionChange,
    pub after: Key,
}

/// The change of version that a load makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VersionChange {
    /// `None` replaces all rows of the partition.
    pub from: Option<VersionTag>,
    pub to: VersionTag,
}

pub struct Load<'a> {
    pub partition: &'a str,
    /// The state that the load was planned from. The load is refused if another worker has changed that since.
    pub holding: &'a TableState,
    pub step: VersionChange,
    /// Whether the load can be paused. If so, it continues from the rows that are staged for the same `step`.
    pub stages: bool,
    pub types: &'a FieldTypes,
    /// The zone of timestamps that have none.
    pub zone: &'a TimeZone,
}

pub struct MirroredRow<'a> {
    pub key: Key,
    /// A JSON object, or `None` for a delete.
    pub json: Option<&'a [u8]>,
}

/// One route's table, over a connection of its own. After an error it must be dropped, and
/// dropping it undoes what is not committed.
#[async_trait]
pub trait Table: Send {
    /// The state of one partition, or of all.
    async fn states(&mut self, partition: Option<&str>) -> Result<BTreeMap<String, TableState>, RemoteError>;

    async fn count(&mut self, partition: &str) -> Result<u64, RemoteError>;

    /// Keeps the rows but forgets their version, so that the next load replaces them.
    async fn invalidate(&mut self, partition: &str) -> Result<(), RemoteError>;

    async fn begin<'t>(&'t mut self, load: Load<'t>) -> Result<Box<dyn Loading + 't>, RemoteError>;
}

/// One transaction of a load.
#[async_trait]
pub trait Loading: Send {
    /// No key comes twice in a step. A value that its column cannot hold exactly is an error that names both.
    async fn write(&mut self, rows: &[MirroredRow<'_>]) -> Result<(), RemoteError>;

    /// Commits what a load that `stages` has written, out of readers' sight.
    async fn pause(self: Box<Self>, after: Key) -> Result<(), RemoteError>;

    /// Makes the rows and the version's number visible atomically.
    async fn commit(self: Box<Self>) -> Result<(), RemoteError>;
}
