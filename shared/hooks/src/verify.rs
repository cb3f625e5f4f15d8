//! Whether a request comes from someone who has the secret. Every comparison takes constant time.

use axum::http::{HeaderMap, Method};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::receiver::parameter;
use crate::refusal::Refusal;

const TOLERANCE_SECONDS: u64 = 5 * 60;

const USUAL_HMAC_HEADERS: &[&str] = &[
    "x-signature",
    "x-signature-256",
    "x-hub-signature-256",
    "x-webhook-signature",
    "x-hmac-signature",
    "x-hmac-sha256",
    "x-shopify-hmac-sha256",
    "x-wc-webhook-signature",
];

pub const NO_MATCH: Refusal = Refusal::Unauthentic("the signature does not match");

/// A request that is not verified yet.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub method: &'a Method,
    pub query: &'a str,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

impl Message<'_> {
    /// A parameter of the query, unless it is empty.
    pub fn parameter(&self, name: &str) -> Option<String> {
        parameter(self.query, name)
    }

    /// Each value of a header.
    pub fn values(&self, name: &str) -> Vec<&str> {
        let values = self.headers.get_all(name).iter();
        values.filter_map(|value| str::from_utf8(value.as_bytes()).ok()).map(str::trim).collect()
    }

    pub(crate) fn verify_standard(&self, secret: &str, now: Timestamp) -> Result<(), Refusal> {
        let keys = standard_keys(secret)?;
        let headers = ["webhook", "svix"].into_iter().find_map(|prefix| {
            let [id, sent, signatures] =
                ["id", "timestamp", "signature"].map(|name| self.values(&format!("{prefix}-{name}")));
            Some((*id.first()?, *sent.first()?, Some(signatures).filter(|values| !values.is_empty())?))
        });
        let (id, sent, signatures) =
            headers.ok_or(Refusal::Unauthentic("webhook-id, webhook-timestamp or webhook-signature is missing"))?;
        let second: i64 = sent.parse().map_err(|_| Refusal::Unauthentic("the timestamp is not in whole seconds"))?;
        if second.abs_diff(now.as_second()) > TOLERANCE_SECONDS {
            return Err(Refusal::Unauthentic("the timestamp is more than 5 minutes from now"));
        }
        // A function URL joins repeated headers with commas.
        let signatures = signatures.iter().flat_map(|list| list.split("v1,").skip(1));
        let given: Vec<Vec<u8>> = signatures.filter_map(|rest| from_base64(rest.split([' ', ',']).next()?)).collect();
        let signed = [id.as_bytes(), b".", sent.as_bytes(), b".", self.body];
        keys.iter().any(|key| is_among(&sign(key, &signed), &given)).then_some(()).ok_or(NO_MATCH)
    }

    pub fn verify_hmac(&self, secret: &str, header: Option<&str>) -> Result<(), Refusal> {
        let names = header.as_ref().map_or(USUAL_HMAC_HEADERS, std::slice::from_ref);
        let values: Vec<&str> = names.iter().flat_map(|name| self.values(name)).collect();
        if values.is_empty() {
            return Err(Refusal::Unauthentic("the signature's header is missing; `webhook.header` names it"));
        }
        let encoded = values.into_iter().map(|value| after_prefix(value, "sha256=").unwrap_or(value));
        let given: Vec<Vec<u8>> =
            encoded.filter_map(|text| hex::decode(text).ok().or_else(|| from_base64(text))).collect();
        is_among(&sign(secret.as_bytes(), &[self.body]), &given).then_some(()).ok_or(NO_MATCH)
    }

    pub(crate) fn verify_token(&self, secret: &str, header: Option<&str>) -> Result<(), Refusal> {
        let values = self.values(header.unwrap_or("authorization"));
        // A token is often pasted into the address as it is, so its `+` is no space.
        let query_token = parameter(&self.query.replace('+', "%2B"), "token");
        let mut tokens: Vec<&str> = values.iter().filter_map(|value| after_prefix(value, "bearer ")).collect();
        match header {
            Some(_) => tokens.extend(values),
            None => tokens.extend(query_token.as_deref()),
        }
        if tokens.is_empty() {
            return Err(Refusal::Unauthentic("the token is missing"));
        }
        is_secret(secret, &tokens).then_some(()).ok_or(Refusal::Unauthentic("the token does not match"))
    }
}

/// Digests are equally long, so not even the secret's length shows.
pub fn is_secret(secret: &str, tokens: &[&str]) -> bool {
    let digest = |token: &str| Sha256::digest(token.trim()).to_vec();
    is_among(&digest(secret), &tokens.iter().map(|token| digest(token)).collect::<Vec<_>>())
}

/// Without `whsec_`, some senders decode the secret and others use its text.
fn standard_keys(secret: &str) -> Result<Vec<Vec<u8>>, Refusal> {
    let decode = |text: &str| from_base64(text.trim()).filter(|key| !key.is_empty());
    match secret.strip_prefix("whsec_") {
        Some(encoded) => decode(encoded)
            .map(|key| vec![key])
            .ok_or_else(|| Refusal::Unavailable("what follows `whsec_` in the webhook's secret is not base64".into())),
        None => Ok(decode(secret).into_iter().chain([secret.into()]).collect()),
    }
}

pub fn sign(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().to_vec()
}

pub fn is_among(expected: &[u8], given: &[Vec<u8>]) -> bool {
    given.iter().any(|candidate| candidate.ct_eq(expected).into())
}

/// Either alphabet, padded or not.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.trim_end_matches('=').replace('-', "+").replace('_', "/")).ok()
}

fn after_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    text.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
}
