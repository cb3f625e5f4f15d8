//! The Service Layer of SAP Business One.

mod batch;
mod call;
mod company;
mod database;
mod delivery;
mod documents;
mod filter;
mod metadata;
mod read;
mod schema;
mod session;
mod subscriptions;
mod values;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use jiff::tz::TimeZone;
use serde_json::json;

use call::{Answer, Call, Refusal, Version, etag, parse_key};
pub use company::SapCompany;
pub use database::SapChange;
use database::{Database, Key, Set, children};
pub use delivery::SapDelivery;
use schema::{ENUMS, Field, Kind, SUBSCRIPTIONS, SetSchema, fields, member, members};
use values::{Merge, amount, blank, date, number, rows, scalar, time};

use crate::{Clock, LinkForm, ListFaults, Reply, Request, Service, Simulated, lock};

const MESSENGER_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub struct SapOptions {
    /// The IANA zone of all timestamps. `Europe/Berlin` at first.
    pub zone: &'static str,
    /// How long a session may be idle. 30 at first.
    pub session_minutes: u64,
    /// How long a login takes, in real time. Another that arrives meanwhile fails.
    pub login_time: Duration,
    /// Whether `ROUTEID` is set, and needed. On at first.
    pub route_cookie: bool,
    /// The rows of a page if the client names no size. 20 at first.
    pub page_size: usize,
    /// The most rows of a page, whatever the client asks for.
    pub page_cap: usize,
    /// Relative at first.
    pub link_form: LinkForm,
    /// Whether links read `Items?&$skip=20`.
    pub stray_ampersand: bool,
    /// Whether events give integer keys as strings. On at first.
    pub event_keys_as_text: bool,
    pub events_per_request: usize,
    /// 3 at first.
    pub delivery_retries: usize,
    /// How many deliveries in a row, each with its retries, must fail. 3 at first.
    pub failures_until_inactive: usize,
    /// Whether events are delivered shortly after each change, without [`SapB1::deliver`].
    pub delivers_by_itself: bool,
}

impl Default for SapOptions {
    fn default() -> Self {
        Self {
            zone: "Europe/Berlin",
            session_minutes: 30,
            login_time: Duration::ZERO,
            route_cookie: true,
            page_size: 20,
            page_cap: usize::MAX,
            link_form: LinkForm::Relative,
            stray_ampersand: false,
            event_keys_as_text: true,
            events_per_request: 1024,
            delivery_retries: 3,
            failures_until_inactive: 3,
            delivers_by_itself: false,
        }
    }
}

/// SAP Business One, at `/b1s/v1` and `/b1s/v2`. For a self-signed certificate, see [`crate::Server::serve_tls`].
///
/// A posted document needs lines of existing items, an existing partner and, if it is an order, `DocDueDate`.
pub type SapB1 = Simulated<ServiceLayer>;

#[derive(Default)]
pub struct ServiceLayer {
    state: Arc<Mutex<State>>,
    violations: Mutex<Vec<String>>,
    /// Held while delivering, which keeps events in order.
    messenger: Mutex<()>,
}

struct User {
    password: String,
    manages_webhooks: bool,
}

#[derive(Default)]
struct State {
    clock: Clock,
    options: SapOptions,
    databases: BTreeMap<String, Database>,
    /// By company and name.
    users: BTreeMap<String, BTreeMap<String, User>>,
    sessions: session::Sessions,
}

impl State {
    fn database(&mut self, name: &str) -> &mut Database {
        let database = self.databases.entry(name.into()).or_insert_with(|| Database::new(name));
        let zone = TimeZone::get(self.options.zone).expect("the zone is an IANA name");
        database.now = self.clock.now();
        database.wall_clock = zone.to_datetime(database.now);
        database
    }
}

impl SapB1 {
    pub fn start() -> io::Result<Self> {
        let state = |clock| Arc::new(Mutex::new(State { clock, ..State::default() }));
        let sap = Self::serve(|clock| ServiceLayer { state: state(clock), ..ServiceLayer::default() })?;
        sap.repeat(MESSENGER_PAUSE, |layer| {
            if lock(&layer.state).options.delivers_by_itself {
                layer.deliver();
            }
        });
        Ok(sap)
    }

    /// Creates a company database if it is new, and in it a user with every authorization.
    pub fn company(&self, name: &str, user: &str, password: &str) -> SapCompany {
        let company = SapCompany { state: self.service.state.clone(), name: name.into() };
        company.user(user, password, true);
        company
    }

    pub fn options(&self, change: impl FnOnce(&mut SapOptions)) {
        change(&mut lock(&self.service.state).options);
    }

    /// How many logins were tried, failed ones too.
    pub fn logins(&self) -> usize {
        lock(&self.service.state).sessions.attempts
    }

    pub fn expire_sessions(&self) {
        lock(&self.service.state).sessions.open.clear();
    }

    /// From now on, all sessions so far get 500, and so does a login that carries their `ROUTEID`.
    pub fn break_node(&self) {
        lock(&self.service.state).sessions.healthy_node += 1;
    }

    /// Sends the queued events of all companies, and gives each request made. Blocks meanwhile.
    pub fn deliver(&self) -> Vec<SapDelivery> {
        self.service.deliver()
    }

    /// Loses the queued events, and tells how many there were.
    pub fn drop_events(&self) -> usize {
        let mut state = lock(&self.service.state);
        let feeds = state.databases.values_mut().flat_map(|database| database.feeds.values_mut());
        feeds.map(|feed| std::mem::take(&mut feed.queued).len()).sum()
    }

    /// What clients did against the rules: malformed requests, unknown paths and properties, missing cookies,
    /// simultaneous logins, an `If-Match` that is ignored, and webhook calls on v1.
    pub fn violations(&self) -> Vec<String> {
        lock(&self.service.violations).clone()
    }
}

impl Service for ServiceLayer {
    fn handle(&self, request: &Request, faults: &ListFaults) -> Reply {
        let path = format!("{}/", request.path);
        match [Version::V1, Version::V2].into_iter().find(|version| path.starts_with(version.root())) {
            Some(version) => {
                let options = &lock(&self.state).options.clone();
                let call = Call { request, faults, options, version, in_batch: false, violations: &self.violations };
                call.conclude(self.answer(&call))
            }
            None if path.starts_with("/ping/") => Reply::json(200, json!({"message": "pong"})),
            None => Reply::new(404, "text/html", "<html><body><h1>Not Found</h1></body></html>"),
        }
    }
}

impl ServiceLayer {
    fn deliver(&self) -> Vec<SapDelivery> {
        let _turn = lock(&self.messenger);
        delivery::deliver(&self.state)
    }

    fn answer(&self, call: &Call) -> Answer {
        let (method, (name, ..)) = (call.method(), call.target());
        if method == "POST" && name == "Login" {
            return self.login(call);
        }
        let mut state = lock(&self.state);
        let now = state.clock.now();
        let session = state.sessions.resume(call, now)?;
        if method == "POST" && name == "Logout" {
            state.sessions.open.remove(&session.id);
            return Ok(Reply::empty(204));
        }
        if name.starts_with(schema::SUBSCRIPTIONS) {
            if call.version == Version::V1 {
                return Err(Refusal::unknown_path());
            } else if !state.users[&session.company][&session.user].manages_webhooks {
                return Err(Refusal::new(403, -3000, "The user lacks the authorization Webhook Manipulation"));
            } else if !state.database(&session.company).webhooks_enabled {
                return Err(Refusal::invalid("Webhook is not enabled for this company"));
            } else if name == schema::SUBSCRIPTIONS && method != "GET" {
                drop(state);
                return subscriptions::write(call, &self.state, &session.company);
            }
        }
        call.answer(state.database(&session.company))
    }

    fn login(&self, call: &Call) -> Answer {
        let mut state = lock(&self.state);
        state.sessions.attempts += 1;
        if state.sessions.logins_under_way > 0 {
            call.violation("another login is under way");
            return Err(Refusal::new(500, 299, "Login failed"));
        }
        if !call.options.login_time.is_zero() {
            state.sessions.logins_under_way += 1;
            drop(state);
            tokio::task::block_in_place(|| thread::sleep(call.options.login_time));
            state = lock(&self.state);
            state.sessions.logins_under_way -= 1;
        }
        state.login(call)
    }
}
