//! The requests to Exact's OAuth service, and what its answers mean.

use std::sync::Arc;
use std::time::Duration;

use erpsync_http::{Fault, RemoteError, Scrubber, Transport, exchange, json, urls};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{ACCEPT, DATE};
use serde_json::Value;
use url::Url;

pub(super) const TIMEOUT: Duration = Duration::from_secs(30);
const USUAL_LIFE: Duration = Duration::from_secs(600);

/// An app's registration in one country.
pub(crate) struct App {
    pub(crate) host: Url,
    pub(crate) client_id: String,
    pub(crate) client_secret: String,
    pub(crate) transport: Arc<Transport>,
}

pub(super) struct Granted {
    pub(super) access_token: String,
    pub(super) refresh_token: String,
    pub(super) life: Duration,
    /// By Exact's clock.
    pub(super) issued_at: Option<Timestamp>,
}

pub(super) enum TokenError {
    /// The refresh token is not spent.
    TooEarly,
    /// Only a person's new consent helps.
    Dead(String),
    /// If the request arrived, the refresh token may be spent.
    Other(RemoteError),
}

impl App {
    pub(crate) fn consent_url(&self, redirect_uri: &str, state: &str) -> Url {
        let mut url = urls::below(&self.host, "api/oauth2/auth");
        let pairs = [("client_id", &*self.client_id), ("redirect_uri", redirect_uri), ("state", state)];
        url.query_pairs_mut().extend_pairs(pairs).append_pair("response_type", "code").append_pair("force_login", "0");
        url
    }

    /// Sent once, since `secret`, which is the form's code or refresh token, works once.
    pub(super) async fn ask(&self, form: &[(&str, &str)], secret: &str) -> Result<Granted, TokenError> {
        let url = urls::below(&self.host, "api/oauth2/token");
        let scrubber = Scrubber::new([self.client_secret.clone(), secret.to_owned()]);
        let other = |fault, cause: &str| {
            let message = format!("Exact gives no token: {}", scrubber.scrub(&format!("POST {url}: {cause}")));
            TokenError::Other(RemoteError::new(fault, message).of_login())
        };
        let form = [form, &[("client_id", &*self.client_id), ("client_secret", &self.client_secret)]].concat();
        let request =
            self.transport.pool().post(url.clone()).header(ACCEPT, "application/json").timeout(TIMEOUT).form(&form);
        let answer = exchange(request).await.map_err(|failure| other(failure.fault, &failure.cause))?;
        let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let text = |name: &str| body[name].as_str().filter(|it| !it.is_empty() && !it.contains(char::is_control));
        if let (Some(access_token), Some(refresh_token)) = (text("access_token"), text("refresh_token")) {
            let seconds = json::plain(&body["expires_in"]).trim().parse::<u32>().ok();
            let date = answer.headers.get(DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
            return Ok(Granted {
                access_token: access_token.to_owned(),
                refresh_token: refresh_token.to_owned(),
                life: seconds.map_or(USUAL_LIFE, |seconds| Duration::from_secs(seconds.into())),
                issued_at: date,
            });
        }
        // The statuses vary, so the error text decides. The body itself is not shown: it may hold a token.
        let (error, description) = (text("error").unwrap_or_default(), text("error_description").unwrap_or_default());
        let reason = answer.headers.get("reason").and_then(|reason| reason.to_str().ok()).unwrap_or_default();
        let said = format!("{} {error} {description}", answer.status).trim_end().to_owned();
        let says = |words: &str| description.to_lowercase().contains(words);
        Err(match answer.status.as_u16() {
            _ if reason.starts_with("TooEarly") || says("not expired") => TokenError::TooEarly,
            400..500 if error == "invalid_grant" || says("refresh token") => TokenError::Dead(scrubber.scrub(&said)),
            400 | 401 | 403 => {
                other(Fault::Access, &format!("{said}; check `client_id`, `client_secret` and the country's `url`"))
            }
            _ => other(Fault::Unreachable, &said),
        })
    }
}
