//! One built function behind Lambda's runtime API.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Json, Router};
use erpsync_aws::Variables;
use erpsync_core::platform::{Clock, SystemClock};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};
use tokio::sync::{Mutex, mpsc};

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Function {
    invocations: mpsc::UnboundedSender<(Value, Duration)>,
    answers: Mutex<mpsc::UnboundedReceiver<Result<Value, Value>>>,
    output: NamedTempFile,
    _process: Child,
}

impl Function {
    pub(super) async fn start(name: &str, variables: Variables) -> Self {
        let (invocations, waiting) = mpsc::unbounded_channel::<(Value, Duration)>();
        let (answered, answers) = mpsc::unbounded_channel();
        let waiting = Arc::new(Mutex::new(waiting));
        let next = move || async move {
            let Some((payload, timeout)) = waiting.lock().await.recv().await else {
                return std::future::pending().await;
            };
            let deadline = (SystemClock.now() + timeout).as_millisecond().to_string();
            (
                [("lambda-runtime-aws-request-id", "1".to_owned()), ("lambda-runtime-deadline-ms", deadline)],
                Json(payload),
            )
        };
        let take = |wrap: fn(Value) -> Result<Value, Value>| {
            let answered = answered.clone();
            post(move |body: String| async move { answered.send(wrap(serde_json::from_str(&body).unwrap())).unwrap() })
        };
        let invocation = Router::new().route("/next", get(next)).route("/1/response", take(Ok));
        let api = Router::new().nest("/2018-06-01/runtime/invocation", invocation.route("/1/error", take(Err)));
        let output = NamedTempFile::new().unwrap();
        let process = Command::new(Path::new(env!("CARGO_BIN_EXE_worker")).with_file_name(name))
            .env_clear()
            .envs(variables.0)
            .env("AWS_LAMBDA_RUNTIME_API", super::serve(api).await.to_string())
            .env("AWS_LAMBDA_FUNCTION_NAME", name)
            .env("AWS_LAMBDA_FUNCTION_VERSION", "1")
            .env("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128")
            .env("ERPSYNC_LOG", "trace")
            .stdout(output.as_file().try_clone().unwrap())
            .stderr(output.as_file().try_clone().unwrap())
            .kill_on_drop(true)
            .spawn();
        Self { invocations, answers: Mutex::new(answers), output, _process: process.unwrap() }
    }

    pub(crate) async fn invoke(&self, payload: Value) -> Result<Value, Value> {
        self.invoke_within(payload, PATIENCE).await
    }

    pub(crate) async fn invoke_within(&self, payload: Value, timeout: Duration) -> Result<Value, Value> {
        self.invocations.send((payload, timeout)).unwrap();
        let answer = tokio::time::timeout(PATIENCE, self.answers.lock().await.recv()).await;
        answer.unwrap_or_else(|_| panic!("no answer came:\n{}", self.output())).unwrap()
    }

    pub(crate) fn output(&self) -> String {
        std::fs::read_to_string(self.output.path()).unwrap()
    }

    /// What CloudWatch would add up from the output, for the metric that an alarm's properties name.
    pub(crate) fn watched_by(&self, alarm: &Value) -> u64 {
        let (name, dimension) = (&alarm["MetricName"], &alarm["Dimensions"][0]);
        let is_watched = |line: &Value| {
            let directive = &line["_aws"]["CloudWatchMetrics"][0];
            directive["Namespace"] == alarm["Namespace"]
                && directive["Dimensions"] == serde_json::json!([[dimension["Name"]]])
                && line[super::template::text(&dimension["Name"])] == super::template::resolve(&dimension["Value"])
                && directive["Metrics"].as_array().unwrap().iter().any(|metric| metric["Name"] == *name)
        };
        let output = self.output();
        let lines = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(is_watched);
        lines.map(|line| line[super::template::text(name)].as_u64().unwrap()).sum()
    }
}
