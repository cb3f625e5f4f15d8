//! Exact's rotating refresh tokens. A person's consent gives the first; each works once, and yields the next.
//!
//! A worker refreshes under a lease, and stores the new tokens before it uses them. That write is conditional on the
//! token that was used, not on the lease, so even a worker whose lease has expired saves the only valid token.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use erpsync_core::config::Auth;
use erpsync_core::platform::Clock;
use erpsync_http::{
    Client, ClientFactory, ConsentFlow, Digest, Fault, Login, NO_PARTITION, Rejection, RemoteError, Renewal, Result,
    SharedCredential,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::grant::{App, Granted, TIMEOUT, TokenError};

const LEASE: Duration = TIMEOUT.saturating_add(Duration::from_secs(10));
/// A refresh token lasts 30 days unused.
const LONGEST_IDLE: Duration = Duration::from_hours(7 * 24);
/// An app has 200 token requests a day, of which refreshing in time takes 152.
const REFUSAL_HOLDS: Duration = Duration::from_secs(60);
/// Long enough that not every division of a run asks for itself.
const OUTAGE_HOLDS: Duration = Duration::from_secs(10);
/// The waits after Exact has called a refresh too early: with an access token that may still work, and with none.
const WAITS: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(200)];

pub(crate) struct RotatingTokens {
    connection: String,
    pub(crate) app: App,
    /// The configured `refresh_token`.
    first: Option<String>,
    shared: SharedCredential<TokenPair>,
    clock: Arc<dyn Clock>,
    cached: Arc<Mutex<Cached>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct TokenPair {
    /// The digest of the configured token that these descend from. A different configured token starts afresh.
    first: Option<Digest>,
    refresh_token: String,
    access: Option<Access>,
    /// Exact refuses a refresh before then.
    refresh_at: Timestamp,
    /// Why Exact has refused the refresh token for good.
    dead: Option<String>,
    /// A newly configured token that has not worked yet. It replaces this pair only once it does.
    rival: Option<Box<TokenPair>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Access {
    token: String,
    expires_at: Timestamp,
    /// `refresh_at` by Exact's clock.
    due_there: Option<Timestamp>,
}

#[derive(Default)]
struct Cached {
    pair: Option<TokenPair>,
    /// The refresh token that was used, and the new pair that is not stored yet.
    unsaved: Option<(String, TokenPair)>,
    refusal: Option<(Timestamp, RemoteError)>,
}

impl RotatingTokens {
    pub(crate) fn new(factory: &ClientFactory) -> Result<Self, String> {
        let context = &factory.context;
        let Some(Auth::Consent { client_id, client_secret, refresh_token }) = &context.connection.auth else {
            return Err("it has no `client_id` and `client_secret`".into());
        };
        let host = factory.base(NO_PARTITION)?;
        let client_id = context.text(client_id, None)?;
        let client_secret = context.text(client_secret, None)?;
        let first = refresh_token.as_ref().map(|token| context.text(token, None)).transpose()?;
        let first = first.map(|token| token.trim().to_owned());
        let shared = factory.shared_login(&host, &client_id);
        let app = App { transport: factory.transport(&host)?, host, client_id, client_secret };
        let clock = context.clock.clone();
        Ok(Self { connection: context.name.clone(), app, first, shared, clock, cached: Arc::default() })
    }

    /// Waits for a refresh that is under way, and tries again to store an unsaved pair.
    pub(crate) async fn flush(&self) {
        if let Err(error) = self.save(&mut *self.cached.lock().await).await {
            tracing::error!(%error, "a new refresh token is not stored, and is lost if this process ends");
        }
    }

    async fn access_token(self: Arc<Self>, rejected: Option<Rejection>) -> Result<String> {
        let mut cached = self.cached.clone().lock_owned().await;
        if let Some(Ok(token)) = cached.pair.as_ref().and_then(|pair| self.usable_token(pair, rejected.as_ref(), false))
        {
            return Ok(token);
        }
        // A separate task stores the new tokens even if the caller is cancelled.
        let renewal = tokio::spawn(async move { self.renew(&mut cached, rejected.as_ref()).await });
        renewal.await.unwrap_or_else(|error| Err(RemoteError::new(Fault::Unreachable, error.to_string())))
    }

    async fn renew(&self, cached: &mut Cached, rejected: Option<&Rejection>) -> Result<String> {
        self.save(cached).await?;
        let refusal = cached.refusal.clone().filter(|(until, _)| self.clock.now() < *until);
        let settle = |stored: Option<&TokenPair>, is_being_renewed| {
            let Some(pair) = self.current(stored) else { return Some((None, Err(self.no_consent()))) };
            let outcome =
                self.usable_token(&pair, rejected, is_being_renewed).or_else(|| Some(Err(refusal.clone()?.1)))?;
            Some((Some(pair), outcome))
        };
        let pair = match self.shared.take(LEASE, settle).await? {
            Renewal::NotNeeded((pair, outcome)) => {
                cached.pair = pair;
                return outcome;
            }
            Renewal::Leased(stored) => self.current(stored.as_ref()).ok_or_else(|| self.no_consent())?,
        };
        let (spent, asked_at) = (pair.refresh_token.clone(), self.clock.now());
        let next = match self.app.ask(&[("grant_type", "refresh_token"), ("refresh_token", &spent)], &spent).await {
            Ok(granted) => self.pair_of(granted, asked_at),
            Err(TokenError::Dead(cause)) => TokenPair { dead: Some(cause), ..pair },
            Err(TokenError::TooEarly) => {
                let refresh_at = self.clock.now() + WAITS[usize::from(pair.access.is_none())];
                let access = pair.access.filter(|access| rejected.is_none_or(|it| it.credential != access.token));
                TokenPair { refresh_at, access, ..pair }
            }
            Err(TokenError::Other(error)) => {
                let holds = if error.fault == Fault::Access { REFUSAL_HOLDS } else { OUTAGE_HOLDS };
                cached.refusal = Some((self.clock.now() + holds, error.clone()));
                self.shared.release(|stored| stored).await?;
                return Err(error);
            }
        };
        cached.unsaved = Some((spent, next));
        self.save(cached).await?;
        let outcome = cached.pair.as_ref().and_then(|pair| self.usable_token(pair, None, true));
        outcome.unwrap_or_else(|| Err(RemoteError::new(Fault::Unreachable, "Exact's new token has expired already")))
    }

    async fn save(&self, cached: &mut Cached) -> Result<()> {
        let Some((spent, next)) = &cached.unsaved else { return Ok(()) };
        let succeed = |stored: Option<TokenPair>| match self.current(stored.as_ref()) {
            Some(current) if current.refresh_token != *spent => stored,
            _ => Some(match stored {
                Some(other) if other.first != next.first && next.access.is_none() => {
                    TokenPair { rival: Some(next.clone().into()), ..other }
                }
                _ => next.clone(),
            }),
        };
        let stored = self.shared.release(succeed).await?;
        *cached = Cached { pair: self.current(stored.as_ref()), ..Cached::default() };
        Ok(())
    }

    /// The stored pair, unless a different `refresh_token` has been configured since.
    fn current(&self, stored: Option<&TokenPair>) -> Option<TokenPair> {
        let first = self.first_digest();
        let fresh = || Some(TokenPair { first, refresh_token: self.first.clone()?, ..TokenPair::default() });
        let mut pairs = stored.into_iter().chain(stored.and_then(|pair| pair.rival.as_deref()));
        pairs.find(|pair| first.is_none() || pair.first == first).cloned().or_else(fresh)
    }

    /// The token to use, or why there is none. `None` means that it is time to refresh.
    fn usable_token(
        &self,
        pair: &TokenPair,
        rejected: Option<&Rejection>,
        is_being_renewed: bool,
    ) -> Option<Result<String>> {
        if let Some(cause) = &pair.dead {
            return Some(Err(self.ended(cause)));
        }
        let (now, until) = (self.clock.now(), pair.refresh_at);
        let Some(access) = &pair.access else {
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

    /// Exact allows a refresh only in the last 30 of an access token's 600 seconds, counted from its receipt.
    fn pair_of(&self, granted: Granted, asked_at: Timestamp) -> TokenPair {
        let too_early_for = granted.life - granted.life / 20;
        let due_there = granted.issued_at.map(|at| at + too_early_for);
        TokenPair {
            first: self.first_digest(),
            refresh_token: granted.refresh_token,
            access: Some(Access { token: granted.access_token, expires_at: asked_at + granted.life, due_there }),
            refresh_at: self.clock.now() + too_early_for,
            ..TokenPair::default()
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
impl ConsentFlow for RotatingTokens {
    fn url(&self, redirect_uri: &str, state: &str) -> String {
        self.app.consent_url(redirect_uri, state).into()
    }

    async fn exchange(&self, redirect_uri: &str, code: &str) -> Result<()> {
        let (mut cached, asked_at) = (self.cached.lock().await, self.clock.now());
        let form = [("grant_type", "authorization_code"), ("code", code), ("redirect_uri", redirect_uri)];
        let pair = match self.app.ask(&form, code).await {
            Ok(granted) => self.pair_of(granted, asked_at),
            // A stale code gets a bare 400.
            Err(TokenError::Other(error)) if error.fault == Fault::Access => {
                let message = format!("{error}; if those are right, the code was used or is older than 3 minutes");
                return Err(RemoteError { message, ..error });
            }
            Err(TokenError::Other(error)) => return Err(error),
            Err(TokenError::Dead(cause)) => {
                return Err(RemoteError::new(Fault::Access, format!("Exact refused the code: {cause}")));
            }
            Err(TokenError::TooEarly) => {
                return Err(RemoteError::new(Fault::Access, "Exact gives no token yet; try again in 10 minutes"));
            }
        };
        *cached = Cached { pair: self.shared.release(|_| Some(pair.clone())).await?, ..Cached::default() };
        Ok(())
    }

    async fn why_needed(&self) -> Result<Option<String>> {
        let pair = self.current(self.shared.get().await?.as_ref());
        let Some(pair) = pair else { return Ok(Some(self.no_consent().message)) };
        Ok(pair.dead.map(|cause| self.ended(&cause).message))
    }

    async fn keep_alive(self: Arc<Self>) -> Result<()> {
        match self.current(self.shared.get().await?.as_ref()) {
            Some(pair) if pair.dead.is_none() && pair.refresh_at + LONGEST_IDLE <= self.clock.now() => {
                self.access_token(None).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Login for RotatingTokens {
    async fn credential(self: Arc<Self>, client: &Client, rejected: Option<&Rejection>) -> Result<String> {
        self.access_token(rejected.cloned()).await.inspect(|token| client.scrubber.learn_token(token))
    }
}
