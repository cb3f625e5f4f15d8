//! Consent and tokens, for one app and one user.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use url::{Url, form_urlencoded};

use super::{ExactOnline, ExactOptions};
use crate::{Reply, Request, outbound};

const CODE_LIFE: SignedDuration = SignedDuration::from_mins(3);
const REFRESH_LIFE: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Default)]
pub(super) struct Tokens {
    /// Each with its expiry and redirect URL.
    codes: HashMap<String, (Timestamp, String)>,
    expiries: HashMap<String, Timestamp>,
    /// The refresh tokens since the last consent. Only the last one works.
    chain: Vec<String>,
    refreshed_at: Timestamp,
    refreshable_at: Timestamp,
    pub last_redirect: Option<String>,
    pub issued: usize,
}

impl Tokens {
    pub(super) fn consent(&mut self, request: &Request, options: &ExactOptions, now: Timestamp) -> Reply {
        let refuse = |reason: &str| Reply::new(400, "text/html", format!("<html><body>{reason}</body></html>"));
        if request.param("client_id") != Some(ExactOnline::CLIENT_ID) {
            return refuse("The client_id is not known.");
        }
        if request.param("response_type") != Some("code") {
            return refuse("The response_type is not supported.");
        }
        let redirect = request.param("redirect_uri").unwrap_or_default();
        let valid = outbound::is_callable(redirect) && options.redirect_uri.as_ref().is_none_or(|own| own == redirect);
        let Some(mut location) = Url::parse(redirect).ok().filter(|_| valid) else {
            return refuse("Callback URI is not valid.");
        };
        let code = secret("code");
        location
            .query_pairs_mut()
            .append_pair("code", &code)
            .extend_pairs(request.param("state").map(|it| ("state", it)));
        self.codes.insert(code, (now + CODE_LIFE, redirect.to_owned()));
        self.last_redirect = Some(redirect.to_owned());
        Reply::empty(302).header("location", location)
    }

    pub(super) fn grant(&mut self, request: &Request, options: &ExactOptions, now: Timestamp) -> Reply {
        let is_form = request.header("content-type").is_some_and(|it| it.contains("x-www-form-urlencoded"));
        if request.method != "POST" || !is_form {
            return refusal(400, "invalid_request", "The request must be a form-encoded POST.");
        }
        let form: HashMap<_, _> = form_urlencoded::parse(request.body.as_bytes()).collect();
        let field = |name: &str| form.get(name).map_or("", |value| &**value);
        if (field("client_id"), field("client_secret")) != (ExactOnline::CLIENT_ID, ExactOnline::CLIENT_SECRET) {
            return refusal(401, "invalid_client", "The client credentials are not valid.");
        }
        let checked = match field("grant_type") {
            "authorization_code" => self.redeem(field("code"), field("redirect_uri"), now),
            "refresh_token" => self.check_refresh(field("refresh_token"), now),
            _ => Err(refusal(400, "unsupported_grant_type", "The grant type is not supported.")),
        };
        checked.map_or_else(|refusal| refusal, |()| self.issue(options, now))
    }

    fn redeem(&mut self, code: &str, redirect: &str, now: Timestamp) -> Result<(), Reply> {
        let valid = self.codes.remove(code).filter(|(expiry, own)| now < *expiry && own == redirect);
        valid.map(|_| self.retire_chain()).ok_or_else(|| Reply::new(400, "text/html", "Bad Request"))
    }

    fn check_refresh(&self, token: &str, now: Timestamp) -> Result<(), Reply> {
        let expiry = self.refreshed_at + REFRESH_LIFE;
        Err(match self.chain.iter().rev().position(|link| link == token) {
            None => refusal(400, "invalid_grant", "Token is not allowed, because of invalid or empty chainId"),
            Some(1..) => refusal(401, "unauthorized_client", "Old refresh token used."),
            Some(0) if now >= expiry => {
                refusal(400, "invalid_request", &format!("The refresh token expired at {expiry} and it is now {now}."))
            }
            Some(0) if now < self.refreshable_at => {
                refusal(400, "access_denied", "Rate limit exceeded: access_token not expired")
                    .header("reason", "TooEarlyToRefreshTokens")
            }
            Some(0) => return Ok(()),
        })
    }

    fn issue(&mut self, options: &ExactOptions, now: Timestamp) -> Reply {
        let (access, life) = (secret("access"), options.token_life);
        self.expiries.insert(access.clone(), now + life);
        self.refreshable_at = now + life * 19 / 20;
        self.issued += 1;
        let pair = json!({
            "access_token": access,
            "token_type": "bearer",
            "expires_in": life.as_secs().to_string(),
            "refresh_token": self.extend_chain(now),
        });
        Reply::json(200, pair)
    }

    pub(super) fn extend_chain(&mut self, now: Timestamp) -> String {
        let token = secret("refresh");
        self.chain.push(token.clone());
        self.refreshed_at = now;
        token
    }

    pub(super) fn retire_chain(&mut self) {
        self.chain.clear();
        self.expire();
    }

    pub(super) fn expire(&mut self) {
        self.expiries.values_mut().for_each(|expiry| *expiry = Timestamp::MIN);
        self.refreshable_at = Timestamp::MIN;
    }

    pub(super) fn admit(&self, request: &Request, now: Timestamp) -> Result<(), Reply> {
        let credentials = request.header("authorization").and_then(|header| header.split_once(' '));
        let bearer = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let description = match bearer.and_then(|(_, token)| self.expiries.get(token)) {
            Some(&expiry) if now < expiry => return Ok(()),
            Some(_) => "The%20access%20token%20expired",
            None => "The%20access%20token%20is%20not%20valid",
        };
        let challenge = format!(r#"Bearer error="invalid_token", error_description="{description}""#);
        Err(Reply::empty(401).header("www-authenticate", challenge))
    }
}

/// With characters that a client must encode, as in the real ones.
fn secret(kind: &str) -> String {
    format!("stampNL001.{kind}!{:032x}", fastrand::u128(..))
}

pub(super) fn refusal(status: u16, error: &str, description: &str) -> Reply {
    Reply::json(status, json!({"error": error, "error_description": description}))
}
