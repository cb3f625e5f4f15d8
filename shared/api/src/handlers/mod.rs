//! The API's handlers. Each takes its decoded inputs, and calls one operation of the engine.
//!
//! A handler that changes something goes through an [`Operator`](crate::Operator), which writes the audit entry.
//! The doc comments on the fields of queries and bodies appear in the OpenAPI document.

pub(crate) mod access;
pub(crate) mod configuration;
pub(crate) mod queue;
pub(crate) mod records;
pub(crate) mod routes;
pub(crate) mod runs;
pub(crate) mod verifications;

use std::time::Duration;

use erpsync_engine::Listing;
use schemars::JsonSchema;
use serde::Deserialize;

/// The name of a route, a run or the like, from the request's path.
type Name = axum::extract::Path<String>;

/// An item can hold an error of a few KiB, and a Lambda's response is limited to 6 MB.
const MOST_ITEMS: usize = 500;

/// How long a request that scans many records works before it replies with what it has.
const TIME_PER_PART: Duration = Duration::from_secs(5);

/// The most items in a part: 500, unless it is fewer.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[schemars(inline)]
struct Limit(Option<usize>);

impl Limit {
    fn get(self) -> usize {
        self.0.unwrap_or(MOST_ITEMS).clamp(1, MOST_ITEMS)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct PageQuery {
    /// The `next` of the previous part.
    after: Option<String>,
    #[serde(default)]
    limit: Limit,
}

/// A list that always fits in one part.
fn whole<T>(items: Vec<T>) -> Listing<T> {
    Listing { items, next: None }
}
