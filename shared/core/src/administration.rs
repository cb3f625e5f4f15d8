//! What some systems need besides reads and writes: OAuth consent, and subscriptions to their webhooks.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::connector::RemoteError;

#[async_trait]
pub trait Administration: Send + Sync {
    /// Where a person gives consent. The system then sends their browser to `redirect_uri`, with `state` and a code.
    async fn consent_url(
        &self,
        config: &Config,
        connection: &str,
        redirect_uri: &str,
        state: &str,
    ) -> Result<String, RemoteError>;

    /// Spends the code, and stores the tokens that it gives in place of any earlier ones.
    async fn take_consent(
        &self,
        config: &Config,
        connection: &str,
        redirect_uri: &str,
        code: &str,
    ) -> Result<(), RemoteError>;

    /// Why a person has to give consent, if one has to. It makes no request.
    async fn lacking_consent(&self, config: &Config, connection: &str) -> Result<Option<String>, RemoteError>;

    /// Uses a refresh token that would otherwise expire from idleness. Mostly it makes no request.
    async fn keep_consent_alive(&self, config: &Config, connection: &str) -> Result<(), RemoteError>;

    /// Makes the system send these events of one partition. It is safe to repeat, and answers for each topic.
    async fn subscribe(&self, config: &Config, wanted: Subscribing<'_>) -> Result<Vec<Subscription>, RemoteError>;
}

/// The subscriptions that one partition should have.
#[derive(Clone, Copy, Debug)]
pub struct Subscribing<'a> {
    pub connection: &'a str,
    pub partition: &'a str,
    pub topics: &'a [&'a str],
    pub url: &'a str,
    pub secret: &'a str,
    /// Whether a person has asked. If so, the secret is also rewritten where it cannot be read back, and a topic that
    /// is sent to another address is taken over.
    pub by_person: bool,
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
    pub fn ends_a_silence(self) -> bool {
        matches!(self, Self::Created | Self::Resumed)
    }
}

impl Subscription {
    pub fn new(topic: &str, outcome: Result<SubscriptionState, String>) -> Self {
        let state = outcome.clone().unwrap_or(SubscriptionState::Failed);
        Self { topic: topic.to_owned(), state, error: outcome.err() }
    }
}
