//! The names from lower crates that the engine uses throughout, so that each module imports them in one line.

pub(crate) use erpsync_config::{Mapping, Scope, Template};
pub(crate) use erpsync_core::config::{Approach, Config, Connection, Feed, Removal, Route, Writes};
pub(crate) use erpsync_core::configs::Revisions;
pub(crate) use erpsync_core::connector::{Fault, Outgoing, RemoteError};
pub(crate) use erpsync_core::events::{Batch, DueBatch};
pub(crate) use erpsync_core::fields::FieldTypes;
pub(crate) use erpsync_core::job::{
    BackOff, Deletes, Job, JobId, JobUpdate, Lane, ReadRequest, Request, RunType, Treatment, sortable_time,
};
pub(crate) use erpsync_core::platform::OutcomeKind;
pub(crate) use erpsync_core::source_time::Position;
pub(crate) use erpsync_core::store::{Expect, ItemKey, Range, StoreError, Stored, Write, limits};
pub(crate) use erpsync_core::{Digest, Key, Rfc3339};
pub(crate) use erpsync_replica::{Compare, Layer, Row, RowBatch, SeenFields};
pub(crate) use jiff::{SignedDuration, Timestamp};
pub(crate) use schemars::JsonSchema;
pub(crate) use serde::de::{DeserializeOwned, IgnoredAny};
pub(crate) use serde::{Deserialize, Serialize};
pub(crate) use serde_json::{Map, Value, json};

pub(crate) use crate::error::{Error, Result};
