//! Signing in and out, and what every other page checks first.

use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use erpsync_engine::{Engine, Error};
use serde_json::json;
use subtle::ConstantTimeEq;

use super::page::{Fields, Shown, Stopped, Visit, Visiting, address};
use super::templates;
use crate::Operator;
use crate::access::Permission;
use crate::access::sessions::{self, Session};
use crate::handlers::Shared;

const COOKIE: &str = "erpsync_session";
const FOREIGN: &str = "This form was not sent from a page of this session. Load the page again, and repeat it.";

/// A stranger's body is never read.
pub(super) async fn admit(
    State((engine, permission)): State<(Arc<Engine>, Option<Permission>)>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let session = match sessions::find(&engine, secret_in(&parts.headers)).await {
        Ok(Some(session)) => session,
        Ok(None) => return Redirect::to(&address("sign-in", [("then", way_back(&parts).as_deref())])).into_response(),
        Err(error) => return unavailable(&error),
    };
    let is_write = !matches!(parts.method, Method::GET | Method::HEAD);
    let encoded = match is_write {
        true => to_bytes(body, crate::BODY_BYTES).await.ok(),
        false => Some(parts.uri.query().unwrap_or_default().to_owned().into()),
    };
    let fields = Fields::of(encoded.as_deref().unwrap_or_default());
    let is_proven = bool::from(fields.get("proof").unwrap_or_default().as_bytes().ct_eq(session.proof.as_bytes()));
    let visit = Arc::new(Visit { operator: Operator { engine, name: session.token.name.clone() }, session, fields });
    let stopped = match permission.and_then(|permission| visit.denial(permission)) {
        _ if encoded.is_none() => Some(Stopped(StatusCode::PAYLOAD_TOO_LARGE, "A form has at most 4 MiB.".into())),
        _ if is_write && (!is_proven || is_from_another_site(&parts.headers)) => {
            Some(Stopped(StatusCode::FORBIDDEN, FOREIGN.into()))
        }
        denial => denial.map(|why| Stopped(StatusCode::FORBIDDEN, why)),
    };
    if let Some(stopped) = stopped {
        return visit.explain(stopped);
    }
    parts.extensions.insert(visit.clone());
    let mut response = next.run(Request::from_parts(parts, Body::empty())).await;
    response.extensions_mut().remove::<Stopped>().map_or(response, |stopped| visit.explain(stopped))
}

pub(super) async fn sign_in_page(request: Request) -> Response {
    let fields = Fields::of(request.uri().query().unwrap_or_default().as_bytes());
    sign_in_form(StatusCode::OK, None, fields.get("then"))
}

pub(super) async fn sign_in(engine: Shared, headers: HeaderMap, body: Bytes) -> Response {
    let fields = Fields::of(&body);
    let then = fields.get("then");
    if is_from_another_site(&headers) {
        return sign_in_form(StatusCode::FORBIDDEN, Some("Another site has sent this form. Sign in here."), None);
    }
    match sessions::open(&engine, fields.get("token").unwrap_or_default().trim()).await {
        Ok(Some(secret)) => {
            let cookie = cookie(&headers, &secret, Session::LASTS.as_secs());
            (cookie, Redirect::to(then.filter(|then| is_own_page(then)).unwrap_or("./"))).into_response()
        }
        Ok(None) => sign_in_form(StatusCode::UNAUTHORIZED, Some("This token is unknown, expired or revoked."), then),
        Err(error) => unavailable(&error),
    }
}

pub(super) async fn sign_out(visit: Visiting, headers: HeaderMap) -> Shown {
    sessions::close(visit.engine(), secret_in(&headers)).await?;
    Ok((cookie(&headers, "", 0), Redirect::to("sign-in")).into_response())
}

fn sign_in_form(status: StatusCode, why: Option<&str>, then: Option<&str>) -> Response {
    (status, templates::render("sign-in.html", &json!({"why": why, "then": then}))).into_response()
}

/// The cause may name the store, which is not a stranger's business.
fn unavailable(error: &Error) -> Response {
    tracing::error!(%error, "a session could not be checked");
    sign_in_form(
        StatusCode::SERVICE_UNAVAILABLE,
        Some("Nobody can be signed in just now. Try again in a moment."),
        None,
    )
}

/// Without a `Path`, the browser keeps it to the prefix that the console is under.
fn cookie(headers: &HeaderMap, secret: &str, seconds: u64) -> [(header::HeaderName, String); 1] {
    let says =
        |name: &str, start: &str| headers.get(name).is_some_and(|value| value.as_bytes().starts_with(start.as_bytes()));
    let secure = if says("origin", "https:") || says("x-forwarded-proto", "https") { "; Secure" } else { "" };
    [(header::SET_COOKIE, format!("{COOKIE}={secret}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))]
}

fn secret_in(headers: &HeaderMap) -> &str {
    let cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    cookies.filter_map(|cookie| cookie.trim().split_once('=')).find(|(name, _)| *name == COOKIE).unwrap_or_default().1
}

/// Browsers send `Sec-Fetch-Site` only to https and loopback. Elsewhere `Origin` tells.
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

fn way_back(parts: &Parts) -> Option<String> {
    let page = parts.uri.path_and_query()?.as_str().strip_prefix('/')?;
    (parts.method == Method::GET && is_own_page(page)).then(|| page.to_owned())
}

/// A name with a query, and so no address on another host.
fn is_own_page(address: &str) -> bool {
    let name = address.split('?').next().unwrap_or_default();
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    is_name && address.bytes().all(|byte| byte.is_ascii_graphic())
}
