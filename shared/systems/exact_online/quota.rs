//! Keeps a division within its calls per minute and day and its errors per hour, and out of the nightly maintenance.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::store::{Expect, ItemKey, StoreError, Write};
use erpsync_http::{Call, Context, Diagnosis, Fault, Middleware, RemoteError, Reply, Result};
use jiff::civil::time;
use jiff::{SignedDuration, Timestamp};

const MINUTE: &str = "x-ratelimit-minutely";
const DAY: &str = "x-ratelimit";
const MARGIN: SignedDuration = SignedDuration::from_secs(1);
const UNKNOWN_WAIT: SignedDuration = SignedDuration::from_mins(1);
/// Exact blocks an endpoint for an hour or more at 10.
const MOST_ERRORS: usize = 9;
const ERRORS_COUNT_FOR: Duration = Duration::from_secs(3660);

pub(crate) struct Quota(pub Arc<Context>);

impl Quota {
    /// The path names the division and the endpoint.
    fn errors_key(&self, call: &Call) -> ItemKey {
        let endpoint = call.url.path().split('(').next().unwrap_or_default().to_lowercase();
        ItemKey::new(format!("errors#{}", self.0.name), endpoint)
    }

    /// When each of the endpoint's recent errors stops counting, earliest first.
    async fn errors(&self, call: &Call) -> Result<(Vec<Timestamp>, Expect), StoreError> {
        let stored = self.0.db.get::<Vec<Timestamp>>(&self.errors_key(call)).await?;
        let (expect, now) = (Expect::unchanged(stored.as_ref()), self.0.clock.now());
        Ok((stored.into_iter().flat_map(|stored| stored.record).filter(|until| *until > now).collect(), expect))
    }

    async fn count_error(&self, call: &Call) -> Result<(), StoreError> {
        loop {
            let (mut errors, expect) = self.errors(call).await?;
            errors.push(self.0.clock.now() + ERRORS_COUNT_FOR);
            match self.0.db.commit(&[Write::put(self.errors_key(call), &errors, expect)]).await {
                Err(StoreError::Unexpected { .. }) => continue,
                other => return other.map(drop),
            }
        }
    }
}

#[async_trait]
impl Middleware for Quota {
    async fn admit(&self, call: &Call) -> Result<()> {
        let unknown = |error| format!("not sent, since the errors so far cannot be counted: {error}");
        let (errors, _) = self.errors(call).await.map_err(|it| RemoteError::new(Fault::Unreachable, unknown(it)))?;
        let Some(&until) = errors.len().checked_sub(MOST_ERRORS).map(|index| &errors[index]) else { return Ok(()) };
        let endpoint = self.errors_key(call).name;
        let message = format!(
            "{endpoint} has refused {MOST_ERRORS} requests within an hour, and Exact would block it for the next one; \
             nothing is sent there until {until:.0}"
        );
        Err(RemoteError::new(Fault::Rationed { until }, message))
    }

    fn interpret(&self, call: &Call, reply: &mut Reply) {
        if let Some(wait) = quota_wait(reply) {
            reply.imply_wait(wait);
        }
        reply.diagnosis = match reply.status.as_u16() {
            429 => Some(Diagnosis::new(None, "the division's calls for this minute or day are used up")),
            403 => Some(forbidden(call, reply)),
            500.. => maintenance(reply),
            200..300 if reply.is_html() || holds_error(reply) => {
                maintenance(reply).or_else(|| Some(Diagnosis::new(Fault::Unclear, "Exact is down")))
            }
            _ => None,
        };
    }

    async fn after_reply(&self, call: &Call, reply: &Reply) {
        if matches!(reply.status.as_u16(), 400 | 401 | 403 | 404)
            && let Err(error) = self.count_error(call).await
        {
            tracing::warn!(%error, "an error could not be counted");
        }
    }
}

/// A header that is missing does not mean zero, and a 429 can come with calls to spare.
fn quota_wait(reply: &Reply) -> Option<SignedDuration> {
    let number = |quota: &str, part: &str| reply.header(format!("{quota}-{part}"))?.parse::<i64>().ok();
    let until_reset = |quota: &str| {
        let reset = number(quota, "reset").and_then(|milliseconds| Timestamp::from_millisecond(milliseconds).ok());
        let wait = reset.map(|reset| reset.duration_since(reply.time())).filter(|wait| !wait.is_negative());
        wait.map_or(UNKNOWN_WAIT, |wait| wait + MARGIN)
    };
    let used_up = [MINUTE, DAY].into_iter().filter(|quota| number(quota, "remaining").is_some_and(|left| left <= 0));
    used_up.map(until_reset).max().or_else(|| (reply.status == 429).then(|| until_reset(MINUTE)))
}

/// In an outage, an error object can stand in the middle of the data. Within a value, its quotes would be escaped.
fn holds_error(reply: &Reply) -> bool {
    str::from_utf8(&reply.body).is_ok_and(|body| body.contains(r#""error":"#))
}

/// Only a failure starts the wait, so a night without maintenance costs no time.
fn maintenance(reply: &mut Reply) -> Option<Diagnosis> {
    let now = reply.time().in_tz("Europe/Amsterdam").ok()?.time();
    let (start, end) = (time(4, 0, 0, 0), time(4, 30, 0, 0));
    (start..end).contains(&now).then(|| {
        let until = reply.imply_wait(end.duration_since(now));
        Diagnosis::new(Fault::Throttled { until }, "Exact is in its nightly maintenance, until 04:30 Amsterdam time")
    })
}

fn forbidden(call: &Call, reply: &Reply) -> Diagnosis {
    let advice = match reply.header("reason").unwrap_or_default() {
        "BlockedUser" | "InactiveUser" => "the Exact user who gave consent is blocked or inactive",
        "BlockedCustomer" | "LicenseExpired" => "the Exact licence is blocked or has expired",
        "DivisionBlocked" => "the division is blocked",
        "NoDivisionAccess" => "the Exact user cannot open this division, or has given no consent for it",
        _ if call.url.path().ends_with("/sync/Deleted") => {
            "the app needs the scope \"Organization administration\" to read deletes"
        }
        _ if String::from_utf8_lossy(&reply.body).contains("Scope") => {
            let advice = "the app lacks the scope for this endpoint; add it in its registration";
            return Diagnosis::lacks_rights(call, advice);
        }
        _ => return Diagnosis::lacks_rights(call, "the Exact user lacks the right for this endpoint"),
    };
    Diagnosis::new(Fault::Access, advice)
}
