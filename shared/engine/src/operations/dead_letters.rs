//! Dead letters as a part of the queue. Listing, retrying and skipping take them after a route's entries.

use super::cause::cause;
use super::{EntryFilter, EntryView, FixedEntries};
use crate::base::{Expect, Key, Result, Route, Stored, Write};
use crate::dispatcher::Engine;
use crate::error::was_applied;
use crate::records::{
    DeadLetter, Dispatched, EntryStatus, ExcludedRecord, IngestRecord, Listing, PartitionRef, RowValidator, configs,
};
use crate::runtime::Writer;

/// The prefix of an `after` that points into the dead letters. No partition's name begins with it.
const AMONG_DEAD_LETTERS: &str = "\t";
/// Each takes a commit, and may have its content in a file.
const DEAD_LETTERS_PER_CALL: usize = 100;

pub(super) fn is_among_dead_letters(after: Option<&String>) -> bool {
    after.is_some_and(|after| after.starts_with(AMONG_DEAD_LETTERS))
}

pub(super) struct FoundDeadLetter {
    pub stored: Stored<DeadLetter>,
    pub skipped: bool,
}

impl FoundDeadLetter {
    pub(super) fn status(&self) -> EntryStatus {
        if self.skipped { EntryStatus::Skip } else { EntryStatus::Undispatched }
    }

    pub(super) fn view(&self, name: &str, route: &Route) -> EntryView {
        let DeadLetter { partition, key, label, error, since, .. } = self.stored.record.clone();
        let cause = Some(cause(&error, &key, &[], ""));
        let excluded = ExcludedRecord::skipped(partition, key, None, since);
        let excluded = ExcludedRecord { label, status: self.status(), ..excluded };
        EntryView { parked: !self.skipped, error: Some(error), cause, ..EntryView::of_excluded(name, route, excluded) }
    }

    fn partition_ref<'a>(&'a self, route: &'a str) -> PartitionRef<'a> {
        PartitionRef { route, partition: &self.stored.record.partition }
    }

    fn removal(&self) -> Write {
        Write::delete(self.stored.key.clone(), Expect::Revision(self.stored.revision))
    }
}

impl Engine {
    pub(super) async fn find_dead_letter(&self, place: PartitionRef<'_>, key: &Key) -> Result<Option<FoundDeadLetter>> {
        let stored = self.db.get_many(&[DeadLetter::item_key(place, key), DeadLetter::skipped_key(place, key)]).await?;
        let mut found = stored.into_iter().zip([false, true]);
        Ok(found.find_map(|(stored, skipped)| Some(FoundDeadLetter { stored: stored?, skipped })))
    }

    /// An `after` that is among the entries starts at the first dead letter.
    pub(super) async fn matching_dead_letters(
        &self,
        route: &str,
        filter: &EntryFilter,
        skipped: bool,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Listing<FoundDeadLetter>> {
        let status = if skipped { EntryStatus::Skip } else { EntryStatus::Undispatched };
        if filter.status.is_some_and(|wanted| wanted != status) {
            return Ok(Listing { items: Vec::new(), next: None });
        } else if limit == 0 {
            return Ok(Listing { items: Vec::new(), next: Some(AMONG_DEAD_LETTERS.to_owned()) });
        }
        let after = after.and_then(|after| after.strip_prefix(AMONG_DEAD_LETTERS)).filter(|after| !after.is_empty());
        let (partition, after) = (filter.partition.as_deref(), after.map(str::to_owned));
        let range = if skipped { DeadLetter::skipped_range } else { DeadLetter::range };
        let item_key = if skipped { DeadLetter::skipped_key } else { DeadLetter::item_key };
        let Listing { items, next } =
            self.selected::<DeadLetter>(route, filter, range(route, partition, after, limit), item_key).await?;
        let items = items.into_iter().filter(|stored| filter.takes(status, !skipped, Some(&stored.record.error)));
        Ok(Listing {
            items: items.map(|stored| FoundDeadLetter { stored, skipped }).collect(),
            next: next.map(|next| format!("{AMONG_DEAD_LETTERS}{next}")),
        })
    }

    pub(super) async fn skip_dead_letters(
        &self,
        route: &str,
        filter: &EntryFilter,
        after: Option<&str>,
    ) -> Result<FixedEntries> {
        let Listing { items, next } =
            self.matching_dead_letters(route, filter, false, after, DEAD_LETTERS_PER_CALL).await?;
        let mut fixed = FixedEntries { next, ..FixedEntries::default() };
        for found in items {
            let dead_letter = DeadLetter { since: self.now(), ..found.stored.record.clone() };
            let key = DeadLetter::skipped_key(found.partition_ref(route), &dead_letter.key);
            let skipped = Write::overwrite(key, &dead_letter);
            fixed.entries += u64::from(self.commit_unless_changed(&[found.removal(), skipped]).await?);
        }
        Ok(fixed)
    }

    /// Puts items that are valid rows by now back in the inbox. Parked rows wait for the next pass under new rules.
    pub(super) async fn retry_dead_letters(
        &self,
        name: &str,
        filter: &EntryFilter,
        after: Option<&str>,
    ) -> Result<FixedEntries> {
        let (_, config) = self.active_config().await?;
        let route = configs::route(&config, name)?;
        let mut part = self.matching_dead_letters(name, filter, false, after, DEAD_LETTERS_PER_CALL).await?;
        if filter.status == Some(EntryStatus::Skip) || !filter.keys.is_empty() {
            let skipped = self.matching_dead_letters(name, filter, true, after, DEAD_LETTERS_PER_CALL).await?;
            part.items.extend(skipped.items);
            part.next = part.next.or(skipped.next);
        }
        let mut fixed = FixedEntries { entries: part.items.len() as u64, unchanged: 0, next: part.next };
        for found in part.items {
            let (place, mut dead_letter) = (found.partition_ref(name), found.stored.record.clone());
            let is_free = match dead_letter.content.clone() {
                None => route.dispatch.is_empty(),
                Some(_) if !route.is_ingested() => false,
                Some(content) => match RowValidator::new(route).row(&self.content(content).await?) {
                    Ok(row) => {
                        let record = IngestRecord::Row(self.keep_content(name, row.json()).await?);
                        Writer::Operator(self).ingest(dead_letter.from.as_deref(), place, vec![record]).await?;
                        true
                    }
                    Err(error) => {
                        dead_letter.error = error;
                        false
                    }
                },
            };
            if is_free {
                self.commit_unless_changed(&[found.removal()]).await?;
                continue;
            }
            let is_evaluated_again =
                dead_letter.content.is_none() && self.partition(place).await?.dispatched != Dispatched::of(route);
            fixed.unchanged += u64::from(!is_evaluated_again);
            let parked = |expect| Write::put(DeadLetter::item_key(place, &dead_letter.key), &dead_letter, expect);
            if found.skipped {
                self.commit_unless_changed(&[found.removal(), parked(Expect::Anything)]).await?;
            } else if dead_letter.error != found.stored.record.error {
                self.commit_unless_changed(&[parked(Expect::Revision(found.stored.revision))]).await?;
            }
        }
        Ok(fixed)
    }

    /// A dead letter that has changed meanwhile is no longer the one that was meant, so it is left alone.
    async fn commit_unless_changed(&self, writes: &[Write]) -> Result<bool> {
        was_applied(self.db.commit(writes).await)
    }
}
