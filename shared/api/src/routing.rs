//! Turns a handler function into an [`Endpoint`], which can both serve a request and describe itself.
//!
//! A handler's arguments are [`Input`]s, and its reply is JSON. Their types are erased here, at once, so that the code
//! that checks the permission, reads the request and reports errors is compiled only once.

use std::str::FromStr;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::Response;
use erpsync_engine::Engine;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Operator;
use crate::access::{Caller, Permission};
use crate::error::{Refusal, Result};
use crate::http::{BODY_BYTES, BoxFuture, BoxedHandler, json_response};

pub(crate) type SchemaOf = fn(&mut SchemaGenerator) -> Schema;
/// A handler's call, which ends in its reply as JSON.
type Reply = BoxFuture<Result<Vec<u8>, Refusal>>;
type ErasedHandler = Box<dyn Fn(&Call) -> Result<Reply, Refusal> + Send + Sync>;

pub(crate) struct Endpoint {
    pub method: Method,
    /// Below [`crate::PREFIX`]. It has at most one `{parameter}`.
    pub path: &'static str,
    pub permission: Permission,
    pub inputs: &'static [InputKind],
    pub reply: SchemaOf,
    pub docs: Docs,
    handler: ErasedHandler,
}

/// What the OpenAPI document says of an endpoint beyond its types.
#[derive(Default)]
pub(crate) struct Docs {
    /// Of a success.
    pub status: StatusCode,
    pub operation_id: &'static str,
    pub summary: &'static str,
    pub note: &'static str,
    pub body: Option<&'static str>,
    pub reply: Option<&'static str>,
    pub ignored_parameters: &'static [&'static str],
}

impl Endpoint {
    pub(crate) fn new<Inputs, H: Handler<Inputs>>(
        method: Method,
        path: &'static str,
        permission: Permission,
        handler: H,
    ) -> Self {
        let handler = Box::new(move |call: &Call| handler.start(call));
        Self { method, path, permission, inputs: H::INPUTS, reply: H::REPLY, docs: Docs::default(), handler }
    }

    /// Generated clients name their methods after `operation_id`.
    pub(crate) fn named(self, operation_id: &'static str, summary: &'static str) -> Self {
        Self { docs: Docs { operation_id, summary, ..self.docs }, ..self }
    }

    pub(crate) fn note(self, note: &'static str) -> Self {
        Self { docs: Docs { note, ..self.docs }, ..self }
    }

    pub(crate) fn body_note(self, note: &'static str) -> Self {
        Self { docs: Docs { body: Some(note), ..self.docs }, ..self }
    }

    /// Keeps out of the document the fields of a shared query type that this handler does not use.
    pub(crate) fn ignores(self, ignored_parameters: &'static [&'static str]) -> Self {
        Self { docs: Docs { ignored_parameters, ..self.docs }, ..self }
    }

    /// Success is 202, since the work goes on after the reply.
    pub(crate) fn accepted(self, note: &'static str) -> Self {
        Self { docs: Docs { status: StatusCode::ACCEPTED, reply: Some(note), ..self.docs }, ..self }
    }

    pub(crate) fn into_handler(self, engine: Arc<Engine>, anonymous: Caller) -> BoxedHandler {
        let endpoint = Arc::new(self);
        BoxedHandler::new(move |request| {
            let caller = request.extensions().get().unwrap_or(&anonymous).clone();
            let (endpoint, engine) = (endpoint.clone(), engine.clone());
            async move { endpoint.serve(engine, caller, request).await.unwrap_or_else(Response::from) }
        })
    }

    async fn serve(&self, engine: Arc<Engine>, caller: Caller, request: Request) -> Result<Response, Refusal> {
        if let Some(why) = caller.denial(self.permission) {
            return Err(Refusal::new(StatusCode::FORBIDDEN, why));
        }
        let (mut parts, body) = request.into_parts();
        let has_parameter = self.path.contains('{');
        let path =
            if has_parameter { Path::from_request_parts(&mut parts, &()).await } else { Ok(Path(String::new())) };
        let Path(path) = path.map_err(|it| Refusal::new(it.status(), it.body_text()))?;
        let has_body = self.inputs.iter().any(|input| matches!(input, InputKind::Json(_) | InputKind::Records));
        let body = if has_body { read_body(Request::new(body)).await } else { Ok(Bytes::new()) };
        let reply = (self.handler)(&Call { engine, caller, path, uri: parts.uri, headers: parts.headers, body })?;
        Ok(json_response(self.docs.status, reply.await?))
    }
}

async fn read_body(mut request: Request) -> Result<Bytes, Refusal> {
    DefaultBodyLimit::max(BODY_BYTES).apply(&mut request);
    Bytes::from_request(request, &()).await.map_err(|rejection| match rejection.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => {
            Refusal::new(status, format!("the body is larger than {} MiB", BODY_BYTES >> 20))
        }
        status => Refusal::new(status, rejection.body_text()),
    })
}

/// A permitted request, from which a handler's arguments are decoded.
pub(crate) struct Call {
    engine: Arc<Engine>,
    caller: Caller,
    /// The value of the path's parameter.
    path: String,
    uri: Uri,
    headers: HeaderMap,
    body: Result<Bytes, Refusal>,
}

impl Call {
    fn json_body(&self) -> Result<Bytes, Refusal> {
        let is_json = |kind: mime::Mime| {
            kind.type_() == mime::APPLICATION && (kind.subtype() == mime::JSON || kind.suffix() == Some(mime::JSON))
        };
        let kind = self.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.parse().ok());
        if !kind.is_some_and(is_json) {
            let why = "Expected request with `Content-Type: application/json`";
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
        }
        self.body.clone()
    }
}

/// Where in the request an argument comes from, with its schema.
pub(crate) enum InputKind {
    /// Nothing that the client sends.
    Context,
    Path(SchemaOf),
    Query(SchemaOf),
    Json(SchemaOf),
    /// A body of one object, an array, or JSON lines.
    Records,
}

/// A type that a handler can take as an argument.
pub(crate) trait Input: Sized {
    const KIND: InputKind = InputKind::Context;

    fn decode(call: &Call) -> Result<Self, Refusal>;
}

impl Input for Arc<Engine> {
    fn decode(call: &Call) -> Result<Self, Refusal> {
        Ok(call.engine.clone())
    }
}

impl Input for Caller {
    fn decode(call: &Call) -> Result<Self, Refusal> {
        Ok(call.caller.clone())
    }
}

impl Input for Operator {
    fn decode(call: &Call) -> Result<Self, Refusal> {
        Ok(Self { engine: call.engine.clone(), name: call.caller.name.clone() })
    }
}

impl<T: FromStr + JsonSchema> Input for Path<T> {
    const KIND: InputKind = InputKind::Path(T::json_schema);

    fn decode(Call { path, .. }: &Call) -> Result<Self, Refusal> {
        let why = |_| format!("Invalid URL: Cannot parse `{path}` to a `{}`", std::any::type_name::<T>());
        path.parse().map(Self).map_err(why).map_err(Refusal::bad_request)
    }
}

impl<T: DeserializeOwned + JsonSchema> Input for Query<T> {
    const KIND: InputKind = InputKind::Query(T::json_schema);

    fn decode(call: &Call) -> Result<Self, Refusal> {
        Self::try_from_uri(&call.uri).map_err(|it| Refusal::new(it.status(), it.body_text()))
    }
}

impl<T: DeserializeOwned + JsonSchema> Input for Json<T> {
    const KIND: InputKind = InputKind::Json(SchemaGenerator::subschema_for::<T>);

    fn decode(call: &Call) -> Result<Self, Refusal> {
        Self::from_bytes(&call.json_body()?).map_err(|it| Refusal::new(it.status(), it.body_text()))
    }
}

/// The body of a push, whatever its content type.
pub(crate) struct RecordsBody(pub Bytes);

impl Input for RecordsBody {
    const KIND: InputKind = InputKind::Records;

    fn decode(call: &Call) -> Result<Self, Refusal> {
        call.body.clone().map(Self)
    }
}

/// An `async fn` that takes up to four [`Input`]s.
pub(crate) trait Handler<Inputs>: Send + Sync + 'static {
    const INPUTS: &'static [InputKind];
    const REPLY: SchemaOf;

    fn start(&self, call: &Call) -> Result<Reply, Refusal>;
}

macro_rules! impl_handler {
    ($($input:ident),*) => {
        impl<Function, Pending, T, $($input: Input),*> Handler<($($input,)*)> for Function
        where
            Function: Fn($($input),*) -> Pending + Send + Sync + 'static,
            Pending: Future<Output = Result<T>> + Send + 'static,
            T: Serialize + JsonSchema,
        {
            const INPUTS: &'static [InputKind] = &[$($input::KIND),*];
            const REPLY: SchemaOf = SchemaGenerator::subschema_for::<T>;

            fn start(&self, call: &Call) -> Result<Reply, Refusal> {
                let pending = self($($input::decode(call)?),*);
                Ok(Box::pin(async { serde_json::to_vec(&pending.await?).map_err(not_serializable) }))
            }
        }
    };
}

impl_handler!(A);
impl_handler!(A, B);
impl_handler!(A, B, C);
impl_handler!(A, B, C, D);

fn not_serializable(error: serde_json::Error) -> Refusal {
    Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}
