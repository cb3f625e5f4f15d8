//! A system's reply, and the [`RemoteError`] that a failed one becomes.

use std::sync::Arc;

use bytes::Bytes;
use erpsync_core::connector::{self};
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use reqwest::StatusCode;
use reqwest::header::{AsHeaderName, CONTENT_TYPE, DATE, HeaderMap, LINK, LOCATION, RETRY_AFTER, SET_COOKIE};
use url::Url;

use super::transport::RawReply;
use super::{Call, Client, Scrubber, charset};
use crate::{Fault, Page, RefusalReason, RemoteError, Result, body_errors, json};

const LONGEST_RETRY_AFTER: SignedDuration = SignedDuration::from_hours(24);
/// How much of a body is kept with an error.
const MAX_ANSWER_BYTES: usize = 4096;
/// The wait after a 429 that states none.
const UNSTATED_WAIT: SignedDuration = SignedDuration::from_secs(10);

/// A complete reply. Errors made from it name its request and hold no secret.
pub struct Reply {
    pub url: Url,
    pub status: StatusCode,
    /// In UTF-8 if it declares its character set, and without a byte order mark.
    pub body: Bytes,
    /// The request's body.
    pub sent: Option<Bytes>,
    pub(super) retry_after: Option<SignedDuration>,
    pub(super) retry_at: Option<Timestamp>,
    pub diagnosis: Option<Diagnosis>,
    headers: HeaderMap,
    request: String,
    writes: bool,
    received_at: Timestamp,
    scrubber: Arc<Scrubber>,
}

/// What a system's [`Middleware`](super::Middleware) has found a failure to mean.
#[derive(Clone, Default)]
pub struct Diagnosis {
    /// `None` derives it from the status.
    pub fault: Option<Fault>,
    /// What is wrong and how to fix it, for the user.
    pub advice: Option<String>,
    /// Whether nothing was applied, and an immediate retry may succeed.
    pub is_transient: bool,
}

impl Diagnosis {
    pub fn new(fault: impl Into<Option<Fault>>, advice: impl Into<String>) -> Self {
        Self { fault: fault.into(), advice: Some(advice.into()), is_transient: false }
    }

    /// A refused read stops the route. A refused write fails only its record, since other entities may be allowed.
    pub fn lacks_rights(call: &Call, advice: impl Into<String>) -> Self {
        Self::new(if call.writes { Fault::Unclear } else { Fault::Access }, advice)
    }
}

impl Reply {
    pub fn new(client: &Client, call: &Call, answer: RawReply) -> Self {
        let content_type = answer.headers.get(CONTENT_TYPE).and_then(|label| label.to_str().ok());
        let mut reply = Self {
            url: call.url.clone(),
            status: answer.status,
            body: charset::decode(content_type, answer.body),
            sent: call.body.clone(),
            retry_after: None,
            retry_at: None,
            diagnosis: None,
            headers: answer.headers,
            request: client.describe(call),
            writes: call.writes,
            received_at: client.clock.now(),
            scrubber: client.scrubber.clone(),
        };
        reply.retry_after = reply.stated_wait().filter(|_| reply.is_transient_failure());
        reply.retry_at = reply.retry_after.map(|wait| reply.received_at + wait);
        client.middleware.iter().for_each(|middleware| middleware.interpret(call, &mut reply));
        reply
    }

    /// Pauses the partition's requests for `wait`, counted from this reply. Returns when the pause ends.
    pub fn imply_wait(&mut self, wait: SignedDuration) -> Timestamp {
        let until = self.received_at + wait.clamp(SignedDuration::ZERO, LONGEST_RETRY_AFTER);
        *self.retry_at.insert(self.retry_at.map_or(until, |stated| stated.max(until)))
    }

    pub(super) fn wait(&self) -> Option<SignedDuration> {
        self.retry_at.map(|until| until.duration_since(self.received_at))
    }

    /// The system's time when it answered, or else ours.
    pub fn time(&self) -> Timestamp {
        self.date().unwrap_or(self.received_at)
    }

    pub fn cookies(&self) -> impl Iterator<Item = &str> {
        self.headers.get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok()?.split(';').next()).map(str::trim)
    }

    /// The `code` of an OData error.
    pub fn error_code(&self) -> Option<String> {
        let body: serde_json::Value = serde_json::from_slice(&self.body).ok()?;
        body["error"].get("code").map(json::plain)
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim)
    }

    pub(crate) fn header_names(&self) -> impl Iterator<Item = &str> {
        self.headers.keys().map(|name| name.as_str())
    }

    /// The target of `Link: <…>; rel="…"`.
    pub(crate) fn link_in_header(&self, relation: &str) -> Option<&str> {
        let is_wanted = |parameter: &str| {
            let (name, value) = parameter.split_once('=').unwrap_or_default();
            name.trim().eq_ignore_ascii_case("rel")
                && value.split(['"', ' ']).any(|rel| rel.eq_ignore_ascii_case(relation))
        };
        let lines = self.headers.get_all(LINK).iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
        let mut links = lines.flat_map(|line| line.split('<')).filter_map(|link| link.split_once('>'));
        links.find(|(_, parameters)| parameters.split([';', ',']).any(is_wanted)).map(|(target, _)| target)
    }

    /// A page without a cursor. The caller sets `next` if the read goes on.
    pub fn page(&self, rows: Vec<Bytes>) -> Page {
        Page { rows, clock: self.date(), request: self.request.clone(), ..Page::default() }
    }

    /// A label alone does not make HTML: many servers put `text/html` on everything.
    pub fn is_html(&self) -> bool {
        let body = self.body.trim_ascii_start();
        let start = String::from_utf8_lossy(&body[..body.len().min(512)]).to_ascii_lowercase();
        let labelled = self.header(CONTENT_TYPE).is_some_and(|label| label.contains("html"));
        start.starts_with('<') && (labelled || start.contains("<html") || start.contains("<!doctype html"))
    }

    /// Whether the API itself, and not a proxy before it, has replied to a read, even if with a refusal.
    pub(crate) fn is_from_api(&self) -> bool {
        self.status == 405 || (matches!(self.status.as_u16(), 200..300 | 400 | 403 | 422) && !self.is_html())
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.status.as_u16(), 404 | 410)
    }

    /// Whether a write's `If-Match` was not the record's present tag.
    pub(crate) fn is_stale(&self) -> bool {
        self.status == 412 || (self.status == 409 && self.error_code().is_some_and(|it| it == "Request_EntityChanged"))
    }

    /// The error for a write that [is stale](Self::is_stale).
    pub(crate) fn changed(&self) -> RemoteError {
        let error = self.error_with_body(Fault::Refused, format!("{}: the record has changed meanwhile", self.status));
        RemoteError { refusal: Some(RefusalReason::Changed), ..error }
    }

    /// Whether the system does not take the request as it was worded.
    pub(crate) fn is_not_understood(&self) -> bool {
        matches!(self.status.as_u16(), 400 | 501) && self.diagnosis.as_ref().is_none_or(|it| it.fault.is_none())
    }

    pub fn success(self) -> Result<Self> {
        if self.status.is_success() && self.diagnosis.is_none() { Ok(self) } else { Err(self.failure()) }
    }

    /// What a status other than 2xx means.
    pub fn failure(&self) -> RemoteError {
        let fault = match (self.status.as_u16(), self.retry_at) {
            (401, _) => Fault::Access,
            (429 | 503, Some(until)) => Fault::Throttled { until },
            (429, None) => Fault::Throttled { until: self.received_at + UNSTATED_WAIT },
            (503, None) => Fault::Unreachable,
            (403 | 408 | 500.., _) => Fault::Unclear,
            _ if self.may_have_applied() => Fault::Unclear,
            _ => Fault::Refused,
        };
        let cause = match self.header(LOCATION).filter(|_| self.status.is_redirection()) {
            Some(to) => {
                format!("{} to {to}; only a GET is redirected, a few times and on the same origin", self.status)
            }
            None => self.status.to_string(),
        };
        let Diagnosis { fault: judged, advice, .. } = self.diagnosis.clone().unwrap_or_default();
        let mut error = self.error_with_body(judged.unwrap_or(fault), cause);
        if let Some(advice) = advice {
            error.message = format!("{advice} ({})", error.message);
        }
        error
    }

    pub fn malformed(&self, cause: impl AsRef<str>) -> RemoteError {
        self.error(Fault::Malformed, cause)
    }

    pub fn error(&self, fault: Fault, cause: impl AsRef<str>) -> RemoteError {
        let message = format!("{}: {}", self.request, self.scrubber.scrub(cause.as_ref()));
        RemoteError { may_have_applied: self.may_have_applied(), ..RemoteError::new(fault, message) }
    }

    /// Adds the error message in the body, or else the body's start, and keeps the answer.
    pub fn error_with_body(&self, fault: Fault, cause: impl AsRef<str>) -> RemoteError {
        let text = String::from_utf8_lossy(&self.body);
        let message = body_errors::error_message(&text);
        let label = if message.is_none() && self.is_html() { ": an HTML page" } else { "" };
        self.error_saying(fault, format!("{}{label}", cause.as_ref()), message.as_deref().unwrap_or(&text))
    }

    /// Adds what the system `said`, and keeps the answer.
    pub(crate) fn error_saying(&self, fault: Fault, cause: impl AsRef<str>, said: &str) -> RemoteError {
        let mut error = self.error(fault, cause);
        let excerpt = self.scrubber.scrub(said);
        if !excerpt.is_empty() {
            error.message += &format!(": {excerpt}");
        }
        let body = self.scrubber.scrub_up_to(&String::from_utf8_lossy(&self.body), MAX_ANSWER_BYTES);
        error.answer = Some(Box::new(connector::RemoteReply { status: self.status.as_u16(), body }));
        error
    }

    pub(super) fn is_transient_failure(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 429 | 500 | 502..)
            || self.diagnosis.as_ref().is_some_and(|it| it.is_transient)
    }

    /// 302 and 303 are how some systems point at what a write has made.
    pub(super) fn may_have_applied(&self) -> bool {
        let declined = self.status == 503 && self.retry_after.is_some();
        self.writes && !declined && matches!(self.status.as_u16(), 200..300 | 302 | 303 | 408 | 500..)
    }

    pub fn date(&self) -> Option<Timestamp> {
        http_date(self.header(DATE)?)
    }

    /// A date is measured against the reply's own, since the two clocks may differ.
    fn stated_wait(&self) -> Option<SignedDuration> {
        let stated = self.header(RETRY_AFTER)?;
        let wait = match stated.parse::<f64>() {
            Ok(seconds) => {
                SignedDuration::try_from_secs_f64(seconds.clamp(0.0, LONGEST_RETRY_AFTER.as_secs_f64())).ok()?
            }
            Err(_) => http_date(stated)?.duration_since(self.time()),
        };
        Some(wait.clamp(SignedDuration::ZERO, LONGEST_RETRY_AFTER))
    }
}

fn http_date(text: &str) -> Option<Timestamp> {
    DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok()
}
