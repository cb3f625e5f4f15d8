//! The HTTP client that all systems use: credentials, TLS, rate limits, safe retries, and errors without secrets.
//!
//! A system gets a [`Client`] for each partition from [`Clients`], and adapts it with a [`Login`] and [`Middleware`].

pub(crate) mod charset;
mod csrf;
mod factory;
mod limits;
mod middleware;
mod oauth;
mod reply;
mod scrub;
mod send;
mod shared_credential;
mod transport;
pub mod urls;

pub(crate) use csrf::Csrf;
pub use factory::{ClientFactory, Clients, NO_PARTITION};
pub(crate) use limits::{Leases, Limiter};
pub use middleware::{Login, Middleware, Rejection};
pub(crate) use oauth::{Grant, Tokens};
pub use reply::{Diagnosis, Reply};
pub use scrub::{Masked, Scrubber};
pub use send::{Call, Client, Retries, header};
pub use shared_credential::{Renewal, SharedCredential};
pub(crate) use transport::Transports;
pub use transport::{RawReply, Transport, exchange};
