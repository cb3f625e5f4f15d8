//! Queues the records that the opposite route has written since the last read.
//!
//! A person may have put the old value back meanwhile. The row is then as the version has it, and only the record's
//! agreement shows the edit.

use super::queueing::QueuePhase;
use super::{Reader, Stop};
use crate::base::{Expect, Result, Write};
use crate::records::{CHANGES_PER_COMMIT, Entry, EntryChange, EntryStatus, PairItems, PairNote, Queueing};
use crate::runtime::enqueue_writes;
use crate::workers::target::Destination;

/// Each takes one write more than a change does.
const REMINDERS_PER_COMMIT: usize = CHANGES_PER_COMMIT * 3 / 4;

impl Reader<'_> {
    pub(super) async fn queue_reminders(
        &mut self,
        phase: &QueuePhase<'_>,
        mut after: Option<String>,
    ) -> Result<(), Stop> {
        let (runtime, place) = (self.runtime, self.place);
        let Some(to) = Destination::bound(runtime, self.config, place).await? else { return Ok(()) };
        let items = PairItems::new(place, to.target);
        loop {
            let (last, queued) = retry_on_conflict!(async {
                let mut page =
                    runtime.db.range::<PairNote>(&items.reminders(after.clone(), REMINDERS_PER_COMMIT)).await?;
                let last = page.get(REMINDERS_PER_COMMIT - 1).map(|last| last.key.name.clone());
                page.retain(|reminder| reminder.record.at < self.progress.started_at);
                let keys = Vec::from_iter(page.iter().map(|reminder| Entry::item_key(place, &reminder.record.key)));
                // An entry that has failed keeps its back-off, and looks at the record when it is next tried.
                let entries = runtime.db.get_many::<Entry>(&keys).await?;
                let open = page.iter().zip(entries).filter(|(_, entry)| {
                    entry
                        .as_ref()
                        .is_none_or(|it| it.record.error.is_none() || it.record.status == EntryStatus::Conflict)
                });
                let changes = Vec::from_iter(open.map(|(reminder, _)| EntryChange::again(reminder.record.key.clone())));
                let mut writes =
                    enqueue_writes(runtime, place, &to.lane, self.progress.request.config, &changes).await?;
                writes.extend(page.into_iter().map(|it| Write::delete(it.key, Expect::Revision(it.revision))));
                if !writes.is_empty() {
                    self.slice.commit(writes).await?;
                }
                Ok((last, changes.len() as u64))
            })?;
            (self.progress.queued, after) = (self.progress.queued + queued, last);
            if after.is_none() {
                return Ok(());
            }
            if self.checkpoint_is_due() {
                self.checkpoint_step(Queueing::Reminders { after: after.clone() }, phase).await?;
            }
        }
    }
}
