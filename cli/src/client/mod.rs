//! Calls the API, in this process or over HTTP.
//!
//! The generic methods only encode and decode. Requests and paging are boxed, so that they are compiled once.

mod remote;

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::{Method, Request, StatusCode, header};
use erpsync_api::ErrorBody;
use erpsync_engine::{Engine, Listing};
use futures::future::LocalBoxFuture;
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
        let Some(value) = value else { return self };
        let separator = if self.0.ends_with('?') { "" } else { "&" };
        Self(format!("{}{separator}{name}={}", self.0, encode(&value.to_string())))
    }
}

fn encode(text: &str) -> String {
    // `-` stays as it is, since the router matches the fixed segments of a path without decoding them.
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
        self.decode(&self.call(Method::GET, endpoint, Bytes::new()).await?)
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        endpoint: Endpoint,
        body: &impl Serialize,
    ) -> Result<T> {
        self.decode(&self.call(method, endpoint, encode_body(body)?).await?)
    }

    /// A POST that needs no body.
    pub(crate) async fn post<T: DeserializeOwned>(&self, endpoint: Endpoint) -> Result<T> {
        self.send(Method::POST, endpoint, &()).await
    }

    pub(crate) async fn post_text<T: DeserializeOwned>(&self, endpoint: Endpoint, body: String) -> Result<T> {
        self.decode(&self.call(Method::POST, endpoint, body.into()).await?)
    }

    /// Repeats a GET for each part of a paged reply. `take` gets a part and gives its `next`.
    pub(crate) async fn get_parts<T: DeserializeOwned>(
        &self,
        endpoint: Endpoint,
        mut take: impl FnMut(T) -> Result<Option<String>>,
    ) -> Result<()> {
        self.call_parts(Method::GET, endpoint, Bytes::new(), &mut |part| take(self.decode(part)?)).await
    }

    /// As [`Self::get_parts`], for work that the API does a part at a time.
    pub(crate) async fn post_parts<T: DeserializeOwned>(
        &self,
        endpoint: Endpoint,
        body: &impl Serialize,
        mut take: impl FnMut(T) -> Result<Option<String>>,
    ) -> Result<()> {
        self.call_parts(Method::POST, endpoint, encode_body(body)?, &mut |part| take(self.decode(part)?)).await
    }

    pub(crate) fn list<T: DeserializeOwned>(&self, endpoint: Endpoint) -> impl Future<Output = Result<Vec<T>>> {
        self.list_up_to(endpoint, usize::MAX)
    }

    pub(crate) async fn list_up_to<T: DeserializeOwned>(&self, endpoint: Endpoint, limit: usize) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let mut take = |part: &[u8]| {
            let Listing::<T> { items, next } = self.decode(part)?;
            all.extend(items);
            Ok(next.filter(|_| all.len() < limit))
        };
        self.call_parts(Method::GET, endpoint, Bytes::new(), &mut take).await?;
        all.truncate(limit);
        Ok(all)
    }

    fn call_parts<'a>(
        &'a self,
        method: Method,
        endpoint: Endpoint,
        body: Bytes,
        take: TakePart<'a>,
    ) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let mut after = None;
            loop {
                after = take(&self.call(method.clone(), endpoint.clone().with("after", after), body.clone()).await?)?;
                if after.is_none() {
                    return Ok(());
                }
            }
        })
    }

    /// Gives the body of a successful response.
    fn call(&self, method: Method, endpoint: Endpoint, body: Bytes) -> LocalBoxFuture<'_, Result<Bytes>> {
        Box::pin(async move {
            let (status, body) = match &self.0 {
                Transport::InProcess(router) => call_router(router, method, &endpoint.0, body).await?,
                Transport::Http(remote) => remote.call(method, &endpoint.0, body).await?,
            };
            if status.is_success() { Ok(body) } else { Err(refusal(self.server(), status, &body)) }
        })
    }

    fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| self.unexpected_reply(&error))
    }

    fn unexpected_reply(&self, error: &serde_json::Error) -> Failure {
        Failure::failed(format!("{} does not answer as this erpsync expects: {error}", self.server()))
    }

    /// Its name in messages.
    fn server(&self) -> &str {
        match &self.0 {
            Transport::InProcess(_) => "the API",
            Transport::Http(remote) => &remote.base,
        }
    }
}

type TakePart<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Option<String>>;

fn encode_body(body: &impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(body).map(Bytes::from).map_err(Failure::failed)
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
        Err(_) => ErrorBody::new(format!("{server} answered {status}")),
    };
    let is_our_fault = status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS;
    Failure::Error { exit: if is_our_fault { Exit::WrongCall } else { Exit::Failed }, body }
}
