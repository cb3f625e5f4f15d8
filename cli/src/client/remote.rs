//! Reaches the API of a deployment, or of `serve`.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use erpsync_http::urls;
use url::Url;

use crate::failure::{Failure, Result};
use crate::output::tell;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(300);

/// The pauses between tries double, and add up to about half a minute.
const RETRIES: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Remote {
    /// Without a final slash.
    pub base: String,
    http: reqwest::Client,
    has_answered: AtomicBool,
}

impl Remote {
    pub(super) fn new(address: &str) -> Result<Self> {
        let url = parse(address)?;
        let loopback = urls::is_loopback(&url);
        if url.scheme() == "http" && !loopback {
            tell("warning: --url is plain http, so the token and all data travel unencrypted");
        }
        let builder = reqwest::Client::builder()
            .default_headers(HeaderMap::from_iter([(header::AUTHORIZATION, authorization()?)]))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(RESPONSE_TIMEOUT);
        let http = if loopback { builder.no_proxy() } else { builder }.build().map_err(Failure::failed)?;
        Ok(Self { base: url.as_str().trim_end_matches('/').to_owned(), http, has_answered: AtomicBool::new(false) })
    }

    /// Retries a request that only reads, or that was throttled and so had no effect.
    pub(super) async fn call(&self, method: Method, path: &str, body: Bytes) -> Result<(StatusCode, Bytes)> {
        let mut retries = 0;
        loop {
            let response = self.call_once(method.clone(), path, body.clone()).await;
            let is_transient = match &response {
                Ok((StatusCode::TOO_MANY_REQUESTS, _)) => true,
                Ok((status, _)) => status.is_server_error() && method == Method::GET,
                // An address that has never answered is more likely mistyped than down.
                Err(_) => self.has_answered.load(Ordering::Relaxed) && method == Method::GET,
            };
            if !is_transient || retries == RETRIES {
                return response.map_err(|error| self.unreachable(&error));
            }
            tokio::time::sleep(FIRST_PAUSE * 2u32.pow(retries)).await;
            retries += 1;
        }
    }

    async fn call_once(&self, method: Method, path: &str, body: Bytes) -> reqwest::Result<(StatusCode, Bytes)> {
        let request = self.http.request(method, format!("{}{}", self.base, path.trim_end_matches('?')));
        let response = request.header(header::CONTENT_TYPE, "application/json").body(body).send().await?;
        self.has_answered.store(true, Ordering::Relaxed);
        Ok((response.status(), response.bytes().await?))
    }

    fn unreachable(&self, error: &reqwest::Error) -> Failure {
        let mut cause: &dyn Error = error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        Failure::failed(format!("{} cannot be reached: {cause}", self.base))
    }
}

/// Errors do not repeat the address, since it may hold a password.
fn parse(address: &str) -> Result<Url> {
    let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| Failure::wrong_call("--url needs an address that starts with https:// or http://"))?;
    if !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some() {
        return Err(Failure::wrong_call("--url takes no user, query or fragment; the token goes in ERPSYNC_TOKEN"));
    }
    Ok(url)
}

fn authorization() -> Result<HeaderValue> {
    let token = std::env::var("ERPSYNC_TOKEN").ok().filter(|token| !token.trim().is_empty());
    let token = token.ok_or_else(|| Failure::wrong_call("--url needs a token in the variable ERPSYNC_TOKEN"))?;
    let mut value = HeaderValue::from_str(&format!("Bearer {}", token.trim()))
        .map_err(|_| Failure::wrong_call("ERPSYNC_TOKEN holds characters that no token has"))?;
    value.set_sensitive(true);
    Ok(value)
}
