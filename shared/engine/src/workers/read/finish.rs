//! Ends a read: clears the inbox, removes files that nothing needs, and stores the result.

use std::time::Duration;

use super::Reader;
use crate::base::{Batch, DueBatch, Expect, JobId, Request, Result, Timestamp, Write};
use crate::error::was_applied;
use crate::records::{CleanUpTask, Counts, InboxKey, KEYS_PER_COMMIT, ReadResult, checkpoint_key};
use crate::runtime::SliceEnd;

const WAIT_AFTER_FAILURE: Duration = Duration::from_secs(900);

impl Reader<'_> {
    pub(super) async fn finish(&mut self, error: Option<String>) -> Result<SliceEnd> {
        let mut come_back_at = None;
        if self.progress.settles_inbox && !self.clear_inbox(&mut come_back_at).await? {
            return Ok(SliceEnd::Unfinished);
        }
        if self.route.is_ingested() && !self.clear_batches().await? {
            return Ok(SliceEnd::Unfinished);
        }
        let failed = error.is_some() && !self.progress.request.only_keys() && !self.slice.job().await?.is_cancelled();
        if failed && self.runtime.has_inbox(self.place).await? {
            come_back_at = Some(self.runtime.now() + WAIT_AFTER_FAILURE);
        }
        if let Some(due_at) = come_back_at {
            self.come_back_for_inbox(due_at).await?;
        }
        let mut needed = self.version_layers().await?;
        needed.extend(self.state.held_layers());
        let folder = self.place.folder(self.progress.sequence);
        let mut writes = vec![Write::delete(checkpoint_key(self.slice.id), Expect::Anything)];
        let removed = match self.resumed {
            true => self.runtime.replica.remove_unused(&folder, &needed).await,
            false => self.runtime.replica.remove_unused_of(&self.folder, &needed).await,
        };
        if let Err(error) = removed {
            tracing::warn!(%folder, %error, "files that are no longer needed could not be removed");
            writes.push(CleanUpTask::segments(self.place).due(self.runtime.after_grace()));
        }
        if self.progress.counts != Counts::default() && self.state.version > Some(1) {
            writes.push(self.runtime.task_of_version(self.place, self.route));
        }
        let result = self.result(error);
        writes.push(Write::overwrite(self.place.result_key(self.progress.sequence), &result));
        self.slice.serve(writes).await?;
        let Counts { inserted, updated, deleted } = result.counts;
        match result.error {
            Some(error) => tracing::error!(error, "the read failed"),
            None => tracing::info!(version = result.version, inserted, updated, deleted, "the read ended"),
        }
        Ok(SliceEnd::Done)
    }

    /// Removes the keys that arrived before this read began. Returns whether it got to the end.
    async fn clear_inbox(&self, next_retry: &mut Option<Timestamp>) -> Result<bool> {
        let mut after = None;
        loop {
            let range = InboxKey::range(self.place, after.as_ref(), KEYS_PER_COMMIT);
            let page = self.runtime.db.range::<InboxKey>(&range).await?;
            let (settled, staying): (Vec<_>, Vec<_>) = page
                .iter()
                .partition(|item| item.record.sequence <= self.progress.sequence && !self.puts_off(&item.record));
            *next_retry = staying.iter().filter_map(|item| item.record.retry_at).chain(*next_retry).min();
            let removals: Vec<Write> =
                settled.iter().map(|item| Write::delete(item.key.clone(), Expect::Revision(item.revision))).collect();
            let removes = !removals.is_empty();
            if removes && !was_applied(self.slice.commit(removals).await)? {
                continue;
            }
            if page.len() < KEYS_PER_COMMIT {
                return Ok(true);
            }
            if removes && self.slice.out_of_time() {
                return Ok(false);
            }
            after = page.last().map(|item| item.record.key.clone());
        }
    }

    /// Plans a run for the keys that are left in the inbox, since no further event may ever come.
    async fn come_back_for_inbox(&mut self, due_at: Timestamp) -> Result<()> {
        let (connection, now) = (&self.route.source.connection, self.runtime.now());
        if self.state.inbox_retry_at.is_none_or(|planned| planned <= now || planned > due_at) {
            let batch =
                Batch::Unread { route: self.place.route.to_owned(), partition: self.place.partition.to_owned() };
            self.state.inbox_retry_at = Some(due_at);
            self.save(vec![DueBatch { due_at, batch }.write(&self.runtime.db, connection)]).await?;
        }
        self.runtime.submit(&JobId::Events(connection.clone()), Request::Wake).await
    }

    fn result(&self, error: Option<String>) -> ReadResult {
        let (progress, state) = (&self.progress, &self.state);
        let run_type = progress.request.run_type;
        let mut result = ReadResult {
            ended_at: Some(self.runtime.now()),
            counts: if error.is_some() { Counts::default() } else { progress.counts },
            queued: progress.queued,
            unread: progress.unread,
            drift: progress.drift,
            schema_changes: progress.schema_changes.clone(),
            drained: progress.drained,
            fed: progress.fed.clone(),
            warnings: progress.warnings.iter().chain(state.held_reasons()).cloned().collect(),
            error: error.or_else(|| progress.drain_error.clone()),
            ..ReadResult::unchanged(run_type, progress.choice.clone(), state.version, state.held_deletes())
        };
        progress.continues.iter().for_each(|earlier| result.include(earlier));
        result
    }
}
