//! The stages of one call: maintenance, error budget, token, quota, access, endpoint.

use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::json;

use super::{
    Endpoint, ExactMaintenance, ExactOptions, Family, ME, State, USER_ID, bad_request, error, not_found, oauth, render,
    schema,
};
use crate::{ListFaults, Reply, Request, Table};

const MAX_URL: usize = 6000;
const TOKEN: &str = "/api/oauth2/token";

pub(super) struct Call<'a> {
    pub request: &'a Request,
    pub faults: &'a ListFaults<'a>,
    pub options: ExactOptions,
    pub now: Timestamp,
    pub maintenance: Option<ExactMaintenance>,
    /// The URL up to the endpoint's path.
    pub root: String,
    pub endpoint: Endpoint,
    /// What stands between the parentheses.
    pub key: Option<&'a str>,
}

/// A request's path, taken apart.
#[derive(Clone, Copy)]
struct Address<'a> {
    division: Option<u32>,
    path: &'a str,
    key: Option<&'a str>,
}

impl<'a> Address<'a> {
    fn of(request: &'a Request) -> Self {
        let Some(below) = request.path.strip_prefix("/api/v1/") else {
            return Self { division: None, path: &request.path, key: None };
        };
        let numbered = below.split_once('/').and_then(|(code, rest)| Some((Some(code.parse().ok()?), rest)));
        let (division, path) = numbered.unwrap_or((None, below));
        let keyed = path.strip_suffix(')').and_then(|open| open.split_once('('));
        Self { division, path: keyed.map_or(path, |(path, _)| path), key: keyed.map(|(_, key)| key) }
    }
}

impl State {
    pub(super) fn answer(&mut self, request: &Request, faults: &ListFaults) -> Reply {
        match self.maintenance() {
            None => {}
            Some(ExactMaintenance::ErrorAmidData) if request.method == "GET" => {}
            Some(kind) => {
                let status = if kind == ExactMaintenance::Html { 200 } else { 503 };
                return Reply::new(status, "text/html", "<html><body>Exact Online is under maintenance.</body></html>");
            }
        }
        let (address, now) = (Address::of(request), self.clock.now());
        let endpoint = address.path.to_lowercase();
        let allowed = self.meter(address.division).check_budget(&endpoint, now);
        let reply = allowed.and_then(|()| self.admit(request, faults, address)).unwrap_or_else(|refusal| refusal);
        if matches!(reply.status, 400 | 401 | 403 | 404) {
            self.meters.entry(address.division).or_default().count_error(endpoint, &self.options, now);
        }
        if matches!(reply.status, 400 | 405 | 414 | 415 | 429 | 500) || (reply.status == 401 && address.path == TOKEN) {
            let body = String::from_utf8_lossy(&reply.body);
            self.violations.push(format!("{} {}: {} {body}", request.method, request.path, reply.status));
        }
        reply
    }

    fn maintenance(&self) -> Option<ExactMaintenance> {
        let time = schema::zone().to_datetime(self.clock.now());
        self.options.maintenance.filter(|_| time.hour() == 4 && time.minute() < 30)
    }

    fn admit(&mut self, request: &Request, faults: &ListFaults, address: Address) -> Result<Reply, Reply> {
        let now = self.clock.now();
        if request.origin().len() + request.raw_path.len() + 1 + request.raw_query.len() > MAX_URL {
            return Err(Reply::new(414, "text/html", "Request URL Too Long"));
        }
        if address.path == "/api/oauth2/auth" {
            return Ok(self.tokens.consent(request, &self.options, now));
        }
        if address.path == TOKEN {
            if !self.meters.entry(None).or_default().spend_token_call(&self.options, now) {
                return Err(oauth::refusal(429, "access_denied", "Rate limit exceeded: too many token requests"));
            }
            return Ok(self.tokens.grant(request, &self.options, now));
        }
        self.tokens.admit(request, now)?;
        let Some(code) = address.division else { return self.me(request, faults, address) };
        self.meters.entry(Some(code)).or_default().spend(&self.options, now)?;
        let reply = self.in_division(request, faults, address, code).unwrap_or_else(|refusal| refusal);
        Ok(self.meters[&Some(code)].describe(reply, &self.options))
    }

    fn call<'a>(
        &self,
        request: &'a Request,
        faults: &'a ListFaults,
        address: Address<'a>,
        endpoint: Endpoint,
    ) -> Result<Call<'a>, Reply> {
        if !endpoint.allows(&request.method) {
            return Err(error(405, &format!("The method {} is not allowed on this resource.", request.method)));
        }
        self.check_scope(endpoint.resource.scope)?;
        let division = address.division.map(|code| format!("/{code}")).unwrap_or_default();
        Ok(Call {
            request,
            faults,
            options: self.options.clone(),
            now: self.clock.now(),
            maintenance: self.maintenance(),
            root: format!("{}/api/v1{division}", request.origin()),
            endpoint,
            key: address.key,
        })
    }

    fn me(&self, request: &Request, faults: &ListFaults, address: Address) -> Result<Reply, Reply> {
        if address.path != ME.paths[0] {
            return Err(not_found(address.path));
        }
        let call = self.call(request, faults, address, Endpoint { path: ME.paths[0], resource: &ME })?;
        let table = Table::new(ME.entity(Family::Ordinary), self.clock.clone());
        let local = schema::zone().to_datetime(call.now);
        table.put_verbatim(json!({
            "UserID": USER_ID,
            "CurrentDivision": self.options.current_division.or(self.divisions.keys().next().copied()),
            "FullName": "Sandbox User",
            "UserName": "sandbox",
            "ServerTime": format!("{local:.3}"),
            "ServerUtcOffset": local.duration_since(Offset::UTC.to_datetime(call.now)).as_secs(),
        }));
        call.read(&table, None, false)
    }

    fn in_division(
        &mut self,
        request: &Request,
        faults: &ListFaults,
        address: Address,
        code: u32,
    ) -> Result<Reply, Reply> {
        let endpoint = Endpoint::find(address.path);
        if let Some(listing) = endpoint.filter(|endpoint| endpoint.resource.name == "Divisions") {
            if self.options.checks_division_in_listing {
                self.check_access(code)?;
            }
            return self.call(request, faults, address, listing)?.read(&self.directory, None, false);
        }
        self.check_access(code)?;
        if let Some(service) = address.path.strip_suffix("/$metadata") {
            return Ok(render::metadata(request, service));
        }
        if address.path.eq_ignore_ascii_case("users/UserHasRights") {
            return self.user_has_rights(request, code);
        }
        let call = self.call(request, faults, address, endpoint.ok_or_else(|| not_found(address.path))?)?;
        let (name, books) = (call.endpoint.resource.name, &self.divisions[&code]);
        let denied = books.denied.contains(name);
        if request.method == "GET" {
            let books = books.mistaken_for.and_then(|other| self.divisions.get(&other)).unwrap_or(books);
            let table = if call.endpoint.family() == Family::Sync { books.feed(name) } else { books.table(name) };
            return call.read(table, Some(books), denied);
        }
        let redirect = self.options.redirect_uri.as_ref().or(self.tokens.last_redirect.as_ref());
        let books = self.divisions.get_mut(&code).filter(|_| !denied).ok_or_else(|| error(403, "Forbidden"))?;
        call.write(books, redirect.unwrap_or(&self.origin))
    }

    fn check_access(&self, code: u32) -> Result<(), Reply> {
        let blocked = || self.directory.get(code).is_some_and(|row| row["BlockingStatus"] != 0);
        let reason = match self.divisions.get(&code).map(|books| books.forbidden.as_deref()) {
            None => "NoDivisionAccess",
            Some(Some(reason)) => reason,
            Some(None) if blocked() => "DivisionBlocked",
            Some(None) => return Ok(()),
        };
        Err(error(403, "Forbidden").header("reason", reason))
    }

    fn check_scope(&self, scope: &str) -> Result<(), Reply> {
        if self.options.missing_scopes.contains(&scope) {
            return Err(error(403, &format!("Forbidden - Application Scope Violated. Cannot access '{scope}' scope.")));
        }
        Ok(())
    }

    fn user_has_rights(&self, request: &Request, code: u32) -> Result<Reply, Reply> {
        self.check_scope("administration")?;
        let text = |name: &str| {
            let quoted = request.param(name).and_then(|value| value.strip_prefix('\'')?.strip_suffix('\''));
            quoted.ok_or_else(|| bad_request(format!("The parameter '{name}' must be text in single quotes.")))
        };
        let (endpoint, action) = (Endpoint::find(text("endpoint")?), text("action")?);
        let granted =
            endpoint.is_some_and(|it| it.allows(action) && !self.divisions[&code].denied.contains(it.resource.name));
        Ok(match render::wants_json(request) {
            true => Reply::json(200, json!({"d": {"UserHasRights": granted}})),
            false => Reply::new(200, "application/xml", format!("<UserHasRights>{granted}</UserHasRights>")),
        })
    }
}
