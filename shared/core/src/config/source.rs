//! What a route reads, and how it pages.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Feed, JsonPath, Request, TemplateText};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    pub split_stamp: Option<SplitTimestamp>,
    /// Whether the system has a feed of changes and deletes, with a position of its own, in place of reads by key.
    /// `changed` is then a row version.
    pub has_change_feed: bool,
    /// What the system's events call these records, if not `entity`.
    pub topics: Vec<String>,
    /// Whether an event starts a read of all changes, because the key that it names is not this source's key.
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
pub struct SplitTimestamp {
    pub date: String,
    pub time: Option<String>,
    /// The day of creation, which stands in while a record has never been edited.
    pub created: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowValue {
    Field(String),
    Expression(TemplateText),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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
    /// The count of all rows in a reply, in place of those that are found by their usual names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<TemplateText>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PagingStyle {
    /// `param` is the number of rows to skip.
    Offset { param: String },
    /// `param` is the page's number, from `start`. Unless that is stated, the source is tried for a page 0.
    Page {
        param: String,
        start: u64,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        start_is_stated: bool,
    },
    /// `param` is the last key of the page before; the source gives rows after it, in key order.
    Key { param: String },
    /// `param` is the value found at `path` in the reply before.
    Cursor { param: String, path: JsonPath },
    /// The next URL is at `path`; without one, in a `Link` header or where OData or `next` puts it.
    NextLink { path: Option<JsonPath> },
}
