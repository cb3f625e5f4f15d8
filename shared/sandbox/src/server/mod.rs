//! What all simulated systems share. A system adds only a [`Service`].

mod auth;
mod clock;
mod message;
pub(crate) mod outbound;
mod pipeline;
mod script;
mod tls;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use tokio::runtime::{Builder, Handle};

pub use auth::Auth;
pub use clock::Clock;
pub use message::{Exchange, LinkForm, Request};
pub(crate) use message::{Reply, SCHEME_HEADER, decode, encode};
pub(crate) use script::ListFaults;
pub use script::{Fault, Script, When};
pub use tls::TlsPort;

use crate::lock;

pub(crate) trait Service: Send + Sync {
    fn handle(&self, request: &Request, faults: &ListFaults) -> Reply;
}

/// A simulated system: a service, and the [`Server`] that it runs on and dereferences to.
pub struct Simulated<S> {
    server: Server,
    pub(crate) service: Arc<S>,
}

impl<S: Send + Sync + 'static> Simulated<S> {
    /// Starts the service that `build` makes with the server's clock.
    pub(crate) fn serve(build: impl FnOnce(Clock) -> S) -> io::Result<Self>
    where
        S: Service,
    {
        let clock = Clock::default();
        let service = Arc::new(build(clock.clone()));
        Ok(Self { server: Server::start(service.clone(), clock)?, service })
    }

    /// Repeats `work` on a thread of its own, until the server has stopped.
    pub(crate) fn repeat(&self, pause: Duration, mut work: impl FnMut(&S) + Send + 'static) {
        let (server, service) = (Arc::downgrade(&self.server.state), self.service.clone());
        thread::spawn(move || {
            while server.strong_count() > 0 {
                work(&service);
                thread::sleep(pause);
            }
        });
    }
}

impl<S> Deref for Simulated<S> {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

struct State {
    service: Arc<dyn Service>,
    clock: Clock,
    gate: Mutex<auth::Gate>,
    rules: Mutex<Vec<Arc<script::Rule>>>,
    log: Mutex<pipeline::Log>,
    latency: Mutex<Duration>,
    under_way: AtomicUsize,
    peak: AtomicUsize,
}

/// A running HTTP server. Dropping it closes its port and all of its connections.
pub struct Server {
    url: String,
    state: Arc<State>,
    runtime: Handle,
    owner: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    fn start(service: Arc<dyn Service>, clock: Clock) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        let state = Arc::new(State {
            service,
            clock,
            gate: Mutex::default(),
            rules: Mutex::default(),
            log: Mutex::default(),
            latency: Mutex::default(),
            under_way: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
        });
        // With a runtime of its own, it keeps answering while its owner blocks on a child process.
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = mpsc::channel();
        let owner = thread::spawn(move || {
            let _ = stopped.recv();
            runtime.shutdown_timeout(Duration::from_secs(5));
        });
        let _context = handle.enter();
        let router = Router::new().fallback(pipeline::serve).with_state(state.clone());
        handle.spawn(axum::serve(tokio::net::TcpListener::from_std(listener)?, router).into_future());
        Ok(Self { url, state, runtime: handle.clone(), owner: Some((stop, owner)) })
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn clock(&self) -> &Clock {
        &self.state.clock
    }

    pub fn set_auth(&self, auth: Auth) {
        lock(&self.state.gate).auth = auth;
    }

    pub fn token_url(&self) -> String {
        format!("{}{}", self.url, auth::TOKEN_PATH)
    }

    pub fn tokens_issued(&self) -> usize {
        lock(&self.state.gate).issued
    }

    /// Makes every token issued so far worthless.
    pub fn expire_tokens(&self) {
        lock(&self.state.gate).expiries.clear();
    }

    /// Delays each request before it is applied.
    pub fn set_latency(&self, latency: Duration) {
        *lock(&self.state.latency) = latency;
    }

    /// The most requests that were ever under way at once.
    pub fn peak_concurrency(&self) -> usize {
        self.state.peak.load(Ordering::SeqCst)
    }

    /// The requests in order of arrival.
    pub fn log(&self) -> Vec<Exchange> {
        lock(&self.state.log).lines.clone()
    }

    /// Returns the log and empties it.
    pub fn take_log(&self) -> Vec<Exchange> {
        lock(&self.state.log).take()
    }

    /// Begins to script a [`Fault`] for the requests that match.
    pub fn when(&self, predicate: impl Fn(&Request) -> bool + Send + Sync + 'static) -> When<'_> {
        When { server: self, predicate: Box::new(predicate), skip: 0, times: usize::MAX }
    }

    /// Ends all faults, and releases what hangs.
    pub fn clear_faults(&self) {
        lock(&self.state.rules).drain(..).for_each(|rule| rule.clear());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, owner)) = self.owner.take() {
            drop(stop);
            let _ = owner.join();
        }
    }
}
