//! The stages of one request: web server, store code, route, credentials, input, handler.

use std::sync::Mutex;

use serde_json::{Value, json};

use super::auth::Access;
use super::routes::{self, Route};
use super::{Call, Database, Error, MagentoOptions, Outcome, arguments, list, trim};
use crate::{Clock, ListFaults, Reply, Request, Service, lock};

const APACHE_404: &str = "<html><head><title>404 Not Found</title></head><body><h1>Not Found</h1>\
                          <p>The requested URL was not found on this server.</p></body></html>";

#[derive(Default)]
pub struct Installation {
    pub(super) database: Database,
    pub(super) access: Access,
    pub(super) options: MagentoOptions,
    pub(super) clock: Clock,
}

enum Work {
    Now(&'static Route, Call),
    Later(&'static Route, Vec<Call>),
}

impl Service for Mutex<Installation> {
    fn handle(&self, request: &Request, faults: &ListFaults) -> Reply {
        let shop = &mut *lock(self);
        if request.raw_path.to_ascii_uppercase().contains("%2F") {
            shop.database.violations.push(format!("{} has an encoded slash", request.raw_path));
            return Reply::new(404, "text/html; charset=iso-8859-1", APACHE_404);
        }
        if !shop.database.bulks.stopped {
            shop.database.consume(shop.options.operations_per_request, &shop.now());
        }
        match shop.answer(request, false) {
            Err(error) => error.reply(),
            Ok((status, mut body)) => {
                if faults.empty && body.get("total_count").is_some() {
                    body["items"] = json!([]);
                    body["total_count"] = 0.into();
                }
                let rows = list(&body["items"]).len();
                let trimmed = request.param("fields").map(|fields| trim(&body, fields));
                Reply::json(status, trimmed.unwrap_or(body)).rows(rows)
            }
        }
    }
}

impl Installation {
    pub(super) fn now(&self) -> String {
        self.clock.now().strftime("%F %T").to_string()
    }

    /// A `trusted` request needs no credentials and knows no input limits.
    pub(super) fn answer(&mut self, request: &Request, trusted: bool) -> Outcome<(u16, Value)> {
        let work = self.accept(request, trusted).inspect_err(|error| {
            self.database.violations.push(format!("{} {}: {}", request.method, request.raw_path, error.text()));
        })?;
        Ok(match work {
            Work::Now(route, call) => (200, self.database.run(route, &call)?),
            Work::Later(route, calls) => (202, self.database.enqueue(route, calls)),
        })
    }

    fn accept(&mut self, request: &Request, trusted: bool) -> Outcome<Work> {
        let no_route = || Error::new(404, "Request does not match any route.");
        let path = request.raw_path.strip_prefix("/rest/").ok_or_else(no_route)?;
        let segments: Vec<_> = path.trim_end_matches('/').split('/').collect();
        let scope = self.database.store_named(segments[0]);
        let (queued, bulk, segments) = match &segments[usize::from(scope.is_some())..] {
            ["V1", rest @ ..] => (false, false, rest),
            ["async", "V1", rest @ ..] => (true, false, rest),
            ["async", "bulk", "V1", rest @ ..] => (true, true, rest),
            _ => return Err(Error::invalid("Specified request cannot be processed.")),
        };
        let found = routes::find(&request.method, segments, bulk).filter(|_| !queued || request.method != "GET");
        let (route, variables) = found.ok_or_else(no_route)?;
        let mut options = self.options;
        if trusted {
            options.input_limits = None;
        } else {
            self.access.admit(request, route.resource, &options, self.clock.now())?;
        }
        let limit = options.input_limits.map(|limits| if queued { limits.queued_list } else { limits.list });
        let call = |mut body: Value| {
            route.complete(&mut body, &variables);
            let arguments = arguments(&body, route.arguments, limit)?;
            Ok(Call { scope, arguments, query: request.query.clone(), options, now: self.now() })
        };
        match body(request, bulk)? {
            Value::Array(bodies) if bulk && !bodies.is_empty() => {
                if let Some(max) = limit.filter(|&max| bodies.len() > max) {
                    let parameters = json!({"type": "Operation", "max": max});
                    return Err(Error::invalid("Maximum items of type \"%type\" is %max").with(parameters));
                }
                Ok(Work::Later(route, bodies.into_iter().map(call).collect::<Outcome<_>>()?))
            }
            _ if bulk => Err(Error::invalid("Request body must be an array")),
            body if queued => Ok(Work::Later(route, vec![call(body)?])),
            body => Ok(Work::Now(route, call(body)?)),
        }
    }
}

fn body(request: &Request, bulk: bool) -> Outcome {
    if !bulk && matches!(request.method.as_str(), "GET" | "DELETE") {
        return Ok(request.query.iter().cloned().collect());
    }
    match request.header("content-type") {
        Some(kind) if kind.starts_with("application/json") => {
            request.json().ok_or_else(|| Error::invalid("Decoding error."))
        }
        Some(kind) => {
            Err(Error::invalid("Server cannot understand Content-Type HTTP header media type %1").with(json!([kind])))
        }
        None => Err(Error::invalid("Content-Type header is empty.")),
    }
}
