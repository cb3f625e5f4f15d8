//! Signing in and out, and the checks that come before every other page.

use std::sync::Arc;

use axum::body::{Bytes, to_bytes};
use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use erpsync_engine::{Engine, Error};
use serde_json::json;
use subtle::ConstantTimeEq;

use super::page::{Fields, Page, PageResult, Visit, address};
use super::templates;
use crate::Operator;
use crate::access::Caller;
use crate::access::sessions::{self, Session};
use crate::error::Refusal;
use crate::http::BODY_BYTES;

const COOKIE: &str = "erpsync_session";
const FOREIGN_FORM: &str = "This form was not sent from a page of this session. Load the page again, and repeat it.";

/// Checks the session, a form's origin and the permission, and then calls the page.
/// The body is read only once the session is known.
pub(super) async fn serve_page(engine: Arc<Engine>, page: Arc<Page>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let session = match sessions::find(&engine, secret_in(&parts.headers)).await {
        Ok(Some(session)) => session,
        Ok(None) => {
            return Redirect::to(&address("sign-in", &[("then", return_address(&parts).as_deref())])).into_response();
        }
        Err(error) => return unavailable(&error),
    };
    let is_write = !matches!(parts.method, Method::GET | Method::HEAD);
    let encoded = match is_write {
        true => to_bytes(body, BODY_BYTES).await.ok(),
        false => Some(parts.uri.query().unwrap_or_default().to_owned().into()),
    };
    let fields = Fields::of(encoded.as_deref().unwrap_or_default());
    let has_csrf_token =
        bool::from(fields.get("proof").unwrap_or_default().as_bytes().ct_eq(session.csrf_token.as_bytes()));
    let caller = Caller::from(&session.token);
    let operator = Operator { engine, name: caller.name.clone() };
    let visit = Arc::new(Visit { operator, caller, session, headers: parts.headers, fields });
    let result = if encoded.is_none() {
        Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "A form has at most 4 MiB."))
    } else if is_write && (!has_csrf_token || is_from_another_site(&visit.headers)) {
        Err(Refusal::new(StatusCode::FORBIDDEN, FOREIGN_FORM))
    } else if let Some(why) = page.permission.and_then(|permission| visit.caller.denial(permission)) {
        Err(Refusal::new(StatusCode::FORBIDDEN, why))
    } else {
        (page.handler)(visit.clone()).await
    };
    result.unwrap_or_else(|refusal| visit.show_error(refusal))
}

pub(super) async fn sign_in_page(request: Request) -> Response {
    let fields = Fields::of(request.uri().query().unwrap_or_default().as_bytes());
    sign_in_form(StatusCode::OK, None, fields.get("then"))
}

pub(super) async fn sign_in(engine: Arc<Engine>, mut request: Request) -> Response {
    let headers = request.headers().clone();
    DefaultBodyLimit::max(BODY_BYTES).apply(&mut request);
    let fields = match Bytes::from_request(request, &()).await {
        Ok(body) => Fields::of(&body),
        Err(rejection) => return rejection.into_response(),
    };
    let then = fields.get("then");
    if is_from_another_site(&headers) {
        return sign_in_form(StatusCode::FORBIDDEN, Some("Another site has sent this form. Sign in here."), None);
    }
    match sessions::open(&engine, fields.get("token").unwrap_or_default().trim()).await {
        Ok(Some(secret)) => {
            let cookie = cookie(&headers, &secret, Session::LIFETIME.as_secs());
            (cookie, Redirect::to(then.filter(|then| is_own_page(then)).unwrap_or("./"))).into_response()
        }
        Ok(None) => sign_in_form(StatusCode::UNAUTHORIZED, Some("This token is unknown, expired or revoked."), then),
        Err(error) => unavailable(&error),
    }
}

pub(super) async fn sign_out(visit: Arc<Visit>) -> PageResult {
    sessions::close(visit.engine(), secret_in(&visit.headers)).await?;
    Ok((cookie(&visit.headers, "", 0), Redirect::to("sign-in")).into_response())
}

fn sign_in_form(status: StatusCode, why: Option<&str>, then: Option<&str>) -> Response {
    (status, templates::render("sign-in.html", &json!({"why": why, "then": then}))).into_response()
}

/// The cause may name the store, which an unauthenticated caller must not learn.
fn unavailable(error: &Error) -> Response {
    tracing::error!(%error, "a session could not be checked");
    let why = "Nobody can be signed in just now. Try again in a moment.";
    sign_in_form(StatusCode::SERVICE_UNAVAILABLE, Some(why), None)
}

/// Without a `Path`, the browser limits the cookie to the prefix that the console is served under.
fn cookie(headers: &HeaderMap, secret: &str, seconds: u64) -> [(header::HeaderName, String); 1] {
    let starts_with =
        |name: &str, start: &str| headers.get(name).is_some_and(|value| value.as_bytes().starts_with(start.as_bytes()));
    let secure =
        if starts_with("origin", "https:") || starts_with("x-forwarded-proto", "https") { "; Secure" } else { "" };
    [(header::SET_COOKIE, format!("{COOKIE}={secret}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))]
}

fn secret_in(headers: &HeaderMap) -> &str {
    let cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    cookies.filter_map(|cookie| cookie.trim().split_once('=')).find(|(name, _)| *name == COOKIE).unwrap_or_default().1
}

/// Browsers send `Sec-Fetch-Site` only to https and loopback. Elsewhere `Origin` is compared with the host.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").map(|(_, host)| host) != text("x-forwarded-host").or(text("host"))
        }
        (None, None) => false,
    }
}

/// The page to return to after signing in.
fn return_address(parts: &Parts) -> Option<String> {
    let page = parts.uri.path_and_query()?.as_str().strip_prefix('/')?;
    (parts.method == Method::GET && is_own_page(page)).then(|| page.to_owned())
}

/// Whether it is only a page's name and a query, so that a redirect to it cannot leave the console.
fn is_own_page(address: &str) -> bool {
    let name = address.split('?').next().unwrap_or_default();
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    is_name && address.bytes().all(|byte| byte.is_ascii_graphic())
}
