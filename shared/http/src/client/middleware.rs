//! The two traits by which a system adapts the client.

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::RequestBuilder;

use super::{Call, Client, Reply};
use crate::Result;

/// Supplies a credential that expires. After a 401 the client asks once for another, and repeats the request.
#[async_trait]
pub trait Login: Send + Sync {
    /// Called before each request, so it must cache. `rejected` is the credential that has just been refused.
    async fn credential(self: Arc<Self>, client: &Client, rejected: Option<&Rejection>) -> Result<String>;

    /// Whether another worker obtained it. It may then have expired too, so a second 401 gets one more retry.
    async fn is_from_other_worker(&self, _credential: &str) -> bool {
        false
    }

    /// Whether the expiry time is unknown. A 403 may then mean that it has expired, and is treated as a 401.
    async fn has_unknown_expiry(&self) -> bool {
        false
    }

    fn attach(&self, request: RequestBuilder, credential: &str) -> RequestBuilder {
        request.bearer_auth(credential)
    }
}

/// A credential that the system has answered with 401.
#[derive(Clone)]
pub struct Rejection {
    pub credential: String,
    /// By the system's clock.
    pub at: Option<Timestamp>,
    pub says_expired: bool,
}

/// Runs around each attempt of each request to one partition, in the order of its methods.
#[async_trait]
pub trait Middleware: Send + Sync {
    /// An error keeps the request from being sent.
    async fn admit(&self, _call: &Call) -> Result<()> {
        Ok(())
    }

    /// Adds headers or a signature.
    fn prepare(&self, request: RequestBuilder, _call: &Call) -> RequestBuilder {
        request
    }

    /// Sets the reply's [`Diagnosis`](super::Diagnosis), and any pause that it implies. It also sees each part of a
    /// batch.
    fn interpret(&self, call: &Call, reply: &mut Reply);

    /// Runs while the request still occupies its slot in the concurrency limit.
    async fn after_reply(&self, _call: &Call, _reply: &Reply) {}
}
