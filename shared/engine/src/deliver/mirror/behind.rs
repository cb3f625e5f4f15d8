use erpsync_core::store::{ItemKey, Range, Stored};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::error::Result;
use crate::partition::Place;

/// Stored for as long as a partition's table may not show its ready version.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Behind {
    /// The oldest configuration that may load it.
    pub config: u64,
    /// Whether all rows are to be replaced, in any case or if their number is wrong.
    pub replaces: bool,
    pub counts: bool,
    /// Whether one transaction has proved too short for it.
    pub stages: bool,
    pub failures: u32,
    pub retry_at: Option<Timestamp>,
    pub error: Option<String>,
}

impl Behind {
    pub(crate) fn item_key(place: Place<'_>) -> ItemKey {
        ItemKey::new(format!("mirror#{}", place.route), place.partition)
    }

    pub(crate) fn range(route: &str, after: Option<String>, limit: usize) -> Range {
        Range {
            collection: Self::item_key(Place { route, partition: "" }).collection,
            after,
            limit,
            ..Range::default()
        }
    }

    pub(crate) async fn of(engine: &Engine, place: Place<'_>) -> Result<Option<Stored<Self>>> {
        Ok(engine.db.get(&Self::item_key(place)).await?)
    }
}
