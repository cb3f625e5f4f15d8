//! One session for a company database, which all workers share: a login takes seconds, and two at once can fail.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::config::Auth;
use erpsync_http::{
    Call, Client, ClientFactory, Diagnosis, Fault, Login, Middleware, Rejection, RemoteError, Renewal, Reply, Result,
    Retries, SharedCredential, urls,
};
use jiff::Timestamp;
use reqwest::header::COOKIE;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::dialect::REPLACE_COLLECTIONS;

const SESSION_COOKIE: &str = "B1SESSION=";
const LEASE: Duration = Duration::from_secs(20);
/// Trying wrong credentials again and again would get the user locked.
const REFUSAL_HOLDS: Duration = Duration::from_secs(60);
/// A broken node fails every request of the sessions that are pinned to it.
const FAILURES_OF_A_NODE: u32 = 2;

/// The value of the `Cookie` header for each company. They share one lease, so the server gets one login at a time.
type CookieJar = BTreeMap<String, String>;

/// Where a process's companies wait to log in. Unlike the wait for the lease, this one has no limit.
#[derive(Clone, Default)]
pub(crate) struct LoginQueue(Arc<Mutex<()>>);

pub(crate) struct Session {
    company: String,
    credentials: Value,
    shared: SharedCredential<CookieJar>,
    queue: LoginQueue,
    /// Held during a login, so that all who wait get the one new session.
    cached: Mutex<Cached>,
    failures_in_a_row: AtomicU32,
}

#[derive(Default)]
struct Cached {
    cookies: Option<String>,
    is_own_login: bool,
    refusal: Option<(Timestamp, RemoteError)>,
}

impl Session {
    pub(super) fn new(factory: &ClientFactory, client: &Client, name: &str, queue: LoginQueue) -> Result<Self, String> {
        let Some(Auth::Session { username, password }) = &factory.context.connection.auth else {
            return Err("it has no `username` and `password`".into());
        };
        let username = factory.context.text(username, Some(name))?;
        let password = factory.context.text(password, Some(name))?;
        Ok(Self {
            company: name.to_owned(),
            credentials: json!({"CompanyDB": name, "UserName": username, "Password": password}),
            shared: factory.shared_login(&client.base, &username),
            queue,
            cached: Mutex::default(),
            failures_in_a_row: AtomicU32::new(0),
        })
    }

    /// Logs in even if a session is open, since that session may stem from an earlier password.
    pub(crate) async fn verify(&self, client: &Client) -> Result<()> {
        self.renew(client, &mut *self.cached.lock().await, |_| false).await.map(drop)
    }

    async fn renew(&self, client: &Client, cached: &mut Cached, is_usable: impl Fn(&String) -> bool) -> Result<String> {
        *cached = Cached::default();
        let usable = |jar: Option<&CookieJar>| jar?.get(&self.company).filter(|it| is_usable(it)).cloned();
        let cookies = match usable(self.shared.get().await?.as_ref()) {
            Some(cookies) => Ok(cookies),
            None => {
                let _turn = self.queue.0.lock().await;
                match self.shared.take(LEASE, |jar, _| usable(jar)).await? {
                    Renewal::NotNeeded(cookies) => Ok(cookies),
                    Renewal::Leased(_) => {
                        cached.is_own_login = true;
                        self.log_in_and_share(client).await
                    }
                }
            }
        };
        // Reset only now, since requests of the previous session have gone on failing during the login.
        self.failures_in_a_row.store(0, Ordering::Relaxed);
        match &cookies {
            Ok(cookies) => {
                let id = cookies.split("; ").find_map(|cookie| cookie.strip_prefix(SESSION_COOKIE));
                id.into_iter().for_each(|id| client.scrubber.learn_token(id));
                cached.cookies = Some(cookies.clone());
            }
            Err(error) if error.fault == Fault::Access => {
                cached.refusal = Some((client.clock.now() + REFUSAL_HOLDS, error.clone()));
            }
            Err(_) => {}
        }
        cookies
    }

    async fn log_in_and_share(&self, client: &Client) -> Result<String> {
        let cookies = self.log_in(client).await;
        let entry = cookies.clone().ok().map(|cookies| (self.company.clone(), cookies));
        self.shared.release(|jar| Some(jar.into_iter().flatten().chain(entry.clone()).collect())).await?;
        cookies
    }

    async fn log_in(&self, client: &Client) -> Result<String> {
        let login = Call::write(Method::POST, urls::below(&client.base, "Login"), Some(&self.credentials));
        let (call, mut retries) = (Call { writes: false, ..login }, Retries::default());
        let mut outcome = client.send_once(&call, client.request(&call, None)).await;
        while retries.pause(&outcome).await {
            outcome = client.send_once(&call, client.request(&call, None)).await;
        }
        let reply = outcome.and_then(Reply::success).map_err(RemoteError::of_login)?;
        // `ROUTEID` pins the node that has the session.
        let cookies: Vec<&str> = reply.cookies().collect();
        if !cookies.iter().any(|cookie| cookie.strip_prefix(SESSION_COOKIE).is_some_and(|id| !id.is_empty())) {
            return Err(reply.error(Fault::Access, "the answer sets no session cookie; is this the Service Layer?"));
        }
        Ok(cookies.join("; "))
    }
}

#[async_trait]
impl Login for Session {
    async fn credential(self: Arc<Self>, client: &Client, rejected: Option<&Rejection>) -> Result<String> {
        let mut cached = self.cached.lock().await;
        if let Some((_, refusal)) = cached.refusal.as_ref().filter(|(until, _)| client.clock.now() < *until) {
            return Err(refusal.clone());
        }
        let is_spoilt = self.failures_in_a_row.load(Ordering::Relaxed) >= FAILURES_OF_A_NODE;
        let spoilt = cached.cookies.clone().filter(|_| is_spoilt);
        let is_usable = |it: &String| spoilt.as_ref() != Some(it) && rejected.is_none_or(|no| no.credential != *it);
        if let Some(cookies) = cached.cookies.clone().filter(is_usable) {
            return Ok(cookies);
        }
        self.renew(client, &mut cached, is_usable).await
    }

    async fn is_from_other_worker(&self, cookies: &str) -> bool {
        let cached = self.cached.lock().await;
        !cached.is_own_login || cached.cookies.as_deref() != Some(cookies)
    }

    fn attach(&self, request: RequestBuilder, cookies: &str) -> RequestBuilder {
        request.header(COOKIE, cookies)
    }
}

#[async_trait]
impl Middleware for Session {
    /// For a user-defined object, the header is said to count only on the batch itself.
    fn prepare(&self, request: RequestBuilder, call: &Call) -> RequestBuilder {
        let (name, value) = REPLACE_COLLECTIONS;
        if call.url.path().ends_with("/$batch") { request.header(name, value) } else { request }
    }

    fn interpret(&self, call: &Call, reply: &mut Reply) {
        if reply.status.is_success() {
            return;
        }
        let (company, path) = (&self.company, call.url.path());
        reply.diagnosis = match (reply.status.as_u16(), reply.error_code().as_deref()) {
            (401, Some("-306")) => Some(Diagnosis::new(None, format!("SAP has no company database `{company}`"))),
            (401, _) if path.ends_with("/Login") => {
                Some(Diagnosis::new(None, format!("SAP refused the user name or the password for `{company}`")))
            }
            (403, _) if path.contains("/EventSubscriptions") => {
                Some(Diagnosis::lacks_rights(call, "the SAP user needs the authorization \"Webhook Manipulation\""))
            }
            (403, _) => Some(Diagnosis::lacks_rights(call, "the SAP user lacks the authorization for this")),
            _ => None,
        };
    }

    async fn after_reply(&self, _: &Call, reply: &Reply) {
        if reply.status.is_server_error() {
            self.failures_in_a_row.fetch_add(1, Ordering::Relaxed);
        } else {
            self.failures_in_a_row.store(0, Ordering::Relaxed);
        }
    }
}
