//! The kinds of credentials that a server can demand.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde_json::json;
use url::form_urlencoded;

use super::{Reply, Request};

pub(super) const TOKEN_PATH: &str = "/oauth/token";

/// The credentials that a server asks for.
#[derive(Clone, Debug, Default)]
pub enum Auth {
    #[default]
    None,
    Basic {
        username: String,
        password: String,
    },
    Bearer(String),
    Header {
        name: String,
        value: String,
    },
    /// The client-credentials grant, at [`Server::token_url`](super::Server::token_url).
    OAuth2 {
        client_id: String,
        client_secret: String,
        lifetime: Duration,
    },
}

impl Auth {
    pub fn basic(username: &str, password: &str) -> Self {
        Self::Basic { username: username.into(), password: password.into() }
    }

    pub fn bearer(token: &str) -> Self {
        Self::Bearer(token.into())
    }

    pub fn header(name: &str, value: &str) -> Self {
        Self::Header { name: name.into(), value: value.into() }
    }

    /// Tokens last an hour on the server's clock.
    pub fn oauth2(client_id: &str, client_secret: &str) -> Self {
        let lifetime = Duration::from_secs(3600);
        Self::OAuth2 { client_id: client_id.into(), client_secret: client_secret.into(), lifetime }
    }
}

#[derive(Default)]
pub(super) struct Gate {
    pub auth: Auth,
    pub expiries: HashMap<String, Timestamp>,
    pub issued: usize,
}

impl Gate {
    /// Answers token requests, and refuses requests without valid credentials. `None` lets the request through.
    pub(super) fn intercept(&mut self, request: &Request, now: Timestamp) -> Option<Reply> {
        let bearer = credentials(request, "Bearer");
        let (admitted, scheme) = match &self.auth {
            Auth::None => return None,
            Auth::Basic { username, password } => (basic(request) == Some(format!("{username}:{password}")), "Basic"),
            Auth::Bearer(token) => (bearer == Some(token), "Bearer"),
            Auth::Header { name, value } => (request.header(name) == Some(value), "ApiKey"),
            Auth::OAuth2 { client_id, client_secret, lifetime } if request.path == TOKEN_PATH => {
                return Some(match check_grant(request, client_id, client_secret) {
                    Ok(()) => self.issue(now, *lifetime),
                    Err((status, error)) => Reply::json(status, json!({"error": error})),
                });
            }
            Auth::OAuth2 { .. } => {
                (bearer.and_then(|token| self.expiries.get(token)).is_some_and(|&expiry| now < expiry), "Bearer")
            }
        };
        (!admitted).then(|| {
            Reply::error(401, "The credentials are missing, wrong or expired")
                .header("www-authenticate", format!("{scheme} realm=\"sandbox\""))
        })
    }

    fn issue(&mut self, now: Timestamp, lifetime: Duration) -> Reply {
        self.issued += 1;
        let token = format!("sandbox-token-{}", self.issued);
        self.expiries.insert(token.clone(), now + lifetime);
        Reply::json(200, json!({"access_token": token, "token_type": "Bearer", "expires_in": lifetime.as_secs()}))
    }
}

/// RFC 6749: the client names itself in one way only, and form-encodes both halves of a Basic header.
fn check_grant(request: &Request, client_id: &str, client_secret: &str) -> Result<(), (u16, &'static str)> {
    let form: HashMap<_, _> = form_urlencoded::parse(request.body.as_bytes()).collect();
    let field = |name: &str| form.get(name).map(|value| value.to_string());
    let is_form = request.header("content-type").is_some_and(|it| it.starts_with("application/x-www-form-urlencoded"));
    let header = basic(request);
    if request.method != "POST" || !is_form || (header.is_some() && form.contains_key("client_secret")) {
        return Err((400, "invalid_request"));
    }
    let decode = |text: &str| super::message::decode(&text.replace('+', " "));
    let client = match header {
        Some(pair) => pair.split_once(':').map(|(id, secret)| (decode(id), decode(secret))),
        None => field("client_id").zip(field("client_secret")),
    };
    if client.is_none_or(|(id, secret)| id != client_id || secret != client_secret) {
        return Err((401, "invalid_client"));
    }
    match field("grant_type").as_deref() {
        Some("client_credentials") => Ok(()),
        _ => Err((400, "unsupported_grant_type")),
    }
}

fn credentials<'a>(request: &'a Request, scheme: &str) -> Option<&'a str> {
    let (given, rest) = request.header("authorization")?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(rest)
}

fn basic(request: &Request) -> Option<String> {
    String::from_utf8(STANDARD.decode(credentials(request, "Basic")?).ok()?).ok()
}
