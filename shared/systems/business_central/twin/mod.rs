//! Business Central online, with its API v2.0 and the Entra token endpoint.

mod batch;
mod books;
mod call;
mod company;
mod entra;
mod failure;
mod field;
mod filter;
mod guid;
mod metadata;
mod notifications;
mod options;
mod read;
mod schema;
mod service;
mod store;
mod subscriptions;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Deref;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{io, thread};

use jiff::Timestamp;
use serde_json::{Value, json};

pub use company::BcCompany;
pub use notifications::BcDelivery;
pub use options::{BcAccess, BcOptions};

use crate::{Clock, Server, lock};

const DELIVERY_INTERVAL: Duration = Duration::from_millis(100);

/// One environment of Business Central, and the Entra tenant that owns it.
///
/// | Path | Serves |
/// |---|---|
/// | `/{tenant}/oauth2/v2.0/token` | Tokens for the credentials in [`BcOptions`] |
/// | `/v2.0/{tenant}/{environment}/api/v2.0` | `$metadata`, `companies`, `subscriptions` and `$batch` |
/// | `…/companies({id})/{set}` | The sets of a [`BcCompany`] |
pub struct BusinessCentral {
    server: Server,
    environment: Arc<service::Environment>,
    /// Dropping it ends automatic delivery.
    delivery_thread: Mutex<Option<mpsc::Sender<()>>>,
}

#[derive(Default)]
struct State {
    options: BcOptions,
    clock: Clock,
    entra: entra::Entra,
    directory: store::Store,
    companies: BTreeMap<String, books::Books>,
    subscriptions: Vec<subscriptions::Subscription>,
    /// When the requests in the rate window came.
    recent: VecDeque<Timestamp>,
    violations: Vec<String>,
    throttled: usize,
    subscriptions_lost: usize,
}

impl BusinessCentral {
    pub fn start() -> io::Result<Self> {
        let environment = Arc::new(service::Environment::default());
        let server = Server::start(environment.clone())?;
        lock(&environment.state).clock = server.clock().clone();
        Ok(Self { server, environment, delivery_thread: Mutex::default() })
    }

    /// The company of this name, which is created if it is new.
    pub fn company(&self, name: &str) -> BcCompany {
        let mut state = self.state();
        let known = state.directory.all(&schema::COMPANIES).find(|it| it.text("name") == name);
        let id = known.map_or_else(guid::random, |it| it.text("id").to_owned());
        let row =
            json!({"id": id, "systemVersion": "26.0.0.0", "name": name, "displayName": "", "businessProfileId": ""});
        state.directory.put(&schema::COMPANIES, row, store::new_etag());
        state.companies.entry(id.clone()).or_default();
        BcCompany { environment: self.environment.clone(), id }
    }

    pub fn remove_company(&self, company: &BcCompany) {
        let mut state = self.state();
        state.directory.remove(&schema::COMPANIES, company.id());
        state.companies.remove(company.id());
    }

    pub fn options(&self) -> BcOptions {
        self.state().options.clone()
    }

    /// Changes the set-up, from the next request on.
    pub fn configure(&self, change: impl FnOnce(&mut BcOptions)) {
        change(&mut self.state().options);
    }

    /// The API's root, without a final slash.
    pub fn api_url(&self) -> String {
        let options = self.options();
        format!("{}/v2.0/{}/{}/api/v2.0", self.url(), options.tenant, options.environment)
    }

    pub fn token_url(&self) -> String {
        format!("{}/{}/oauth2/v2.0/token", self.url(), self.options().tenant)
    }

    pub fn tokens_issued(&self) -> usize {
        self.state().entra.issued
    }

    /// Makes every token issued so far worthless.
    pub fn expire_tokens(&self) {
        self.state().entra.expiries.clear();
    }

    /// Makes each API request run this long, so that requests overlap and [`BcOptions::max_running`] matters.
    pub fn set_latency(&self, latency: Duration) {
        self.state().options.latency = latency;
    }

    /// What clients did wrong: malformed requests, lambdas, exceeded limits, answers that deleted subscriptions.
    pub fn violations(&self) -> Vec<String> {
        self.state().violations.clone()
    }

    /// How many requests got 429.
    pub fn throttled(&self) -> usize {
        self.state().throttled
    }

    /// The subscriptions that have not expired, as the API lists them.
    pub fn subscriptions(&self) -> Vec<Value> {
        let mut state = self.state();
        state.publish();
        state.subscriptions.iter().map(|it| it.value.clone()).collect()
    }

    /// How many subscriptions were deleted because deliveries failed.
    pub fn subscriptions_lost(&self) -> usize {
        self.state().subscriptions_lost
    }

    /// Deletes all subscriptions without telling anyone.
    pub fn drop_subscriptions(&self) {
        self.state().subscriptions.clear();
    }

    /// Loses the notifications that are queued.
    pub fn drop_events(&self) {
        self.state().subscriptions.iter_mut().for_each(|it| it.pending.clear());
    }

    /// Posts the queued notifications, once to each URL, and blocks until the receivers have answered.
    ///
    /// After 408, 429, 5xx or no answer, they are due again 1, 10, 100 and 1,000 minutes later on the server's clock.
    /// The fifth such failure deletes the subscription. Any other failure deletes all subscriptions of the URL.
    pub fn deliver(&self) -> Vec<BcDelivery> {
        notifications::deliver(&self.environment.state)
    }

    /// Whether notifications go out by themselves, shortly after each change.
    pub fn deliver_automatically(&self, on: bool) {
        *lock(&self.delivery_thread) = on.then(|| {
            let (environment, (stop, stopped)) = (self.environment.clone(), mpsc::channel());
            thread::spawn(move || {
                while stopped.recv_timeout(DELIVERY_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    notifications::deliver(&environment.state);
                }
            });
            stop
        });
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.environment.state)
    }
}

impl Deref for BusinessCentral {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}
