//! Where a route's records go.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{JsonPath, Request, TemplateText};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub connection: String,
    /// Sees the source's `partition`. Always one of the target connection's partitions.
    pub partition: TemplateText,
    pub writes: Writes,
    pub delete: Option<Request>,
    /// `None` means the source key with `upsert`, and `${response.id}` with `create`.
    pub id: Option<TemplateText>,
    /// Top-level payload fields that are sent only when the record is created.
    pub create_only: Vec<String>,
    pub on_delete: Removal,
    pub on_unreleased: Removal,
    /// Values to keep from the target's answers, by name.
    pub remember: BTreeMap<String, TemplateText>,
    /// How many records go in one request.
    pub batch: Option<u32>,
    /// Set if batches go to the system's asynchronous bulk API: how long its queue may make no progress.
    #[serde(default)]
    pub bulk_deadline: Option<Duration>,
    /// The part of the system that is written, such as a shop's store view. `None` means all.
    #[serde(default)]
    pub store: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Writes {
    /// One request creates or replaces, and is safe to repeat.
    Upsert(Request),
    /// The target assigns ids. `rows` is where the answer to `find` has its matches.
    Create { find: Option<Box<Request>>, rows: JsonPath, create: Request, update: Option<Box<Request>> },
    /// The connector knows the requests. `matches` are the payload fields that find a record again.
    Entity { entity: String, matches: Vec<String>, updates: bool },
}

impl Writes {
    /// Whether a record is written again when it changes.
    pub fn updates(&self) -> bool {
        match self {
            Self::Upsert(_) => true,
            Self::Create { update, .. } => update.is_some(),
            Self::Entity { updates, .. } => *updates,
        }
    }
}

/// What is done in the target to a record that is deleted or unreleased.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Removal {
    /// Only where the target can delete.
    Delete,
    Keep,
    /// Updates the record with these fields. Only where the target can update.
    Set(Map<String, Value>),
}
