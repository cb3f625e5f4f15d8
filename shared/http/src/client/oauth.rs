//! OAuth 2's client-credentials grant.

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use reqwest::header::{ACCEPT, AUTHORIZATION};
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::send::Retries;
use super::{Call, Client, Login, Rejection, Reply, urls};
use crate::{Fault, RemoteError, Result};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Grant {
    pub url: Url,
    pub client_id: String,
    pub client_secret: String,
    pub scope: Option<String>,
}

pub(crate) struct Tokens {
    grant: Grant,
    transport: reqwest::Client,
    /// Held while fetching, so that all who wait get the one new token.
    current: Mutex<Option<Token>>,
}

struct Token {
    value: String,
    renew_at: Timestamp,
}

/// Where the client's id and secret go. Services differ in which they take.
#[derive(Clone, Copy)]
enum Credentials {
    InForm,
    InHeader,
}

impl Grant {
    pub(crate) fn basic(&self) -> String {
        BASE64_STANDARD.encode(format!("{}:{}", urls::encode(&self.client_id), urls::encode(&self.client_secret)))
    }
}

impl Tokens {
    pub(crate) fn new(grant: Grant, transport: reqwest::Client) -> Self {
        Self { grant, transport, current: Mutex::default() }
    }

    async fn fetch(&self, client: &Client) -> Result<Token> {
        let asked_at = client.clock.now();
        let mut reply = self.ask(client, Credentials::InForm).await?;
        if matches!(reply.status.as_u16(), 400 | 401) {
            let second = self.ask(client, Credentials::InHeader).await?;
            if !second.status.is_client_error() {
                reply = second;
            }
        }
        if reply.status == 403 {
            return Err(RemoteError { fault: Fault::Access, ..reply.failure() });
        }
        let reply = reply.success()?;
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        // The body is not shown: it may hold a token under another name.
        let value =
            body["access_token"].as_str().filter(|token| !token.is_empty() && !token.contains(char::is_control));
        let value = value.ok_or_else(|| reply.error(Fault::Access, "the reply holds no usable `access_token`"))?;
        let seconds = body["expires_in"].as_f64().or_else(|| body["expires_in"].as_str()?.trim().parse().ok());
        let renew_at = seconds
            .and_then(|seconds| SignedDuration::try_from_secs_f64(seconds - (seconds / 10.0).min(60.0)).ok())
            .and_then(|life| asked_at.checked_add(life).ok());
        Ok(Token { value: value.to_owned(), renew_at: renew_at.unwrap_or(Timestamp::MAX) })
    }

    async fn ask(&self, client: &Client, credentials: Credentials) -> Result<Reply> {
        let Grant { url, client_id, client_secret, scope } = &self.grant;
        let call = Call { method: Method::POST, ..Call::get(url.clone()) };
        let mut retries = Retries::default();
        loop {
            let mut request = self.transport.post(url.clone()).header(ACCEPT, "application/json");
            let mut form = vec![("grant_type", "client_credentials")];
            form.extend(scope.as_deref().map(|scope| ("scope", scope)));
            match credentials {
                Credentials::InForm => form.extend([("client_id", &**client_id), ("client_secret", client_secret)]),
                Credentials::InHeader => {
                    request = request.header(AUTHORIZATION, format!("Basic {}", self.grant.basic()))
                }
            }
            let outcome = client.send_once(&call, request.form(&form)).await;
            if !retries.pause(&outcome).await {
                return outcome;
            }
        }
    }
}

#[async_trait]
impl Login for Tokens {
    /// Fetches a token unless it has one that is neither expired nor `rejected`.
    async fn credential(self: Arc<Self>, client: &Client, rejected: Option<&Rejection>) -> Result<String> {
        let mut current = self.current.lock().await;
        let is_usable =
            |it: &Token| client.clock.now() < it.renew_at && rejected.is_none_or(|no| no.credential != it.value);
        let no_token =
            |error: RemoteError| RemoteError::new(error.fault, format!("no OAuth token: {error}")).of_login();
        let token = match current.take().filter(is_usable) {
            Some(token) => token,
            None => self.fetch(client).await.map_err(no_token)?,
        };
        client.scrubber.learn_token(&token.value);
        Ok(current.insert(token).value.clone())
    }

    async fn has_unknown_expiry(&self) -> bool {
        self.current.lock().await.as_ref().is_none_or(|token| token.renew_at == Timestamp::MAX)
    }
}
