//! Sessions of the console. One stands for a token, and ends with it. The store keeps only their hashes.

use std::time::Duration;

use erpsync_core::job::sortable_time;
use erpsync_core::store::{Expect, ItemKey, Range, Write};
use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::TokenView;
use super::tokens::{sha256, unguessable};
use crate::Engine;
use crate::error::Result;

/// Ordered by their ends, so that those which are over can be found.
pub(crate) const SESSIONS: &str = "sessions";
const CLEARED_AT_ONCE: usize = 20;

pub struct Session {
    pub token: TokenView,
    /// What a form must bring to show that it is one of this session's pages.
    pub proof: String,
}

impl Session {
    pub const LASTS: Duration = Duration::from_hours(12);
}

/// A session's secret is its end, a dot, and a random part.
fn item_key(secret: &str, now: Timestamp) -> Option<ItemKey> {
    let end =
        secret.split_once('.').map(|(end, _)| end).filter(|end| end.len() == 15 && **end > *sortable_time(now))?;
    Some(ItemKey::new(SESSIONS, format!("{end}#{}", sha256(secret))))
}

impl Engine {
    /// Gives the session's secret, unless the token is not valid.
    pub async fn open_session(&self, token: &str) -> Result<Option<String>> {
        if self.authenticate(token).await?.is_none() {
            return Ok(None);
        }
        let now = self.now();
        let secret = format!("{}.{}", sortable_time(now + Session::LASTS), unguessable()?);
        let range = Range { collection: SESSIONS.into(), limit: CLEARED_AT_ONCE, ..Range::default() };
        let oldest = self.db.range::<IgnoredAny>(&range).await?;
        let over = oldest.into_iter().filter(|stored| stored.key.name < sortable_time(now));
        let mut writes: Vec<Write> = over.map(|stored| Write::delete(stored.key, Expect::Anything)).collect();
        writes.extend(item_key(&secret, now).map(|key| Write::put(key, &sha256(token), Expect::Absent)));
        self.db.commit(&writes).await?;
        Ok(Some(secret))
    }

    pub async fn session(&self, secret: &str) -> Result<Option<Session>> {
        let Some(key) = item_key(secret, self.now()) else { return Ok(None) };
        let Some(stored) = self.db.get::<String>(&key).await? else { return Ok(None) };
        let proof = sha256(&format!("proof of {secret}"));
        Ok(self.valid_token(&stored.record).await?.map(|token| Session { token, proof }))
    }

    pub async fn close_session(&self, secret: &str) -> Result<()> {
        let Some(key) = item_key(secret, self.now()) else { return Ok(()) };
        Ok(self.db.commit(&[Write::delete(key, Expect::Anything)]).await.map(drop)?)
    }
}
