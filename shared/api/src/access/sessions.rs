//! Sessions of the console. One stands for a token, and ends with it. The store keeps only their hashes.

use std::time::Duration;

use erpsync_core::job::sortable_time;
use erpsync_core::store::{Expect, ItemKey, Range, Write};
use jiff::Timestamp;
use serde::de::IgnoredAny;

use erpsync_engine::{Engine, random_secret};

use super::tokens::{TokenView, authenticate, sha256, valid_token};
use crate::error::Result;

/// Ordered by their ends, so that those which are over can be found.
pub(crate) const SESSIONS: &str = "sessions";
const CLEARED_AT_ONCE: usize = 20;

pub(crate) struct Session {
    pub token: TokenView,
    /// What a form must bring to show that it is one of this session's pages.
    pub proof: String,
}

impl Session {
    pub(crate) const LASTS: Duration = Duration::from_hours(12);
}

/// A session's secret is its end, a dot, and a random part.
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
    let secret = format!("{}.{}", sortable_time(now + Session::LASTS), random_secret()?);
    let range = Range { collection: SESSIONS.into(), limit: CLEARED_AT_ONCE, ..Range::default() };
    let oldest = engine.db().range::<IgnoredAny>(&range).await?;
    let over = oldest.into_iter().filter(|stored| stored.key.name < sortable_time(now));
    let mut writes: Vec<Write> = over.map(|stored| Write::delete(stored.key, Expect::Anything)).collect();
    writes.extend(item_key(&secret, now).map(|key| Write::put(key, &sha256(token), Expect::Absent)));
    engine.db().commit(&writes).await?;
    Ok(Some(secret))
}

pub(crate) async fn find(engine: &Engine, secret: &str) -> Result<Option<Session>> {
    let Some(key) = item_key(secret, engine.now()) else { return Ok(None) };
    let Some(stored) = engine.db().get::<String>(&key).await? else { return Ok(None) };
    let proof = sha256(&format!("proof of {secret}"));
    Ok(valid_token(engine, &stored.record).await?.map(|token| Session { token, proof }))
}

pub(crate) async fn close(engine: &Engine, secret: &str) -> Result<()> {
    let Some(key) = item_key(secret, engine.now()) else { return Ok(()) };
    Ok(engine.db().commit(&[Write::delete(key, Expect::Anything)]).await.map(drop)?)
}
