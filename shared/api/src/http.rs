//! What the API and the console both need of HTTP.

use std::pin::Pin;
use std::sync::Arc;

use axum::extract::Request;
use axum::handler::Handler;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

/// The limit on a request's body: room for the largest configuration with its escapes and CA files.
pub(crate) const BODY_BYTES: usize = 4 << 20;

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// The one type of handler that this crate gives to axum, whose routing code is compiled anew for each such type.
#[derive(Clone)]
pub(crate) struct BoxedHandler(Arc<dyn Fn(Request) -> BoxFuture<Response> + Send + Sync>);

impl BoxedHandler {
    pub(crate) fn new<F>(respond: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response> + Send + 'static,
    {
        Self(Arc::new(move |request| Box::pin(respond(request))))
    }

    /// For a response that does not depend on the request.
    pub(crate) fn immediate(respond: impl Fn() -> Response + Send + Sync + 'static) -> Self {
        Self::new(move |_| std::future::ready(respond()))
    }
}

impl Handler<(), ()> for BoxedHandler {
    type Future = BoxFuture<Response>;

    fn call(self, request: Request, (): ()) -> Self::Future {
        self.0(request)
    }
}

pub(crate) fn json_response(status: StatusCode, json: Vec<u8>) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], json).into_response()
}
