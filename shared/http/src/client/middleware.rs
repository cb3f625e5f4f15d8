//! Where a system's own login and capabilities enter the client.

use std::sync::Arc;

use async_trait::async_trait;
use erpsync_core::connector::RemoteError;
use jiff::Timestamp;
use reqwest::RequestBuilder;

use super::{Call, Client, Reply};

/// A credential that expires. After a 401 the client asks once for another, and replays the request with it.
#[async_trait]
pub trait Login: Send + Sync {
    async fn credential(self: Arc<Self>, client: &Client, rejected: Option<&Rejection>) -> Result<String, RemoteError>;

    /// Whether another worker got it. If so it may have expired too, and a 401 to its replay earns one more.
    async fn is_second_hand(&self, _credential: &str) -> bool {
        false
    }

    /// Whether nobody knows when it expires. A 403 may then mean that it has, and counts as a 401.
    async fn lapses_unannounced(&self) -> bool {
        false
    }

    fn attach(&self, request: RequestBuilder, credential: &str) -> RequestBuilder {
        request.bearer_auth(credential)
    }
}

#[derive(Clone)]
pub struct Rejection {
    pub credential: String,
    /// By the system's clock.
    pub at: Option<Timestamp>,
    pub says_expired: bool,
}

/// What one partition of a named system does differently in each request.
#[async_trait]
pub trait Middleware: Send + Sync {
    /// The last word on whether a request is sent.
    async fn admit(&self, _call: &Call) -> Result<(), RemoteError> {
        Ok(())
    }

    /// Called anew for each attempt.
    fn prepare(&self, request: RequestBuilder, _call: &Call) -> RequestBuilder {
        request
    }

    /// Gives an answer, or a part of a batch's, its [`Verdict`](super::Verdict) and the wait that it implies.
    fn interpret(&self, call: &Call, reply: &mut Reply);

    /// Called before the next request may take this one's place.
    async fn note(&self, _call: &Call, _reply: &Reply) {}
}
