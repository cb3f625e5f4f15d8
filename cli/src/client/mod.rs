//! Calls the API, in this process or over HTTP.

mod remote;

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{Method, Request, StatusCode, header};
use erpsync_api::ErrorBody;
use erpsync_engine::{Engine, Listing};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower::ServiceExt;

use self::remote::Remote;
use crate::failure::{Exit, Failure, Result};

/// A path of the API, with its query.
#[derive(Clone)]
pub(crate) struct Endpoint(String);

impl Endpoint {
    pub(crate) fn new<const N: usize>(segments: [&str; N]) -> Self {
        let path: String = segments.iter().map(|segment| format!("/{}", encode(segment))).collect();
        Self(format!("{}{path}?", erpsync_api::PREFIX))
    }

    /// Adds a query parameter, unless its value is `None`.
    pub(crate) fn with(self, name: &str, value: Option<impl ToString>) -> Self {
        let separator = if self.0.ends_with('?') { "" } else { "&" };
        value.map_or_else(
            || self.clone(),
            |value| Self(format!("{}{separator}{name}={}", self.0, encode(&value.to_string()))),
        )
    }
}

fn encode(text: &str) -> String {
    // The router matches the fixed parts of a path undecoded.
    const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
    utf8_percent_encode(text, ENCODED).to_string()
}

pub(crate) struct Client(Transport);

enum Transport {
    InProcess(Router),
    Http(Remote),
}

impl Client {
    pub(crate) fn in_process(engine: Arc<Engine>) -> Self {
        Self(Transport::InProcess(erpsync_api::router(engine)))
    }

    pub(crate) fn remote(url: &str) -> Result<Self> {
        Ok(Self(Transport::Http(Remote::new(url)?)))
    }

    pub(crate) fn is_in_process(&self) -> bool {
        matches!(self.0, Transport::InProcess(_))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, endpoint: Endpoint) -> Result<T> {
        self.call(Method::GET, endpoint, Bytes::new()).await
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        endpoint: Endpoint,
        body: &impl Serialize,
    ) -> Result<T> {
        self.call(method, endpoint, serde_json::to_vec(body).map_err(Failure::failed)?.into()).await
    }

    pub(crate) async fn post_text<T: DeserializeOwned>(&self, endpoint: Endpoint, body: String) -> Result<T> {
        self.call(Method::POST, endpoint, body.into()).await
    }

    /// Repeats a GET, each time after the place that `take` gives for the answer before, until it gives none.
    pub(crate) async fn get_parts<T: DeserializeOwned>(
        &self,
        endpoint: Endpoint,
        take: impl FnMut(T) -> Result<Option<String>>,
    ) -> Result<()> {
        self.call_parts(Method::GET, endpoint, Bytes::new(), take).await
    }

    /// As [`Self::get_parts`], for work that the API does a part at a time.
    pub(crate) async fn post_parts<T: DeserializeOwned>(
        &self,
        endpoint: Endpoint,
        body: &impl Serialize,
        take: impl FnMut(T) -> Result<Option<String>>,
    ) -> Result<()> {
        self.call_parts(Method::POST, endpoint, serde_json::to_vec(body).map_err(Failure::failed)?.into(), take).await
    }

    /// Hands each part of a list to `take`, for as long as that gives true.
    pub(crate) async fn each_part<T: DeserializeOwned>(
        &self,
        endpoint: Endpoint,
        mut take: impl FnMut(Vec<T>) -> Result<bool>,
    ) -> Result<()> {
        self.get_parts(endpoint, |Listing { items, next }| Ok(if take(items)? { next } else { None })).await
    }

    pub(crate) async fn list<T: DeserializeOwned>(&self, endpoint: Endpoint) -> Result<Vec<T>> {
        self.list_up_to(endpoint, usize::MAX).await
    }

    pub(crate) async fn list_up_to<T: DeserializeOwned>(&self, endpoint: Endpoint, limit: usize) -> Result<Vec<T>> {
        let mut first = Vec::new();
        self.each_part(endpoint, |items: Vec<T>| {
            first.extend(items);
            Ok(first.len() < limit)
        })
        .await?;
        first.truncate(limit);
        Ok(first)
    }

    async fn call_parts<T: DeserializeOwned>(
        &self,
        method: Method,
        endpoint: Endpoint,
        body: Bytes,
        mut take: impl FnMut(T) -> Result<Option<String>>,
    ) -> Result<()> {
        let mut after = None;
        loop {
            after = take(self.call(method.clone(), endpoint.clone().with("after", after), body.clone()).await?)?;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, endpoint: Endpoint, body: Bytes) -> Result<T> {
        let (server, (status, body)) = match &self.0 {
            Transport::InProcess(router) => ("the API", call_router(router, method, &endpoint.0, body).await?),
            Transport::Http(remote) => (remote.base.as_str(), remote.call(method, &endpoint.0, body).await?),
        };
        if !status.is_success() {
            return Err(refusal(server, status, &body));
        }
        serde_json::from_slice(&body)
            .map_err(|error| Failure::failed(format!("{server} does not answer as this erpsync expects: {error}")))
    }
}

async fn call_router(router: &Router, method: Method, path: &str, body: Bytes) -> Result<(StatusCode, Bytes)> {
    let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, "application/json");
    let request = request.body(Body::from(body)).map_err(|error| Failure::wrong_call(error.to_string()))?;
    let Ok(response) = router.clone().oneshot(request).await;
    Ok((response.status(), axum::body::to_bytes(response.into_body(), usize::MAX).await.map_err(Failure::failed)?))
}

fn refusal(server: &str, status: StatusCode, body: &[u8]) -> Failure {
    let body = match serde_json::from_slice::<ErrorBody>(body) {
        _ if status.is_redirection() => {
            return Failure::wrong_call(format!("{server} redirects ({status}); give --url the final address"));
        }
        Ok(body) if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            return Failure::wrong_call(format!("{server} refuses ERPSYNC_TOKEN ({status}): {}", body.error));
        }
        Ok(body) => body,
        // A gateway's page is not shown, since it may repeat the request's headers.
        Err(_) => ErrorBody { error: format!("{server} answered {status}"), problems: Vec::new() },
    };
    let is_our_fault = status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS;
    Failure::Error { exit: if is_our_fault { Exit::WrongCall } else { Exit::Failed }, body }
}
