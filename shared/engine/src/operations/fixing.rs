//! Retrying, skipping, resolving and linking entries by hand. None of it sends anything: that takes a pass afterwards.

use erpsync_core::config::Side;
use serde_json::Number;

use super::EntryFilter;
use super::dead_letters::is_among_dead_letters;
use super::queue::check_key;
use crate::base::{
    Config, Deserialize, Error, Expect, JsonSchema, Key, Result, Serialize, Stored, Value, Write, Writes,
};
use crate::dispatcher::Engine;
use crate::error::was_applied;
use crate::records::{
    DeadLetter, Entry, EntryChange, EntryStatus, ExcludedRecord, Instruction, Link, Listing, PartitionRef, configs,
};
use crate::runtime::enqueue_writes;
use crate::workers::target::{Destination, delivery_hold};

const ENTRIES_PER_CALL: usize = 500;
/// Each takes up to four writes.
const ENTRIES_PER_COMMIT: usize = 24;

/// What one call to retry or skip entries did.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Mended")]
pub struct FixedEntries {
    pub entries: u64,
    /// The entries that a retry leaves `undispatched`, since nothing has changed for them.
    pub unchanged: u64,
    /// Pass it as `after` until it is null, and add up the counts.
    pub next: Option<String>,
}

#[derive(Clone, Copy)]
enum Fix {
    Retry,
    Skip,
}

impl Engine {
    /// Gives entries fresh attempts. Records that have left the queue come back if the filter names
    /// their keys or their status.
    #[crate::boxed]
    pub async fn retry_entries(
        &self,
        route: &str,
        filter: &EntryFilter,
        after: Option<String>,
    ) -> Result<FixedEntries> {
        self.fix(Fix::Retry, route, filter, after).await
    }

    /// Takes entries out of the queue until their rows change.
    #[crate::boxed]
    pub async fn skip_entries(&self, route: &str, filter: &EntryFilter, after: Option<String>) -> Result<FixedEntries> {
        self.fix(Fix::Skip, route, filter, after).await
    }

    /// Lets one side win the conflicts that the filter selects. The values are those at the time of the next pass.
    #[crate::boxed]
    pub async fn resolve_conflicts(
        &self,
        route: &str,
        filter: &EntryFilter,
        take: Side,
        after: Option<String>,
    ) -> Result<FixedEntries> {
        let (revision, config) = self.active_config().await?;
        let filter = EntryFilter { status: Some(EntryStatus::Conflict), ..filter.clone() };
        let Listing { items, next } = self.matching_entries(route, &filter, after, ENTRIES_PER_CALL).await?;
        if !items.is_empty() {
            self.check_deliverable(route, filter.partition.as_deref()).await?;
        }
        let instruction = Some(Instruction::Resolve(take));
        let groups = items.chunk_by(|a, b| a.record.partition == b.record.partition);
        for group in groups.flat_map(|group| group.chunks(ENTRIES_PER_COMMIT)) {
            let change = |it: &Stored<Entry>| EntryChange {
                instruction: instruction.clone(),
                ..EntryChange::again(it.record.key.clone())
            };
            let place = PartitionRef { route, partition: &group[0].record.partition };
            self.queue_manually(&config, revision, place, &Vec::from_iter(group.iter().map(change))).await?;
        }
        Ok(FixedEntries { entries: items.len() as u64, unchanged: 0, next })
    }

    /// Applies the fix to the route's entries, and then to its dead letters.
    async fn fix(&self, fix: Fix, route: &str, filter: &EntryFilter, after: Option<String>) -> Result<FixedEntries> {
        let queued = match fix {
            _ if is_among_dead_letters(after.as_ref()) => FixedEntries::default(),
            Fix::Retry => self.retry_queued(route, filter, after.clone()).await?,
            Fix::Skip => self.skip_queued(route, filter, after.clone()).await?,
        };
        if queued.next.is_some() {
            return Ok(queued);
        }
        if matches!(fix, Fix::Retry)
            && self.has_any(DeadLetter::range(route, filter.partition.as_deref(), None, 1)).await?
        {
            self.check_deliverable(route, filter.partition.as_deref()).await?;
        }
        let dead_letters = match fix {
            Fix::Retry => self.retry_dead_letters(route, filter, after.as_deref()).await?,
            Fix::Skip => self.skip_dead_letters(route, filter, after.as_deref()).await?,
        };
        Ok(FixedEntries { entries: queued.entries + dead_letters.entries, ..dead_letters })
    }

    async fn retry_queued(&self, route: &str, filter: &EntryFilter, after: Option<String>) -> Result<FixedEntries> {
        let (revision, config) = self.active_config().await?;
        let entries = self.matching_entries(route, filter, after.clone(), ENTRIES_PER_CALL).await?;
        let mut chosen: Vec<(String, Key)> =
            entries.items.into_iter().map(|it| (it.record.partition, it.record.key)).collect();
        let mut next = entries.next;
        if filter.status.is_some_and(EntryStatus::is_excluded) || !filter.keys.is_empty() {
            let exclusions = self.matching_exclusions(route, filter, after, ENTRIES_PER_CALL).await?;
            chosen.extend(exclusions.items.into_iter().map(|it| (it.record.partition, it.record.key)));
            next = exclusions.next;
        }
        chosen.sort();
        chosen.dedup();
        if !chosen.is_empty() {
            self.check_deliverable(route, filter.partition.as_deref()).await?;
        }
        for group in chosen.chunk_by(|a, b| a.0 == b.0).flat_map(|group| group.chunks(ENTRIES_PER_COMMIT)) {
            let changes: Vec<EntryChange> = group.iter().map(|(_, key)| EntryChange::again(key.clone())).collect();
            self.queue_manually(&config, revision, PartitionRef { route, partition: &group[0].0 }, &changes).await?;
        }
        Ok(FixedEntries { entries: chosen.len() as u64, unchanged: 0, next })
    }

    async fn skip_queued(&self, route: &str, filter: &EntryFilter, after: Option<String>) -> Result<FixedEntries> {
        let mut entries = 0;
        loop {
            let Listing { items, next } = self.matching_entries(route, filter, after.clone(), ENTRIES_PER_CALL).await?;
            let groups = items.chunk_by(|a, b| a.record.partition == b.record.partition);
            let mut changed_meanwhile = false;
            for group in groups.flat_map(|group| group.chunks(ENTRIES_PER_COMMIT)) {
                match was_applied(self.db.commit(&self.skip_writes(route, group).await?).await)? {
                    true => entries += group.len() as u64,
                    false => changed_meanwhile = true,
                }
            }
            // Skipped entries are gone, so after a conflict the same page can simply be read again.
            if !changed_meanwhile || next.is_some() {
                let next = if changed_meanwhile { Some(after.unwrap_or_default()) } else { next };
                return Ok(FixedEntries { entries, unchanged: 0, next });
            }
        }
    }

    async fn skip_writes(&self, route: &str, entries: &[Stored<Entry>]) -> Result<Vec<Write>> {
        let place = PartitionRef { route, partition: &entries[0].record.partition };
        let keys: Vec<Key> = entries.iter().map(|entry| entry.record.key.clone()).collect();
        let rows = self.ready_rows(place, &keys).await?;
        let mut writes = Vec::new();
        for (entry, row) in entries.iter().zip(rows) {
            let Entry { partition, key, label, .. } = entry.record.clone();
            writes.extend(Entry::writes(place, &key, Some(entry), None));
            let item = ExcludedRecord::item_key(place, &key);
            let excluded =
                ExcludedRecord { label, ..ExcludedRecord::skipped(partition, key, row.as_ref(), self.now()) };
            writes.push(Write::overwrite(item, &excluded));
        }
        Ok(writes)
    }

    /// Says which record of the target a row is; with no `id`, that the target does not have it.
    #[crate::boxed]
    pub async fn set_link(&self, route: &str, partition: Option<&str>, key: Key, id: Option<Value>) -> Result<()> {
        check_key(&key)?;
        let (revision, config) = self.active_config().await?;
        let place = configs::one_partition(&config, route, partition)?;
        let target = configs::route(&config, route)?.target.as_ref();
        let (Some(target), Some(to)) = (target, Destination::bound(self, &config, place).await?) else {
            return Err(no_target(place));
        };
        let link = self.db.record::<Link>(&Link::item_key(place, to.target, &key)).await?;
        let layers = self.ready_layers(place).await?;
        if link.is_none() && self.row(&layers, &key).await?.is_none() {
            return Err(Error::NotFound(format!("{place} has no record `{key}`")));
        }
        let instruction = match id {
            None => Instruction::Forget(link.unwrap_or_default().identity()),
            Some(_) if matches!(target.writes, Writes::Upsert(_)) => {
                return Err(Error::Invalid(format!(
                    "route `{route}` has `upsert`, so its records' ids come from `target.id`"
                )));
            }
            Some(id) if is_id(&id) => Instruction::Assign(id),
            Some(_) => {
                return Err(Error::Invalid(format!("an id is a number or text, of 1 to {} bytes", Key::MAX_BYTES)));
            }
        };
        self.check_deliverable(route, Some(place.partition)).await?;
        let change = EntryChange { instruction: Some(instruction), ..EntryChange::again(key) };
        self.queue_manually(&config, revision, place, &[change]).await
    }

    /// Fails if the route cannot deliver now. A retry would then only erase the entries' errors and attempts.
    #[crate::boxed]
    pub async fn check_deliverable(&self, name: &str, partition: Option<&str>) -> Result<()> {
        let (_, config) = self.active_config().await?;
        let route = configs::route(&config, name)?;
        let mut connections = std::iter::once(&route.source.connection).chain(route.target_connection());
        if let Some(obstacle) = connections.find_map(|connection| config.obstacle(connection, self.now())) {
            return Err(Error::Invalid(format!("route `{name}`: {obstacle}, so nothing was changed")));
        }
        delivery_hold(self, &config, name, partition).await?.map_or(Ok(()), |hold| Err(Error::Invalid(hold)))
    }

    async fn queue_manually(
        &self,
        config: &Config,
        revision: u64,
        place: PartitionRef<'_>,
        changes: &[EntryChange],
    ) -> Result<()> {
        let to = Destination::of_records(config, place)?.ok_or_else(|| no_target(place))?;
        retry_on_conflict!(async {
            let mut writes = enqueue_writes(self, place, &to.lane, revision, changes).await?;
            let exclusions = changes.iter().map(|change| ExcludedRecord::item_key(place, &change.key));
            writes.extend(exclusions.map(|item| Write::delete(item, Expect::Anything)));
            self.db.commit(&writes).await?;
            Ok(())
        })
    }
}

fn is_id(id: &Value) -> bool {
    let text = id.as_str().or(id.as_number().map(Number::as_str));
    text.is_some_and(|text| (1..=Key::MAX_BYTES).contains(&text.len()))
}

fn no_target(place: PartitionRef<'_>) -> Error {
    Error::Invalid(format!("route `{}` has no target", place.route))
}
