//! Starts the scripts in `infra/servers`, and uses their servers as a colleague in the ERP would.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use reqwest::{Client, Method, Url};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use super::repository;

/// `{"company":1,"active_test":false}`, without which Tryton hides prices and deactivated records.
const TRYTON_CONTEXT: &str = "eyJjb21wYW55IjoxLCJhY3RpdmVfdGVzdCI6ZmFsc2V9";

#[derive(Deserialize)]
struct Address {
    url: String,
    token: Option<String>,
}

pub(super) struct Server {
    process: Child,
    folder: TempDir,
    address: Address,
    client: Client,
}

pub(super) struct Request {
    pub(super) method: String,
    pub(super) url: Url,
}

impl Server {
    pub(super) fn start(script: &str) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        let errors = folder.path().join("errors.log");
        let mut process = Command::new(repository().join("infra/servers").join(script))
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(&errors).expect("a file for errors"))
            .spawn()
            .expect("the script starts");
        let mut line = String::new();
        BufReader::new(process.stdout.take().expect("a pipe")).read_line(&mut line).expect("a line of text");
        let address = serde_json::from_str(&line)
            .unwrap_or_else(|_| panic!("{script} did not start: {}", fs::read_to_string(&errors).unwrap_or_default()));
        // The mock server closes idle connections, which would race with the next request.
        let client = Client::builder().no_proxy().pool_max_idle_per_host(0).build().expect("an HTTP client");
        Self { process, folder, address, client }
    }

    pub(super) fn url(&self) -> &str {
        &self.address.url
    }

    pub(super) fn token(&self) -> &str {
        self.address.token.as_deref().expect("the server has a token")
    }

    pub(super) async fn get(&self, path: &str) -> Value {
        self.send(Method::GET, path, Value::Null).await
    }

    pub(super) async fn delete(&self, path: &str) {
        self.send(Method::DELETE, path, Value::Null).await;
    }

    pub(super) async fn send(&self, method: Method, path: &str, body: Value) -> Value {
        let url = Url::parse(&format!("{}/{path}", self.url())).expect("a URL");
        self.call(method, url, body).await
    }

    /// The requests that the server has logged, oldest first.
    pub(super) fn log(&self) -> Vec<Request> {
        let log = fs::read_to_string(self.folder.path().join("server.log")).expect("the server's log");
        let base = Url::parse(self.url()).expect("a URL");
        let request = |line: &str| {
            let mut words = line.split_once(" HTTP/")?.0.rsplit(' ');
            let url = base.join(words.next()?).ok()?;
            // A quote comes before the method, and in Tryton's log sometimes a colour code.
            let method = words.next()?.rsplit(|letter: char| !letter.is_ascii_uppercase()).next()?;
            Some(Request { method: method.to_owned(), url })
        };
        log.lines().filter_map(request).collect()
    }

    /// What `action` gives, and the requests that arrived meanwhile.
    pub(super) fn during<T>(&self, action: impl FnOnce() -> T) -> (T, Vec<Request>) {
        let before = self.log().len();
        (action(), self.log().split_off(before))
    }

    /// Repeats reads, and gives the rows that they bring.
    pub(super) async fn rows_for(&self, requests: impl IntoIterator<Item = Request>) -> Vec<Value> {
        let mut rows = Vec::new();
        for request in requests {
            assert_eq!(request.method, "GET", "{}", request.url);
            let reply = self.call(Method::GET, request.url, Value::Null).await;
            rows.extend(reply.get("value").unwrap_or(&reply).as_array().expect("a list of rows").iter().cloned());
        }
        rows
    }

    async fn call(&self, method: Method, url: Url, body: Value) -> Value {
        let mut request = self.client.request(method, url.clone());
        if let Some(token) = &self.address.token {
            request = request.bearer_auth(token).header("X-Tryton-Context", TRYTON_CONTEXT);
        }
        if !body.is_null() {
            request = request.json(&body);
        }
        let reply = request.send().await.expect("the server answers");
        let (status, text) = (reply.status(), reply.text().await.expect("a whole body"));
        assert!(status.is_success(), "{url}: {status} {text}");
        if text.is_empty() { Value::Null } else { serde_json::from_str(&text).expect("a JSON body") }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its standard input, which ends it.
        let _ = self.process.wait();
    }
}
