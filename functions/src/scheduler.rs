//! The scheduler function: the tick, and starting a run or making a token with AWS credentials alone.

use std::sync::Arc;

use erpsync_api::{NewToken, Operator};
use erpsync_core::job::RunType;
use erpsync_core::platform::PlatformError;
use erpsync_engine::{Engine, Meter, RunOptions};
use jiff::Timestamp;
use lambda_runtime::Diagnostic;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Deployment;
use crate::metrics::Metrics;

const PAYLOADS: &str = r#"send {"route":"items","type":"full"} for a run, {"token":{"name":"admin","configuration":"full","execution":"full"}} for a token, or {"tick":true}"#;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RunPayload {
    route: String,
    #[serde(default, rename = "type")]
    run_type: RunType,
    partition: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenPayload {
    token: NewToken,
}

pub struct Scheduler {
    engine: Arc<Engine>,
    metrics: Metrics,
    meter: Meter,
}

impl Scheduler {
    pub fn new(deployment: &Deployment) -> Result<Self, PlatformError> {
        Ok(Self {
            engine: Arc::new(deployment.engine()?),
            metrics: deployment.metrics(),
            meter: deployment.meter.clone(),
        })
    }

    fn operator(&self) -> Operator {
        Operator { engine: self.engine.clone(), name: "scheduler function".into() }
    }

    /// The response may hold a token, so it is never logged.
    pub async fn handle(&self, payload: Value, deadline: Timestamp) -> Result<Value, Diagnostic> {
        let response = self.meter.invocation(self.respond(payload, deadline)).await;
        self.meter.take().log(None);
        response.inspect_err(|failure| tracing::error!(error = failure.error_message, "the invocation failed"))
    }

    async fn respond(&self, payload: Value, deadline: Timestamp) -> Result<Value, Diagnostic> {
        if payload == json!({"tick": true}) {
            let now = self.engine.now();
            let ticked = self.engine.tick(now + deadline.duration_since(now) / 2).await.map_err(failed)?;
            // A metric is billed for each hour in which it gets a value, even a zero.
            if ticked.reminders > 0 {
                self.metrics.count(&[("Reminders", ticked.reminders)]);
            }
            Ok(json!(ticked))
        } else if payload.get("route").is_some() {
            let RunPayload { route, run_type, partition } = decode(payload)?;
            let options = RunOptions { routes: vec![route], run_type, partition, ..RunOptions::default() };
            Ok(json!(self.operator().start_run(options).await.map_err(failed)?))
        } else if payload.get("token").is_some() {
            let TokenPayload { token } = decode(payload)?;
            Ok(json!(self.operator().create_token(token).await.map_err(failed)?))
        } else {
            Err(wrong_payload("it asks for nothing that the scheduler does"))
        }
    }
}

fn decode<T: DeserializeOwned>(payload: Value) -> Result<T, Diagnostic> {
    serde_json::from_value(payload).map_err(wrong_payload)
}

fn wrong_payload(why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic { error_type: "WrongPayload".into(), error_message: format!("the payload is wrong: {why}; {PAYLOADS}") }
}

fn failed(error: erpsync_engine::Error) -> Diagnostic {
    Diagnostic { error_type: "Failed".into(), error_message: error.to_string() }
}
