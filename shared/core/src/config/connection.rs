//! A system, its credentials and its limits.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::{TimeZone, offset};
use serde::{Deserialize, Serialize};

use super::{Listing, TemplateText, Webhook};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    /// The `type` in the file, by which the system is looked up.
    pub kind: String,
    pub url: TemplateText,
    /// With a `listing`, those that are known so far. Otherwise never empty.
    pub partitions: Vec<String>,
    pub listing: Option<Listing>,
    pub auth: Option<Auth>,
    pub headers: BTreeMap<String, TemplateText>,
    /// For all partitions together.
    pub limits: Limits,
    pub per_partition: Limits,
    /// The IANA zone of timestamps that carry none.
    pub timezone: Option<String>,
    /// How long a request that got no answer may still take effect.
    pub settle: Duration,
    /// How long one request may take.
    pub timeout: Duration,
    pub tls: Tls,
    pub webhook: Option<Webhook>,
    pub enabled: bool,
    /// The first moment at which it is no longer used.
    pub active_until: Option<Timestamp>,
    /// Settings that only this type of connection has, under names that it chooses. They may read secrets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, TemplateText>,
}

impl Connection {
    pub const DEFAULT_CONCURRENCY: u32 = 4;

    /// The zone in which change timestamps are read if they carry none, unless the system always uses UTC.
    pub fn zone(&self) -> TimeZone {
        // No clock is further behind, so whatever the server's zone is, reads begin early enough.
        let unstated = TimeZone::fixed(offset(-12));
        self.timezone.as_deref().and_then(|name| TimeZone::get(name).ok()).unwrap_or(unstated)
    }

    /// How many requests one partition may have under way.
    pub fn concurrency(&self) -> usize {
        let stated = [self.limits.concurrency, self.per_partition.concurrency].into_iter().flatten().min();
        stated.unwrap_or(Self::DEFAULT_CONCURRENCY) as usize
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Auth {
    Basic {
        username: TemplateText,
        password: TemplateText,
    },
    Bearer {
        token: TemplateText,
    },
    Header {
        name: String,
        value: TemplateText,
    },
    /// The client-credentials grant.
    Oauth2 {
        token_url: TemplateText,
        client_id: TemplateText,
        client_secret: TemplateText,
        scope: Option<TemplateText>,
    },
    /// A login that opens a session for each company.
    Session {
        username: TemplateText,
        password: TemplateText,
    },
    /// The authorization-code grant, kept alive by single-use refresh tokens. `refresh_token` is only the first.
    Consent {
        client_id: TemplateText,
        client_secret: TemplateText,
        refresh_token: Option<TemplateText>,
    },
    Oauth1 {
        consumer_key: TemplateText,
        consumer_secret: TemplateText,
        access_token: TemplateText,
        token_secret: TemplateText,
    },
}

impl Auth {
    pub fn templates(&self) -> Vec<&TemplateText> {
        match self {
            Self::Basic { username, password } | Self::Session { username, password } => vec![username, password],
            Self::Bearer { token: value } | Self::Header { value, .. } => vec![value],
            Self::Oauth2 { token_url, client_id, client_secret, scope } => {
                [token_url, client_id, client_secret].into_iter().chain(scope).collect()
            }
            Self::Consent { client_id, client_secret, refresh_token } => {
                [client_id, client_secret].into_iter().chain(refresh_token).collect()
            }
            Self::Oauth1 { consumer_key, consumer_secret, access_token, token_secret } => {
                vec![consumer_key, consumer_secret, access_token, token_secret]
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub concurrency: Option<u32>,
    pub per_minute: Option<u32>,
    pub per_day: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tls {
    /// Trusts what the system trusts.
    #[default]
    System,
    /// The content of `ca_file`, read when the configuration was applied: a worker has no such file.
    Authorities {
        pem: String,
    },
    /// SHA-256 of the server's certificate, as 64 lower-case hex digits. It replaces the name check.
    Fingerprint(String),
    Insecure,
}
