//! The stages of one request: log, latency, faults, credentials, the system's service, and the reply.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract;
use axum::http::request::Parts;
use axum::response::Response;
use futures::{StreamExt, stream};
use jiff::fmt::rfc2822::DateTimePrinter;

use super::script::Rule;
use super::{Exchange, Fault, ListFaults, Reply, Request, State};
use crate::lock;

/// What common web servers allow by default.
const MAX_URL_BYTES: usize = 8192;

pub(super) async fn serve(extract::State(state): extract::State<Arc<State>>, parts: Parts, body: String) -> Response {
    // In a task of its own, a request takes effect even if its client hangs up.
    tokio::spawn(exchange(state, Request::new(parts, body))).await.unwrap_or_else(|_| dropped_connection())
}

async fn exchange(state: Arc<State>, request: Request) -> Response {
    let line = lock(&state.log).begin(Exchange { request: request.clone(), status: None, rows: 0 });
    state.peak.fetch_max(state.under_way.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
    let mut rules = lock(&state.rules).clone();
    rules.retain(|rule| rule.claims(&request));
    let latency = *lock(&state.latency);
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    let reply = apply_faults(&state, &request, &rules).await;
    state.under_way.fetch_sub(1, Ordering::SeqCst);
    let Some(reply) = reply else { return dropped_connection() };
    lock(&state.log).finish(line, &reply);
    let broken = rules.iter().any(|rule| matches!(rule.fault, Fault::BrokenTransfer));
    respond(&state, reply, broken)
}

/// `None` drops the connection.
async fn apply_faults(state: &State, request: &Request, rules: &[Arc<Rule>]) -> Option<Reply> {
    let mut list_faults = ListFaults::default();
    let mut substitute = None;
    for rule in rules.iter().filter(|rule| !matches!(rule.fault, Fault::HangAfterApplying)) {
        rule.count_hit();
        match &rule.fault {
            Fault::Before(hook) => hook(request),
            Fault::Hang => rule.hang().await,
            Fault::DropBeforeApplying => return None,
            Fault::EmptyList => list_faults.empty = true,
            Fault::LoopingLink => list_faults.looping = true,
            Fault::LinkToOrigin(origin) => list_faults.origin = Some(origin),
            Fault::Reply { status, headers, body } if substitute.is_none() => {
                substitute = Some(Reply { headers: headers.clone(), body: body.clone(), ..Reply::empty(*status) });
            }
            _ => {}
        }
    }
    let mut reply = substitute.unwrap_or_else(|| apply(state, request, &list_faults));
    let mut dropped = false;
    for rule in rules {
        match &rule.fault {
            Fault::After(hook) => hook(request),
            Fault::HangAfterApplying => {
                rule.count_hit();
                rule.hang().await;
            }
            Fault::DropAfterApplying => dropped = true,
            Fault::FailAfterApplying => reply = Reply::error(500, "An internal error occurred"),
            Fault::ShortBody => reply.body.truncate(reply.body.len() / 2),
            _ => {}
        }
    }
    (!dropped).then_some(reply)
}

fn apply(state: &State, request: &Request, faults: &ListFaults) -> Reply {
    if request.raw_path.len() + request.raw_query.len() > MAX_URL_BYTES {
        return Reply::error(414, format!("The URL is longer than {MAX_URL_BYTES} bytes"));
    }
    let intercepted = lock(&state.gate).intercept(request, state.clock.now());
    intercepted.unwrap_or_else(|| state.service.handle(request, faults))
}

fn respond(state: &State, reply: Reply, broken: bool) -> Response {
    let mut response = Response::builder().status(reply.status);
    if !reply.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("date")) {
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&state.clock.now());
        response = response.header("date", date.expect("the clock's year has four digits"));
    }
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    let body = Bytes::from(reply.body);
    let response = if broken {
        let half = stream::iter([Ok(body.slice(..body.len() / 2))]);
        let failure = stream::once(async {
            // The pause makes the server flush the first half.
            tokio::time::sleep(Duration::from_millis(10)).await;
            Err(io::Error::other("broken transfer"))
        });
        response.header("content-length", body.len().max(1)).body(Body::from_stream(half.chain(failure)))
    } else {
        response.body(body.into())
    };
    response.expect("scripted statuses and headers are valid HTTP")
}

/// A body that fails at once makes the server close the socket before it has flushed a byte.
fn dropped_connection() -> Response {
    Response::new(Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("dropped connection"))])))
}

#[derive(Default)]
pub(super) struct Log {
    pub lines: Vec<Exchange>,
    /// How many lines were taken away, which keeps the numbers of those under way valid.
    taken: usize,
}

impl Log {
    fn begin(&mut self, exchange: Exchange) -> usize {
        self.lines.push(exchange);
        self.taken + self.lines.len() - 1
    }

    fn finish(&mut self, number: usize, reply: &Reply) {
        if let Some(index) = number.checked_sub(self.taken) {
            self.lines[index].status = Some(reply.status);
            self.lines[index].rows = reply.rows;
        }
    }

    pub(super) fn take(&mut self) -> Vec<Exchange> {
        self.taken += self.lines.len();
        std::mem::take(&mut self.lines)
    }
}
