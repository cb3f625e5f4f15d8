//! Sends a request: login, limits, middleware, retries and redirects.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use erpsync_core::platform::Clock;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use url::Url;

use super::limits::{Gate, LONGEST_SLEEP};
use super::transport::{Transport, exchange};
use super::{Csrf, Login, Middleware, Rejection, Reply, Scrubber, csrf, urls};
use crate::{Fault, RemoteError, Result, refused};

const RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const MAX_REDIRECTS: usize = 5;

/// Talks to one partition of one system.
pub struct Client {
    pub base: Url,
    pub transport: Arc<Transport>,
    /// The connection's own, with credentials that do not change.
    pub headers: HeaderMap,
    pub login: Option<Arc<dyn Login>>,
    pub middleware: Option<Arc<dyn Middleware>>,
    pub(crate) csrf: Csrf,
    pub(crate) gate: Gate,
    pub scrubber: Arc<Scrubber>,
    pub clock: Arc<dyn Clock>,
}

/// A request, before the connection's headers and credentials are added.
#[derive(Clone)]
pub struct Call {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    /// JSON, unless `headers` name another type.
    pub body: Option<Bytes>,
    /// A write is sent again only when it certainly took no effect, whatever its method.
    pub writes: bool,
}

impl Call {
    pub fn get(url: Url) -> Self {
        Self { method: Method::GET, url, headers: HeaderMap::new(), body: None, writes: false }
    }

    pub fn write(method: Method, url: Url, body: Option<&Value>) -> Self {
        Self { method, body: body.map(|body| body.to_string().into()), writes: true, ..Self::get(url) }
    }

    /// Makes the write conditional on this ETag, in place of any other `If-Match`.
    pub(crate) fn require_tag(&mut self, etag: &str) -> Result<()> {
        let (name, value) = header("if-match", etag).map_err(refused)?;
        self.headers.insert(name, value);
        Ok(())
    }

    /// For names and values that are known to be valid.
    pub fn with(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }
}

pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let parsed = HeaderName::try_from(name).map_err(|_| format!("`{name}` is no header name"))?;
    match HeaderValue::from_bytes(value.as_bytes()) {
        Ok(checked) if !value.contains(char::is_control) => Ok((parsed, checked)),
        _ => Err(format!("the value of the header `{name}` holds a line break or another control character")),
    }
}

impl Client {
    /// Keeps the credentials that are written in a route out of messages, since a system may quote what it was sent.
    pub fn hide_credentials_of(&self, route: &erpsync_core::config::Route) {
        self.scrubber.learn_written(erpsync_config::written_in_route(route));
    }

    /// Returns the final reply, whatever its status. [`Reply::success`] turns a failure into an error.
    pub async fn send(&self, mut call: Call) -> Result<Reply> {
        let mut redirects = 0;
        loop {
            let reply = self.csrf.send(self, &call).await?;
            let moved = call.method == Method::GET && reply.status.is_redirection() && redirects < MAX_REDIRECTS;
            match reply.header(LOCATION).and_then(|location| call.url.join(location).ok()) {
                Some(url) if moved && url.origin() == self.base.origin() => call.url = url,
                _ => return Ok(reply),
            }
            redirects += 1;
        }
    }

    /// Resolves a link in `reply`. Credentials go with it, so it must stay at the system's origin.
    pub fn resolve(&self, reply: &Reply, against: &Url, link: &str) -> Result<Url> {
        let mut url =
            against.join(link).map_err(|error| reply.malformed(format!("its next link is no URL: {error}")))?;
        if url.origin() != self.base.origin() {
            let origin = url.origin().ascii_serialization();
            return Err(reply.malformed(format!(
                "its next link leads to another origin, {origin}, which must not get the credentials; \
                 if that is the system's own address, use it as the connection's `url`"
            )));
        }
        urls::inherit_params(&mut url, &self.base);
        // Neither fails on a URL that has a host.
        let _ = (url.set_username(self.base.username()), url.set_password(self.base.password()));
        Ok(url)
    }

    /// Pauses the partition's requests if a reply, or one part of a batch's reply, asks for that.
    pub(crate) fn honour_retry_after(&self, reply: &Reply) {
        if let Some(until) = reply.retry_at {
            self.gate.hold(until);
        }
    }

    pub(super) async fn send_with_retries(&self, call: &Call) -> Result<Reply> {
        let mut retries = Retries::default();
        let (mut rejected, mut replays) = (None, 0);
        loop {
            let credential = match &self.login {
                Some(login) => Some(login.clone().credential(self, rejected.as_ref()).await?),
                None => None,
            };
            let named = |error: RemoteError| RemoteError::new(error.fault, format!("{}: {error}", self.describe(call)));
            let pass = self.gate.enter().await.map_err(named)?;
            let outcome = self.send_with_middleware(call, credential.as_deref()).await;
            outcome.iter().for_each(|reply| self.honour_retry_after(reply));
            drop(pass);
            if let (Some(login), Some(credential), Ok(reply)) = (&self.login, credential, &outcome)
                && !csrf::is_demanded(reply)
                && (reply.status == 401 || (reply.status == 403 && login.has_unknown_expiry().await))
                && (replays == 0 || (replays == 1 && login.is_from_other_worker(&credential).await))
            {
                replays += 1;
                let says_expired = reply.header(WWW_AUTHENTICATE).is_some_and(|why| why.contains("expired"));
                rejected = Some(Rejection { credential, at: reply.date(), says_expired });
            } else if !retries.pause(&outcome).await {
                return outcome;
            }
        }
    }

    async fn send_with_middleware(&self, call: &Call, credential: Option<&str>) -> Result<Reply> {
        let Some(middleware) = &self.middleware else {
            return self.send_once(call, self.request(call, credential)).await;
        };
        middleware.admit(call).await?;
        let reply = self.send_once(call, middleware.prepare(self.request(call, credential), call)).await?;
        middleware.after_reply(call, &reply).await;
        Ok(reply)
    }

    pub async fn send_once(&self, call: &Call, request: RequestBuilder) -> Result<Reply> {
        exchange(request).await.map(|answer| Reply::new(self, call, answer)).map_err(|failure| {
            let message = format!("{}: {}", self.describe(call), self.scrubber.scrub(&failure.cause));
            RemoteError { may_have_applied: call.writes && failure.sent, ..RemoteError::new(failure.fault, message) }
        })
    }

    pub(super) fn describe(&self, call: &Call) -> String {
        format!("{} {}", call.method, self.scrubber.scrub(call.url.as_str()))
    }

    pub fn request(&self, call: &Call, credential: Option<&str>) -> RequestBuilder {
        let json = HeaderValue::from_static("application/json");
        let mut request =
            self.transport.pool().request(call.method.clone(), call.url.clone()).header(ACCEPT, json.clone());
        if let Some(body) = &call.body {
            request = request.header(CONTENT_TYPE, json).body(body.clone());
        }
        if let Some((login, credential)) = self.login.as_ref().zip(credential) {
            request = login.attach(request, credential);
        }
        request.headers(self.headers.clone()).headers(call.headers.clone())
    }
}

/// The one place that decides whether a request is sent again.
#[derive(Default)]
pub struct Retries(u32);

impl Retries {
    /// Waits and gives `true` if the request is to be sent again.
    pub async fn pause(&mut self, outcome: &Result<Reply>) -> bool {
        let (repeatable, stated) = match outcome {
            Ok(reply) => (reply.is_transient_failure() && !reply.may_have_applied(), reply.wait()),
            Err(error) => (matches!(error.fault, Fault::Unclear | Fault::Unreachable) && !error.may_have_applied, None),
        };
        if !repeatable || self.0 == RETRIES || stated.is_some_and(|wait| wait > LONGEST_SLEEP) {
            return false;
        }
        let back_off = (FIRST_PAUSE * 2u32.pow(self.0)).mul_f32(0.75 + fastrand::f32() / 2.0);
        let pause = back_off.max(stated.unwrap_or_default().unsigned_abs());
        tracing::debug!(?pause, "sending a request again");
        tokio::time::sleep(pause).await;
        self.0 += 1;
        true
    }
}
