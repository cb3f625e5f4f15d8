//! Exact Online's REST API.

mod api;
mod books;
mod division;
mod ledger;
mod limits;
mod oauth;
mod options;
mod read;
mod render;
mod schema;
mod webhooks;
mod write;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, MutexGuard};
use std::{io, mem};

use serde_json::json;

use api::Call;
use books::{Books, merge, normalize};
pub use division::ExactDivision;
pub use ledger::ExactJournal;
pub use limits::ExactUsage;
pub use options::{ExactMaintenance, ExactOptions, ExactSyncOrder};
use render::{LINES, bad_request, error, not_found};
use schema::{DIVISIONS, Endpoint, Family, ME, NAMESPACE, RESOURCES, Resource, resource};
pub use webhooks::ExactDelivery;

use crate::{Clock, ListFaults, Reply, Request, Service, Simulated, Table, lock};

const USER_ID: &str = "99999999-8888-4777-8666-555555555555";

/// One country's Exact Online, with one app, one user and any number of divisions.
///
/// | Path | Serves |
/// |---|---|
/// | `/api/oauth2/auth`, `/api/oauth2/token` | Consent, which redirects at once, and tokens |
/// | `/api/v1/current/Me` | The user |
/// | `/api/v1/{division}/system/Divisions`, `…/users/UserHasRights` | The divisions, and the user's rights |
/// | `/api/v1/{division}/[bulk/\|sync/]{service}/{Entity}` | The resources of [`ExactDivision`] |
/// | `/api/v1/{division}/[bulk/\|sync/]{service}/$metadata` | One service's entities, only as XML |
/// | `/api/v1/{division}/sync/Deleted` | The deletions of the last two months |
/// | `/api/v1/{division}/webhooks/WebhookSubscriptions` | Subscriptions |
///
/// Ordinary and bulk endpoints with a sync twin demand `$select` and a filter. With `$top`, `d` is a bare array of
/// at most one page, with no link. A POST gives back only the key and what was sent, unless it prefers
/// `return=representation`.
pub type ExactOnline = Simulated<Twin>;

pub struct Twin {
    state: Mutex<State>,
    /// These two are held while posting, and `state` is not, since a receiver may call back.
    validations: Mutex<Vec<ExactDelivery>>,
    delivering: Mutex<()>,
}

struct State {
    clock: Clock,
    origin: String,
    options: ExactOptions,
    tokens: oauth::Tokens,
    /// The rows of `system/Divisions`.
    directory: Table,
    divisions: BTreeMap<u32, books::Books>,
    meters: HashMap<Option<u32>, limits::Meter>,
    violations: Vec<String>,
}

impl State {
    fn meter(&mut self, division: Option<u32>) -> &mut limits::Meter {
        self.meters.entry(division).or_default()
    }
}

impl ExactOnline {
    pub const CLIENT_ID: &str = "11111111-2222-4333-8444-555555555555";
    pub const CLIENT_SECRET: &str = "exact-client-secret";
    pub const WEBHOOK_SECRET: &str = "exact-webhook-secret";

    pub fn start() -> io::Result<Self> {
        let state = |clock| State {
            clock,
            origin: String::new(),
            options: ExactOptions::default(),
            tokens: oauth::Tokens::default(),
            directory: Table::new(schema::DIVISIONS.entity(schema::Family::Ordinary), Clock::default()),
            divisions: BTreeMap::new(),
            meters: HashMap::new(),
            violations: Vec::new(),
        };
        let exact = Self::serve(|clock| Twin {
            state: Mutex::new(state(clock)),
            validations: Mutex::default(),
            delivering: Mutex::default(),
        })?;
        exact.state().origin = exact.url().to_owned();
        exact.validate_in_background();
        Ok(exact)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.service.state)
    }

    /// Changes the behaviour, from the next request on.
    pub fn options(&self, change: impl FnOnce(&mut ExactOptions)) {
        change(&mut self.state().options);
    }

    /// The division with this code. A new one is empty and active.
    pub fn division(&self, code: u32) -> ExactDivision {
        let State { divisions, directory, clock, .. } = &mut *self.state();
        let number = divisions.len() + 1;
        divisions.entry(code).or_insert_with(|| {
            directory.put_verbatim(json!({
                "Code": code, "Hid": number, "Description": format!("Division {code}"), "Country": "NL",
                "Currency": "EUR", "Status": 1, "BlockingStatus": 0,
            }));
            books::Books::new(code, clock)
        });
        ExactDivision { twin: self.service.clone(), code }
    }

    /// Takes a division off the list, and answers 403 for all of it.
    pub fn remove_division(&self, code: u32) {
        let mut state = self.state();
        state.directory.delete(code);
        state.divisions.remove(&code);
    }

    /// Consents anew, which retires all earlier tokens. The refresh token that it gives can be used at once.
    pub fn issue_refresh_token(&self) -> String {
        let tokens = &mut self.state().tokens;
        tokens.retire_chain();
        tokens.extend_chain(self.clock().now())
    }

    pub fn token_url(&self) -> String {
        format!("{}/api/oauth2/token", self.url())
    }

    /// How many access tokens the token endpoint gave out.
    pub fn tokens_issued(&self) -> usize {
        self.state().tokens.issued
    }

    /// Ends the life of all access tokens now, and so allows a refresh.
    pub fn expire_tokens(&self) {
        self.state().tokens.expire();
    }

    /// A line for each request that broke a rule: a refused query, body, method or token call, a duplicate, or a
    /// call beyond a limit. An expired access token, a 403 and a 404 count only in [`ExactUsage::errors`].
    pub fn violations(&self) -> Vec<String> {
        self.state().violations.clone()
    }

    /// Posts the events that are due, one at a time. One that is not accepted is due again 2, 4, 8, … minutes
    /// later by the server's clock, ten times. It blocks, so the receiver must run on another thread.
    pub fn deliver(&self) -> Vec<ExactDelivery> {
        self.service.deliver()
    }

    /// All validation posts. Each follows its subscribe call by itself; this sends those that are still to come.
    pub fn validations(&self) -> Vec<ExactDelivery> {
        self.service.validate();
        lock(&self.service.validations).clone()
    }

    pub fn queued_events(&self) -> usize {
        self.state().divisions.values().map(|books| books.events.len()).sum()
    }

    /// Loses the queued events, and says how many.
    pub fn drop_events(&self) -> usize {
        self.state().divisions.values_mut().map(|books| mem::take(&mut books.events).len()).sum()
    }
}

impl Service for Twin {
    fn handle(&self, request: &Request, faults: &ListFaults) -> Reply {
        lock(&self.state).answer(request, faults)
    }
}
