//! The one HTTP client: credentials, TLS, limits, retries that are safe, and errors without secrets.

pub(crate) mod charset;
mod csrf;
mod factory;
mod limits;
mod middleware;
mod oauth;
mod reply;
mod scrub;
mod send;
mod shared;
mod transport;
pub mod urls;

pub(crate) use csrf::Csrf;
pub use factory::{ClientFactory, Clients, NO_PARTITION};
pub(crate) use limits::{Claims, Limiter};
pub use middleware::{Login, Middleware, Rejection};
pub(crate) use oauth::{Grant, Tokens};
pub use reply::{Reply, Verdict};
pub use scrub::{Masked, Scrubber};
pub use send::{Call, Client, Retries, header};
pub use shared::{Shared, Turn};
pub(crate) use transport::Transports;
pub use transport::{Answer, Transport, exchange};
