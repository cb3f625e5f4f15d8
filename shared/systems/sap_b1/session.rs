//! One session for a company database, which all workers share: a login takes seconds, and two at once can fail.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::connector::{Fault, RemoteError};
use jiff::Timestamp;
use reqwest::header::COOKIE;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::dialect::REPLACE_COLLECTIONS;
use erpsync_http::client::{Call, Client, Login, Middleware, Rejection, Reply, Retries, Shared, Turn, Verdict, urls};

const SESSION_COOKIE: &str = "B1SESSION=";
const LEASE: Duration = Duration::from_secs(20);
/// Trying wrong credentials again and again would get the user locked.
const REFUSAL_HOLDS: Duration = Duration::from_secs(60);
/// A broken node fails every request of the sessions that are pinned to it.
const FAILURES_OF_A_NODE: u32 = 2;

/// The value of the `Cookie` header for each company. They share one lease, so the server gets one login at a time.
type Jar = BTreeMap<String, String>;

/// Where a process's companies wait to log in. Unlike the wait for the lease, this one has no limit.
#[derive(Clone, Default)]
pub(crate) struct LoginQueue(Arc<Mutex<()>>);

pub(crate) struct Session {
    company: String,
    credentials: Value,
    shared: Shared<Jar>,
    queue: LoginQueue,
    /// Held during a login, so that all who wait get the one new session.
    known: Mutex<Known>,
    failures_in_a_row: AtomicU32,
}

#[derive(Default)]
struct Known {
    cookies: Option<String>,
    is_own_login: bool,
    refusal: Option<(Timestamp, RemoteError)>,
}

impl Session {
    pub(crate) fn new(company: &str, username: &str, password: &str, shared: Shared<Jar>, queue: LoginQueue) -> Self {
        Self {
            company: company.to_owned(),
            credentials: json!({"CompanyDB": company, "UserName": username, "Password": password}),
            shared,
            queue,
            known: Mutex::default(),
            failures_in_a_row: AtomicU32::new(0),
        }
    }

    /// Logs in although a session may be open, which could be of an earlier password.
    pub(crate) async fn verify(&self, client: &Client) -> Result<(), RemoteError> {
        self.renew(client, &mut *self.known.lock().await, |_| false).await.map(drop)
    }

    async fn renew(
        &self,
        client: &Client,
        known: &mut Known,
        is_usable: impl Fn(&String) -> bool,
    ) -> Result<String, RemoteError> {
        *known = Known::default();
        let usable = |jar: Option<&Jar>| jar?.get(&self.company).filter(|it| is_usable(it)).cloned();
        let cookies = match usable(self.shared.get().await?.as_ref()) {
            Some(cookies) => Ok(cookies),
            None => {
                let _turn = self.queue.0.lock().await;
                match self.shared.take(LEASE, |jar, _| usable(jar)).await? {
                    Turn::Settled(cookies) => Ok(cookies),
                    Turn::Ours(_) => {
                        known.is_own_login = true;
                        self.log_in_and_share(client).await
                    }
                }
            }
        };
        // Only now, since requests of the session before have gone on failing meanwhile.
        self.failures_in_a_row.store(0, Ordering::Relaxed);
        match &cookies {
            Ok(cookies) => {
                let id = cookies.split("; ").find_map(|cookie| cookie.strip_prefix(SESSION_COOKIE));
                id.into_iter().for_each(|id| client.scrubber.learn_token(id));
                known.cookies = Some(cookies.clone());
            }
            Err(error) if error.fault == Fault::Access => {
                known.refusal = Some((client.clock.now() + REFUSAL_HOLDS, error.clone()));
            }
            Err(_) => {}
        }
        cookies
    }

    async fn log_in_and_share(&self, client: &Client) -> Result<String, RemoteError> {
        let cookies = self.log_in(client).await;
        let entry = cookies.clone().ok().map(|cookies| (self.company.clone(), cookies));
        self.shared.release(|jar| Some(jar.into_iter().flatten().chain(entry.clone()).collect())).await?;
        cookies
    }

    async fn log_in(&self, client: &Client) -> Result<String, RemoteError> {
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
    async fn credential(self: Arc<Self>, client: &Client, rejected: Option<&Rejection>) -> Result<String, RemoteError> {
        let mut known = self.known.lock().await;
        if let Some((_, refusal)) = known.refusal.as_ref().filter(|(until, _)| client.clock.now() < *until) {
            return Err(refusal.clone());
        }
        let is_spoilt = self.failures_in_a_row.load(Ordering::Relaxed) >= FAILURES_OF_A_NODE;
        let spoilt = known.cookies.clone().filter(|_| is_spoilt);
        let is_usable = |it: &String| spoilt.as_ref() != Some(it) && rejected.is_none_or(|no| no.credential != *it);
        if let Some(cookies) = known.cookies.clone().filter(is_usable) {
            return Ok(cookies);
        }
        self.renew(client, &mut known, is_usable).await
    }

    async fn is_second_hand(&self, cookies: &str) -> bool {
        let known = self.known.lock().await;
        !known.is_own_login || known.cookies.as_deref() != Some(cookies)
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
        reply.verdict = match (reply.status.as_u16(), reply.error_code().as_deref()) {
            (401, Some("-306")) => Some(Verdict::new(None, format!("SAP has no company database `{company}`"))),
            (401, _) if path.ends_with("/Login") => {
                Some(Verdict::new(None, format!("SAP refused the user name or the password for `{company}`")))
            }
            (403, _) if path.contains("/EventSubscriptions") => {
                Some(Verdict::lacks_rights(call, "the SAP user needs the authorization \"Webhook Manipulation\""))
            }
            (403, _) => Some(Verdict::lacks_rights(call, "the SAP user lacks the authorization for this")),
            _ => None,
        };
    }

    async fn note(&self, _: &Call, reply: &Reply) {
        if reply.status.is_server_error() {
            self.failures_in_a_row.fetch_add(1, Ordering::Relaxed);
        } else {
            self.failures_in_a_row.store(0, Ordering::Relaxed);
        }
    }
}
