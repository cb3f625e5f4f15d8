//! The events job: sorts one connection's events into inboxes, and starts the runs that they call for.

mod sorter;
mod tally;

use erpsync_core::events::{Batch, DueBatch, EVENT_BYTES};
use erpsync_core::store::{Expect, StoreError, Stored, Write, limits};
use serde_json::value::RawValue;

use self::sorter::{Sorted, Sorter};
pub use self::tally::IgnoredEvents;
use crate::error::Result;
use crate::jobs::{Outcome, Slice, Writer};
use crate::partition::Place;
use crate::run::RunTrigger;
use crate::{inbox, loops};

/// They are removed in one commit, with the lease and the tally.
const BATCHES_PER_STEP: usize = limits::WRITES_PER_COMMIT - 2;
const EVENTS_PER_STEP: usize = 2000;

/// The job's request has been taken, so whoever stores a batch from here on asks anew.
pub(crate) async fn work(slice: &Slice<'_>, connection: &str) -> Result<Outcome> {
    let engine = slice.engine;
    loop {
        let mut page = readable_at_once(engine.db.range(&DueBatch::range(connection, BATCHES_PER_STEP)).await?)?;
        match page.first().map(|first| first.record.due_at) {
            None => return Ok(Outcome::Done),
            Some(due_at) if due_at > engine.now() => return Ok(Outcome::idle_until(due_at)),
            Some(_) => page.truncate(one_step(&page, engine.now())),
        }
        let (revision, config) = engine.active_config().await?;
        let mut sorter = Sorter::new(slice, &config, connection);
        for stored in &mut page {
            sorter.take(&mut stored.record.batch).await;
        }
        let Sorted { inboxes, postponed, ignored } = sorter.sorted;
        for ((route, partition), named) in &inboxes {
            let place = Place { route, partition };
            let keys = Vec::from_iter(named.keys.iter().cloned());
            inbox::append(slice, place, &keys).await?;
            // Asked after the keys are stored, so that either this or a `resume` sees the other.
            if named.wants_run && engine.runs_by_itself(&config, route).await? {
                Writer::Worker(slice).start_inbox_run(place, revision, RunTrigger::Event).await?;
            }
            if config.has_loop(route) {
                loops::hear(slice, place, &keys, named.proves_loop).await?;
                if named.has_lapsed {
                    loops::lapse(slice, place).await?;
                }
            }
        }
        let postponed: Vec<Write> = postponed.iter().map(|batch| batch.write(&engine.db, connection)).collect();
        for writes in postponed.chunks(limits::BYTES_PER_COMMIT / limits::VALUE_BYTES - 1) {
            slice.commit(writes.to_vec()).await?;
        }
        let removals = page.into_iter().map(|stored| Write::delete(stored.key, Expect::Anything));
        slice.commit(removals.chain(ignored.add_to_stored(engine, connection).await?).collect()).await?;
        if slice.out_of_time() {
            return Ok(Outcome::Unfinished);
        }
    }
}

/// The first batch, and those that fit beside it. As a tree, JSON can take 70 times its size.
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
