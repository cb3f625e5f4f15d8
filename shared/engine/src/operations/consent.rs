//! Asking a person for OAuth consent, and following what comes of it.

use std::collections::BTreeMap;
use std::time::Duration;

use erpsync_core::consent::{self, CALLBACK_PATH, Consent, ConsentStep};
use erpsync_core::platform::PlatformError;

use super::connections::connection;
use crate::base::{Deserialize, Error, Expect, JsonSchema, Result, Rfc3339, Serialize, Timestamp, Write};
use crate::dispatcher::Engine;
use crate::workers::activation::takes_consent;

const CONSENT_LASTS: Duration = Duration::from_mins(15);

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Consent")]
pub struct ConsentView {
    pub connection: String,
    /// OAuth's `state`.
    pub id: String,
    pub state: ConsentState,
    /// Where the person is to go, when consent has just been asked for.
    pub url: Option<String>,
    pub redirect_uri: String,
    #[schemars(with = "Rfc3339")]
    pub expires_at: Timestamp,
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConsentState {
    Waiting,
    Connected,
    Failed,
}

/// 256 random bits from the operating system, in hexadecimal.
pub fn random_secret() -> Result<String> {
    let mut random = [0u8; 32];
    getrandom::fill(&mut random).map_err(|error| PlatformError(format!("no random numbers are given: {error}")))?;
    Ok(hex::encode(random))
}

impl Engine {
    #[crate::boxed]
    pub async fn ask_for_consent(&self, name: &str) -> Result<ConsentView> {
        let (_, config) = self.active_config().await?;
        if !takes_consent(connection(&config, name)?) {
            let others = self.systems.all().filter(|system| system.capabilities().needs_consent);
            let others = Vec::from_iter(others.map(|system| system.name())).join("` or `");
            return Err(Error::Invalid(format!("connection `{name}` needs no consent; only `{others}` does")));
        }
        let public_url = self.public_url(&config).ok_or_else(|| {
            Error::Invalid(format!(
                "consent needs the top-level `public_url`; the app's redirect URL is that, with {CALLBACK_PATH}"
            ))
        })?;
        let (id, redirect_uri) = (format!("{name}.{}", random_secret()?), format!("{public_url}{CALLBACK_PATH}"));
        let url = self.connectors.consent(&config, name).await.map(|flow| flow.url(&redirect_uri, &id));
        let url = url.map_err(|error| Error::Invalid(error.message))?;
        let expires_at = self.now() + CONSENT_LASTS;
        let consent = Consent { connection: name.to_owned(), redirect_uri, expires_at, step: ConsentStep::Asked };
        let key = Consent::item_key(&id).expect("a connection's name is short");
        self.db.commit(&[Write::put(key, &consent, Expect::Absent)]).await?;
        Ok(ConsentView { url: Some(url), ..self.consent_view(&id, consent) })
    }

    #[crate::boxed]
    pub async fn consent(&self, name: &str, id: &str) -> Result<ConsentView> {
        let unknown = || Error::NotFound(format!("no such consent was asked for; run `erpsync connect {name}` again"));
        let stored = self.db.get::<Consent>(&Consent::item_key(id).ok_or_else(unknown)?).await?;
        Ok(self.consent_view(id, stored.map(|it| it.record).filter(|it| it.connection == name).ok_or_else(unknown)?))
    }

    /// Takes the query of the OAuth redirect from a person, for when no server listens at the redirect URL.
    #[crate::boxed]
    pub async fn answer_consent(&self, name: &str, query: &BTreeMap<String, String>) -> Result<ConsentView> {
        let parameter = |name: &str| query.get(name).cloned();
        let id = parameter("state").unwrap_or_default();
        self.consent(name, &id).await?;
        if let Some(job) = consent::store_callback(&self.db, parameter, self.now()).await? {
            self.send(&job, Duration::ZERO).await;
        }
        self.consent(name, &id).await
    }

    fn consent_view(&self, id: &str, Consent { connection, redirect_uri, expires_at, step }: Consent) -> ConsentView {
        let (state, error) = match step {
            ConsentStep::Connected => (ConsentState::Connected, None),
            ConsentStep::Failed(error) => (ConsentState::Failed, Some(error)),
            _ if expires_at <= self.now() => (ConsentState::Failed, Some("no consent came within 15 minutes".into())),
            ConsentStep::Asked | ConsentStep::Answered(_) => (ConsentState::Waiting, None),
        };
        ConsentView { connection, id: id.to_owned(), state, url: None, redirect_uri, expires_at, error }
    }
}
