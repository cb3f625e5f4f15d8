//! The trait through which the engine reads back what a target holds, for `verify` and for routes that go both ways.
//!
//! A connector fetches records and puts them in the payload's shape. The engine compares them, and decides what an
//! absence means.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;

use crate::config::JsonPath;
use crate::connector::{Outgoing, RemoteError, Source};

/// Reads one route's records in its target, or its rows in its table. It changes nothing.
///
/// A row is a record as the system gives it: from [`Self::listing`], from [`Self::get`], or from a source that reads the
/// same entity, which may have selected other fields.
#[async_trait]
pub trait TargetReader: Send + Sync {
    /// The pages of all records, with at least the fields that the route maps. Only [`Source::read_page`] is called,
    /// without a position. `None` if the target cannot be listed.
    fn listing(&self) -> Option<Arc<dyn Source>>;

    /// Whether [`Self::get`] can be called.
    fn gets(&self) -> bool;

    /// The record with this id, or without an id the only one that the payload finds. `None` also stands for a 404,
    /// which the engine trusts only if the API is seen to work.
    async fn get(&self, record: Outgoing<'_>) -> Result<Option<HeldRecord>, RemoteError>;

    /// Reads the record at the address that it is written to, even if the route states no such request. So `None`
    /// proves nothing: it is also the answer of an API that has no such read.
    async fn peek(&self, record: Outgoing<'_>) -> Result<Option<HeldRecord>, RemoteError> {
        self.get(record).await
    }

    /// A row's id, as links have it. In a table that is the source's key. The error says which setting to add.
    fn id_of(&self, row: &Value) -> Result<Value, String>;

    /// [`Self::id_of`] for a row that is not parsed yet. It is called for every listed row.
    fn id_in(&self, row: &[u8]) -> Result<Value, String> {
        self.id_of(&serde_json::from_slice(row).map_err(|error| error.to_string())?)
    }

    /// A row in the shape of `payload`, so that the two can be compared field by field. Where the target shows what it
    /// makes of the payload's value, such as a zero date for null, the result has the payload's value. So it has for
    /// a field that only steers the write and is never shown. Other fields may be left in or out.
    ///
    /// For a table, the fields that are written alike in both may be missing from both.
    fn as_payload(&self, row: &Value, payload: &Value) -> Result<Value, String>;

    /// Where a row has what a field of the payload is stored as. A step into a list names the item that has this text
    /// as one of its values, such as an attribute's code.
    fn stored_in(&self, field: &[String]) -> Vec<JsonPath> {
        vec![field.to_vec()]
    }
}

#[derive(Clone, Debug)]
pub struct HeldRecord {
    /// A JSON object.
    pub row: Bytes,
    /// The tag for [`Target::write_if_unchanged`](crate::connector::Target::write_if_unchanged), if the target has one.
    pub etag: Option<String>,
}
