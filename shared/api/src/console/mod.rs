//! The web console: pages that the server renders, over the same operations as the API.
//!
//! Every path has one segment, and every link is relative, so the console works behind any prefix.

mod configuration;
mod execution;
mod page;
mod partitions;
mod queue;
mod records;
mod session;
mod templates;
mod verification;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use erpsync_engine::Engine;

use self::page::Page;
use crate::access::Permission::{
    BothRead, ConfigurationFull, ConfigurationRead, EitherRead, ExecutionFull, ExecutionRead,
};
use crate::http::BoxedHandler;

const ROWS_PER_PAGE: usize = 50;
/// How long a page that scans many records works before it replies. Its script then loads the next part.
const TIME_PER_PART: Duration = Duration::from_millis(150);

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

const ASSETS: [(&str, &str, &str); 3] = [
    ("/console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// Every page but that for signing in. A permission of `None` admits whoever is signed in.
fn pages() -> Vec<Page> {
    const GET: MethodFilter = MethodFilter::GET;
    const POST: MethodFilter = MethodFilter::POST;
    vec![
        Page::new(GET, "/", None, execution::overview),
        Page::new(POST, "/sign-out", None, session::sign_out),
        Page::new(POST, "/switch", Some(ExecutionFull), execution::switch),
        Page::new(POST, "/start", Some(ExecutionFull), execution::start),
        Page::new(GET, "/runs", Some(ExecutionRead), execution::runs),
        Page::new(GET, "/run", Some(ExecutionRead), execution::run),
        Page::new(POST, "/cancel", Some(ExecutionFull), execution::cancel),
        Page::new(GET, "/audit", Some(EitherRead), execution::audit),
        Page::new(GET, "/partitions", Some(ExecutionRead), partitions::list),
        Page::new(GET, "/partition", Some(ExecutionRead), partitions::detail),
        Page::new(POST, "/assume-live", Some(ExecutionFull), partitions::assume_live),
        Page::new(GET, "/rows", Some(ExecutionRead), partitions::rows),
        Page::new(GET, "/diff", Some(ExecutionRead), partitions::diff),
        Page::new(GET, "/queue", Some(ExecutionRead), queue::list),
        Page::new(GET, "/pass", Some(ExecutionRead), queue::pass),
        Page::new(POST, "/synchronize", Some(ExecutionFull), queue::synchronize),
        Page::new(POST, "/mend", Some(ExecutionFull), queue::mend),
        Page::new(GET, "/verification", Some(ExecutionRead), verification::show),
        Page::new(POST, "/verify", Some(ExecutionFull), verification::start),
        Page::new(GET, "/records", Some(ExecutionRead), records::search),
        Page::new(GET, "/record", Some(ExecutionRead), records::trace),
        Page::new(POST, "/link", Some(ExecutionFull), records::link),
        Page::new(GET, "/configuration", Some(ConfigurationRead), configuration::editor),
        Page::new(POST, "/configuration", Some(ConfigurationFull), configuration::save),
        Page::new(GET, "/plan", Some(BothRead), configuration::plan),
        Page::new(GET, "/plan-part", Some(BothRead), configuration::plan_part),
        Page::new(POST, "/activate", Some(ConfigurationFull), configuration::activate),
        Page::new(POST, "/rollback", Some(ConfigurationFull), configuration::rollback),
        Page::new(GET, "/connections", Some(EitherRead), configuration::connections),
        Page::new(POST, "/connect", Some(ConfigurationFull), configuration::connect),
        Page::new(GET, "/connect", Some(ConfigurationFull), configuration::consent),
        Page::new(GET, "/tokens", Some(ConfigurationFull), configuration::tokens),
        Page::new(POST, "/tokens", Some(ConfigurationFull), configuration::revoke),
    ]
}

pub(crate) fn router(engine: &Arc<Engine>) -> Router {
    let shared = engine.clone();
    let sign_in = BoxedHandler::new(move |request| session::sign_in(shared.clone(), request));
    let mut router = Router::new().route("/sign-in", get(BoxedHandler::new(session::sign_in_page)).post(sign_in));
    for page in pages() {
        let (path, method) = (page.path, page.method);
        let (page, engine) = (Arc::new(page), engine.clone());
        let handler = BoxedHandler::new(move |request| session::serve_page(engine.clone(), page.clone(), request));
        router = router.route(path, on(method, handler));
    }
    for (path, kind, content) in ASSETS {
        let asset = BoxedHandler::immediate(move || ([(header::CONTENT_TYPE, kind)], content).into_response());
        router = router.route(path, get(asset));
    }
    router.route_layer(map_response(add_security_headers))
}

async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With `no-referrer`, a browser would send no `Origin` with a form.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
