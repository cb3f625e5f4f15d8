//! The events job: it sorts one connection's webhook events into inboxes, and starts the runs that they call for.

mod sorter;

use erpsync_core::events::EVENT_BYTES;
use serde_json::value::RawValue;

use self::sorter::{Sorted, Sorter};
use crate::base::{
    Batch, Deserialize, DueBatch, Expect, ItemKey, JsonSchema, Result, Rfc3339, Serialize, StoreError, Stored,
    Timestamp, Write, limits,
};
use crate::records::{PartitionRef, RunTrigger};
use crate::runtime::{Runtime, Slice, SliceEnd, Writer, append_to_inbox, note_events, note_lapse};

/// A step's batches are removed in one commit, which also writes the lease and the count of ignored events.
const BATCHES_PER_STEP: usize = limits::WRITES_PER_COMMIT - 2;
const EVENTS_PER_STEP: usize = 2000;

/// The job's request was taken before this call, so a batch that is stored from now on makes a new one.
pub(crate) async fn work(slice: &Slice<'_>, connection: &str) -> Result<SliceEnd> {
    let runtime = slice.runtime;
    loop {
        let mut page = readable_at_once(runtime.db.range(&DueBatch::range(connection, BATCHES_PER_STEP)).await?)?;
        match page.first().map(|first| first.record.due_at) {
            None => return Ok(SliceEnd::Done),
            Some(due_at) if due_at > runtime.now() => return Ok(SliceEnd::idle_until(due_at)),
            Some(_) => page.truncate(one_step(&page, runtime.now())),
        }
        let (revision, config) = runtime.active_config().await?;
        let mut sorter = Sorter::new(slice, &config, connection);
        for stored in &mut page {
            sorter.take(&mut stored.record.batch).await;
        }
        let Sorted { inboxes, postponed, ignored } = sorter.sorted;
        for ((route, partition), named) in &inboxes {
            let place = PartitionRef { route, partition };

            append_to_inbox(slice, place, &named.items).await?;
            // Checked after the keys are stored, so that either this or a concurrent `resume` sees the other.
            if named.wants_run && runtime.runs_by_itself(&config, route).await? {
                Writer::Worker(slice).start_inbox_run(place, revision, RunTrigger::Event).await?;
            }
            if config.has_loop(route) {
                note_events(slice, place, &named.items, named.proves_loop).await?;
                if named.has_lapsed {
                    note_lapse(slice, place).await?;
                }
            }
        }
        let postponed: Vec<Write> = postponed.iter().map(|batch| batch.write(&runtime.db, connection)).collect();
        slice.commit_in_parts(&postponed, limits::BYTES_PER_COMMIT / limits::VALUE_BYTES - 1).await?;
        let removals = page.into_iter().map(|stored| Write::delete(stored.key, Expect::Anything));
        slice.commit(removals.chain(ignored.add_to_stored(runtime, connection).await?).collect()).await?;
        if slice.out_of_time() {
            return Ok(SliceEnd::Unfinished);
        }
    }
}

/// Parses the first batch, and as many more as fit in memory beside it. Parsed JSON can take 70 times its size.
fn readable_at_once(page: Vec<Stored<Box<RawValue>>>) -> Result<Vec<Stored<DueBatch>>, StoreError> {
    let (mut batches, mut bytes) = (Vec::new(), 0);
    for Stored { key, revision, record } in page {
        bytes += record.get().len();
        if bytes > EVENT_BYTES && !batches.is_empty() {
            break;
        }
        let unreadable = |error| StoreError::Refused(format!("events in `{}` are unreadable: {error}", key.collection));
        batches.push(Stored { record: serde_json::from_str(record.get()).map_err(unreadable)?, key, revision });
    }
    Ok(batches)
}

/// How many of the batches to sort together.
fn one_step(page: &[Stored<DueBatch>], now: jiff::Timestamp) -> usize {
    let mut events = 0;
    let fits = |stored: &&Stored<DueBatch>| {
        events += if let Batch::Received(received) = &stored.record.batch { received.len() } else { 1 };
        stored.record.due_at <= now && events <= EVENTS_PER_STEP
    };
    page.iter().take_while(fits).count().max(1)
}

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
    pub(crate) async fn stored(runtime: &Runtime, connection: &str) -> Result<Self> {
        Ok(runtime.db.get(&item_key(connection)).await?.map(|stored| stored.record).unwrap_or_default())
    }

    async fn add_to_stored(mut self, runtime: &Runtime, connection: &str) -> Result<Option<Write>> {
        let Some(cause) = &self.last else { return Ok(None) };
        tracing::warn!(cause, "events reached no inbox");
        let before = Self::stored(runtime, connection).await?;
        self.unknown_entity += before.unknown_entity;
        self.unknown_partition += before.unknown_partition;
        self.unusable += before.unusable;
        Ok(Some(Write::overwrite(item_key(connection), &self)))
    }
}
