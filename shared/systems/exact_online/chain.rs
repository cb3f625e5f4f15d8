//! The chain of single-use refresh tokens that a person's consent starts.
//!
//! A token is spent under a lease. Its successor is stored before it is used, on condition of the token that it
//! replaces and not of the lease, so that a worker which was slow still saves the chain.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::Digest;
use erpsync_core::connector::{Fault, RemoteError};
use erpsync_core::platform::Clock;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::grant::{App, Denial, Granted, TIMEOUT};
use erpsync_http::ConsentFlow;
use erpsync_http::client::{Client, Login, Rejection, Shared, Turn};

const LEASE: Duration = TIMEOUT.saturating_add(Duration::from_secs(10));
/// A refresh token lasts 30 days unused.
const LONGEST_IDLE: Duration = Duration::from_hours(7 * 24);
/// An app has 200 token requests a day, of which refreshing in time takes 152.
const REFUSAL_HOLDS: Duration = Duration::from_secs(60);
/// Long enough that not every division of a run asks for itself.
const OUTAGE_HOLDS: Duration = Duration::from_secs(10);
/// After being too early: with an access token that may still work, and with a first refresh token of unknown age.
const WAITS: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(200)];

pub(crate) struct Chain {
    connection: String,
    pub(crate) app: App,
    /// The configured `refresh_token`.
    first: Option<String>,
    shared: Shared<Link>,
    clock: Arc<dyn Clock>,
    known: Arc<Mutex<Known>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Link {
    /// Of the configured token when this chain began. Another one starts a new chain.
    first: Option<Digest>,
    refresh_token: String,
    access: Option<Access>,
    /// Exact refuses a refresh before then.
    refresh_at: Timestamp,
    /// Why the chain has ended.
    dead: Option<String>,
    /// Another first token, which has not worked. It takes this chain's place only once it does.
    rival: Option<Box<Link>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Access {
    token: String,
    expires_at: Timestamp,
    /// `refresh_at` by Exact's clock.
    due_there: Option<Timestamp>,
}

#[derive(Default)]
struct Known {
    link: Option<Link>,
    /// A successor that the store has not taken yet, after the token that it replaces.
    unsaved: Option<(String, Link)>,
    refusal: Option<(Timestamp, RemoteError)>,
}

impl Chain {
    pub(crate) fn new(
        connection: &str,
        app: App,
        first: Option<String>,
        shared: Shared<Link>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        let first = first.map(|token| token.trim().to_owned());
        Self { connection: connection.to_owned(), app, first, shared, clock, known: Arc::default() }
    }
}

#[async_trait]
impl ConsentFlow for Chain {
    fn url(&self, redirect_uri: &str, state: &str) -> String {
        self.app.consent_url(redirect_uri, state).into()
    }

    async fn exchange(&self, redirect_uri: &str, code: &str) -> Result<(), RemoteError> {
        let (mut known, asked_at) = (self.known.lock().await, self.clock.now());
        let form = [("grant_type", "authorization_code"), ("code", code), ("redirect_uri", redirect_uri)];
        let link = match self.app.ask(&form, code).await {
            Ok(granted) => self.link_of(granted, asked_at),
            // A stale code gets a bare 400.
            Err(Denial::Other(error)) if error.fault == Fault::Access => {
                let message = format!("{error}; if those are right, the code was used or is older than 3 minutes");
                return Err(RemoteError { message, ..error });
            }
            Err(Denial::Other(error)) => return Err(error),
            Err(Denial::Dead(cause)) => {
                return Err(RemoteError::new(Fault::Access, format!("Exact refused the code: {cause}")));
            }
            Err(Denial::TooEarly) => {
                return Err(RemoteError::new(Fault::Access, "Exact gives no token yet; try again in 10 minutes"));
            }
        };
        *known = Known { link: self.shared.release(|_| Some(link.clone())).await?, ..Known::default() };
        Ok(())
    }

    async fn why_needed(&self) -> Result<Option<String>, RemoteError> {
        let link = self.present(self.shared.get().await?.as_ref());
        Ok(link
            .map_or_else(|| Some(self.no_consent()), |link| link.dead.map(|cause| self.ended(&cause)))
            .map(|it| it.message))
    }

    async fn keep_alive(self: Arc<Self>) -> Result<(), RemoteError> {
        match self.present(self.shared.get().await?.as_ref()) {
            Some(link) if link.dead.is_none() && link.refresh_at + LONGEST_IDLE <= self.clock.now() => {
                self.access_token(None).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}

impl Chain {
    /// Ends once no refresh is under way, and a successor that is not stored has had another try.
    pub(crate) async fn flush(&self) {
        if let Err(error) = self.save(&mut *self.known.lock().await).await {
            tracing::error!(%error, "a new refresh token is not stored, and is lost if this process ends");
        }
    }

    async fn access_token(self: Arc<Self>, rejected: Option<Rejection>) -> Result<String, RemoteError> {
        let mut known = self.known.clone().lock_owned().await;
        if let Some(Ok(token)) = known.link.as_ref().and_then(|link| self.judge(link, rejected.as_ref(), false)) {
            return Ok(token);
        }
        // In a task of its own, a token that is spent gets its successor stored even if the caller gives up.
        let renewal = tokio::spawn(async move { self.renew(&mut known, rejected.as_ref()).await });
        renewal.await.unwrap_or_else(|error| Err(RemoteError::new(Fault::Unreachable, error.to_string())))
    }

    async fn renew(&self, known: &mut Known, rejected: Option<&Rejection>) -> Result<String, RemoteError> {
        self.save(known).await?;
        let refusal = known.refusal.clone().filter(|(until, _)| self.clock.now() < *until);
        let settle = |stored: Option<&Link>, is_being_renewed| {
            let Some(link) = self.present(stored) else { return Some((None, Err(self.no_consent()))) };
            let outcome = self.judge(&link, rejected, is_being_renewed).or_else(|| Some(Err(refusal.clone()?.1)))?;
            Some((Some(link), outcome))
        };
        let link = match self.shared.take(LEASE, settle).await? {
            Turn::Settled((link, outcome)) => {
                known.link = link;
                return outcome;
            }
            Turn::Ours(stored) => self.present(stored.as_ref()).ok_or_else(|| self.no_consent())?,
        };
        let (spent, asked_at) = (link.refresh_token.clone(), self.clock.now());
        let next = match self.app.ask(&[("grant_type", "refresh_token"), ("refresh_token", &spent)], &spent).await {
            Ok(granted) => self.link_of(granted, asked_at),
            Err(Denial::Dead(cause)) => Link { dead: Some(cause), ..link },
            Err(Denial::TooEarly) => {
                let refresh_at = self.clock.now() + WAITS[usize::from(link.access.is_none())];
                let access = link.access.filter(|access| rejected.is_none_or(|it| it.credential != access.token));
                Link { refresh_at, access, ..link }
            }
            Err(Denial::Other(error)) => {
                let holds = if error.fault == Fault::Access { REFUSAL_HOLDS } else { OUTAGE_HOLDS };
                known.refusal = Some((self.clock.now() + holds, error.clone()));
                self.shared.release(|stored| stored).await?;
                return Err(error);
            }
        };
        known.unsaved = Some((spent, next));
        self.save(known).await?;
        let outcome = known.link.as_ref().and_then(|link| self.judge(link, None, true));
        outcome.unwrap_or_else(|| Err(RemoteError::new(Fault::Unreachable, "Exact's new token has expired already")))
    }

    async fn save(&self, known: &mut Known) -> Result<(), RemoteError> {
        let Some((spent, next)) = &known.unsaved else { return Ok(()) };
        let succeed = |stored: Option<Link>| match self.present(stored.as_ref()) {
            Some(present) if present.refresh_token != *spent => stored,
            _ => Some(match stored {
                Some(other) if other.first != next.first && next.access.is_none() => {
                    Link { rival: Some(next.clone().into()), ..other }
                }
                _ => next.clone(),
            }),
        };
        let stored = self.shared.release(succeed).await?;
        *known = Known { link: self.present(stored.as_ref()), ..Known::default() };
        Ok(())
    }

    /// The stored link, unless a new first token has been configured since.
    fn present(&self, stored: Option<&Link>) -> Option<Link> {
        let first = self.first_digest();
        let fresh = || {
            let refresh_token = self.first.clone()?;
            Some(Link {
                first,
                refresh_token,
                access: None,
                refresh_at: Timestamp::UNIX_EPOCH,
                dead: None,
                rival: None,
            })
        };
        let mut links = stored.into_iter().chain(stored.and_then(|link| link.rival.as_deref()));
        links.find(|link| first.is_none() || link.first == first).cloned().or_else(fresh)
    }

    /// The token to use, or why there is none. `None` means that it is time to refresh.
    fn judge(
        &self,
        link: &Link,
        rejected: Option<&Rejection>,
        is_being_renewed: bool,
    ) -> Option<Result<String, RemoteError>> {
        if let Some(cause) = &link.dead {
            return Some(Err(self.ended(cause)));
        }
        let (now, until) = (self.clock.now(), link.refresh_at);
        let Some(access) = &link.access else {
            let message = format!("Exact gives no new token before {until:.0}, since the last is still valid");
            return (now < until).then(|| Err(RemoteError::new(Fault::Throttled { until }, message)));
        };
        let Some(rejected) = rejected.filter(|rejected| rejected.credential == access.token) else {
            return (now < until || (is_being_renewed && now < access.expires_at)).then(|| Ok(access.token.clone()));
        };
        let is_due_there = rejected.at.zip(access.due_there).is_some_and(|(at, due)| at >= due);
        let message = format!(
            "Exact answers 401 to a token that has not expired, and gives no other before {until:.0}; if that lasts, \
             run `erpsync connect {}`",
            self.connection
        );
        (now < until && !is_due_there && !rejected.says_expired).then(|| Err(RemoteError::new(Fault::Access, message)))
    }

    /// Of an access token's 600 seconds, only the last 30 are for refreshing. They count from its receipt.
    fn link_of(&self, granted: Granted, asked_at: Timestamp) -> Link {
        let too_early_for = granted.life - granted.life / 20;
        let due_there = granted.issued_at.map(|at| at + too_early_for);
        Link {
            first: self.first_digest(),
            refresh_token: granted.refresh_token,
            access: Some(Access { token: granted.access_token, expires_at: asked_at + granted.life, due_there }),
            refresh_at: self.clock.now() + too_early_for,
            dead: None,
            rival: None,
        }
    }

    fn first_digest(&self) -> Option<Digest> {
        self.first.as_ref().map(|token| Digest::of(token.as_bytes()))
    }

    fn no_consent(&self) -> RemoteError {
        let name = &self.connection;
        RemoteError::new(Fault::Access, format!("connection `{name}` needs consent: run `erpsync connect {name}`"))
    }

    fn ended(&self, cause: &str) -> RemoteError {
        let name = &self.connection;
        let message = format!(
            "connection `{name}` needs new consent, since Exact refused its refresh token ({cause}): \
             run `erpsync connect {name}`"
        );
        RemoteError::new(Fault::Access, message)
    }
}

#[async_trait]
impl Login for Chain {
    async fn credential(self: Arc<Self>, client: &Client, rejected: Option<&Rejection>) -> Result<String, RemoteError> {
        self.access_token(rejected.cloned()).await.inspect(|token| client.scrubber.learn_token(token))
    }
}
