//! Signs each request, and explains failures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use erpsync_core::platform::Clock;
use erpsync_http::{Call, Client, Diagnosis, Fault, Middleware, Reply, Scrubber};
use reqwest::RequestBuilder;
use reqwest::header::AUTHORIZATION;
use serde_json::Value;

use super::{Integration, errors};

/// The width of Magento's column.
const NONCE_LENGTH: usize = 32;
const NOTICEABLE_SKEW_SECONDS: i64 = 60;
const GRANT: &str = "grant it under System > Extensions > Integrations > API, and reauthorize";
const HINTS: [(&str, &str); 5] = [
    ("Maximum items of type", "raise the shop's web API input limits, or use `batch: {async: true}`"),
    ("Maximum SearchCriteria pageSize", "lower the source's `paging.size`"),
    ("Could not save Source Item", "check that the shop has this `source_code`"),
    ("unable to be saved", "the cause is in the shop's var/log/exception.log"),
    (errors::NO_ROUTE, "the shop lacks this part of the API, or `url` is not its root"),
];

pub(crate) struct ShopMiddleware {
    /// `None` if the connection's `auth` is a bearer token or the like, which the client adds.
    integration: Option<Integration>,
    clock: Arc<dyn Clock>,
    scrubber: Arc<Scrubber>,
    /// How many seconds the shop's clock is ahead, once it has refused a timestamp.
    skew: AtomicI64,
    was_admitted: AtomicBool,
}

impl ShopMiddleware {
    pub(crate) fn new(client: &Client, integration: Option<Integration>) -> Self {
        let (clock, scrubber) = (client.clock.clone(), client.scrubber.clone());
        Self { integration, clock, scrubber, skew: AtomicI64::default(), was_admitted: AtomicBool::default() }
    }

    /// Magento gives a missing permission and a refused bearer token the same answer.
    fn unauthorized(&self, call: &Call, said: &str, permission: Option<&str>) -> Diagnosis {
        let advice = match (&self.integration, permission) {
            (Some(_), Some(permission)) => {
                return Diagnosis::lacks_rights(call, format!("{} {permission}: {GRANT}", errors::LACKS_PERMISSION));
            }
            (Some(_), None) if said.contains("signature") => format!(
                "Magento refuses the signature: check `consumer_secret` and `token_secret`, and that `url` has the \
                 scheme and host that the shop sees behind any proxy: {said}"
            ),
            (Some(_), None) => format!(
                "Magento refuses the credentials: check `consumer_key` and `access_token`, and that the integration \
                 is active: {said}"
            ),
            (None, Some(permission)) if self.was_admitted.load(Ordering::Relaxed) => {
                format!("the token lacks the permission {permission}, unless it has just expired: {GRANT}")
            }
            (None, _) => format!(
                "Magento refuses the bearer token. An integration's token is refused while \
                 `oauth/consumer/enable_integration_as_bearer` is off, so switch that on or use the four OAuth keys. \
                 Or else the token is wrong, has expired, or lacks the permission {}",
                permission.unwrap_or("for this request")
            ),
        };
        Diagnosis::new(Fault::Access, advice)
    }

    fn diagnosis(&self, call: &Call, reply: &Reply) -> Option<Diagnosis> {
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let Some(said) = errors::said(&body).map(|said| self.scrubber.scrub(&said)) else {
            let advice = "the web server answered, and not Magento: check that `url` is the shop's root";
            return reply.is_gone().then(|| Diagnosis::new(None, advice));
        };
        Some(if reply.status == 401 {
            let permission = body["parameters"]["resources"].as_str().map(|name| self.scrubber.scrub(name));
            self.unauthorized(call, &said, permission.as_deref())
        } else if said.contains("oauth_timestamp") {
            let skew = reply.time().duration_since(self.clock.now()).as_secs();
            self.skew.store(skew, Ordering::Relaxed);
            let advice = format!("the shop's clock and this one are too far apart: {said}");
            Diagnosis { is_transient: skew.abs() > NOTICEABLE_SKEW_SECONDS, ..Diagnosis::new(Fault::Access, advice) }
        } else if errors::is_transient(&said) {
            Diagnosis { is_transient: true, ..Diagnosis::new(Fault::Unclear, said) }
        } else if let Some((_, hint)) = HINTS.iter().find(|(fragment, _)| said.contains(fragment)) {
            Diagnosis::new(None, format!("{}: {hint}", said.trim_end_matches('.')))
        } else {
            Diagnosis::new(None, said)
        })
    }
}

impl Middleware for ShopMiddleware {
    fn prepare(&self, request: RequestBuilder, call: &Call) -> RequestBuilder {
        let Some(integration) = &self.integration else { return request };
        let nonce: String = std::iter::repeat_with(fastrand::alphanumeric).take(NONCE_LENGTH).collect();
        let second = self.clock.now().as_second() + self.skew.load(Ordering::Relaxed);
        request.header(AUTHORIZATION, integration.authorization(&call.method, &call.url, &nonce, second))
    }

    fn interpret(&self, call: &Call, reply: &mut Reply) {
        if reply.status.is_success() {
            self.was_admitted.store(true, Ordering::Relaxed);
        } else {
            reply.diagnosis = self.diagnosis(call, reply);
        }
    }
}
