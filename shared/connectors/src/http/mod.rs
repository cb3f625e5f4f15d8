//! The one HTTP client: credentials, TLS, limits, retries that are safe, and errors without secrets.

pub(crate) mod charset;
mod client;
mod csrf;
mod limits;
mod manners;
mod oauth;
mod reply;
mod scrub;
mod shared;
mod transport;
pub(crate) mod urls;

pub(crate) use client::{Call, Client, Retries, header};
pub(crate) use csrf::Csrf;
pub(crate) use limits::{Claims, Limiter};
pub(crate) use manners::{Login, Manners, Rejection};
pub(crate) use oauth::{Grant, Tokens};
pub(crate) use reply::{Reply, Verdict};
pub(crate) use scrub::{Masked, Scrubber};
pub(crate) use shared::{Shared, Turn};
pub(crate) use transport::{Answer, Transport, Transports, exchange};
