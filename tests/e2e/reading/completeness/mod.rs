//! A read counts as complete only if nothing in the responses says otherwise.

mod absences;
mod counts;
mod ends;
mod odata;
mod timestamps;

use std::collections::HashMap;
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::http::{HeaderName, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::support::Project;

/// A source that answers as a test says, and one route `items` that keeps versions of it.
struct Api {
    url: String,
    state: Arc<Mutex<State>>,
    project: Project,
    _runtime: Runtime,
}

#[derive(Default)]
struct State {
    rows: Vec<Value>,
    /// For tests whose source changes its behaviour.
    is_broken: bool,
    log: Vec<String>,
}

struct ApiRequest {
    path: String,
    query: HashMap<String, String>,
}

impl ApiRequest {
    fn number(&self, name: &str) -> Option<usize> {
        self.query.get(name)?.parse().ok()
    }

    /// The key in `/items/KEY`.
    fn key(&self) -> Option<&str> {
        self.path.strip_prefix("/items/")
    }
}

impl State {
    fn slice(&self, from: usize, size: usize) -> Vec<Value> {
        self.rows.iter().skip(from).take(size).cloned().collect()
    }

    fn get(&self, key: &str) -> Response {
        let row = self.rows.iter().find(|row| row["id"].to_string().trim_matches('"').eq_ignore_ascii_case(key));
        row.map_or_else(|| reply(404, &json!({})), ok)
    }
}

impl Api {
    fn start(count: usize, answer: impl Fn(&mut State, &ApiRequest) -> Response + Send + Sync + 'static) -> Self {
        let state = Arc::new(Mutex::new(State { rows: rows(0..count), ..State::default() }));
        let (shared, answer) = (state.clone(), Arc::new(answer));
        let handler = move |uri: Uri| async move {
            let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
            let mut state = shared.lock().expect("no answer has panicked");
            state.log.push(uri.to_string());
            answer(&mut state, &ApiRequest { path: uri.path().to_owned(), query })
        };
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime");
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("the port has an address"));
        runtime.spawn(async { axum::serve(listener, axum::Router::new().fallback(handler)).await });
        Self { url, state, project: Project::empty(), _runtime: runtime }
    }

    /// With `GET /items` as the list of a REST source that has these members too.
    #[track_caller]
    fn rest(
        count: usize,
        source: &str,
        answer: impl Fn(&mut State, &ApiRequest) -> Response + Send + Sync + 'static,
    ) -> Self {
        let api = Self::start(count, answer);
        api.read_as(source);
        api
    }

    #[track_caller]
    fn read_as(&self, source: &str) {
        let list = "list: {request: GET /items, query: {since: '${since}'}}";
        self.configure(&format!("type: rest, url: '{}'", self.url), &format!("{list}, {source}"));
    }

    #[track_caller]
    fn configure(&self, connection: &str, source: &str) {
        self.activate(&format!(
            "version: 1\nconnections:\n  erp: {{{connection}}}\nroutes:\n  items: {{source: {{connection: erp, key: id, {source}}}}}\n"
        ));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no answer has panicked")
    }

    fn take_log(&self) -> Vec<String> {
        std::mem::take(&mut self.state().log)
    }

    fn kept(&self) -> usize {
        self.rows("items").len()
    }

    /// A full run must succeed, and leave just the source's rows.
    #[track_caller]
    fn assert_reads_all(&self) {
        self.run_full().exits(0);
        let mut rows = self.state().rows.clone();
        rows.sort_by_key(|row| row["id"].as_u64());
        assert_eq!(self.rows("items"), rows);
    }
}

impl Deref for Api {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

fn rows(ids: Range<usize>) -> Vec<Value> {
    ids.map(|id| json!({"id": id, "price": 7 + id % 3, "at": "2020-01-02T03:04:05Z"})).collect()
}

fn reply(status: u16, body: &Value) -> Response {
    (StatusCode::from_u16(status).expect("a status"), body.to_string()).into_response()
}

fn ok(body: &Value) -> Response {
    reply(200, body)
}

/// The rows at `data`, beside the members of `about`.
fn listed(rows: Vec<Value>, mut about: Value) -> Response {
    about["data"] = rows.into();
    ok(&about)
}

fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(HeaderName::from_static(name), value.parse().expect("a header's value"));
    response
}
