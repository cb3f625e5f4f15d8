//! Calls the API, in this process, on a data folder.

use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::{Method, Request, header};
use erpsync_api::ErrorBody;
use erpsync_connectors::HttpConnectors;
use erpsync_core::platform::SystemClock;
use erpsync_engine::{Engine, Listing, LocalWorkers, Platform, ReadSizes};
use erpsync_local::DataFolder;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower::ServiceExt;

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
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

pub(crate) struct Client(Router);

/// Opens a data folder, and works on the jobs that `calls` asks for until it has ended.
pub(crate) async fn with_folder<T>(folder: &Path, calls: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
    let DataFolder { store, objects, secrets } = DataFolder::open(folder).map_err(Failure::failed)?;
    let (queue, workers) = LocalWorkers::new();
    let clock = Arc::new(SystemClock);
    let engine = Arc::new(Engine::new(Platform {
        store,
        objects,
        queue: Arc::new(queue),
        connectors: Arc::new(HttpConnectors::new(secrets.clone(), clock.clone())),
        secrets,
        clock,
        notices: None,
        seed: fastrand::u64(..),
        sizes: ReadSizes::default(),
    }));
    let client = Client(erpsync_api::router(engine.clone()));
    workers.work_during(engine, calls(&client)).await.map_err(Failure::failed)?
}

impl Client {
    pub(crate) async fn get<T: DeserializeOwned>(&self, endpoint: Endpoint) -> Result<T> {
        self.call(Method::GET, endpoint, Body::empty()).await
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        endpoint: Endpoint,
        body: &impl Serialize,
    ) -> Result<T> {
        self.call(method, endpoint, serde_json::to_vec(body).map_err(Failure::failed)?.into()).await
    }

    /// Hands each part of a list to `take`, for as long as that gives true.
    pub(crate) async fn each_part<T: DeserializeOwned>(
        &self,
        endpoint: Endpoint,
        mut take: impl FnMut(Vec<T>) -> Result<bool>,
    ) -> Result<()> {
        let mut after = None;
        loop {
            let Listing { items, next } = self.get(endpoint.clone().with("after", after)).await?;
            if !take(items)? || next.is_none() {
                return Ok(());
            }
            after = next;
        }
    }

    pub(crate) async fn list<T: DeserializeOwned>(&self, endpoint: Endpoint) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each_part(endpoint, |items| {
            all.extend(items);
            Ok(true)
        })
        .await?;
        Ok(all)
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, endpoint: Endpoint, body: Body) -> Result<T> {
        let request =
            Request::builder().method(method).uri(endpoint.0).header(header::CONTENT_TYPE, "application/json");
        let request = request.body(body).map_err(|error| Failure::wrong_call(error.to_string()))?;
        let Ok(response) = self.0.clone().oneshot(request).await;
        let status = response.status();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.map_err(Failure::failed)?;
        if status.is_success() {
            return serde_json::from_slice(&body).map_err(Failure::failed);
        }
        let as_text =
            |_| ErrorBody { error: format!("{status}: {}", String::from_utf8_lossy(&body)), problems: Vec::new() };
        let exit = if status.is_client_error() { Exit::WrongCall } else { Exit::Failed };
        Err(Failure::Error { exit, body: serde_json::from_slice(&body).unwrap_or_else(as_text) })
    }
}
