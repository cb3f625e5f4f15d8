//! A configuration that passed its checks, as plain data with its defaults filled in.
//!
//! It is stored as JSON, so a field added later needs `#[serde(default)]`. Expressions are kept as
//! their source text, and secrets only as references to them.

mod collection;
mod connection;
mod feed;
mod listing;
mod mirror;
mod pair;
mod source;
mod target;
mod trigger;
mod verification;
mod webhook;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use connection::{Auth, Connection, Limits, Tls};
pub use feed::{Dispatch, Feed, NO_CONNECTION, Refresh};
pub use listing::{Listing, ListingRequest};
pub use mirror::Mirror;
pub use pair::{Pairing, Side};
pub use source::{Approach, Paging, PagingStyle, RowValue, Source, SplitTimestamp};
pub use target::{Removal, Target, Writes};
pub use trigger::{EventTrigger, Schedule, Timing};
pub use verification::{TargetRead, Verification};
pub use webhook::{EventPart, EventShape, Webhook, WebhookScheme, WebhookSecret};

/// The partition of a connection that lists none.
pub const DEFAULT_PARTITION: &str = "default";

/// Text in which `${…}` computes.
pub type TemplateText = String;

/// Field names to follow into a JSON document; written `a.b` or as the pointer `/a/b`.
pub type JsonPath = Vec<String>;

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
    #[serde(default)]
    pub verification: Verification,
    #[serde(default)]
    pub pair: Pairing,
    /// The side that wins a conflict of the pair. `None` holds the record.
    #[serde(default)]
    pub conflicts: Option<Side>,
}

/// A version stays while it is among the latest `versions`, or younger than `days`. The ready one always does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keep {
    pub versions: u64,
    pub days: u32,
}

impl Default for Keep {
    fn default() -> Self {
        Self { versions: 10, days: 7 }
    }
}

impl Keep {
    pub fn age(self) -> Duration {
        Duration::from_hours(24) * self.days
    }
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
