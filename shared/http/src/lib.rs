//! What systems are built from. It knows no particular system.
//!
//! A system implements [`Connector`], and is given a [`Context`]. Neither assumes HTTP. For a system that does speak
//! HTTP, a [`Client`] sends the requests, [`paging`] walks through lists, and [`odata`] and [`rest`] are whole sources
//! and targets.

pub mod batcher;
pub mod body_errors;
mod client;
mod connector;
mod context;
pub mod json;
pub mod odata;
pub mod paging;
pub mod rest;
pub mod tls;

use std::sync::{Mutex, MutexGuard, PoisonError};

// What nearly every connector needs from the core, so that one import serves.
pub use erpsync_core::administration::{ConsentFlow, Subscription, SubscriptionRequest, SubscriptionState};
pub use erpsync_core::connector::{
    Fault, Operation, Outgoing, Page, Queue, QueueItem, RefusalReason, RemoteError, Source, Target, TargetCapabilities,
    TargetRecord,
};
pub use erpsync_core::source_time::Position;
pub use erpsync_core::target_reader::{HeldRecord, TargetReader};
pub use erpsync_core::{Digest, Key};

pub use self::client::{
    Call, Client, ClientFactory, Clients, Diagnosis, Login, Masked, Middleware, NO_PARTITION, RawReply, Rejection,
    Renewal, Reply, Retries, Scrubber, SharedCredential, Transport, exchange, header, urls,
};
pub use self::connector::{Connector, Factory, Opening};
pub use self::context::{Context, Host, connection};
pub use self::json::Listing;

/// The result of talking to another system.
pub type Result<T, E = RemoteError> = std::result::Result<T, E>;

/// The error for a request that cannot be built.
pub fn refused(cause: impl ToString) -> RemoteError {
    RemoteError::new(Fault::Refused, cause.to_string())
}

/// Ignores poisoning. What these locks guard is valid after every single step, so a panic elsewhere does not spoil it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
