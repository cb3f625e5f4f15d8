//! Logins, cookies and the load balancer's nodes.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{Answer, Call, Refusal, State};
use crate::Reply;

#[derive(Clone)]
pub(super) struct Session {
    pub id: String,
    pub company: String,
    pub user: String,
    node: usize,
    last_used: Timestamp,
}

#[derive(Default)]
pub(super) struct Sessions {
    pub open: HashMap<String, Session>,
    pub attempts: usize,
    pub logins_under_way: usize,
    /// The node that takes new sessions. All before it are broken.
    pub healthy_node: usize,
}

fn cookie<'a>(call: &Call<'a>, name: &str) -> Option<&'a str> {
    let headers = call.request.headers.get_all("cookie").into_iter().filter_map(|value| value.to_str().ok());
    headers.flat_map(|it| it.split(';')).find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

fn route(call: &Call) -> Option<usize> {
    cookie(call, "ROUTEID")?.strip_prefix(".node")?.parse().ok()
}

impl Sessions {
    fn check_node(&self, node: usize) -> Result<(), Refusal> {
        if node < self.healthy_node { Err(Refusal::new(500, 407, "Table definition not found")) } else { Ok(()) }
    }

    pub(super) fn resume(&mut self, call: &Call, now: Timestamp) -> Result<Session, Refusal> {
        let expired = || Refusal::new(401, 301, "Invalid session or session already timeout.");
        let id = cookie(call, "B1SESSION").filter(|_| !call.options.route_cookie || route(call).is_some());
        let id = id.ok_or_else(expired).inspect_err(|_| call.violation("a cookie of the login is missing"))?;
        let idle = Duration::from_secs(call.options.session_minutes * 60);
        let session = self.open.get_mut(id).filter(|session| now < session.last_used + idle).ok_or_else(expired)?;
        session.last_used = now;
        let session = session.clone();
        self.check_node(session.node).map(|()| session)
    }
}

impl State {
    pub(super) fn login(&mut self, call: &Call) -> Answer {
        let node = route(call).unwrap_or(self.sessions.healthy_node);
        self.sessions.check_node(node)?;
        let body = call.body()?;
        let [company, user, password] = ["CompanyDB", "UserName", "Password"].map(|it| body[it].as_str().unwrap_or(""));
        let refusal = |code| Refusal::new(401, code, "Fail to get DB Credentials from SLD");
        let users = self.users.get(company).ok_or_else(|| refusal(-306))?;
        users.get(user).filter(|user| user.password == password).ok_or_else(|| refusal(-304))?;
        let id = format!("{:016x}-{:016x}", fastrand::u64(..), fastrand::u64(..));
        let last_used = self.clock.now();
        let session = Session { id: id.clone(), company: company.into(), user: user.into(), node, last_used };
        self.sessions.open.insert(id.clone(), session);
        let body = json!({"SessionId": id, "Version": "1000340", "SessionTimeout": call.options.session_minutes});
        let reply = Reply::json(200, body).header("set-cookie", format!("B1SESSION={id};HttpOnly;"));
        let route = call.options.route_cookie.then(|| format!("ROUTEID=.node{node}; path=/b1s"));
        Ok(route.into_iter().fold(reply, |reply, route| reply.header("set-cookie", route)))
    }
}
