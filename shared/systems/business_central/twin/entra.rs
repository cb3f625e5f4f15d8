//! Microsoft Entra's client-credentials grant.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::json;
use url::form_urlencoded;

use super::{BcAccess, BcOptions, Failure, Outcome, guid};
use crate::{Reply, Request};

const SCOPE: &str = "https://api.businesscentral.dynamics.com/.default";

#[derive(Default)]
pub(super) struct Entra {
    pub expiries: HashMap<String, Timestamp>,
    pub issued: usize,
}

impl Entra {
    pub(super) fn grant(&mut self, request: &Request, tenant: &str, options: &BcOptions, now: Timestamp) -> Reply {
        if let Some((status, error, code, text)) = objection(request, tenant, options) {
            let trace = guid::random();
            let description = format!("AADSTS{code}: {text} Trace ID: {trace}");
            let body =
                json!({"error": error, "error_description": description, "error_codes": [code], "trace_id": trace});
            return Reply::json(status, body);
        }
        self.issued += 1;
        let (token, lifetime) = (format!("sandbox-entra-token-{}", self.issued), options.token_lifetime);
        self.expiries.insert(token.clone(), now + lifetime);
        Reply::json(200, json!({"token_type": "Bearer", "expires_in": lifetime.as_secs(), "access_token": token}))
    }

    pub(super) fn admit(&self, request: &Request, options: &BcOptions, now: Timestamp) -> Outcome<()> {
        let token = request.header("authorization").and_then(|it| it.strip_prefix("Bearer "));
        let message = match token.and_then(|token| self.expiries.get(token)) {
            Some(&expiry) if now < expiry && options.access != BcAccess::Unregistered => return Ok(()),
            Some(&expiry) if now < expiry => "The server has rejected the client credentials.",
            _ => return Err(Failure::new(401, "Unauthorized", "The credentials provided are incorrect.")),
        };
        Err(Failure::new(401, "Authentication_InvalidCredentials", message))
    }
}

fn objection(request: &Request, tenant: &str, options: &BcOptions) -> Option<(u16, &'static str, u32, &'static str)> {
    let is_form = request.header("content-type").is_some_and(|it| it.starts_with("application/x-www-form-urlencoded"));
    let form: HashMap<_, _> = form_urlencoded::parse(request.body.as_bytes()).filter(|_| is_form).collect();
    let field = |name: &str| form.get(name).map_or("", |value| &**value);
    Some(if request.method != "POST" {
        (400, "invalid_request", 900_561, "The endpoint only accepts POST requests.")
    } else if !tenant.eq_ignore_ascii_case(&options.tenant) {
        (400, "invalid_request", 90_002, "The tenant was not found.")
    } else if ["grant_type", "client_id", "scope"].into_iter().any(|name| field(name).is_empty()) {
        (400, "invalid_request", 900_144, "The request body must contain 'grant_type', 'client_id' and 'scope'.")
    } else if field("grant_type") != "client_credentials" {
        (400, "unsupported_grant_type", 70_003, "The grant type is not supported.")
    } else if field("client_id") != options.client_id {
        (400, "unauthorized_client", 700_016, "The application was not found in the directory.")
    } else if field("client_secret") != options.client_secret {
        (401, "invalid_client", 7_000_215, "Invalid client secret provided.")
    } else if options.secret_expired {
        (401, "invalid_client", 7_000_222, "The provided client secret keys are expired.")
    } else if field("scope") != SCOPE {
        (400, "invalid_scope", 70_011, "The provided value for 'scope' is not valid.")
    } else {
        return None;
    })
}
