//! API tokens. The store keeps only their hashes, once by name for listing and once by hash for checking.

use erpsync_core::Rfc3339;
use erpsync_core::store::{Expect, ItemKey, Range, StoreError, Write};
use erpsync_engine::{Engine, Error, Listing, random_secret};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Paged, Result};

const BY_NAME: &str = "tokens";
const BY_HASH: &str = "token-hashes";
const NAME_BYTES: usize = 64;

/// Lets people and secret scanners tell what a token is.
const PREFIX: &str = "erpsync_";

/// How much of a permission a token has. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    None,
    Read,
    Full,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// 1 to 64 letters, digits or `-_.@`.
    pub name: String,
    #[serde(default)]
    pub configuration: Level,
    #[serde(default)]
    pub execution: Level,
    /// How long it lasts, as in `30d`, or its last day in UTC, or the moment at which it ends.
    /// Without one, it lasts until it is revoked.
    pub expires: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct CreatedToken {
    pub name: String,
    /// It is given only this once.
    pub token: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Token")]
pub struct TokenView {
    pub name: String,
    pub configuration: Level,
    pub execution: Level,
    #[schemars(with = "Rfc3339")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<Rfc3339>")]
    pub expires_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
struct StoredToken {
    sha256: String,
    view: TokenView,
}

pub(super) fn sha256(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

/// The error does not repeat the name, since a token may have been typed there by mistake.
fn name_key(name: &str) -> Result<ItemKey> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte));
    if !is_plain || name.len() > NAME_BYTES {
        let why = format!(
            "a token's name has 1 to {NAME_BYTES} letters, digits or `-_.@`, and starts with a letter or digit"
        );
        return Err(Error::Invalid(why));
    }
    Ok(ItemKey::new(BY_NAME, name))
}

/// Parses [`NewToken::expires`].
fn expiry(text: &str, now: Timestamp) -> Result<Timestamp> {
    let after = || now.to_zoned_datetime(TimeZone::UTC).checked_add(text.parse::<Span>().ok()?).ok();
    let day_end = || {
        text.parse::<Date>().ok().filter(|_| text.len() == 10)?.tomorrow().ok()?.to_zoned_datetime(TimeZone::UTC).ok()
    };
    let end = text.parse().ok().or_else(|| after().or_else(day_end).map(|end| end.timestamp()));
    let wrong = "`expires` is a time from now such as `30d` or `12h`, or a date or a moment in the future";
    end.filter(|end| *end > now).ok_or_else(|| Error::Invalid(wrong.into()))
}

/// Makes no audit entry. [`Operator::create_token`](crate::Operator::create_token) does.
pub async fn create_token(engine: &Engine, new: NewToken) -> Result<CreatedToken> {
    let NewToken { name, configuration, execution, expires } = new;
    let expires_at = expires.map(|text| expiry(text.trim(), engine.now())).transpose()?;
    let token = format!("{PREFIX}{}", random_secret()?);
    let view = TokenView { name: name.clone(), configuration, execution, created_at: engine.now(), expires_at };
    let stored = StoredToken { sha256: sha256(&token), view };
    let keys = [name_key(&name)?, ItemKey::new(BY_HASH, &stored.sha256)];
    match engine.db().commit(&keys.map(|key| Write::put(key, &stored, Expect::Absent))).await {
        Ok(_) => Ok(CreatedToken { name, token }),
        Err(StoreError::Unexpected { .. }) => {
            Err(Error::Invalid(format!("there is a token `{name}` already; revoke it, or choose another name")))
        }
        Err(error) => Err(error.into()),
    }
}

/// Ordered by name.
pub(crate) async fn list(engine: &Engine, after: Option<String>, limit: usize) -> Paged<TokenView> {
    let range = Range { collection: BY_NAME.into(), after, limit, ..Range::default() };
    let page = engine.db().range::<StoredToken>(&range).await?;
    Ok(Listing::of_range(page, limit, |stored| stored.view))
}

pub(crate) async fn revoke(engine: &Engine, name: &str) -> Result<TokenView> {
    loop {
        let stored = engine.db().get::<StoredToken>(&name_key(name)?).await?;
        let stored = stored.ok_or_else(|| Error::NotFound(format!("there is no token `{name}`")))?;
        let writes = [
            Write::delete(stored.key, Expect::Revision(stored.revision)),
            Write::delete(ItemKey::new(BY_HASH, stored.record.sha256), Expect::Anything),
        ];
        match engine.db().commit(&writes).await {
            Err(StoreError::Unexpected { .. }) => continue,
            other => return Ok(other.map(|_| stored.record.view)?),
        }
    }
}

/// Gives the token's name and permissions, if it is valid. Nothing is cached, so that revoking works at once.
pub(crate) async fn authenticate(engine: &Engine, token: &str) -> Result<Option<TokenView>> {
    if !token.starts_with(PREFIX) {
        return Ok(None);
    }
    valid_token(engine, &sha256(token)).await
}

pub(super) async fn valid_token(engine: &Engine, sha256: &str) -> Result<Option<TokenView>> {
    let stored = engine.db().get::<StoredToken>(&ItemKey::new(BY_HASH, sha256)).await?;
    Ok(stored.map(|stored| stored.record.view).filter(|view| view.expires_at.is_none_or(|end| engine.now() < end)))
}
