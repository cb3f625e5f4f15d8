//! A configuration that passed its checks, as plain data with its defaults filled in.
//!
//! It is stored as JSON, so a field added later needs `#[serde(default)]`. Expressions are kept as
//! their source text, and secrets only as references to them.

mod feed;
mod keep;
mod listing;
mod mirror;
mod target;
mod trigger;
mod webhook;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::{TimeZone, offset};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use feed::{Dispatch, Feed, NO_CONNECTION, Refresh};
pub use keep::Keep;
pub use listing::{Listing, ListingRequest};
pub use mirror::{ColumnType, Mirror};
pub use target::{Removal, Target, Writes};
pub use trigger::{EventTrigger, Schedule, Timing};
pub use webhook::{EventPart, EventShape, Webhook, WebhookScheme, WebhookSecret};

/// The partition of a connection that lists none.
pub const DEFAULT_PARTITION: &str = "default";

/// Text in which `${…}` computes.
pub type TemplateText = String;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub connections: BTreeMap<String, Connection>,
    pub routes: BTreeMap<String, Route>,
    /// Where the outside reaches webhooks.
    pub public_url: Option<String>,
}

impl Config {
    /// Why no run or delivery may start on a connection, if none may.
    pub fn obstacle(&self, connection: &str, now: Timestamp) -> Option<String> {
        match self.connections.get(connection)? {
            Connection { enabled: false, .. } => Some(format!("connection `{connection}` is not enabled")),
            Connection { active_until: Some(until), .. } if *until <= now => {
                Some(format!("connection `{connection}` was active until {until}"))
            }
            _ => None,
        }
    }

    pub fn is_linked_to(&self, route: &str) -> bool {
        self.routes.values().any(|other| other.links_to.contains(route))
    }

    pub fn is_looked_up(&self, route: &str) -> bool {
        self.routes.values().any(|other| other.looks_up.contains(route))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub kind: ConnectionKind,
    pub url: TemplateText,
    /// With a `listing`, those that are known so far. Otherwise never empty.
    pub partitions: Vec<String>,
    pub listing: Option<Listing>,
    pub auth: Option<Auth>,
    pub headers: BTreeMap<String, TemplateText>,
    /// For all partitions together.
    pub limits: Limits,
    pub per_partition: Limits,
    /// The IANA zone of stamps that carry none.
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
}

impl Connection {
    pub const DEFAULT_CONCURRENCY: u32 = 4;

    pub fn zone(&self) -> TimeZone {
        let unstated = match self.kind {
            // No wall clock is further behind, so whatever the server's zone is, reads begin early enough.
            ConnectionKind::SapB1 => TimeZone::fixed(offset(-12)),
            _ => TimeZone::UTC,
        };
        self.timezone.as_deref().and_then(|name| TimeZone::get(name).ok()).unwrap_or(unstated)
    }

    /// How many requests one partition may have under way.
    pub fn concurrency(&self) -> usize {
        let stated = [self.limits.concurrency, self.per_partition.concurrency].into_iter().flatten().min();
        stated.unwrap_or(Self::DEFAULT_CONCURRENCY) as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConnectionKind {
    Odata,
    Rest,
    Sqs,
    SapB1,
    ExactOnline,
    BusinessCentral,
    Magento,
    Postgres,
}

impl ConnectionKind {
    /// Whether erpsync knows the system's login, entities and limits.
    pub fn is_named(self) -> bool {
        self.is_erp() || self == Self::Magento
    }

    /// Whether it is a named system that speaks OData and has webhooks of its own.
    pub fn is_erp(self) -> bool {
        matches!(self, Self::SapB1 | Self::ExactOnline | Self::BusinessCentral)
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
    /// A session for each company database of SAP Business One.
    Session {
        username: TemplateText,
        password: TemplateText,
    },
    /// A person's consent, which lives on in single-use refresh tokens. `refresh_token` is only the first.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub source: Source,
    /// The payload, with templates as text and `$each` as written. Without one, the row is the payload.
    pub map: Option<Value>,
    /// At most one of these two: records go one by one to a target, and whole versions to a mirror.
    pub target: Option<Target>,
    pub mirror: Option<Mirror>,
    /// Payload fields without which a record is not sent.
    pub required: Vec<JsonPath>,
    pub released: Option<TemplateText>,
    pub skip: Option<TemplateText>,
    /// The routes that its expressions name in `link` or `links`, and in `lookup`.
    pub links_to: BTreeSet<String>,
    pub looks_up: BTreeSet<String>,
    pub priority: i32,
    pub lane: Option<String>,
    pub schedules: Vec<Schedule>,
    pub event_triggers: Vec<EventTrigger>,
    pub dispatch: Vec<Dispatch>,
    pub refresh: Vec<Refresh>,
    #[serde(default)]
    pub keep: Keep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub connection: String,
    pub feed: Feed,
    /// Always there for OData that is read.
    pub entity: Option<String>,
    /// Names of top-level fields. Never empty.
    pub key: Vec<String>,
    pub label: Option<RowValue>,
    /// Empty means all.
    pub fields: Vec<String>,
    pub expand: Vec<String>,
    pub filter: Option<TemplateText>,
    /// Names of top-level fields.
    pub ignore: Vec<String>,
    pub changed: Option<RowValue>,
    /// The fields that `changed` is computed from, where a system keeps date and time apart.
    pub split_stamp: Option<SplitStamp>,
    /// Whether the system has a feed of changes and deletes, with a position of its own, in place of reads by key.
    /// `changed` is then a row version.
    pub has_change_feed: bool,
    /// What the system's events call these records, if not `entity`.
    pub topics: Vec<String>,
    /// Whether an event only tells that something has changed, since its key is not this source's.
    pub widens_events: bool,
    pub overlap: Duration,
    /// What incremental runs request. `None` picks the cheapest.
    pub approach: Option<Approach>,
    /// The share of a version, in hundredths of a percent, above which inferred deletes are held.
    pub max_deletes: u32,
    /// Always there for REST that is read.
    pub list: Option<Request>,
    pub get: Option<Request>,
    /// Where a reply has its rows. Empty means the whole body.
    pub rows: JsonPath,
    /// REST only. `None` means that one reply holds everything.
    pub paging: Option<Paging>,
    /// OData only: how many rows to ask for at a time.
    pub page_size: Option<u32>,
    pub record_url: Option<TemplateText>,
}

impl Source {
    /// The `max_deletes` that never holds.
    pub const ALL_DELETES: u32 = 10_000;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SplitStamp {
    pub date: String,
    pub time: Option<String>,
    /// The day of creation, which stands in while a record has never been edited.
    pub created: Option<String>,
}

/// Field names to follow into a JSON document; written `a.b` or as the pointer `/a/b`.
pub type JsonPath = Vec<String>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowValue {
    Field(String),
    Expression(TemplateText),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approach {
    /// Takes only what the inbox names or holds.
    Trickle,
    /// Reads from the position.
    Incremental,
    /// Reads everything.
    Copy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Paging {
    pub style: PagingStyle,
    /// The query parameter that carries `size`.
    pub size_param: Option<String>,
    pub size: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PagingStyle {
    /// `param` is the number of rows to skip.
    Offset { param: String },
    /// `param` is the page's number, from `start`.
    Page { param: String, start: u64 },
    /// `param` is the last key of the page before; the source gives rows after it, in key order.
    Key { param: String },
    /// `param` is the value found at `path` in the reply before.
    Cursor { param: String, path: JsonPath },
    /// The next URL is at `path`; without one, in a `Link` header or where OData or `next` puts it.
    NextLink { path: Option<JsonPath> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Upper case.
    pub method: String,
    /// Appended to the connection's `url`. It may hold a query of its own.
    pub path: TemplateText,
    /// A parameter whose value is null is left out.
    pub query: Vec<(String, TemplateText)>,
    pub headers: BTreeMap<String, TemplateText>,
    /// Shaped like a route's `map`. Without one, a write sends the payload.
    pub body: Option<Value>,
    /// Whether a 2xx answer really is a success.
    pub ok: Option<TemplateText>,
}
