//! Counts the authentic events that reached no inbox.

use erpsync_core::Rfc3339;
use erpsync_core::store::{Expect, ItemKey, Write};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::error::Result;

const CAUSE_CHARACTERS: usize = 500;

/// Events of a source connection that no route could use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IgnoredEvents {
    /// No route collects events of their entity.
    pub unknown_entity: u64,
    pub unknown_partition: u64,
    /// A route could not work out which of its records they mean.
    pub unusable: u64,
    pub last: Option<String>,
    #[schemars(with = "Option<Rfc3339>")]
    pub last_at: Option<Timestamp>,
}

fn item_key(connection: &str) -> ItemKey {
    ItemKey::new("ignored-events", connection)
}

impl IgnoredEvents {
    pub(super) fn note(&mut self, cause: &str, at: Timestamp) {
        (self.last, self.last_at) = (Some(cause.chars().take(CAUSE_CHARACTERS).collect()), Some(at));
    }

    pub(crate) async fn stored(engine: &Engine, connection: &str) -> Result<Self> {
        Ok(engine.db.get(&item_key(connection)).await?.map(|stored| stored.record).unwrap_or_default())
    }

    pub(super) async fn add_to_stored(mut self, engine: &Engine, connection: &str) -> Result<Option<Write>> {
        let Some(cause) = &self.last else { return Ok(None) };
        tracing::warn!(cause, "events reached no inbox");
        let before = Self::stored(engine, connection).await?;
        self.unknown_entity += before.unknown_entity;
        self.unknown_partition += before.unknown_partition;
        self.unusable += before.unusable;
        Ok(Some(Write::put(item_key(connection), &self, Expect::Anything)))
    }
}
