//! The stages of one request: token, environment, limits, API.

use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use jiff::Timestamp;

use super::{BcOptions, Call, Failure, Outcome, State, keyed};
use crate::{ListFaults, Reply, Request, Service, lock};

#[derive(Default)]
pub struct Environment {
    pub(super) state: Mutex<State>,
    load: Mutex<Load>,
    finished: Condvar,
}

#[derive(Default)]
struct Load {
    running: usize,
    queued: usize,
}

impl Service for Environment {
    fn handle(&self, request: &Request, faults: &ListFaults) -> Reply {
        tokio::task::block_in_place(|| {
            let outcome = self.answer(request, faults);
            let mut state = lock(&self.state);
            state.publish();
            state.reply_for(request, outcome)
        })
    }
}

impl Environment {
    pub(super) fn new(state: State) -> Self {
        Self { state: Mutex::new(state), ..Self::default() }
    }

    fn answer(&self, request: &Request, faults: &ListFaults) -> Outcome<Reply> {
        let mut state = lock(&self.state);
        state.publish();
        let (options, now, segments) = (state.options.clone(), state.clock.now(), request.segments());
        let (tenant, environment, depth) = match segments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [tenant, "oauth2", "v2.0", "token"] => return Ok(state.entra.grant(request, tenant, &options, now)),
            ["v2.0", tenant, environment, "api", "v2.0", ..] => (tenant, environment, 5),
            ["v2.0", environment, "api", "v2.0", ..] => (options.tenant.as_str(), environment, 4),
            _ => return Err(Failure::no_endpoint(&request.path)),
        };
        state.entra.admit(request, &options, now)?;
        if !tenant.eq_ignore_ascii_case(&options.tenant) || !environment.eq_ignore_ascii_case(&options.environment) {
            return Err(Failure::new(404, "NoEnvironment", "Environment does not exist."));
        }
        state.count_request(now)?;
        drop(state);
        let root = request.origin() + &request.raw_path.split('/').take(depth + 1).collect::<Vec<_>>().join("/");
        self.take_turn(&options)?;
        thread::sleep(options.latency);
        let now = lock(&self.state).clock.now();
        let (call, path) = (Call { request, faults, options: &options, root: &root, now }, &segments[depth..]);
        let outcome = match path.iter().map(|segment| keyed(segment)).collect::<Vec<_>>()[..] {
            [("subscriptions", key)] => call.subscriptions(&self.state, key),
            [("$batch", None)] if request.method == "POST" => call.batch(&mut lock(&self.state)),
            _ => call.route(&mut lock(&self.state), path),
        };
        lock(&self.load).running -= 1;
        self.finished.notify_all();
        outcome.map(|reply| reply.header("odata-version", "4.0"))
    }

    fn take_turn(&self, options: &BcOptions) -> Outcome<()> {
        let is_full = |load: &mut Load| load.running >= options.max_running;
        let mut load = lock(&self.load);
        if is_full(&mut load) {
            if load.queued >= options.max_queued {
                return Err(too_many_requests());
            }
            lock(&self.state).violations.push(format!("More than {} requests ran at once", options.max_running));
            load.queued += 1;
            load = self.finished.wait_while(load, is_full).unwrap_or_else(PoisonError::into_inner);
            load.queued -= 1;
        }
        load.running += 1;
        Ok(())
    }
}

impl State {
    fn count_request(&mut self, now: Timestamp) -> Outcome<()> {
        while self.recent.front().is_some_and(|&at| at + self.options.rate_window <= now) {
            self.recent.pop_front();
        }
        if self.recent.len() >= self.options.rate {
            return Err(too_many_requests());
        }
        self.recent.push_back(now);
        Ok(())
    }

    /// Turns an outcome into a reply, and notes what the client did wrong.
    pub(super) fn reply_for(&mut self, request: &Request, outcome: Outcome<Reply>) -> Reply {
        if request.param("$filter").is_some_and(|it| it.contains("/any(") || it.contains("/all(")) {
            self.violations.push(format!("{} {}: The lambda in $filter is ignored.", request.method, request.path));
        }
        outcome.unwrap_or_else(|failure| {
            self.throttled += usize::from(failure.status == 429);
            if failure.is_violation() {
                self.violations.push(format!("{} {}: {}", request.method, request.path, failure.message));
            }
            failure.reply()
        })
    }
}

fn too_many_requests() -> Failure {
    Failure::new(429, "Application_TooManyRequests", "Too many requests reached.")
}
