//! Sessions of the console. A session is opened with a token, has its permissions, and ends with it.
//! The store keeps only their hashes.

use std::time::Duration;

use erpsync_core::job::sortable_time;
use erpsync_core::store::{Expect, ItemKey, Range, Write};
use erpsync_engine::{Engine, random_secret};
use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::tokens::{TokenView, authenticate, sha256, valid_token};
use crate::error::Result;

/// Ordered by expiry, so that expired sessions can be found.
pub(crate) const SESSIONS: &str = "sessions";
/// Each sign-in removes up to this many expired sessions.
const CLEARED_AT_ONCE: usize = 20;

pub(crate) struct Session {
    pub token: TokenView,
    /// The CSRF token. Every form sends it in its field `proof`.
    pub csrf_token: String,
}

impl Session {
    pub(crate) const LIFETIME: Duration = Duration::from_hours(12);
}

/// A session's secret is its expiry time, a dot, and a random part. Gives nothing if it is malformed or has expired.
fn item_key(secret: &str, now: Timestamp) -> Option<ItemKey> {
    let end =
        secret.split_once('.').map(|(end, _)| end).filter(|end| end.len() == 15 && **end > *sortable_time(now))?;
    Some(ItemKey::new(SESSIONS, format!("{end}#{}", sha256(secret))))
}

/// Gives the session's secret, unless the token is not valid.
pub(crate) async fn open(engine: &Engine, token: &str) -> Result<Option<String>> {
    if authenticate(engine, token).await?.is_none() {
        return Ok(None);
    }
    let now = engine.now();
    let secret = format!("{}.{}", sortable_time(now + Session::LIFETIME), random_secret()?);
    let range = Range { collection: SESSIONS.into(), limit: CLEARED_AT_ONCE, ..Range::default() };
    let oldest = engine.db().range::<IgnoredAny>(&range).await?;
    let expired = oldest.into_iter().filter(|stored| stored.key.name < sortable_time(now));
    let mut writes: Vec<Write> = expired.map(|stored| Write::delete(stored.key, Expect::Anything)).collect();
    writes.extend(item_key(&secret, now).map(|key| Write::put(key, &sha256(token), Expect::Absent)));
    engine.db().commit(&writes).await?;
    Ok(Some(secret))
}

pub(crate) async fn find(engine: &Engine, secret: &str) -> Result<Option<Session>> {
    let Some(key) = item_key(secret, engine.now()) else { return Ok(None) };
    let Some(stored) = engine.db().get::<String>(&key).await? else { return Ok(None) };
    let csrf_token = sha256(&format!("proof of {secret}"));
    Ok(valid_token(engine, &stored.record).await?.map(|token| Session { token, csrf_token }))
}

pub(crate) async fn close(engine: &Engine, secret: &str) -> Result<()> {
    let Some(key) = item_key(secret, engine.now()) else { return Ok(()) };
    Ok(engine.db().commit(&[Write::delete(key, Expect::Anything)]).await.map(drop)?)
}
