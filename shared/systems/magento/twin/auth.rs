//! OAuth 1.0a signatures, bearer tokens and permissions.

use std::collections::{BTreeMap, HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use sha2::Sha256;

use super::{Error, MagentoOptions, Outcome};
use crate::{Request, decode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const REQUIRED: [&str; 6] = [
    "oauth_consumer_key",
    "oauth_token",
    "oauth_nonce",
    "oauth_timestamp",
    "oauth_signature_method",
    "oauth_signature",
];
const SIGNED_WRONGLY_IN_PATH: [&str; 6] = ["%2F", "%20", "%5B", "%5D", "[", "]"];

/// The four values that activating an integration yields.
#[derive(Clone, Debug)]
pub struct MagentoIntegration {
    pub consumer_key: String,
    pub consumer_secret: String,
    pub access_token: String,
    pub access_token_secret: String,
}

impl Default for MagentoIntegration {
    fn default() -> Self {
        Self {
            consumer_key: "k".repeat(32),
            consumer_secret: "csecret".into(),
            access_token: "t".repeat(32),
            access_token_secret: "tsecret".into(),
        }
    }
}

#[derive(Default)]
pub(super) struct Access {
    pub integration: MagentoIntegration,
    pub revoked: bool,
    pub denied: HashSet<String>,
    admin_tokens: HashMap<String, Timestamp>,
    nonces: HashSet<String>,
}

impl Access {
    pub(super) fn issue_admin_token(&mut self, now: Timestamp) -> String {
        let token = format!("admin-token-{:020}", self.admin_tokens.len());
        self.admin_tokens.insert(token.clone(), now + SignedDuration::from_hours(4));
        token
    }

    pub(super) fn admit(
        &mut self,
        request: &Request,
        resource: &str,
        options: &MagentoOptions,
        now: Timestamp,
    ) -> Outcome<()> {
        let known = match request.header("authorization").and_then(|header| header.split_once(' ')) {
            Some((scheme, fields)) if scheme.eq_ignore_ascii_case("oauth") => {
                self.verify(request, fields, options, now)?;
                true
            }
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                self.admin_tokens.get(token).is_some_and(|&expiry| now < expiry)
                    || options.integration_as_bearer && !self.revoked && token == self.integration.access_token
            }
            _ => false,
        };
        if known && !self.denied.contains(resource) {
            return Ok(());
        }
        Err(Error::new(401, "The consumer isn't authorized to access %resources.").with(json!({"resources": resource})))
    }

    fn verify(&mut self, request: &Request, fields: &str, options: &MagentoOptions, now: Timestamp) -> Outcome<()> {
        let fields = fields.split(',').filter_map(|field| field.trim().split_once('='));
        let mut pairs: BTreeMap<_, _> =
            fields.map(|(name, value)| (decode(name), decode(value.trim_matches('"')))).collect();
        pairs.remove("realm");
        if let Some(name) = REQUIRED.iter().find(|name| pairs.get(**name).is_none_or(String::is_empty)) {
            return Err(Error::required(name));
        }
        let [consumer, token, nonce, timestamp, method, signature] = REQUIRED.map(|name| pairs[name].clone());
        if let Some(version) = pairs.get("oauth_version").filter(|version| *version != "1.0") {
            return Err(Error::invalid("The \"%1\" Oauth version isn't supported.").with(json!([version])));
        }
        if method != "HMAC-SHA256" {
            return Err(Error::invalid("Signature method %1 is not supported").with(json!([method])));
        }
        let latest = now.as_second().saturating_add(options.timestamp_lead_seconds);
        if !timestamp.parse().is_ok_and(|second: i64| (1..=latest).contains(&second)) {
            return Err(Error::invalid("Incorrect timestamp value in the oauth_timestamp parameter"));
        }
        if nonce.chars().count() > 32 {
            return Err(Error::invalid("The nonce is longer than 32 characters."));
        }
        if consumer != self.integration.consumer_key {
            return Err(Error::new(401, "A consumer having the specified key does not exist"));
        }
        if self.revoked || token != self.integration.access_token {
            return Err(Error::new(401, "The access token is revoked or does not exist."));
        }
        if !self.nonces.insert(nonce) {
            return Err(Error::new(401, "The nonce is already being used by the consumer with ID %1").with(json!([1])));
        }
        pairs.remove("oauth_signature");
        let path = request.raw_path.to_ascii_uppercase();
        if SIGNED_WRONGLY_IN_PATH.iter().any(|part| path.contains(part)) || signature != self.sign(request, pairs) {
            return Err(Error::new(401, "The signature is invalid. Verify and try again."));
        }
        Ok(())
    }

    /// Here `+` is no space, a repeated name counts once, and a pair with a second `=` is left out.
    fn sign(&self, request: &Request, mut pairs: BTreeMap<String, String>) -> String {
        let query = request.raw_query.split('&').filter_map(|pair| pair.split_once('='));
        pairs
            .extend(query.filter(|(_, value)| !value.contains('=')).map(|(name, value)| (decode(name), decode(value))));
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort_by_cached_key(|(name, _)| natural_key(name));
        let pairs: Vec<_> = pairs.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect();
        let scheme = request.header("x-forwarded-proto").unwrap_or("http");
        let host = request.header("host").unwrap_or_default();
        let host = host.trim_end_matches(if scheme == "https" { ":443" } else { ":80" });
        let url = format!("{scheme}://{host}{}", request.raw_path);
        let MagentoIntegration { consumer_secret, access_token_secret, .. } = &self.integration;
        let key = format!("{}&{}", encode(consumer_secret), encode(access_token_secret));
        let mut mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes keys of any length");
        mac.update(format!("{}&{}&{}", request.method, encode(&url), encode(&pairs.join("&"))).as_bytes());
        STANDARD.encode(mac.finalize().into_bytes())
    }
}

/// Pads runs of digits, so that 2 sorts before 10.
fn natural_key(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 20_usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padding(run)).chain(run.iter().copied())).collect()
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
