use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use erpsync_core::Key;
use erpsync_core::config::Config;
use erpsync_core::connector::{Connectors, Fault, Operation, Outgoing, Page, Queue, RemoteError, Source, Target};
use erpsync_core::platform::{Clock, PlatformError, Secrets};
use erpsync_core::source_time::Position;
use erpsync_core::store::{Db, MemoryStore, Store};
use erpsync_core::target_reader::TargetReader;
use erpsync_systems::Registry;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::net::TcpListener;

pub(crate) const HOSTILE_KEY: &str = "O'B/1 #2+ä%";

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) method: Method,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
    /// How many requests came before.
    pub(crate) index: usize,
}

impl Seen {
    pub(crate) fn param(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.uri.query()?.as_bytes());
        pairs.find(|(own, _)| own == name).map(|(_, value)| value.into_owned())
    }

    pub(crate) fn number(&self, name: &str) -> Option<usize> {
        self.param(name)?.parse().ok()
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

pub(crate) struct Server {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Server {
    pub(crate) async fn start(answer: impl FnMut(&Seen) -> Response + Send + 'static) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (log, answer) = (seen.clone(), Arc::new(Mutex::new(answer)));
        let handler = move |method, uri, headers, body: Bytes| async move {
            let mut log = log.lock().unwrap();
            let request =
                Seen { method, uri, headers, body: String::from_utf8(body.into()).unwrap(), index: log.len() };
            log.push(request.clone());
            answer.lock().unwrap()(&request)
        };
        Self { url: serve(axum::Router::new().fallback(handler)).await, seen }
    }

    pub(crate) async fn always(status: u16, body: &str) -> Self {
        let body = body.to_owned();
        Self::start(move |_| reply(status, &body)).await
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

pub(crate) async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

pub(crate) async fn serve(router: axum::Router) -> String {
    let (listener, url) = listen().await;
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

pub(crate) fn reply(status: u16, body: impl ToString) -> Response {
    (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response()
}

pub(crate) fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().append(name, value.parse().unwrap());
    response
}

/// Secrets, and a clock that moves only when told to.
pub(crate) struct Platform {
    secrets: Mutex<HashMap<String, String>>,
    now: Mutex<Timestamp>,
}

#[async_trait]
impl Secrets for Platform {
    async fn get(&self, name: &str) -> Result<Option<String>, PlatformError> {
        Ok(self.secrets.lock().unwrap().get(name).cloned())
    }

    async fn set(&self, name: &str, value: &str) -> Result<(), PlatformError> {
        self.secrets.lock().unwrap().insert(name.into(), value.into());
        Ok(())
    }
}

impl Clock for Platform {
    fn now(&self) -> Timestamp {
        *self.now.lock().unwrap()
    }
}

/// The connection `system` and the route `items`, which reads from it and may write to it.
pub(crate) struct Setup {
    pub(crate) config: Config,
    pub(crate) connectors: Registry,
    platform: Arc<Platform>,
}

pub(crate) struct Read {
    pub(crate) rows: Vec<Value>,
    pub(crate) may_skip: bool,
    pub(crate) cursors: Vec<Value>,
}

impl Read {
    pub(crate) fn ids(&self) -> Vec<Value> {
        self.rows.iter().map(|row| row["id"].clone()).collect()
    }

    pub(crate) fn has(&self, id: impl Into<Value>) -> bool {
        self.ids().contains(&id.into())
    }
}

impl Setup {
    /// `connection` and `source` are YAML members; `target` is a whole member of the route, or empty.
    pub(crate) fn new(kind: &str, url: &str, connection: &str, source: &str, target: &str) -> Self {
        let yaml = format!(
            "version: 1\nconnections:\n  system: {{type: {kind}, url: '{url}', {connection}}}\n\
             routes:\n  items: {{source: {{connection: system, {source}}}, {target}}}\n"
        );
        let checked =
            erpsync_config::check(erpsync_systems::SYSTEMS, "test.yaml", &yaml, &mut |_| Err("no files".into()));
        let config = checked.unwrap_or_else(|problems| panic!("{}", problems[0].rendered)).config;
        let now = Mutex::new("2031-05-06T12:00:00Z".parse().unwrap());
        let platform = Arc::new(Platform { secrets: Mutex::default(), now });
        Self::on(config, platform, Arc::new(MemoryStore::default()))
    }

    fn on(config: Config, platform: Arc<Platform>, store: Arc<dyn Store>) -> Self {
        let db = Db::new(store, fastrand::u64(..));
        Self { config, connectors: Registry::new(platform.clone(), platform.clone(), db), platform }
    }

    /// A new process with the same configuration, secrets and clock.
    pub(crate) fn worker(&self, store: &Arc<impl Store + 'static>) -> Arc<Self> {
        Arc::new(Self::on(self.config.clone(), self.platform.clone(), store.clone()))
    }

    /// Lists `GET /items`, and upserts with `PUT /items/${id}`.
    pub(crate) fn plain(url: &str, connection: &str) -> Self {
        let target = "target: {connection: system, partition: '${partition}', upsert: 'PUT /items/${id}'}";
        Self::new("rest", url, connection, "key: id, list: GET /items", target)
    }

    pub(crate) fn rest(server: &Server, source: &str) -> Self {
        Self::new("rest", &server.url, "", &format!("key: id, list: GET /items, {source}"), "")
    }

    pub(crate) async fn set_secret(&self, name: &str, value: &str) {
        self.platform.set(name, value).await.unwrap();
    }

    pub(crate) fn after(&self, seconds: i64) -> Timestamp {
        self.platform.now() + SignedDuration::from_secs(seconds)
    }

    pub(crate) fn pass(&self, seconds: i64) {
        let later = self.after(seconds);
        *self.platform.now.lock().unwrap() = later;
    }

    pub(crate) async fn source(&self) -> Arc<dyn Source> {
        self.connectors.source(&self.config, "items", "default").await.unwrap()
    }

    pub(crate) async fn target(&self) -> Arc<dyn Target> {
        self.connectors.target(&self.config, "items", "default", "default").await.unwrap()
    }

    pub(crate) async fn queue(&self) -> Arc<dyn Queue> {
        self.connectors.queue(&self.config, "items", "default").await.unwrap()
    }

    pub(crate) async fn first_page(&self, partition: &str) -> Result<Page, RemoteError> {
        self.connectors.source(&self.config, "items", partition).await?.read_page(None, None).await
    }

    pub(crate) async fn read(&self) -> Result<Read, RemoteError> {
        self.read_since(None).await
    }

    /// Opens the source anew for each page and passes the cursor through text, as a checkpoint does.
    pub(crate) async fn read_since(&self, since: Option<&Position>) -> Result<Read, RemoteError> {
        let mut read = Read { rows: Vec::new(), may_skip: false, cursors: Vec::new() };
        for _ in 0..5_000 {
            let source = self.connectors.source(&self.config, "items", "default").await?;
            let page = source.read_page(since, read.cursors.last()).await?;
            read.rows.extend(page.rows.iter().map(|row| serde_json::from_slice::<Value>(row).unwrap()));
            read.may_skip |= page.may_skip;
            let Some(next) = page.next else { return Ok(read) };
            read.cursors.push(next.to_string().parse().unwrap());
        }
        panic!("the read does not end");
    }

    pub(crate) async fn read_keys(&self, keys: &[&str]) -> Result<Vec<Option<String>>, RemoteError> {
        let rows = self.source().await.read_keys(&keys.iter().copied().map(Key::new).collect::<Vec<_>>()).await?;
        Ok(rows.into_iter().map(|row| row.map(|row| String::from_utf8(row.into()).unwrap())).collect())
    }

    pub(crate) async fn upsert(&self) -> Result<Option<Value>, RemoteError> {
        let record = Outgoing { key: &Key::new("1"), payload: &serde_json::json!({"n": 1}), id: None };
        self.target().await.write(Operation::Upsert, record).await.map(|held| held.id)
    }
}

/// Every page of a target's listing.
pub(crate) async fn all_rows(reader: &dyn TargetReader) -> Result<Vec<Value>, RemoteError> {
    let (listing, mut rows, mut cursor) = (reader.listing().unwrap(), Vec::new(), None);
    loop {
        let page = listing.read_page(None, cursor.as_ref()).await?;
        rows.extend(page.rows.iter().map(|row| serde_json::from_slice::<Value>(row).unwrap()));
        cursor = page.next;
        if cursor.is_none() {
            return Ok(rows);
        }
    }
}

#[track_caller]
pub(crate) fn assert_fails<T>(outcome: Result<T, RemoteError>, fault: Fault, saying: &str) -> RemoteError {
    let Err(error) = outcome else { panic!("passed, but should fail with `{saying}`") };
    assert!(error.fault == fault && error.message.contains(saying), "wanted {fault:?} `{saying}`, got {error:?}");
    error
}
