//! What some systems need besides reads and writes: OAuth consent, and subscriptions to their webhooks.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::connector::RemoteError;

/// OAuth's authorisation-code flow, for one connection.
#[async_trait]
pub trait ConsentFlow: Send + Sync {
    /// Where a person gives consent. The system then sends their browser to `redirect_uri`, with `state` and a code.
    fn url(&self, redirect_uri: &str, state: &str) -> String;

    /// Exchanges the code, and stores the tokens that it gives in place of any earlier ones.
    async fn exchange(&self, redirect_uri: &str, code: &str) -> Result<(), RemoteError>;

    /// Why a person has to give consent, if one has to. It makes no request.
    async fn why_needed(&self) -> Result<Option<String>, RemoteError>;

    /// Uses a refresh token that would otherwise expire from idleness. Mostly it makes no request.
    async fn keep_alive(self: Arc<Self>) -> Result<(), RemoteError>;
}

/// The subscriptions that one partition should have.
#[derive(Clone, Copy, Debug)]
pub struct SubscriptionRequest<'a> {
    pub connection: &'a str,
    pub partition: &'a str,
    pub topics: &'a [&'a str],
    pub url: &'a str,
    pub secret: &'a str,
    /// Whether a person has asked. If so, the secret is also rewritten where it cannot be read back, and a topic that
    /// is sent to another address is taken over.
    pub is_manual: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    pub topic: String,
    pub state: SubscriptionState,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubscriptionState {
    Kept,
    Renewed,
    Created,
    /// The system had switched it off.
    Resumed,
    Failed,
}

impl SubscriptionState {
    /// Whether events were not being sent until now, so that changes may have been missed.
    pub fn starts_events(self) -> bool {
        matches!(self, Self::Created | Self::Resumed)
    }
}

impl Subscription {
    pub fn new(topic: &str, outcome: Result<SubscriptionState, String>) -> Self {
        let state = outcome.clone().unwrap_or(SubscriptionState::Failed);
        Self { topic: topic.to_owned(), state, error: outcome.err() }
    }
}
