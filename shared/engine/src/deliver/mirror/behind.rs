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
    /// The last read that wants all rows replaced, in any case or if their number is wrong.
    pub replaces: Option<u64>,
    pub counts: Option<u64>,
    /// The version of which the database last refused a load.
    pub refused: Option<u64>,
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

    /// What a pass has made of `taken`, with what reads have asked for since. Were the pass's part lost,
    /// a busy route would start the same load again and again.
    pub(super) fn with_later_asks(&self, taken: &Self, now: &Self) -> Self {
        Self {
            config: now.config,
            replaces: if now.replaces == taken.replaces { self.replaces } else { now.replaces },
            counts: if now.counts == taken.counts { self.counts } else { now.counts },
            retry_at: None,
            ..self.clone()
        }
    }

    pub(crate) async fn of(engine: &Engine, place: Place<'_>) -> Result<Option<Stored<Self>>> {
        Ok(engine.db.get(&Self::item_key(place)).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_during_a_pass_undoes_nothing_of_it_and_loses_no_wish() {
        let taken = Behind { replaces: Some(1), counts: Some(1), ..Behind::default() };
        let worked = Behind { stages: true, ..Behind::default() };
        let merged = worked.with_later_asks(&taken, &Behind { config: 2, counts: Some(5), ..taken.clone() });
        assert_eq!((merged.config, merged.replaces, merged.counts, merged.stages), (2, None, Some(5), true));
    }
}
