//! The web console: pages that the server renders, over the same operations as the API.
//!
//! Every address is one name below the root, and every link is relative, so it works behind any prefix.

mod configuration;
mod execution;
mod page;
mod partitions;
mod queue;
mod records;
mod session;
mod templates;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};
use erpsync_engine::Engine;

use crate::access::Permission::{
    self, BothRead, ConfigurationFull, ConfigurationRead, EitherRead, ExecutionFull, ExecutionRead,
};

const ROWS_PER_PAGE: usize = 50;
/// For what goes through many records. The page then asks for the next part by itself.
const TIME_PER_PART: Duration = Duration::from_millis(150);

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

const ASSETS: [(&str, &str, &str); 3] = [
    ("/console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

type Methods = MethodRouter<Arc<Engine>>;

/// `None` is for whoever is signed in.
fn pages() -> Vec<(&'static str, Option<Permission>, Methods)> {
    vec![
        ("/", None, get(execution::overview)),
        ("/sign-out", None, post(session::sign_out)),
        ("/switch", Some(ExecutionFull), post(execution::switch)),
        ("/start", Some(ExecutionFull), post(execution::start)),
        ("/runs", Some(ExecutionRead), get(execution::runs)),
        ("/run", Some(ExecutionRead), get(execution::run)),
        ("/cancel", Some(ExecutionFull), post(execution::cancel)),
        ("/audit", Some(EitherRead), get(execution::audit)),
        ("/partitions", Some(ExecutionRead), get(partitions::list)),
        ("/partition", Some(ExecutionRead), get(partitions::one)),
        ("/assume-live", Some(ExecutionFull), post(partitions::assume_live)),
        ("/rows", Some(ExecutionRead), get(partitions::rows)),
        ("/diff", Some(ExecutionRead), get(partitions::diff)),
        ("/queue", Some(ExecutionRead), get(queue::list)),
        ("/pass", Some(ExecutionRead), get(queue::pass)),
        ("/synchronize", Some(ExecutionFull), post(queue::synchronize)),
        ("/mend", Some(ExecutionFull), post(queue::mend)),
        ("/records", Some(ExecutionRead), get(records::search)),
        ("/record", Some(ExecutionRead), get(records::story)),
        ("/link", Some(ExecutionFull), post(records::link)),
        ("/configuration", Some(ConfigurationRead), get(configuration::editor)),
        ("/configuration", Some(ConfigurationFull), post(configuration::save)),
        ("/plan", Some(BothRead), get(configuration::plan)),
        ("/plan-part", Some(BothRead), get(configuration::plan_part)),
        ("/activate", Some(ConfigurationFull), post(configuration::activate)),
        ("/rollback", Some(ConfigurationFull), post(configuration::rollback)),
        ("/connections", Some(EitherRead), get(configuration::connections)),
        ("/connect", Some(ConfigurationFull), post(configuration::connect).get(configuration::consent)),
        ("/tokens", Some(ConfigurationFull), get(configuration::tokens).post(configuration::revoke)),
    ]
}

pub(crate) fn router(engine: Arc<Engine>) -> Router {
    let mut router = Router::new().route("/sign-in", get(session::sign_in_page).post(session::sign_in));
    for (path, permission, methods) in pages() {
        router =
            router.route(path, methods.route_layer(from_fn_with_state((engine.clone(), permission), session::admit)));
    }
    for (path, kind, content) in ASSETS {
        router = router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], content)));
    }
    router.route_layer(DefaultBodyLimit::max(crate::BODY_BYTES)).route_layer(map_response(harden)).with_state(engine)
}

async fn harden(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With `no-referrer`, a browser would not say where a form comes from.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
