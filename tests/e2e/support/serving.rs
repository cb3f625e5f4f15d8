//! `erpsync serve` in the background, on a free port.

use reqwest::Method;
use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use serde_json::Value;

use super::{Ended, Project, Running, eventually};

/// Dropping this kills the process.
pub(crate) struct Serving {
    running: Running,
    url: String,
}

pub(crate) struct JsonResponse {
    pub status: u16,
    /// Null unless the body is JSON.
    pub body: Value,
}

impl Serving {
    /// Returns once it listens.
    #[track_caller]
    pub(crate) fn start(project: &Project) -> Self {
        Self::start_with(project, &["serve"]).0
    }

    /// For any command that takes `--listen`. Also gives what it has printed.
    #[track_caller]
    pub(crate) fn start_with(project: &Project, command: &[&str]) -> (Self, Value) {
        let mut running = project.spawn(&[command, &["--listen", "127.0.0.1:0", "--json"]].concat());
        let document: Value = eventually("`serve` listens", || {
            assert!(running.is_running(), "`serve` ended: {}", running.stderr());
            serde_json::from_str(&running.stdout()).ok()
        });
        (Self { url: document["url"].as_str().expect("it gives its address").to_owned(), running }, document)
    }

    /// Without a final slash.
    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// The lines logged so far, each of which must be JSON.
    #[track_caller]
    pub(crate) fn log(&self) -> Vec<Value> {
        let text = self.running.stderr();
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
    }

    #[track_caller]
    pub(crate) fn await_line(&self, message: &str) -> Value {
        let what = format!("`serve` logs {message:?}");
        eventually(&what, || self.log().into_iter().find(|line| line["message"] == message))
    }

    #[track_caller]
    pub(crate) fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> JsonResponse {
        let (status, _, text) = self.send(method, path, headers, body);
        JsonResponse { status, body: serde_json::from_str(&text).unwrap_or_default() }
    }

    #[track_caller]
    pub(crate) fn get_as(&self, token: &str, path: &str) -> JsonResponse {
        self.request("GET", path, &[("authorization", &format!("Bearer {token}"))], "")
    }

    /// Posts to the webhook of `erp` with the token `open-sesame`. It must be accepted.
    #[track_caller]
    pub(crate) fn post_events(&self, events: Value) {
        let answer =
            self.request("POST", "/hooks/erp", &[("authorization", "Bearer open-sesame")], &events.to_string());
        assert_eq!(answer.status, 202, "{}", answer.body);
    }

    /// Sends JSON to a path below `/api/v1`.
    #[track_caller]
    pub(crate) fn call(&self, token: &str, method: &str, path: &str, body: &str) -> JsonResponse {
        let bearer = format!("Bearer {token}");
        let headers = [("authorization", bearer.as_str()), ("content-type", "application/json")];
        self.request(method, &format!("/api/v1{path}"), &headers, body)
    }

    /// Returns the status, headers and text of the response. It follows no redirect.
    #[track_caller]
    pub(crate) fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> (u16, HeaderMap, String) {
        thread_local! {
            static CLIENT: reqwest::Client = reqwest::Client::builder()
                .no_proxy()
                .redirect(Policy::none())
                .pool_max_idle_per_host(0)
                .build()
                .expect("an HTTP client");
        }
        let method = Method::from_bytes(method.as_bytes()).expect("a method");
        let request = CLIENT.with(|client| client.request(method, format!("{}{path}", self.url)));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        runtime.block_on(async {
            let response = request.body(body.to_owned()).send().await.expect("`serve` answers");
            (response.status().as_u16(), response.headers().clone(), response.text().await.expect("a body"))
        })
    }

    /// Ends it with SIGKILL. It must still have been running.
    #[track_caller]
    pub(crate) fn kill(self) {
        self.running.kill();
    }

    /// Sends a signal, such as `TERM`, and does not wait.
    pub(crate) fn signal(&self, name: &str) {
        self.running.signal(name);
    }

    /// Waits for the end, which must be a clean one.
    #[track_caller]
    pub(crate) fn wait(self) -> Ended {
        self.running.wait().exits(0)
    }

    #[track_caller]
    pub(crate) fn terminate(self) -> Ended {
        self.signal("TERM");
        self.wait()
    }
}

#[track_caller]
pub(crate) fn create_token(project: &Project, configuration: &str, execution: &str) -> String {
    let name = format!("{configuration}-{execution}");
    let created = project.json(&["token", "create", &name, "--configuration", configuration, "--execution", execution]);
    assert_eq!(created["name"], name);
    created["token"].as_str().expect("the token is text").to_owned()
}
