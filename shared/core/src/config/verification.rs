//! How a route's target is read back, and what happens when it differs.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{JsonPath, Paging, Request, TemplateText};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    /// REST only. Without it, `find` serves.
    pub read: Option<Box<TargetRead>>,
    /// Whether `on_mismatch` is `repair`.
    pub repairs: bool,
}

/// The requests that read a REST target. At least one of `list` and `get` is there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TargetRead {
    pub list: Option<Request>,
    pub get: Option<Request>,
    /// Where a reply has its records. Empty means the whole body.
    pub rows: JsonPath,
    pub paging: Option<Paging>,
    /// A record's id, as links have it. It sees the record's fields.
    pub id: Option<TemplateText>,
    /// The payload's fields that a record has elsewhere, or in another form. Shaped like a route's `map`.
    pub map: Option<Value>,
}
