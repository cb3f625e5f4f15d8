//! The stored state of one OAuth consent, from the link that a person opens to the code that their browser brings back.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::job::{JobId, JobUpdate, Request};
use crate::store::{Db, Expect, ItemKey, Range, StoreError, Write};

pub const CALLBACK_PATH: &str = "/oauth/callback";

const COLLECTION: &str = "consents";
const MOST_TEXT_BYTES: usize = 8192;

/// It is stored under its OAuth `state`: the connection's name, a dot, and a random part that nobody can guess.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Consent {
    pub connection: String,
    pub redirect_uri: String,
    pub expires_at: Timestamp,
    pub step: ConsentStep,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConsentStep {
    Asked,
    /// A worker has yet to exchange this code.
    Answered(String),
    Connected,
    Failed(String),
}

impl Consent {
    /// `None` for text that cannot be a `state`.
    pub fn item_key(state: &str) -> Option<ItemKey> {
        (1..=256).contains(&state.len()).then(|| ItemKey::new(COLLECTION, state))
    }

    pub fn range(connection: &str, limit: usize) -> Range {
        Range { collection: COLLECTION.into(), prefix: format!("{connection}."), limit, ..Range::default() }
    }
}

/// Stores the result of the OAuth callback, whose query `parameter` looks up. Returns the job that the caller must send
/// a queue message for, or `None` if the consent is unknown or has expired. Only the first callback counts.
pub async fn store_callback(
    db: &Db,
    parameter: impl Fn(&str) -> Option<String>,
    now: Timestamp,
) -> Result<Option<JobId>, StoreError> {
    let Some(key) = parameter("state").as_deref().and_then(Consent::item_key) else { return Ok(None) };
    let parameter = |name| parameter(name).filter(|text| text.len() <= MOST_TEXT_BYTES);
    loop {
        let stored = db.get::<Consent>(&key).await?;
        let Some(mut stored) = stored.filter(|stored| now < stored.record.expires_at) else { return Ok(None) };
        let id = JobId::Upkeep(stored.record.connection.clone());
        if stored.record.step != ConsentStep::Asked {
            return Ok(Some(id));
        }
        stored.record.step = match parameter("code") {
            Some(code) => ConsentStep::Answered(code),
            None => ConsentStep::Failed(format!("no consent was given ({:?})", parameter("error").unwrap_or_default())),
        };
        let mut update = JobUpdate::read(db, &id).await?;
        update.job.submit(Request::Wake, now);
        let mut writes = update.writes();
        writes.push(Write::put(key.clone(), &stored.record, Expect::Revision(stored.revision)));
        match db.commit(&writes).await {
            Err(StoreError::Unexpected { .. }) => continue,
            other => return other.map(|_| Some(id)),
        }
    }
}
