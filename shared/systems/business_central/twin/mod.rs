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
use std::io;
use std::sync::MutexGuard;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use books::{Books, Change};
use call::{Call, keyed};
pub use company::BcCompany;
use failure::{Failure, LINES_NEED_ID, Outcome};
pub use notifications::BcDelivery;
pub use options::{BcAccess, BcOptions};
use schema::{COMPANIES, SETS, Set, TIMESTAMP};
use store::{Record, Store, new_etag, text, unique_key};

use crate::{Clock, Simulated, lock};

const DELIVERY_INTERVAL: Duration = Duration::from_millis(100);

/// One environment of Business Central, and the Entra tenant that owns it.
///
/// | Path | Serves |
/// |---|---|
/// | `/{tenant}/oauth2/v2.0/token` | Tokens for the credentials in [`BcOptions`] |
/// | `/v2.0/{tenant}/{environment}/api/v2.0` | `$metadata`, `companies`, `subscriptions` and `$batch` |
/// | `…/companies({id})/{set}` | The sets of a [`BcCompany`] |
pub type BusinessCentral = Simulated<service::Environment>;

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
        Self::serve(|clock| service::Environment::new(State { clock, ..State::default() }))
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
        BcCompany { environment: self.service.clone(), id }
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
        notifications::deliver(&self.service.state)
    }

    /// From now on, notifications go out by themselves, shortly after each change.
    pub fn deliver_automatically(&self) {
        self.repeat(DELIVERY_INTERVAL, |environment| _ = notifications::deliver(&environment.state));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.service.state)
    }
}
