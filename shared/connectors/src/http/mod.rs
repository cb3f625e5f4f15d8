//! The one HTTP client: credentials, TLS, limits, retries that are safe, and errors without secrets.

mod client;
mod limits;
mod oauth;
mod reply;
mod scrub;
mod tls;
mod transport;
pub(crate) mod urls;

pub(crate) use client::{Call, Client, header};
pub(crate) use limits::{Claims, Limiter};
pub(crate) use oauth::{Grant, Tokens};
pub(crate) use reply::Reply;
pub(crate) use scrub::{Masked, Scrubber};
pub(crate) use transport::{Answer, Transports};
