//! The outbox of outcome events. Each is stored in the commit that makes it true, and removed once published.

use std::sync::PoisonError;
use std::time::Duration;

use erpsync_core::platform::OutcomeEvent;

use super::{Runtime, Slice};
use crate::base::{
    Expect, ItemKey, OutcomeKind, Range, Result, Stored, Timestamp, Value, Write, limits, sortable_time,
};

const OUTBOX: &str = "notices";
/// By then the worker that stored an outcome event has published it, unless it died.
const LEFT_OVER_AFTER: Duration = Duration::from_secs(300);

impl Slice<'_> {
    /// The write that stores an outcome event, or `None` if there is no publisher. `detail` must be an object.
    pub(crate) fn outcome_event(&self, kind: OutcomeKind, mut detail: Value) -> Option<Write> {
        self.runtime.notices.as_ref()?;
        let (at, id) = (self.runtime.now(), format!("{:016x}", self.runtime.db.random()));
        let key = ItemKey::new(OUTBOX, format!("{}#{id}", sortable_time(at)));
        detail["id"] = id.into();
        self.outbox_keys.lock().unwrap_or_else(PoisonError::into_inner).push(key.clone());
        Some(Write::overwrite(key, &OutcomeEvent { kind, at, detail }))
    }

    /// Publishes the slice's outcome events. The tick publishes those that fail here.
    pub(crate) async fn publish_outcomes(&self) {
        let keys = std::mem::take(&mut *self.outbox_keys.lock().unwrap_or_else(PoisonError::into_inner));
        for keys in keys.chunks(limits::WRITES_PER_COMMIT) {
            let published = async {
                let committed = self.runtime.db.get_many(keys).await?.into_iter().flatten().collect();
                self.runtime.publish(committed).await
            };
            if let Err(error) = published.await {
                return tracing::warn!(%error, "outcomes could not be published yet");
            }
        }
    }
}

impl Runtime {
    pub(crate) async fn publish_leftover_outcomes(&self, deadline: Timestamp) -> Result<()> {
        let range = Range::first(OUTBOX, limits::WRITES_PER_COMMIT);
        while self.notices.is_some() && self.now() < deadline {
            let mut page = self.db.range::<OutcomeEvent>(&range).await?;
            page.retain(|outcome_event| outcome_event.record.at + LEFT_OVER_AFTER <= self.now());
            if page.is_empty() {
                break;
            }
            self.publish(page).await?;
        }
        Ok(())
    }

    async fn publish(&self, stored: Vec<Stored<OutcomeEvent>>) -> Result<()> {
        let Some(listener) = self.notices.as_ref().filter(|_| !stored.is_empty()) else { return Ok(()) };
        let (removals, events): (Vec<Write>, Vec<OutcomeEvent>) =
            stored.into_iter().map(|it| (Write::delete(it.key, Expect::Anything), it.record)).unzip();
        listener.publish(&events).await?;
        self.db.commit(&removals).await?;
        Ok(())
    }
}
