//! What a database must offer to mirror versions.
//!
//! The database itself says which version each partition shows, so one that was restored from a
//! backup is simply behind. The engine decides what to load; the connector owns columns and SQL.

use std::collections::BTreeMap;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::connector::RemoteError;
use crate::fields::FieldTypes;
use crate::{Digest, Key};

/// Tells a version in a table from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub version: u64,
    /// Differs between versions of one number, as after a purge.
    pub origin: Digest,
    /// Of all that turns rows into the table's values.
    pub definition: Digest,
}

/// What the database holds of one partition. A table that was replaced or has lost a column holds nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Holding {
    pub shown: Option<Mark>,
    pub staged: Option<Staged>,
}

/// A load that has stored the rows up to a key, where readers do not see them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    pub step: Step,
    pub after: Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// `None` replaces all rows of the partition.
    pub from: Option<Mark>,
    pub to: Mark,
}

pub struct Load<'a> {
    pub partition: &'a str,
    /// What it was planned from. It is refused if another worker has changed that since.
    pub holding: &'a Holding,
    pub step: Step,
    /// Whether it can be paused. It then goes on from what is staged of the same step.
    pub stages: bool,
    pub types: &'a FieldTypes,
    /// Of moments that carry none.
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
    /// Of one partition or of all.
    async fn holdings(&mut self, partition: Option<&str>) -> Result<BTreeMap<String, Holding>, RemoteError>;

    async fn count(&mut self, partition: &str) -> Result<u64, RemoteError>;

    /// Keeps the rows, but no longer holds them to be a version, so that the next load replaces them.
    async fn distrust(&mut self, partition: &str) -> Result<(), RemoteError>;

    async fn begin<'t>(&'t mut self, load: Load<'t>) -> Result<Box<dyn Loading + 't>, RemoteError>;
}

#[async_trait]
pub trait Loading: Send {
    /// No key comes twice in a step. A value that its column cannot hold exactly is an error that names both.
    async fn write(&mut self, rows: &[MirroredRow<'_>]) -> Result<(), RemoteError>;

    /// Commits what a load that `stages` has written, out of readers' sight.
    async fn pause(self: Box<Self>, after: Key) -> Result<(), RemoteError>;

    /// Shows the rows and the version's number at once.
    async fn commit(self: Box<Self>) -> Result<(), RemoteError>;
}
