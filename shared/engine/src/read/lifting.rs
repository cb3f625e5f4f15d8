//! Whether a full run must queue every row, to lift the target's records onto the present mapping.
//!
//! A retry maps with whichever configuration is active then. So a mapping can have reached the
//! target although no read ever ran with it.

use erpsync_core::store::{Expect, ItemKey, Write};

use super::Reader;
use crate::deliver::Destination;
use crate::error::Result;

impl Reader<'_> {
    /// Holds the revision of the configuration before which no record in the target was mapped.
    fn lifted_key(&self) -> ItemKey {
        ItemKey::new(self.slice.id.to_string(), "lifted")
    }

    /// Records that every row is on this read's mapping, or will be once the queue is worked off.
    pub(super) fn lifted(&self) -> Write {
        Write::put(self.lifted_key(), &self.progress.request.config, Expect::Anything)
    }

    /// Whether records may have gone out in any other way than they would go to `destination`.
    pub(super) async fn needs_lifting(&self, destination: &Destination) -> Result<bool> {
        let wanted = Some(destination.queued_for);
        if self.state.queued_for != wanted {
            return Ok(true);
        }
        let Some(lifted) = self.engine.db.get::<u64>(&self.lifted_key()).await? else { return Ok(true) };
        for revision in lifted.record + 1..self.progress.request.config {
            let config = self.engine.config(revision).await?;
            // That configuration may lack the route.
            let then = Destination::of(&config, self.place).ok().flatten();
            if then.map(|then| then.queued_for) != wanted {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
