//! The traits through which the engine reads and writes other systems.
//!
//! A connector handles the protocol: logins, limits, paging, safe retries, and what a reply means. The engine makes
//! every decision about versions, positions, deletes and repeated writes.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::administration::{ConsentFlow, Subscription, SubscriptionRequest};
use crate::config::Config;
use crate::fields::FieldTypes;
use crate::mirror::Table;
use crate::source_time::Position;
use crate::target_reader::TargetReader;
use crate::{Digest, Key};

/// Opens every connection in a configuration. `erpsync-systems` implements it by passing each call to the connection's
/// system. Opening a source, target or queue makes no request, and is cheap to repeat.
#[async_trait]
pub trait Connectors: Send + Sync {
    async fn source(&self, config: &Config, route: &str, partition: &str) -> Result<Arc<dyn Source>, RemoteError>;

    /// `partition` is the source's; `target_partition` is the company that receives the records.
    async fn target(
        &self,
        config: &Config,
        route: &str,
        partition: &str,
        target_partition: &str,
    ) -> Result<Arc<dyn Target>, RemoteError>;

    /// Reads back the route's target or table. The arguments are those of [`Connectors::target`]. It may fetch the
    /// system's metadata, or connect to its database.
    async fn reader(
        &self,
        _config: &Config,
        route: &str,
        _partition: &str,
        _target_partition: &str,
    ) -> Result<Arc<dyn TargetReader>, RemoteError> {
        Err(RemoteError::new(Fault::Refused, format!("this program cannot read the target of route `{route}`")))
    }

    async fn queue(&self, _config: &Config, route: &str, _partition: &str) -> Result<Arc<dyn Queue>, RemoteError> {
        Err(RemoteError::new(Fault::Refused, format!("this program cannot drain the queue of route `{route}`")))
    }

    /// Connects to the database of the route's mirror, and creates the table if it is missing.
    async fn table(&self, _config: &Config, route: &str) -> Result<Box<dyn Table>, RemoteError> {
        Err(RemoteError::new(Fault::Refused, format!("this program cannot reach the mirror of route `{route}`")))
    }

    /// Every company that the system lists, or an error. Never only some of them.
    async fn partitions(&self, _config: &Config, connection: &str) -> Result<Vec<String>, RemoteError> {
        Err(RemoteError::new(Fault::Refused, format!("connection `{connection}` cannot list its partitions")))
    }

    /// Makes one harmless request, to see that the address and the credentials work.
    async fn probe(&self, config: &Config, connection: &str, partition: &str) -> Result<(), RemoteError>;

    async fn consent(&self, _config: &Config, connection: &str) -> Result<Arc<dyn ConsentFlow>, RemoteError> {
        Err(RemoteError::new(Fault::Refused, format!("connection `{connection}` takes no consent")))
    }

    /// Makes the system send the events of one partition. It is safe to repeat, and answers for each topic.
    async fn subscribe(
        &self,
        _config: &Config,
        wanted: SubscriptionRequest<'_>,
    ) -> Result<Vec<Subscription>, RemoteError> {
        Err(RemoteError::new(Fault::Refused, format!("connection `{}` takes no subscriptions", wanted.connection)))
    }

    /// Releases unused shares of the request limits, and stores unsaved tokens. The process may end or be frozen next.
    async fn release(&self) {}
}

/// One entity in one partition.
#[async_trait]
pub trait Source: Send + Sync {
    /// Whether the source can be asked for only what changed since a position.
    fn reads_changes(&self) -> bool;

    /// How long the source keeps the deletes that a position leads to, if not for ever.
    fn position_lifetime(&self) -> Option<Duration> {
        None
    }

    /// The types that the system's metadata gives the fields of these rows. Empty if it has none.
    /// Metadata that was asked for at or after `since` need not be fetched again.
    async fn field_types(&self, _since: Timestamp) -> Result<FieldTypes, RemoteError> {
        Ok(FieldTypes::new())
    }

    /// How many keys [`Source::read_keys`] takes at once. Zero if it cannot read by key.
    fn keys_per_read(&self) -> usize;

    /// Returns one page of all rows, or of those changed at or after `since`.
    ///
    /// `cursor` is `None` or an earlier page's [`Page::next`], possibly from another process. A read that is followed
    /// to its end holds every row that was not changed meanwhile. A row may come on several pages. A reply that is not
    /// a complete, well-formed page is an error, never an empty page: the engine takes missing rows for deletes.
    async fn read_page(&self, since: Option<&Position>, cursor: Option<&Value>) -> Result<Page, RemoteError>;

    /// Returns each key's current row, in the order of `keys` and in the shape that pages have, or `None` if the
    /// route's scope holds no such row. A source that ignores letter case may return a row whose key differs in that.
    async fn read_keys(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, RemoteError>;
}

#[derive(Clone, Debug, Default)]
pub struct Page {
    /// Valid JSON values as the source wrote them, from one reply. A key that comes twice is an error.
    pub rows: Vec<Bytes>,
    /// Keys that the source itself says are deleted.
    pub deleted: Vec<Key>,
    /// The cursor of the next page, or `None` on the last. It is stored in checkpoints, so it is small and holds no
    /// secret.
    pub next: Option<Value>,
    /// Whether the paging can have skipped a row that was edited meanwhile. If any page says so, a row's absence from
    /// the read proves no delete.
    pub may_skip: bool,
    /// The source's own time, no later than when it answered.
    pub clock: Option<Timestamp>,
    /// On the last page of a source that carries its own position: where the next read starts.
    pub position: Option<String>,
    /// The request, for error messages, without secrets.
    pub request: String,
}

/// A queue or outbox of one partition. An item may come again until it is acknowledged.
#[async_trait]
pub trait Queue: Send + Sync {
    /// The next items, oldest first where the queue has an order. No items means that the queue is empty. A queue that
    /// cannot be told how many to return may return more than `most`.
    async fn next(&self, most: usize) -> Result<Vec<QueueItem>, RemoteError>;

    /// Whether the result of [`Queue::next`] can only be acknowledged as a whole, even if it holds more than `most`.
    fn acknowledges_whole_answers(&self) -> bool {
        false
    }

    /// Removes items for good, in their order. One that is gone already counts as removed. A request
    /// that names no item, and so removes whichever is first, is never repeated.
    async fn acknowledge(&self, items: &[QueueItem]) -> Result<(), RemoteError>;
}

#[derive(Clone, Debug)]
pub struct QueueItem {
    /// As the queue gave it, which need not be JSON, nor text.
    pub content: Bytes,
    /// Equal each time that the item is handed out, whatever its receipt. Like items may share it.
    pub identity: Digest,
    /// What the connector needs to acknowledge it, apart from `content`.
    pub receipt: Option<String>,
}

/// A record on its way to a target.
#[derive(Clone, Copy, Debug)]
pub struct Outgoing<'a> {
    pub key: &'a Key,
    /// For a delete, and for looking up an earlier create, only what [`Target::recall`] kept.
    pub payload: &'a Value,
    /// The record's id in the target, if it is known.
    pub id: Option<&'a Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Upsert,
    Create,
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetCapabilities {
    /// Whether it takes [`Operation::Upsert`]. If not, it takes [`Operation::Create`].
    pub upserts: bool,
    pub finds: bool,
    pub updates: bool,
    pub deletes: bool,
    /// How many records the engine may have under way. A connector that batches asks for more, and collects the calls.
    pub concurrency: usize,
}

/// What a reply shows of a record in the target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetRecord {
    pub id: Option<Value>,
    /// The values of the target's `remember` that the reply has.
    pub remembered: Map<String, Value>,
}

/// Where one route's records go. The engine calls it for many records at once, up to its `concurrency`.
#[async_trait]
pub trait Target: Send + Sync {
    fn capabilities(&self) -> TargetCapabilities;

    /// Whether a create can take several requests, so that a record which is found after one may be incomplete.
    fn creates_in_steps(&self) -> bool {
        false
    }

    /// Whether an update may hold only the fields that change, and leaves the others alone.
    fn takes_partial_updates(&self) -> bool {
        false
    }

    /// The spelling that all ids of one record share, in a target that ignores letter case or the like.
    fn canonical_id(&self, id: &Value) -> Value {
        id.clone()
    }

    /// The id that follows from the key and payload of an upsert. `None` if the target assigns it.
    fn own_id(&self, key: &Key, payload: &Value) -> Result<Option<Value>, RemoteError>;

    /// The part of a payload that finding, deleting or a [`Removal::Set`](crate::config::Removal) needs once its row is gone.
    fn recall(&self, payload: &Value) -> Value;

    /// The target's records that match, each with its id. It changes nothing. A 404 is [`Fault::NotFound`] and not an
    /// empty list, since only the engine can tell "no match" from an outage.
    async fn find(&self, record: Outgoing<'_>) -> Result<Vec<TargetRecord>, RemoteError>;

    /// Whether [`Fault::NotFound`] from a write has been confirmed by a read, and does not rest on a 404 alone.
    fn proves_absence(&self) -> bool {
        false
    }

    /// After a 404 for `record`: whether the API itself works just now, as a harmless read shows. The target is known
    /// to have the `others`.
    async fn is_working(&self, _record: Outgoing<'_>, _others: &[Outgoing<'_>]) -> Result<bool, RemoteError> {
        Ok(true)
    }

    /// A hash of what the target shows at the record's address, which is equal for two addresses only if they are one
    /// record. `None` if nothing is there, or if the target cannot tell.
    async fn fingerprint(&self, _record: Outgoing<'_>) -> Result<Option<Digest>, RemoteError> {
        Ok(None)
    }

    /// Sends one write, and returns the record's id if the reply has it. For a create the id is required if a later
    /// request needs it.
    ///
    /// A request that may have taken effect must not be repeated here. Set [`RemoteError::may_have_applied`] instead:
    /// only the engine knows whether a repeat is safe.
    ///
    /// A target that upserts takes [`Operation::Update`] too. That writes the record with the given id, whatever id its
    /// key and payload would give it, since the opposite route of a pair may have brought the record.
    async fn write(&self, operation: Operation, record: Outgoing<'_>) -> Result<TargetRecord, RemoteError>;

    /// An update or a delete that fails with [`RefusalReason::Changed`] if the record no longer has this tag.
    async fn write_if_unchanged(
        &self,
        operation: Operation,
        record: Outgoing<'_>,
        _etag: &str,
    ) -> Result<TargetRecord, RemoteError> {
        self.write(operation, record).await
    }
}

/// Why a request failed, classified by what the engine does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This request or record was refused, or could not be built. Others may pass.
    Refused,
    /// The record that the request addresses does not exist, or so the answer says.
    NotFound,
    /// A 5xx, a 403 or no answer: either this record's doing, or an outage.
    Unclear,
    /// The system cannot be reached, or says that it is down.
    Unreachable,
    /// The system asks for a wait.
    Throttled { until: Timestamp },
    /// The connection's own `limits` allow no request yet. Nothing is wrong.
    Rationed { until: Timestamp },
    /// Credentials, secrets or certificates need a person.
    Access,
    /// The answer is not what the protocol promises.
    Malformed,
    /// The source can no longer continue from the position, so everything must be read.
    PositionLost,
}

impl Fault {
    /// Whether the same request for another record may succeed.
    pub fn may_concern_one_record(self) -> bool {
        matches!(self, Self::Refused | Self::NotFound | Self::Unclear | Self::Malformed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RemoteError {
    pub fault: Fault,
    /// Names the request and the cause, in at most a few KiB, without secrets.
    pub message: String,
    /// Whether a write may have taken effect, or may yet.
    pub may_have_applied: bool,
    pub answer: Option<Box<RemoteReply>>,
    pub refusal: Option<RefusalReason>,
}

/// What the other system said, as text without secrets, cut to a few KiB.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TargetAnswer")]
pub struct RemoteReply {
    pub status: u16,
    pub body: String,
}

/// Reasons for [`Fault::Refused`] that delivery tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalReason {
    MissingRequiredValues,
    AttributeSetNotFound,
    InvalidStore,
    /// The record was changed after its ETag was read.
    Changed,
}

impl RemoteError {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into(), may_have_applied: false, answer: None, refusal: None }
    }

    /// Names the route that a check has failed for.
    #[must_use]
    pub fn in_route(self, route: &str) -> Self {
        Self { message: format!("route `{route}`: {self}"), ..self }
    }

    /// Reclassifies the error of a login, which is never the fault of a single record.
    #[must_use]
    pub fn of_login(self) -> Self {
        let fault = match self.fault {
            Fault::Unclear | Fault::Malformed => Fault::Unreachable,
            Fault::Refused | Fault::NotFound => Fault::Access,
            other => other,
        };
        Self::new(fault, self.message)
    }
}
