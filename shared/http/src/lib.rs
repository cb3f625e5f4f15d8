//! What systems are built from. It knows no particular system.
//!
//! A system implements [`Connector`], and is given a [`Context`]. Neither assumes HTTP. For a system that does speak
//! HTTP, [`client`] sends the requests, [`paging`] walks through lists, and [`odata`] and [`rest`] are whole sources
//! and targets.

pub mod batcher;
pub mod body_errors;
pub mod client;
mod connector;
mod context;
pub mod json;
pub mod odata;
pub mod paging;
pub mod rest;
pub mod tls;

use std::sync::{Mutex, MutexGuard, PoisonError};

use erpsync_core::connector::{Fault, RemoteError};

pub use self::connector::{Connector, Factory, Opening};
pub use self::context::{Context, Host, connection};

/// The error for a request that cannot be built.
pub fn refused(cause: impl ToString) -> RemoteError {
    RemoteError::new(Fault::Refused, cause.to_string())
}

/// Ignores poisoning. What these locks guard is valid after every single step, so a panic elsewhere does not spoil it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
