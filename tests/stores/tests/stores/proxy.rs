//! Stands between the SDK and the emulator, and fails in the ways that only the real DynamoDB does.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::{future, io};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::stream;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::subject::{TABLE, start_dynoxide};

/// What happens to one request.
#[derive(Clone, Debug)]
pub(crate) enum Fault {
    AppliedThenDropped,
    AppliedThen500,
    AppliedThenSilent,
    /// Not applied, and answered with this error.
    Rejected(&'static str),
    /// Not applied, and answered with these reasons, one per write.
    Cancelled(&'static [&'static str]),
    /// A `BatchGetItem` gets to this many keys.
    ReadsOnly(usize),
}

pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    pub(crate) emulator: SocketAddr,
    client: reqwest::Client,
    faults: Mutex<VecDeque<Fault>>,
    requests: Mutex<Vec<(String, Value)>>,
}

impl Proxy {
    pub(crate) async fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Arc::new(Self {
            address: listener.local_addr().unwrap(),
            emulator: start_dynoxide().await,
            client: reqwest::Client::builder().no_proxy().build().unwrap(),
            faults: Mutex::default(),
            requests: Mutex::default(),
        });
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer).with_state(proxy.clone())).into_future());
        proxy
    }

    /// Applies one fault to each of the next requests, and forgets the earlier ones.
    pub(crate) fn inject(&self, faults: impl IntoIterator<Item = Fault>) {
        *self.faults.lock().unwrap() = faults.into_iter().collect();
        self.requests.lock().unwrap().clear();
    }

    pub(crate) fn operations(&self) -> Vec<String> {
        self.requests.lock().unwrap().iter().map(|(operation, _)| operation.clone()).collect()
    }

    pub(crate) fn bodies(&self) -> Vec<Value> {
        self.requests.lock().unwrap().iter().map(|(_, body)| body.clone()).collect()
    }

    async fn forward(&self, mut headers: HeaderMap, body: &Value) -> (StatusCode, Value) {
        headers.remove(header::CONTENT_LENGTH);
        let request = self.client.post(format!("http://{}", self.emulator)).headers(headers).body(body.to_string());
        let response = request.send().await.unwrap();
        (response.status(), response.json().await.unwrap())
    }

    async fn forward_some_keys(&self, headers: HeaderMap, mut body: Value, count: usize) -> Value {
        let left = body["RequestItems"][TABLE]["Keys"].as_array_mut().unwrap().split_off(count);
        let mut answer = if count == 0 { json!({"Responses": {}}) } else { self.forward(headers, &body).await.1 };
        answer["UnprocessedKeys"] = json!({TABLE: {"Keys": left, "ConsistentRead": true}});
        answer
    }
}

async fn answer(State(proxy): State<Arc<Proxy>>, headers: HeaderMap, body: String) -> Response {
    let body: Value = serde_json::from_str(&body).unwrap();
    let operation = headers["x-amz-target"].to_str().unwrap().trim_start_matches("DynamoDB_20120810.");
    proxy.requests.lock().unwrap().push((operation.to_owned(), body.clone()));
    let fault = proxy.faults.lock().unwrap().pop_front();
    if matches!(fault, Some(Fault::AppliedThenDropped | Fault::AppliedThen500 | Fault::AppliedThenSilent)) {
        assert_eq!(proxy.forward(headers.clone(), &body).await.0, StatusCode::OK);
    }
    let (status, answer) = match fault {
        None => proxy.forward(headers, &body).await,
        // A body that fails makes the server close the connection.
        Some(Fault::AppliedThenDropped) => {
            return Body::from_stream(stream::iter([Err::<String, _>(io::Error::other("dropped"))])).into_response();
        }
        Some(Fault::AppliedThen500) => (StatusCode::INTERNAL_SERVER_ERROR, error("InternalServerError")),
        Some(Fault::AppliedThenSilent) => future::pending().await,
        Some(Fault::Rejected(code)) => (StatusCode::BAD_REQUEST, error(code)),
        Some(Fault::Cancelled(codes)) => (StatusCode::BAD_REQUEST, cancellation(codes)),
        Some(Fault::ReadsOnly(count)) => (StatusCode::OK, proxy.forward_some_keys(headers, body, count).await),
    };
    (status, [(header::CONTENT_TYPE, "application/x-amz-json-1.0")], answer.to_string()).into_response()
}

fn error(code: &str) -> Value {
    json!({"__type": format!("com.amazonaws.dynamodb.v20120810#{code}"), "message": "injected"})
}

fn cancellation(codes: &[&str]) -> Value {
    json!({
        "__type": "com.amazonaws.dynamodb.v20120810#TransactionCanceledException",
        "Message": format!("Transaction cancelled [{}]", codes.join(", ")),
        "CancellationReasons": codes.iter().map(|code| json!({"Code": code})).collect::<Vec<_>>(),
    })
}
